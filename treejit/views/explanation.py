"""One row's way through a tree, and what each step does to its prediction."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import NumberColumn
from treejit.predict.single import Predictor, most_likely, within_one
from treejit.primitives.keys import MISSING
from treejit.tree.conditions import Branches
from treejit.tree.figures import training_rows
from treejit.tree.flat import NO_BRANCH
from treejit.tree.routing import Router
from treejit.views.text import condition_text, name_text, value_text

Step = tuple[int, int, str, float]  # From a node, to a node, why, and the part of the row that goes.


def steps(model: Predictor, row: Mapping[Any, Any]) -> Iterator[Step]:
    tree, schema = model.tree, model.schema
    cells = dict(zip(model.features, schema.encode_row(row, model.features), strict=True))
    router = Router(tree, schema, model.blends)
    branches = Branches(tree, schema)
    stack: list[Step] = [(0, 0, "all rows", 1.0)]
    while stack:
        yield (step := stack.pop())
        _, node, _, part = step
        if not tree.n_children[node]:
            continue
        column, cell = schema.columns[tree.feature[node]], cells[tree.feature[node]]
        key = column.key_of(cell) if isinstance(column, NumberColumn) else cell
        branch, name = router.branches(np.array([node]), np.array([key]))[0], name_text(column, schema)
        conditions, children = branches.of(node), tree.children_of(node)
        if branch != NO_BRANCH:
            has_fraction = isinstance(column, NumberColumn) and cell % 1 > 0  # It may not meet a whole cut.
            stack.append((node, children[branch], condition_text(conditions[branch], name, exact=has_fraction), part))
        elif key == MISSING and model.blends:
            for child, condition in reversed(list(zip(children, conditions, strict=True))):
                text = f"{name} is missing: partly as {condition_text(condition, name)}"
                stack.append((node, child, text, part * tree.weight[child] / tree.weight[node]))
        else:
            why = f"{name} is missing" if key == MISSING else f"{name} = {value_text(row[column.name])} has no branch"
            if model.ends_early and key != MISSING:
                yield node, node, f"{why}: stops here", part
            else:
                heaviest = tree.default[node]
                stack.append(
                    (node, children[heaviest], f"{why}: as {condition_text(conditions[heaviest], name)}", part)
                )


def explanation(model: Predictor, row: Mapping[Any, Any], event: int | None) -> pd.DataFrame:
    """`event` is the class whose probability is followed; by default, the predicted one."""
    tree, schema = model.tree, model.schema
    origins, nodes, texts, parts = (np.array(field, dtype=object) for field in zip(*steps(model, row), strict=True))
    origins, nodes, parts = origins.astype(int), nodes.astype(int), parts.astype(float)
    changes = (tree.value[nodes] - tree.value[origins]) * parts[:, None]
    # Summing only where the row is shared out leaves the usual path free of rounding.
    running = tree.value[nodes] if (parts == 1).all() else tree.value[0] + changes.cumsum(axis=0)
    names = [schema.names[feature] for feature in tree.feature[origins[1:]]]
    columns = {
        "feature": np.fromiter([None, *names], object),
        "value": np.fromiter([None, *(row[name] for name in names)], object),
        "condition": texts,
        "n": training_rows(tree)[nodes],
    }
    if model.blends:
        columns["fraction"] = parts
    if model.classes is None:
        columns |= {"prediction": running[:, 0], "change": changes[:, 0]}
    else:
        likeliest = most_likely(running)
        shown = likeliest[-1] if event is None else event
        columns |= {
            "prediction": model.classes[likeliest],
            "probability": within_one(running[:, shown]),
            "change": changes[:, shown],
        }
    return pd.DataFrame(columns, index=pd.Index(nodes, name="node"))
