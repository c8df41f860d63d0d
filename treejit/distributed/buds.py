"""Finishes small nodes. Their rows go from worker to worker, and the in-memory grower makes their subtrees."""

from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.cells import Counting
from treejit.distributed.table import CHANGED, SpreadTable
from treejit.distributed.tasks import batches, compute, dask_module, each
from treejit.kernels.growth.grower import DONE, grow, plant
from treejit.kernels.keys import KEY
from treejit.kernels.runtime.threads import CELLS_PER_TASK
from treejit.tree.flat import offsets

BYTES_GATHERED = 32 * 2**20  # The most rows that one task takes. Growing on them needs a few times as much.
INHERITED = ("branch", "depth", "bottleneck", "centre", "lower", "upper", "seed")

Results = tuple[np.ndarray, ...]  # A grower's nodes, values and routes.


@dataclass
class Bud:
    node: int
    n_rows: int
    frame: np.ndarray


@dataclass
class OrderedFeatures(Features):
    """Some rows of a table, whose columns win ties as they do in the whole."""

    order: np.ndarray

    def tie_order(self, n_threads: int) -> np.ndarray:
        return self.order


def row_bytes(table: SpreadTable) -> int:
    return 8 * (len(table.schema.columns) + 3)


def finish_buds(
    table: SpreadTable, blocks: list[Any], counting: Counting, rules: Any, buds: list[Bud], *top: np.ndarray
) -> Results:
    """The top of the tree with each bud replaced by its subtree. One wave of buds at a time fits in memory."""
    costs = [bud.n_rows * row_bytes(table) for bud in buds]
    groups = list(batches(costs, min(BYTES_GATHERED, sum(costs) / len(blocks))))
    whole = table.schema, table.sample.order, table.classes
    pick, grown = dask_module().delayed(getitem, pure=False), [top]
    for wave in batches([sum(costs[group]) for group in groups], table.memory / 2):
        asked = [buds[group] for group in groups[wave]]
        dealt = each(_deal, (counting, [[bud.node for bud in group] for group in asked]), blocks)
        pieces = [[pick(own, place) for own in dealt] for place in range(len(asked))]
        grown += compute(each(_finish, (whole, rules, asked), range(len(asked)), pieces))
    firsts = offsets(np.array([len(part[0]) for part in grown]))
    nodes, values, routes = map(np.concatenate, zip(*grown, strict=True))
    parent = nodes["parent"] + firsts[:-1].repeat(np.diff(firsts))
    parent = np.where(nodes["parent"] < 0, _mark(nodes["parent"]), parent)
    is_kept = np.ones(len(nodes), bool)
    is_kept[[bud.node for bud in buds]] = False
    nodes["parent"] = np.where(parent < 0, parent, is_kept.cumsum()[parent] - 1)
    return nodes[is_kept], values.reshape(len(nodes), -1)[is_kept].ravel(), routes


def _mark(parent: Any) -> Any:
    """Tells a parent in the top of the tree from one in a subtree, and back. A root's stays -1."""
    return -2 - parent


def _deal(common: tuple[Counting, list[list[int]]], block: Block) -> list[tuple[np.ndarray, ...]]:
    counting, groups = common
    with counting.open(block, [node for group in groups for node in group]) as (tally, by_node):
        target, members = tally.target, iter([rows.copy() for rows in by_node])
    pieces: list[tuple[np.ndarray, ...]] = []
    for group in groups:
        by_bud = [next(members) for _ in group]
        rows = np.concatenate(by_bud)
        weights = np.empty(0) if target.weights is None else target.weights[rows]
        owners = np.arange(len(group)).repeat(list(map(len, by_bud)))
        pieces.append((owners, block.keys(rows), target.values[rows], weights))
    return pieces


def _finish(common: tuple[Any, Any, list[list[Bud]]], place: int, pieces: list[Any]) -> Results:
    (schema, order, classes), (make_learner, limits, n_rows, weight, bottlenecks), groups = common
    owners, keys, y, weights = (np.concatenate(part, axis=-1) for part in zip(*pieces, strict=True))
    features = OrderedFeatures(schema, [(column, KEY) for column in keys], len(y), order)
    learner = make_learner(features, Target(y, weights if len(weights) else None, classes))
    grower = learner.make_growers(limits, n_rows, weight, 1)[0]
    grower.bottlenecks.resize(len(bottlenecks))[:] = bottlenecks
    by_bud = np.split(np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(groups[place])).cumsum())
    for bud, rows in zip(groups[place], by_bud, strict=False):
        if len(rows) != bud.n_rows:
            raise ValueError(CHANGED)
        plant(grower, rows, len(rows))
        frame = grower.frames.span()
        frame["parent"] = _mark(bud.frame["parent"])
        for name in INHERITED:
            frame[name] = bud.frame[name]
        while grow(grower, CELLS_PER_TASK) != DONE:
            pass
    return grower.nodes.span().copy(), grower.values.span().copy(), grower.routes.span().copy()
