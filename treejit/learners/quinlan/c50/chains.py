"""A rule set as a sum of trees, which SQL, ONNX and SHAP know how to read.

A rule is a chain of two-way splits. The leaf at its end holds the rule's votes, and every other node nothing. The
trees stop at a level that they do not list, as C4.5's do, and send missing values down a branch of their own choice.
"""

import numpy as np

from treejit.data.schema import Schema
from treejit.learners.quinlan.c50.rules import RuleSet, least_keys
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import LEAF_FIELDS, Tree, offsets, spans


def as_chains(rules: RuleSet, schema: Schema) -> Ensemble:
    starts = offsets(2 * rules.n_tests + 1)
    first_test = offsets(rules.n_tests)
    n_nodes = starts[-1]
    rule = np.arange(len(rules)).repeat(rules.n_tests)
    step = np.arange(len(rule)) - first_test[rule]
    column_levels = np.array([column.n_levels for column in schema.columns])[rules.feature]
    least = least_keys(schema)[rules.feature]
    asks_missing = rules.high == MISSING
    is_lower_bound = (column_levels == 0) & (rules.low > least)
    branch = (asks_missing | is_lower_bound).astype(np.int64)  # The one that meets the test.
    met = starts[rule] + 2 * step + 1 + branch
    failed = starts[rule] + 2 * step + 2 - branch
    split = np.where(step > 0, np.roll(met, 1), starts[rule])

    first_level = np.maximum(rules.low, 0)
    n_levels = np.where(asks_missing, column_levels, np.minimum(rules.high, column_levels - 1) - first_level + 1)
    n_levels[column_levels == 0] = 0
    splits = {
        "feature": rules.feature,
        "n_children": 2,
        "cut": np.where(asks_missing, LARGEST, np.where(is_lower_bound, rules.low - 1, rules.high)),
        "missing": np.where(asks_missing, 1, 1 - branch),
        "n_levels": n_levels,
    }
    dtypes = dict.fromkeys(splits, np.int32) | {"cut": np.int64}
    arrays = {name: np.full(n_nodes, blank, dtypes.get(name, np.float64)) for name, blank in LEAF_FIELDS.items()}
    for name, values in splits.items():
        arrays[name][split] = values

    weight = np.full(n_nodes, rules.totals.sum())
    value = np.zeros((n_nodes, len(rules.base)))
    ends = starts[:-1].copy()
    weight[met] = rules.reach
    weight[failed] = np.maximum(weight[split] - rules.reach, 0)
    has_tests = rules.n_tests > 0
    ends[has_tests] = met[first_test[1:][has_tests] - 1]
    value[ends] = rules.votes
    nodes = Tree(
        **arrays,
        level_code=spans(first_level, n_levels).astype(np.int32),
        level_branch=np.zeros(n_levels.sum(), np.int32),
        value=value,
        n_samples=np.zeros(n_nodes, np.int64),
        weight=weight,
        impurity=np.zeros(n_nodes),
        unshrunk=np.empty((n_nodes, 0)),
    )
    return Ensemble(nodes, starts, rules.base, 1.0, "identity")
