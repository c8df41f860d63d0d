"""SHAP values of an ensemble, which may be of one tree: prepares the plans once, and feeds them blocks of rows."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from treejit.data.offsets import without_offsets
from treejit.data.schema import Schema
from treejit.predict.kernels.shap import STOP, SUMS, Nodes, ShapPlan, add_tree, attribute
from treejit.predict.kernels.walk import Walker
from treejit.predict.single import walker_fields
from treejit.primitives.keys import Columns
from treejit.runtime.threads import run_ranges
from treejit.runtime.vectors import LANES
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

BLOCK_LANES = 128
LANES_PER_VALUE = 3  # This many lanes pass a split in about the time that other kernels take for a value of a table.
SCRATCH_WORDS = 2**18  # Very deep trees, and those with many columns or classes, take fewer lanes to stay within this.
PLAN_VALUES = 2**17  # A plan takes trees up to about this many node values: it stays in cache, and its calls are short.


class Explainer:
    def __init__(self, ensemble: Ensemble, schema: Schema, stops: bool = False, blends: bool = False) -> None:
        """`stops` and `blends` are the ways of `MultiwayPredictor`."""
        self.schema = schema
        self.stops = stops
        self.blends = blends
        self.features = ensemble.nodes.features_used
        self.features_read = ensemble.features_read
        self.offset = ensemble.offset
        self.n_outputs = len(ensemble.base)
        value = ensemble.nodes.value
        # What raises one of two probabilities lowers the other as much, so only the second is worked out.
        self.mirrored = value.shape[1] == 2 and bool(np.abs(value.sum(axis=1) - 1).max() < 1e-14)
        self.places = self.features * self.n_outputs + self.mirrored
        self.n_codes = int(ensemble.nodes.level_code.max(initial=-1)) + 1
        means = np.zeros(self.n_outputs)
        firsts = np.unique(ensemble.starts[:-1] * value.shape[1] // PLAN_VALUES, return_index=True)[1]
        plans = [self._plan(ensemble, range(*ends), means) for ends in pairwise([*firsts, len(ensemble)])]
        self.plans = [plan for plan in plans if len(plan.splits)]
        if self.mirrored:
            means = np.array([len(ensemble) - means[0], means[0]])
        self.expected = ensemble.base + ensemble.scale * means

    def values(self, columns: Columns, n_threads: int) -> np.ndarray:
        """(rows, features, outputs). `columns` holds `features_read`.

        Rows sum to the raw prediction less `expected`."""
        out = np.zeros((columns.n_rows, len(self.schema.columns), self.n_outputs))
        if not columns.n_rows:
            return out
        columns, added = without_offsets(columns, self.schema, self.offset)
        if added is not None:
            out[:, self.offset] = added[:, None]
        for plan in self.plans:
            steps = len(plan.splits) * plan.width + columns.n_columns * plan.n_outputs
            cost = 1 + steps * len(plan.points) // LANES_PER_VALUE
            run_ranges(partial(self._add_rows, plan, columns, out), columns.n_rows, cost, n_threads)
        if self.mirrored:
            flat = out.reshape(-1)
            np.subtract(0.0, flat[1::2], out=flat[::2])
        return out

    def _add_rows(self, plan: ShapPlan, columns: Columns, out: np.ndarray, start: int, stop: int) -> None:
        per_lane = columns.n_columns * (1 + plan.n_outputs) + plan.n_frames * (SUMS + 2 * plan.width)
        block = min(BLOCK_LANES, max(1, SCRATCH_WORDS // per_lane // LANES) * LANES)
        scratch = np.empty(per_lane * block + plan.n_frames + LANES, np.int64)
        aligned = scratch[-scratch.ctypes.data // 8 % LANES :]  # So that no vector straddles two cache lines.
        attribute(plan, columns, start, stop, block, aligned, np.zeros(self.n_codes + 1, np.int64), out)

    def _plan(self, ensemble: Ensemble, members: range, means: np.ndarray) -> ShapPlan:
        """The plan of these trees. Adds their means to `means`."""
        trees = ensemble.trees(members.start, members.stop)
        values = np.ascontiguousarray(trees.value[:, 1:] if self.mirrored else trees.value)
        width = values.shape[1]
        nodes = Nodes(n_children=trees.n_children, shares=shares(trees), values=values)
        plan = ShapPlan(
            walker=self._walker(trees), width=width, n_outputs=self.n_outputs - self.mirrored, places=self.places
        )
        latest = np.zeros(len(self.features), np.int64)
        most_depths = trees.tree_sizes.max()
        path = np.empty(2 * most_depths, np.int64)
        reach = np.empty(most_depths)
        for member, root in zip(members, trees.roots.tolist(), strict=True):
            add_tree(plan, nodes, root, member * width % plan.n_outputs, latest, path, reach, means)
        points, weights = quadrature(plan.most_columns)
        plan.points = points
        plan.weights = ensemble.scale * weights / (points * (1 - points))
        return plan

    def _walker(self, trees: Tree) -> Walker:
        walker = Walker(**walker_fields(trees, self.schema, self.features))
        if self.blends:
            walker.missing = trees.missing  # NO_BRANCH is the kernel's BLEND.
        if self.stops:
            walker.default = np.full_like(trees.default, STOP)
        return walker


def shares(trees: Tree) -> np.ndarray:
    """Each node's part of its parent's weight. The children of a node that no training row reached share alike."""
    is_child = trees.parent >= 0
    parent = trees.parent[is_child]
    total = trees.over_children(trees.weight)[parent]
    shares = np.ones(trees.node_count)
    shares[is_child] = np.divide(trees.weight[is_child], total, out=1 / trees.n_children[parent], where=total > 0)
    return shares


def quadrature(n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points on [0, 1] and their weights, for paths with up to this many different columns.

    Half as many points as columns are exact. The integrand's Bernstein coefficients are differences between
    predictions, so n points err by about exp(-2 n² / columns) of their range, and very long paths need fewer.
    """
    n_points = max(1, math.ceil(min(n_columns / 2, 4.5 * math.sqrt(n_columns))))
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
