"""Targets and weights, for every estimator."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score

import treejit
from tests.estimators import CLASSIFIERS, ESTIMATORS, REGRESSORS, answers, assert_same_model, fitted_arrays, grown, make
from tests.tables import table_for

every = pytest.mark.parametrize("kind", ESTIMATORS)
X = pd.DataFrame({"x": np.arange(12) // 4})
Y = X["x"].to_numpy()
LABELS = [
    (["yes", "no", "maybe"], None),
    (["yes", "no", "maybe"], "string"),
    (["yes", "no", "maybe"], pd.CategoricalDtype(["yes", "unused", "no", "maybe"])),
    ([True, False, True], None),
    ([True, False, True], "boolean"),
    ([True, False, True], "category"),
    ([100, -3, 7], None),
    ([100, -3, 7], "Int64"),
    ([100, -3, 7], object),
    ([2**60 + 1, 2**60, 7], object),
    ([2.0, 0.0, 1.0], None),
    ([1.5, 0.5, 1.0], "category"),
    ([1, "1", "a"], object),
    (["only"] * 3, None),
    (list(pd.IntervalIndex.from_breaks([0, 1, 2, 3])), "category"),
    (list(pd.date_range("2020", periods=3, tz="Asia/Tokyo")), None),
]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(("labels", "dtype"), LABELS)
def test_labels_come_back_as_given(kind, labels, dtype, tmp_path):
    y = pd.Series([labels[code] for code in Y], dtype=dtype)
    model = grown(kind).fit(X, y)
    model.save(tmp_path / "model")
    for fitted in (model, treejit.load(tmp_path / "model")):
        found = fitted.predict(X[::4]).tolist()
        assert found == labels
        assert list(map(type, found)) == list(map(type, labels))
        assert len(fitted.classes_) == len(set(labels)) == fitted.predict_proba(X).shape[1]
        assert fitted.predict_one({"x": 0}) == labels[0]
        assert fitted.score(X, y) == 1


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_labels_that_differ_in_spaces(kind):
    with pytest.warns(UserWarning, match="y has both 'yes' and 'yes '"):
        assert len(make(kind).fit(X, np.array(["no", "yes", "yes "])[Y]).classes_) == 3


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_class_weights_find_their_labels(kind):
    days = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
    model = grown(kind, class_weight={days[1]: 10}).fit(X * 0, [days[code] for code in Y])
    assert model.predict(X)[0] == pd.Timestamp(days[1])
    with pytest.raises(ValueError, match=r"class_weight has labels that y lacks: '1' \(it has 1\)"):
        grown(kind, class_weight={"1": 2}).fit(X, Y)


@every
@pytest.mark.parametrize(
    ("bad", "dtype", "message"),
    [
        (np.nan, None, "2 missing"),
        (None, object, "2 missing"),
        (pd.NA, "Int64", "2 missing"),
        (None, "category", "2 missing"),
        (-np.inf, None, "2 infinite"),
    ],
)
def test_gaps_in_the_target_are_counted(kind, bad, dtype, message):
    with pytest.raises(ValueError, match=message):
        make(kind).fit(X, pd.Series([*Y[2:], bad, bad], dtype=dtype))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_targets_that_are_not_classes(kind):
    with pytest.raises(ValueError, match=r"4 fractional.*regressor"):
        make(kind).fit(X, Y / 2)
    with pytest.raises(ValueError, match="1,000,000 distinct labels"):
        make(kind).fit(np.zeros((10**6, 1)), np.arange(10**6))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_targets_that_are_not_numbers(kind):
    with pytest.raises(ValueError, match=r"holds 'n/a'.*to_numeric"):
        make(kind).fit(X, ["1"] * 11 + ["n/a"])
    with pytest.raises(ValueError, match="Rescale"):
        make(kind).fit(X, Y * 1e200)


@every
def test_targets_of_a_wrong_shape(kind):
    too_wide = np.c_[Y, Y][:, :, None] if hasattr(kind, "for_target") else np.c_[Y, Y]
    with pytest.raises(ValueError, match="must be one column"):
        make(kind).fit(X, too_wide)
    with pytest.raises(ValueError, match="12 and 11"):
        make(kind).fit(X, Y[1:])
    with pytest.raises(ValueError, match="no rows"):
        make(kind).fit(X[:0], Y[:0])


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("build", [make, grown])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-6), (0, 1e8)])
def test_the_scale_of_the_target_moves_no_split(kind, build, shift, scale):
    X, y = table_for(kind)
    plain, moved = (fitted_arrays(build(kind).fit(X, target)) for target in (y, shift + scale * y))
    for name in ("feature", "cut", "level_branch", "missing"):
        np.testing.assert_array_equal(plain[name], moved[name])


@every
def test_score_is_that_of_scikit_learn(kind):
    model, (new, y) = make(kind).fit(*table_for(kind)), table_for(kind, seed=1)
    y[:20], weights = 7, np.linspace(0, 2, len(y))  # A class that training lacked.
    metric = accuracy_score if kind in CLASSIFIERS else r2_score
    assert model.score(new, y, weights) == pytest.approx(metric(y, model.predict(new), sample_weight=weights))
    with pytest.raises(ValueError, match="'7"):
        model.score(new, np.full(len(y), "7"))


@every
def test_a_shuffled_index_is_ambiguous(kind):
    y, model = pd.Series(Y), grown(kind).fit(X, Y)
    for call in (model.fit, model.score):
        with pytest.raises(ValueError, match=r"y.loc\[X.index\].*y.to_numpy\(\)"):
            call(X, y[::-1])
        with pytest.raises(ValueError, match=r"sample_weight.loc\[X.index\]"):
            call(X, y, sample_weight=y[::-1])
    assert_same_model(grown(kind).fit(X, y.set_axis(y.index[::-1] + 5)), model)


@every
@pytest.mark.parametrize("build", [make, grown])
def test_weight_zero_deletes_a_row(kind, build):
    X, y = table_for(kind)
    kept = np.random.default_rng(0).random(len(X)) < 0.7
    assert_same_model(build(kind).fit(X, y, sample_weight=kept), build(kind).fit(X[kept], y[kept]))


@every
def test_whole_weights_repeat_a_row(kind):
    X, y = table_for(kind)
    X = X.drop(columns="many")  # Rare levels are told by their rows.
    weights = np.random.default_rng(0).integers(4, size=len(X))
    rows = np.arange(len(X)).repeat(weights)
    weighted, repeated = grown(kind).fit(X, y, sample_weight=weights), grown(kind).fit(X.iloc[rows], y[rows])
    assert_same_model(weighted, repeated, ignore=["n_samples"])


@every
@pytest.mark.parametrize(
    ("weights", "message"),
    [([-1, *Y[1:]], "1 negative"), ([None, *Y[1:]], "1 missing"), (Y * 0, "All weights are zero"), ([1], "12 and 1")],
)
def test_weights_that_are_refused(kind, weights, message):
    with pytest.raises(ValueError, match=message):
        make(kind).fit(X, Y, sample_weight=weights)


@every
def test_a_failed_fit_keeps_the_earlier_one(kind):
    model = grown(kind).fit(X, Y)
    expected = answers(model, X)
    for table, y in [(pd.DataFrame({"z": [[1]] * 12}), Y + 5), (X.rename(columns={"x": "z"}), Y * np.nan)]:
        with pytest.raises((TypeError, ValueError)):
            model.fit(table, y)
    with pytest.raises(ValueError, match="max_depth"):
        model.set_params(max_depth=-5).fit(X.rename(columns={"x": "z"}), Y + 5)
    np.testing.assert_array_equal(answers(model, X), expected)


@every
def test_the_callers_data_is_neither_changed_nor_kept(kind):
    (X, y), weights = table_for(kind), np.linspace(0.5, 2, 400)
    model = make(kind).fit(X, y, sample_weight=weights)
    expected = answers(model, X)
    pd.testing.assert_frame_equal(X, table_for(kind)[0])
    np.testing.assert_array_equal(y, table_for(kind)[1])
    np.testing.assert_array_equal(weights, np.linspace(0.5, 2, 400))
    y[:], weights[:], X.iloc[:, 0] = 0, 0, 0
    np.testing.assert_array_equal(answers(model, table_for(kind)[0]), expected)
