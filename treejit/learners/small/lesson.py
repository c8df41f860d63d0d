"""The rows that a search sees: their labels as cells, and their values as a few bins a column."""

from dataclasses import dataclass

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.cart import CartLearner
from treejit.grow.edges import quantile_bins
from treejit.grow.growth import Layout, Limits
from treejit.learners.small.kernels.scanner import CHUNK, COUNT, MASK_BITS, SQUARES, SUMS, WEIGHT, Scanner
from treejit.primitives.binning import empty_bins, fill_words, finish_bins
from treejit.primitives.keys import CODE, LARGEST, MISSING_CODE, Columns

QUANTILE_BINS = 24
MOST_EDGES = MASK_BITS - 2  # One bin lies above the last edge, and one holds the missing values.
LEVEL_BINS = 32  # For a column with more levels than a mask has bits.
PRIOR_ROWS = 10  # A level's mean label is pulled toward the mean of all, as if by this many more rows.
GRID = 2.0**-24  # Sums of its multiples are exact up to 2**29.


@dataclass
class Lesson:
    features: Features
    labels: np.ndarray  # (rows, components)
    weights: np.ndarray
    counts: np.ndarray  # The training rows that each stands for; 0 for a synthetic one.


class BinnedLesson:
    def __init__(self, lesson: Lesson, order: np.ndarray, limits: Limits) -> None:
        self.order = order  # The feature of each column.
        cells = _cells(lesson)
        first = Target(cells[:, SUMS] / cells[:, WEIGHT], np.ascontiguousarray(cells[:, WEIGHT]))
        layout = Layout(lesson.features, first, order)
        self.edges = _edges(layout, limits)  # By ordered column.
        self.level_bins: dict[int, np.ndarray] = {}  # By other column: each level's bin.
        stored = list(layout.columns.stored)
        levels_per_bin = np.zeros(len(order))
        bins = empty_bins(len(order))
        for column, n_levels in enumerate(layout.n_levels.tolist()):
            if n_levels:
                codes = stored[column][0]
                groups = _level_groups(codes, n_levels, cells)
                stored[column] = np.append(groups, MISSING_CODE).astype(np.int32)[codes], CODE
                self.level_bins[column] = groups + 1
                levels_per_bin[column] = n_levels / (groups.max() + 1)
                edges = np.arange(groups.max())
            else:
                edges = self.edges[column]
            bins.edges[column, 1 : 1 + len(edges)] = edges
            bins.n_bins[column] = len(edges) + 2
        finish_bins(bins)
        fill_words(bins, Columns.of(stored, len(cells)), 1, 1)
        width = cells.shape[1]
        self.scanner = Scanner(
            bins=bins,
            cells=cells,
            width=width,
            n_fields=SUMS + lesson.labels.shape[1],
            n_columns=len(order),
            histogram_size=int(bins.offsets[-1]) * width,
            levels_per_bin=levels_per_bin,
            directions=layout.in_order(limits.directions),
            level_penalty=limits.level_penalty,
            min_leaf=limits.min_samples_leaf,
            order=np.empty(MASK_BITS + 1, np.int64),
            keys=np.empty(MASK_BITS),
            scores=np.empty(MASK_BITS),
            running=np.empty(width),
            spare=np.empty(len(cells), np.int32),
        )


def _cells(lesson: Lesson) -> np.ndarray:
    """Each row's cell, for weights of mean 1 and labels of mean 0 and variance 1."""
    weights = np.maximum(_on_grid(lesson.weights / lesson.weights.mean()), GRID)
    labels = lesson.labels - lesson.labels[0]  # Equal labels become exactly 0.
    labels = labels - np.average(labels, axis=0, weights=weights)
    labels /= np.sqrt(np.average(np.square(labels).sum(axis=1), weights=weights)) or 1
    n_fields = SUMS + labels.shape[1]
    cells = np.zeros((len(labels), -(-n_fields // CHUNK) * CHUNK))
    cells[:, COUNT] = lesson.counts
    cells[:, WEIGHT] = weights
    cells[:, SQUARES] = weights * np.square(labels).sum(axis=1)
    cells[:, SUMS:n_fields] = weights[:, None] * labels
    return _on_grid(cells)


def _on_grid(values: np.ndarray) -> np.ndarray:
    return np.rint(values / GRID) * GRID


def _edges(layout: Layout, limits: Limits) -> dict[int, np.ndarray]:
    """Quantiles, and the exact cuts of a greedy tree, which finds the steps and tails that quantiles miss."""
    quantiles = quantile_bins(layout, QUANTILE_BINS, 1)
    learner = CartLearner(layout.features, layout.target, "squared_error", 1)
    size = Limits(
        max_leaf_nodes=2 * (limits.max_leaf_nodes or 1), min_samples_leaf=limits.min_samples_leaf, level_penalty=1.0
    )
    greedy = learner.grow(size, 1)
    edges = {}
    for column in np.flatnonzero(layout.n_levels == 0).tolist():
        even = quantiles.edges[column, 1 : quantiles.n_bins[column] - 1]
        cuts = greedy.cut[(greedy.feature == layout.order[column]) & (greedy.cut != LARGEST)]
        edges[column] = np.union1d(even, cuts[: MOST_EDGES - len(even)])
    return edges


def _level_groups(codes: np.ndarray, n_levels: int, cells: np.ndarray) -> np.ndarray:
    """Each level's group, from 0. Where there are too many levels, those with similar labels share one."""
    if n_levels < MASK_BITS:
        return np.arange(n_levels)
    weights = np.bincount(codes + 1, cells[:, WEIGHT], n_levels + 1)[1:]
    means = np.bincount(codes + 1, cells[:, SUMS], n_levels + 1)[1:] / (weights + PRIOR_ROWS)
    rising = np.argsort(means, kind="stable")
    middles = np.empty(n_levels)
    middles[rising] = weights[rising].cumsum() - weights[rising] / 2
    # Half of the edges divide the rows evenly, and half the range of the means, so that no group spans a wide gap.
    by_rows = np.floor(middles / (weights.sum() + 1) * (LEVEL_BINS // 2))
    by_mean = np.floor((means - means.min()) / (np.ptp(means) or 1) * (LEVEL_BINS // 2))
    return np.unique(by_rows + by_mean, return_inverse=True)[1]
