"""What a model remembers of its columns, and how new rows are matched to it."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from treejit.data.columns import CategoryColumn, Column, Unseen
from treejit.data.spelling import warn, with_look_alikes
from treejit.data.tables import Table, read_table, refuse_repeats
from treejit.data.values import read_values
from treejit.primitives.keys import Columns
from treejit.primitives.packed import packed
from treejit.runtime.threads import VALUES_PER_THREAD, run_tasks


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool  # False if training had an array, whose columns go by position.
    absent_is_missing: bool = False  # XGBoost's reading of the cells that a sparse matrix does not store.
    unseen_fate: ClassVar[str] = "take the default branch of each split"

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @cached_property
    def _name_set(self) -> frozenset[Hashable]:
        return frozenset(self.names)

    def keeping(self, features: Collection[int]) -> "Schema":
        """Forget all but the names of the other columns."""
        kept = set(features)
        return replace(self, columns=tuple(c if i in kept else Column(c.name) for i, c in enumerate(self.columns)))

    def read(self, X: Any) -> Table:
        """X as the model reads it."""
        table = X if isinstance(X, Table) else read_table(X)
        return table.with_gaps if self.absent_is_missing and table.with_gaps else table

    def encode(self, X: Any, features: Sequence[int], n_threads: int, owner: str) -> Columns:
        """The given features of X, in that order. No other column is read."""
        table = self.read(X)
        positions, unseen = self.locate(table, owner), Unseen()

        def encode_one(feature: int) -> Any:
            column = self.columns[feature]
            stored = column.encode(read_values(table.column(positions[feature]), column.name), unseen)
            return packed(stored) if table.is_packed else stored

        costly = table.n_rows * 8 >= VALUES_PER_THREAD and any(self.columns[f].kind == "category" for f in features)
        stored = run_tasks(encode_one, features, n_threads if costly else 1)
        self.report(unseen)
        return Columns.of(stored, table.n_rows)

    def encode_row(self, row: Mapping[Any, Any], features: Sequence[int]) -> list[float | int]:
        if not isinstance(row, dict):
            if not hasattr(row, "keys"):
                raise TypeError(f"A row must be a dict from column name to value, not a {type(row).__name__}.")
            row = dict(row.items())
        if not row.keys() >= self._name_set:
            raise self._absent(row.keys())
        unseen: Unseen = {}
        columns = self.columns
        cells = [(column := columns[feature]).cell(row[column.name], unseen) for feature in features]
        if unseen:
            self.report(unseen)
        return cells

    def locate(self, table: Table, owner: str) -> Sequence[int]:
        """Where each of the model's columns is in the table."""
        n_columns = len(self.columns)
        if table.names == self.names:
            return range(n_columns)
        if table.named and (self.named or set(table.names) == self._name_set):
            positions = {name: position for position, name in enumerate(table.names)}
            if len(positions) < len(table.names):
                refuse_repeats(name for name in table.names if name in self._name_set)
            if not positions.keys() >= self._name_set:
                raise self._absent(table.names)
            return [positions[name] for name in self.names]
        if len(table.names) != n_columns:
            raise ValueError(
                f"X has {len(table.names)} features, but {owner} is expecting {n_columns} features as input."
            )
        if self.named:
            warn(f"X does not have valid feature names, but {owner} was fitted with them. Columns go by position.")
        else:
            warn(f"X has feature names, but {owner} was fitted without them. Columns go by position.")
        return range(n_columns)

    def _absent(self, given: Collection[Hashable]) -> ValueError:
        present = set(given)
        absent = [name for name in self.names if name not in present]
        names = with_look_alikes(absent, present - self._name_set, "it has")
        return ValueError(f"X is missing columns that the model was fitted on: {names}. Add or rename them.")

    def report(self, unseen: Unseen) -> None:
        if notes := self._notes(unseen, has_other=False):
            warn(f"Levels unseen in training {self.unseen_fate}: {notes}.")
        if notes := self._notes(unseen, has_other=True):
            warn(
                f"Levels unseen in training look like known ones, but count as rare levels: {notes}. "
                "Spell them as training did."
            )

    def _notes(self, unseen: Unseen, has_other: bool) -> str:
        return "; ".join(
            f"column {column.name!r} has {with_look_alikes(unseen[column], column.levels, 'training had', 5)}"
            for column in (self.columns if unseen else ())
            if isinstance(column, CategoryColumn) and column.has_other == has_other and column in unseen
        )
