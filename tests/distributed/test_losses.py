"""Boosting's losses, offsets and interaction constraints on Dask, against the fits in memory."""

import numpy as np
import pytest

from tests.spread import FEATURES, TABLE, assert_same_fit, cut_at, fit_on, small_budgets  # noqa: F401
from treejit import GradientBoostingClassifier, GradientBoostingRegressor

SMALL = TABLE[:2000]
SPREAD = cut_at(SMALL, 700)


def lopsided(y, raw):
    costs = np.where(raw > y, 3.0, 1.0)
    return costs * (raw - y), costs


@pytest.mark.parametrize(
    ("parameters", "target", "weight"),
    [
        ({"loss": "tweedie", "offset": "normal"}, "events", "weight"),
        ({"loss": "gamma", "interaction_cst": "no_interactions", "grow_policy": "leafwise"}, "single", None),
        ({"loss": "huber", "offset": "normal"}, "number", "weight"),
        ({"offset": "count", "interaction_cst": [["normal", "flag"]], "grow_policy": "symmetric"}, "number", None),
        ({"loss": lopsided, "offset": "normal"}, "number", "weight"),
        ({"offset": "normal", "interaction_cst": "pairwise"}, "binary", None),
    ],
)
def test_the_fit_is_that_in_memory(parameters, target, weight):
    kind = GradientBoostingClassifier if target == "binary" else GradientBoostingRegressor
    assert_same_fit(kind(n_estimators=2, max_depth=3, **parameters), SPREAD, target, weight, SMALL)


def test_a_missing_offset_is_refused():
    with pytest.raises(ValueError, match=r"'gaps' has .* missing"):
        fit_on(GradientBoostingRegressor(n_estimators=1, offset="gaps"), SPREAD, "number")


def test_quantiles_predict_a_column_each_but_do_not_fit():
    model = GradientBoostingRegressor(n_estimators=2, loss="quantile", quantile=[0.1, 0.9], offset="normal")
    with pytest.raises(ValueError, match="rows in one place"):
        fit_on(model, SPREAD, "number")
    found = fit_on(model, SMALL, "number").predict(SPREAD[FEATURES]).compute()
    assert list(found) == ["0.1", "0.9"]
    np.testing.assert_array_equal(found, model.predict(SMALL[FEATURES]))
