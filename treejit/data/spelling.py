"""Notices text that probably means something else: numbers, dates, or another spelling of a known name."""

import os
import re
import sys
import unicodedata
import warnings
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from treejit.data.values import Levels, as_level, is_number

NUMBER = re.compile(r"[\s(]*[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d\s.,'’]*(e[-+]?\d+)?\s*[$€£¥%]?[-)\s]*", re.IGNORECASE)  # noqa: RUF001
DATE = re.compile(
    r"\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d{1,2}, \d{4})\b", re.IGNORECASE
)
YEAR, MONTH_NUMBER = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])"
MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
MONTH = re.compile(
    rf"\s*({YEAR}[-/]{MONTH_NUMBER}|{YEAR}[- ]?q[1-4]|{MONTH_NUMBER}[-/]{YEAR}|{MONTH_NAME}[- ](\d\d|{YEAR}))\s*$",
    re.IGNORECASE,
)
CLOCK = re.compile(r"\s*([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?\s*([ap]m)?\s*$", re.IGNORECASE)
DURATION = re.compile(r"\s*(-?\d+ days?(,? \+?\d+:\d\d:[\d.]+)?|\d+:\d\d:[\d.]+)\s*$", re.IGNORECASE)
# What text may look like, and how to convert it. The first that most rows match is named.
TIMES = (
    (CLOCK, "times of day", "pandas.to_datetime(column).dt.time or, if they are durations, pandas.to_timedelta"),
    (DURATION, "durations", "pandas.to_timedelta"),
    (DATE, "dates", "pandas.to_datetime"),
    (MONTH, "months or quarters", "pandas.to_datetime"),
)
PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
WHOLE = re.compile(r"([-+]?\d{1,40})(\.0*)?")
INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
ROWS_SAMPLED = 64
MOST_COMPARED = 1_000  # Strangers whose spelling is compared with the known names.
LONGEST_MATCHED = 40  # Characters. NUMBER takes cubic time on a run of spaces.
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in the package this is."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def plain(name: Any) -> Any:
    """What is left of a name or level without its case, spaces, Unicode form and type."""
    text = "".join(unicodedata.normalize("NFKC", str(name)).replace("\ufeff", "").casefold().split())
    if whole := WHOLE.fullmatch(text):  # A float would round a long one.
        return str(int(whole[1]))
    if len(text) > LONGEST_MATCHED or not PLAIN_NUMBER.fullmatch(text):
        return text
    return str(as_level(float(text)))


def interval_ends(level: Any) -> tuple[str, ...] | None:
    """What an interval shares with its text, in which pandas may write 10 as 10.0. None for any other level."""
    found = INTERVAL.fullmatch(str(level))
    return found and (found[1], plain(found[2]), plain(found[3]), found[4])


def alike_pair(levels: Iterable[Any], fold_case: bool = True) -> tuple[Any, Any] | None:
    """Two levels that differ only in case, or in spaces at their ends."""
    spellings: dict[str, Any] = {}
    for level in levels:
        text = str(level).strip()
        if (other := spellings.setdefault(text.casefold() if fold_case else text, level)) != level:
            return other, level
    return None


def with_look_alikes(strangers: list[Any], known: Iterable[Any], note: str, most: int = 10) -> str:
    spellings = {plain(name): name for name in known}
    pairs = [(name, spellings.get(plain(name), name)) for name in strangers[:MOST_COMPARED]]
    hints = [(name, "" if alike is name else f" ({note} {alike!r})") for name, alike in pairs]
    shown = sorted(hints, key=lambda pair: not pair[1])[:most]
    more = f" and {len(strangers) - most} more" if len(strangers) > most else ""
    return ", ".join(f"{name!r}{hint}" for name, hint in shown) + more


def first_non_number(values: list[Any]) -> Any:
    """The value that best shows why a column is not numeric."""
    others = [value for value in values if not is_number(value)]
    for pattern in (NUMBER, PLAIN_NUMBER):
        for value in others:
            if not pattern.fullmatch(str(value)[:LONGEST_MATCHED]):
                return value
    return next(iter(others), None)


def shown_value(value: Any) -> str:
    """For a message about a value that is no number. Quotes alone are easily missed."""
    return f"{value!r}, a number written as text" if _is_number_text(value) else repr(value)


def _is_number_text(value: Any) -> bool:
    return isinstance(value, str) and PLAIN_NUMBER.fullmatch(value[:LONGEST_MATCHED]) is not None


def check_text(name: Hashable, text: Levels, kept: list[Any]) -> None:
    codes = text.codes[:: len(text.codes) // (16 * ROWS_SAMPLED) + 1]
    codes = codes[codes >= 0]
    distinct, counts = np.unique(codes[:: len(codes) // ROWS_SAMPLED + 1], return_counts=True)
    sample = [str(value)[:LONGEST_MATCHED] for value in text.named(distinct)]

    def most_match(match: Callable[[str], Any]) -> str | None:
        """An example, if most rows match."""
        found = np.array([match(value) is not None for value in sample], bool)
        return sample[found.argmax()] if 2 * counts[found].sum() > counts.sum() else None

    remedy = "If it is meant as categories, name it in categorical_features."
    for pattern, kind, converter in TIMES:
        if example := most_match(pattern.match):
            return warn(
                f"Column {name!r} is text that looks like {kind}, such as {example!r}, and is read as categories. "
                f"Convert it with {converter}. {remedy}"
            )
    if most_match(NUMBER.fullmatch):
        example = first_non_number(text.named(np.arange(len(text.values))))
        if _is_number_text(example):
            cause = f"holds numbers written as text, such as {example!r}, and so is read as categories"
            warn(f"Column {name!r} {cause}. Convert it with pandas.to_numeric. {remedy}")
        else:
            warn(
                f"Column {name!r} is mostly numbers, but is read as categories because it holds text such as "
                f"{example!r}. Convert it with pandas.to_numeric, or read_csv's decimal, thousands and na_values. "
                + remedy
            )
    elif pair := alike_pair(kept):
        warn(
            f"Column {name!r} has levels that differ only in case or spaces, such as {pair[0]!r} and {pair[1]!r}, "
            f"and they are kept apart. Clean them with Series.str.strip and str.lower. {remedy}"
        )
