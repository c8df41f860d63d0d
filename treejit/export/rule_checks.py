"""Checks a rule set that came out of a file."""

from dataclasses import fields

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.schema import Schema
from treejit.export.checks import require
from treejit.learners.quinlan.c50.rules import RuleSet, least_keys
from treejit.primitives.keys import LARGEST, MISSING

FIGURES = ("votes", "base", "counts", "totals", "reach")


def check_rules(rules: RuleSet, schema: Schema, n_classes: int, n_trials: int) -> None:
    n_rules, n_tests = len(rules), len(rules.feature)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("feature", "low", "high", "reach"), (n_tests,))
    shapes |= dict.fromkeys(("votes", "counts"), (n_rules, n_classes)) | dict.fromkeys(("base", "totals"), (n_classes,))
    for name in (field.name for field in fields(rules)):
        array, dtype = getattr(rules, name), np.float64 if name in FIGURES else np.int64
        require(isinstance(array, np.ndarray) and array.dtype == dtype, "rules")
        require(array.shape == shapes.get(name, (n_rules,)), "rules")
        require(name not in FIGURES or (array >= 0) & (array < 1e200), "votes")
    require(n_rules and rules.base.any() and rules.totals.any(), "votes")
    require((rules.n_tests >= 0) & (rules.n_tests <= n_tests) & (rules.n_tests.sum() == n_tests), "rules")
    require((rules.label >= 0) & (rules.label < n_classes) & (rules.trial >= 0) & (rules.trial < n_trials), "rules")
    require((rules.feature >= 0) & (rules.feature < len(schema.columns)), "features")
    require([schema.columns[feature].kind != "unused" for feature in np.unique(rules.feature)], "features")

    last_keys = [c.n_codes - 1 if isinstance(c, CategoryColumn) else LARGEST for c in schema.columns]
    least, last = least_keys(schema)[rules.feature], np.array(last_keys)[rules.feature]
    by_level = np.array([column.n_levels > 0 for column in schema.columns])[rules.feature]
    low, high = rules.low, rules.high
    is_simple = (low == least) | (high == LARGEST) | (by_level & (low == high))
    require(
        np.where(high == MISSING, low == MISSING, is_simple & (least <= low) & (low <= np.minimum(high, last))), "tests"
    )
