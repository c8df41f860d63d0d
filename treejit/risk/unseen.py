"""Schemas for new rows. They differ in what they say of levels that training never saw."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from treejit.data.columns import Unseen
from treejit.data.schema import Schema
from treejit.data.tables import Table


@dataclass(frozen=True)
class PartialSchema(Schema):
    optional: frozenset[Hashable] = frozenset()  # Names of columns that are never read, and that rows may lack.

    def locate(self, table: Table, owner: str) -> Sequence[int]:
        """A column that the table lacks gets a position past its end."""
        if not self.optional:
            return super().locate(table, owner)
        needed = [name for name in self.names if name not in self.optional]
        if not self.named and not table.named and len(table.names) == len(needed):
            table = replace(table, names=needed, named=True)
        given = set(table.names)
        if table.named and (self.named or given <= self._name_set):
            table = replace(table, names=[*table.names, *(self.optional - given)])
        return super().locate(table, owner)

    def encode_row(self, row: Mapping[Any, Any], features: Sequence[int]) -> list[float | int]:
        if self.optional and hasattr(row, "keys"):
            row = dict.fromkeys(self.optional) | dict(row.items())
        return super().encode_row(row, features)


class NeutralSchema(PartialSchema):
    unseen_fate = "get the neutral WOE of 0"


class OverriddenSchema(PartialSchema):
    unseen_fate = "get the points that points_table() lists for them"


class QuietSchema(PartialSchema):
    def report(self, unseen: Unseen) -> None:
        """Unseen levels are expected."""
