import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tests.estimators import assert_same_model
from tests.mixed import mixed_table
from treejit import GradientBoostingClassifier, GradientBoostingRegressor, load

POLICIES = ["depthwise", "leafwise", "symmetric"]
X, Y = mixed_table(9000)
NEW, NEW_Y = mixed_table(3000, seed=1)

# The model, its target, and scikit-learn's measure of its loss.
LOSSES = {
    "squared_error": ({}, lambda y: y, metrics.mean_squared_error),
    "absolute_error": ({}, lambda y: y, metrics.mean_absolute_error),
    "quantile": ({"quantile": 0.8}, lambda y: y, lambda *a, **k: metrics.mean_pinball_loss(*a, alpha=0.8, **k)),
    "poisson": ({}, lambda y: np.floor(np.exp(y / 2)), lambda *a, **k: metrics.mean_poisson_deviance(*a, **k) / 2),
    "two": ({}, lambda y: y > 1, metrics.log_loss),
    "many": ({}, lambda y: np.digitize(y, [-1, 0.5, 2]), metrics.log_loss),
}


def booster(loss, **parameters):
    if loss in ("two", "many"):
        return GradientBoostingClassifier(**{"n_estimators": 100} | parameters)
    return GradientBoostingRegressor(loss=loss, **LOSSES[loss][0], **{"n_estimators": 100} | parameters)


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_loss_curve_is_the_loss_of_the_predictions(loss, policy):
    """Training routes rows by bins and prediction by values, with unseen levels and unsampled rows among them."""
    _, target, measure = LOSSES[loss]
    weights, new = np.random.default_rng(0).uniform(0.1, 3, len(X)), NEW.assign(many=NEW["many"].replace("m7", "new"))
    model = booster(loss, n_estimators=12, learning_rate=0.3, grow_policy=policy, subsample=0.7, early_stopping=False)
    with pytest.warns(UserWarning, match="unseen"):
        model.fit(X, target(Y), weights, X_val=new, y_val=target(NEW_Y))
    with pytest.warns(UserWarning, match="unseen"):
        held_out = measure(target(NEW_Y), answers(model, new))
    curve = model.loss_curve_
    assert curve["train"].iloc[-1] == pytest.approx(
        measure(target(Y), answers(model, X), sample_weight=weights), rel=1e-9
    )
    assert curve["validation"].iloc[-1] == pytest.approx(held_out, rel=1e-9)
    assert held_out < 0.75 * curve["validation"].iloc[0]


@pytest.mark.parametrize("loss", ["squared_error", "two"])
def test_same_model_as_scikit_learn_where_bins_are_values(loss):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 30, (4000, 5)).astype(float)
    y = LOSSES[loss][1](np.sin(table[:, 0] / 4) + table[:, 1] * table[:, 2] / 300 + rng.normal(size=4000))
    table[rng.random(table.shape) < 0.1] = np.nan
    shared = {"max_leaf_nodes": 9, "min_samples_leaf": 30}
    ours = booster(loss, n_estimators=15, grow_policy="leafwise", l2_regularization=2.0, **shared).fit(table, y)
    peer = HistGradientBoostingClassifier if loss == "two" else HistGradientBoostingRegressor
    theirs = peer(max_iter=15, l2_regularization=2.001, **shared).fit(table, y)
    np.testing.assert_allclose(answers(ours, table), answers(theirs, table), atol=1e-5)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("loss", ["quantile", "many"])
def test_threads_and_row_order_change_nothing(loss, policy):
    y, order = LOSSES[loss][1](Y), np.random.default_rng(0).permutation(len(X))
    rows = pd.concat([X] * 2, ignore_index=True).assign(extra=np.arange(2 * len(X)) % 7)
    y, order = np.tile(y, 2), np.r_[order, order + len(X)]
    settings = {"n_estimators": 3, "grow_policy": policy, "subsample": 0.8, "max_features": 0.6, "early_stopping": True}
    first = booster(loss, n_jobs=1, **settings).fit(rows, y)
    np.testing.assert_array_equal(answers(booster(loss, n_jobs=5, **settings).fit(rows, y), rows), answers(first, rows))
    assert_same_model(booster(loss, n_jobs=2, **settings).fit(rows.iloc[order], y[order]), first)


@pytest.mark.parametrize("factor", [1e-6, 1e8])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile", "poisson"])
def test_scaling_the_target_scales_the_fit(loss, factor):
    y = LOSSES[loss][1](Y)
    plain, scaled = (booster(loss, n_estimators=15).fit(X, y * f).predict(X) / f for f in (1, factor))
    np.testing.assert_allclose(scaled, plain, atol=1e-7)


def test_one_wild_target_does_not_hide_the_rest():
    y = Y.copy()
    y[0] = 1e7
    error = GradientBoostingRegressor(min_samples_leaf=1, l2_regularization=0).fit(X, y).predict(NEW) - NEW_Y
    assert np.median(np.abs(error)) < 0.8  # Guessing the clean mean gives 1.33.
    error = GradientBoostingRegressor(loss="absolute_error").fit(X, y).predict(NEW) - NEW_Y
    assert np.median(np.abs(error)) < 0.6


def test_policies_give_their_shapes():
    trees = {
        p: booster("squared_error", n_estimators=2, grow_policy=p).fit(X, Y).estimators_[1].tree_ for p in POLICIES
    }
    assert trees["depthwise"].max_depth == 6
    assert trees["leafwise"].n_leaves == 31
    assert trees["leafwise"].n_samples.min() >= 20
    symmetric = trees["symmetric"]
    assert symmetric.n_leaves == 64
    assert len(set(zip(symmetric.depth, symmetric.feature, symmetric.cut, strict=True))) == 7
    level_first = booster("squared_error", n_estimators=1, max_leaf_nodes=11).fit(X, Y).estimators_[0]
    assert (level_first.get_n_leaves(), level_first.get_depth()) == (11, 4)


def test_early_stopping_keeps_the_best_round():
    model = GradientBoostingRegressor(n_estimators=500, learning_rate=0.7, n_iter_no_change=4)
    curve = model.fit(X, Y, X_val=NEW, y_val=NEW_Y).loss_curve_["validation"]
    assert model.n_estimators_ == curve.idxmin() == len(curve) - 5 == len(model.estimators_)
    assert metrics.mean_squared_error(NEW_Y, model.predict(NEW)) == pytest.approx(curve.min())
    assert model.set_params(early_stopping=True).fit(X, Y).n_estimators_ < 100
    assert model.estimators_[0].tree_.n_samples[0] == 8100


def test_quantile_loss_covers_its_share():
    assert (booster("quantile").fit(X, Y).predict(X) >= Y).mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("n_levels", [50, 1000])
def test_a_noise_column_of_many_levels_costs_little(n_levels):
    rng = np.random.default_rng(0)
    junk = [rng.integers(0, n_levels, len(rows)).astype(str).astype(object) + "x" for rows in (X, NEW)]
    clean = GradientBoostingRegressor().fit(X, Y).score(NEW, NEW_Y)
    with warnings.catch_warnings(action="ignore"):  # Of unseen levels.
        assert (
            GradientBoostingRegressor().fit(X.assign(junk=junk[0]), Y).score(NEW.assign(junk=junk[1]), NEW_Y)
            > clean - 0.01
        )


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("columns", [["a", "b", "noise"], list(X)])
def test_prediction_is_the_sum_of_the_members(policy, columns):
    model = booster("many", n_estimators=4, grow_policy=policy).fit(X[columns], LOSSES["many"][1](Y))
    rows = NEW[columns].assign(a=NEW["a"].where(NEW["noise"] > 100))
    steps = np.array([tree.predict(rows) for tree in model.estimators_]).reshape(4, 4, -1)
    raw = model.ensemble_.base + steps.sum(axis=0).T
    np.testing.assert_allclose(model.decision_function(rows), raw, atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(rows[:5]), softmax(raw[:5], axis=1), atol=1e-12)
    assert [model.predict_one(row) for row in rows[:50].to_dict("records")] == list(raw[:50].argmax(axis=1))
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "bad",
    [{"grow_policy": "oblivious"}, {"subsample": 0}, {"max_bins": 256}, {"learning_rate": -1}, {"max_features": "all"}],
    ids=str,
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GradientBoostingRegressor(**bad).fit(X, Y)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_few_huge_weights_leave_the_other_rows_their_steps(n_jobs):
    """The light rows' hessians are less than a unit of the heavy rows' scale."""
    group = np.repeat([0, 1, 2], [10, 150_000, 150_000])
    model = GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, l2_regularization=0, min_samples_leaf=1, n_jobs=n_jobs
    )

    def steps(heavy):
        model.fit(group[:, None], np.array([0.0, 1.0, -3.0])[group], np.where(group == 0, heavy, 1.0))
        return model.predict([[1], [2]]) / [1, -3]

    np.testing.assert_allclose(steps(900_000), 1, atol=0.005)
    assert all(0 < share <= 1 for share in steps(1e9 + 0.5))  # Past the integers' reach, steps fall short.


@pytest.mark.parametrize("crowds", [[0.0], [-5.0, 0.5, 5.0]])
def test_common_values_leave_the_bins_to_the_others(crowds):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(30_000) < 0.98, rng.choice(crowds, 30_000), rng.random(30_000))[:, None]
    y = np.where(np.isin(x[:, 0], crowds), 0, np.sin(30 * x[:, 0]))
    assert GradientBoostingRegressor(min_samples_leaf=1).fit(x, y).score(x, y) > 0.98


def test_early_stopping_holds_out_no_whole_class():
    labels = np.repeat(["a", "b", "c"], [99, 1, 100])  # The only "b" is the hundredth row, which would be held out.
    model = GradientBoostingClassifier(early_stopping=True, n_estimators=1).fit(X[["a"]][:200], labels)
    assert np.exp(model.ensemble_.base[1]) == pytest.approx(1 / 181)


def test_validation_sets_may_lack_classes_and_counts():
    labels, new = LOSSES["many"][1](Y), NEW[:40]
    model = booster("many", n_estimators=3, early_stopping=False).fit(X, labels, X_val=new, y_val=[2] * 40)
    assert model.loss_curve_["validation"].iloc[-1] == pytest.approx(-np.log(model.predict_proba(new)[:, 2]).mean())
    model = booster("poisson", n_estimators=3, early_stopping=False).fit(X, labels, X_val=new, y_val=[0] * 40)
    assert model.loss_curve_["validation"].iloc[-1] == pytest.approx(model.predict(new).mean())


def test_faults_of_the_validation_set_are_named_as_such():
    with pytest.raises(ValueError, match=r"validation set.*not fitted on: 7"):
        booster("two").fit(X, (Y > 0) * 1, X_val=NEW[:2], y_val=[0, 7])
    with pytest.raises(ValueError, match=r"validation set.*negative"):
        booster("poisson").fit(X, np.abs(Y), X_val=NEW[:2], y_val=[0, -1])
    with pytest.raises(ValueError, match="sample_weight_val needs them"):
        booster("two").fit(X, Y > 0, sample_weight_val=[1])


@pytest.mark.parametrize(
    ("loss", "changes"),
    [
        ("two", {"link": "exp", "base": np.empty(0)}),
        ("poisson", {"link": "softmax", "base": np.empty(0)}),
        ("poisson", {"link": "logistic", "base": np.empty(0)}),
        ("poisson", {"scale": 0.5}),
    ],
)
def test_a_file_whose_outputs_do_not_fit_is_refused(loss, changes, tmp_path):
    model = booster(loss, n_estimators=2).fit(X, LOSSES[loss][1](Y))
    model.ensemble_, model._check_fit = replace(model.ensemble_, **changes), lambda: None
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="outputs are not valid"):
        load(tmp_path / "model")


def test_empty_leaves_of_a_symmetric_tree_can_be_read():
    rows, y = X[["a", "b", "few"]][:60], Y[:60]
    tree = GradientBoostingRegressor(n_estimators=1, grow_policy="symmetric").fit(rows, y).estimators_[0]
    rules = tree.rules()
    assert (rules["n"] == 0).any()
    assert rules["n"].tolist() == np.bincount(tree.apply(rows), minlength=tree.tree_.node_count)[rules.index].tolist()
    for view in (tree.to_text(), tree.to_svg(), tree.show(rows, y)._repr_html_(), " ".join(rules["rule"])):
        assert not re.search(r"\bnan\b", view)


def test_a_column_that_training_left_blank_may_hold_text_in_the_validation_set():
    plain = booster("two", n_estimators=3).fit(X, Y > 0, X_val=NEW, y_val=NEW_Y > 0)
    model = booster("two", n_estimators=3).fit(X.assign(late=None), Y > 0, X_val=NEW.assign(late="x"), y_val=NEW_Y > 0)
    pd.testing.assert_frame_equal(model.loss_curve_, plain.loss_curve_)


def test_a_round_that_drew_no_row_adds_nothing():
    model = GradientBoostingRegressor(n_estimators=2, subsample=1e-9).fit(X, Y)
    np.testing.assert_allclose(model.predict(NEW), Y.mean())
    assert model.estimators_[0].rules()["n"].tolist() == [0]
    assert model.estimators_[0].pruning_table_["leaves"].tolist() == [1]
    assert "n=0" in model.estimators_[0].to_svg()


def test_a_cut_at_infinity_among_whole_numbers_is_drawn():
    rows, y = np.repeat([-np.inf, 0, 1], 5)[:, None], np.repeat([5.0, 0, 1], 5)
    assert "-inf" in GradientBoostingRegressor(n_estimators=1).fit(rows, y).estimators_[0].to_svg(rows, y)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_without_a_validation_fraction_the_training_rows_stop_the_fit(scoring):
    rows, y = X[:1000], Y[:1000]
    options = {"early_stopping": True, "validation_fraction": None, "n_iter_no_change": 1, "tol": 0.01}
    model = GradientBoostingRegressor(scoring=scoring, **options).fit(rows, y)
    whole = GradientBoostingRegressor(n_estimators=60).fit(rows, y)
    losses = whole.loss_curve_["train"].to_numpy()
    n_rounds = np.argmax(-np.diff(losses) <= 0.01 * losses[0])
    assert 3 < n_rounds == model.n_estimators_
    np.testing.assert_allclose(model.predict(rows), list(whole.staged_predict(rows))[n_rounds - 1])
    assert list(model.loss_curve_) == ["train"]
