"""Sets up the kernel criterion that a name and a target call for."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from treejit.data.targets import Several, Target
from treejit.grow.kernels.criteria import mean
from treejit.grow.kernels.criteria.base import Criterion
from treejit.grow.kernels.criteria.classes import Entropy, Gini
from treejit.grow.kernels.criteria.median import MedianCriterion
from treejit.grow.kernels.criteria.several import SUMS, SeveralCriterion
from treejit.primitives.sorting import Sorter

MEAN_KINDS = {"squared_error": mean.SQUARED_ERROR, "poisson": mean.POISSON, "gini": mean.GINI, "entropy": mean.ENTROPY}

CriterionMaker = Callable[..., Criterion]  # Each thread needs a criterion of its own.


def criterion_maker(name: str, target: Target, is_whole: bool = True) -> CriterionMaker:
    """A part of a target may have no events, which the whole may not."""
    if name == "absolute_error":
        return partial(median_criterion, target.by_target(), target.weights)
    if target.several:
        return several_criterion_maker(name, target, target.several)
    n_classes = 0 if target.classes is None else len(target.classes)
    if n_classes not in (0, 2):
        return class_criterion_maker(name, target, target.weights is not None)
    weighted = target.weights is not None
    fields: dict[str, Any] = {"kind": MEAN_KINDS[name], "n_values": n_classes or 1, "weighted": weighted}
    if n_classes:
        fields["labels"] = target.values.astype(np.uint8)
    else:
        y = target.values.astype(np.float64, copy=False)
        fields["target"] = y
        if name == "poisson":
            if is_whole:
                check_counts(y, "criterion")
            fields["target_logs"] = xlogy(y, y)
    width = mean.SHORT_WIDTH if n_classes and not weighted else mean.FULL_WIDTH
    return partial(mean.MeanCriterion, width=width, **fields, **_weights(target))


def median_criterion(y: np.ndarray, weights: np.ndarray | None, **limits: Any) -> MedianCriterion:
    """`y` has a column for each target."""
    if weights is not None:
        limits |= {"weighted": True, "sample_weight": weights}
    return MedianCriterion(target=y, n_values=y.shape[1], sorter=Sorter(), **limits)


def several_criterion_maker(name: str, target: Target, several: Several) -> CriterionMaker:
    y = target.by_target()
    if name == "poisson":
        for column in y.T:
            check_counts(column, "criterion")
    return partial(
        SeveralCriterion,
        target=y,
        n_targets=y.shape[1],
        starts=several.starts,
        has_labels=target.has_labels,
        has_logs=name in ("poisson", "entropy"),
        n_values=several.starts[-1],
        width=SUMS + several.starts[-1],
        weighted=target.weights is not None,
        **_weights(target),
    )


def is_poisson(make_criterion: CriterionMaker) -> bool:
    return getattr(make_criterion(), "kind", None) == mean.POISSON


def class_criterion_maker(name: str, target: Target, weighted: bool) -> CriterionMaker:
    assert target.classes is not None
    n_classes = len(target.classes)
    fields = {"target": target.values, "n_values": n_classes, "width": n_classes + weighted, "weighted": weighted}
    if name == "gini":
        return partial(Gini, **fields, **_weights(target))
    return partial(Entropy, whole_logs=_whole_logs(), **fields, **_weights(target))


def _weights(target: Target) -> dict[str, np.ndarray]:
    return {} if target.weights is None else {"sample_weight": target.weights}


@cache
def _whole_logs() -> np.ndarray:
    whole = np.arange(2.0**14)
    return whole * np.log2(np.maximum(whole, 1))


def check_counts(y: np.ndarray, parameter: str) -> None:
    n_negative = np.count_nonzero(y < 0)
    if n_negative or not y.any():
        raise ValueError(
            f"{parameter}='poisson' needs a y that is never negative and has a positive sum, but y has "
            f"{n_negative:,} negative value(s) and sums to {y.sum():g}. Use {parameter}='squared_error'."
        )
