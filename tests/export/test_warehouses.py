"""SQL for the engines that cannot run here. sqlglot parses it by their grammars, and DuckDB runs what it read."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

import treejit
from tests.databases import Database
from tests.deployment import KINDS, LARGE, NASTY, NASTY_NAME, customers, ensemble_case, one_kind, quietly, symmetric
from treejit.export.sql import model_sql

every_warehouse = pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "tsql"])


def parsed(sql, dialect):
    (query,) = sqlglot.parse(f"SELECT {sql} FROM treejit_rows", dialect)
    return query.expressions[0]


def in_duckdb(node):
    """DuckDB compares bytes without being asked, joins text with ||, and has its own sizes for FLOAT and BIT."""
    if isinstance(node, exp.Collate):
        return node.this.transform(in_duckdb)
    if isinstance(node, exp.Add) and isinstance(node.expression, exp.National):
        return exp.DPipe(this=node.this.transform(in_duckdb), expression=exp.Literal.string(node.expression.name))
    if isinstance(node, exp.DataType):
        stand_ins = {"FLOAT": "DOUBLE", "BIT": "BOOLEAN", "NVARCHAR": "TEXT"}
        return exp.DataType.build(stand_ins[node.this.name]) if node.this.name in stand_ins else node
    return node


def run(sql, dialect, X):
    with closing(Database("duckdb")) as database:
        database.has_nan = dialect == "snowflake"  # Only there does NaN compare as in DuckDB.
        database.load(X)
        return database.run(parsed(sql, dialect).transform(in_duckdb).sql("duckdb"))


@every_warehouse
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column(dialect, kind):
    model, X = one_kind(kind, "c45", True)
    if kind == "durations":
        with pytest.raises(ValueError, match="holds durations"):
            model.to_sql(dialect)
        return
    if (dialect, kind) == ("tsql", "float64"):
        X = X[~X[NASTY_NAME].isin([-np.inf, 1e-320, np.inf])]
    assert run(model.to_sql(dialect), dialect, X) == quietly(model.predict, X).tolist()


@every_warehouse
def test_symmetric_trees(dialect):
    model, X = symmetric(6, 0), customers(50, 1, gaps=0.2)[0]
    np.testing.assert_allclose(run(model.to_sql(dialect), dialect, X), quietly(model.predict, X), rtol=1e-12)


@every_warehouse
@pytest.mark.parametrize("form", ["exp", "logistic", "softmax"])
def test_ensembles_parse_and_name_their_columns(dialect, form):
    model = ensemble_case(form)[0]
    used = {model.schema.names[feature] for feature in model.ensemble.nodes.features_used}
    for output in [None] if model.classes is None else [None, "b"]:
        columns = parsed(model_sql(model, dialect, output), dialect).find_all(exp.Column)
        assert {column.name for column in columns if column.this.quoted} == used


@every_warehouse
def test_labels_stay_text(dialect):
    X = pd.DataFrame({"x": range(len(NASTY))})
    assert run(treejit.CARTClassifier().fit(X, NASTY).to_sql(dialect), dialect, X) == NASTY


@pytest.mark.parametrize("shape", ["full", "full blend"])
def test_sql_server_nests_case_ten_deep_at_most(shape):
    def nesting(node):
        outer = node.find_ancestor(exp.Case)
        return 1 if outer is None else 1 + nesting(outer)

    assert max(map(nesting, parsed(LARGE[shape]()[0].to_sql("tsql"), "tsql").find_all(exp.Case))) <= 10


@pytest.mark.parametrize(
    ("dialect", "values", "test"),
    [
        ("snowflake", [1, 2], """"x" > CAST('1.5' AS DOUBLE) AND NOT "x" = CAST('NaN' AS DOUBLE)"""),
        ("bigquery", [1, 2], "`x` > 1.5e0"),
        ("bigquery", [2, 1], "`x` <= 1.5e0"),
        ("tsql", [1, 2], "[x] > 1.5e0"),
        ("tsql", [False, True], "([x] = 1)"),
        ("snowflake", ["a", "b"], """COLLATE("x", 'utf8') = 'b'"""),
        ("bigquery", ["a", "b"], "COLLATE(`x`, '') = 'b'"),
        ("tsql", ["a", "b"], "(CAST([x] AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2 = N'b|'"),
    ],
)
def test_nan_collations_and_flags(dialect, values, test):
    model = treejit.CARTClassifier().fit(pd.DataFrame({"x": [values[0], *values]}), [0, 0, 1])
    assert model.to_sql(dialect) == f"CASE WHEN {test} THEN 1 ELSE 0 END"


def test_bigquery_tests_for_nan_where_missing_values_go_high():
    X = pd.DataFrame({"x": [1, 2, 3, 4, 5, np.nan]})
    card = treejit.WOEBinner(cuts={"x": [2.5]}).fit(X, [0, 1, 0, 1, 1, 0])
    assert card.to_sql("bigquery").startswith("CASE WHEN COALESCE(IS_NAN(`x`), TRUE) THEN")


def test_sql_server_keeps_a_backslash_before_a_line_break():
    assert "(N'a\\' + N'\nb')" in treejit.CARTClassifier().fit([[0], [1]], ["a\\\nb", "c"]).to_sql("tsql")


def test_a_query_too_long_for_bigquery_is_refused(monkeypatch):
    monkeypatch.setattr("treejit.export.sql.dialects.BigQuery.most_characters", 1000)
    with pytest.raises(ValueError, match="BigQuery takes at most 1,000"):
        symmetric(6, 0).to_sql("bigquery")
