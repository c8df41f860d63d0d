"""BigQuery. Written from its documented rules: the tests parse this SQL, but cannot run it there."""

from collections.abc import Sequence
from typing import ClassVar

from treejit.data.values import NAIVE
from treejit.export.sql.dialects.base import Dialect, Formula, numbered, with_commas
from treejit.export.sql.syntax import Sql, verbatim

ESCAPES = str.maketrans({"\\": r"\\", "`": r"\`", "\n": r"\n", "\r": r"\r"})


class BigQuery(Dialect):
    name = "bigquery"
    title = "BigQuery"

    double = "FLOAT64"
    time_types: ClassVar = {NAIVE: "DATETIME", "aware": "TIMESTAMP"}
    nan_is_greatest = False
    most_characters = 1_024_000

    def identifier(self, name: str) -> Sql:
        """A name has the escapes of a string."""
        return verbatim(f"`{name.translate(ESCAPES)}`")

    def integer(self, value: int) -> Sql:
        if -(2**63) <= value < 2**63:
            return super().integer(value)
        return verbatim(f"CAST('{value}' AS NUMERIC)")

    def operand(self, column: Sql, kind: str) -> Sql:
        """The empty collation removes the column's own."""
        return self.fill("COLLATE({}, '')", column) if kind == "text" else column

    def is_nan(self, value: Sql) -> Sql:
        return self.fill("IS_NAN({})", value)

    def remainder(self, value: Sql, divisor: int) -> Sql:
        return self.fill("MOD({}, {})", value, self.integer(divisor))

    def item(self, values: Sequence[float], index: Sql) -> Sql:
        return self.fill("[{}][OFFSET({})]", verbatim(with_commas(values)), index)

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        aliases = numbered(name, len(values))
        return self.fill("(SELECT {} FROM UNNEST([STRUCT({})]))", formula(aliases), self.named(values, aliases))
