"""Snowflake. Written from its documented rules: the tests parse this SQL, but cannot run it there."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

from sqlglot import exp

from treejit.data.values import NAIVE
from treejit.export.sql.dialects.base import Dialect, Formula
from treejit.export.sql.syntax import Sql, call, verbatim

TYPES = {"number": "DOUBLE", "integer": "NUMBER", "boolean": "BOOLEAN", "text": "VARCHAR"}


class Snowflake(Dialect):
    name = "snowflake"
    title = "Snowflake"

    time_types: ClassVar = {NAIVE: "TIMESTAMP_NTZ", "aware": "TIMESTAMP_TZ"}
    nanosecond_kinds = (NAIVE, "aware")

    def name_as_read(self, name: str) -> str:
        return name

    def number(self, value: float, exact: bool) -> Sql:
        """Even with an exponent, a bare number can be a fixed-point one."""
        digits = "NaN" if math.isnan(value) else repr(value)
        return verbatim(f"CAST('{digits}' AS DOUBLE)")

    def operand(self, column: Sql, kind: str) -> Sql:
        return self.fill("COLLATE({}, 'utf8')", column) if kind == "text" else column

    def is_nan(self, value: Sql) -> Sql:
        return exp.EQ(this=value, expression=self.number(math.nan, exact=True))

    def common_bits(self, masks: Sequence[Sql]) -> Sql:
        return exp.Paren(this=reduce(lambda left, right: call("BITAND", left, right), masks))

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        """Few correlated subqueries are supported. An array's items are VARIANTs, and so need casts."""
        body = formula([verbatim(f"CAST(GET({name}, {place}) AS DOUBLE)") for place in range(len(values))])
        template = "GET(TRANSFORM(ARRAY_CONSTRUCT(ARRAY_CONSTRUCT({})), {} -> {}), 0)"
        result = self.fill(template, self.listing(values), verbatim(name), body)
        return self.cast(result, (TYPES | self.time_types)[kind])
