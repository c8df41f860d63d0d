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
from treejit.grow.extremes import event_share
from treejit.grow.growth import Limits
from treejit.learners.forest.growth import ForestLearner, GrownForest, Sampling
from treejit.predict.ensemble import EnsemblePredictor

RARE_CLASSES = 0.15  # Of the weight, outside the commonest class.
RARE_NUMBERS = 0.3  # Of the weight, on one side of the mean. The large values there are rarer still.
FEWEST_EVENTS = 20  # Fewer cannot tell two sizes apart.
GROWTH = 4  # From one size to the next.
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
    n_events = rare_share(target) * features.n_rows
    if n_events < FEWEST_EVENTS:
        return 1
    n_trees = min(max(math.isqrt(int(PILOT_PRECISION / n_events)), FEWEST_TREES), MOST_TREES)
    pilot = replace(sampling, n_trees=n_trees, bootstrap=True)
    learner = ForestLearner(features, target, criterion, pilot, max_bins, n_threads)
    limits = replace(limits, level_penalty=pilot.level_penalty(features.n_rows, features.n_rows))

    def loss_at(size: int) -> float:
        forest = learner.grow_forest(replace(limits, min_samples_leaf=size), n_threads, keep_bags=True)
        return endless_loss(forest, features, target, n_threads)

    size = 1
    loss = loss_at(size)
    while 2 * GROWTH * size <= features.n_rows:
        next_loss = loss_at(GROWTH * size)
        if next_loss >= loss - LEAST_FALL * abs(loss):
            break
        size *= GROWTH
        loss = next_loss
    return size


def rare_share(target: Target) -> float:
    """The events' share of the weight, or 0 if they are not rare. Of numbers, the events are those in a long tail."""
    if target.several:
        return 0.0
    if target.classes is not None:
        share = event_share(target)
        return share if share < RARE_CLASSES else 0.0
    is_high = target.values > np.average(target.values, weights=target.weights)
    high = float(np.average(is_high, weights=target.weights))
    share = min(high, 1 - high)
    return share if share < RARE_NUMBERS else 0.0


def endless_loss(forest: GrownForest, features: Features, target: Target, n_threads: int) -> float:
    """The out-of-bag squared error that the forest would have with endless trees, up to a factor that its bags fix.

    A few trees' own squared error would favour large leaves, whose trees differ less. So the errors of the even trees
    are multiplied by those of the odd ones, whose chance part is independent."""
    ensemble = forest.ensemble
    predictor = EnsemblePredictor(ensemble, features.schema, None, "")
    columns = features.columns(ensemble.nodes.features_used)
    truth = target.values[:, None]
    if target.classes is not None:
        truth = truth == np.arange(len(target.classes))
    errors = []
    for half in range(2):
        skipped = forest.bags.copy()
        skipped[half::2] = 0xFF
        n_out = np.unpackbits(~skipped, axis=1, count=features.n_rows, bitorder="little").sum(axis=0)
        errors.append(predictor.sums(columns, n_threads, skipped) - n_out[:, None] * truth)
    return float(np.average((errors[0] * errors[1]).sum(axis=1), weights=target.weights))
