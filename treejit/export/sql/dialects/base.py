"""The spellings and rules that most engines share."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, ClassVar

import pandas as pd
import sqlglot
from sqlglot import exp

from treejit.export.sql.syntax import LONGEST_CHAIN, Sql, verbatim

Formula = Callable[[Sequence[Sql]], Sql]


class Dialect:
    """A `kind` is one of the types of `portable.column_type`."""

    name: ClassVar[str]  # As `to_sql` and sqlglot take it.
    title: ClassVar[str]

    double = "DOUBLE"
    time_types: ClassVar[dict[str, str]]  # By kind. An engine with no entry for durations refuses them.
    nanosecond_kinds: tuple[str, ...] = ()  # Other times end at the microsecond.
    unwritten_labels: tuple[str, ...] = ()  # Kinds that the engine can compare, but not return.
    has_infinity = True
    nan_is_greatest = True  # Otherwise NaN is neither above nor below any number.
    name_confusion = "ignores case"  # Why `name_as_read` makes two names one.

    most_values = 2_000_000
    most_characters = math.inf
    longest_sum = LONGEST_CHAIN  # Terms in one pair of brackets.
    hides_long_sums = False  # Whether they go in a CASE that always holds.
    longest_list: int | None = None  # Levels in one IN.
    blend_tiers = 3  # More of them make C4.5's SQL shorter, and nest it deeper.

    def __init__(self) -> None:
        self._generator = sqlglot.Dialect.get_or_raise(self.name).generator()

    def render(self, expression: Sql) -> str:
        return self._generator.generate(expression, copy=False)

    def fill(self, template: str, *parts: Sql) -> Sql:
        """The template with each {} replaced by a part. sqlglot would rewrite some of these forms."""
        return verbatim(template.format(*map(self.render, parts)))

    def listing(self, parts: Sequence[Sql]) -> Sql:
        return verbatim(", ".join(map(self.render, parts)))

    def cast(self, value: Sql, to: str) -> Sql:
        return verbatim(f"CAST({self.render(value)} AS {to})")

    # Names and values.

    def name_as_read(self, name: str) -> str:
        """Equal for names that the engine cannot tell apart."""
        return name.lower()

    def identifier(self, name: str) -> Sql:
        return self.fill("{}", exp.Identifier(this=name, quoted=True))

    def number(self, value: float, exact: bool) -> Sql:
        """A double. A bare 2.45 would be a decimal, which DuckDB compares with a float32 column as a float32."""
        if not math.isfinite(value):
            return self.cast(self.text(str(Decimal(value))), self.double)
        digits = repr(value)
        return verbatim(digits if "e" in digits else digits.removesuffix(".0") + "e0")

    def integer(self, value: int) -> Sql:
        return verbatim(str(value))

    def boolean(self, value: bool) -> Sql:
        return verbatim("TRUE" if value else "FALSE")

    def text(self, text: str) -> Sql:
        return exp.Literal.string(text)

    def level(self, text: str) -> Sql:
        """Text to compare with an `operand`."""
        return self.text(text)

    def time(self, time: pd.Timestamp, kind: str) -> Sql:
        """`time` has no zone. For the kind "aware", it is in UTC."""
        offset = "+00:00" if kind == "aware" else ""
        return self.cast(self.text(f"{time}{offset}"), self.time_types[kind])

    def duration(self, microseconds: int) -> Sql:
        raise NotImplementedError

    # Tests.

    def operand(self, column: Sql, kind: str) -> Sql:
        """The column in a form that compares as it does in `predict`."""
        return column

    def is_nan(self, value: Sql) -> Sql | None:
        """None if the engine has no NaN."""
        return None

    def is_null_or_nan(self, value: Sql) -> Sql:
        return self.fill("COALESCE({}, TRUE)", self.is_nan(value))

    def is_true(self, flag: Sql) -> Sql:
        """A boolean value as a condition."""
        return flag

    # Arithmetic.

    def extreme(self, function: str) -> str:
        """The engine's name for GREATEST or LEAST."""
        return function

    def common_bits(self, masks: Sequence[Sql]) -> Sql:
        return verbatim("(" + " & ".join(map(self.render, masks)) + ")")

    def remainder(self, value: Sql, divisor: int) -> Sql:
        return self.fill("{} % {}", value, self.integer(divisor))

    def item(self, values: Sequence[float], index: Sql) -> Sql:
        """`values[index]`. As one string, the table costs the planner no more than one number does."""
        digits = [repr(value) for value in values]
        width = max(map(len, digits))
        table = verbatim("'" + "".join(own.zfill(width) for own in digits) + "'")
        return self.cast(self.substring(table, self.fill(f"{{}} * {width} + 1", index), width), self.double)

    def substring(self, text: Sql, start: Sql, length: int) -> Sql:
        return self.fill("SUBSTRING({}, {}, {})", text, start, self.integer(length))

    def let(self, name: str, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        """`formula(values)`, with each value written once however often the formula uses it.

        No column's name starts with `name`. The formula's result is of the given kind."""
        aliases = numbered(name, len(values))
        return self.fill("(SELECT {} FROM (SELECT {}) AS scores)", formula(aliases), self.named(values, aliases))

    def named(self, values: Sequence[Sql], aliases: Sequence[Sql]) -> Sql:
        return self.listing([self.fill("{} AS {}", *pair) for pair in zip(values, aliases, strict=True)])


def numbered(name: str, count: int) -> list[Sql]:
    return [verbatim(f"{name}_{place}") for place in range(count)]


def with_commas(values: Sequence[Any]) -> str:
    return ",".join(map(repr, values))


def without_ascii_case(name: str) -> str:
    return name.encode(errors="replace").lower().decode()


def interval_text(microseconds: int) -> str:
    days, rest = divmod(abs(microseconds), 86_400 * 10**6)
    sign = "-" if microseconds < 0 else ""
    return f"{sign}{days} days {sign}{rest} microseconds"


def seconds_text(microseconds: int) -> str:
    return f"{Decimal(microseconds) / 10**6:f}"
