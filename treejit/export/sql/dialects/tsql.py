"""SQL Server 2022 or later. Written from its documented rules: the tests parse this SQL, but cannot run it there.

It has no NaN, infinity or boolean value. It nests CASE ten deep, which `trees.MOST_NESTED` leaves room for.
"""

import re
import sys
from collections.abc import Sequence
from typing import ClassVar

from treejit.data.values import NAIVE
from treejit.export.sql.dialects.base import Dialect
from treejit.export.sql.syntax import Sql, verbatim

END = "|"  # Put after both sides of a comparison, since every collation ignores trailing spaces.
LINE_CONTINUATION = re.compile(r"(?<=\\)(?=[\r\n])")  # In a string, a backslash and a line break would both be dropped.


class TSQL(Dialect):
    name = "tsql"
    title = "SQL Server"

    double = "FLOAT"
    time_types: ClassVar = {NAIVE: "DATETIME2", "aware": "DATETIMEOFFSET"}
    has_infinity = False
    most_values = 65_535

    def identifier(self, name: str) -> Sql:
        return verbatim("[" + name.replace("]", "]]") + "]")

    def number(self, value: float, exact: bool) -> Sql:
        if 0 < abs(value) < sys.float_info.min:  # A FLOAT has no subnormals, so the next one down cuts alike.
            value = 0.0 if value > 0 else -sys.float_info.min
        return super().number(value, exact)

    def boolean(self, value: bool) -> Sql:
        return verbatim(f"CAST({value:d} AS BIT)")

    def text(self, text: str) -> Sql:
        pieces = ["N'" + piece.replace("'", "''") + "'" for piece in LINE_CONTINUATION.split(text)]
        return verbatim(pieces[0] if len(pieces) == 1 else f"({' + '.join(pieces)})")

    def level(self, text: str) -> Sql:
        return self.text(text + END)

    def operand(self, column: Sql, kind: str) -> Sql:
        if kind == "text":
            return self.fill("(CAST({} AS NVARCHAR(MAX)) + {}) COLLATE Latin1_General_100_BIN2", column, self.text(END))
        return column

    def is_true(self, flag: Sql) -> Sql:
        return self.fill("({} = 1)", flag)

    def common_bits(self, masks: Sequence[Sql]) -> Sql:
        """A literal beyond 32 bits is a decimal, which `&` does not take."""
        return super().common_bits([self.cast(mask, "BIGINT") for mask in masks])
