"""DuckDB."""

from collections.abc import Sequence
from typing import ClassVar

import pandas as pd

from treejit.data.values import DURATION, NAIVE
from treejit.export.sql.dialects.base import Dialect, Formula, interval_text, with_commas, without_ascii_case
from treejit.export.sql.syntax import Sql, call, verbatim


class DuckDB(Dialect):
    name = "duckdb"
    title = "DuckDB"

    time_types: ClassVar = {NAIVE: "TIMESTAMP", "aware": "TIMESTAMPTZ", DURATION: "INTERVAL"}
    nanosecond_kinds = (NAIVE,)

    longest_sum = 2  # The planner goes over each term again for every `+` above it.
    hides_long_sums = True  # Outside a CASE, the search for repeated terms takes more than linear time.
    longest_list = 4  # A longer IN becomes a join, which returns the rows in another order.
    blend_tiers = 6

    def name_as_read(self, name: str) -> str:
        return without_ascii_case(name)

    def time(self, time: pd.Timestamp, kind: str) -> Sql:
        if time.nanosecond:
            return self.cast(self.text(str(time)), "TIMESTAMP_NS")
        return super().time(time, kind)

    def duration(self, microseconds: int) -> Sql:
        return self.cast(self.text(interval_text(microseconds)), "INTERVAL")

    def operand(self, column: Sql, kind: str) -> Sql:
        if kind == DURATION:  # Only its text turns a TIME into an INTERVAL.
            return self.cast(self.cast(column, "TEXT"), "INTERVAL")
        return column

    def is_nan(self, value: Sql) -> Sql:
        return self.fill("ISNAN({})", value)

    def item(self, values: Sequence[float], index: Sql) -> Sql:
        return self.fill("LIST_EXTRACT(CAST('[{}]' AS DOUBLE[]), {} + 1)", verbatim(with_commas(values)), index)

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        """Some versions take exponential time to plan a subquery, so this is a list comprehension."""
        scores = verbatim(name)
        body = formula([call("LIST_EXTRACT", scores, place + 1) for place in range(len(values))])
        return self.fill("LIST_EXTRACT([{} FOR {} IN [[{}]]], 1)", body, scores, self.listing(values))
