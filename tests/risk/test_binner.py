"""WOEBinner's tables and transforms, against figures worked out by hand."""

from datetime import date
from math import log

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.deployment import KINDS, NASTY_NAME, draw
from treejit import Scorecard, WOEBinner


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([WOEBinner(), Scorecard()])
def test_check_estimator(estimator, check):
    if sklearn.__version__.startswith("1.6.") and "sample_weight_equivalence" in check.func.__name__:
        pytest.skip("scikit-learn 1.6 gives the two fits of a binary estimator different targets")
    check(estimator)


def counted(*rows, dtype=None):
    """X and y from (value, good, bad)."""
    values = [value for value, good, bad in rows for _ in range(good + bad)]
    labels = [label for _, good, bad in rows for label in [0] * good + [1] * bad]
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)}), np.array(labels)


LOANS = counted((1.9, 40, 5), (3.0, 30, 10), (7.0, 10, 20), (-999, 20, 10), (np.nan, 0, 5))


def test_table_by_hand():
    X, y = LOANS
    binner = WOEBinner(special_values=[-999]).fit(X, y)
    table = binner.table("x")
    assert table.bin.tolist() == ["x <= 2.45", "2.45 < x <= 5", "x > 5", "x = -999", "x is missing"]
    assert table.n.tolist() == [45, 40, 30, 30, 5]
    assert table.event_rate.tolist() == [5 / 45, 10 / 40, 20 / 30, 10 / 30, 1.0]
    woes = [log(0.4 / 0.1), log(0.3 / 0.2), log(0.1 / 0.4), 0, log((0.5 / 100) / (5.25 / 50)) * 5 / 7.5]
    np.testing.assert_allclose(table.woe, woes, atol=1e-15)
    np.testing.assert_allclose(table.iv, np.multiply([0.3, 0.1, -0.3, 0, -0.1], woes), atol=1e-15)
    assert binner.transform(X)[:, 0].tolist() == table.woe.repeat(table.n).tolist()
    assert binner.transform(X, output="bin")[:, 0].tolist() == table.bin.repeat(table.n).tolist()


def test_event_turns_the_signs_round():
    X, y = LOANS
    labels = np.where(y, "bad", "good")
    expected = WOEBinner().fit_transform(X, y)
    np.testing.assert_allclose(WOEBinner().fit_transform(X, labels), expected, atol=1e-15)
    np.testing.assert_allclose(WOEBinner(event="good").fit_transform(X, labels), -expected, atol=1e-15)


def with_postcodes(effects, base_rate=0.2, seed=0):
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(0, len(effects), 8000), rng.normal(size=8000)
    y = rng.random(8000) < expit(logit(base_rate) + x + effects[codes])
    return pd.DataFrame({"postcode": [f"p{code}" for code in codes], "x": x}), y


@pytest.mark.parametrize(("base_rate", "class_weight"), [(0.2, None), (0.03, None), (0.03, "balanced"), (0.2, {1: 20})])
@pytest.mark.parametrize("piped", [False, True])
def test_many_levels_of_noise_cost_no_accuracy(base_rate, class_weight, piped):
    X, y = with_postcodes(np.zeros(400), base_rate)
    binner = WOEBinner(class_weight=class_weight)
    model = make_pipeline(binner, LogisticRegression()) if piped else Scorecard(**binner.get_params())
    noisy, clean = (cross_val_score(model, table, y, cv=2, scoring="roc_auc").mean() for table in (X, X[["x"]]))
    assert noisy > clean - 0.005


def test_many_levels_that_tell_are_kept():
    effects = np.tile([-1.0, 1.0], 200)
    X, y = with_postcodes(effects)
    woe = WOEBinner().fit(X, y).transform(pd.DataFrame({"postcode": [f"p{code}" for code in range(400)], "x": 0}))
    assert np.corrcoef(woe[:, 0], effects)[0, 1] < -0.7


def test_light_levels_are_pooled_beside_those_that_earn_a_rate():
    light = [(f"p{code}", 8 - code % 3, 1 + code % 3) for code in range(40)]
    X, y = counted(("safe", 95, 5), ("risky", 40, 60), ("odd", 0, 9), *light)
    binner = WOEBinner(min_bin_size=0).fit(X, y)
    assert binner.table("x").n.tolist() == [100, 360, 100, 9]
    assert len(WOEBinner(min_bin_size=0).fit(*counted(*light[:19])).table("x")) == 3  # Few levels are never pooled.


def test_float32_holds_a_special_integer_as_it_can():
    X, y = counted((1, 30, 10), (99_999_999, 5, 5), dtype="float32")
    assert WOEBinner(special_values=[99_999_999], max_bins=1).fit(X, y).table("x").n.tolist() == [40, 10]


def test_float32_rows_just_past_a_cut_are_reported():
    X, y = counted((0.7, 30, 10), (0.8, 5, 5), (0.95, 1, 1), dtype="float32")
    with pytest.warns(UserWarning, match="give the cut as 0.800000011920929"):
        assert WOEBinner(cuts={"x": [0.8]}).fit(X, y).table("x").n.tolist() == [40, 12]
    assert WOEBinner(cuts={"x": [0.1, 0.7, 0.800000011920929]}).fit(X, y).table("x").n.tolist() == [0, 40, 10, 2]


def test_a_misspelt_special_level_is_reported():
    X, y = counted(("refused", 3, 3), ("given", 9, 1))
    with pytest.warns(UserWarning, match=r"lacks: 'Refused' \(it has 'refused'\)"):
        WOEBinner(special_values=["Refused", "unknown"]).fit(X, y)


def test_a_lone_good_row_is_mild_evidence_of_good():
    woe = WOEBinner().fit(*counted((1, 950, 50), (np.nan, 1, 0))).table("x").woe[1]
    assert 0 < woe < 0.2


@pytest.mark.parametrize("value", [np.nan, -1])
@pytest.mark.parametrize(("n", "part"), [(3, 0.1), (15, 0.5), (30, 1), (60, 1)])
def test_a_missing_or_special_bin_earns_its_woe(value, n, part):
    X, y = counted((1, 900, 100), (value, n // 3, 2 * n // 3))
    exact = log(n / 3 / (y == 0).sum() / (2 * n / 3 / y.sum()))
    assert WOEBinner(special_values=[-1]).fit(X, y).table("x").woe[1] == pytest.approx(part * exact)


def test_manual_cuts_are_kept_whatever_the_limits():
    binner = WOEBinner(cuts={"x": [0.1 + 0.2, 3, 4, 5.5]}, max_bins=2, min_bin_size=0.4).fit(*LOANS)
    table = binner.table("x")
    assert table.bin[:3].tolist() == ["x <= 0.30000000000000004", "0.30000000000000004 < x <= 3", "3 < x <= 4"]
    assert table.n.tolist() == [30, 85, 0, 0, 30, 5]
    assert table.woe[2] == 0


def test_a_special_value_on_a_cut_leaves_its_interval():
    table = WOEBinner(cuts={"x": [3]}, special_values={"x": [3, np.nan]}).fit(*LOANS).table("x")
    assert dict(zip(table.bin, table.n, strict=True)) == {"x <= 3": 75, "x > 3": 30, "x = 3": 40, "x is missing": 5}


def test_special_values_find_their_columns():
    X = pd.DataFrame(
        {
            "single": np.array([-99.9, 1, 2, 3], np.float32),
            "text": ["n/a", "a", "b", "c"],
            "flag": [False, True, True, False],
            "day": pd.to_datetime(["1900-01-01", "2020-01-01", "2020-02-01", "2020-03-01"]),
        }
    ).iloc[[0, 1, 2, 3] * 5]
    binner = WOEBinner(special_values=[-99.9, 0, "n/a", date(1900, 1, 1)], max_bins=1).fit(X, [0, 1] * 10)
    assert [binner.table(name).n.tolist() for name in X] == [[15, 5], [15, 5], [20], [15, 5]]
    assert binner.table("day").bin[1] == "day = 1900-01-01"


def test_manual_groups_and_a_special_level():
    X, y = counted(("a", 10, 5), ("b", 10, 1), ("c", 5, 5), ("d", 4, 4), ("?", 1, 2), (None, 3, 3))
    table = WOEBinner(cuts={"x": [["c", "a"], "b"]}, special_values={"x": "?"}).fit(X, y).table("x")
    assert table.bin.tolist() == ["x in {a, c}", "x = b", "x = d", "x = ?", "x is missing"]
    assert table.n.tolist() == [25, 11, 8, 3, 6]
    with pytest.warns(UserWarning, match=r"lacks: 'A' \(it has 'a'\)"):
        WOEBinner(cuts={"x": [["A", "b"]]}).fit(X, y)


def test_a_rare_special_level_is_taken_out_of_the_other_group():
    X, y = counted(("common", 50, 10), ("refused", 1, 2), *((f"id{i}", i % 2, 1 - i % 2) for i in range(100)))
    weights = np.append(0, np.ones(len(y) - 1))
    binner = WOEBinner(special_values={"x": ["refused"]}).fit(X, y, weights)
    table = binner.table("x")
    assert table.n.tolist() == [59, 100, 3]
    assert binner.transform(pd.DataFrame({"x": ["new"]}))[0, 0] == table.woe[1]


def test_thousands_of_levels():
    codes = np.arange(3000).repeat(6)
    X = pd.DataFrame({"x": [f"level {code}" for code in codes]})
    assert WOEBinner().fit(X, codes % 2).table("x").event_rate.tolist() == [0, 1]


def test_ordered_categories_stay_in_order():
    grades = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
    X, y = counted(("low", 30, 5), ("mid", 10, 20), ("high", 30, 5), ("top", 30, 5), dtype=grades)
    assert WOEBinner(monotonic=None).fit(X, y).table("x").bin.tolist() == ["x = low", "x = mid", "x >= high"]
    assert WOEBinner(cuts={"x": ["mid"]}).fit(X, y).table("x").bin.tolist() == ["x <= mid", "x >= high"]


def test_what_training_never_saw_is_neutral():
    binner = WOEBinner().fit(*counted(("rent", 10, 10), ("own", 30, 5)))
    new = pd.DataFrame({"x": ["Rent", None, "own"]})
    with pytest.warns(UserWarning, match=r"neutral WOE of 0: column 'x' has 'Rent' \(training had 'rent'\)"):
        assert binner.transform(new)[:, 0].tolist() == [0, 0, binner.table("x").woe[0]]


@pytest.mark.parametrize("kind", [WOEBinner, Scorecard])
def test_blank_constant_and_all_special_columns(kind):
    X = pd.DataFrame({"blank": np.nan, "none": None, "constant": 5, "special": [-1, -1, -2, -2] * 5, "word": "n/a"})
    model = kind(special_values=[-1, -2, "n/a"]).fit(X, [0, 1] * 10)
    assert model.summary().iv.tolist() == [0] * 5
    assert model.table("blank").bin.tolist() == ["blank is missing"]
    assert model.table("special").bin.tolist() == ["special = -2", "special = -1"]
    later = X.assign(blank="text", none=2.5, special=7)
    assert not (model.transform(later) if kind is WOEBinner else model.decision_function(later)).any()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column_transforms_as_its_table_says(kind):
    codes = np.arange(-1, len(KINDS[kind])).repeat(60)
    X, y = pd.DataFrame({NASTY_NAME: draw(KINDS[kind], codes)}), np.arange(len(codes)) % 6 <= codes % 4
    binner = WOEBinner(monotonic=None, categorical_features=[NASTY_NAME] if "codes" in kind else None).fit(X, y)
    table = binner.table(NASTY_NAME).set_index("bin")
    labels = binner.transform(X, output="bin")[:, 0]
    assert len(table) > 2
    assert pd.Series(y).groupby(labels).mean()[table.index].tolist() == table.event_rate.tolist()
    assert binner.transform(X)[:, 0].tolist() == table.woe[labels].tolist()


def test_set_output_keeps_names_and_index():
    X, y = LOANS
    X = pd.DataFrame({("a", 1): X.x, 7: -X.x}).set_axis(X.index + 100)
    binner = WOEBinner().set_output(transform="pandas").fit(X, y)
    before = X.copy()
    for output in ("woe", "bin"):
        result = binner.transform(X.iloc[:, ::-1].assign(extra=1), output=output)
        assert list(result) == [("a", 1), 7]
        assert result.index.equals(X.index)
        assert result[7].value_counts().sum() == len(X)
        assert set(result[7]) == set(binner.table(7)[output])
    assert binner.transform(X[:0]).shape == (0, 2)
    pd.testing.assert_frame_equal(X, before)


def test_polars_in_and_out_of_a_pipeline():
    pl = pytest.importorskip("polars")
    X, y = LOANS
    pipeline = make_pipeline(WOEBinner().set_output(transform="polars"), LogisticRegression()).fit(pl.from_pandas(X), y)
    assert pipeline[0].transform(pl.from_pandas(X))["x"].to_list() == WOEBinner().fit_transform(X, y)[:, 0].tolist()
    assert pipeline[0].transform(pl.from_pandas(X), output="bin")["x"][-1] == "x is missing"


def test_plot_draws_the_table_and_keeps_text_as_text():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    binner = WOEBinner().fit(*counted((r"$\oops$", 10, 10), ("own", 30, 5)))
    ax = binner.plot("x", figure.subplots())
    figure.draw_without_rendering()
    assert [bar.get_width() for bar in ax.patches] == binner.table("x").woe.tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x = own", r"x = $\oops$"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_bins": 0}, "max_bins must be"),
        ({"max_bins": 51}, "from 1 to 50"),
        ({"max_prebins": 1000}, "from 1 to 200"),
        ({"min_bin_size": 30}, "a share"),
        ({"monotonic": "up"}, "'ascending'"),
        ({"monotonic": {"X": "peak"}}, r"'X' \(it has 'x'\)"),
        ({"event": "bad"}, "one of the labels of y, 0, 1"),
        ({"cuts": [1, 2]}, "must be a dict"),
        ({"cuts": {"x": [2, 1]}}, "must ascend"),
        ({"cuts": {"x": [np.nan]}}, "cannot hold exactly"),
        ({"cuts": {"x": ["low"]}}, "cuts has 'low' for column 'x'"),
        ({"cuts": {"x": [[1, 2]]}}, "categorical_features"),
        ({"cuts": {"flag": [0.5, 2]}}, "one possible cut"),
        ({"cuts": {"id": [2.5]}}, "cannot hold exactly"),
        ({"cuts": {"text": [["a"], ["a", "b"]]}}, "two bins"),
        ({"cuts": {"text": [["a", None], ["b", np.nan]]}}, "missing values of column 'text' are given two bins"),
        ({"special_values": {"text": [-999]}}, "cannot hold -999"),
        ({"special_values": {"y": [1]}}, "columns that X lacks"),
        ({"special_values": range(17)}, "the limit is 16"),
        ({"class_weight": {0: 1, 1: 0}}, "one class"),
    ],
    ids=str,
)
def test_bad_parameters_are_refused_and_leave_the_fit(parameters, message):
    X, y = LOANS
    X = X.assign(text=["a", "b"] * 75, id=2**60 + X.index, flag=X.x > 2)
    binner = WOEBinner().fit(X, y)
    expected = binner.transform(X)
    with pytest.raises(ValueError, match=message):
        binner.set_params(**parameters).fit(X, y)
    np.testing.assert_array_equal(binner.transform(X), expected)


def test_bad_calls_are_refused():
    X, y = LOANS
    with pytest.raises(ValueError, match="3 classes"):
        WOEBinner().fit(X, X.index % 3)
    binner = WOEBinner().fit(X, y)
    with pytest.raises(ValueError, match=r"no column 'X ' \(it has 'x'\)"):
        binner.table("X ")
    with pytest.raises(ValueError, match="now holds 'many'"):
        binner.transform(pd.DataFrame({"x": ["many"]}))
