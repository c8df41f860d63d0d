"""Completes numpydoc docstrings on import, so that each parameter's text is written once and `help` still shows it.

A docstring describes only the parameters that are its own. The others are taken from the nearest base class, or
overridden method, that describes them, and failing that from `shared_texts.py`. They are put in the order of the
signature, with its defaults. A class also inherits its bases' Attributes.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from treejit.models import shared_texts

F = TypeVar("F", bound=Callable[..., Any])

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^\**(\w+).*(?:\n+ .*)*", re.MULTILINE)  # A line that starts with a name, and its indented text.
SUMMARY = ""  # The key of the text before the first heading.


def documented(function: F) -> F:
    """For a public function. Estimators and their methods need no decorator."""
    _complete(function, [], shared_texts.ARGUMENTS)
    return function


def document_class(kind: type) -> None:
    bases = [base for base in kind.__mro__[1:] if base.__module__.startswith("treejit.")]
    if "__init__" in vars(kind):
        _complete(kind, [base.__doc__ or "" for base in bases], shared_texts.PARAMETERS)
    for name, method in vars(kind).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            overridden = [vars(base)[name].__doc__ or "" for base in bases if name in vars(base)]
            method.__doc__ = method.__doc__ or next(iter(overridden), None)
            _complete(method, overridden, shared_texts.ARGUMENTS)


def sections(docstring: str) -> dict[str, str]:
    """The text under each heading."""
    summary, *rest = HEADING.split(inspect.cleandoc(docstring))
    return dict(zip([SUMMARY, *rest[::2]], [summary, *rest[1::2]], strict=True))


def entries(section: str) -> dict[str, str]:
    """Each parameter's or attribute's lines, by its name."""
    return {entry[1]: entry[0] for entry in ENTRY.finditer(section)}


def _complete(public: Any, inherited: list[str], shared: str) -> None:
    if not public.__doc__:  # As under `python -OO`.
        return
    own = sections(public.__doc__)
    farthest_first = [*map(sections, reversed(inherited)), own]
    texts = entries(shared) | _gathered(farthest_first, "Parameters")
    parameters = inspect.signature(public).parameters.values()
    filled = {
        SUMMARY: own[SUMMARY],
        "Parameters": "\n".join(_with_default(texts[p.name], p.default) for p in parameters if p.name in texts),
        "Attributes": "\n".join(_gathered(farthest_first, "Attributes").values()),
    }
    filled |= {heading: text for heading, text in own.items() if heading not in filled}
    public.__doc__ = "\n\n".join(_section(heading, text) for heading, text in filled.items() if text) + "\n"


def _gathered(docstrings: Iterable[dict[str, str]], heading: str) -> dict[str, str]:
    return {name: text for parts in docstrings for name, text in entries(parts.get(heading, "")).items()}


def _with_default(entry: str, default: Any) -> str:
    if default is inspect.Parameter.empty:
        return entry
    first_line, _, text = entry.partition("\n")
    first_line = first_line.split(", default=")[0]
    shown = f'"{default}"' if isinstance(default, str) else repr(default)
    return f"{first_line}, default={shown}\n{text}"


def _section(heading: str, text: str) -> str:
    if heading == SUMMARY:
        return text.strip()
    return f"{heading}\n{'-' * len(heading)}\n{text.strip()}"
