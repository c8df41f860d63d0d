"""A sparse matrix gives the model and the answers of the same table held dense."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treejit
from tests.estimators import ESTIMATORS, answers, assert_same_model, make
from treejit.data import tables
from treejit.data.columns import NumberColumn
from treejit.data.values import Numbers
from treejit.primitives import sparse as listing
from treejit.primitives.keys import CODE, Columns, column_keys, keys_at
from treejit.primitives.packed import packed


@pytest.fixture
def always_packed(monkeypatch):
    monkeypatch.setattr(tables, "PACKED_FROM_CELLS", 0)


def problem(n_rows=333):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6)) * (rng.random((n_rows, 6)) < [0.3, 0.3, 1, 0, 0.02, 0.5])
    y = (X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=n_rows) > 0).astype(int)
    X[::17, 1] = np.nan
    X[:, 5] = np.rint(np.abs(X[:, 5]))
    return X, y


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_fits_the_dense_model(kind):
    X, y = problem()
    dense, own = make(kind).fit(X, y), make(kind).fit(sparse.csr_matrix(X), y)
    np.testing.assert_array_equal(answers(own, sparse.csr_matrix(X)), answers(dense, X))


@pytest.mark.parametrize(
    "model",
    [
        treejit.CARTClassifier(categorical_features=[5]),
        treejit.RandomForestClassifier(n_estimators=30, oob_score=True),
    ],
    ids=["tree", "forest"],
)
def test_packed_columns_fit_the_dense_model(model, always_packed):
    X, y = problem()
    weights = np.arange(len(y)) % 4
    dense = type(model)(**model.get_params()).fit(X, y, weights)
    model.fit(sparse.csr_array(X), y, weights)
    assert_same_model(model, dense, ignore=())
    np.testing.assert_array_equal(answers(model, sparse.csr_array(X)), answers(dense, X))


def thin_problem(n_rows=2_100, n_columns=60):
    """Sparse enough for its bins to be listed, and large enough for CART to bin it."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.04)
    X[:, 0] = rng.normal(size=n_rows)  # No row is blank.
    X[:, 1] = rng.integers(0, 4, n_rows)  # Declared as levels.
    X[:, 2] = rng.integers(0, 300, n_rows)  # Too many levels for a byte.
    X[:, 3] = rng.normal(size=n_rows) * (rng.random(n_rows) < 0.4)  # More values than bins.
    X[:, 4] = 0
    signal = X[:, 3:20].sum(axis=1) + 0.3 * X[:, 0] + (X[:, 1] == 2) + (X[:, 2] < 100) + 0.3 * rng.normal(size=n_rows)
    X[X[:, 5] == 0, 5] = np.nan  # Its blank is missing.
    X[::19, 6] = np.nan
    return X, signal


@pytest.mark.parametrize(
    ("model", "n_classes", "weighted"),
    [
        (treejit.CARTClassifier(max_depth=5), 2, False),
        (treejit.CARTClassifier(max_depth=5), 3, True),
        (treejit.CARTRegressor(), 0, True),
        (treejit.RandomForestClassifier(n_estimators=3), 3, False),
        (treejit.RandomForestRegressor(n_estimators=3, max_features=0.3), 0, True),
        (treejit.GradientBoostingClassifier(n_estimators=5, subsample=0.7), 3, False),
        (treejit.GradientBoostingRegressor(effort=0.1), 0, True),
    ],
)
def test_listed_bins_fit_the_dense_model(model, n_classes, weighted, always_packed, monkeypatch):
    X, y = thin_problem()
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
    weights = np.linspace(0.5, 2, len(y)) if weighted else None
    dense = clone(model).set_params(categorical_features=[1, 2]).fit(X, y, weights)
    finder = Mock(wraps=listing._find_bins)
    monkeypatch.setattr(listing, "_find_bins", finder)
    own = clone(dense).fit(sparse.csr_array(X), y, weights)
    assert finder.called
    np.testing.assert_allclose(answers(own, X), answers(dense, X), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8, bool])
@pytest.mark.parametrize("n_rows", [0, 1, 32, 77])
def test_packed_columns_have_the_same_keys(dtype, n_rows):
    rng = np.random.default_rng(n_rows)
    numbers = (rng.integers(1, 99, n_rows) * (rng.random(n_rows) < 0.6)).astype(dtype)
    column = NumberColumn("x")
    stored = [column.encode(Numbers(numbers), {}), (np.arange(n_rows, dtype=np.int32), CODE)]
    plain, own = Columns.of(stored, n_rows), Columns.of(list(map(packed, stored)), n_rows)
    rows = rng.permutation(n_rows)
    for position in range(2):
        np.testing.assert_array_equal(column_keys(own, position), column_keys(plain, position))
        np.testing.assert_array_equal(keys_at(own, position, rows), keys_at(plain, position, rows))
    np.testing.assert_array_equal(np.asarray(own.stored[0][0][rows]), numbers[rows])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_every_format(form):
    X, y = problem(60)
    model = treejit.CARTClassifier(max_depth=3)
    assert_same_model(model.fit(sparse.coo_array(X).asformat(form), y), treejit.CARTClassifier(max_depth=3).fit(X, y))


def test_repeated_entries_add_up_and_the_matrix_is_left_alone():
    X = sparse.csc_array(([5.0, 1.0, 2.0, 0.0], [2, 0, 0, 1], [0, 4]), shape=(4, 1))
    assert tables.read_table(X).column(0).tolist() == [3, 0, 5, 0]
    assert X.indices.tolist() == [2, 0, 0, 1]


def test_no_dense_copy_is_made():
    X = sparse.random(20_000, 200, 0.01, "csr", random_state=np.random.default_rng(0))
    y = (X @ (np.arange(200) < 30) > 0).astype(int)
    model = treejit.RandomForestClassifier(n_estimators=2, max_depth=6, n_jobs=1)
    model.fit(X, y).predict(X)  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.shape[0] * X.shape[1]  # Even float32 takes 4 bytes a cell.


def test_too_many_cells_are_refused():
    with pytest.raises(ValueError, match=r"100,000 rows by 50,000 columns.*max_features"):
        treejit.CARTRegressor().fit(sparse.csr_array((100_000, 50_000)), np.zeros(100_000))


def test_after_an_encoder_or_a_vectorizer():
    words = np.array(list("abcdefgh") * 10)
    labels = np.isin(words, ["c", "f"])
    for first, X in ((OneHotEncoder(), pd.DataFrame({"word": words})), (TfidfVectorizer(analyzer="char"), words)):
        assert make_pipeline(first, treejit.CARTClassifier(prune=None)).fit(X, labels).score(X, labels) == 1
