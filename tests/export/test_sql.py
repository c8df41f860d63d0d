"""The SQL, run in real engines, agrees with the model."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.databases import Database
from tests.deployment import (
    ENSEMBLES,
    KINDS,
    LARGE,
    LEARNERS,
    NASTY_NAME,
    START,
    customers,
    ensemble_case,
    on_customers,
    one_kind,
    quietly,
    symmetric,
    symmetric_on_one_kind,
)
from treejit.data.schema import Schema
from treejit.export.sql import SqlWriter, all_of, model_sql
from treejit.tree.conditions import branch_conditions


def assert_agrees(database, model, X, types=None, **options):
    X = database.storable(X)
    database.load(X.rename(columns=options.get("names", {})), types)
    outputs = ["leaf", "prediction", *getattr(model, "classes_", [])[-1:]]
    leaves, predictions, *shares = database.select(*(model.to_sql(database.dialect, own, **options) for own in outputs))
    assert leaves == quietly(model.apply, X).tolist()
    if not shares:
        np.testing.assert_allclose(predictions, quietly(model.predict, X), rtol=1e-15)
        return
    assert predictions == quietly(model.predict, X).tolist()
    np.testing.assert_allclose(shares[0], quietly(model.predict_proba, X)[:, -1], atol=1e-14, rtol=0)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column(database, kind, learner):
    for gaps in (False, True):
        model, X = one_kind(kind, learner, gaps)
        if (kind, database.dialect) == ("durations", "sqlite"):
            with pytest.raises(ValueError, match="durations, for which SQLite has no type"):
                model.to_sql("sqlite")
        else:
            assert_agrees(database, model, X)


@pytest.mark.parametrize(
    ("learner", "n_classes"), [("regressor", 0), *((name, n) for name in LEARNERS for n in (2, 3))]
)
def test_mixed_table_with_gaps_and_unseen_levels(database, learner, n_classes):
    assert_agrees(database, on_customers(learner, n_classes), customers(300, 1, gaps=0.2)[0])


@pytest.mark.parametrize("form", ENSEMBLES)
def test_ensembles(database, form):
    model, X, results, predictions = ensemble_case(form)
    database.load(X)
    found = database.run(model_sql(model, database.dialect))
    if model.classes is None:
        np.testing.assert_allclose(found, predictions, rtol=1e-12)
    else:
        assert found == predictions.tolist()
        for label, expected in zip(model.classes, results.T, strict=True):
            np.testing.assert_allclose(database.run(model_sql(model, database.dialect, label)), expected, atol=1e-11)
    with pytest.raises(ValueError, match="single tree"):
        model_sql(model, database.dialect, "leaf")


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("depth", [3, 6, 8])
def test_symmetric_trees(database, depth, gaps):
    """Without gaps in training, the nodes of one level send missing values different ways."""
    model, X = symmetric(depth, gaps), customers(150, 1, gaps=0.2)[0]
    database.load(X)
    np.testing.assert_allclose(database.run(model.to_sql(database.dialect)), quietly(model.predict, X), rtol=1e-12)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_symmetric_tree_writes_each_test_once(gaps):
    assert symmetric(6, gaps).to_sql("postgres").count("CASE") <= 6 * len(symmetric(6, gaps).estimators_)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "durations"])
def test_a_lookup_on_every_kind_of_column(database, kind):
    model, X = symmetric_on_one_kind(kind)
    X = database.storable(X)
    sql = model.to_sql(database.dialect)
    assert " & " in sql
    database.load(X)
    np.testing.assert_allclose(database.run(sql), quietly(model.predict, X), rtol=1e-12)


def test_a_long_sum_of_trees(database):
    model = treejit.GradientBoostingRegressor(n_estimators=60, grow_policy="symmetric", max_depth=3)
    model.fit(*customers(200, 0))
    X = customers(40, 1, gaps=0.5)[0]
    database.load(X)
    np.testing.assert_allclose(database.run(model.to_sql(database.dialect)), quietly(model.predict, X), rtol=1e-12)


def test_levels_that_a_collation_or_a_preprocessor_would_confuse(database):
    levels = ["a", "A", "a ", "á", "ss", "ß", "😀", "😁", "", " ", "${spark.master}", "\\${x}", "a\\\nb", "a\\nb", "{}"]
    X = pd.DataFrame({"x": pd.Categorical(levels)})
    assert_agrees(database, treejit.ID3Classifier().fit(X, [f"{i}:{level}" for i, level in enumerate(levels)]), X)


@pytest.mark.parametrize("database", ["spark"], indirect=True)
def test_generated_code_on_a_file(database, tmp_path):
    """Spark interprets an expression over a few listed rows, and generates Java only for a real table."""
    X = customers(150, 1, gaps=0.2)[0]
    database.load(X)
    database.session.table("treejit_rows").write.parquet(str(tmp_path / "rows"))
    database.session.read.parquet(str(tmp_path / "rows")).createOrReplaceTempView("treejit_rows")
    for model in (on_customers("regressor"), symmetric(6, 0)):
        np.testing.assert_allclose(database.run(model.to_sql("spark")), quietly(model.predict, X), rtol=1e-12)


def test_infinite_levels(database):
    X = pd.DataFrame({"x": [-np.inf, 0.5, 1.5, np.inf]})
    assert_agrees(database, treejit.CARTClassifier(categorical_features=["x"]).fit(X, range(4)), X)


@pytest.mark.parametrize("shape", LARGE)
def test_deep_and_full_trees(database, shape):
    model, X = LARGE[shape]()
    assert_agrees(database, model, X)


@pytest.mark.parametrize("shape", LARGE)
def test_size_follows_the_leaves(shape):
    model, _ = LARGE[shape]()
    assert len(model.to_sql("duckdb", model.classes_[0])) < (400 if "blend" in shape else 100) * model.get_n_leaves()


def test_duckdb_sums_are_shallow():
    """Its planner's time grows with each term's depth in a sum."""
    writer = SqlWriter("duckdb", treejit.CARTClassifier().fit([[0], [1]], [0, 1]).schema_)
    terms = [writer.literal(number, "integer") for number in range(1024)]
    assert writer.render(writer.total(terms[:4])) == "(0 + 1) + (2 + 3)"
    writer.total(terms)
    assert max(term.depth for term in terms) <= 2 * 10


def test_thresholds_of_any_size_are_read_to_the_last_bit(database):
    rng = np.random.default_rng(0)
    cuts = np.concatenate([rng.normal(size=300) * 10.0 ** rng.integers(-320, 300, 300), rng.random(300).round(8)])
    cuts = np.append(cuts, [0.002877, 0.005754, 0.011227, 0.022454, 5e-324, 1e23])
    writer = SqlWriter(database.dialect, Schema((), True))
    numbers = ", ".join(writer.render(writer.number(cut)) for cut in cuts)
    assert list(database.rows(f"SELECT {numbers}")[0]) == cuts.tolist()


def test_thresholds_are_written_without_noise():
    model = treejit.CARTClassifier().fit(pd.DataFrame({"petal": np.float32([1.9, 3.0])}), ["short", "long"])
    assert model.to_sql("sqlite") == "CASE WHEN CAST(`petal` AS REAL) > 2.45 THEN 'long' ELSE 'short' END"


@pytest.mark.parametrize(("kind", "stored"), [("whole", "INTEGER"), ("float32", "NUMERIC(6, 2)"), ("days", "DATE")])
def test_other_column_types(database, kind, stored):
    model, X = one_kind(kind, "c45", True)
    X = X.astype(float).round(2) if kind == "float32" else X
    assert_agrees(database, model, X, types={NASTY_NAME: stored})


def test_nanoseconds(database):
    X = pd.DataFrame({"t": START + pd.to_timedelta(np.arange(995, 1006), "ns")})
    model = treejit.CARTClassifier().fit(X[::2], [0, 1] * 3)
    if database.dialect not in ("duckdb", "sqlite"):
        with pytest.raises(ValueError, match="to the microsecond"):
            model.to_sql(database.dialect)
    else:
        assert_agrees(database, model, X, types={"t": "TIMESTAMP_NS"})
        assert_agrees(
            database,
            one_kind("microseconds", "cart", False)[0],
            X.set_axis([NASTY_NAME], axis=1),
            {NASTY_NAME: "TIMESTAMP_NS"},
        )


def test_unsigned_integers(database):
    X = pd.DataFrame({"u": np.arange(6, dtype=np.uint64) + np.uint64(2**63)})
    model = treejit.CARTClassifier().fit(X, [0, 1] * 3)
    if database.dialect == "sqlite":
        with pytest.raises(ValueError, match="integers end at"):
            model.to_sql("sqlite")
    else:
        assert_agrees(database, model, X)


def test_names_that_an_engine_confuses(database):
    first, second = ("é" * 32 + "a", "é" * 32 + "b") if database.dialect == "postgres" else ("age", "Age")
    X = pd.DataFrame({first: [0, 0, 1, 1], second: [0, 1, 0, 1]})
    model = treejit.CARTRegressor().fit(X, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="cannot tell column"):
        model.to_sql(database.dialect)
    assert_agrees(database, model, X, names={second: "other"})
    X.columns = ["age", "Age"] if database.dialect == "postgres" else ["é", "É"]
    model = treejit.CARTRegressor().fit(X, [0, 1, 2, 3])
    if database.dialect in ("mysql", "spark"):
        with pytest.raises(ValueError, match="cannot tell column"):
            model.to_sql(database.dialect)
    else:
        assert_agrees(database, model, X)


def test_names_that_are_not_text(database):
    X = pd.DataFrame({7: [0, 0, 1, 1], ("a", "b"): [0, 1, 0, 1]})
    assert_agrees(database, treejit.CARTRegressor().fit(X, [0, 1, 2, 3]), X)
    database.load(X.set_axis(["x0", "x1"], axis=1))
    assert database.run(treejit.CARTRegressor().fit(X.to_numpy(), [0, 1, 2, 3]).to_sql(database.dialect)) == [
        0,
        1,
        2,
        3,
    ]


def test_an_absent_column_is_an_error(database):
    database.load(pd.DataFrame({"present": [1.0]}))
    sql = treejit.CARTClassifier().fit(pd.DataFrame({"absent": ["a", "b"]}), [0, 1]).to_sql(database.dialect)
    with pytest.raises(Exception, match="absent"):
        database.run(sql)


@pytest.mark.parametrize("labels", [[False, True], [-3, 2**60], [1.0, 2.0], ["only", "only"]])
@pytest.mark.parametrize("learner", ["cart", "c45"])
def test_labels(database, learner, labels):
    X = pd.DataFrame({"x": [1.0, 1.0, 2.0, 2.0, np.nan]})
    assert_agrees(database, LEARNERS[learner]().fit(X[:4], np.repeat(labels, 2)), X)


def test_many_blended_classes(database):
    X = pd.DataFrame({"x": np.arange(130).repeat(2)})
    model = LEARNERS["c45"](categorical_features=["x"]).fit(X % 60, X.x[::-1].to_numpy() % 60)
    assert_agrees(database, model, pd.DataFrame({"x": [0, 1, 59, 60, np.nan]}))


def test_classes_named_like_outputs(database):
    X = pd.DataFrame({"x": [1.0, 2.0]})
    model = treejit.CARTClassifier().fit(X, ["leaf", "prediction"])
    database.load(X)
    for word in ("leaf", "prediction"):
        with pytest.raises(ValueError, match="ambiguous"):
            model.to_sql(database.dialect, word)
    outputs = [None, ("prediction",), ("leaf",), ("probability", "leaf")]
    found = [database.run(model.to_sql(database.dialect, output)) for output in outputs]
    assert found == [["leaf", "prediction"], ["leaf", "prediction"], [1, 2], [1, 0]]


@pytest.mark.parametrize("learner", LEARNERS)
def test_merged_conditions_select_each_leaf(database, learner):
    model, X = on_customers(learner).pruned(n_leaves=25), customers(300, 1, gaps=0.2)[0]
    tree, writer, paths = model.tree_, SqlWriter(database.dialect, model.schema_), {0: {}}
    for node in range(tree.node_count):
        for child, new in zip(tree.children_of(node), branch_conditions(tree, model.schema_, node), strict=True):
            old = paths[node].get(new.column.name)
            paths[child] = paths[node] | {new.column.name: old & new if old else new}
    database.load(X)
    leaves = quietly(model.apply, X)
    ends = np.flatnonzero(tree.n_children == 0)
    rules = [writer.render(all_of([writer.condition(condition) for condition in paths[end].values()])) for end in ends]
    assert database.select(*(f"({rule}) IS TRUE" for rule in rules)) == (leaves == ends[:, None]).tolist()


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ({"x": [1, 2]}, {"dialect": "oracle"}, "dialect must be"),
        ({"x": [1, 2]}, {"output": "1"}, r"one of the classes \(0, 1\)"),
        ({"x": [1, 2]}, {"names": {"X": "y"}}, "it has 'x'"),
        ({"": [1, 2]}, {}, "cannot be empty"),
        ({"x": pd.Categorical([1, "a"])}, {}, "mixes types"),
        ({"x": ["a\0b", "c\0d"]}, {}, "NUL"),
    ],
)
def test_refusals(X, options, message):
    model = treejit.CARTClassifier().fit(pd.DataFrame(X), [0, 1])
    with pytest.raises(ValueError, match=message):
        model.to_sql(**options)


def test_size_limit(monkeypatch):
    monkeypatch.setattr("treejit.export.sql.dialects.Dialect.most_values", 50)
    with pytest.raises(ValueError, match="more than 50 thresholds"):
        on_customers("cart").to_sql()


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (treejit.CARTClassifier(max_depth=3), 2),
        (treejit.C45Classifier(), 3),
        (treejit.RandomForestClassifier(n_estimators=2, max_depth=2), 2),
        (treejit.GradientBoostingClassifier(n_estimators=2, max_depth=2), 3),
        (treejit.Scorecard(), 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_duckdb_keeps_the_order_of_rows(model, n_classes):
    duckdb, rng = pytest.importorskip("duckdb"), np.random.default_rng(0)
    shop, region = rng.integers(0, 30, (2, 260_000))  # More than two of DuckDB's row groups.
    X = pd.DataFrame({"shop": pd.Categorical(shop).rename_categories("s{}".format), "region": pd.Categorical(region)})
    y = np.where(rng.random(len(X)) < 0.6, shop, region) % n_classes
    model.fit(X[:3_000], y[:3_000])
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.from_df(X.astype({"shop": object, "region": int})).create("shops")
        query = f"SELECT {model.to_sql('duckdb', output=1)} AS risk FROM shops"
        assert "join" not in connection.execute(f"EXPLAIN {query}").fetchall()[0][1].lower()
        found = connection.execute(query).fetchnumpy()["risk"]
    np.testing.assert_allclose(found, model.predict_proba(X)[:, 1], atol=1e-12)


@pytest.mark.parametrize("declared", [None, ["at"]], ids=["ordered", "categories"])
def test_times_of_day(database, declared):
    if database.dialect in ("sqlite", "spark"):
        pytest.skip("The engine has no such type")
    times = [pd.Timestamp(0) + pd.Timedelta(microseconds=step * 7_000_000_001) for step in range(12)]
    X = pd.DataFrame({"at": [*(time.time() for time in times), None]})
    model = treejit.CARTClassifier(max_depth=12, categorical_features=declared).fit(X, np.arange(13) % 2)
    assert_agrees(database, model, X, {"at": "TIME(6)" if database.dialect == "mysql" else "TIME"})


@pytest.mark.parametrize(
    "text",
    [
        *(f"2021-03-04T05:06{rest}" for rest in ("", "Z", "+02", "-0330", "+05:45", ":07", ":07z", ":07 UTC")),
        *(f"2021-03-04 00:06:07{rest}" for rest in ("+02", "-0330", " +0545", ".25-03", ",5+0100", ".123456789-00:30")),
        "2021-03-04",
    ],
)
def test_sqlite_reads_every_form_of_offset(text):
    time = pd.to_datetime(text.replace(",", ".").upper(), utc=True).as_unit("ns")
    X = pd.DataFrame({"at": [time - pd.Timedelta(1), time, time + pd.Timedelta(1), pd.NaT]})
    query = f"SELECT {treejit.CARTClassifier().fit(X, range(4)).to_sql('sqlite')} FROM (SELECT ? AS at)"
    with closing(Database("sqlite")) as database:
        assert database.connection.execute(query, [text]).fetchall() == [(1,)]
        assert database.connection.execute(query, ["soon"]).fetchall() == [(3,)]
