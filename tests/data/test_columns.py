"""Each kind of column is read by value, in fit and in predict, by every estimator."""

import datetime
import warnings
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import treejit
from tests.estimators import ESTIMATORS, SINGLE_TREES, answers, assert_same_model, grown, make
from tests.tables import table_for

every = pytest.mark.parametrize("kind", ESTIMATORS)
single = pytest.mark.parametrize("kind", SINGLE_TREES)
COPIES = 6
DAYS = pd.to_datetime(["1969-12-31", "2020-01-02", "2020-01-03", None])


def column(values, dtype=None):
    if isinstance(dtype, str) and "pyarrow" in dtype and not find_spec("pyarrow"):
        pytest.skip("needs pyarrow")
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def learn(kind, X, y=None, **parameters):
    """Fit on copies of the rows. By default, each row has a class of its own."""
    rows = np.tile(np.arange(len(X)), COPIES)
    return grown(kind, **parameters).fit(X.iloc[rows], rows if y is None else np.asarray(y)[rows])


def assert_predicts(model, X, expected):
    np.testing.assert_allclose(model.predict(X), expected, atol=0.2)
    rows = [{name: X[name].iloc[row] for name in X} for row in range(len(X))]
    np.testing.assert_allclose([model.predict_one(row) for row in rows], expected, atol=0.2)


def assert_learns(kind, X):
    """C4.5 shares missing rows among the branches, so only the others can be told apart."""
    model, rows = learn(kind, X), np.arange(len(X))
    rows = rows[X["x"].notna()] if kind.__name__ in ("C45Classifier", "C50Classifier") else rows
    assert_predicts(model, X.iloc[rows], rows)
    return model


@every
@pytest.mark.parametrize("dtype", [None, object, "category", "string[python]", "string[pyarrow]"])
def test_text_is_read_by_value_and_all_blanks_are_missing(kind, dtype):
    values, y = ["b", "a", "c"] * 3 + [None, np.nan, pd.NA], [0, 1, 2] * 3 + [1] * 3
    model = learn(kind, column(values, dtype), y)
    assert model.schema_.columns[0].levels == ("a", "b", "c")
    assert_same_model(model, learn(kind, column(["b", "a", "c"] * 3 + [None] * 3, object), y))
    assert_predicts(model, column(values, object), y)
    assert_predicts(model, column(values, dtype), y)


@every
def test_text_that_c_strings_would_confuse(kind):
    assert_learns(kind, column(["a\0b", "a\0c", "a", "\ud800", "", "None", "nan"], object))


@pytest.mark.parametrize("shared", [True, False])
def test_long_object_columns(shared):
    codes = np.random.default_rng(0).integers(5, size=40_000)
    cells = np.array(["ab", "cd", "".join(["a", "b"]), None, float("nan")], object)[codes]
    cells = cells if shared else np.array([cell and cell * 2 for cell in cells], object)
    y = np.array([0, 1, 0, 2, 2])[codes]
    model = treejit.CARTClassifier(prune=None).fit(column(cells, object), y)
    assert len(model.schema_.columns[0].levels) == 2
    np.testing.assert_array_equal(model.predict(column(cells, object)[::-1]), y[::-1])


@single
def test_an_ordered_category_splits_in_its_order(kind):
    X = column(pd.Categorical(["low", "mid", "high", "top"], ["low", "mid", "high", "top"], ordered=True))
    assert "x <= mid" in learn(kind, X, [0, 0, 1, 1]).to_text()
    assert learn(kind, X, [0, 1, 1, 0]).get_depth() == 2
    assert_learns(kind, column(pd.cut([1, 5, 9], [0, 3, 6, 10])))


@every
@pytest.mark.parametrize(
    "dtype", ["Int64", "UInt8", "Float64", "Float32", "int64[pyarrow]", "double[pyarrow]", "Sparse[float]", object]
)
def test_numbers_in_any_dtype(kind, dtype):
    plain = column([0, 2, 10, None], float)
    model = assert_learns(kind, column([0, 2, 10, None], dtype))
    assert_same_model(model, learn(kind, plain))
    np.testing.assert_array_equal(answers(model, column([0, 2, 10, None], dtype)), answers(model, plain))


@every
@pytest.mark.parametrize(
    ("values", "dtype", "plain"),
    [
        ([Decimal("0.5"), Decimal(2), Decimal(10), Decimal("NaN")], object, [0.5, 2, 10, None]),
        ([0.5, 2, np.int8(10), pd.NA], object, [0.5, 2, 10, None]),
        ([1e17, 3e17, pd.NA], object, [1e17, 3e17, None]),
        ([True, False, None], "boolean", [1, 0, None]),
        ([True, False, None], "bool[pyarrow]", [1, 0, None]),
        ([True, False, None], object, [1, 0, None]),
        ([*DAYS[:3].date, None], object, DAYS),
        ([*DAYS[:3].date, None], "date32[pyarrow]", DAYS),
        ([*DAYS[:3].to_pydatetime(), pd.NaT], object, DAYS),
        (list(DAYS.to_numpy()), object, DAYS),
        (DAYS, "timestamp[ms][pyarrow]", DAYS),
        (DAYS.to_period("D"), None, DAYS),
        ([datetime.timedelta(1), datetime.timedelta(3), None], object, pd.to_timedelta([1, 3, None], unit="D")),
        ([datetime.time(1), datetime.time(3), None], object, pd.to_timedelta([1, 3, None], unit="h")),
    ],
)
def test_cells_have_their_numeric_or_time_value(kind, values, dtype, plain):
    X, model = column(values, dtype), learn(kind, column(plain))
    assert_same_model(assert_learns(kind, X), model)
    assert_predicts(model, X, model.predict(column(plain)))


@every
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_in_another_unit_or_zone(kind, unit):
    times = pd.to_datetime(["2021-03-28 00:59:59", "2021-03-28 01:00:00", "2021-03-28 01:00:01"], utc=True)
    model = assert_learns(kind, column(times.as_unit(unit).tz_convert("Europe/Paris")))
    for other in ("s", "ns"):
        for zone in ("Asia/Tokyo", datetime.timezone(datetime.timedelta(hours=-3))):
            assert_predicts(model, column(times.as_unit(other).tz_convert(zone)), [0, 1, 2])
    assert_predicts(model, column(times.as_unit("ns")[:1] + pd.Timedelta(1)), [1])
    assert_predicts(model, column(np.array(["1000", "9999"], "M8[s]")).apply(lambda x: x.dt.tz_localize("UTC")), [0, 2])
    durations = times - times[0]
    assert_predicts(assert_learns(kind, column(durations.as_unit(unit))), column(durations.as_unit("ms")), [0, 1, 2])


@every
def test_kinds_of_time_do_not_mix(kind):
    kinds = [column(DAYS), column(DAYS.tz_localize("UTC")), column(DAYS - DAYS[0])]
    for X in kinds:
        model = learn(kind, X)
        for other in (other for other in [*kinds, column([1]), column(["2020-01-02"])] if other is not X):
            with pytest.raises(ValueError, match=r"'x' held .* in training, but now holds"):
                model.predict(other)
            with pytest.raises(ValueError, match=r"'x' held .* in training, but now holds"):
                model.predict_one(other.iloc[0])
    with pytest.raises(ValueError, match="'x' mixes kinds of time"):
        learn(kind, column([DAYS[0], DAYS[1].tz_localize("UTC")], object))


@every
def test_far_dates_do_not_wrap_round(kind):
    model = assert_learns(kind, column([DAYS[1].as_unit("ns"), datetime.datetime(9999, 12, 31)], object))
    assert_predicts(model, column([datetime.date(1000, 1, 1), datetime.date(9999, 12, 31)], object), [0, 1])
    with pytest.raises(ValueError, match="'x' holds times too far apart"):
        learn(kind, column([pd.Timestamp(1), datetime.datetime(9999, 12, 31)], object))


@single
def test_times_are_shown_as_dates(kind):
    assert "x <= 2020-01-02:" in learn(kind, column(DAYS[1:3])).to_text()
    last_hours = pd.DatetimeIndex(np.array(["9999-12-31T22", "9999-12-31T23"], "M8[s]"), tz="UTC")
    model = learn(kind, column(last_hours.tz_convert("Asia/Tokyo")))
    assert "x <= 9999-12-31 22:00:00+00:00" in model.to_text()


NEIGHBOURS = [
    ([2**53, 2**53 + 1], None),
    ([2**53, 2**53 + 1], object),
    ([-(2**53) - 1, -(2**53)], "Int64"),
    ([2**64 - 2, 2**64 - 1], "uint64"),
    ([-(2**63), -(2**63) + 1], None),
    ([20180130, 20180131], None),
    ([0, 1e-7], None),
    ([1, 1 + 1e-9], None),
    ([1, np.nextafter(1, 2)], None),
    ([0, 5e-324], None),
    ([1e308, np.inf], None),
]


@every
@pytest.mark.parametrize(("values", "dtype"), NEIGHBOURS)
def test_close_values_are_told_apart(kind, values, dtype):
    model = assert_learns(kind, column(values, dtype))
    if kind in SINGLE_TREES:
        assert model.get_n_leaves() == 2
        printed = model.to_text().split("x <= ")[1].split(":")[0]
        assert values[0] <= (int(printed) if printed.lstrip("-").isdigit() else float(printed)) < values[1]


@every
def test_integers_that_span_64_bits(kind):
    model = assert_learns(kind, column([-(2**63), -5, 2**63 - 2, 2**63 - 1]))
    assert_predicts(model, column([-np.inf, -5.0, 2.0**63, np.inf]), [0, 1, 3, 3])
    model = assert_learns(kind, column([0, 2, 2**64 - 2, 2**64 - 1], "uint64"))
    assert_predicts(model, column([-1.0, 2.0, 2.0**64]), [0, 1, 3])
    assert_predicts(model, column([-1, 2]), [0, 1])
    with pytest.raises(ValueError, match=r"'x' holds 0, 1 and 18446744073709551615.*pd.NA"):
        learn(kind, column([0, 1, 2**64 - 1], "uint64"))
    with pytest.raises(ValueError, match="'x' holds a number beyond"):
        learn(kind, column([1, 10**400], object))


@every
def test_infinity_is_a_value(kind):
    model = assert_learns(kind, column([-np.inf, 0, 1, np.inf, np.nan]))
    if kind in SINGLE_TREES:
        assert model.get_n_leaves() == (4 if kind is treejit.C45Classifier else 5)


@every
@pytest.mark.parametrize("present", [0.0, "a", DAYS[0]])
def test_being_missing_can_decide(kind, present):
    X, y = column([present] * 3 + [None] * 2), [0, 0, 0, 1, 1]
    assert_predicts(learn(kind, X, y), X, y)
    if kind in SINGLE_TREES:
        assert "x is missing: 1" in grown(kind).fit(X, y).to_text()


@every
def test_blank_and_constant_columns_are_never_used(kind):
    X = column([1, 2, 3]).assign(none=None, nan=np.nan, nat=pd.NaT, one=1, word="a", na=pd.array([None] * 3, "string"))
    X = X.assign(unlisted=pd.Categorical([None] * 3), ordered=pd.Categorical([None] * 3, ordered=True))
    model = learn(kind, X)
    assert model.feature_importances_.tolist() == [1] + [0] * 8
    assert_predicts(model, X.assign(none="text", one=[[1]] * 3), [0, 1, 2])  # Nor are they read.
    assert len(np.unique(learn(kind, X.drop(columns="x")).predict(X))) == 1


@every
def test_an_identifier_never_wins(kind):
    X, y = table_for(kind, 200)
    model = grown(kind).fit(X.assign(id=[f"row {i}" for i in range(len(X))]), y)
    assert model.feature_importances_[-1] == 0


@every
def test_thousands_of_levels_stay_apart(kind):
    codes = np.arange(2_000)
    X, y = column([f"level {code}" for code in codes]), codes * 7919 % 11 % 2
    np.testing.assert_allclose(learn(kind, X, y).predict(X), y, atol=0.2)


@every
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2", "3", "n/a"], "mostly numbers.*'n/a'"),
        (["1", "2", "3", ""], "mostly numbers.*''"),
        ([1, 2, 3.5, "?"], r"mostly numbers.*'\?'"),
        (["1", "1,5", " 12"], "mostly numbers.*'1,5'"),
        (["2020-01-01", "2020-02-01"], "looks like dates"),
        (["Paris", "paris ", "Rome"], "differ only in case or spaces"),
    ],
)
def test_suspect_text_is_categories_with_a_warning(kind, values, message):
    with pytest.warns(UserWarning, match=f"'x' .*{message}") as caught:
        assert_learns(kind, column(values, object))
    assert [warning.filename for warning in caught] == [__file__]
    learn(kind, column(values, object), categorical_features=["x"])


def test_long_padding_does_not_stall_the_checks():
    assert_learns(treejit.CARTClassifier, column(["a", "b", "1" + " " * 100_000 + "x"]))


@every
@pytest.mark.parametrize("cell", [[1], {"a": 1}, {1}, (1, 2), (1, [2]), np.zeros(2), 1j])
def test_cells_that_are_not_values(kind, cell):
    X = column([1, 2, cell], object)
    with pytest.raises(TypeError, match=f"'x' holds a {type(cell).__name__}"):
        learn(kind, X)
    model = learn(kind, column(["a", "b"]))
    with pytest.raises(TypeError, match="'x' holds a"):
        model.predict(X)
    with pytest.raises(TypeError, match="'x' holds a"):
        model.predict_one({"x": cell})


@every
def test_tables_that_are_refused(kind):
    for X, error, message in [
        (column([1j, 2j]), ValueError, "Complex.*'x'"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["x", "x"]), ValueError, "more than one column named 'x'"),
        (sparse.csr_array((2, 2**20)), ValueError, "limits are"),
        (pd.Series([1, 2]), ValueError, "to_frame"),
        (pd.DataFrame(index=[0, 1]), ValueError, "0 feature"),
    ]:
        with pytest.raises(error, match=message):
            make(kind).fit(X, [0, 1])


@every
@pytest.mark.parametrize(
    "names", [['a "b" [c]', "<é> & 東京"], [7, 3], [("a", 1), ("a", 2)], ["a.b", "a_b"], [1, "1"], ["x01", "x1"]]
)
def test_names_are_kept(kind, names):
    X = pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]]).set_axis(pd.Index(names), axis=1)
    model = learn(kind, X)
    assert model.feature_names_in_.tolist() == names
    assert_predicts(model, X.iloc[:, ::-1], [0, 1, 2, 3])
    if kind in SINGLE_TREES:
        assert all(f"{name} <= " in model.to_text() for name in names)


@every
@pytest.mark.parametrize("names", [[1.0, np.nan], ["a", pd.NA]])
def test_a_column_without_a_name(kind, names):
    X = pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]], columns=names)
    np.testing.assert_allclose(learn(kind, X).predict(X.iloc[:, ::-1]), [0, 1, 2, 3], atol=0.2)


@every
def test_arrays_in_any_layout(kind):
    values = np.random.default_rng(0).integers(20, size=(60, 3))
    y = (values[:, 0] > 9) + 2 * (values[:, 2] > values[:, 1])
    model = grown(kind).fit(pd.DataFrame(values), y)
    unaligned = np.zeros(values.size * 8 + 1, np.uint8)[1:].view(float).reshape(values.shape)
    unaligned[:] = values
    layouts = [np.asfortranarray(values), values.repeat(2, axis=1)[:, ::2], values[::-1].copy()[::-1], unaligned]
    dtypes = ["f2", "f4", "g", "i1", "u1", "u4", "u8", ">f8", ">u8", object]
    for X in [*layouts, *map(values.astype, dtypes), values.tolist(), np.ma.masked_array(values)]:
        assert_same_model(grown(kind).fit(X, y), model)
        np.testing.assert_array_equal(answers(model, X), answers(model, values))
    gaps = np.where(values == 3, np.nan, values)
    for masked in (values, values / 1):
        assert_same_model(grown(kind).fit(np.ma.masked_equal(masked, 3), y), grown(kind).fit(gaps, y))


@every
@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_arrow_and_polars_tables(kind, library):
    pa, module = pytest.importorskip("pyarrow"), pytest.importorskip(library)
    X, y = table_for(kind)
    X = X.assign(label=X["text"].astype("category"), month=X["day"].dt.to_period("M")).set_axis(X.index.astype(str))
    X["band"] = X["band"].cat.rename_categories(["low", "mid", "high", "top"])
    if library == "polars":
        X = X.drop(columns=["band", "month"])
        table, target = module.from_pandas(X), module.Series(y)
    else:
        table, target = pa.concat_tables(map(pa.Table.from_pandas, [X[:150], X[150:]])), pa.array(y)
    model = grown(kind).fit(X, y)
    assert_same_model(grown(kind).fit(table, target), model)
    np.testing.assert_array_equal(answers(model, table), answers(model, X))
    assert len(model.predict(table[:0])) == 0


@every
def test_nulls_and_repeats_in_an_arrow_dictionary(kind):
    pa = pytest.importorskip("pyarrow")
    coded = pa.DictionaryArray.from_arrays([0, 1, 2, 3, None] * COPIES, ["a", None, "b", "a"])
    y = [0, 1, 1, 0, 1] * COPIES
    model = grown(kind).fit(pa.table({"x": coded}), y)
    assert_same_model(model, grown(kind).fit(column(["a", None, "b", "a", None] * COPIES), y))


@every
def test_columns_are_matched_by_name(kind):
    X, y = table_for(kind)
    model = grown(kind).fit(X, y)
    np.testing.assert_array_equal(answers(model, X.iloc[:, ::-1].assign(extra=[[]] * len(X))), answers(model, X))
    renamed = X.rename(columns={"number": " Number"}).drop(columns="flag")
    for call, rows in [(model.predict, renamed), (model.predict_one, renamed.iloc[0].to_dict())]:
        with pytest.raises(ValueError, match=r"missing columns.*'number' \(it has ' Number'\), 'flag'"):
            call(rows)
    with pytest.raises(ValueError, match="more than one column named 'flag'"):
        model.predict(pd.concat([X, X["flag"]], axis=1))
    with pytest.warns(UserWarning, match="by position"):
        np.testing.assert_array_equal(answers(model, X.to_numpy()), answers(model, X))


@every
def test_category_codes_play_no_part(kind):
    model = learn(kind, column(["a", "b", "c"], "category"), [10, 20, 30])
    assert_predicts(model, column(pd.Categorical(["c", "b"], ["c", "b"])), [30, 20])
    assert_predicts(model, column(pd.Categorical(["c", "b"], ["unused", "c", "b"], ordered=True)), [30, 20])


@every
def test_the_same_values_in_another_dtype(kind):
    for model in (learn(kind, column([1, 2, 3])), learn(kind, column([1, 2, 3]), categorical_features="x")):
        for dtype in (float, "Int8", object, "category"):
            assert_predicts(model, column([3, 1], dtype), [2, 0])


@every
@pytest.mark.parametrize("values", [[1, 2], [2**60, 2**60 + 1], ["a", "b"], [False, True], list(DAYS[:2])])
def test_a_new_missing_value_takes_the_heavier_child(kind, values):
    model = learn(kind, column([values[0], values[1], values[1]]), [0, 1, 1])
    for dtype in (object, float, "Int64", "string", "category", "M8[ns]"):
        assert_predicts(model, column([None], dtype), [1])
    if kind in SINGLE_TREES:
        expected = [1 / 3, 2 / 3] if kind is treejit.C45Classifier else answers(model, column(values[1:]))[0]
        np.testing.assert_allclose(answers(model, column([None]))[0], expected)


@every
@pytest.mark.parametrize("dtype", [object, "category"])
def test_text_in_a_numeric_column(kind, dtype):
    model = learn(kind, column([1, 2]))
    for values in (["1", "oops"], [1, ""], [None, "12"]):
        with pytest.raises(ValueError, match=f"'x' held numbers.*now holds {values[1]!r}.*to_numeric"):
            model.predict(column(values, dtype))
    with pytest.raises(ValueError, match="now holds '12'"):
        model.predict_one({"x": "12"})


@every
def test_an_unseen_level_warns_once(kind):
    model = learn(kind, column(["Paris", "Rome", "Rome"]), [0, 1, 1])
    with pytest.warns(UserWarning, match=r"'x' has 'paris ' \(training had 'Paris'\), 'Oslo'") as caught:
        found = answers(model, column(["Oslo", "paris ", "Oslo"]))
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="'x' has 'Oslo'"):
        assert model.predict_one({"x": "Oslo"}) == pytest.approx(1, abs=0.2)
    if kind in SINGLE_TREES:
        multiway = kind in (treejit.ID3Classifier, treejit.C45Classifier)
        np.testing.assert_allclose(found[0], [1 / 3, 2 / 3] if multiway else answers(model, column(["Rome"]))[0])


@every
def test_an_unseen_level_joins_the_other_group(kind):
    X = column(["1"] * 100 + ["2"] * 100 + [f"rare {i}" for i in range(70)])
    with warnings.catch_warnings(action="ignore"):
        model = grown(kind).fit(X, [0] * 100 + [1] * 100 + [2] * 70)
    assert_predicts(model, column(["new", "rare 3", "2"]), [2, 2, 1])
    for call, rows in [(model.predict, column([1, 2])), (model.predict_one, {"x": 1})]:
        with pytest.warns(UserWarning, match=r"'x' has 1 \(training had '1'\)"):
            call(rows)


@every
def test_no_rows_to_predict(kind):
    X, y = table_for(kind)
    model = grown(kind).fit(X, y)
    for empty in (X[:0], pd.DataFrame(columns=X.columns)):
        assert model.predict(empty).shape == (0,)
        assert answers(model, empty).shape == (0, *answers(model, X).shape[1:])


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_numpy_text_becomes_plain_text(dtype):
    X = column(list(np.array(["a", "b"])) * COPIES, dtype)
    model = grown(treejit.CARTClassifier).fit(X, [0, 1] * COPIES)
    assert [type(level) for level in model.schema_.columns[0].levels] == [str, str]
    assert [len(X.query(query)) for query in model.rules(X)["query"]] == [COPIES, COPIES]
