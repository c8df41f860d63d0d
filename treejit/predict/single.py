"""Prediction for one tree: prepares the walker once, and feeds it blocks of rows."""

import math
import struct
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn, NumberColumn
from treejit.data.schema import Schema
from treejit.predict.kernels.walk import (
    BY_LEVEL,
    CHILD_SHIFT,
    FIRST_ROUTE,
    FLAG_BITS,
    MISSING_RIGHT,
    MultiwayWalker,
    RoutedWalker,
    Walker,
    walk,
    walk_one,
)
from treejit.primitives.keys import LARGEST, Columns
from treejit.runtime.threads import run_ranges
from treejit.tree.flat import Tree, offsets, spans

BLOCK_ROWS = 256
PADDING = 8  # Words between a block's columns, so that they do not compete for the same cache sets.
SURE_SHARE = 0.3  # Of the training rows. Below this, it pays to drop the rows that have arrived.
MOST_ROUTES = 2**24  # Bytes of tables by level. A larger tree searches each split's list of levels instead.
FIGURES_AT_A_TIME = 2**20  # Rows times classes.
TIED = 1e-9  # Probabilities closer than this are equal, and the earlier class wins.


def walker_fields(tree: Tree, schema: Schema, features: np.ndarray) -> dict[str, Any]:
    """A walker's fields, for tables that hold these features in this order."""
    slots = np.zeros(len(schema.columns) + 1, np.int64)
    slots[features] = np.arange(len(features))
    by_level = np.array([isinstance(column, CategoryColumn) for column in schema.columns] + [False])
    is_split = tree.n_children > 0
    steps = np.empty((tree.node_count, 2), np.int64)
    steps[:, 0] = np.where(is_split, tree.cut, LARGEST)
    first_child = np.where(is_split, tree.first_child, np.arange(tree.node_count))
    flags = np.where(by_level[tree.feature], BY_LEVEL, tree.missing_branch * MISSING_RIGHT)
    steps[:, 1] = first_child << CHILD_SHIFT | slots[tree.feature] << FLAG_BITS | flags
    depths = {}
    if len(tree.roots) == 1:  # An ensemble asks only for branches.
        reach = np.add.reduceat(tree.weight, tree.depth_starts[:-1])
        depths = {"depth": tree.max_depth, "sure_depth": np.count_nonzero(reach[1:] > SURE_SHARE * reach[0])}
    return depths | {"steps": steps} | branch_fields(tree)


def branch_fields(tree: Tree) -> dict[str, Any]:
    """Those that a walker needs to tell a level's branch."""
    return {
        "missing": tree.missing_branch,
        "default": tree.default,
        "level_start": tree.level_start,
        "level_code": tree.level_code,
        "level_branch": tree.level_branch,
    }


def fastest_walker(tree: Tree, schema: Schema, fields: dict[str, Any]) -> Walker:
    n_codes = [
        len(c.levels) + c.has_other + FIRST_ROUTE if isinstance(c, CategoryColumn) else 0 for c in schema.columns
    ]
    sizes = np.array([*n_codes, 0])[tree.feature]
    if not 0 < sizes.sum() <= MOST_ROUTES or tree.n_children.max() > 256:
        return Walker(**fields, has_only_cuts=not sizes.any())
    starts = np.where(sizes > 0, 1 + offsets(sizes)[:-1], 0)
    routes = np.append(np.uint8(0), tree.default.astype(np.uint8).repeat(sizes))
    routes[starts] = tree.missing_branch * (sizes > 0)
    routes[starts.repeat(tree.n_levels) + FIRST_ROUTE + tree.level_code] = tree.level_branch
    ordered = (sizes > 0) & (tree.n_levels == 0)
    first = starts[ordered] + FIRST_ROUTE
    count = sizes[ordered] - FIRST_ROUTE
    places = spans(first, count)
    routes[places] = places - first.repeat(count) > tree.cut[ordered].repeat(count)
    return RoutedWalker(**fields, route_start=starts, routes=routes)


def look_up(walker_for_thread: Callable[[], Walker], columns: Columns, table: np.ndarray, n_threads: int) -> np.ndarray:
    """The row of `table` at each row's leaf."""
    if table.itemsize != 8 or table.dtype.kind not in "if":
        return table.take(look_up(walker_for_thread, columns, np.arange(len(table)), n_threads), axis=0)
    n_rows = columns.n_rows
    n_columns = columns.n_columns
    out = np.empty((n_rows, *table.shape[1:]), table.dtype)
    block = min(BLOCK_ROWS, max(n_rows, 1))

    def walk_range(start: int, stop: int) -> None:
        scratch = np.empty((n_columns + 3) * (block + PADDING), np.int64)
        walk(walker_for_thread(), columns, start, stop, block, scratch, table.view(np.int64), out.view(np.int64))

    run_ranges(walk_range, n_rows, n_columns + 2 * walker_for_thread().sure_depth + 1, n_threads)
    return out


def leaves_of(tree: Tree, schema: Schema, features: np.ndarray, columns: Columns, n_threads: int) -> np.ndarray:
    """The leaf of each row of `columns`, which holds these features."""
    walker = Walker(**walker_fields(tree, schema, features))
    return look_up(lambda: walker, columns, np.arange(tree.node_count), n_threads)


def row_packer(is_float: Iterable[Any]) -> Callable[..., None]:
    """Writes one row's floats and keys to an array of 8-byte words."""
    return struct.Struct("".join("d" if flag else "q" for flag in is_float)).pack_into


def most_likely(probabilities: np.ndarray) -> np.ndarray:
    highest = np.ascontiguousarray(probabilities.T).max(axis=0).T  # A short last axis is slow.
    return (probabilities >= highest[..., None] - TIED).argmax(axis=-1)


def within_one(probabilities: np.ndarray) -> np.ndarray:
    """In place. Sums of shares can round to just outside 0 to 1, which scikit-learn's metrics refuse."""
    return probabilities.clip(0.0, 1.0, out=probabilities)


def within_one_of(probabilities: np.ndarray) -> list[float]:
    """As `within_one`, for one row. On so few numbers, NumPy's calls cost more than the work."""
    return [min(max(share, 0.0), 1.0) for share in probabilities.tolist()]


def softmax_of(raw: list[float]) -> list[float]:
    """One row's probabilities, from a score for each class."""
    greatest = max(raw)
    odds = [math.exp(score - greatest) for score in raw]
    total = sum(odds)
    return [own / total for own in odds]


def logistic_of(log_odds: float) -> list[float]:
    """One row's two probabilities, from the log-odds of the later class."""
    return softmax_of([0.0, log_odds])


def in_blocks(decide: Callable[[Columns], np.ndarray], columns: Columns, width: int) -> np.ndarray:
    """An answer for each row, where `decide` needs `width` figures for each row that it is given."""
    size = max(BLOCK_ROWS, FIGURES_AT_A_TIME // width)
    if columns.n_rows <= size:
        return decide(columns)
    parts = (
        Columns.of([(array[start:][:size], kind) for array, kind in columns.stored], min(size, columns.n_rows - start))
        for start in range(0, columns.n_rows, size)
    )
    return np.concatenate(list(map(decide, parts)))


class Predictor:
    """CART's prediction: every row reaches one leaf, and takes its value."""

    ends_early = False  # A level with no branch at a node takes that node's value.
    blends = False  # A missing value with no branch takes them all.
    statistic = "mean"  # What a regression tree's values are, for the views to say.

    def __init__(self, tree: Tree, schema: Schema, classes: np.ndarray | None, owner: str) -> None:
        """`owner` names the estimator in messages."""
        self.tree = tree
        self.schema = schema
        self.classes = classes
        self.owner = owner
        self.outputs = tree.value[:, 0].copy() if classes is None else classes[most_likely(tree.value)]
        is_sound = classes is None or 0 <= tree.value.min() <= tree.value.max() <= 1
        self.table = tree.value if is_sound else within_one(tree.value.copy())
        self.features = tree.features_used.tolist()
        self.fields = walker_fields(tree, schema, tree.features_used)
        self.walker = fastest_walker(tree, schema, self.fields)
        self.is_float = np.array([isinstance(schema.columns[f], NumberColumn) for f in self.features], np.uint8)
        self.pack_row = row_packer(self.is_float)

    def encode(self, X: Any, n_threads: int) -> Columns:
        return self.schema.encode(X, self.features, n_threads, self.owner)

    def leaves(self, X: Any, n_threads: int) -> np.ndarray:
        return look_up(lambda: self.walker, self.encode(X, n_threads), np.arange(self.tree.node_count), n_threads)

    def stops(self, X: Any, n_threads: int) -> np.ndarray:
        """The node that gives each row its prediction."""
        return self.leaves(X, n_threads)

    def values(self, X: Any, n_threads: int) -> np.ndarray:
        return look_up(lambda: self.walker, self.encode(X, n_threads), self.table, n_threads)

    def predictions(self, X: Any, n_threads: int) -> np.ndarray:
        return look_up(lambda: self.walker, self.encode(X, n_threads), self.outputs, n_threads)

    def walk_row(self, walker: Walker, row: list[float | int], table: np.ndarray) -> tuple[int, np.ndarray]:
        """The node that one encoded row reaches, and its words as `walk_one` leaves them."""
        words = np.empty(len(row) + 2 + table.shape[1], np.int64)
        self.pack_row(words, 0, *row)
        return walk_one(walker, self.is_float, words, table), words

    def prediction_of(self, row: Mapping[Any, Any]) -> Any:
        node, _ = self.walk_row(self.walker, self.schema.encode_row(row, self.features), NO_TABLE)
        return self.outputs[node]

    def probabilities_of(self, row: Mapping[Any, Any]) -> list[float]:
        node, _ = self.walk_row(self.walker, self.schema.encode_row(row, self.features), NO_TABLE)
        return self.table[node].tolist()

    def fields_of(self, row: Mapping[Any, Any]) -> np.ndarray:
        """The value of one row's leaf."""
        node, _ = self.walk_row(self.walker, self.schema.encode_row(row, self.features), NO_TABLE)
        return self.table[node].copy()


NO_TABLE = np.empty((0, 0), np.int64)


class MultiwayPredictor(Predictor):
    """ID3's prediction: a level with no branch at a node takes that node's value. With `blends`, C4.5's: a missing
    value also takes every branch, by its share of the training weight. `leaves` always follows the heaviest."""

    ends_early = True

    def __init__(self, tree: Tree, schema: Schema, classes: np.ndarray | None, owner: str, blends: bool) -> None:
        super().__init__(tree, schema, classes, owner)
        self.blends = blends
        missing = np.where(tree.n_children > 0, tree.missing, 0) if blends else tree.missing_branch
        shares = tree.weight / tree.weight[tree.parent]
        fields = self.fields | {"missing": missing, "shares": shares, "n_children": tree.n_children}
        self.make_walker = partial(MultiwayWalker, **fields)
        self.per_thread = threading.local()

    def own_walker(self) -> Walker:
        if not hasattr(self.per_thread, "walker"):
            self.per_thread.walker = self.make_walker()
        return self.per_thread.walker

    def stops(self, X: Any, n_threads: int) -> np.ndarray:
        """In place of a blend, a missing value follows the heaviest branch."""
        ids = np.arange(self.tree.node_count, dtype=np.float64)
        walker = partial(self.make_walker, missing=self.tree.missing_branch)
        return look_up(walker, self.encode(X, n_threads), ids, n_threads).astype(np.int64)

    def values(self, X: Any, n_threads: int) -> np.ndarray:
        return within_one(look_up(self.own_walker, self.encode(X, n_threads), self.table, n_threads))

    def predictions(self, X: Any, n_threads: int) -> np.ndarray:
        assert self.classes is not None

        def decide(columns: Columns) -> np.ndarray:
            return most_likely(look_up(self.own_walker, columns, self.table, n_threads))

        return self.classes[in_blocks(decide, self.encode(X, n_threads), len(self.classes))]

    def value_of(self, row: list[float | int]) -> np.ndarray:
        """Of one encoded row."""
        words = self.walk_row(self.own_walker(), row, self.table.view(np.int64))[1]
        return words[len(self.features) + 2 :].view(np.float64)

    def prediction_of(self, row: Mapping[Any, Any]) -> Any:
        assert self.classes is not None
        return self.classes[most_likely(self.value_of(self.schema.encode_row(row, self.features)))]

    def probabilities_of(self, row: Mapping[Any, Any]) -> list[float]:
        return within_one_of(self.value_of(self.schema.encode_row(row, self.features)))
