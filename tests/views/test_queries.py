"""Each rule's query selects exactly the rows that `apply` sends to its leaf."""

import datetime
import enum
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treejit
from treejit.data.holding import Holding

# With numexpr installed, pandas says so whenever a query touches a nullable column.
pytestmark = pytest.mark.filterwarnings("ignore:Levels unseen", "ignore:Engine has switched")

KINDS = [treejit.CARTClassifier, treejit.ID3Classifier, treejit.C45Classifier]
NUMBERS, WHOLE = [-1.3, 0.1, 1.9, 3.0, 3.3, 7.7], [-7, -2, 0, 3, 4, 100]
WIDE = [-(2**62) - 1, -(2**62), 2**53, 2**53 + 1, 2**53 + 2, 2**53 + 4, 2**63 - 1]
TEXT = ["it's", 'say "hi"', "a`b", "<b>&amp;</b>", "end\\", "two\nlines", "@x | y # z", "", "日本", "nan", "'\"\\'"]
DATES = pd.to_datetime(
    ["1880-01-01 00:00", "1890-06-01 00:00", "2021-03-28 00:30", "2021-10-31 00:30", "2021-10-31 01:30"]
)
SPANS = pd.to_timedelta(["-1h", "0s", "1500ms", "2h", "400D"])
Colour = enum.Enum("Colour", "red green blue")


def gapped(values, dtype=None, blanks=(None,)):
    return pd.Series([*values, *blanks], dtype=dtype)


USUAL = {
    "float64": gapped([*NUMBERS, -np.inf, np.inf, 1e300, -1e300], "float64"),
    **{dtype: gapped(NUMBERS, dtype) for dtype in ("float32", "Float32", "Float64", "float32[pyarrow]")},
    **{dtype: gapped(WHOLE, dtype) for dtype in ("Int8", "Int64", "int64[pyarrow]")},
    "int64": pd.Series(WHOLE),
    "uint8": pd.Series([0, 1, 200, 255], dtype="uint8"),
    "wide": pd.Series(WIDE),
    "wide nullable": gapped(WIDE, "Int64"),
    "wide arrow": gapped(WIDE, "int64[pyarrow]"),
    "wide unsigned": pd.Series([0, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1], dtype="uint64"),
    "bool": pd.Series([True, False]),
    **{f"{dtype} flags": gapped([True, False], dtype) for dtype in ("boolean", "bool[pyarrow]", "object")},
    "object text": gapped(TEXT, object, (None, np.nan, pd.NA)),
    **{dtype: gapped(TEXT, dtype) for dtype in (None, "string", "string[pyarrow]", "category")},
    "arrow text": gapped(TEXT, pd.ArrowDtype(pa.string())),
    "arrow dictionary": gapped(TEXT, pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))),
    "mixed": gapped(["a", "b", "c", -1, 2.5], object),
    "coded": gapped(WHOLE, "category"),
    "ordered": gapped(["low", "mid", "high"], pd.CategoricalDtype(["low", "mid", "unused", "high"], ordered=True)),
    "intervals": pd.cut(gapped(NUMBERS, float), [-2, 0, 1, 2, 3, 8]),
    "float intervals": pd.qcut(gapped(NUMBERS, float), 4),
    "dates": gapped(DATES),
    "dates in seconds": gapped(DATES).dt.as_unit("s"),
    "zoned": gapped(DATES).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "arrow dates": gapped(DATES).astype("timestamp[us][pyarrow]"),
    "arrow zoned": gapped(DATES).dt.tz_localize("UTC").astype(pd.ArrowDtype(pa.timestamp("ms", "Asia/Tokyo"))),
    "durations": gapped(SPANS),
    "coded dates": gapped(DATES).astype("category"),
}
UNUSUAL = {
    "float16": gapped(NUMBERS, "float16"),
    "object numbers": gapped(NUMBERS, object, (None, np.nan, pd.NA)),
    "decimals": gapped([Decimal(str(number)) for number in NUMBERS], object),
    "arrow with NaN": pd.Series(pd.arrays.ArrowExtensionArray(pa.array([*NUMBERS, np.nan, None]))),
    "date objects": gapped(DATES.date, object),
    "zoned objects": gapped(DATES.tz_localize("UTC").tz_convert("Asia/Tokyo").to_pydatetime(), object),
    "arrow days": gapped(DATES.date, "date32[pyarrow]"),
    "arrow durations": gapped(SPANS).astype("duration[us][pyarrow]"),
    "times of day": gapped([datetime.time(hour, 30) for hour in (0, 9, 17, 23)], object),
    "periods": gapped(DATES).dt.to_period("M"),
    "enums": gapped(Colour, object),
    "coded enums": gapped(Colour, "category"),
    "coded periods": gapped(DATES).dt.to_period("M").astype("category"),
    "period objects": gapped(DATES).dt.to_period("Q").astype(object),
    "coded days": gapped(DATES.date, "category"),
    "coded decimals": gapped([Decimal(str(number)) for number in NUMBERS], "category"),
    "coded float32": gapped(NUMBERS, "float32").astype("category"),
    "decimals and text": gapped([Decimal("0.1"), Decimal("0.10"), Decimal("0.3"), "a", "b", "c", "d"], object),
    "nullable with NaN": pd.Series(pd.arrays.FloatingArray(np.array([*NUMBERS, np.nan, 0]), np.arange(8) == 7)),
    "arrow decimals": gapped([Decimal(str(number)) for number in NUMBERS], pd.ArrowDtype(pa.decimal128(5, 2))),
    "sparse": gapped(NUMBERS, pd.SparseDtype("float32")),
    "uint64": pd.Series([0, 1, 200, 2**40], dtype="uint64"),
    "duration objects": gapped(SPANS.to_pytimedelta(), object),
}


def assert_queries_match(model, X, given=False):
    rules, leaves = model.rules(X) if given else model.rules(), model.apply(X)
    assert len(rules) == model.get_n_leaves()
    for leaf, query in rules["query"].items():
        assert X.query(query).index.tolist() == X.index[leaves == leaf].tolist(), query


def separating(kind, values):
    """A model that tells most of the values apart, and the frame that it was fitted on."""
    picks = np.arange(len(values)).repeat(12)
    X = pd.DataFrame({"x": values.take(picks).reset_index(drop=True)})
    model = kind(min_samples_leaf=1).fit(X, picks)
    assert model.get_n_leaves() > 1
    return model, X


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, KINDS[0]) for name in USUAL | UNUSUAL]
    + [(name, kind) for name in ("float32", "object text", "ordered", "zoned") for kind in KINDS[1:]],
)
def test_every_dtype(name, kind):
    model, X = separating(kind, (USUAL | UNUSUAL)[name])
    assert_queries_match(model, X, given=True)
    assert_queries_match(model, X)


@pytest.mark.filterwarnings("ignore:Column 'x'")
@pytest.mark.parametrize("name", USUAL | UNUSUAL)
def test_every_dtype_as_categories(name):
    model, X = separating(partial(treejit.CARTClassifier, categorical_features="x"), (USUAL | UNUSUAL)[name])
    assert_queries_match(model, X, given=True)
    assert_queries_match(model, X)


@pytest.mark.parametrize("name", UNUSUAL)
def test_the_dtype_outlives_saving_and_editing(name, tmp_path):
    model, X = separating(treejit.CARTClassifier, UNUSUAL[name])
    model.save(tmp_path / "model.treejit")
    loaded = treejit.load(tmp_path / "model.treejit")
    assert loaded.rules()["query"].equals(model.rules()["query"])
    assert_queries_match(loaded.with_split(X, model.predict(X), feature="x"), X)


def test_a_file_cannot_put_code_in_a_query(tmp_path):
    model, _ = separating(treejit.CARTClassifier, UNUSUAL["periods"])
    column = replace(model.schema_.columns[0], holding=Holding("periods", "M]').pipe(print).astype('period[M"))
    model.schema_ = replace(model.schema_, columns=(column,))
    model.save(tmp_path / "model.treejit")
    with pytest.raises(ValueError, match="columns are not valid"):
        treejit.load(tmp_path / "model.treejit")


@pytest.mark.parametrize("dtype", ["float16", "object"])
def test_values_on_a_threshold_in_the_dtype_of_training(dtype):
    convert = (lambda x: Decimal(str(x))) if dtype == "object" else float
    model, _ = separating(treejit.CARTClassifier, pd.Series(map(convert, [-3.3, 0.1, 0.3, 1.9, 3.0, 7.7]), dtype=dtype))
    cuts = model.tree_.threshold[model.tree_.n_children > 0]
    assert_queries_match(model, pd.DataFrame({"x": pd.Series(map(convert, cuts), dtype=dtype)}))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32", "float32[pyarrow]"])
def test_values_on_a_threshold(kind, dtype):
    model, _ = separating(kind, pd.Series([-3.3, -1.3, 0.1, 0.3, 1.9, 3.0, 3.3, 7.7]))
    cuts = model.tree_.threshold[model.tree_.n_children > 0]
    near = [np.nextafter(cuts.astype(size), size(end)) for size in (np.float32, np.float64) for end in (-9, 9)]
    X = pd.DataFrame({"x": np.concatenate([cuts, *near, [np.nan, np.inf, -np.inf]])}).astype(dtype)
    assert_queries_match(model, X)
    assert_queries_match(model, X, given=True)


def test_other_dtypes_than_in_training():
    model, X = separating(treejit.CARTClassifier, USUAL["wide"])
    assert_queries_match(model, X.astype(float))
    model, X = separating(treejit.CARTClassifier, USUAL["zoned"])
    cuts = pd.to_datetime(model.tree_.threshold[np.isfinite(model.tree_.threshold)], unit="s", utc=True).as_unit("ns")
    assert_queries_match(model, pd.DataFrame({"x": cuts.append(cuts + pd.Timedelta(1)).tz_convert("Asia/Tokyo")}))
    model, X = separating(treejit.CARTClassifier, USUAL["intervals"])
    assert_queries_match(model, pd.DataFrame({"x": pd.cut(NUMBERS, [-2.0, 0, 1, 2.5, 3, 8])}), given=True)


@pytest.mark.parametrize("kind", KINDS)
def test_unseen_levels_and_the_other_group(kind):
    rng = np.random.default_rng(0)
    common, rare = rng.choice(list("abcdef"), 400), [f"rare {i}" for i in range(100)]
    X = pd.DataFrame({"many": [*common, *rare], "few": rng.choice(list("pqrs"), 500), "x": rng.normal(size=500)})
    y = X["many"].isin(["a", "b", *rare]).to_numpy() ^ X["few"].isin(["p"]).to_numpy() ^ (X["x"] > 1).to_numpy()
    model = kind(max_depth=3).fit(X, y)
    assert model.schema_.columns[0].has_other
    new = X.mask(rng.random(X.shape) < 0.15)
    new.loc[::7, "many"], new.loc[::5, "few"] = "new", "new"
    assert_queries_match(model, new)


@pytest.mark.parametrize("given", [False, True])
def test_many_dtypes_in_one_frame(given):
    """pandas cannot combine a nullable comparison with an Arrow one."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {str(name): values.array.take(rng.integers(len(values), size=300)) for name, values in USUAL.items()}
    )
    model = treejit.CARTRegressor(max_leaf_nodes=25).fit(X, rng.normal(size=300))
    assert_queries_match(model, X, given)


NAMES = [
    *TEXT, "class", "inf", "index", "Timestamp", "a b_c", "a_b c", "a", "1st", "µg", "é (€)", "x\u2028y", "a.b", "sin",
    0, -1, 2.5, ("a", 1), ("`", "'"), pd.Timestamp("2020-01-01"), "__class__", "` + 1/0 + `",
]  # fmt: skip


def test_any_name():
    rows = np.vstack([np.eye(len(NAMES)), np.zeros(len(NAMES))]) - 1
    X = pd.DataFrame(rows, columns=pd.Index(NAMES, dtype=object, tupleize_cols=False))
    model = treejit.CARTRegressor(prune=None).fit(X, 2.0 ** np.arange(len(X), 0, -1))
    assert len(model.tree_.features_used) == len(NAMES)
    assert_queries_match(model, X)


def test_a_rule_on_a_hundred_columns():
    X = pd.DataFrame(np.eye(101, 100) - 1).add_prefix("x")
    model = treejit.CARTClassifier(prune=None).fit(X, np.arange(101) == 100)
    query = model.rules().loc[model.apply(X)[100], "query"]
    assert query.count("<=") == 100
    assert X.query(query).index.tolist() == [100]


def test_an_array_and_a_single_leaf():
    X = np.arange(12.0).reshape(6, 2)
    assert_queries_match(treejit.CARTClassifier().fit(X, [0, 0, 1, 1, 0, 0]), pd.DataFrame(X))
    frame = pd.DataFrame({"a b": [1, None, 3]})
    assert_queries_match(treejit.CARTClassifier().fit(frame, [1, 1, 1]), frame)


def test_ordinary_queries_are_plain():
    X = pd.DataFrame({"petal length": [1.9, 1.9, 3, 3, 3], "kind": list("aaabb")})
    model = treejit.CARTClassifier().fit(X, [0, 0, 1, 2, 2])
    assert model.rules(X)["query"].tolist() == [
        "`petal length` <= 2.45",
        "(`petal length` > 2.45 or `petal length`.isna()) and kind == 'a'",
        "(`petal length` > 2.45 or `petal length`.isna()) and kind != 'a'",
    ]
