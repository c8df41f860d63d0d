"""PostgreSQL."""

import math
from collections.abc import Sequence
from typing import ClassVar

from sqlglot import exp

from treejit.data.values import DURATION, NAIVE
from treejit.export.sql.dialects.base import Dialect, Formula, interval_text, numbered, with_commas
from treejit.export.sql.syntax import Sql, verbatim

NAME_BYTES = 63


class Postgres(Dialect):
    name = "postgres"
    title = "PostgreSQL"

    double = "DOUBLE PRECISION"
    time_types: ClassVar = {NAIVE: "TIMESTAMP", "aware": "TIMESTAMPTZ", DURATION: "INTERVAL"}
    name_confusion = f"reads only {NAME_BYTES} bytes of a name"

    def name_as_read(self, name: str) -> str:
        return name.encode(errors="replace")[:NAME_BYTES].decode(errors="ignore")

    def number(self, value: float, exact: bool) -> Sql:
        if not math.isfinite(value):
            return super().number(value, exact)
        return verbatim(f"CAST({repr(value).removesuffix('.0')} AS {self.double})")

    def text(self, text: str) -> Sql:
        if "\\" in text:  # Only E'' reads alike under every server setting.
            return verbatim("E'" + text.replace("\\", "\\\\").replace("'", "''") + "'")
        return super().text(text)

    def duration(self, microseconds: int) -> Sql:
        return self.cast(self.text(interval_text(microseconds)), "INTERVAL")

    def is_nan(self, value: Sql) -> Sql:
        return exp.EQ(this=value, expression=self.number(math.nan, exact=True))

    def item(self, values: Sequence[float], index: Sql) -> Sql:
        table = self.cast(verbatim("'{" + with_commas(values) + "}'"), f"{self.double}[]")
        return self.fill("({})[{} + 1]", table, index)

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        """Without the OFFSET, the planner pastes each value in wherever it is named."""
        aliases = numbered(name, len(values))
        template = "(SELECT {} FROM (SELECT {} OFFSET 0) AS scores)"
        return self.fill(template, formula(aliases), self.named(values, aliases))
