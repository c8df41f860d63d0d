"""Notices text that probably means something else: numbers, dates, or another spelling of a known name."""

import os
import re
import sys
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from treejit.data.values import Levels, as_level, is_number

EXPONENT = r"(e[-+]\d{1,3}|e\d{1,2})"  # 9E4357 is a flight.
CURRENCY = r"([a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|jpy|cny|inr|chf|cad|aud|rs\.?)"
NUMBER = re.compile(rf"[\s(]*[-+−]?{CURRENCY}?\s*[-+−]?[.,]?\d[\d\s.,'’]*{EXPONENT}?\s*[$€£¥%]?[-)\s]*", re.IGNORECASE)  # noqa: RUF001
QUANTITY = re.compile(
    r"\s*[-+−<>~]?[$€£¥]?\d+(?P<gap>([.,]\d+)*\s*)(?!(st|nd|rd|th)\b)"  # noqa: RUF001
    r"(?P<unit>([^\W\d]|[°%‰\"'/₹₩₽])([^\W\d]|[°/·^. ]){0,14}((?<=[m^])[23])?)\s*",
    re.IGNORECASE,
)
YEAR, MONTH_NUMBER = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])"
MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DAY, WEEKDAY = r"\d{1,2}(st|nd|rd|th|\.)?", r"(mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}"
DATE_FORMS = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}",
    rf"{YEAR}[-/.]{MONTH_NUMBER}[-/.]\d",
    r"\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}",  # With the month in any language.
    r"[a-z]{3,9} \d{1,2}, \d{4}",
    rf"{DAY}[-/ ]?{MONTH_NAME}[-/, ]*\d{{2,4}}",
    rf"{MONTH_NAME}[-/ ]*{DAY}[-/, ]+\d{{2,4}}",
    rf"{YEAR}[-/ ]?{MONTH_NAME}[-/ ]?\d{{1,2}}",
    rf"{YEAR}[01]\d[0-3]\d[-t_ ]\d\d:?\d\d(\d\d)?z?",
    rf"{YEAR}[年년] ?\d{{1,2}}[月월]",
)
DATE = re.compile(rf"\s*({WEEKDAY},? )?({'|'.join(DATE_FORMS)})(\b|(?=[t_]?\d\d:|[t_]\d)|(?<=[月월]))", re.IGNORECASE)
MONTH = re.compile(
    rf"\s*({YEAR}[-/m]{MONTH_NUMBER}|{YEAR}[- ]?(q[1-4]|w[0-5]\d|{MONTH_NAME})|({MONTH_NUMBER}[-/]|q[1-4][-/ ]?){YEAR}"
    rf"|{MONTH_NAME}([-/ ]\d\d|[-/, ]*{YEAR}))\s*$",
    re.IGNORECASE,
)
CLOCK = re.compile(
    r"\s*([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?([-+]\d\d(:?\d\d)?)?)?\s*([ap]m|z|utc)?\s*$", re.IGNORECASE
)
DURATION = re.compile(
    r"\s*(-?\d+ days?(,? \+?\d+:\d\d:[\d.]+)?|\d+:\d\d:[\d.]+|p(\d+[ymwd])*t([\d.]+[hms])+|p\d+d"
    r"|(\d+ ?(d|h|hrs?|m|mins?|s|secs?) ?){2,4})\s*$",
    re.IGNORECASE,
)
# What text may look like, and how to convert it. The first that most rows match is named.
TIMES = (
    (CLOCK, "times of day", "pandas.to_datetime(column).dt.time or, if they are durations, pandas.to_timedelta"),
    (DURATION, "durations", "pandas.to_timedelta"),
    (DATE, "dates", "pandas.to_datetime"),
    (MONTH, "months or quarters", "pandas.to_datetime"),
)
# A bare exponent follows a point or one digit. 12E3 and 0E7 are codes.
PLAIN_NUMBER = re.compile(
    rf"\s*[-+]?(\d+(e[-+]\d{{1,3}})?|(\d+\.\d*|\.\d+){EXPONENT}?|[1-9]e[1-9]?\d)\s*", re.IGNORECASE
)
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
WHOLE = re.compile(r"([-+]?\d{1,40})(\.0*)?")
INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
ROWS_SAMPLED = 64
FEW_QUANTITIES = 12  # So few, such as "36 months" and "60 months", do as well as categories.
MOST_UNITS = 3  # In one column, such as kB, MB and GB.
MOST_COMPARED = 1_000  # Strangers whose spelling is compared with the known names.
LONGEST_MATCHED = 40  # Characters. NUMBER takes cubic time on a run of spaces.
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in the package this is."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def one_form(text: str) -> str:
    """The same for texts that differ only in Unicode form: composed or not, full-width, with invisible marks."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text.translate(INVISIBLE))


def differ_in_form(first: Any, second: Any) -> bool:
    return str(first) != str(second) and one_form(str(first)) == one_form(str(second))


def plain(name: Any) -> Any:
    """What is left of a name or level without its case, spaces, Unicode form and type."""
    text = "".join(one_form(str(name)).casefold().split())
    if whole := WHOLE.fullmatch(text):  # A float would round a long one.
        return str(int(whole[1]))
    if len(text) > LONGEST_MATCHED or not PLAIN_NUMBER.fullmatch(text):
        return text
    number = float(text)
    return str(as_level(number)) if 0 < abs(number) < np.inf else text


def interval_ends(level: Any) -> tuple[str, ...] | None:
    """What an interval shares with its text, in which pandas may write 10 as 10.0. None for any other level."""
    found = INTERVAL.fullmatch(str(level))
    return found and (found[1], plain(found[2]), plain(found[3]), found[4])


def alike_pair(levels: Iterable[Any], fold_case: bool = True) -> tuple[Any, Any] | None:
    """Two levels that differ only in case, in Unicode form, or in spaces at their ends."""
    spellings: dict[str, Any] = {}
    for level in levels:
        text = one_form(str(level)).strip()
        if (other := spellings.setdefault(text.casefold() if fold_case else text, level)) != level:
            return other, level
    return None


def form_note(first: Any, second: Any) -> str:
    """For a message about two levels that may look the same on a screen."""
    return f", in another Unicode form: {first!a} against {second!a}" if differ_in_form(first, second) else ""


def with_look_alikes(strangers: list[Any], known: Iterable[Any], note: str, most: int = 10) -> str:
    spellings = {plain(name): name for name in known}
    pairs = [(name, spellings.get(plain(name), name)) for name in strangers[:MOST_COMPARED]]
    hints = [(name, "" if alike is name else f" ({note} {alike!r}{form_note(name, alike)})") for name, alike in pairs]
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


def _quantity(sample: list[str], counts: np.ndarray) -> str | None:
    """An example, if most rows are a number and a unit. Codes such as the seat 12A have no point or space, and vary
    in their letters. Addresses vary in their words."""
    found = [(match, count) for match, count in zip(map(QUANTITY.fullmatch, sample), counts, strict=True) if match]
    rows_by_unit = Counter[str]()
    for match, count in found:
        rows_by_unit[match["unit"]] += count
    n_units = MOST_UNITS if any(match["gap"] for match, _ in found) else 1
    commonest = dict(rows_by_unit.most_common(n_units))
    if 2 * sum(commonest.values()) <= counts.sum():
        return None
    return next(match.string for match, _ in found if match["unit"] in commonest)


def check_text(name: Hashable, text: Levels, kept: Iterable[Any]) -> None:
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
    elif len(text.values) > FEW_QUANTITIES and (example := _quantity(sample, counts)):
        warn(
            f"Column {name!r} holds numbers with a unit, such as {example!r}, and so is read as categories. "
            f"Take off the unit, as with Series.str.removesuffix, and convert it with pandas.to_numeric. {remedy}"
        )
    elif (pair := alike_pair(kept)) and differ_in_form(*pair):
        warn(
            f"Column {name!r} has the level {pair[0]!r} twice{form_note(*pair)}. They are kept apart. "
            f"Clean them with Series.str.normalize('NFKC'), and remove invisible characters. {remedy}"
        )
    elif pair:
        warn(
            f"Column {name!r} has levels that differ only in case or spaces, such as {pair[0]!r} and {pair[1]!r}, "
            f"and they are kept apart. Clean them with Series.str.strip and str.lower. {remedy}"
        )
