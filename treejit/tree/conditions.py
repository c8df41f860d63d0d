"""The one description of what a branch asks of a row. Text, rules, pictures and SQL are all written from it.

A condition is exact: it holds for just the values that prediction sends down that branch, missing and
unseen ones included. Conditions on one column combine with `&`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn, Column
from treejit.data.schema import Schema
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import NO_BRANCH, Tree


@dataclass(frozen=True)
class Interval:
    """Values whose keys are in (above, at_most]. MISSING and LARGEST leave that side open."""

    column: Column
    above: int
    at_most: int
    missing: bool  # Missing values satisfy it.
    missing_seen: bool  # Training had missing values at the split, so a reader should be told where they go.

    def __and__(self, other: "Interval") -> "Interval":
        above, at_most = max(self.above, other.above), min(self.at_most, other.at_most)
        return Interval(
            self.column, above, at_most, self.missing and other.missing, self.missing_seen or other.missing_seen
        )

    @property
    def only_missing(self) -> bool:
        return self.above >= self.at_most

    @property
    def lower(self) -> Any:
        """The excluded lower end as a value, or None."""
        return None if self.above == MISSING else self.column.value_of(self.above)

    @property
    def upper(self) -> Any:
        return None if self.at_most == LARGEST else self.column.value_of(self.at_most)


@dataclass(frozen=True, eq=False)
class LevelSet:
    """The levels with these codes or, if `negated`, every other value: unseen levels and the "other" group too."""

    column: CategoryColumn
    codes: Any  # An ascending array, since a split may list thousands. Any other collection is made into one.
    negated: bool
    missing: bool
    missing_seen: bool
    # For a reader, who should be told only of the levels that training brought to a split. Both ascend.
    taken: np.ndarray | None = None  # Those that came this way, perhaps with the "other" group.
    offered: np.ndarray | None = None  # Those that came to the split, whichever way they went.

    def __post_init__(self) -> None:
        if not isinstance(self.codes, np.ndarray):
            object.__setattr__(self, "codes", np.array(sorted(self.codes), np.int32))

    def __and__(self, other: "LevelSet") -> "LevelSet":
        negated = self.negated and other.negated
        if negated:
            codes = np.flatnonzero(self._listed() | other._listed())
        else:
            named, sieve = (other, self) if self.negated else (self, other)
            codes = named.codes[sieve._listed()[named.codes] != sieve.negated]
        missing, seen = self.missing and other.missing, self.missing_seen or other.missing_seen
        if self.taken is None or self.offered is None or other.taken is None or other.offered is None:
            return LevelSet(self.column, codes, negated, missing, seen)
        taken = other.taken[_marks(self.column, self.taken)[other.taken]]
        offered = np.flatnonzero(_marks(self.column, np.append(self.offered, other.offered)))
        return LevelSet(self.column, codes, negated, missing, seen, taken, offered)

    def inside(self) -> np.ndarray:
        """The codes that a reader should find in the set."""
        return np.flatnonzero(self._members()) if self.taken is None else self.taken

    def outside(self) -> np.ndarray:
        """The codes that a reader should find left out of it."""
        if self.offered is None:
            return np.flatnonzero(~self._members())
        return self.offered[~_marks(self.column, self.inside())[self.offered]]

    def below(self, path: "LevelSet") -> "LevelSet":
        """The same branch, worded for a split that only the levels in `path` can reach."""
        assert self.taken is not None
        assert self.offered is not None
        reaches = path._members()
        return replace(self, taken=self.taken[reaches[self.taken]], offered=self.offered[reaches[self.offered]])

    def _members(self) -> np.ndarray:
        return self._listed() != self.negated

    def _listed(self) -> np.ndarray:
        return _marks(self.column, self.codes)

    @property
    def only_missing(self) -> bool:
        return not self.negated and not len(self.codes)

    @property
    def levels(self) -> list[Any]:
        return [self.column.levels[code] for code in self.codes.tolist()]


Condition = Interval | LevelSet


def branch_conditions(tree: Tree, schema: Schema, node: int) -> list[Condition]:
    """One condition for each of a node's children."""
    if not tree.n_children[node]:
        return []
    column, cut = schema.columns[tree.feature[node]], int(tree.cut[node])
    missing, seen = int(tree.missing_branch[node]), bool(tree.missing[node] != NO_BRANCH)
    if not isinstance(column, CategoryColumn):
        return [Interval(column, MISSING, cut, missing == 0, seen), Interval(column, cut, LARGEST, missing == 1, seen)]
    taken, default = levels_by_branch(tree, column, node), int(tree.default[node])
    members = taken.copy()
    # The open branch takes the values that have no name, so it is described by what the others take.
    open_branch = next((branch for branch, codes in enumerate(members) if has_other(column, codes)), default)
    if open_branch != default:
        members[default] = all_but(column, np.concatenate(members[:default] + members[default + 1 :]))
    closed = members[:open_branch] + members[open_branch + 1 :]
    members[open_branch] = closed[0] if len(closed) == 1 else np.sort(np.concatenate(closed))
    offered = np.sort(np.concatenate(taken))
    return [
        LevelSet(column, codes, branch == open_branch, branch == missing, seen, taken[branch], offered)
        for branch, codes in enumerate(members)
    ]


class Branches:
    """A tree's conditions, worded without the levels that a split further up has sent elsewhere.

    Most splits list no such level. A forced one does, and so do ordered columns and the trees of boosting.
    """

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self.tree = tree
        self.schema = schema
        self._paths: dict[int, dict[int, LevelSet]] = {0: {}}  # By node and feature: the levels that can get there.

    def of(self, node: int) -> list[Condition]:
        """One condition for each of a node's children."""
        lineage = [node]
        while lineage[-1] not in self._paths:
            lineage.append(int(self.tree.parent[lineage[-1]]))
        for ancestor in reversed(lineage[1:]):
            self._descend(ancestor)
        return self._descend(node)

    def _descend(self, node: int) -> list[Condition]:
        path = self._paths[node]
        feature = int(self.tree.feature[node])
        conditions = branch_conditions(self.tree, self.schema, node)
        for branch, child in enumerate(self.tree.children_of(node)):
            condition = conditions[branch]
            if not isinstance(condition, LevelSet):
                self._paths[child] = path
            elif feature in path:
                self._paths[child] = path | {feature: path[feature] & condition}
                conditions[branch] = condition.below(path[feature])
            else:
                self._paths[child] = path | {feature: condition}
        return conditions


def levels_by_branch(tree: Tree, column: CategoryColumn, node: int) -> list[np.ndarray]:
    """The codes that a split learnt to send down each branch, ascending. The "other" group's may be among them."""
    if column.ordered:
        codes = np.arange(column.n_codes)
        return [codes[codes <= tree.cut[node]], codes[codes > tree.cut[node]]]
    listed = slice(tree.level_start[node], tree.level_start[node + 1])
    codes, branches, n_branches = tree.level_code[listed], tree.level_branch[listed], tree.n_children[node]
    if n_branches == 2:
        return [codes.compress(branches == 0), codes.compress(branches == 1)]
    return np.split(codes[branches.argsort(kind="stable")], np.bincount(branches, minlength=n_branches).cumsum()[:-1])


def has_other(column: CategoryColumn, codes: np.ndarray) -> bool:
    """Whether these codes, which ascend, include the "other" group's."""
    return len(codes) > 0 and codes[-1] == len(column.levels)


def all_but(column: CategoryColumn, codes: np.ndarray) -> np.ndarray:
    """The codes of the named levels that are not among these."""
    return np.flatnonzero(~_marks(column, codes)[: len(column.levels)])


def _marks(column: CategoryColumn, codes: np.ndarray) -> np.ndarray:
    marks = np.zeros(column.n_codes, bool)
    marks[codes] = True
    return marks
