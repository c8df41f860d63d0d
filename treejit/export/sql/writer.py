"""Names, values and conditions as sqlglot expressions that an engine reads exactly as `predict` does.

Expressions share their parts and are never copied, so treat them as read-only.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import pandas as pd
from sqlglot import exp

from treejit.data.columns import Column
from treejit.data.schema import Schema
from treejit.data.values import DURATION, NAIVE, as_level
from treejit.export.portable import Renames, checked_text, column_type, common_type, outside_names, value_type
from treejit.tree.conditions import Condition, Interval, LevelSet

Sql = Any  # A sqlglot expression. The name of their base class depends on sqlglot's version.

ENGINES = {"duckdb": "DuckDB", "sqlite": "SQLite", "postgres": "PostgreSQL"}
POSTGRES_NAME_BYTES = 63
LONGEST_CHAIN = 50  # Engines count each `+` or AND of a chain as a level of nesting, and allow 1,000.
MOST_VALUES = 2_000_000
LONGEST_DUCKDB_LIST = 4  # DuckDB turns a longer IN list into a join, which returns the rows in another order.


def call(function: str, *arguments: Sql) -> Sql:
    """A call that sqlglot writes as it is given."""
    return exp.Anonymous(this=function, expressions=[exp.convert(argument) for argument in arguments])


def case(arms: Sequence[tuple[Sql, Sql]], otherwise: Sql) -> Sql:
    if not arms:
        return otherwise
    return exp.Case(ifs=[exp.If(this=test, true=result) for test, result in arms], default=otherwise)


def _in_groups(combine: Callable[[Sequence[Sql]], Sql], parts: Sequence[Sql], longest: int = LONGEST_CHAIN) -> Sql:
    while len(parts) > longest:
        parts = [exp.Paren(this=combine(parts[i : i + longest])) for i in range(0, len(parts), longest)]
    return combine(parts)


def _chain(operator: type, looser: type, parts: Sequence[Sql], longest: int = LONGEST_CHAIN) -> Sql:
    """The parts joined by an operator, with brackets round those of the operator that binds less tightly."""
    if len(parts) > 1:
        parts = [exp.Paren(this=part) if isinstance(part, looser) else part for part in parts]
    return _in_groups(partial(reduce, lambda left, right: operator(this=left, expression=right)), parts, longest)


total = partial(_chain, exp.Add, exp.Add)
product = partial(_chain, exp.Mul, exp.Add)
all_of = partial(_chain, exp.And, exp.Or)
any_of = partial(_chain, exp.Or, exp.Or)


def _cast(value: Sql, to: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type[to]))


def _digits(text: str) -> Sql:
    return exp.Literal(this=text, is_string=False)


class SqlWriter:
    """Writes for one engine, over one model's columns."""

    def __init__(self, dialect: str, schema: Schema, names: Renames = None) -> None:
        self.dialect = str(dialect).lower().replace("postgresql", "postgres")
        if self.dialect not in ENGINES:
            raise ValueError(
                f"dialect must be 'duckdb', 'sqlite' or 'postgres', not {dialect!r}. Other engines have their own "
                "rules for NaN, floats and times: translate the result with sqlglot.transpile, and check it there."
            )
        self.engine, self.names = ENGINES[self.dialect], outside_names(schema, names)
        self.namesakes = defaultdict(list)
        for name, written in self.names.items():
            self.namesakes[self._as_read(written)].append(name)
        self._operands: dict[Hashable, tuple[str, Sql, Sql]] = {}
        self._n_values = 0

    def render(self, expression: Sql) -> str:
        return expression.sql(self.dialect, copy=False)

    def _as_read(self, name: str) -> bytes:
        """PostgreSQL cuts a long name short; the others ignore the case of ASCII letters, even in quotes."""
        encoded = name.encode(errors="replace")
        if self.dialect == "postgres":
            return encoded[:POSTGRES_NAME_BYTES].decode(errors="ignore").encode()
        return encoded.lower()

    def identifier(self, name: Hashable) -> Sql:
        """The model's column of that name."""
        written = checked_text(self.names[name], "SQL")
        remedy = f"Give the name that it has in the database, with names={{{name!r}: ...}}."
        if not written:
            raise ValueError(f"A column's name cannot be empty in SQL. {remedy}")
        if others := [other for other in self.namesakes[self._as_read(written)] if other != name]:
            why = f"reads only {POSTGRES_NAME_BYTES} bytes of a name" if self.dialect == "postgres" else "ignores case"
            raise ValueError(f"{self.engine} {why}, and cannot tell column {name!r} from {others[0]!r}. {remedy}")
        if self.dialect == "sqlite":  # In double quotes, the name of an absent column would silently be a string.
            return exp.Var(this="`" + written.replace("`", "``") + "`")
        return exp.Column(this=exp.Identifier(this=written, quoted=True))

    def literal(self, value: Any, kind: str | None = None) -> Sql:
        """A threshold, level or label, as a value of a column of the given `portable.column_type`."""
        value = as_level(value)
        kind = value_type(value) if kind in (None, "mixed") else kind
        if kind == "number":
            return self.number(float(value))
        self._count()
        if kind == "integer":
            if self.dialect == "sqlite" and not -(2**63) <= value < 2**63:
                raise ValueError(f"SQLite's integers end at 2**63 - 1, and cannot hold {value}. Use another dialect.")
            return _digits(str(value))
        if kind == "boolean":
            return exp.Boolean(this=value)
        return self._text(str(value)) if kind == "text" else self._time(value)

    def labels(self, classes: Any) -> list[Sql]:
        whole = all(type(as_level(label)) is int for label in classes) and classes.dtype.kind != "f"
        kind = self._one_type("integer" if whole else common_type(classes), "The target")
        return [self.literal(label, kind) for label in classes]

    def number(self, value: float, exact: bool = True) -> Sql:
        """A double. A bare 2.45 would be a decimal, which DuckDB compares with a float32 column as a float32.

        Unless `exact`, the last bit may differ."""
        self._count()
        text = repr(float(value))
        if self.dialect == "sqlite":
            return _sqlite_number(value) if exact else _digits(text)
        if not math.isfinite(value):
            return _cast(exp.Literal.string(Decimal(value)), "DOUBLE")
        if self.dialect == "postgres":
            return _cast(_digits(text.removesuffix(".0")), "DOUBLE")
        return _digits(text if "e" in text else text.removesuffix(".0") + "e0")

    def total(self, terms: Sequence[Sql]) -> Sql:
        """A sum of large terms. DuckDB's planner goes over each term again for every `+` above it, so there they are
        added in pairs. SQLite has no room for that many brackets."""
        return total(terms, 2 if self.dialect == "duckdb" else LONGEST_CHAIN)

    def extreme(self, function: str, parts: Sequence[Sql]) -> Sql:
        """GREATEST or LEAST."""
        name = {"GREATEST": "MAX", "LEAST": "MIN"}[function] if self.dialect == "sqlite" else function
        return _in_groups(lambda group: call(name, *group) if len(group) > 1 else group[0], parts)

    def _count(self) -> None:
        self._n_values += 1
        self.require_room(self._n_values)

    def require_room(self, n_values: int) -> None:
        if n_values > MOST_VALUES:
            raise ValueError(
                f"The SQL would hold more than {MOST_VALUES:,} thresholds, levels and values, which is the limit. "
                "Use a smaller model, or to_onnx."
            )

    def _text(self, text: str) -> Sql:
        checked_text(text, "SQL")
        if self.dialect == "postgres" and "\\" in text:  # Only E'' reads alike under every server setting.
            return exp.Var(this="E'" + text.replace("\\", "\\\\").replace("'", "''") + "'")
        return exp.Literal.string(text)

    def _time(self, time: Any) -> Sql:
        kind = value_type(time)
        if kind == "aware":
            time = time.tz_convert("UTC").tz_localize(None)
        nanoseconds = time.nanoseconds if kind == DURATION else time.nanosecond
        if nanoseconds and (self.dialect == "postgres" or (self.dialect == "duckdb" and kind != NAIVE)):
            raise ValueError(
                f"{self.engine} keeps such times to the microsecond, and cannot hold {time}. "
                "Round the column with Series.dt.round('us') and fit again."
            )
        if kind == DURATION:
            days, rest = divmod(abs(time).to_numpy().astype("m8[us]").astype(int).item(), 86_400 * 10**6)
            sign = "-" if time < pd.Timedelta(0) else ""
            return _cast(exp.Literal.string(f"{sign}{days} days {sign}{rest} microseconds"), "INTERVAL")
        if not 1 <= time.year <= 9999:
            raise ValueError(f"SQL is written for the years 1 to 9999, not for {time}. Clip the column and fit again.")
        if self.dialect == "sqlite":
            return exp.Literal.string(time.isoformat(" ", "nanoseconds"))
        if kind == "aware":
            return _cast(exp.Literal.string(f"{time}+00:00"), "TIMESTAMPTZ")
        return _cast(exp.Literal.string(time), "TIMESTAMP_NS" if nanoseconds else "TIMESTAMP")

    def _one_type(self, kind: str, subject: str) -> str:
        if kind == "mixed":
            raise ValueError(
                f"{subject} mixes types, such as text and numbers, and a column in SQL has one type. "
                "Convert it with Series.astype('str') and fit again."
            )
        if kind == DURATION and self.dialect == "sqlite":
            raise ValueError(
                f"{subject} holds durations, for which SQLite has no type. "
                "Convert it with Series.dt.total_seconds and fit again."
            )
        return kind

    def _operand(self, column: Column) -> tuple[str, Sql, Sql]:
        """The column's type, its value, and the test for NaN, or None where there can be no NaN."""
        if column.name not in self._operands:
            kind = self._one_type(column_type(column), f"Column {column.name!r}")
            value, is_nan = self.identifier(column.name), None
            if kind == "number" and self.dialect == "duckdb":
                is_nan = call("ISNAN", value)
            elif kind == "number" and self.dialect == "postgres":
                is_nan = exp.EQ(this=value, expression=self.number(math.nan))
            elif kind == "number":
                value = _cast(value, "DOUBLE")  # SQLite would compare a column declared TEXT as text.
            elif kind in (NAIVE, "aware") and self.dialect == "sqlite":
                value = _sqlite_time(value)
            elif kind == DURATION and self.dialect == "duckdb":  # Only its text turns a TIME into an INTERVAL.
                value = _cast(_cast(value, "TEXT"), "INTERVAL")
            self._operands[column.name] = kind, value, is_nan
        return self._operands[column.name]

    def is_missing(self, column: Column) -> Sql:
        _, value, is_nan = self._operand(column)
        return exp.Is(this=value, expression=exp.Null()) if is_nan is None else call("COALESCE", is_nan, True)

    def condition(self, condition: Condition) -> Sql:
        """True for just the rows that meet the condition; false or NULL for the others."""
        missing, (_, value, is_nan) = self.is_missing(condition.column), self._operand(condition.column)
        if condition.only_missing:
            return missing if condition.missing else exp.false()
        test = self._within(condition) if isinstance(condition, Interval) else self._among(condition)
        if test is None:
            return exp.true() if condition.missing else exp.Not(this=missing)
        # To DuckDB and PostgreSQL, NaN is a value like any other, and the greatest.
        if is_nan is not None and (condition.upper is None if isinstance(condition, Interval) else condition.negated):
            if not condition.missing:
                return all_of([test, exp.Not(this=is_nan)])
            missing = exp.Is(this=value, expression=exp.Null())
        return exp.Or(this=test, expression=missing) if condition.missing else test

    def _within(self, interval: Interval) -> Sql:
        kind, value, _ = self._operand(interval.column)
        lower, upper = interval.lower, interval.upper
        tests: list[Sql] = []
        if kind == "boolean":
            flags = [
                flag for flag in (False, True) if (lower is None or flag > lower) and (upper is None or flag <= upper)
            ]
            return None if len(flags) == 2 else exp.false() if not flags else value if flags[0] else exp.Not(this=value)
        if lower is not None:
            tests.append(exp.GT(this=value, expression=self.literal(lower, kind)))
        if upper is not None:
            tests.append(exp.LTE(this=value, expression=self.literal(upper, kind)))
        return all_of(tests) if tests else None

    def _among(self, levels: LevelSet) -> Sql:
        kind, value, _ = self._operand(levels.column)
        if not len(levels.codes):
            return None
        if kind == "number" and all(type(level) is int and abs(level) < 2**24 for level in levels.levels):
            kind = "integer"  # Exact in a column of any numeric type, and easier to read.
        listed = [self.literal(level, kind) for level in levels.levels]
        if len(listed) == 1:
            return (exp.NEQ if levels.negated else exp.EQ)(this=value, expression=listed[0])
        longest = LONGEST_DUCKDB_LIST if self.dialect == "duckdb" else len(listed)
        tests = [exp.In(this=value, expressions=listed[i : i + longest]) for i in range(0, len(listed), longest)]
        test = tests[0] if len(tests) == 1 else exp.Paren(this=any_of(tests))
        return exp.Not(this=test) if levels.negated else test


def _sqlite_number(value: float) -> Sql:
    """SQLite does not round every decimal to the nearest double. One that it might misread is written as an integer
    times powers of two."""
    if math.isinf(value):
        return _digits("9e999" if value > 0 else "-9e999")
    text = repr(float(value))
    _, digits, places = Decimal(text).normalize().as_tuple()
    error = abs(Fraction(text) - Fraction(value))
    if len(digits) <= 15 and abs(int(places)) <= 22 and error <= 0.49 * math.ulp(value):
        return _digits(text)
    fraction, exponent = math.frexp(value)
    number, exponent = _cast(_digits(str(int(fraction * 2**53))), "DOUBLE"), exponent - 53
    while exponent:
        step = max(-62, min(exponent, 62))
        power = _digits(str(2 ** abs(step)))
        number = (
            exp.Mul(this=number, expression=power) if step > 0 else exp.Div(this=number, expression=power, typed=True)
        )
        exponent -= step
    return exp.Paren(this=number)


def _sqlite_time(text: Sql) -> Sql:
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
