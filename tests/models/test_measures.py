"""The public measures, against calculations by hand."""

from math import log2

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.textbook import HOUSES, PLAY, PRICES, WEATHER

OUTLOOK = WEATHER["outlook"]


def bits(*counts):
    return -sum(count / sum(counts) * log2(count / sum(counts)) for count in counts)


def test_impurities():
    assert treejit.entropy(PLAY) == pytest.approx(bits(9, 5)) == pytest.approx(0.940, abs=5e-4)
    assert treejit.gini(PLAY) == pytest.approx(2 * 9 * 5 / 14**2)
    assert treejit.entropy(list("abcd")) == pytest.approx(2)
    assert treejit.entropy(["a", "a"]) == treejit.gini(["a", "a"]) == 0


@pytest.mark.parametrize(
    ("name", "gain", "intrinsic", "ratio", "index"),
    [
        ("outlook", 0.247, 1.577, 0.156, 0.343),
        ("temperature", 0.029, 1.557, 0.019, 0.440),
        ("humidity", 0.152, 1.0, 0.152, 0.367),
        ("windy", 0.048, 0.985, 0.049, 0.429),
    ],
)
def test_weather(name, gain, intrinsic, ratio, index):
    x = WEATHER[name]
    measures = [treejit.information_gain(x, PLAY), treejit.intrinsic_value(x)]
    measures += [treejit.gain_ratio(x, PLAY), treejit.gini_index(x, PLAY)]
    assert measures == pytest.approx([gain, intrinsic, ratio, index], abs=5e-4)


def test_variance_reduction_weights_each_side_by_its_size():
    assert treejit.variance_reduction(HOUSES["area"], PRICES, threshold=80) == pytest.approx(
        4 / 6 * 2 / 6 * (235 - 170) ** 2
    )
    assert treejit.variance_reduction(HOUSES["area"], PRICES, threshold=70) == pytest.approx((220 - 490 / 3) ** 2 / 4)
    assert treejit.variance_reduction(HOUSES["area"], PRICES + 1e9) == pytest.approx(PRICES.var(ddof=0))


def test_missing_values_are_a_branch_or_a_discount():
    x = OUTLOOK.mask(OUTLOOK.index == 11)  # An overcast day of play, as in Quinlan's example.
    assert treejit.information_gain(x, PLAY) == pytest.approx(bits(9, 5) - 10 / 14 * bits(2, 3))
    discounted = 13 / 14 * (bits(8, 5) - 10 / 13 * bits(2, 3))
    assert (
        treejit.information_gain(x, PLAY, missing="discount")
        == pytest.approx(discounted)
        == pytest.approx(0.199, abs=5e-4)
    )
    assert treejit.gain_ratio(x, PLAY, missing="discount") == pytest.approx(discounted / bits(5, 3, 5, 1))
    assert treejit.intrinsic_value([1, 2, np.nan, 4], threshold=2) == pytest.approx(1.5)


@pytest.mark.parametrize("missing", ["branch", "discount"])
@pytest.mark.parametrize("x", [["a"] * 14, [None] * 14])
def test_a_single_branch_gains_nothing(x, missing):
    assert treejit.information_gain(x, PLAY, missing=missing) == treejit.gain_ratio(x, PLAY, missing=missing) == 0


@pytest.mark.parametrize(
    "measure", [treejit.information_gain, treejit.gain_ratio, treejit.gini_index, treejit.variance_reduction]
)
def test_weights_equal_copies(measure):
    y, weights = (PLAY == "yes").to_numpy(int), np.arange(14) % 4
    assert measure(OUTLOOK, y, sample_weight=weights) == pytest.approx(
        measure(OUTLOOK.repeat(weights), y.repeat(weights))
    )


def test_thresholds_on_times_and_ordered_levels():
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"]))
    sizes = pd.Series(pd.Categorical(["S", "M", "L", "L"], ["S", "M", "L"], ordered=True))
    assert treejit.information_gain(days, list("aabb"), threshold=days[1]) == pytest.approx(1)
    assert treejit.information_gain(sizes, list("aabb"), threshold="M") == pytest.approx(1)


def test_bad_input():
    with pytest.raises(ValueError, match="missing must be"):
        treejit.information_gain(OUTLOOK, PLAY, missing="drop")
    with pytest.raises(ValueError, match="13"):
        treejit.information_gain(OUTLOOK, PLAY[:13])
    with pytest.raises(ValueError, match="order"):
        treejit.information_gain(OUTLOOK, PLAY[::-1])
    with pytest.raises(TypeError, match="threshold"):
        treejit.information_gain(OUTLOOK, PLAY, threshold=3)
    with pytest.raises(ValueError, match="threshold"):
        treejit.information_gain(HOUSES["area"], PRICES > 170, threshold=np.nan)
    with pytest.raises(TypeError, match="one column"):
        treejit.information_gain(WEATHER, PLAY)
