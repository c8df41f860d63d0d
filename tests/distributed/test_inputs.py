"""The ways in which X, y and weights reach a fit on Dask."""

from datetime import date
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import treejit
from tests.spread import (
    FEATURES,
    TABLE,
    UNEVEN,
    assert_same_fit,
    assert_same_nodes,
    cut_at,
    fit_on,
    from_parts,
    small_budgets,  # noqa: F401
)
from treejit import (
    CARTClassifier,
    CARTRegressor,
)
from treejit.data import summaries
from treejit.distributed import tasks

FEW = ["normal", "single", "gaps"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    cut_at(TABLE.assign(key=np.arange(len(TABLE))), *range(1_000, 8_000, 1_000)).to_parquet(folder)
    return dd.read_parquet(folder)


def assert_same_tree(X, y, weights=None, table=TABLE):
    found = CARTRegressor(max_depth=3).fit(X, y, weights)
    expected = CARTRegressor(max_depth=3).fit(table[FEW], table.number, None if weights is None else table.weight)
    assert_same_nodes(found.tree_, expected.tree_)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda table: table[table.gaps > 0],
        lambda table: table.assign(normal=table.normal * table.single).repartition(npartitions=3),
        lambda table: table.set_index("key"),
        lambda table: table.shuffle("shop"),
        lambda table: table.merge(table[["key"]].assign(other=1), on="key"),
    ],
    ids=["filter", "assign", "set_index", "shuffle", "merge"],
)
def test_the_usual_steps_keep_rows_together(files, prepare):
    table = prepare(files)
    assert_same_tree(table[FEW], table.number, table=table.compute())


def test_files_that_dask_would_join_in_different_ways(files):
    """It reads several files in one task if few of their columns are wanted."""
    assert_same_tree(cut_at(TABLE, *range(1_000, 8_000, 1_000))[FEW], files.number)
    assert_same_tree(files[FEW].values, files.number.values, files.weight)
    assert_same_tree(files[FEW], files.number.values)


@pytest.mark.parametrize("places", [(), (0, 0, 5, 8_000, 8_000), (10, 3_000, 7_999)], ids=str)
def test_y_and_weights_may_be_divided_in_other_places(places):
    weights = da.from_array(TABLE.weight.to_numpy(), 1_700)
    assert_same_tree(cut_at(TABLE, *UNEVEN, 8_000)[FEW], cut_at(TABLE, *places).number, weights)
    assert_same_tree(cut_at(TABLE, *places)[FEW], cut_at(TABLE, *UNEVEN, 8_000).number, weights)


def test_unknown_categories_from_csv(tmp_path):
    cut_at(TABLE.sort_values("shop"), 10, 3_000).to_csv(tmp_path / "*.csv", index=False)
    spread = dd.read_csv(tmp_path / "*.csv", dtype={"shop": "category", "colour": "category"}, parse_dates=["day"])
    assert_same_fit(CARTClassifier(max_depth=4), spread, "label", table=spread.compute())


@pytest.mark.parametrize("places", [(), range(50, 400, 50)], ids=len)
def test_too_many_levels_are_refused(monkeypatch, places):
    monkeypatch.setattr(summaries, "MOST_DISTINCT", 100)
    with pytest.raises(ValueError, match="'shop' has more than 100 levels"):
        fit_on(CARTRegressor(max_depth=1), cut_at(TABLE[:400], *places), "number")


def test_arrays():
    X, y = TABLE[["normal", "single", "gaps"]].to_numpy(), TABLE.label.to_numpy()
    spread = da.from_array(X, chunks=(3_000, 2))
    found, expected = (
        CARTClassifier(max_depth=4).fit(spread, da.from_array(y, 3_000)),
        CARTClassifier(max_depth=4).fit(X, y),
    )
    assert_same_nodes(found.tree_, expected.tree_)
    for method in ("predict", "predict_proba"):
        lazy, values = getattr(found, method)(spread), getattr(expected, method)(X)
        assert lazy.shape == values.shape
        np.testing.assert_array_equal(lazy.compute(), values)


def test_bad_input_is_named():
    spread, model = cut_at(TABLE, 100), CARTRegressor(max_depth=2)
    for y in (TABLE.number, None, "number", spread.number.mean(), dask.delayed(TABLE.number)):
        with pytest.raises(ValueError, match="y must be a Dask Series or array"):
            model.fit(spread[FEATURES], y)
    for X in (spread.normal, dask.delayed(TABLE)):
        with pytest.raises(ValueError, match="X must be a Dask DataFrame"):
            model.fit(X, spread.number)
    with pytest.raises(ValueError, match=r"in a partition: \S+ and \S+ Take both"):
        model.fit(spread[FEATURES], cut_at(TABLE, 101).number)
    with pytest.raises(ValueError, match=r"8,000 and 7,999\. Take both"):
        model.fit(spread[FEATURES], cut_at(TABLE[1:], 1, 2).number)
    with pytest.raises(ValueError, match="another index"):
        model.fit(spread[FEATURES], cut_at(TABLE.sort_values("normal"), 1, 2).number)
    with pytest.raises(ValueError, match="missing"):
        fit_on(model, spread, "gaps")
    with pytest.raises(ValueError, match="no rows"):
        fit_on(model, cut_at(TABLE[:0], 0), "number")
    with pytest.raises(ValueError, match="different kinds"):
        fit_on(model, from_parts([TABLE, TABLE.assign(normal="text")]), "number")
    with pytest.raises(ValueError, match="different ordered"):
        fit_on(
            model,
            from_parts([TABLE, TABLE.assign(size=TABLE["size"].cat.reorder_categories(["L", "M", "S"]))]),
            "number",
        )
    with pytest.raises(TypeError, match="needs its rows in memory"):
        fit_on(model, TABLE, "number").score(spread[FEATURES], spread.number)


def test_a_table_that_changes_between_passes_is_refused(monkeypatch):
    monkeypatch.setattr(tasks, "BYTES_KEPT", 1)
    seeds = iter(range(1_000))
    spread = cut_at(TABLE).map_partitions(lambda part: part.sample(frac=0.5, random_state=next(seeds)))
    with pytest.raises(ValueError, match="different rows"):
        fit_on(CARTRegressor(max_depth=4), spread, "number")


@pytest.mark.parametrize("measure", [treejit.psi, treejit.information_gain, lambda _, y: treejit.gini(y)])
def test_functions_of_columns_do_not_compute_them(measure):
    spread = cut_at(TABLE, 100)
    with pytest.raises(TypeError, match="needs its rows in memory"):
        measure(spread.number, spread.binary)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda table: table.sort_values("label"),
        lambda table: table.set_index("label"),
        lambda table: table.shuffle("shop").reset_index(drop=True),
        lambda table: table.merge(table[["key"]].assign(other=1), on="key"),
    ],
    ids=["sort", "set_index", "shuffle", "merge"],
)
def test_rows_of_separate_shuffles_are_not_paired(files, prepare):
    table = prepare(files)
    X, y, model = table[FEW], table.number, CARTRegressor(max_depth=1)
    for arguments in [(X.values, y.values), (X, y.values), (X.values, y), (X, y, table.weight.values)]:
        with pytest.raises(ValueError, match="different orders"):
            model.fit(*arguments)
    expected, both, kept = table.compute(), table[[*FEW, "number"]].values, table.persist()
    assert_same_tree(X, y, table=expected)
    assert_same_tree(both[:, :-1], both[:, -1], table=expected)
    assert_same_tree(kept[FEW].values, kept.number.values, table=expected)


@pytest.mark.parametrize("cells", [(True, False), (1, 2), (Decimal(1), Decimal(2)), (date.min, date.max), (1, "a")])
@pytest.mark.parametrize("spread", [lambda table: dd.from_pandas(table, 2), lambda table: from_parts([table])])
@pytest.mark.filterwarnings("ignore:Column 'x' is mostly numbers")
def test_objects_that_dask_turns_into_text(cells, spread):
    table = pd.DataFrame({"x": [*cells, None] * 20, "text": "a", "blank": None}, dtype=object).assign(y=[0, 1, 1] * 20)
    with dask.config.set({"dataframe.convert-string": False}):
        kept = spread(table)
        model = CARTClassifier(max_depth=2).fit(kept.drop(columns="y"), kept.y)
    assert model.score(table, table.y) == 1
    with dask.config.set({"dataframe.convert-string": True}):
        text = spread(table)
        for call in (
            lambda: model.predict(text),
            lambda: model.fit(text, text.y),
            lambda: model.fit(text[["y"]], text.x),
        ):
            with pytest.raises(ValueError, match=r"'x' held objects .*convert-string"):
                call()
        assert model.fit(text[["text", "blank"]], text.y).get_n_leaves() == 1


@pytest.mark.parametrize(
    "renamed",
    [
        lambda table: table.rename(columns={"x": "z"})[["z"]],
        lambda table: table.add_prefix("a").add_suffix("b")[["axb"]],
        lambda table: table.assign(z=table.x)[["z"]],
        lambda table: table.x.rename("w").to_frame("z"),
        lambda table: table.merge(table[["y"]].assign(x=1), on="y")[["x_x"]],
    ],
)
def test_converted_objects_are_traced_through_new_names(renamed):
    with dask.config.set({"dataframe.convert-string": True}):
        table = dd.from_pandas(pd.DataFrame({"x": [True, False, None] * 20, "y": range(60)}), 2)
        with pytest.raises(ValueError, match="'x' held objects"):
            CARTRegressor().fit(renamed(table), table.y)


def test_text_may_take_the_name_of_converted_objects():
    with dask.config.set({"dataframe.convert-string": True}):
        table = dd.from_pandas(pd.DataFrame({"x": [True, False, None] * 20, "text": ["a", "b", "a"] * 20}), 2)
        for X in (table.rename(columns={"x": "z", "text": "x"}), table.assign(x=table.text, z=np.float64(1))):
            assert CARTClassifier(max_depth=1).fit(X[["x"]], table.text).get_n_leaves() == 2


def test_booleans_that_are_text_beyond_tracing_get_a_warning(tmp_path):
    pd.DataFrame({"x": [True, False, None] * 20, "y": [0, 1, 1] * 20}).to_csv(tmp_path / "rows.csv")
    with dask.config.set({"dataframe.convert-string": True}):
        table = dd.read_csv(tmp_path / "rows.csv").persist()
        with pytest.warns(UserWarning, match=r"'x' holds the text 'True'.*convert-string"):
            CARTClassifier(max_depth=1).fit(table[["x"]], table.y)
        with pytest.warns(UserWarning, match="y holds the text 'True'"):
            CARTClassifier(max_depth=1).fit(table.dropna()[["y"]], table.dropna().x)
