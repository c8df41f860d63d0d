"""Chooses a forest's leaf size where events are rare.

There, deep trees give each chance event a leaf of its own. Many new rows fall into those leaves, and so the forest
predicts too many events. But where the columns decide the events, small leaves are best. So small *pilot* forests try
ever larger leaves, for as long as their out-of-bag loss falls.
"""

import math
from dataclasses import replace

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.growth import Limits
from treejit.learners.forest.growth import ForestLearner, GrownForest, Sampling
from treejit.learners.forest.samples import out_of_bag_sums

RARE_CLASSES = 0.15  # Of the weight, outside the commonest class.
RARE_NUMBERS = 0.3  # Of the weight, on one side of the mean. The large values there are rarer still.
FEWEST_EVENTS = 20  # Fewer cannot tell two sizes apart.
GROWTH = 4  # From one size to the next.
DRIFT_PRICE = 0.1  # The share that the loss gains if the mean error is as large as the targets' mean deviation.
PATIENCE = 2  # Sizes in a row that are no better end the search. One alone often loses by chance.
LEAST_FALL = 0.001  # Of the loss. Larger leaves that gain less would blur weak signals for nothing.
# The precision of a pilot's loss goes by its events times the square of its trees.
PILOT_PRECISION = 200_000
FEWEST_TREES = 4
MOST_TREES = 16


def choose_leaf_size(
    features: Features,
    target: Target,
    n_threads: int,
    criterion: str,
    sampling: Sampling,
    max_bins: int,
    limits: Limits,
) -> int:
    """It does not depend on the forest's number of trees."""
    n_events = count_rare_events(target)
    if n_events < FEWEST_EVENTS:
        return 1
    n_trees = min(max(math.isqrt(int(PILOT_PRECISION / n_events)), FEWEST_TREES), MOST_TREES)
    pilot = replace(sampling, n_trees=n_trees, bootstrap=True)
    learner = ForestLearner(features, target, criterion, pilot, max_bins, n_threads)
    limits = replace(limits, level_penalty=pilot.level_penalty(features.n_rows, features.n_rows))

    truth = target.values[:, None]
    if target.classes is not None:
        truth = truth == np.arange(len(target.classes))
    weights = np.ones(features.n_rows) if target.weights is None else target.weights
    usual_n_out = pilot.out_of_bag_chances(weights)[:, None] * n_trees / 2

    def loss_at(size: int) -> float:
        forest = learner.grow_forest(replace(limits, min_samples_leaf=size), n_threads, keep_bags=True)
        even, odd = (summed_errors(forest, half, features, truth, n_threads) / usual_n_out for half in range(2))
        return endless_loss(even, odd, truth, weights)

    best_size = 1
    best_loss = loss_at(best_size)
    size = GROWTH
    while size <= min(best_size * GROWTH**PATIENCE, features.n_rows / 2):
        loss = loss_at(size)
        if loss < best_loss - LEAST_FALL * abs(best_loss):
            best_size = size
            best_loss = loss
        size *= GROWTH
    return best_size


def count_rare_events(target: Target) -> int:
    """Their rows, or 0 if they are not rare by weight. Of numbers, the events are those in a long tail."""
    if target.several:
        return 0
    if target.classes is None:
        codes = target.values > np.average(target.values, weights=target.weights)
        bound = RARE_NUMBERS
    else:
        codes = target.values
        bound = RARE_CLASSES
    weights = np.bincount(codes, target.weights)
    share = round(1 - weights.max() / weights.sum(), 9)  # Or the weights' unit would decide at the bound itself.
    return int(np.count_nonzero(codes != weights.argmax())) if share < bound else 0


def summed_errors(forest: GrownForest, half: int, features: Features, truth: np.ndarray, n_threads: int) -> np.ndarray:
    """By row: of every other tree, if it did not draw the row."""
    skipped = forest.bags.copy()
    skipped[half::2] = 0xFF
    sums, n_out = out_of_bag_sums(forest.ensemble, skipped, features, n_threads)
    return sums - n_out[:, None] * truth


def endless_loss(even: np.ndarray, odd: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The squared error that the forest would have with endless trees, from the errors of its even and odd ones.

    A few trees' own squared error would favour large leaves, whose trees differ less. So the two errors are multiplied,
    as their chance parts are independent. A wrong total, the *drift*, hardly shows in that, so it has a price."""
    shares = weights / weights.sum()
    squared_error = shares @ (even * odd).sum(axis=1)
    deviation = (shares @ np.abs(truth - shares @ truth)).sum()
    drift = np.abs(shares @ (even + odd) / 2).sum() / deviation
    return float(squared_error + DRIFT_PRICE * drift * abs(squared_error))
