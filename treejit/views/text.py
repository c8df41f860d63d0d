"""Conditions and trees in words."""

from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import BooleanColumn, CategoryColumn, Column, NumberColumn
from treejit.data.schema import Schema
from treejit.predict.single import Predictor, most_likely
from treejit.tree.conditions import Branches, Condition, Interval, LevelSet, has_other
from treejit.tree.figures import training_rows

DEEPEST_INDENT = 40  # Deeper lines give their depth as a number, so that the text grows with the nodes alone.


def name_text(column: Column, schema: Schema) -> str:
    return str(column.name) if schema.named else f"x{column.name}"


def value_text(value: Any) -> str:
    """In full: what is printed is what prediction compares with."""
    if isinstance(value, str):
        text = str(value)
        return text if text and text.isprintable() and text == text.strip() and "," not in text else repr(text)
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")  # NumPy's own repr names the type.
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _texts(levels: tuple[Any, ...]) -> list[str]:
    """Thousands of plain codes can be passed in one go."""
    is_plain = {str}.issuperset(map(type, levels)) and all(levels) and "".join(levels).isalnum()
    return list(levels if is_plain else map(value_text, levels))


class Wording:
    """Writes the conditions of one model, which name the same levels many times over."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._level_texts: dict[Hashable, np.ndarray] = {}

    def __call__(
        self, condition: Condition, name: str | None = None, most: int | None = None, exact: bool = False
    ) -> str:
        column = condition.column
        if isinstance(column, CategoryColumn) and column.name not in self._level_texts:
            self._level_texts[column.name] = np.array(_texts(column.levels), object)
        name = name_text(column, self.schema) if name is None else name
        return condition_text(condition, name, self._level_texts.get(column.name), most, exact)


def condition_text(
    condition: Condition, name: str, texts: np.ndarray | None = None, most: int | None = None, exact: bool = False
) -> str:
    """`texts` has each level's text, if they are at hand. A list names at most `most` of them. With `exact`, a column
    of whole numbers keeps the fractions of its cuts."""
    if takes_no_value(condition):
        return f"{name} is missing" if condition.missing else f"{name} has no value left"
    if isinstance(condition, Interval):
        text = _interval_text(condition, name, exact)
    else:
        text = _levels_text(condition, name, texts, most)
    if text is None:
        return f"{name} is anything" if condition.missing else f"{name} is not missing"
    return f"{text} or missing" if condition.missing and condition.missing_seen else text


def takes_no_value(condition: Condition) -> bool:
    """Whether a reader should be told of nothing but missing values. In a symmetric tree, not even they may come."""
    if isinstance(condition, LevelSet) and condition.taken is not None:
        return not len(condition.taken)
    return condition.only_missing


def _whole_cut(cut: float | None) -> float | None:
    """It divides whole numbers as the cut does. They are cut at halves, so any other fraction must stay."""
    return cut - 0.5 if cut is not None and cut % 1 == 0.5 else cut


def _interval_text(interval: Interval, name: str, exact: bool) -> str | None:
    lower, upper = interval.lower, interval.upper
    if lower is None and upper is None:
        return None
    if isinstance(interval.column, BooleanColumn):
        return f"{name} = {upper is None}"
    is_whole = isinstance(interval.column, NumberColumn) and interval.column.whole
    if is_whole and not exact and _whole_cut(lower) != _whole_cut(upper):
        lower, upper = _whole_cut(lower), _whole_cut(upper)
    if lower is None or upper is None:
        return f"{name} <= {value_text(upper)}" if lower is None else f"{name} > {value_text(lower)}"
    return f"{value_text(lower)} < {name} <= {value_text(upper)}"


def levels_to_name(levels: LevelSet) -> tuple[np.ndarray, bool]:
    """The codes to list, and whether they are those left out. It is those in the set, unless that is the longer list
    or includes the nameless "other" group."""
    inside = levels.inside()
    if not levels.negated:
        return inside, False
    outside = levels.outside()
    is_brief = levels.column.ordered or len(inside) <= max(len(outside), 3)
    if len(inside) and len(outside) and is_brief and not has_other(levels.column, inside):
        return inside, False
    if has_other(levels.column, outside):
        return inside, False
    return outside, True


def _levels_text(levels: LevelSet, name: str, texts: np.ndarray | None, most: int | None) -> str | None:
    column, (codes, negated) = levels.column, levels_to_name(levels)
    if not len(codes):
        return None
    first, last = (value_text(column.levels[codes[end]]) for end in (0, -1))
    if len(codes) == 1:
        return f"{name} {'!=' if negated else '='} {first}"
    if column.ordered and not negated and codes[-1] - codes[0] + 1 == len(codes):
        outside = levels.outside()
        if not len(outside):
            return None
        if outside[0] > codes[-1]:
            return f"{name} <= {last}"
        return f"{name} >= {first}" if outside[-1] < codes[0] else f"{first} <= {name} <= {last}"
    shown = codes[:most]
    names = [value_text(column.levels[code]) for code in shown.tolist()] if texts is None else texts[shown].tolist()
    rest = f", and {len(codes) - len(shown):,} more" if len(shown) < len(codes) else ""
    return f"{name} {'not in' if negated else 'in'} {{{', '.join(names)}{rest}}}"


def number_text(number: float) -> str:
    """A statistic, to six figures."""
    return f"{number:.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:.6g}"


def tree_text(model: Predictor, max_depth: int | None, is_weighted: bool) -> str:
    """One line for each node: its condition, its prediction, and its training rows."""
    tree, schema = model.tree, model.schema
    n_shown = tree.node_count if max_depth is None else tree.depth_starts[min(max_depth, tree.max_depth) + 1]
    summaries, first_child, n_children = _summaries(model, n_shown, is_weighted), tree.first_child, tree.n_children
    words, lines, stack = Wording(schema), [], [(0, 0, "all rows", "")]
    conditions = Branches(tree, schema)
    while stack:
        node, depth, condition, indent = stack.pop()
        if not n_children[node] or depth == max_depth:
            lines.append(f"{condition}: {summaries[node]}{' ...' if n_children[node] else ''}")
            continue
        lines.append(f"{condition}: {summaries[node]}")
        depth, first, (fork, rail) = depth + 1, int(first_child[node]), ("`-- ", "    ")
        note, branches = f"[depth {depth}] " if depth > DEEPEST_INDENT else "", conditions.of(node)
        while branches:  # The last goes on the stack first.
            line, below = f"{indent}{fork}{note}{words(branches.pop())}", indent + rail * (depth < DEEPEST_INDENT)
            stack.append((first + len(branches), depth, line, below))
            fork, rail = "|-- ", "|   "
    return "\n".join(lines)


def _summaries(model: Predictor, n_nodes: int, is_weighted: bool) -> list[str]:
    """Of the first nodes."""
    tree, size = model.tree, cache(number_text)  # The same few counts come many times over.
    sizes = [f"n={size(n)}" for n in (training_rows(tree) if is_weighted else tree.weight)[:n_nodes].tolist()]
    if is_weighted:
        sizes = [f"{n}, weight={size(weight)}" for n, weight in zip(sizes, tree.weight.tolist(), strict=False)]
    if model.classes is None:
        return [f"{number_text(mean)} ({n})" for mean, n in zip(model.outputs.tolist(), sizes, strict=False)]
    labels, values = list(map(value_text, model.classes)), tree.value[:n_nodes]
    figures = zip(most_likely(values).tolist(), values.max(axis=1).tolist(), sizes, strict=True)
    note = " weighted" if is_weighted else ""
    return [f"{labels[code]} ({share:.1%}{note}, {n})" for code, share, n in figures]
