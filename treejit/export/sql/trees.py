"""One tree as an expression whose nesting is bounded, however deep the tree is.

SQL Server gives up at 10 nested CASEs, SQLite before 3.46 at about 15, and the other engines at some hundreds.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.schema import Schema
from treejit.export.sql.lookup import MOST_LEAVES, Lookup
from treejit.export.sql.syntax import Sql, all_of, case, product
from treejit.export.sql.writer import SqlWriter
from treejit.tree.conditions import Condition, LevelSet, all_but, branch_conditions, has_other, levels_by_branch
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import NO_BRANCH, Tree

MOST_NESTED = 7


@dataclass(frozen=True)
class Route:
    """One way on from a split."""

    condition: Condition
    node: int
    ends: bool  # The row takes the value of `node`: a leaf, or the split itself.
    share: float = 1.0  # How much of a row with a missing value comes this way, if the condition lets it.


# For each column on a path: its conditions merged, and the product of its shares.
Path = dict[Hashable, tuple[Condition, float]]


class TreeSql:
    def __init__(self, writer: SqlWriter, tree: Tree, schema: Schema, stops: bool, blends: bool) -> None:
        self.writer, self.tree, self.schema, self.stops, self.blends = writer, tree, schema, stops, blends
        self.sizes = over_subtrees(tree, np.ones(tree.node_count)).astype(int).tolist()
        self.lookups: dict[int, Lookup] = {}  # By root: the subtrees that are written as a table, and so as one end.

    def use_lookups(self) -> None:
        """For the members of an ensemble, where size counts for more than being easy to read."""
        if self.stops or self.tree.n_children.max() > 2:
            return
        sizes = np.array(self.sizes)
        fits = sizes < 2 * MOST_LEAVES
        is_top = np.append(True, ~fits[self.tree.parent[1:]])
        for root in np.flatnonzero(fits & is_top & (sizes > 1)).tolist():
            lookup = Lookup(self.tree, self.schema, root)
            if lookup.pays:
                self.lookups[root] = lookup
                self.sizes[root] = 1

    def merge_equal(self, answers: Sequence[Hashable]) -> None:
        """A subtree whose nodes all have the same answer is written as one end."""
        is_uniform = [True] * self.tree.node_count
        parents = self.tree.parent.tolist()
        for node in range(self.tree.node_count - 1, -1, -1):
            if is_uniform[node]:
                self.sizes[node] = 1
            if node and not (is_uniform[node] and answers[node] == answers[parents[node]]):
                is_uniform[parents[node]] = False

    def routes(self, node: int) -> list[Route]:
        """Every value meets just one of their conditions, unless it is missing and the split blends."""
        tree = self.tree
        conditions, stop = branch_conditions(tree, self.schema, node), None
        if self.stops and isinstance(column := conditions[0].column, CategoryColumn):
            conditions, stop = self._listed_only(node, column, conditions)
        routes = [
            Route(condition, child, self.sizes[child] == 1)
            for condition, child in zip(conditions, tree.children_of(node), strict=True)
        ]
        if self.blends and tree.missing[node] == NO_BRANCH:
            routes = [
                Route(replace(r.condition, missing=True), r.node, r.ends, tree.weight[r.node] / tree.weight[node])
                for r in routes
            ]
        return routes if stop is None or stop.only_missing else [*routes, Route(stop, node, True)]

    def _listed_only(
        self, node: int, column: CategoryColumn, conditions: list[Condition]
    ) -> tuple[list[Condition], LevelSet]:
        """The branches without the levels that training did not bring to the node, and those levels."""
        members = levels_by_branch(self.tree, column, node)

        def level_set(codes: np.ndarray, negated: bool, missing: bool) -> LevelSet:
            if has_other(column, codes):  # The "other" group has no name: it is whatever the named levels are not.
                codes, negated = all_but(column, codes), not negated
            return LevelSet(column, codes, negated, missing, False)

        kept: list[Condition] = [level_set(own, False, c.missing) for own, c in zip(members, conditions, strict=True)]
        return kept, level_set(np.sort(np.concatenate(members)), True, False)

    def choice(self, result: Callable[[int], Sql]) -> Sql:
        """The result of the one node at which a row ends. Not for a tree that blends."""
        return case(*self._arms(0, result, 1))

    def _arms(self, node: int, result: Callable[[int], Sql], nesting: int) -> tuple[list[tuple[Sql, Sql]], Sql]:
        """A split's largest branch carries on in the same CASE. Any other has at most half of the nodes, so the
        recursion is only log2(nodes) deep."""
        arms, ends = [], self.sizes[node] == 1
        while not ends:
            routes = self.routes(node)
            last = max(routes, key=lambda r: (0 if r.ends else self.sizes[r.node], _wordiness(r.condition)))
            for route in routes:
                if route is last:
                    continue
                test = self.writer.condition(route.condition)
                inner, otherwise = (
                    ([], result(route.node)) if route.ends else self._arms(route.node, result, nesting + 1)
                )
                if nesting < MOST_NESTED:
                    arms.append((test, case(inner, otherwise)))
                else:
                    arms += [*((all_of([test, further]), value) for further, value in inner), (test, otherwise)]
            node, ends = last.node, last.ends
        return arms, result(node)

    def value(self, values: np.ndarray) -> Sql:
        """A row's share of each node at which it ends, times that node's figure."""
        if not self.blends or self.tree.node_count == 1:
            return self.choice(lambda node: self._end(node, values))
        return self._blend(0, values, self.writer.dialect.blend_tiers)

    def _end(self, node: int, values: np.ndarray) -> Sql:
        if node in self.lookups:
            return self.lookups[node].value(self.writer, values)
        return self.writer.number(values[node], exact=False)

    def _blend(self, root: int, values: np.ndarray, tiers: int) -> Sql:
        """A sum over subtrees that are small enough for the next tier. A row evaluates only those that it enters."""
        small, terms = self.sizes[root] ** (1 - 1 / tiers), []
        stack: list[tuple[int, Path]] = [(root, {})]
        while stack:
            node, above = stack.pop()
            for route in self.routes(node):
                if route.ends and not values[route.node]:
                    continue
                name, condition, share = route.condition.column.name, route.condition, route.share
                if name in above:
                    condition, share = above[name][0] & condition, above[name][1] * share  # type: ignore[operator]
                path = above | {name: (condition, share)}
                if route.ends:
                    terms.append(self._term(path, self.writer.number(values[route.node], exact=False)))
                elif self.sizes[route.node] <= small:
                    terms.append(self._term(path, self._blend(route.node, values, tiers - 1)))
                else:
                    stack.append((route.node, path))
        return self.writer.total(terms or [self.writer.number(0.0)])

    def _term(self, path: Path, value: Sql) -> Sql:
        writer = self.writer
        enters = all_of([writer.condition(condition) for condition, _ in path.values()])
        shares = [
            case(
                [(writer.is_missing(condition.column), writer.number(share, exact=False))], writer.literal(1, "integer")
            )
            for condition, share in path.values()
            if condition.missing and share != 1
        ]
        return case([(enters, product([value, *shares]))], writer.literal(0, "integer"))


def _wordiness(condition: Condition) -> tuple[int, bool]:
    """Of equal branches, the one with the longest condition is left to ELSE."""
    return len(condition.codes) + condition.negated if isinstance(condition, LevelSet) else 0, condition.missing
