"""The one rule for weights and repeated rows: what counts as an observation.

A table is rewritten so that each row is one observation. Whatever weighs evidence can then count rows, and a weight
only says how much its row matters. There are three *readings* of a table:

    "rows"       each row is an observation, as it stands
    "counts"     a weight is a number of observations, so its row is repeated
    "distinct"   equal rows are copies of one observation, so they are merged and their weights summed
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.repeats import Repeats
from treejit.data.targets import Target, is_whole

READINGS = ("rows", "counts", "distinct")

# Counts are written out as at most this many rows, or this many for each row given if that is more.
MOST_WRITTEN_OUT = 2**20
MOST_FOR_A_ROW = 8
# In a table of over this many rows, so small a share of copies sways nothing, and is not worth a copy of the table.
LARGE_TABLE = 10_000
NEGLIGIBLE_COPIES = 0.005
SHARE_OF_ONES = 0.1  # Of the rows. Tallies have many ones, where amounts seldom equal their least.
# Up to this many rows may stand this many times as often as any other. They are defaults or codes, not copies.
MOST_CROWDS = 10
CROWD_RATIO = 10
FEW_COPIES = 1.5  # Up to this mean weight, in units of the usual row's, heavier rows are exceptions.


@dataclass
class Observations:
    reading: str
    target: Target  # By observation, with its `unit`.
    # These three are None if the rows stand as they were.
    sources: np.ndarray | None = None  # By observation: the row that it is read from.
    n_listed: np.ndarray | None = None  # By observation: the rows, or counts, that it stands for.
    owners: np.ndarray | None = None  # By row: the first observation that stands for it.


def observe(features: Features, target: Target, reading: str, n_threads: int) -> Observations:
    """`reading` is one of READINGS, or "auto" to judge by the table. Every row must have weight."""
    given = target.sample_weights()
    if reading == "rows":
        return _as_rows(target)
    if reading == "counts":
        return _as_counts(target, given)
    repeats = Repeats(features, target, n_threads)
    if reading == "distinct":
        return _as_distinct(target, repeats, np.ones(len(repeats.sizes)))
    if given is None and _are_negligible(repeats.count_repeats(), features.n_rows):
        return _as_rows(target)
    tallies = None if given is None else as_tallies(given)
    if repeats.arise_by_chance():
        counted = given if given is not None and _is_frequency_table(repeats, given) else tallies
        return _as_rows(target) if counted is None else _as_counts(target, counted)
    counts = _counts_beside_copies(repeats, np.bincount(repeats.kinds, tallies))
    if counts.max() == 1 and _are_negligible(features.n_rows - len(counts), features.n_rows):
        return _as_rows(target)
    return _as_distinct(target, repeats, counts)


def as_tallies(weights: np.ndarray) -> np.ndarray | None:
    """Weights in units of the lightest, if they could then be a shorter way to write repeated rows."""
    ratios = weights / weights.min()
    is_tally = SHARE_OF_ONES <= np.mean(ratios < 1.5) < 1 and is_whole(ratios)
    return np.rint(ratios) if is_tally else None


def _are_negligible(n_copies: int, n_rows: int) -> bool:
    return n_copies <= (NEGLIGIBLE_COPIES * n_rows if n_rows > LARGE_TABLE else 0)


def _is_frequency_table(repeats: Repeats, weights: np.ndarray) -> bool:
    """A table that lists each outcome of each cell holds frequencies, in whatever unit."""
    return repeats.are_evenly_listed() and (is_whole(weights) or bool(np.mean(repeats.rivals > 0) > 0.9))


def _counts_beside_copies(repeats: Repeats, listed: np.ndarray) -> np.ndarray:
    """Each kind's observations, in a table where most repeats are copies. `listed` is how often it stands there.

    Some repeats are real even so: those of a row that another class contests, and those of a crowd."""
    if listed.max() == 1:
        return np.ones(len(listed))
    busiest_other = np.partition(listed, -MOST_CROWDS - 1)[-MOST_CROWDS - 1] if len(listed) > MOST_CROWDS else 1
    is_crowd = listed >= CROWD_RATIO * busiest_other
    is_real = is_crowd | ((repeats.rivals > 0) & (repeats.target.classes is not None))
    if not is_real.any():
        return np.ones(len(listed))
    # They were copied as often as the other rows of their class were.
    target = repeats.target
    labels = np.zeros(len(listed)) if target.classes is None else target.values[repeats.first_rows]
    usual = pd.Series(listed).mask(is_crowd).groupby(labels).transform("median").fillna(1).to_numpy()
    return np.where(is_real, np.maximum(np.rint(listed / usual), 1), 1)


def _as_rows(target: Target) -> Observations:
    return Observations("rows", replace(target, unit=unit_of(target)))


def _as_counts(target: Target, given: np.ndarray | None) -> Observations:
    if given is None:
        return replace(_as_rows(target), reading="counts")
    counts = np.rint(given / min(given.min(), 1))
    return _written_out("counts", target, np.arange(len(given)), counts, counts)


def _as_distinct(target: Target, repeats: Repeats, counts: np.ndarray) -> Observations:
    merged = replace(target.take(repeats.first_rows), weights=1.0 * np.bincount(repeats.kinds, target.weights))
    found = _written_out("distinct", merged, repeats.first_rows, counts, repeats.sizes)
    assert found.owners is not None
    return replace(found, owners=found.owners[repeats.kinds])


def _written_out(
    reading: str, target: Target, rows: np.ndarray, counts: np.ndarray, listed: np.ndarray
) -> Observations:
    """Repeat each row `counts` times, and share its weight out among them."""
    assert target.weights is not None
    n_pieces = np.minimum(counts, most_pieces(counts, max(MOST_WRITTEN_OUT, MOST_FOR_A_ROW * len(counts))))
    n_pieces = n_pieces.astype(np.int64)
    weights = (target.weights / n_pieces).repeat(n_pieces)
    written = replace(target, values=target.values.repeat(n_pieces), weights=None if (weights == 1).all() else weights)
    written.unit = unit_of(replace(target, weights=target.weights / counts), counts)
    owners = n_pieces.cumsum() - n_pieces
    return Observations(reading, written, rows.repeat(n_pieces), (listed / n_pieces).repeat(n_pieces), owners)


def most_pieces(counts: np.ndarray, room: int) -> float:
    """The highest limit on the counts that keeps their sum within `room`. Small counts, whose evidence is in
    question, then stay whole."""
    if counts.sum() <= room:
        return np.inf
    ascending = np.sort(counts)
    below = ascending.cumsum() - ascending
    return float(np.floor(np.max((room - below) / np.arange(len(counts), 0, -1))))


def unit_of(target: Target, counts: np.ndarray | None = None) -> float:
    """The weight of one observation, where each row stands for `counts` of them.

    It is Kish's: the weights then add up to the number of equal rows that would be as precise. But a few heavier
    rows among equal ones, as stray duplicates give, leave the usual row's weight the unit."""
    if target.weights is None:
        return 1.0
    weights = target.weights
    counts = np.ones(len(weights)) if counts is None else counts
    usual = weights.min()
    total = weights @ counts
    if total <= FEW_COPIES * usual * counts.sum():
        labels = np.zeros(len(weights), np.intp) if target.classes is None else target.values
        majorities = np.bincount(labels, np.where(weights <= usual * (1 + 1e-9), counts, -counts))
        if (majorities >= 0).all():
            return float(usual)
    return float((weights * counts) @ weights / total)
