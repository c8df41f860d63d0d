"""Calls, CASEs and chains of operators as sqlglot expressions, in the forms that every engine reads.

Expressions share their parts and are never copied, so treat them as read-only.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from sqlglot import exp

Sql = Any  # A sqlglot expression. The name of their base class depends on sqlglot's version.

LONGEST_CHAIN = 50  # Engines count each `+` or AND of a chain as a level of nesting, and allow 1,000.


def verbatim(text: str) -> Sql:
    """Finished SQL, which must need no brackets round it."""
    return exp.Var(this=text)


def call(function: str, *arguments: Sql) -> Sql:
    """A call that sqlglot writes as it is given."""
    return exp.Anonymous(this=function, expressions=[exp.convert(argument) for argument in arguments])


def case(arms: Sequence[tuple[Sql, Sql]], otherwise: Sql) -> Sql:
    if not arms:
        return otherwise
    return exp.Case(ifs=[exp.If(this=test, true=result) for test, result in arms], default=otherwise)


def in_groups(combine: Callable[[Sequence[Sql]], Sql], parts: Sequence[Sql], longest: int = LONGEST_CHAIN) -> Sql:
    while len(parts) > longest:
        parts = [exp.Paren(this=combine(parts[i : i + longest])) for i in range(0, len(parts), longest)]
    return combine(parts)


def _chain(operator: type, looser: type, parts: Sequence[Sql], longest: int = LONGEST_CHAIN) -> Sql:
    """The parts joined by an operator, with brackets round those of the operator that binds less tightly."""
    if len(parts) > 1:
        parts = [exp.Paren(this=part) if isinstance(part, looser) else part for part in parts]
    return in_groups(partial(reduce, lambda left, right: operator(this=left, expression=right)), parts, longest)


total = partial(_chain, exp.Add, exp.Add)
product = partial(_chain, exp.Mul, exp.Add)
all_of = partial(_chain, exp.And, exp.Or)
any_of = partial(_chain, exp.Or, exp.Or)
