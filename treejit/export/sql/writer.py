"""Names, values and conditions as SQL that an engine reads exactly as `predict` does."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from treejit.data.columns import Column
from treejit.data.schema import Schema
from treejit.data.values import DURATION, as_level
from treejit.export.portable import Renames, checked_text, column_type, common_type, outside_names, value_type
from treejit.export.sql.dialects import dialect_named
from treejit.export.sql.dialects.base import Formula
from treejit.export.sql.syntax import LONGEST_CHAIN, Sql, all_of, any_of, call, case, in_groups, total
from treejit.tree.conditions import Condition, Interval, LevelSet


@dataclass(frozen=True)
class Operand:
    """A column, ready to compare."""

    kind: str  # Its `portable.column_type`.
    value: Sql
    is_nan: Sql | None  # None where there can be no NaN.
    is_missing: Sql


class SqlWriter:
    """Writes for one engine, over one model's columns."""

    def __init__(self, dialect: str, schema: Schema, names: Renames = None) -> None:
        self.dialect = dialect_named(dialect)
        self.names = outside_names(schema, names)
        self.namesakes = defaultdict(list)
        for name, written in self.names.items():
            self.namesakes[self.dialect.name_as_read(written)].append(name)
        self._operands: dict[Hashable, Operand] = {}
        self._n_values = 0

    def render(self, expression: Sql) -> str:
        text = self.dialect.render(expression)
        if len(text) > self.dialect.most_characters:
            raise ValueError(
                f"The SQL has {len(text):,} characters, and {self.dialect.title} takes at most "
                f"{self.dialect.most_characters:,} in a query. Use fewer or smaller trees, or to_onnx."
            )
        return text

    def identifier(self, name: Hashable) -> Sql:
        """The model's column of that name."""
        dialect = self.dialect
        written = checked_text(self.names[name], "SQL")
        remedy = f"Give the name that it has in the database, with names={{{name!r}: ...}}."
        if not written:
            raise ValueError(f"A column's name cannot be empty in SQL. {remedy}")
        if others := [other for other in self.namesakes[dialect.name_as_read(written)] if other != name]:
            raise ValueError(
                f"{dialect.title} {dialect.name_confusion}, and cannot tell column {name!r} from {others[0]!r}. "
                + remedy
            )
        return dialect.identifier(written)

    def literal(self, value: Any, kind: str) -> Sql:
        """A value of a column of the given `portable.column_type`."""
        value = as_level(value)
        if kind == "number":
            return self.number(value)
        self._count()
        if kind == "integer":
            return self.dialect.integer(value)
        if kind == "boolean":
            return self.dialect.boolean(value)
        if kind == "text":
            return self.dialect.text(checked_text(str(value), "SQL"))
        return self._time(value)

    def label_type(self, classes: Any) -> str:
        whole = all(type(as_level(label)) is int for label in classes) and classes.dtype.kind != "f"
        kind = self._one_type("integer" if whole else common_type(classes), "The target")
        if kind in self.dialect.unwritten_labels:
            raise ValueError(
                f"{self.dialect.title} cannot return labels such as {classes[0]}. "
                "Convert the target with Series.astype('str') and fit again."
            )
        return kind

    def labels(self, classes: Any) -> list[Sql]:
        kind = self.label_type(classes)
        return [self.literal(label, kind) for label in classes]

    def number(self, value: float, exact: bool = True) -> Sql:
        """A double. Unless `exact`, the last bit may differ."""
        self._count()
        return self.dialect.number(float(value), exact)

    def total(self, terms: Sequence[Sql]) -> Sql:
        """A sum of large terms."""
        whole = total(terms, self.dialect.longest_sum)
        if self.dialect.hides_long_sums and len(terms) > LONGEST_CHAIN and self._operands:
            is_missing = exp.Paren(this=next(iter(self._operands.values())).is_missing)
            always = any_of([is_missing, exp.Not(this=is_missing)])  # A plain TRUE would be folded away.
            return case([(always, whole)], exp.Null())
        return whole

    def extreme(self, function: str, parts: Sequence[Sql]) -> Sql:
        """GREATEST or LEAST."""
        name = self.dialect.extreme(function)
        return in_groups(lambda group: call(name, *group) if len(group) > 1 else group[0], parts)

    def let(self, values: Sequence[Sql], formula: Formula, kind: str) -> Sql:
        """`formula(values)`, with each value written once. Its result is of the given kind."""
        name = "scores"
        while any(written.lower().startswith(name) for written in self.names.values()):
            name += "_x"
        return self.dialect.let(name, values, formula, kind)

    def _count(self) -> None:
        self._n_values += 1
        if self._n_values > self.dialect.most_values:
            raise ValueError(
                f"The SQL would hold more than {self.dialect.most_values:,} thresholds, levels and values, which is "
                f"the limit for {self.dialect.title}. Use a smaller model, or to_onnx."
            )

    def _time(self, time: Any) -> Sql:
        kind = value_type(time)
        if kind == "aware":
            time = time.tz_convert("UTC").tz_localize(None)
        nanoseconds = time.nanoseconds if kind == DURATION else time.nanosecond
        if nanoseconds and kind not in self.dialect.nanosecond_kinds:
            raise ValueError(
                f"SQL for {self.dialect.title} keeps such times to the microsecond, and cannot hold {time}. "
                "Round the column with Series.dt.round('us') and fit again."
            )
        if kind == DURATION:
            return self.dialect.duration(int(time.as_unit("us").asm8.view("i8")))
        if not 1 <= time.year <= 9999:
            raise ValueError(f"SQL is written for the years 1 to 9999, not for {time}. Clip the column and fit again.")
        return self.dialect.time(time, kind)

    def _one_type(self, kind: str, subject: str) -> str:
        if kind == "mixed":
            raise ValueError(
                f"{subject} mixes types, such as text and numbers, and a column in SQL has one type. "
                "Convert it with Series.astype('str') and fit again."
            )
        if kind == DURATION and kind not in self.dialect.time_types:
            raise ValueError(
                f"{subject} holds durations, for which {self.dialect.title} has no type that treejit writes. "
                "Convert it with Series.dt.total_seconds and fit again."
            )
        return kind

    def _operand(self, column: Column) -> Operand:
        if column.name not in self._operands:
            kind = self._one_type(column_type(column), f"Column {column.name!r}")
            value = self.dialect.operand(self.identifier(column.name), kind)
            is_nan = self.dialect.is_nan(value) if kind == "number" else None
            is_missing = _is_null(value) if is_nan is None else self.dialect.is_null_or_nan(value)
            self._operands[column.name] = Operand(kind, value, is_nan, is_missing)
        return self._operands[column.name]

    def value(self, column: Column) -> Sql:
        return self._operand(column).value

    def is_missing(self, column: Column) -> Sql:
        return self._operand(column).is_missing

    def condition(self, condition: Condition) -> Sql:
        """True for just the rows that meet the condition; false or NULL for the others."""
        operand = self._operand(condition.column)
        missing = operand.is_missing
        if condition.only_missing:
            return missing if condition.missing else self._constant(False)
        if isinstance(condition, Interval):
            test = self._within(condition)
            passes_nan = condition.upper is None and self.dialect.nan_is_greatest
        else:
            test = self._among(condition)
            passes_nan = condition.negated
        if test is None:
            return self._constant(True) if condition.missing else exp.Not(this=missing)
        if operand.is_nan is not None and passes_nan:
            if not condition.missing:
                return all_of([test, exp.Not(this=operand.is_nan)])
            missing = _is_null(operand.value)
        return exp.Or(this=test, expression=missing) if condition.missing else test

    def _constant(self, holds: bool) -> Sql:
        return self.dialect.is_true(self.dialect.boolean(holds))

    def _within(self, interval: Interval) -> Sql | None:
        """None if every value that is not missing is in the interval."""
        operand = self._operand(interval.column)
        lower, upper = interval.lower, interval.upper
        if operand.kind == "boolean":
            return self._among_flags(operand, lower, upper)
        if operand.kind == "number" and not self.dialect.has_infinity:
            if lower == math.inf or upper == -math.inf:
                return self._constant(False)
            lower = None if lower == -math.inf else lower
            upper = None if upper == math.inf else upper
        tests: list[Sql] = []
        if lower is not None:
            tests.append(exp.GT(this=operand.value, expression=self.literal(lower, operand.kind)))
        if upper is not None:
            tests.append(exp.LTE(this=operand.value, expression=self.literal(upper, operand.kind)))
        return all_of(tests) if tests else None

    def _among_flags(self, operand: Operand, lower: Any, upper: Any) -> Sql | None:
        flags = [flag for flag in (False, True) if (lower is None or flag > lower) and (upper is None or flag <= upper)]
        if len(flags) == 2:
            return None
        if not flags:
            return self._constant(False)
        is_true = self.dialect.is_true(operand.value)
        return is_true if flags[0] else exp.Not(this=is_true)

    def _among(self, level_set: LevelSet) -> Sql | None:
        """None if every value that is not missing is in the set."""
        operand = self._operand(level_set.column)
        listed = self._levels(level_set.levels, operand.kind)
        if not listed:
            return None if level_set.negated else self._constant(False)
        if len(listed) == 1:
            return (exp.NEQ if level_set.negated else exp.EQ)(this=operand.value, expression=listed[0])
        longest = self.dialect.longest_list or len(listed)
        tests = [
            exp.In(this=operand.value, expressions=listed[i : i + longest]) for i in range(0, len(listed), longest)
        ]
        test = tests[0] if len(tests) == 1 else exp.Paren(this=any_of(tests))
        return exp.Not(this=test) if level_set.negated else test

    def _levels(self, levels: list[Any], kind: str) -> list[Sql]:
        if kind == "text":
            return [self._text_level(level) for level in levels]
        if kind == "number" and not self.dialect.has_infinity:
            levels = [level for level in levels if math.isfinite(level)]
        if kind == "number" and all(type(level) is int and abs(level) < 2**24 for level in levels):
            kind = "integer"  # Exact in a column of any numeric type, and easier to read.
        return [self.literal(level, kind) for level in levels]

    def _text_level(self, level: Any) -> Sql:
        self._count()
        return self.dialect.level(checked_text(str(as_level(level)), "SQL"))


def _is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())
