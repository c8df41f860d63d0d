"""Text that means something else, and the types of Arrow, polars and DuckDB."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.estimators import ESTIMATORS, grown
from treejit.data.features import encode_features
from treejit.data.spelling import plain
from treejit.data.tables import read_table

TIMES = pd.Series(pd.date_range("2011-03-04 05:06:07", periods=200, freq="100003s", tz="Europe/Paris"))
SIZES = np.arange(200) * 7 % 90 + 3
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Orléans") for form in ("NFC", "NFD"))


def read(values):
    return encode_features(read_table(pd.DataFrame({"x": values})), None, 1)


@pytest.mark.parametrize(
    ("kind", "forms"),
    [
        ("dates", ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S.%f%z", "%Y%m%dT%H%M%SZ", "%Y-%m-%d_%H", "%Y年%m月%d日"]),
        ("dates", ["%d%b%y", "%d%b%Y:%H:%M:%S", "%d/%b/%Y:%H:%M:%S %z", "%Y-%b-%d", "%b %d %Y", "%d %B, %Y"]),
        ("dates", ["%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y", "%A, %B %d, %Y", "%B %dth, %Y"]),
        ("months", ["%b%Y", "%YM%m", "Q1 %Y", "%Y-W%W", "%Y %b"]),
        ("times of day", ["%H:%M:%S%z", "%H:%MZ"]),
        ("durations", ["PT%HH%MM", "%Hh %Mm"]),
    ],
)
def test_times_as_text_are_named(kind, forms):
    for form in forms:
        with pytest.warns(UserWarning, match=f"'x' is text that looks like {kind}"):
            read([time.strftime(form) for time in TIMES])


@pytest.mark.parametrize("form", ["{}.5 cm", "{}kg", "-{}°C", "{} km/h", "{} m²", "{} m2", "{} sq ft", "${}.2M", '{}"'])
def test_numbers_with_a_unit_are_named(form):
    with pytest.warns(UserWarning, match="'x' holds numbers with a unit"):
        read([form.format(size) for size in SIZES])


def test_several_units_and_currencies_are_named():
    with pytest.warns(UserWarning, match="with a unit"):
        read([f"{size} {'kMG'[row % 3]}B" for row, size in enumerate(SIZES)])
    for form in ("EUR {}", "₹{}", "R$ {},50"):
        with pytest.warns(UserWarning, match="mostly numbers"):
            read([form.format(size) for size in SIZES])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["{0}{1}", "{1}{0}", "9E1{0:03}", "Store {0}", "{0}th", "{0} {1}{2} Road", "MAR{0}"])
def test_codes_pass_in_silence(form):
    codes = [form.format(size, "ABCDEF"[row % 6], "aeiou"[row % 5]) for row, size in enumerate(SIZES)]
    assert read(codes).schema.columns[0].kind == "category"


def test_codes_are_not_spellings_of_one_number():
    codes = ["9E4357", "9E3689", "9E400", "1E5", "10E4", "1E05", "0E12", "0E34", "0", "1e-999", "2e+999", "3e+999"]
    assert len(set(map(plain, codes))) == len(codes)
    assert plain("1E-07") == plain(1e-7)
    assert plain("1.5e3") == plain(1500)


@pytest.mark.parametrize("pair", [(COMPOSED, DECOMPOSED), ("AB", "\uff21\uff22"), ("a b", "a\xa0b"), ("a", "a\u200b")])
def test_unicode_forms_are_named(pair):
    with pytest.warns(UserWarning, match="'x' has the level .* Unicode form") as caught:
        read([*pair, "other"])
    assert all(ascii(level) in str(caught[0].message) for level in pair)
    model = treejit.CARTClassifier().fit(pd.DataFrame({"x": [pair[0], "other"]}), [0, 1])
    with pytest.warns(UserWarning, match="training had .* Unicode form"):
        model.predict_one({"x": pair[1]})


def test_unicode_forms_of_labels_and_column_names():
    with pytest.warns(UserWarning, match="y has both .* Unicode form"):
        model = treejit.CARTClassifier().fit(pd.DataFrame({COMPOSED: [0, 1]}), [COMPOSED, DECOMPOSED])
    with pytest.raises(ValueError, match="Unicode form"):
        model.predict(pd.DataFrame({DECOMPOSED: [0]}))


def test_a_polars_enum_has_no_order():
    pl, levels = pytest.importorskip("polars"), list("hgfedcba")
    X, y = pl.DataFrame({"x": [*levels, None] * 20}, {"x": pl.Enum([*levels, "unused"])}), np.arange(180) % 9 % 2
    for table in (X, X.to_arrow(), pl.concat([X[:50], X[50:]], rechunk=False)):
        model = treejit.CARTClassifier(max_depth=1).fit(table, y, np.arange(180) > 0)
        assert model.score(table, y) == 1
        assert len(model.predict(table[:0])) == 0


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_polars_types_that_arrow_lacks(kind):
    pl, codes = pytest.importorskip("polars"), np.arange(120) % 3
    y = pl.Series(codes % 2).cast(pl.Int128)
    for values, dtype in [
        ([2**60, 2**60 + 1, None], pl.Int128),
        (["a", "b", None], pl.Object),
        ([1, 2.5, 9], pl.Object),
    ]:
        cells = [values[code] for code in codes]
        X, same = pl.DataFrame([pl.Series("x", cells, dtype)]), pd.DataFrame({"x": cells}, dtype=object)
        model, expected = grown(kind).fit(X, y), grown(kind).fit(same, codes % 2).predict(same)
        unused = [pl.Series("a", [object()] * 120, pl.Object), pl.Series("b", [[2**100]] * 120, pl.List(pl.Int128))]
        np.testing.assert_array_equal(model.predict(X.with_columns(unused)), expected)
    with pytest.raises(TypeError, match="'b' holds a list"):
        grown(kind).fit(X.with_columns(unused[1]), codes % 2)


def test_arrow_intervals_are_the_durations_that_duckdb_compares():
    duckdb = pytest.importorskip("duckdb")
    query = (
        "SELECT to_months(i::INT % 15) + to_days(nullif(i::INT, 7) - 20) + to_seconds(i) AS x FROM range(60) AS t(i)"
    )
    table = duckdb.sql(query).to_arrow_table()[3:]
    days = [None if i == 7 else datetime.timedelta(i % 15 * 30 + i - 20, i) for i in range(3, 60)]
    y = np.arange(57.0)
    model = treejit.CARTRegressor(max_depth=60).fit(table, y)
    for X in (table, pd.DataFrame({"x": days}), table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)):
        np.testing.assert_array_equal(model.predict(X), y)
    assert model.predict_one(table.to_pylist()[9]) == 9
    assert len(model.predict(table[:0])) == 0
    assert duckdb.from_arrow(table).select(model.to_sql()).fetchall() == [(value,) for value in y]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_arrow_times_of_day_keep_their_last_digit(unit):
    pa = pytest.importorskip("pyarrow")
    X = pa.table({"x": pa.array([1, 2, None], (pa.time32 if unit in ("s", "ms") else pa.time64)(unit))})
    model = treejit.CARTClassifier().fit(X, [0, 1, 2])
    assert model.predict(pd.DataFrame({"x": pd.to_timedelta([1, 2, None], unit)})).tolist() == [0, 1, 2]
