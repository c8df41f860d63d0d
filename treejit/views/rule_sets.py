"""The table of a rule set, whose rules may overlap."""

import numpy as np
import pandas as pd

from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.learners.quinlan.c50.rules import RuleSet
from treejit.views.query import column_queries, conjunction
from treejit.views.text import Wording


def rule_set_table(
    rules: RuleSet, schema: Schema, classes: np.ndarray, table: Table | None, owner: str
) -> pd.DataFrame:
    """Queries suit the table's names and dtypes."""
    by_feature, names = column_queries(schema, np.unique(rules.feature).tolist(), table, owner)
    writers = {schema.names[feature]: writer for feature, writer in by_feature.items()}
    texts, queries, words = [], [], Wording(schema)
    for rule in rules.conditions(schema):
        texts.append(" and ".join(map(words, rule)) or "all rows")
        queries.append(conjunction([t for c in rule for t in writers[c.column.name].clause(c)], names[0]))
    number = np.arange(len(rules)) - rules.trial.searchsorted(rules.trial)
    columns = {
        "rule": texts,
        "query": queries,
        "prediction": classes[rules.label],
        "confidence": rules.votes[np.arange(len(rules)), rules.label],
        "n": rules.n_rows,
    }
    index = pd.MultiIndex.from_arrays([rules.trial, number], names=["trial", "number"])
    return pd.DataFrame(columns | _figures(rules.label, rules.counts, rules.totals), index=index)


def holdout_figures(
    rules: RuleSet, schema: Schema, table: Table, target: Target, n_threads: int, owner: str
) -> dict[str, np.ndarray]:
    """A target without classes only lends its weights."""
    features, has_labels = np.unique(rules.feature), target.classes is not None
    target = target if has_labels else Target(np.zeros(table.n_rows, np.int32), target.weights, np.zeros(1))
    census = rules.census(features, schema.encode(table, features.tolist(), n_threads, owner), target)
    totals = np.bincount(target.values, target.weights, census.counts.shape[1])
    figures = {"n": census.ends} | _figures(rules.label * has_labels, census.counts, totals)
    return {f"holdout_{name}": figures[name] for name in list(figures)[: None if has_labels else 2]}


def _figures(label: np.ndarray, counts: np.ndarray, totals: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = counts.sum(axis=1)
        rate = counts[np.arange(len(label)), label] / weight
        return {"share": weight / totals.sum(), "rate": rate, "lift": rate / (totals / totals.sum())[label]}
