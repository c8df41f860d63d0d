"""The default booster where the held-out rows are a poor judge: rare classes, long tails, counts and early ends."""

import numpy as np
import pandas as pd
import pytest

from treejit import GradientBoostingClassifier, GradientBoostingRegressor


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "base"])
    return X, (X["a"] + X["base"] + 0.3 * rng.normal(size=n_rows)).to_numpy()


X, Y = table(300, 0)
NEW, NEW_Y = table(300, 1)


@pytest.mark.parametrize("last_round", [1, 30, 70, 200])
def test_a_callback_may_end_the_fit_before_every_fold_has_begun(last_round):
    seen = []

    def callback(round_, losses):
        seen.append(round_)
        return round_ == last_round

    model = GradientBoostingRegressor().fit(X, Y, callback=callback)
    assert seen[-1] == last_round
    assert model.score(NEW, NEW_Y) > (0 if last_round == 1 else 0.7)


def test_a_class_of_one_row_is_not_learnt_by_heart():
    y = np.arange(len(X)) == 0
    assert GradientBoostingClassifier().fit(X, y).predict_proba(X)[0, 1] < 0.5


def test_a_long_tail_does_not_hide_a_plain_signal():
    for seed in range(3):
        rows = table(400, seed)[0]
        y = np.exp(4 * rows["a"])
        predicted = GradientBoostingRegressor(effort=0.2).fit(rows, y).predict(rows)
        assert predicted[rows["a"] > 2].mean() > 5 * predicted[rows["a"] < 0].mean()


@pytest.mark.parametrize(("n_rows", "seed"), [(50, 19), (100, 29), (400, 17)])
def test_a_tail_that_stops_the_trials_does_not_hide_a_trend(n_rows, seed):
    rows = np.random.default_rng(seed).normal(size=(n_rows, 2))
    y = np.exp(4 * rows[:, 0])
    assert GradientBoostingRegressor().fit(rows, y).score(rows, y) > 0.1


def test_a_long_tail_is_no_signal_by_itself():
    targets = np.random.default_rng(0).lognormal(0, 2, (6, len(X)))
    assert sum(GradientBoostingRegressor(effort=0.2).fit(X, y).settings_.empty for y in targets) >= 5


def test_one_large_group_does_not_hide_a_plain_signal():
    groups = np.maximum(np.arange(len(X)), 240)
    assert GradientBoostingRegressor().fit(X, Y, groups=groups).score(NEW, NEW_Y) > 0.7


def test_a_validation_set_of_counts_is_the_rows_that_it_stands_for():
    cells = pd.DataFrame({"ward": list("aabbcc")})
    y = np.array([0, 1] * 3)
    counts = np.array([300, 200, 200, 300, 250, 250])
    model = GradientBoostingClassifier(effort=0.2).fit(cells, y, counts, X_val=cells, y_val=y, sample_weight_val=counts)
    np.testing.assert_allclose(model.predict_proba(cells)[::2, 1], [0.4, 0.6, 0.5], atol=0.01)


def test_a_wild_value_beside_an_offset_spoils_nothing():
    y = np.append(1e6, Y[1:])
    assert GradientBoostingRegressor(effort=0.2, offset="base").fit(X, y).score(NEW, NEW_Y) > 0.8


def test_a_score_is_asked_only_of_folds_that_have_the_rare_class():
    y = X["a"] >= np.sort(X["a"])[-3]
    model = GradientBoostingClassifier(effort=0.6, scoring="roc_auc", n_iter_no_change=3).fit(X, y)
    np.testing.assert_array_equal(model.classes_, [False, True])


def test_a_score_that_cannot_judge_the_rows_is_named():
    with pytest.raises(ValueError, match="scoring='r2' cannot judge"):
        GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], scoring="r2").fit(X, Y)


def test_groups_that_hold_nothing_out_get_a_warning():
    with pytest.warns(UserWarning, match="groups has no effect"):
        GradientBoostingRegressor(n_estimators=2).fit(X, Y, groups=np.arange(len(X)))


@pytest.mark.parametrize(("kind", "y"), [(GradientBoostingRegressor, Y[:22]), (GradientBoostingClassifier, Y[0] == Y)])
def test_a_dask_table_that_cannot_validate_gets_a_plain_booster(kind, y, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("treejit.learners.boosting.auto.budget.PLAIN_ROUNDS", 3)
    monkeypatch.setattr("treejit.distributed.automatic.BYTES_RACED", 0)
    spread = dd.from_pandas(X[: len(y)].assign(y=y), npartitions=2)
    model = kind().fit(spread[list(X)], spread["y"])
    assert (model.n_estimators_, list(model.loss_curve_)) == (3, ["train"])


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_amounts_add_up_to_the_right_total(loss):
    rows = table(2000, 2)[0].eval("base = base / 4")
    rng = np.random.default_rng(3)
    amounts = rng.lognormal(rows["a"] / 2 + rows["base"], 1.2)
    weights = rng.uniform(0.5, 2, len(rows))
    model = GradientBoostingRegressor(loss=loss, offset="base", effort=0.3).fit(rows, amounts, weights)
    assert model.predict(rows) @ weights == pytest.approx(amounts @ weights)


def test_a_few_huge_amounts_do_not_lift_all_others():
    rows = table(2000, 2)[0]
    amounts = np.exp(3 * rows["a"])
    model = GradientBoostingRegressor(loss="gamma", effort=0.3).fit(rows, amounts)
    assert np.median(model.predict(rows) / amounts) == pytest.approx(1, abs=0.05)
