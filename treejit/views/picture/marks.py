"""SVG's elements, and fitting text without a font to measure it in. All text passes through `escaped`.

Each text states the width that the layout gave it, and the viewer fits whatever font it has to that width.
"""

import html
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from treejit.views.picture.colours import INK

FONT = "Helvetica,Arial,Liberation Sans,sans-serif"
NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# In ems, close to Helvetica's, so that the usual fonts are hardly stretched.
WIDTHS = {
    character: width
    for characters, width in (
        ("ijl'|", 0.24),
        ("ftI.,:;!/[]· \u00a0", 0.28),
        ("r-()", 0.34),
        ("cksvxyzJ", 0.51),
        ("abdeghnopquL0123456789_$?≤≥≠", 0.56),
        ("=+<>FTZ", 0.59),
        ("w", 0.73),
        ("mMW%@…—", 0.9),
    )
    for character in characters
}
BOLDER = 1.06
CONTEXT = 4  # Characters that are kept before the place where two long names differ.

_remembered = lru_cache(maxsize=4096)  # A picture has the same few words on many cards.


@_remembered
def escaped(text: str) -> str:
    return NOT_IN_XML.sub("\ufffd", html.escape(text))


def text(x: float, y: float, words: str, fill: str = INK, size: int = 11, bold: bool = False, anchor: str = "") -> str:
    extras = (f' font-size="{size}"' if size != 11 else "") + (' font-weight="600"' if bold else "")
    extras += f' text-anchor="{anchor}"' if anchor else ""
    extras += f' textLength="{width_of(words, size, bold):.1f}" lengthAdjust="spacingAndGlyphs"'
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{fill}"{extras}>{escaped(words)}</text>'


def box(x: float, y: float, width: float, height: float, fill: str, radius: float = 0, extras: str = "") -> str:
    extras += f' rx="{radius}"' if radius else ""
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{fill}"{extras}/>'


def dot(x: float, y: float, radius: float, fill: str, extras: str = "") -> str:
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{radius}" fill="{fill}"{extras}/>'


def stroke(path: str, colour: str, width: float = 1, extras: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:.3g}"{extras}/>'


def hover(words: str) -> str:
    return f"<title>{escaped(words)}</title>"


@_remembered
def _ems(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    return WIDTHS.get(character) or (1.05 if unicodedata.east_asian_width(character) in "WF" else 0.7)


@_remembered
def width_of(words: str, size: int = 11, bold: bool = False) -> float:
    return sum(map(_ems, words)) * size * (BOLDER if bold else 1)


def _fitting(words: str, room: float, size: int, bold: bool) -> int:
    """How many of the characters fit."""
    room /= size * (BOLDER if bold else 1)
    for count, character in enumerate(words):
        if (room := room - _ems(character)) < 0:
            return count
    return len(words)


@_remembered
def shortened(words: str, room: float, size: int = 11, bold: bool = False) -> str:
    """Without its middle if it is too long, since long names often differ only at the end."""
    if _fitting(words, room, size, bold) == len(words):
        return words
    room -= size
    head = words[: _fitting(words, 0.65 * room, size, bold)]
    n_tail = _fitting(words[::-1], room - width_of(head, size, bold), size, bold)
    return f"{head}…{words[len(words) - n_tail :]}"


def told_apart(names: Iterable[str], room: float, size: int = 11, bold: bool = False) -> dict[str, str]:
    """Each name, shortened if it is too long. No two become the same text."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shortened(name, room, size, bold)].append(name)
    short = {}
    for brief, group in alike.items():
        n_shared = len(os.path.commonprefix(group))  # noqa: RUF071
        for name in group:
            short[name] = brief if len(group) == 1 or name == brief else _around(name, n_shared, room, size, bold)
    n_uses, n_numbered = Counter(short.values()), 0
    for name, brief in short.items():
        if n_uses[brief] > 1 and name != brief:
            n_numbered += 1
            short[name] = f"{brief} ({n_numbered})"
    return short


def _around(name: str, place: int, room: float, size: int, bold: bool) -> str:
    """The start of a name, and the part round the place where it differs from others."""
    head = name[: _fitting(name, 0.35 * room, size, bold)]
    rest = name[max(place - CONTEXT, len(head)) :]
    n_kept = _fitting(rest, 0.65 * room - 2 * size, size, bold)
    return f"{head}…{rest[:n_kept]}" + "…" * (n_kept < len(rest))


def wrapped(words: str, room: float, size: int = 11, bold: bool = False) -> list[str]:
    """All of the text, on as many lines as it takes."""
    lines: list[str] = []
    while (count := _fitting(words, room, size, bold)) < len(words):
        count = max(words.rfind(gap, count // 3, count + (gap == " ")) + 1 for gap in " _") or count
        lines.append(words[:count].rstrip())
        words = words[count:].lstrip()
    return [*lines, words] if words or not lines else lines
