"""A change of dtype or order that keeps the values keeps the model."""

import io
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from tests.estimators import ESTIMATORS, answers, assert_same_model, grown, make
from tests.tables import table_for

pytestmark = pytest.mark.parametrize("kind", ESTIMATORS)
BY_POSITION = ("ID3Classifier", "C45Classifier", "C50Classifier")  # As in Weka, the earlier column wins a tie.
DTYPES = {
    "number": ["float32", "Float64", object, "double[pyarrow]"],
    "count": ["uint8", "int16", "float32", "Int32", object, "int8[pyarrow]"],
    "wide": ["uint64", "Int64", object, "int64[pyarrow]"],
    "flag": ["boolean", object, "int64", "float64", "bool[pyarrow]"],
    "text": ["category", "string[python]", "string[pyarrow]"],
    "many": ["category", "string[python]", "string[pyarrow]"],
    "day": ["M8[s]", "M8[ms]", "M8[ns]", object, "timestamp[us][pyarrow]"],
    "moment": ["datetime64[s, UTC]", "datetime64[ns, Asia/Tokyo]", object],
    "wait": ["m8[s]", "m8[ns]", object, "duration[ms][pyarrow]"],
}


def other_dtypes(X, y, random):
    usable = {name: [d for d in DTYPES[name] if find_spec("pyarrow") or "pyarrow" not in str(d)] for name in DTYPES}
    return X.astype({name: random.choice(np.array(dtypes, object)) for name, dtypes in usable.items()}), y.astype("f4")


def other_column_order(X, y, random):
    return X.iloc[:, random.permutation(X.shape[1])], y


def other_row_order(X, y, random):
    rows = random.permutation(len(X))
    return X.iloc[rows], y[rows]


def other_category_order(X, y, random):
    orders = {name: random.permutation([*X[name].dropna().unique(), "unused"]) for name in ("text", "many")}
    return X.astype({name: pd.CategoricalDtype(order) for name, order in orders.items()}), y


@pytest.mark.parametrize("build", [make, grown])
@pytest.mark.parametrize("change", [other_dtypes, other_column_order, other_row_order, other_category_order])
def test_the_model_depends_on_values_alone(kind, build, change):
    for seed, n_rows in enumerate([40, 150, 400, 2_500]):
        X, y = table_for(kind, n_rows, seed)
        changed, target = change(X, y, np.random.default_rng(seed))
        model = build(kind).fit(X, y)
        np.testing.assert_array_equal(answers(model, changed), answers(model, X.loc[changed.index]))
        if change is not other_column_order or kind.__name__ not in BY_POSITION:
            assert_same_model(build(kind).fit(changed, target), model)


def test_a_csv_gives_the_model_or_names_the_cause(kind):
    X, y = table_for(kind)
    X = X[["number", "count", "flag", "text", "day"]]
    model = make(kind).fit(X, y)

    def through_csv(written, **options):
        return pd.read_csv(io.StringIO(X.to_csv(index=False, sep=";", **written)), sep=";", **options)

    assert_same_model(make(kind).fit(through_csv({}, parse_dates=["day"]), y), model)
    for frame, cause in [
        (through_csv({}), "'day'"),
        (through_csv({"decimal": ","}, parse_dates=["day"]), "'number'"),
        (through_csv({"na_rep": "?"}).assign(day=X["day"], text=X["text"]), r"'number'.*'\?'"),
    ]:
        with pytest.warns(UserWarning, match=cause):
            make(kind).fit(frame, y)
        with pytest.raises(ValueError, match=cause):
            grown(kind).fit(X, y).predict(frame)
