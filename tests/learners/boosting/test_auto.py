"""The default booster, which chooses its own settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error, roc_auc_score

import treejit
from tests.estimators import answers, fitted_arrays
from tests.mixed import mixed_table
from treejit import GradientBoostingClassifier, GradientBoostingRegressor
from treejit.learners.boosting.auto.doubt import least_penalties
from treejit.learners.boosting.losses.squared import SquaredError
from treejit.learners.boosting.table import BinnedTable

X, Y = mixed_table(900)
NEW, NEW_Y = mixed_table(900, seed=1)
CLASSES = np.digitize(Y, [0, 2])
pytestmark = pytest.mark.filterwarnings("ignore:Levels unseen")


@pytest.fixture(scope="module")
def blend():
    return GradientBoostingRegressor().fit(X, Y)


def shops(n_rows, seed):
    """Hundreds of levels with an effect each, some of them rare, and a few missing."""
    rng = np.random.default_rng(seed)
    shop = (900 * rng.random(n_rows) ** 1.5).astype(int)
    rows = pd.DataFrame({"shop": pd.Series([f"s{code}" for code in shop]).mask(rng.random(n_rows) < 0.02)})
    rows["x"] = rng.normal(size=n_rows)
    return rows, np.random.default_rng(0).normal(size=900)[shop] + rows["x"] + 2 * rng.normal(size=n_rows)


def test_the_blend_beats_a_plain_booster(blend):
    plain = GradientBoostingRegressor(n_estimators=100).fit(X, Y)
    assert mean_squared_error(NEW_Y, blend.predict(NEW)) < mean_squared_error(NEW_Y, plain.predict(NEW))
    assert blend.settings_["share"].sum() == pytest.approx(1)
    assert blend.settings_["n_estimators"].sum() == blend.n_estimators_ == len(blend.estimators_)


def test_the_blend_is_an_ordinary_ensemble(blend, tmp_path):
    stages = [mean_squared_error(Y, stage) for stage in blend.staged_predict(X)]
    np.testing.assert_allclose(blend.loss_curve_["train"], [Y.var(), *stages], rtol=1e-9)
    np.testing.assert_allclose(blend.shap_values(NEW[:20]).sum(axis=1) + blend.expected_value_, blend.predict(NEW[:20]))
    blend.save(tmp_path / "model")
    loaded = treejit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(NEW), blend.predict(NEW))
    pd.testing.assert_frame_equal(loaded.settings_, blend.settings_)


def test_threads_and_the_order_of_rows_and_columns_change_nothing(blend):
    rows = np.random.default_rng(0).permutation(len(Y))
    for model in (
        GradientBoostingRegressor(n_jobs=1).fit(X.iloc[rows, ::-1], np.asarray(Y)[rows]),
        GradientBoostingRegressor(n_jobs=3).fit(X, Y),
    ):
        np.testing.assert_array_equal(fitted_arrays(model)["cut"], fitted_arrays(blend)["cut"])
        np.testing.assert_allclose(model.predict(NEW), blend.predict(NEW), atol=1e-9)


def test_the_base_of_shap_is_the_weighted_mean_though_rounds_draw_rows(blend):
    assert blend.expected_value_ == pytest.approx(blend.predict(X).mean(), abs=1e-3)
    weights = np.where(Y > 1, 2.5, 1)
    model = GradientBoostingClassifier(effort=0.2).fit(X, Y > 1, weights)
    assert model.expected_value_ == pytest.approx(np.average(model.decision_function(X), weights=weights), abs=1e-3)


def test_what_the_user_gives_is_kept():
    given = {"learning_rate": 0.3, "max_depth": 3, "subsample": 1.0, "l2_regularization": 5.0, "min_samples_leaf": 30}
    model = GradientBoostingRegressor(**given, monotonic_cst={"a": 1}).fit(X, Y)
    assert (model.settings_[list(given)] == pd.Series(given)).all(axis=None)
    assert model.ensemble_.nodes.n_samples.min() >= 30
    grid = NEW.iloc[np.arange(20).repeat(30)].assign(a=np.tile(np.linspace(-3, 3, 30), 20))
    assert np.diff(model.predict(grid).reshape(20, 30)).min() >= 0


def test_no_effort_gives_one_booster_that_stops_early():
    model = GradientBoostingClassifier(effort=0).fit(X, CLASSES)
    assert len(model.settings_) == 1
    assert model.loss_curve_["validation"].idxmin() == model.n_estimators_


def test_a_large_tables_race_lets_symmetric_trees_start_slowly(monkeypatch):
    monkeypatch.setattr("treejit.learners.boosting.auto.budget.LARGE_TABLE", 1000)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 10))
    y = rows[:, 0] * rows[:, 1] + np.sin(2 * rows[:, 2:]).sum(axis=1) / 2 + rng.normal(size=len(rows)) / 2
    given = {"X": rows[:8000], "y": y[:8000], "X_val": rows[8000:], "y_val": y[8000:]}
    model = GradientBoostingRegressor().fit(**given)
    symmetric = GradientBoostingRegressor(effort=0).fit(**given)
    assert model.score(rows[8000:], y[8000:]) > symmetric.score(rows[8000:], y[8000:]) - 0.005
    stages = [mean_squared_error(y[8000:], stage) for stage in symmetric.staged_predict(rows[8000:])]
    np.testing.assert_allclose(symmetric.loss_curve_["validation"][1:], stages, rtol=1e-9)


def test_a_validation_set_gets_the_blends_own_curve():
    truth = np.digitize(NEW_Y, [0, 2])
    model = GradientBoostingClassifier(effort=0.4).fit(X, CLASSES, X_val=NEW, y_val=truth)
    assert model.loss_curve_["validation"].iloc[-1] == pytest.approx(log_loss(truth, model.predict_proba(NEW)))


@pytest.mark.parametrize("kind", [GradientBoostingClassifier, GradientBoostingRegressor])
def test_noise_mostly_gives_the_constant_and_never_much_more(kind):
    n_constant = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y = (rng.random(1000) < 0.3) * 1
        model = kind().fit(rng.normal(size=(1000, 4)), y)
        strays = answers(model, rng.normal(size=(200, 4))).reshape(200, -1)[:, -1] - y.mean()
        assert np.mean(strays**2) < 0.03 * y.var()
        n_constant += model.settings_.empty and np.allclose(strays, 0)
    assert n_constant >= 4


@pytest.mark.parametrize("n_rows", [8, 24, 48])
def test_a_few_rows_still_show_a_plain_pattern(n_rows):
    rows = np.c_[np.arange(n_rows), np.random.default_rng(0).normal(size=n_rows)]
    y = rows[:, 0] >= n_rows / 2
    assert GradientBoostingClassifier().fit(rows, y).score(rows, y) == 1
    assert GradientBoostingRegressor().fit(rows, rows[:, 0]).score(rows, rows[:, 0]) > 0.9


def test_one_interaction_among_noise():
    rows = np.random.default_rng(0).normal(size=(3000, 22))
    y = (rows[:, 0] > 0) ^ (rows[:, 1] > 0)
    assert GradientBoostingClassifier().fit(rows[:1500], y[:1500]).score(rows[1500:], y[1500:]) > 0.97


def test_rare_counts_do_no_worse_than_the_constant():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(16_000, 6))
    y = rng.poisson(0.07 * np.exp(0.4 * rows[:, 0]))
    rates = GradientBoostingRegressor(loss="poisson").fit(rows[:8000], y[:8000]).predict(rows[8000:])
    assert mean_poisson_deviance(y[8000:], rates) < mean_poisson_deviance(y[8000:], np.full(8000, y.mean()))


@pytest.mark.parametrize(("quantile", "margin"), [(0.95, 1.645), (0.02, -2.054)])
def test_an_extreme_quantile_converges(quantile, margin):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, (2000, 1))
    model = GradientBoostingRegressor(loss="quantile", quantile=quantile).fit(x, x[:, 0] + rng.normal(size=2000))
    grid = np.array([5.0, 30, 70, 95])
    np.testing.assert_allclose(model.predict(grid[:, None]), grid + margin, atol=1.2)


def test_ranked_levels_recover_much_of_their_effect():
    """The shops' effects have a variance of 1, and x alone ignores them."""
    (rows, y), (new, new_y) = shops(9000, 1), shops(3000, 2)
    model = GradientBoostingRegressor(effort=0.3).fit(rows, y)
    assert model.schema_.columns[0].ordered
    assert mean_squared_error(new_y, model.predict(new)) < mean_squared_error(new_y, new["x"]) - 0.3


def test_many_levels_are_kept_in_one_order(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    (rows, y), (new, new_y) = shops(4000, 1), shops(3000, 2)
    model = GradientBoostingRegressor(effort=0.3).fit(rows, y)
    assert model.schema_.columns[0].ordered
    assert not len(model.ensemble_.nodes.level_code)
    assert mean_squared_error(new_y, model.predict(new)) < mean_squared_error(new_y, new["x"])
    assert model.loss_curve_["train"].iloc[-1] == pytest.approx(mean_squared_error(y, model.predict(rows)))
    new = new[:60].assign(shop=lambda table: table["shop"].mask(table.index < 5, "newly opened"))
    expected = model.predict(new)
    model.save(tmp_path / "model")
    assert [treejit.load(tmp_path / "model").predict_one(row) for row in new[:9].to_dict("records")] == [*expected[:9]]
    np.testing.assert_allclose(model.shap_values(new).sum(axis=1) + model.expected_value_, expected)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, model.onnx_inputs(new))[0].ravel(), expected)
    member = next(tree for tree in model.estimators_ if tree.tree_.feature[0] == 0)
    found = duckdb.sql(f"select {member.to_sql()} from new").fetchnumpy()
    np.testing.assert_allclose(*found.values(), member.predict(new))
    for leaf, query in member.rules()["query"].items():
        np.testing.assert_array_equal(new.eval(query), member.apply(new) == leaf)


@pytest.mark.parametrize("settings", [{"effort": 0.3}, {"n_estimators": 300, "early_stopping": True}])
def test_groups_are_held_out_together(settings):
    rng = np.random.default_rng(0)
    patient = np.arange(400).repeat(5)
    rows = rng.normal(size=(400, 4))[patient] + rng.normal(size=(2000, 4)) / 100
    y = rng.normal(size=400)[patient]
    assert GradientBoostingRegressor(**settings).fit(rows, y).score(rows, y) > 0.8
    assert GradientBoostingRegressor(**settings).fit(rows, y, groups=patient).score(rows, y) < 0.4
    with pytest.raises(ValueError, match="only one group"):
        GradientBoostingRegressor(**settings).fit(rows, y, groups=np.zeros(2000))


def test_scoring_chooses_the_round():
    y, truth = Y > 1, NEW_Y > 1
    whole = GradientBoostingClassifier(n_estimators=40, learning_rate=0.5).fit(X, y)
    scores = [roc_auc_score(truth, stage) for stage in whole.staged_decision_function(NEW)]
    model = GradientBoostingClassifier(n_estimators=40, learning_rate=0.5, n_iter_no_change=40, scoring="roc_auc")
    assert model.fit(X, y, X_val=NEW, y_val=truth).n_estimators_ == 1 + np.argmax(scores)

    def accuracy(stage, rows, labels):
        return np.mean(stage.predict(rows) == labels)

    assert GradientBoostingClassifier(effort=0.2, scoring=accuracy).fit(X, y).score(NEW, truth) > 0.75
    with pytest.raises(ValueError, match="scoring must be"):
        GradientBoostingClassifier(scoring="auc").fit(X, y)


@pytest.mark.parametrize("n_estimators", ["auto", 50])
def test_a_callback_sees_the_losses_and_can_end_the_fit(n_estimators):
    seen = {}

    def callback(round_, losses):
        seen[round_] = losses
        return round_ == 7

    model = GradientBoostingRegressor(n_estimators=n_estimators).fit(X, Y, X_val=NEW, y_val=NEW_Y, callback=callback)
    assert (list(seen), model.n_estimators_) == (list(range(1, 8)), 7)
    assert seen[7]["validation"] == pytest.approx(mean_squared_error(NEW_Y, model.predict(NEW)))
    assert seen[7]["train"] == pytest.approx(mean_squared_error(Y, model.predict(X)))


def test_a_callback_that_only_looks_changes_nothing():
    plain = GradientBoostingRegressor(effort=0.3).fit(X, Y)
    seen = []
    watched = GradientBoostingRegressor(effort=0.3).fit(
        X, Y, callback=lambda _, losses: seen.append(losses["validation"])
    )
    np.testing.assert_array_equal(watched.predict(NEW), plain.predict(NEW))
    assert np.isfinite(seen).all()


@pytest.mark.parametrize(("kind", "y"), [(GradientBoostingRegressor, Y), (GradientBoostingClassifier, CLASSES)])
def test_a_warm_start_goes_on_where_the_fit_ended(kind, y):
    model = kind(n_estimators=6, subsample=0.8, warm_start=True).fit(X, y).set_params(n_estimators=15).fit(X, y)
    whole = kind(n_estimators=15, subsample=0.8).fit(X, y)
    np.testing.assert_allclose(answers(model, NEW), answers(whole, NEW), atol=1e-7)
    np.testing.assert_allclose(model.loss_curve_, whole.loss_curve_)
    with pytest.raises(ValueError, match="at least the 15 rounds"):
        model.set_params(n_estimators=3).fit(X, y)


def test_a_warm_start_on_new_rows_keeps_the_earlier_trees():
    first, second = (pd.DataFrame({"city": list(cities) * 40}) for cities in ("bd", "abcd"))
    effects = {"a": 5.0, "b": 0.0, "c": -5.0, "d": 2.0}
    model = GradientBoostingRegressor(n_estimators=5, warm_start=True).fit(first, first["city"].map(effects))
    before = model.predict(first)
    model.set_params(n_estimators=150).fit(second, second["city"].map(effects))
    np.testing.assert_allclose(list(model.staged_predict(first))[4], before)
    np.testing.assert_allclose(model.predict(second), second["city"].map(effects), atol=0.01)


def test_a_column_of_noise_pays_more_for_its_levels_than_a_real_one():
    rng = np.random.default_rng(0)
    real, noise = rng.integers(30, size=(2, 3000))
    y = rng.normal(size=30)[real] + rng.normal(size=3000)
    data = GradientBoostingRegressor()._read(pd.DataFrame({"real": real, "noise": noise}).astype("category"), y, None)
    table = BinnedTable(data.features, data.target, 255, 1)
    penalties = least_penalties(table, SquaredError(), table.start(SquaredError()))
    between = pd.Series(y - y.mean()).groupby(real).transform("mean").pow(2).sum()
    assert penalties == pytest.approx((2 * 29 * y.var() / between, 1), abs=1e-5)
