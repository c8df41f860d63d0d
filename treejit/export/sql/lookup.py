"""A tree that repeats its tests, as a look-up in a table of its leaves.

Nested CASEs write a symmetric tree of depth 6 with 63 tests, though only 6 of them differ. Here each leaf is a bit, and
each test gives the mask of the leaves that its outcome leaves possible. The masks have just one bit in common:

    leaf         a  b  c  d
    x <= 1       1  1  0  0       the root
    y > 5        0  1  0  1       both of its children
    in common    0  1  0  0       b

A sum of the tests' outcomes would not do, since nodes with one test differ in where they send missing values and unseen
levels. The last leaf has no bit, so that 64 leaves fit a signed integer. The bit's remainder by a small number is the
leaf's place in the table.
"""

from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import count

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.schema import Schema
from treejit.export.sql.syntax import Sql, case
from treejit.export.sql.writer import SqlWriter
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.conditions import Condition, Interval, LevelSet, levels_by_branch
from treejit.tree.flat import Tree

MOST_LEAVES = 64
SPLITS_PER_TEST = 2  # With fewer, nested CASEs are as short, and evaluate fewer tests.


@cache
def _divisor(n_leaves: int) -> int:
    """The least that gives each leaf's bit its own remainder: 67 for 64 leaves."""
    bits = _bits(n_leaves)
    return next(divisor for divisor in count(n_leaves) if len({bit % divisor for bit in bits}) == n_leaves)


def _bits(n_leaves: int) -> list[int]:
    return [1 << place for place in range(n_leaves - 1)] + [0]


class Lookup:
    """The two-way subtree under `root`, which has at most MOST_LEAVES leaves."""

    def __init__(self, tree: Tree, schema: Schema, root: int) -> None:
        self.tree = tree
        self.schema = schema
        self.leaves: list[int] = []
        self.splits: list[int] = []
        self.tests: dict[Hashable, list[int]] = defaultdict(list)  # The splits that make each distinct test.
        nodes = [root]
        for node in nodes:
            if not tree.n_children[node]:
                self.leaves.append(node)
                continue
            self.splits.append(node)
            nodes += tree.children_of(node)
            listed = slice(tree.level_start[node], tree.level_start[node + 1])
            levels = tree.level_code[listed].tobytes(), tree.level_branch[listed].tobytes()
            self.tests[tree.feature[node], tree.cut[node], levels].append(node)

    @property
    def pays(self) -> bool:
        return len(self.splits) >= SPLITS_PER_TEST * len(self.tests)

    def value(self, writer: SqlWriter, values: np.ndarray) -> Sql:
        """The item of `values` at the row's leaf."""
        bits = _bits(len(self.leaves))
        under = dict(zip(self.leaves, bits, strict=True))
        for node in reversed(self.splits):
            under[node] = sum(under[child] for child in self.tree.children_of(node))
        masks = [self._mask(writer, nodes, under) for nodes in self.tests.values()]
        divisor = _divisor(len(self.leaves))
        table = np.zeros(divisor)
        table[[bit % divisor for bit in bits]] = values[self.leaves]
        dialect = writer.dialect
        return dialect.item(table.tolist(), dialect.remainder(dialect.common_bits(masks), divisor))

    def _mask(self, writer: SqlWriter, nodes: list[int], under: dict[int, int]) -> Sql:
        """For one test, made at these nodes. `under` has the bits of the leaves under each node."""
        tree = self.tree

        def possible(branches: list[int]) -> int:
            mask = under[self.splits[0]]
            for node, branch in zip(nodes, branches, strict=True):
                mask &= ~under[tree.first_child[node] + 1 - branch]
            return mask

        left = possible([0] * len(nodes))
        right = possible([1] * len(nodes))
        missing = possible(tree.missing_branch[nodes].tolist())
        column = self.schema.columns[tree.feature[nodes[0]]]
        arms: dict[int, Condition]
        if isinstance(column, CategoryColumn):
            # The last entry is for values that have no name: the "other" group if there is one, or else unseen levels.
            by_code = np.full(len(column.levels) + 1, possible(tree.default[nodes].tolist()), np.int64)
            for codes, mask in zip(levels_by_branch(tree, column, nodes[0]), (left, right), strict=True):
                by_code[codes] = mask
            otherwise = int(by_code[-1])
            arms = {
                mask: LevelSet(column, np.flatnonzero(by_code == mask), False, mask == missing, False)
                for mask in sorted({missing, *by_code.tolist()} - {otherwise})
            }
        else:
            otherwise = right
            arms = {left: Interval(column, MISSING, int(tree.cut[nodes[0]]), missing == left, False)}
            if missing not in (left, right):
                arms[missing] = Interval(column, LARGEST, LARGEST, True, False)
        written = [(writer.condition(condition), writer.literal(mask, "integer")) for mask, condition in arms.items()]
        return case(written, writer.literal(otherwise, "integer"))
