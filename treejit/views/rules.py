"""The tables of a tree: its leaves with their rules, the splits that contend at a node, and how stable its own are."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.edit.regrowth import Candidate
from treejit.edit.stability import Refits
from treejit.predict.single import Predictor, most_likely
from treejit.tree.conditions import Branches, Condition, branch_conditions
from treejit.tree.figures import Figures, over_subtrees, training_rows
from treejit.tree.flat import LEAF, Tree
from treejit.tree.segments import lineage
from treejit.views.query import Clause, column_queries, conjunction
from treejit.views.rule_frame import RuleFrame
from treejit.views.text import Wording


@dataclass
class _Asked:
    """All that a path asks of one column. It is written only if a leaf needs it, and then once for all its leaves."""

    condition: Condition
    text: str = ""
    clause: Clause = field(default_factory=list)


def leaf_rules(model: Predictor, table: Table | None) -> Iterator[tuple[int, str, str]]:
    """Each leaf with its rule and its query, from left to right. Queries suit the table's names and dtypes."""
    schema, words = model.schema, Wording(model.schema)
    writers, names = column_queries(schema, model.features, table, model.owner)
    for leaf, path in _paths(model.tree, schema, np.ones(model.tree.node_count, bool)):
        for feature, asked in path.items():
            if not asked.text:
                asked.text, asked.clause = words(asked.condition), writers[feature].clause(asked.condition)
        terms = [term for asked in path.values() for term in asked.clause]
        yield leaf, _all_of([asked.text for asked in path.values()]), conjunction(terms, names[next(iter(path), 0)])


def rule_texts(tree: Tree, schema: Schema, leaves: list[int], most_levels: int) -> dict[int, str]:
    """The rules of some leaves."""
    words, rules = Wording(schema), {}
    is_wanted = over_subtrees(tree, np.bincount(np.array(leaves, np.intp), minlength=tree.node_count)) > 0
    for leaf, path in _paths(tree, schema, is_wanted):
        for asked in path.values():
            asked.text = asked.text or words(asked.condition, most=most_levels)
        rules[leaf] = _all_of([asked.text for asked in path.values()])
    return rules


def _paths(tree: Tree, schema: Schema, is_wanted: np.ndarray) -> Iterator[tuple[int, dict[int, _Asked]]]:
    """Each leaf that only wanted nodes lead to, with what is asked of each feature, in the order of first asking."""
    stack: list[tuple[int, dict[int, _Asked]]] = [(0, {})]
    while stack:
        node, path = stack.pop()
        if not tree.n_children[node]:
            yield node, path
            continue
        feature = int(tree.feature[node])
        branches = zip(tree.children_of(node), branch_conditions(tree, schema, node), strict=True)
        for child, branch in reversed(list(branches)):
            if is_wanted[child]:
                merged: Any = path[feature].condition & branch if feature in path else branch  # type: ignore[operator]
                stack.append((child, path | {feature: _Asked(merged)}))


def node_rule(tree: Tree, schema: Schema, node: int, below: int = 0, most_levels: int | None = None) -> str:
    """What any node asks of a row, with one condition for each column: from the root, or from an ancestor."""
    branches, words = Branches(tree, schema), Wording(schema)
    asked: dict[int, Any] = {}
    for step in lineage(tree, node)[tree.depth[below] + 1 :]:
        parent = int(tree.parent[step])
        feature = int(tree.feature[parent])
        condition = branches.of(parent)[step - tree.first_child[parent]]
        asked[feature] = asked[feature] & condition if feature in asked else condition
    return _all_of([words(condition, most=most_levels) for condition in asked.values()])


def _all_of(texts: list[str]) -> str:
    if len(texts) > 1:
        texts = [f"({text})" if text.endswith(" or missing") else text for text in texts]
    return " and ".join(texts) or "all rows"


def rule_table(
    model: Predictor,
    event: int | None,
    table: Table | None,
    held: Figures | None,
    intervals: tuple[np.ndarray, np.ndarray] | None,
    real: Figures | None = None,
) -> pd.DataFrame:
    """`event` is the class whose rate is shown. `intervals` is None if the rows of `held` came without a target.
    `real` has those rows without the weights of the classes."""
    tree = model.tree
    nodes, rules, queries = zip(*leaf_rules(model, table), strict=True)
    leaves, figure = np.array(nodes), "mean" if model.classes is None else "rate"
    if event is None and tree.value.shape[1] > 2:
        shown = most_likely(tree.value[leaves])
    else:
        shown = np.full(len(leaves), tree.value.shape[1] - 1 if event is None else event)

    def lift(value: np.ndarray) -> np.ndarray:
        return value[leaves, shown] / np.where(value[0, shown] != 0, value[0, shown], np.nan)

    columns = {
        "rule": rules,
        "query": queries,
        "n": training_rows(tree)[leaves],
        "share": tree.weight[leaves] / (tree.weight[0] or 1),
        "prediction": model.outputs[leaves],
        model.statistic if model.classes is None else figure: tree.observed[leaves, shown],
        "lift": lift(tree.observed),
    }
    if held is not None:
        columns |= {"holdout_n": held.n_samples[leaves], "holdout_share": held.weight[leaves] / (held.weight[0] or 1)}
    if held is not None and intervals is not None:
        low, high = intervals
        columns |= {
            f"holdout_{figure}": held.value[leaves, shown],
            "holdout_low": low[leaves, shown],
            "holdout_high": high[leaves, shown],
            "holdout_lift": lift(held.value),
        }
    if real is not None:
        columns["holdout_unweighted_rate"] = real.value[leaves, shown]
    return pd.DataFrame(columns, index=pd.Index(leaves, name="leaf"))


def marked(rules: pd.DataFrame, is_weighted: bool) -> pd.DataFrame:
    """The word is printed before the names of the columns, which stay as they are."""
    return RuleFrame(rules.rename_axis(columns="weighted") if is_weighted else rules)


def split_table(candidates: list[Candidate], schema: Schema) -> pd.DataFrame:
    rows, words = [], Wording(schema)
    for candidate in candidates:
        stump, column = candidate.stump, schema.columns[candidate.feature]
        condition = _split_text(branch_conditions(stump, schema, 0), words)
        sizes = tuple(training_rows(stump)[1:].round(2).tolist())
        rows.append((column.name, condition, candidate.gain, candidate.gain_ratio, sizes))
    return pd.DataFrame(rows, columns=["feature", "condition", "gain", "gain_ratio", "sizes"])


def stability_table(tree: Tree, schema: Schema, refits: Refits) -> pd.DataFrame:
    rows, words, branches = [], Wording(schema), Branches(tree, schema)
    n_rows = training_rows(tree)
    for node, winners, is_near in zip(refits.nodes.tolist(), refits.feature, refits.is_near, strict=True):
        feature = tree.feature[node]
        rates = np.bincount(winners[winners != LEAF], minlength=len(schema.columns)) / len(winners)
        others = np.where(np.arange(len(rates)) == feature, 0.0, rates)
        rival = schema.names[others.argmax()] if others.any() else None
        condition = _split_text(branches.of(node), words)
        rows.append(
            (schema.names[feature], condition, n_rows[node], rates[feature], is_near.mean(), rival, others.max())
        )
    columns = ["feature", "condition", "n", "feature_rate", "cut_rate", "rival", "rival_rate"]
    table = pd.DataFrame(rows, pd.Index(refits.nodes, name="node"), columns, dtype=object)  # Names keep their types.
    return table.astype({"n": n_rows.dtype, "feature_rate": float, "cut_rate": float, "rival_rate": float})


def _split_text(branches: list[Condition], words: Wording) -> str:
    """The first branch of a two-way split, or all branches of a wider one."""
    return " | ".join(map(words, branches[:1] if len(branches) == 2 else branches)) or "no split"
