"""MySQL 8.0.17 and MariaDB 10.6, or later. They have no NaN or infinity, and by default ignore case and accents."""

from collections.abc import Sequence
from typing import ClassVar

import pandas as pd

from treejit.data.values import DURATION, NAIVE
from treejit.export.sql.dialects.base import Dialect, Formula, numbered, seconds_text
from treejit.export.sql.syntax import Sql, verbatim

MOST_HOURS = 838  # In a TIME.


class MySQL(Dialect):
    name = "mysql"
    title = "MySQL"

    time_types: ClassVar = {NAIVE: "DATETIME(6)", "aware": "TIMESTAMP(6)", DURATION: "TIME(6)"}
    unwritten_labels = ("aware",)
    has_infinity = False

    def text(self, text: str) -> Sql:
        """What a backslash means depends on `sql_mode`, and a bare string has the connection's character set."""
        if "\\" in text:
            return verbatim(f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)")
        quoted = "'" + text.replace("'", "''") + "'"
        return verbatim(quoted if text.isascii() else f"CONVERT({quoted} USING utf8mb4)")

    def time(self, time: pd.Timestamp, kind: str) -> Sql:
        if kind == "aware":
            return verbatim(seconds_text(int(time.as_unit("us").asm8.view("i8"))))
        return super().time(time, kind)

    def duration(self, microseconds: int) -> Sql:
        hours, rest = divmod(abs(microseconds), 3_600 * 10**6)
        if hours > MOST_HOURS:
            raise ValueError(
                f"MySQL's TIME ends at {MOST_HOURS} hours, and cannot hold {hours}. "
                "Convert the column with Series.dt.total_seconds and fit again."
            )
        sign = "-" if microseconds < 0 else ""
        clock = pd.Timestamp(rest, unit="us").strftime("%M:%S.%f")
        return self.cast(self.text(f"{sign}{hours}:{clock}"), self.time_types[DURATION])

    def operand(self, column: Sql, kind: str) -> Sql:
        if kind == "text":  # Even the _bin collations ignore trailing spaces.
            return self.fill("CAST(CONVERT({} USING utf8mb4) AS BINARY)", column)
        if kind == "aware":  # The one reading of a TIMESTAMP that does not go through the session's zone.
            return self.fill("UNIX_TIMESTAMP({})", column)
        return column

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        """In MariaDB, no other derived table can see the outer row."""
        aliases = numbered(name, len(values))
        columns = [self.fill(f"{{}} DOUBLE PATH '$[{place}]'", alias) for place, alias in enumerate(aliases)]
        template = "(SELECT {} FROM JSON_TABLE(JSON_ARRAY({}), '$' COLUMNS({})) AS scores)"
        return self.fill(template, formula(aliases), self.listing(values), self.listing(columns))
