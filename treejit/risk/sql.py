"""A scorecard, or a binner's columns, as SQL. Importing this needs the `sql` extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from treejit.data.schema import Schema
from treejit.data.tables import listed
from treejit.data.values import as_level
from treejit.export.portable import Renames
from treejit.export.sql import SqlWriter, case, total
from treejit.export.sql.outputs import logistic
from treejit.export.sql.syntax import Sql
from treejit.risk.binning import Binning
from treejit.risk.card import Card
from treejit.tree.conditions import LevelSet


def card_sql(card: Card, dialect: str, output: Any, names: Renames) -> str:
    writer = SqlWriter(dialect, card.schema, names)
    return writer.render(_output(writer, card, output))


def binner_sql(schema: Schema, columns: Sequence[tuple[Binning, np.ndarray]], dialect: str, names: Renames) -> str:
    """A select list. Each column comes with its bins, and their WOE or their labels."""
    writer = SqlWriter(dialect, schema, names)
    items = [_by_bin(writer, binning, by_bin) for binning, by_bin in columns]
    aliases = [writer.identifier(name) for name in schema.names]
    return writer.render(writer.dialect.named(items, aliases))


def _output(writer: SqlWriter, card: Card, output: Any) -> Sql:
    even, factor, classes, event = card.even, card.factor, card.classes, card.event
    points = total([writer.number(card.base), *(_by_bin(writer, *own) for own in card.columns.values())])
    labels, output = [as_level(label) for label in classes], as_level(output)
    if output == "points":
        return points
    if output == "prediction":
        first, later = writer.labels(classes)
        return case([((exp.LT if event == 1 else exp.GT)(this=points, expression=writer.number(even)), later)], first)
    if output != "probability" and output not in labels:
        raise ValueError(
            f"output must be 'points', 'probability', 'prediction' or one of the classes ({listed(labels)}), "
            f"not {output!r}."
        )
    of_event = output == "probability" or labels.index(output) == event
    lead = exp.Paren(this=total([points, writer.number(-even)]))
    per_unit = writer.number(factor if of_event else -factor)
    return logistic(writer, exp.Div(this=lead, expression=per_unit, typed=True))


def _value(writer: SqlWriter, value: float | str | None) -> Sql:
    if value is None:  # The label of a bin that no value can reach.
        return exp.Null()
    if isinstance(value, str):
        return writer.literal(value, "text")
    return writer.number(value, exact=value % 1 != 0)  # Whole ones are exact anyway.


def _by_bin(writer: SqlWriter, binning: Binning, by_bin: np.ndarray) -> Sql:
    """Missing and special values are tested first. ELSE takes the last interval, or the levels without a name."""
    conditions = binning.conditions()
    values = [_value(writer, value) for value in by_bin.tolist()]
    conditions.pop(binning.missing_bin, None)
    unnamed = [b for b, condition in conditions.items() if isinstance(condition, LevelSet) and condition.negated]
    last = unnamed[0] if unnamed else binning.n_regular - 1
    arms = [(writer.is_missing(binning.column), values[binning.bin_of_missing])]
    for b in sorted(conditions.keys() - {last}, key=lambda b: (b < binning.n_regular, b)):
        arms.append((writer.condition(conditions[b]), values[b]))
    return case(arms, values[last])
