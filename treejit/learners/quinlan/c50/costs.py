"""Misclassification costs. `costs[true, predicted]` is that of one row.

Trees grow on rows weighted by the mean cost of getting their class wrong, so their votes are tilted by those
weights. `payoffs` undoes the tilt and applies the whole matrix.
"""

from dataclasses import replace

import numpy as np

from treejit.data.observations import unit_of
from treejit.data.targets import Target
from treejit.predict.single import most_likely


def _stakes(costs: np.ndarray) -> np.ndarray:
    return costs.sum(axis=1) / (len(costs) - 1) if len(costs) > 1 else np.ones(1)


def tilted(target: Target, costs: np.ndarray | None) -> Target:
    """The total weight stays as it is, so that the unit of the costs plays no part."""
    if costs is None:
        return target
    weights = np.ones(len(target.values)) if target.weights is None else target.weights
    stakes = _stakes(costs)
    raised = weights * (stakes / stakes.max())[target.values]
    result = replace(target, weights=raised * (weights.sum() / raised.sum()))
    return replace(result, unit=unit_of(result))


def payoffs(costs: np.ndarray) -> np.ndarray:
    """`votes @ payoffs` is greatest for the class of least expected cost."""
    return -costs / _stakes(costs)[:, None]


def choices(votes: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    return most_likely(votes if costs is None else votes @ payoffs(costs))
