"""Spark SQL 3.4 or later."""

from collections.abc import Sequence
from typing import ClassVar

from treejit.data.values import DURATION, NAIVE
from treejit.export.sql.dialects.base import Dialect, Formula, seconds_text, with_commas
from treejit.export.sql.syntax import Sql, verbatim

VARIABLE = "${"  # Spark replaces ${name} anywhere in a query, even between quotes.


class Spark(Dialect):
    name = "spark"
    title = "Spark"

    time_types: ClassVar = {NAIVE: "TIMESTAMP_NTZ", "aware": "TIMESTAMP_LTZ", DURATION: "INTERVAL SECOND"}

    def identifier(self, name: str) -> Sql:
        if VARIABLE in name:
            raise ValueError(f"Spark would read a variable in the name {name!r}. Give another with names=.")
        return super().identifier(name)

    def text(self, text: str) -> Sql:
        return verbatim(self.render(super().text(text)).replace(VARIABLE, r"\u0024{"))

    def duration(self, microseconds: int) -> Sql:
        return verbatim(f"INTERVAL '{seconds_text(microseconds)}' SECOND")

    def is_nan(self, value: Sql) -> Sql:
        return self.fill("ISNAN({})", value)

    def is_null_or_nan(self, value: Sql) -> Sql:
        """Here ISNAN(NULL) is false."""
        return self.fill("({0} IS NULL OR ISNAN({0}))", value)

    def item(self, values: Sequence[float], index: Sql) -> Sql:
        template = "CAST(SPLIT('{}', ',') AS ARRAY<DOUBLE>)[CAST({} AS INT)]"
        return self.fill(template, verbatim(with_commas(values)), index)

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        body = formula([verbatim(f"{name}[{place}]") for place in range(len(values))])
        return self.fill("TRANSFORM(ARRAY(ARRAY({})), {} -> {})[0]", self.listing(values), verbatim(name), body)
