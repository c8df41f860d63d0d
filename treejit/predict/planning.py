"""Rearranges an ensemble into the `Plan` that prediction runs on.

It is all done on whole arrays, since a kernel for it would take longer to compile than the prediction does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn, Column
from treejit.data.schema import Schema
from treejit.predict.coding import Pages, count_words, cut_sets, level_sets
from treejit.predict.kernels import plan as plans
from treejit.predict.kernels import walk
from treejit.predict.kernels.plan import (
    CHILD_SHIFT,
    CODE_BITS,
    CUT_SETS,
    CUT_WORDS,
    LAST_CODE,
    SET_SHIFT,
    UNCODED,
    Plan,
)
from treejit.predict.kernels.stepping import HEAD_BITS, LEVELS_HEAD, MISSING_HEAD
from treejit.predict.single import walker_fields
from treejit.predict.tops import UNSWEPT, choose_tops, list_tests, share_masks
from treejit.primitives.binning import MOST_LEVELS
from treejit.primitives.keys import BLOCK, MISSING
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree, offsets

CACHED_NODES = 50_000  # More do not stay in cache from block to block, so each tree gets a long run of rows.
SMALL_TREE = 512  # Nodes. One block of rows repays fetching such a tree.
LONG_RUN_BYTES = 2**20
LONGEST_RUN = 32  # Blocks.
HEAD_BYTES = 4
FEW_VALUES = 8  # In a leaf. With more, it pays to look whether only one of them is not 0.

COLUMNS_PER_KEY = 3  # Coding so many columns takes as long as one step that reads the table.
PAGES_PER_TREE = 2  # With more, the quicker steps do not repay the coding, and only the tops get pages.
MOST_PAGES = 512  # Beyond each column's first. A block's codes must stay in cache.
TOP_NODES = 255
TESTS_PER_GROUP = 8192  # Of trees that share their masks, which must stay in cache.
MOST_WORDS = UNCODED  # Of all sets.

# The time for a block of rows, where sweeping one cut takes 1.
HOP_COST = 130  # Stepping down once in a tree of cuts alone,
STEP_COST = 220  # and in any other.
LEVELS_PER_COST = 24  # Sweeping a split on levels takes 1, and 1 more for so many levels.
LOOK_UP_COST = 10  # With too many levels for a byte, it takes this, and a step for the rows that are at the node.


@dataclass
class Splits:
    """An ensemble's splits, in the order of their nodes."""

    firsts: np.ndarray  # By tree: its first split. Then their number.
    nodes: np.ndarray
    places: np.ndarray  # Their nodes, counted from the root.
    sources: np.ndarray  # Their columns in the table.

    @classmethod
    def of(cls, trees: Tree) -> "Splits":
        nodes = np.flatnonzero(trees.n_children > 0)
        counts = trees.tree_sizes // 2
        slots = np.zeros(trees.features_used.max(initial=0) + 1, np.int64)
        slots[trees.features_used] = np.arange(len(trees.features_used))
        return cls(offsets(counts), nodes, nodes - trees.roots.repeat(counts), slots[trees.feature[nodes]])

    def in_each_tree(self, is_marked: np.ndarray) -> np.ndarray:
        """By tree: whether any of its splits is marked."""
        return np.diff(np.flatnonzero(is_marked).searchsorted(self.firsts)) > 0


def make_plan(ensemble: Ensemble, schema: Schema) -> Plan:
    nodes = ensemble.nodes
    if nodes.tree_sizes.max() >= plans.MOST_NODES:
        raise ValueError(f"A tree has over {plans.MOST_NODES:,} nodes, which is the limit. Raise min_samples_leaf.")
    splits = Splits.of(nodes)
    used = [schema.columns[feature] for feature in nodes.features_used.tolist()]
    plan, columns, sets = _coded(nodes, splits, used)
    width = nodes.value.shape[1]
    plan.values = nodes.value
    plan.width = width
    plan.n_outputs = len(ensemble.base)
    if width > FEW_VALUES:
        plan.sole_class = _sole_classes(nodes.value)
    plan.block = _block(plan, ensemble)
    plan.stride = plan.block + 64  # An odd number of cache lines puts the columns in different sets of the cache.

    members: Any = plan.members.resize(len(ensemble))
    members["root"] = nodes.roots
    members["needs_keys"] = splits.in_each_tree(sets == UNCODED)
    has_only_cuts = ~splits.in_each_tree(sets >= CUT_SETS)
    members["hops"] = has_only_cuts & (nodes.tree_sizes < plans.MOST_HOP_NODES) & (plan.way == plans.BY_BYTES)

    questions = (sets << SET_SHIFT) | columns
    children = np.arange(nodes.node_count) - nodes.roots.repeat(nodes.tree_sizes)  # A leaf is its own.
    children[splits.nodes] = 1 + 2 * (np.arange(len(sets)) - splits.firsts[:-1].repeat(nodes.tree_sizes // 2))
    if plan.way in (plans.BY_HEADS, plans.BY_KEYS):
        plan.walker = walk.Walker(**walker_fields(nodes, schema, nodes.features_used))
    plan.steps = _head_steps(plan, children) if plan.way == plans.BY_HEADS else _steps(splits, children, questions)
    plan.step_halves = plan.steps.view(np.int32)
    if members["hops"].any():
        plan.hops = _hops(splits, children, columns * plan.stride, sets)
    _add_tops(plan, nodes, splits, questions, _sweep_costs(plan, splits, columns, sets))
    return plan


def _levels_to_code(column: Column) -> int:
    """An ordered category with an "other" group has no unseen level, so it is cut like a number."""
    if not isinstance(column, CategoryColumn) or (column.ordered and column.has_other):
        return 0
    return column.n_codes


def _choose_coded(nodes: Tree, splits: Splits, n_levels: np.ndarray) -> tuple[int, np.ndarray, Pages]:
    """The way to step, marks for the splits that get codes, and the pages of those among them that are at cuts."""
    n_columns = len(n_levels)
    levels = n_levels[splits.sources]

    def coding(way: int, is_coded: np.ndarray) -> tuple[int, np.ndarray, Pages]:
        at_cuts = is_coded & (levels == 0)
        return way, is_coded, Pages.of(splits.sources[at_cuts], nodes.cut[splits.nodes[at_cuts]], max(n_columns, 1))

    if n_columns <= COLUMNS_PER_KEY * np.log2(nodes.tree_sizes).sum():
        way = plans.BY_LONG_CODES if n_levels.max(initial=0) > MOST_LEVELS else plans.BY_BYTES
        way, is_coded, pages = coding(way, np.ones(len(levels), bool))
        n_further = np.count_nonzero(np.diff(pages.sources) == 0)
        has_room_for_heads = nodes.tree_sizes.max() < 2 ** (30 - n_columns.bit_length())
        if n_further > min(PAGES_PER_TREE * len(nodes.roots) + n_columns, MOST_PAGES):
            is_top = (splits.places < TOP_NODES) & (levels <= MOST_LEVELS)
            way, is_coded, pages = coding(plans.BY_HEADS if has_room_for_heads else plans.BY_KEYS, is_top)
        if len(pages.sources) + np.count_nonzero(n_levels) <= plans.MOST_COLUMNS:
            return way, is_coded, pages
    return coding(plans.BY_KEYS, np.zeros(len(levels), bool))


def _coded(nodes: Tree, splits: Splits, used: list[Column]) -> tuple[Plan, np.ndarray, np.ndarray]:
    """A plan with its columns of codes and its sets; and by split, its column of codes and its set."""
    n_levels = np.array(list(map(_levels_to_code, used)), np.int64)
    way, is_coded, pages = _choose_coded(nodes, splits, n_levels)
    has_levels = (n_levels > 0)[splits.sources]
    columns = np.zeros(len(is_coded), np.int64)
    sets = np.full(len(is_coded), UNCODED)

    at_cuts = is_coded & ~has_levels
    columns[at_cuts] = pages.page[pages.owners]
    sets[at_cuts] = pages.sets(nodes.missing_branch[splits.nodes[at_cuts]])
    words = [cut_sets(), np.zeros(max(CUT_WORDS, count_words(n_levels).max(initial=0)), np.int64)]

    on_levels = np.flatnonzero(is_coded & has_levels)
    sources = splits.sources[on_levels]
    is_read = np.bincount(sources, minlength=len(used)) > 0
    if len(on_levels):
        has_other = np.array([isinstance(column, CategoryColumn) and column.has_other for column in used])
        n_before = sum(map(len, words))
        room = max(MOST_WORDS - n_before, 0)
        starts, own = level_sets(nodes, splits.nodes[on_levels], n_levels[sources], has_other[sources], room)
        words.append(own)
        columns[on_levels] = len(pages.sources) + offsets(is_read)[sources]
        sets[on_levels] = np.where(starts < 0, UNCODED, n_before + starts)
        if starts.min() < 0 and way != plans.BY_HEADS:
            way = plans.BY_KEYS

    all_sources = np.append(pages.sources, np.flatnonzero(is_read))
    plan = Plan(
        way=way,
        sources=all_sources,
        n_levels=n_levels[all_sources],
        bins=pages.bins(),
        sets=np.concatenate(words),
        column_bits=len(used).bit_length(),
        has_levels=(n_levels > 0).view(np.uint8),
        walker=walk.Walker(),
    )
    return plan, columns, sets


def _block(plan: Plan, ensemble: Ensemble) -> int:
    if ensemble.nodes.node_count <= max(CACHED_NODES, SMALL_TREE * len(ensemble)):
        return BLOCK
    row_bytes = len(plan.sources)
    if plan.way == plans.BY_HEADS:
        row_bytes += HEAD_BYTES * len(plan.has_levels)
    n_blocks = LONG_RUN_BYTES // (BLOCK * max(row_bytes, plan.n_outputs))
    return BLOCK * min(max(n_blocks, 1), LONGEST_RUN)


def _sole_classes(values: np.ndarray) -> np.ndarray:
    nodes, classes = np.divmod(np.flatnonzero(values == 1), values.shape[1])
    is_sole = np.count_nonzero((values != 0)[nodes], axis=1) == 1
    sole_class = np.full(len(values), -1, np.int32)
    sole_class[nodes[is_sole]] = classes[is_sole]
    return sole_class


def _steps(splits: Splits, children: np.ndarray, questions: np.ndarray) -> np.ndarray:
    steps = np.full(len(children), CUT_SETS << SET_SHIFT)  # It leads every code of column 0 left.
    steps[splits.nodes] = questions
    steps |= children << CHILD_SHIFT
    return steps


def _hops(splits: Splits, children: np.ndarray, code_starts: np.ndarray, sets: np.ndarray) -> np.ndarray:
    hops = np.zeros((len(children), 2), np.int32)
    hops[:, 0][splits.nodes] = LAST_CODE - ((sets // CUT_WORDS) & LAST_CODE)
    hops[:, 0] |= children << CODE_BITS
    hops[:, 1][splits.nodes] = code_starts
    return hops


def _head_steps(plan: Plan, children: np.ndarray) -> np.ndarray:
    cuts, steps = plan.walker.steps.T
    sources = walk.column_in(steps)
    halves = np.empty((len(children), 2), np.int32)
    is_on_levels = (steps & walk.BY_LEVEL > 0) & (plan.has_levels[sources] > 0)
    halves[:, 0] = np.where(is_on_levels, LEVELS_HEAD, np.maximum(cuts >> HEAD_BITS, MISSING_HEAD + (cuts != MISSING)))
    halves[:, 1] = (((children << plan.column_bits) | sources) << 1) | plan.walker.missing
    return halves.view(np.int64).ravel()


def _sweep_costs(plan: Plan, splits: Splits, columns: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """By split."""
    costs = np.ones(len(sets))
    on_levels = np.flatnonzero((sets > CUT_SETS) & (sets != UNCODED))
    n_levels = plan.n_levels[columns[on_levels]]
    look_ups = LOOK_UP_COST + STEP_COST / (1 + splits.places[on_levels])
    costs[on_levels] = np.where(n_levels <= MOST_LEVELS, 1 + n_levels / LEVELS_PER_COST, look_ups)
    sends_all_right = sets == plans.cut_set(1, 0)  # One comparison of bytes cannot say that.
    costs[sends_all_right | (sets == UNCODED)] = UNSWEPT
    return costs


def _add_tops(plan: Plan, nodes: Tree, splits: Splits, questions: np.ndarray, costs: np.ndarray) -> None:
    members: Any = plan.members.span()
    firsts = splits.firsts[:-1]
    tops = choose_tops(nodes, firsts, questions, costs, np.where(members["hops"], HOP_COST, STEP_COST))
    n_tests, tested, tests, ends = list_tests(tops, firsts, splits.places)
    members["depth"] = tops.depth
    members["swept_depth"] = tops.swept_depth
    members["first_test"] = offsets(n_tests)[:-1]
    members["n_tests"] = n_tests
    members["first_end"] = offsets(tops.n_splits + 1)[:-1]
    members["is_symmetric"] = tops.is_symmetric
    plan.tests = tests
    plan.tested_steps = questions[tested]
    # In a long run, a tree takes all its blocks before the next tree starts.
    groups = members["first_test"] // TESTS_PER_GROUP if plan.block == BLOCK else np.arange(len(members))
    plan.masks, mask_groups = share_masks(tests, plan.tested_steps, groups.repeat(n_tests), plan.n_levels)
    members["first_mask"] = mask_groups.searchsorted(groups)
    members["n_masks"] = mask_groups.searchsorted(groups, side="right") - members["first_mask"]
    members["n_masks"][1:][groups[1:] == groups[:-1]] = 0
    plan.most_masks = members["n_masks"].max()
    plan.ends = ends.astype(np.int32)
    if plan.width == 1:
        plan.end_values = nodes.value[:, 0][nodes.roots.repeat(tops.n_splits + 1) + ends]
