"""The rows that come with a model, to supply what it lacks: the columns' names, their levels, and counts."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from treejit.converters.foreign import Refusal
from treejit.data.spelling import with_look_alikes
from treejit.data.tables import Table, refuse_repeats
from treejit.data.values import Levels, Numbers, Values, as_levels, read_values


class Sample:
    """X, with its columns in the model's order. `table` is None if there is no X."""

    def __init__(self, table: Table | None, names: list[Hashable] | None, n_columns: int) -> None:
        self.names = names
        self.table = None
        if table is None:
            return
        refuse_repeats(table.names)
        if names is not None and table.named:
            positions = _positions(table.names, names)
        elif len(table.names) == n_columns:
            positions = list(range(n_columns))
        else:
            raise Refusal(f"it has {n_columns} columns, but X has {len(table.names)}. Pass the columns of training")
        if table.named:
            self.names = [table.names[position] for position in positions]
        own_names = self.names or list(range(n_columns))
        self.table = Table(own_names, table.n_rows, lambda column: table.column(positions[column]), bool(self.names))

    def name(self, column: int) -> Hashable:
        return column if self.names is None else self.names[column]

    def require(self, lack: str) -> Table:
        if self.table is None:
            raise Refusal(f"{lack}. Pass the training table too: treejit.convert(model, X)")
        return self.table

    def values(self, column: int) -> Values:
        assert self.table is not None
        return read_values(self.table.column(column), self.name(column))

    def has_levels(self, column: int) -> bool:
        return self.table is not None and isinstance(self.values(column), Levels)

    def has_booleans(self, column: int) -> bool:
        if self.table is None:
            return False
        values = self.values(column)
        return isinstance(values, Numbers) and values.array.dtype.kind == "b"

    def levels(self, column: int) -> list[Any]:
        """The column's categories or, if it declares none, its distinct values."""
        levels = as_levels(self.values(column))
        return levels.named(np.arange(len(levels.values)))

    def categories(self, column: int) -> list[Any]:
        """The levels behind the codes that a library took from pandas."""
        values = self.values(column)
        if not (isinstance(values, Levels) and values.declared):
            raise Refusal(
                f"it knows the levels of {self.name(column)!r} only by their codes. "
                "Give that column of X the category dtype that it had in training"
            )
        return self.levels(column)


def _positions(given: list[Hashable], names: list[Hashable]) -> list[int]:
    """The libraries keep each name as text, and LightGBM writes a space as an underscore."""
    places = {str(name).replace(" ", "_"): position for position, name in enumerate(given)}
    places |= {str(name): position for position, name in enumerate(given)}
    if absent := [name for name in names if str(name) not in places]:
        raise Refusal(f"X lacks the model's columns {with_look_alikes(absent, given, 'it has')}. Add or rename them")
    return [places[str(name)] for name in names]
