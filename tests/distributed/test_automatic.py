"""Default boosting on Dask: the fit of memory on a small table, and its safeguards on a large one."""

import numpy as np
import pandas as pd
import pytest

from tests.spread import TABLE, assert_same_fit, cut_at, small_budgets  # noqa: F401
from treejit import GradientBoostingClassifier, GradientBoostingRegressor
from treejit.distributed import automatic, taming
from treejit.learners.boosting.losses.squared import SquaredError

QUICK = {"max_depth": 2, "learning_rate": 0.5, "n_iter_no_change": 2}
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(2_000, 4)), columns=["a", "b", "base", "noise"])
X = ROWS[["a", "b", "base"]]
Y = ROWS.a + ROWS.base + 0.3 * ROWS.noise


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(automatic, "BYTES_RACED", 0)


def fitted(model, y):
    spread = cut_at(X.assign(y=y), 3, 900)
    return model.fit(spread[list(X)], spread.y)


@pytest.mark.parametrize(
    ("kind", "target", "weight"),
    [(GradientBoostingRegressor, "number", None), (GradientBoostingClassifier, "label", "weight")],
)
def test_a_small_table_gets_the_model_of_memory(kind, target, weight):
    table = TABLE[:400].assign(number=np.append(1e7, TABLE.number[1:400]))
    assert_same_fit(kind(effort=0.1, **QUICK), cut_at(table, 3, 150), target, weight, table)


@pytest.mark.parametrize("offset", [None, "base"])
def test_wild_targets_spoil_nothing(large, offset):
    y = np.concatenate([[1e6], Y[1:-1], [-1e5]])
    assert fitted(GradientBoostingRegressor(offset=offset, tol=0.02, **QUICK), y).score(X, Y) > 0.8


@pytest.mark.parametrize("wild", [[], [1e4], [1e4, -1e5, 1e4], [1e4] * 6, [100.0]])
def test_a_sample_tames_what_the_whole_would(monkeypatch, wild):
    """The last is wild in the sample, but too small a part of the whole table's variance."""
    monkeypatch.setattr(taming, "ROWS_SAMPLED", 300)
    y = np.append(wild, Y[len(wild) :])
    spread = cut_at(X.assign(y=y), 2, 900)
    table = GradientBoostingRegressor()._read_dask(spread[list(X)], spread.y, None).encode()
    taming.tame(table, SquaredError(), None)
    found = np.concatenate([block.compute().target.values for block in table.blocks])
    np.testing.assert_array_equal(found, SquaredError().tamed(y))


@pytest.mark.parametrize(
    ("kind", "y"),
    [(GradientBoostingRegressor, ROWS.noise), (GradientBoostingClassifier, np.digitize(ROWS.noise, [0, 1]))],
)
def test_noise_gives_the_constant(large, kind, y):
    model = fitted(kind(**QUICK), y)
    assert model.settings_.empty
    assert np.ptp(getattr(model, "predict_proba", model.predict)(X), axis=0).max() == 0
    assert len(model.loss_curve_) == model.n_estimators_ + 1


def test_amounts_add_up_to_the_right_total(large):
    y = np.exp(ROWS.a / 2 + ROWS.base + ROWS.noise)
    model = fitted(GradientBoostingRegressor(loss="gamma", offset="base", tol=0.01, **QUICK), y)
    assert not model.settings_.empty
    assert model.predict(X).sum() == pytest.approx(y.sum())
