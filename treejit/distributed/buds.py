"""Finishes small nodes. Their rows go from worker to worker, and the in-memory grower makes their subtrees."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.cells import Counting
from treejit.distributed.table import BLOCKS_PER_THREAD, CHANGED, SpreadTable
from treejit.distributed.tasks import Parcel, batches, compute, dask_module, each
from treejit.grow.growth import Learner, Limits
from treejit.grow.kernels.grower import DONE, grow, plant
from treejit.grow.kernels.records import NONE
from treejit.primitives.keys import KEY
from treejit.primitives.topology import weakest_links
from treejit.runtime.threads import VALUES_PER_TASK
from treejit.tree.flat import offsets

BYTES_GATHERED = 32 * 2**20  # The most rows that one task takes.
GROWING_FACTOR = 16  # A tree with a leaf for each row needs about this many times the rows' bytes while it grows.
INHERITED = ("branch", "depth", "bottleneck", "centre", "lower", "upper", "seed")
LEAF_RECORD = {"n_children": 0, "column": NONE, "gain": 0.0, "low": 0, "high": 0, "missing": NONE, "n_levels": 0}


class Records(NamedTuple):
    """What a grower leaves."""

    nodes: np.ndarray
    values: np.ndarray
    routes: np.ndarray


@dataclass
class Bud:
    node: int
    n_rows: int
    frame: np.ndarray


class Piece(NamedTuple):
    """One block's rows in a group of buds."""

    owners: np.ndarray  # The place of each row's bud in the group.
    keys: np.ndarray
    y: np.ndarray
    weights: np.ndarray  # Empty if there are none.


@dataclass(frozen=True)
class Whole:
    """What a worker must know of the table and the tree, to grow a subtree as the grower of the whole would."""

    schema: Schema
    order: np.ndarray
    classes: np.ndarray | None
    n_rows: int
    weight: float
    make_learner: Callable[[Features, Target], Learner]
    limits: Limits
    leaf_price: float  # The gain that a leaf must bring to outlast pruning.
    bottlenecks: np.ndarray


@dataclass
class OrderedFeatures(Features):
    """Some rows of a table, whose columns win ties as they do in the whole."""

    order: np.ndarray

    def tie_order(self, n_threads: int) -> np.ndarray:
        return self.order


def row_bytes(table: SpreadTable) -> int:
    return 8 * (len(table.schema.columns) + 3)


def most_gathered(table: SpreadTable) -> float:
    return min([BYTES_GATHERED, *(own.memory_for_rows / own.n_threads / GROWING_FACTOR for own in table.workers)])


def finish_buds(
    table: SpreadTable, blocks: list[Any], counting: Counting, whole: Whole, buds: list[Bud]
) -> list[Records]:
    """Their subtrees. A task takes a group of buds, and one wave of groups at a time fits in memory."""
    costs = [bud.n_rows * row_bytes(table) for bud in buds]
    n_tasks = min(len(blocks), BLOCKS_PER_THREAD * table.n_threads)  # Each one costs another for every block.
    groups = list(batches(costs, min(most_gathered(table), sum(costs) / n_tasks)))
    pick = dask_module().delayed(getitem, pure=False)
    grown = []
    for wave in batches([sum(costs[group]) for group in groups], table.memory / 2):
        asked = [buds[group] for group in groups[wave]]
        dealt = each(_deal, blocks, counting=counting, groups=[[bud.node for bud in group] for group in asked])
        pieces = [[pick(own, place) for own in dealt] for place in range(len(asked))]
        grown += compute(each(_finish, map(Parcel, asked), pieces, whole=whole))
    return grown


def grafted(top: Records, buds: list[Bud], subtrees: list[Records]) -> Records:
    """The top of the tree, with each bud replaced by its subtree."""
    firsts = offsets(np.array([len(part.nodes) for part in (top, *subtrees)]))
    nodes, values, routes = map(np.concatenate, zip(top, *subtrees, strict=True))
    parent = nodes["parent"] + firsts[:-1].repeat(np.diff(firsts))
    parent = np.where(nodes["parent"] < 0, _mark(nodes["parent"]), parent)
    is_kept = np.ones(len(nodes), bool)
    is_kept[[bud.node for bud in buds]] = False
    nodes["parent"] = np.where(parent < 0, parent, is_kept.cumsum()[parent] - 1)
    return Records(nodes[is_kept], values.reshape(len(nodes), -1)[is_kept].ravel(), routes)


def _mark(parent: Any) -> Any:
    """Tells a parent in the top of the tree from one in a subtree, and back. A root's stays -1."""
    return -2 - parent


def _deal(block: Block, counting: Counting, groups: list[list[int]]) -> list[Piece]:
    with counting.open(block, [node for group in groups for node in group]) as (tally, by_node):
        target = tally.target
        members = iter([rows.copy() for rows in by_node])
    pieces = []
    for group in groups:
        by_bud = [next(members) for _ in group]
        rows = np.concatenate(by_bud)
        weights = np.empty(0) if target.weights is None else target.weights[rows]
        owners = np.arange(len(group)).repeat(list(map(len, by_bud)))
        pieces.append(Piece(owners, block.keys(rows), target.values[rows], weights))
    return pieces


def _finish(group: Parcel, pieces: list[Piece], whole: Whole) -> Records:
    buds: list[Bud] = group.content
    owners, keys, y, weights = (np.concatenate(part, axis=-1) for part in zip(*pieces, strict=True))
    features = OrderedFeatures(whole.schema, [(column, KEY) for column in keys], len(y), whole.order)
    learner = whole.make_learner(features, Target(y, weights if len(weights) else None, whole.classes))
    grower: Any = learner.make_growers(whole.limits, whole.n_rows, whole.weight, 1)[0]
    grower.bottlenecks.resize(len(whole.bottlenecks))[:] = whole.bottlenecks
    by_bud = np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(buds)).cumsum()[:-1])
    for bud, rows in zip(buds, by_bud, strict=True):
        if len(rows) != bud.n_rows:
            raise ValueError(CHANGED)
        plant(grower, rows, len(rows))
        frame = grower.frames.span()
        frame["parent"] = _mark(bud.frame["parent"])
        for name in INHERITED:
            frame[name] = bud.frame[name]
        while grow(grower, VALUES_PER_TASK) != DONE:
            pass
    records = Records(grower.nodes.span().copy(), grower.values.span().copy(), grower.routes.span().copy())
    return _pruned(records, whole.leaf_price) if whole.leaf_price else records


def _pruned(subtrees: Records, leaf_price: float) -> Records:
    """Without the splits that do not pay. That depends only on what is below a split, so it can be done here."""
    nodes, values, routes = subtrees
    parent = nodes["parent"]
    # They are pruned as one tree, under a root that always pays.
    above = np.append(-1, parent.clip(-1) + 1)
    gain = np.append(np.inf, nodes["gain"])
    n_added = np.append(1.0, nodes["n_children"] > 0)
    price = np.empty(len(above))
    weakest_links(above, gain, n_added, price, np.full(3 * len(above), -1))
    pays = price >= leaf_price
    is_kept = pays[above[1:]]
    is_split = pays[1:]
    routes = routes[is_split.repeat(nodes["n_levels"])]
    for name, blank in LEAF_RECORD.items():
        nodes[name][~is_split] = blank
    nodes["parent"] = np.where(parent < 0, parent, is_kept.cumsum()[parent.clip(0)] - 1)
    return Records(nodes[is_kept], values.reshape(len(nodes), -1)[is_kept].ravel(), routes)
