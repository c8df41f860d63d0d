"""SQLite, which has no NaN, and holds times as text."""

import math
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import ClassVar

import pandas as pd
from sqlglot import exp

from treejit.data.values import NAIVE
from treejit.export.sql.dialects.base import Dialect, without_ascii_case
from treejit.export.sql.syntax import Sql, call, verbatim


class SQLite(Dialect):
    name = "sqlite"
    title = "SQLite"

    double = "REAL"
    time_types: ClassVar = {NAIVE: "TEXT", "aware": "TEXT"}
    nanosecond_kinds = (NAIVE, "aware")

    def name_as_read(self, name: str) -> str:
        return without_ascii_case(name)

    def identifier(self, name: str) -> Sql:
        """In double quotes, the name of an absent column would silently be a string."""
        return verbatim("`" + name.replace("`", "``") + "`")

    def number(self, value: float, exact: bool) -> Sql:
        """SQLite does not round every decimal to the nearest double. One that it might misread is written as an
        integer times powers of two."""
        if math.isinf(value):
            return verbatim("9e999" if value > 0 else "-9e999")
        if not exact or _is_read_exactly(value):
            return verbatim(repr(value))
        fraction, exponent = math.frexp(value)
        exponent -= 53
        text = f"CAST({int(fraction * 2**53)} AS REAL)"
        while exponent:
            step = max(-62, min(exponent, 62))
            operator = "*" if step > 0 else "/"
            text += f" {operator} {2 ** abs(step)}"
            exponent -= step
        return verbatim(f"({text})")

    def integer(self, value: int) -> Sql:
        if not -(2**63) <= value < 2**63:
            raise ValueError(f"SQLite's integers end at 2**63 - 1, and cannot hold {value}. Use another dialect.")
        return super().integer(value)

    def time(self, time: pd.Timestamp, kind: str) -> Sql:
        return self.text(time.isoformat(" ", "nanoseconds"))

    def operand(self, column: Sql, kind: str) -> Sql:
        if kind == "number":  # A column that was declared TEXT would be compared as text.
            return self.cast(column, self.double)
        if kind in self.time_types:
            return self.fill("{}", _sortable_time(column))
        return column

    def extreme(self, function: str) -> str:
        return {"GREATEST": "MAX", "LEAST": "MIN"}[function]

    def substring(self, text: Sql, start: Sql, length: int) -> Sql:
        return self.fill("SUBSTR({}, {}, {})", text, start, self.integer(length))


def _is_read_exactly(value: float) -> bool:
    _, digits, places = Decimal(repr(value)).normalize().as_tuple()
    error = abs(Fraction(repr(value)) - Fraction(value))
    return len(digits) <= 15 and abs(int(places)) <= 22 and error <= 0.49 * math.ulp(value)


def _sortable_time(text: Sql) -> Sql:
    """ISO 8601 text as UTC with nine decimals, which sorts in time order. SQLite's own functions round to
    milliseconds and read no offset but +02:00, so they are given only the minute, and an offset in that form."""
    to_minute = call("SUBSTR", _joined(text, " 00:00"), 1, 16)  # A date alone is its midnight.
    rest = call("SUBSTR", text, 17)
    offset = call("LTRIM", rest, ":.,0123456789 zZUTC")  # Empty, +02, +0200 or +02:00.
    offset_hours = call("SUBSTR", _joined(offset, "+00"), 1, 3)
    offset_minutes = call("SUBSTR", _joined(call("REPLACE", offset, ":", ""), "00000"), 4, 2)
    minute = call("STRFTIME", "%Y-%m-%d %H:%M:", _joined(to_minute, offset_hours, ":", offset_minutes))
    # As a number, this text ends where the offset begins. It is 0 if there are no seconds.
    seconds = _joined("0", call("REPLACE", call("REPLACE", rest, ":", ""), ",", "."))
    return _joined(minute, call("PRINTF", "%012.9f", seconds))


def _joined(*texts: Sql) -> Sql:
    return reduce(lambda left, right: exp.DPipe(this=left, expression=right), map(exp.convert, texts))
