"""Points, reasons, measures, SQL and files."""

import copy
import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import treejit
from tests.deployment import KINDS, NASTY_NAME, customers, draw, quietly
from tests.export.test_onnx import by_hand, run
from tests.risk.test_binner import LOANS, counted
from treejit import Scorecard, WOEBinner

DECLARED = {"special_values": {"score_0": [0, 7], "shop": ["s2"]}, "cuts": {"income": [-1, 0.1, 0.7]}}


@cache
def training():
    X, signal = customers(1500, 0)
    return X, np.where(signal < np.quantile(signal, 0.3), "bad", "good")


@cache
def fitted(kind=Scorecard, **options):
    with warnings.catch_warnings():  # The cut at 0.1 lies just below a float32 value, which exports must not blur.
        warnings.filterwarnings("ignore", "Column 'income' is float32")
        return kind(**{"event": "bad"} | DECLARED | options).fit(*training())


def test_points_by_hand():
    X, y = counted(("a", 500, 10), ("b", 1000, 10), ("c", 250, 20))
    card = Scorecard(C=np.inf).fit(X, y)
    new = pd.DataFrame({"x": ["a", "b", "c"]})
    np.testing.assert_allclose(card.points(new), [600, 620, 560])
    np.testing.assert_allclose(card.predict_proba(new)[:, 1], [1 / 51, 1 / 101, 2 / 27])
    other = Scorecard(C=np.inf, base_points=0, base_odds=100, pdo=1).fit(X, y)
    np.testing.assert_allclose(other.points(new), [-1, 0, -3], atol=1e-8)


@pytest.mark.parametrize("C", [1e-4, 0.1, 50])
def test_the_penalty_balances_the_gradient_of_the_loss(C):
    (X, y), card = training(), fitted(C=C)
    residuals = (y == card.classes_[1]) - card.predict_proba(X)[:, 1]
    pull = C * residuals @ np.asarray(fitted(WOEBinner).transform(X))
    np.testing.assert_allclose(card.coef_[0], pull.clip(min=0), atol=1e-4)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_fit_whose_points_follow_the_woe(seed, C, monkeypatch):
    if seed:  # These start from the fit of a sample, as long tables do.
        monkeypatch.setattr("treejit.risk.regression.PILOT_ROWS", 100)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 1)) + 0.6 * rng.normal(size=(2000, 8))
    y = rng.logistic(size=len(X)) < X @ [2, 1, 0.5, 0.1, 0, -0.3, -0.8, -1]
    card, woe = Scorecard(C=C).fit(X, y), WOEBinner().fit_transform(X, y)

    def loss(b):
        return np.logaddexp(0, np.where(y, 1, -1) * (woe @ b[1:] + b[0])).sum() + b[1:] @ b[1:] / 2 / C

    best = minimize(loss, np.zeros(9), bounds=[(None, None)] + [(0, None)] * 8, tol=1e-13).x[1:]
    assert (best == 0).any()
    np.testing.assert_allclose(card.summary().coefficient, best, atol=1e-3)
    assert (card.points_table().eval("points * woe").dropna() >= 0).all()


@pytest.mark.parametrize("event", ["bad", "good"])
def test_it_is_logistic_regression_on_the_woe(event):
    (X, y), card = training(), fitted(event=event)
    woe = fitted(WOEBinner, event=event).transform(X)
    woe = woe * (card.coef_ != 0)  # The columns that were set aside.
    peer = LogisticRegression(tol=1e-12, max_iter=1000).fit(woe, y)
    np.testing.assert_allclose(card.predict_proba(X), peer.predict_proba(woe), atol=1e-6)
    np.testing.assert_allclose(card.coef_, peer.coef_, atol=1e-5)
    np.testing.assert_allclose(card.intercept_, peer.intercept_, atol=1e-5)
    np.testing.assert_array_equal(card.predict(X), peer.predict(woe))
    spread = np.abs(peer.coef_[0]) * woe.std(axis=0)
    np.testing.assert_allclose(card.feature_importances_, spread / spread.sum(), atol=1e-5)
    assert [card.predict_one(row) for row in X[:20].to_dict("records")] == card.predict(X[:20]).tolist()


def points_by_column(card, X):
    """Looked up in the printed card, as a clerk would."""
    table = card.points_table().set_index(["column", "bin"]).points
    labels = pd.DataFrame(quietly(lambda X: fitted(WOEBinner).transform(X, "bin"), X), columns=X.columns)
    return table.iloc[0], labels.apply(lambda bins: bins.map(table[bins.name])), labels


@pytest.mark.parametrize("whole", [False, True])
def test_the_printed_card_gives_the_scores(whole):
    card, X = fitted(round_points=whole), customers(300, 1, gaps=0.2)[0]
    base, points, _ = points_by_column(card, X)
    scores = quietly(card.points, X)
    np.testing.assert_allclose(scores, base + points.sum(axis=1, skipna=False), rtol=1e-14)
    np.testing.assert_allclose(quietly(card.predict_proba, X)[:, 0], 1 / (1 + 50 * 2 ** ((scores - 600) / 20)))
    assert (scores % 1 == 0).all() == whole


def test_reasons_are_the_largest_shortfalls():
    card, X = fitted(), training()[0]
    _, points, labels = points_by_column(card, X)
    lost = points.max() - points
    reasons = card.reasons(X.set_axis(X.index + 5), n=9)
    assert reasons.index.equals(X.index + 5)
    for row in range(0, len(X), 25):
        expected = lost.iloc[row][lambda loss: loss > 0].sort_values(ascending=False)
        found = reasons.iloc[row].dropna()
        assert found[::3].tolist() == expected.index.tolist()
        assert found[1::3].tolist() == labels.iloc[row][expected.index].tolist()
        assert found[2::3].tolist() == expected.tolist()
    assert card.reasons(X[:0]).shape == (0, 9)


def test_rows_share_the_labels_of_their_reasons():
    """A label may list thousands of levels, so a copy for each row would exhaust memory."""
    bins = fitted().reasons(training()[0])["bin_1"].dropna().tolist()
    assert len(set(map(id, bins))) == len(set(bins))


def test_a_wide_card_balances_the_gradient_too():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (600, 200))
    y = rng.logistic(size=len(X)) < X[:, 0] - X[:, 1]
    card, woe = Scorecard().fit(X, y), WOEBinner().fit_transform(X, y)
    np.testing.assert_allclose(card.coef_[0], ((y - card.predict_proba(X)[:, 1]) @ woe).clip(max=0), atol=1e-5)


def test_auc_and_ks():
    (X, y), card = training(), fitted()
    points, found = card.points(X), card.evaluate(X, y)
    assert found.auc == pytest.approx(roc_auc_score(y == "bad", -points))
    assert found.ks == pytest.approx(ks_2samp(points[y == "bad"], points[y == "good"]).statistic)
    with pytest.raises(ValueError, match="both classes"):
        card.evaluate(X[y == "bad"], y[y == "bad"])


def test_integer_weights_equal_repeated_rows():
    X, y = training()
    X, weights = X.drop(columns="shop"), np.arange(len(y)) % 3
    rows = np.arange(len(y)).repeat(weights)
    weighted, repeated = Scorecard(event="bad").fit(X, y, weights), Scorecard(event="bad").fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(weighted.points(X), repeated.points(X), rtol=1e-9)
    np.testing.assert_allclose(weighted.evaluate(X, y, weights), weighted.evaluate(X.iloc[rows], y[rows]))


def test_copied_and_perfect_columns_fit_quietly():
    X, y = LOANS
    card = Scorecard().fit(X.assign(copy=X.x, leak=y), y)
    assert card.evaluate(X.assign(copy=X.x, leak=y), y).auc == 1


def test_without_a_penalty_a_copied_column_changes_no_score():
    X, y = training()
    twice = X.assign(copy=X.score_0)
    expected = Scorecard(C=np.inf, event="bad").fit(X, y).points(X)
    np.testing.assert_allclose(Scorecard(C=np.inf, event="bad").fit(twice, y).points(twice), expected, atol=1e-4)


@pytest.mark.parametrize("parameter", [{"pdo": 0}, {"base_odds": -1}, {"base_points": np.inf}, {"round_points": 2}])
def test_a_bad_scale_is_refused(parameter):
    with pytest.raises(ValueError, match=f"{next(iter(parameter))} must be"):
        Scorecard(**parameter).fit(*LOANS)


@pytest.mark.parametrize("event", ["bad", "good"])
def test_sql_gives_the_same_scores(database, event):
    card, X = fitted(event=event), customers(300, 1, gaps=0.2)[0]
    database.load(X)
    assert database.run(card.to_sql(database.dialect)) == quietly(card.points, X).tolist()
    assert database.run(card.to_sql(database.dialect, "prediction")) == quietly(card.predict, X).tolist()
    probabilities = dict(zip(card.classes_, quietly(card.predict_proba, X).T, strict=True))
    for output, expected in (probabilities | {"probability": probabilities[event]}).items():
        np.testing.assert_allclose(database.run(card.to_sql(database.dialect, output)), expected, rtol=1e-13)
    with pytest.raises(ValueError, match="output must be 'points'"):
        card.to_sql(output="leaf")


@pytest.mark.parametrize("output", ["woe", "bin"])
def test_a_binner_in_sql_gives_what_transform_does(database, output):
    binner, X = fitted(WOEBinner), customers(300, 1, gaps=0.2)[0]
    database.load(X.rename(columns={"income": "net"}))
    found = database.select(binner.to_sql(database.dialect, output, names={"income": "net"}))
    assert found == quietly(lambda X: binner.transform(X, output), X).T.tolist()


def one_kind(kind, special=2):
    """Training has every other value, so the rest fall on cuts or are unseen. One value is special."""
    values = KINDS[kind]
    codes = np.repeat([-1, *range(0, len(values), 2)], 8)
    card = Scorecard(
        monotonic=None,
        special_values={NASTY_NAME: [values[special]]},
        categorical_features=[NASTY_NAME] if "codes" in kind else None,
    ).fit(pd.DataFrame({NASTY_NAME: draw(values, codes)}), np.arange(len(codes)) % 8 <= codes % 7)
    return card, pd.DataFrame({NASTY_NAME: draw(values, range(-1, len(values)))})


def assert_onnx_agrees(card, X):
    proto = card.to_onnx()
    for feeds in (quietly(card.onnx_inputs, X), by_hand(proto, X)):
        found = run(proto, feeds)
        np.testing.assert_array_equal(found["points"], quietly(card.points, X))
        np.testing.assert_array_equal(found["prediction"], quietly(card.predict, X))
        np.testing.assert_allclose(found["probabilities"], quietly(card.predict_proba, X), atol=1e-14, rtol=0)


@pytest.mark.parametrize("n_rows", [0, 1, 300])
@pytest.mark.parametrize("options", [{}, {"event": "good"}, {"round_points": True}], ids=str)
def test_onnx_gives_the_same_scores(options, n_rows):
    assert_onnx_agrees(fitted(**options), customers(300, 1, gaps=0.2)[0].head(n_rows))


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_for_every_kind_of_column(kind):
    for special in (0, 2, 3, len(KINDS[kind]) - 1):  # Among floats: -inf, a plain value, 0 and inf.
        assert_onnx_agrees(*one_kind(kind, special))


def grouped_with_missing(blank=None):
    X, y = counted(("a", 50, 5), ("b", 20, 20), ("c", 30, 10), (None, 1, 9))
    return Scorecard(cuts={"x": [["a"], [blank, "b"]]}).fit(X, y), pd.DataFrame({"x": ["a", "b", None, "c", "new"]})


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA], ids=str)
def test_missing_values_join_their_group(blank):
    card, X = grouped_with_missing(blank)
    table = card.table("x")
    assert dict(zip(table.bin, table.n, strict=True)) == {"x = a": 55, "x = b or missing": 50, "x = c": 40}
    assert card.points(X[:4]) == pytest.approx(card.points_table().points[0] + table.points[[0, 1, 1, 2]].to_numpy())
    assert "x is missing" not in card.points_table().bin.tolist()


def test_missing_values_join_their_group_in_every_export(database, tmp_path):
    card, X = grouped_with_missing()
    card.save(tmp_path / "card")
    database.load(X)
    assert database.run(treejit.load(tmp_path / "card").to_sql(database.dialect)) == quietly(card.points, X).tolist()
    assert_onnx_agrees(card, X)


def test_onnx_names_and_a_card_without_columns():
    X, y = LOANS[0].rename(columns={"x": "points"}), LOANS[1]
    card, names = Scorecard().fit(X, y), {"points": "paid"}
    with pytest.raises(ValueError, match="cannot be called 'points'"):
        card.to_onnx()
    found = run(card.to_onnx(names=names), card.onnx_inputs(X, names=names))
    assert found["points"].tolist() == card.points(X).tolist()
    blank = Scorecard().fit(X.fillna(0) * 0, y)
    assert run(blank.to_onnx(), {})["points"].tolist() == blank.points(X[:1]).tolist()


@pytest.mark.parametrize("event", ["bad", "good"])
def test_shap_values_are_those_of_the_regression(event):
    """For a linear model, a column's value is its coefficient times its distance from the training mean."""
    (X, _), card, new = training(), fitted(event=event), customers(300, 1, gaps=0.2)[0]
    binner = fitted(WOEBinner, event=event)
    expected = card.coef_ * (quietly(binner.transform, new) - binner.transform(X).mean(axis=0))
    np.testing.assert_allclose(quietly(card.shap_values, new.iloc[:, ::-1]), expected, atol=1e-12)
    assert card.expected_value_ == pytest.approx(card.decision_function(X).mean())


def test_shap_values_follow_weights_and_rounded_points():
    X, y = LOANS[0].assign(constant=1), LOANS[1]
    weights = np.arange(len(y)) % 4
    card = Scorecard(round_points=True).fit(X, y, weights)
    values = card.shap_values(X)
    np.testing.assert_allclose(card.expected_value_ + values.sum(axis=1), card.decision_function(X), atol=1e-12)
    np.testing.assert_allclose(weights @ values, 0, atol=1e-10)
    assert not values[:, 1].any()


@pytest.mark.parametrize("kind", KINDS)
def test_sql_for_every_kind_of_column(database, kind, tmp_path):
    if (kind, database.dialect) == ("durations", "sqlite"):
        pytest.skip("SQLite has no durations")
    card, X = one_kind(kind)
    X = database.storable(X)
    database.load(X)
    card.save(tmp_path / "card")
    expected = quietly(card.points, X).tolist()
    assert len(set(expected)) > 2
    assert [quietly(card.points_one, row) for row in X.to_dict("records")] == expected
    assert database.run(treejit.load(tmp_path / "card").to_sql(database.dialect)) == expected


@pytest.mark.parametrize("kind", [WOEBinner, Scorecard])
def test_save_and_pickle_keep_everything(kind, tmp_path):
    model, X = fitted(kind), training()[0]
    model.save(tmp_path / "model")
    answer = "transform" if kind is WOEBinner else "points"
    for other in (treejit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert other.get_params() == model.get_params()
        np.testing.assert_array_equal(getattr(other, answer)(X), getattr(model, answer)(X))
        pd.testing.assert_frame_equal(other.summary(), model.summary())


def altered(card, name, **parts):
    card._bins_[card.schema_.names.index(name)].update(parts)


@pytest.mark.parametrize(
    "damage",
    [
        lambda card: altered(card, "income", cuts=np.array([3, 2, 1])),
        lambda card: altered(card, "income", cuts=np.array([1.0, 2, 3])),
        lambda card: altered(card, "income", cuts=np.array([1, 2, 2**63 - 1])),
        lambda card: altered(card, "income", cuts=np.arange(300)),
        lambda card: altered(card, "income", woe=np.full(6, np.nan)),
        lambda card: altered(card, "income", good=np.zeros(6)),
        lambda card: altered(card, "income", extra=np.zeros(6)),
        lambda card: altered(card, "score_0", specials=np.array([-(2**63), 0])),
        lambda card: altered(card, "shop", specials=np.array([10**6])),
        lambda card: altered(card, "grade", groups=np.array([0, 1])),
        lambda card: altered(card, "grade", groups=np.array([0, 1, 2, 10**12])),
        lambda card: altered(card, "grade", missing_group=np.array([50])),
        lambda card: altered(card, "income", missing_group=np.array([0])),
        lambda card: card._bins_.pop(),
        lambda card: card._points_.pop(),
        lambda card: card._points_.reverse(),
        lambda card: card._scale_.fill(0),
        lambda card: vars(card).update(_event_=2),
        lambda card: vars(card).update(schema_=card.schema_.keeping([])),
        lambda card: vars(card).pop("coef_"),
    ],
)
def test_an_invalid_file_is_refused(damage, tmp_path):
    card = copy.deepcopy(fitted())
    damage(card)
    card._check_fit = lambda: None  # Or `save` would refuse it.
    card.save(tmp_path / "card")
    with pytest.raises(ValueError, match="Cannot load"):
        treejit.load(tmp_path / "card")


@pytest.mark.parametrize("scale", [1, 10_000])
def test_a_table_of_counts_is_read_as_its_rows(scale):
    """Times 10,000, the counts are too large to be written out."""
    counts = np.array([500, 20, 300, 60, 100, 4, 30, 7]) * scale
    X, y = pd.DataFrame({"x": [1, 1, 2, 2, 3, 3, 4, 4]}), [0, 1] * 4
    card = Scorecard(min_bin_size=0.05, monotonic=None).fit(X, y, counts)
    assert card.observations_ == "counts"
    assert card.table("x").n.tolist() == [520 * scale, 360 * scale, 141 * scale]
    residuals = counts * (y - card.predict_proba(X)[:, 1])
    woe = card.table("x").woe[[0, 0, 1, 1, 2, 2, 2, 2]]
    assert card.coef_[0, 0] == pytest.approx(residuals @ woe, abs=0.01)


def test_copies_and_the_unit_of_amounts_change_no_points():
    X, y = training()
    X, amounts = X.drop(columns="shop"), np.random.default_rng(0).lognormal(size=len(y))
    twice = Scorecard().fit(pd.concat([X, X]), np.tile(y, 2))
    assert twice.observations_ == "distinct"
    assert twice.table("income").n.sum() == 2 * len(y)
    np.testing.assert_allclose(twice.points(X), Scorecard().fit(X, y).points(X))
    np.testing.assert_allclose(*(Scorecard().fit(X, y, amounts * unit).points(X) for unit in (1, 1e4)))
