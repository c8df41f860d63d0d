"""Which of two labels is the event: the one that scorecards count as bad, and whose rate rules and pictures show."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from treejit.data.values import as_level

CLEARLY_RARER = 0.4  # A label with at most this share of the rows. Nearer a half, the next sample may say otherwise.

# The event, and its opposite. These mean something only as a pair: "F" may stand beside "T" or beside "M".
PAIRS = {
    ("1", "0"),
    ("1", "-1"),
    ("+1", "-1"),
    ("1.0", "0.0"),
    ("true", "false"),
    ("t", "f"),
    ("yes", "no"),
    ("y", "n"),
    ("positive", "negative"),
    ("pos", "neg"),
    ("+", "-"),
    ("present", "absent"),
    ("b", "g"),
}
BAD_WORDS = {
    *("bad", "default", "defaulted", "defaulter", "delinquent", "late", "overdue", "unpaid", "charged", "bankrupt"),
    *("fraud", "fraudulent", "spam", "churn", "churned", "fail", "failed", "failure", "defective", "event"),
    *("rejected", "declined", "denied", "dead", "died", "malignant", "abnormal"),
}
GOOD_WORDS = {"good", "ok", "paid", "repaid", "performing", "legitimate", "approved", "accepted", "healthy", "normal"}
NEGATIONS = {"no", "not", "non", "never"}


def default_event(classes: Sequence[Any] | np.ndarray, totals: np.ndarray) -> int | None:
    """The event's place among two classes, or None if neither their names nor their frequencies settle it.

    `totals` has the observations of each class, whatever they weigh.
    """
    first, second = (str(as_level(label)).strip().casefold() for label in classes)
    if (first, second) in PAIRS:
        return 0
    if (second, first) in PAIRS:
        return 1
    harms = [_harm(first), _harm(second)]
    if harms[0] != harms[1]:
        return int(np.argmax(harms))
    if totals.min() <= CLEARLY_RARER * totals.sum() * (1 + 1e-9):  # Rounding must not decide.
        return int(totals.argmin())
    # Beside 2, the label 1 is as often the first of two codes as a flag, so rarity is asked first.
    return (first, second).index("1") if "1" in (first, second) else None


def _harm(label: str) -> int:
    """1 for a label such as "default" or "not paid", -1 for "paid" or "no default", and 0 if its words do not tell."""
    words = set(re.findall(r"[^\W_]+", label))
    harm = bool(words & BAD_WORDS) - bool(words & GOOD_WORDS)
    return -harm if words & NEGATIONS else harm
