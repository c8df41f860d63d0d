"""Weight of evidence, and the exact search for the merging of pre-bins with the highest information value.

A *run* is the pre-bins from `start` up to `stop`, taken as one bin. A *track* is a stretch of a trend in which the
event rate moves one way; a peak is a rising track, then a falling one whose origin is the first.

    best[run, track, k] = the highest IV of k + 1 bins that cover all up to the run's stop, the last being the run

The trend ties a run only to the one before it. So at each boundary, the runs that stop there and those that start
there are sorted together by risk, and one sweep with a running maximum finds the best predecessor of each.
That takes n² log n + n² k steps for n pre-bins, where trying every pair takes n³ k.
"""

import math
from typing import Any

from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Floats, Ints, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser
from treejit.runtime.vectors import LANES, load, running_sum, splat, store, where

RISING = 1
FREE = 0
FALLING = -1
# IVs closer than this, times one plus their size, are equal. The fewest bins and the earliest cuts win.
IV_TIE = 1e-12
RISK_STEPS = 2.0**30  # For each unit of WOE, in the integers that are sorted.
# A likelihood-ratio statistic of 5.5 standard deviations. Chance gives it to one run in 20 million, and a column
# has a few thousand small ones.
OVERWHELMING = 30.0
MOST_TRACKS = 4  # A trend that has them all may turn or not. Its first two tracks have no turn.
# Such a trend takes a turn that raises the IV by this share, and the chi-square statistic by this much.
TURN_SHARE = 0.1
TURN_CHI_SQUARE = 12.0


@inline
def weight_of_evidence(
    good: float, bad: float, all_good: float, all_bad: float, good_unit: float, bad_unit: float
) -> float:
    """A bin of one class gets half a row of the other, and as much of its own as keeps that addition neutral.
    So the sign is always right, and a tiny bin is close to 0. The units are what one observation of a class weighs."""
    if good > 0 and bad > 0:
        return math.log(good / all_good * (all_bad / bad))
    if good > 0:
        return math.log1p(2 * good / all_good * (all_bad / bad_unit))
    return 0.0 - math.log1p(2 * bad / all_bad * (all_good / good_unit))


@inline
def deviance(good: float, bad: float) -> float:
    """Of observations that share one event rate."""
    if good > 0 and bad > 0:
        return 2 * (good * math.log1p(bad / good) + bad * math.log1p(good / bad))
    return 0.0


class Batch(Struct):
    """The pre-bins of some columns, end to end. Its fields are those of `Merger`."""

    starts: Ints  # By column. Then the end.
    max_bins: int

    # By pre-bin.
    good: Floats
    bad: Floats
    rows: Floats
    good_seen: Floats
    bad_seen: Floats
    opens: Ints  # Becomes 1 at each that starts a bin.

    # By column.
    all_good: Floats
    all_bad: Floats
    min_rows: Floats
    n_tracks: Ints
    first_end: Ints  # The trend may end on any track from this one on.
    directions: Ints  # MOST_TRACKS places for each.
    origins: Ints


class Merger(Struct):
    """One thread's search, on the column in hand."""

    good: Floats  # By pre-bin.
    bad: Floats
    rows: Floats  # Whatever they weigh.
    good_seen: Floats  # The observations that the weights are worth.
    bad_seen: Floats
    all_good: float  # Missing and special rows included.
    all_bad: float
    good_unit: float
    bad_unit: float
    min_rows: float
    strict: bool  # Otherwise a smaller run may be a bin if it stands out on both sides.
    max_bins: int
    directions: Ints  # By track. FREE comes alone.
    origins: Ints  # The track that each may continue, or itself.
    sorter: Sorter

    # By run.
    iv: Buffer[Floats]  # -inf if the run is too small.
    risk: Buffer[Ints]
    purity: Buffer[Ints]  # RISING if all bad, FALLING if all good. The event rate can go no further that way.
    best: Buffer[Floats]  # After a spare vector.
    n_states: int  # Of a run on one track: `max_bins`, rounded up to whole vectors.

    # At the boundary in hand.
    n_before: Buffer[Ints]  # For each of `later`: how many of `earlier` come before it in the order of risk.
    earlier: Buffer[Ints]  # The runs that stop there, in that order,
    later: Buffer[Ints]  # and those that start there.
    running: Buffer[Floats]  # A vector for each value of `n_before`: the best states of the runs that may come before.
    tops: Buffer[Floats]  # By track: the highest IV of a merging that ends on it.

    @inline
    def take_up(self, batch: Batch, column: int) -> None:
        start = batch.starts[column]
        stop = batch.starts[column + 1]
        self.good = batch.good[start:stop]
        self.bad = batch.bad[start:stop]
        self.rows = batch.rows[start:stop]
        self.good_seen = batch.good_seen[start:stop]
        self.bad_seen = batch.bad_seen[start:stop]
        self.all_good = batch.all_good[column]
        self.all_bad = batch.all_bad[column]
        self.min_rows = batch.min_rows[column]
        self.max_bins = lesser(batch.max_bins, stop - start)
        self.n_states = (self.max_bins + LANES - 1) // LANES * LANES
        self.directions = batch.directions[MOST_TRACKS * column :][: batch.n_tracks[column]]
        self.origins = batch.origins[MOST_TRACKS * column :]

    @inline
    def states(self, run: int, track: int) -> Floats:
        """By k: `best[run, track, k]`."""
        first = LANES + (run * len(self.directions) + track) * self.n_states
        return self.best.span()[first:]

    @inline
    def value(self, run: int, track: int, k: int) -> float:
        """With or without a turn so far."""
        return greater(self.states(run, track)[k], self.states(run, self.origins[track])[k])

    @kernel
    def stands_out(self, good: float, bad: float, neighbour: int, step: int) -> bool:
        """Whether these observations differ overwhelmingly from the nearest `min_rows` rows on one side, if any."""
        rows = 0.0
        near_good = 0.0
        near_bad = 0.0
        while 0 <= neighbour < len(self.rows) and rows < self.min_rows:
            rows += self.rows[neighbour]
            near_good += self.good_seen[neighbour]
            near_bad += self.bad_seen[neighbour]
            neighbour += step
        if rows == 0:
            return True
        # The statistic is at most twice Pearson's, which takes no logarithms.
        margins = (good + bad) * (near_good + near_bad) * (good + near_good) * (bad + near_bad)
        contrast = good * near_bad - bad * near_good
        if 2 * (good + bad + near_good + near_bad) * contrast * contrast < OVERWHELMING * margins:
            return False
        apart = deviance(good, bad) + deviance(near_good, near_bad)
        return deviance(good + near_good, bad + near_bad) - apart > OVERWHELMING

    @kernel
    def measure_runs(self, start: int) -> None:
        """Set the IV, risk and purity of every run from `start`."""
        n = len(self.good)
        good = 0.0
        bad = 0.0
        rows = 0.0
        good_seen = 0.0
        bad_seen = 0.0
        iv = self.iv.span()
        risk = self.risk.span()
        purity = self.purity.span()
        for stop in range(start + 1, n + 1):
            run = run_of(start, stop)
            good += self.good[stop - 1]
            bad += self.bad[stop - 1]
            iv[run] = -math.inf
            rows += self.rows[stop - 1]
            good_seen += self.good_seen[stop - 1]
            bad_seen += self.bad_seen[stop - 1]
            is_allowed = rows >= self.min_rows
            if not is_allowed and not self.strict and self.stands_out(good_seen, bad_seen, start - 1, -1):
                is_allowed = self.stands_out(good_seen, bad_seen, stop, 1)
            if (is_allowed and rows > 0) or stop - start == n:
                woe = weight_of_evidence(good, bad, self.all_good, self.all_bad, self.good_unit, self.bad_unit)
                iv[run] = (good / self.all_good - bad / self.all_bad) * woe
                risk[run] = -woe * RISK_STEPS
                purity[run] = int(bad > 0) - int(good > 0)

    @inline
    def start_states(self) -> None:
        """Of the runs that can be a first bin."""
        for stop in range(1, len(self.good) + 1):
            for track in range(len(self.directions)):
                states = self.states(run_of(0, stop), track)
                for k in range(0, self.n_states, LANES):
                    store(states, k, splat(-math.inf))
                states[0] = self.iv.span()[run_of(0, stop)]

    @kernel
    def list_runs(self, boundary: int) -> None:
        """Set `earlier`, `later` and `n_before`. On a free track, all earlier runs come before all later ones."""
        n = len(self.good)
        iv = self.iv.span()
        risk = self.risk.span()
        count = 0
        keys = self.sorter.keys.resize(n)
        runs = self.sorter.items.resize(n)
        for other in range(n):
            run = run_of(other, boundary) if other < boundary else run_of(boundary, other + 1)
            keys[count] = risk[run]
            runs[count] = run
            count += iv[run] > -math.inf
        if self.directions[0] != FREE:
            self.sorter.sort(count)
        earlier = self.earlier.resize(n)
        later = self.later.resize(n)
        n_before = self.n_before.resize(n)
        first_later = run_of(0, boundary + 1)
        n_earlier = 0
        for i in range(count):  # No branch: each run is written to both lists, and kept in one.
            run = runs[i]
            earlier[n_earlier] = run
            later[i - n_earlier] = run
            n_before[i - n_earlier] = n_earlier
            n_earlier += run < first_later
        self.earlier.resize(n_earlier)
        self.later.resize(count - n_earlier)

    @kernel
    def sweep(self, track: int) -> None:
        """Give each run that starts at the boundary the best states of the runs that may come before it."""
        direction = self.directions[track]
        earlier = self.earlier.span()
        later = self.later.span()
        n_before = self.n_before.span()
        purity = self.purity.span()
        iv = self.iv.span()
        run_size = len(self.directions) * self.n_states
        # Read from one place earlier, so that lane k has the states of a bin less.
        states = self.best.span()[LANES - 1 + track * self.n_states :]
        before_turn = self.best.span()[LANES - 1 + self.origins[track] * self.n_states :]
        out = self.states(0, track)
        running = self.running.resize(LANES * (len(earlier) + 1))
        is_falling = direction == FALLING
        for k in range(0, self.n_states, LANES):
            can_follow = running_sum(splat(1.0)) + k > 1  # A first bin follows none.
            top = splat(-math.inf)
            store(running, LANES * len(earlier) if is_falling else 0, top)
            for i in range(len(earlier)):
                place = len(earlier) - 1 - i if is_falling else i
                run = earlier[place]
                if purity[run] * direction <= 0:
                    first = run * run_size + k
                    top = higher(top, higher(load(states, first), load(before_turn, first)))
                store(running, LANES * (place if is_falling else place + 1), where(can_follow, top, -math.inf))
            for i in range(len(later)):
                run = later[i]
                gain = iv[run] if purity[run] * direction >= 0 else -math.inf
                store(out, run * run_size + k, load(running, LANES * n_before[i]) + gain)

    @inline
    def may_follow(self, run: int, later: int, direction: int) -> bool:
        risk = self.risk.span()
        purity = self.purity.span()
        follows_trend = (risk[later] - risk[run]) * direction >= 0
        return follows_trend and purity[run] * direction <= 0 <= purity[later] * direction


@inline
def run_of(start: int, stop: int) -> int:
    """A run's number. Runs are ordered by their stop, and then by their start."""
    return ((stop * (stop - 1)) >> 1) + start


@inline
def higher(first: Any, second: Any) -> Any:
    return where(first > second, first, second)


@entry
def find_woes(good: Floats, bad: Floats, starts: Ints, good_unit: float, bad_unit: float, woe: Floats) -> None:
    """For the bins of some columns, which lie end to end."""
    for column in range(len(starts) - 1):
        all_good = 0.0
        all_bad = 0.0
        for i in range(starts[column], starts[column + 1]):
            all_good += good[i]
            all_bad += bad[i]
        for i in range(starts[column], starts[column + 1]):
            woe[i] = weight_of_evidence(good[i], bad[i], all_good, all_bad, good_unit, bad_unit)


@entry
def merge_batch(merger: Merger, batch: Batch, start: int, stop: int) -> None:
    """Set the batch's `opens`, for the columns from `start` to `stop`."""
    for column in range(start, stop):
        merger.take_up(batch, column)
        if len(merger.good):
            fill_states(merger)
            track = best_track(merger, batch.first_end[column])
            trace_back(merger, track, batch.opens[batch.starts[column] :])


@inline
def fill_states(merger: Merger) -> None:
    """Fill `best`, one boundary after another."""
    n = len(merger.good)
    n_runs = run_of(0, n + 1)
    merger.iv.resize(n_runs)
    merger.risk.resize(n_runs)
    merger.purity.resize(n_runs)
    merger.best.resize(LANES + n_runs * len(merger.directions) * merger.n_states)
    for boundary in range(n):
        merger.measure_runs(boundary)
        if boundary == 0:
            merger.start_states()
            continue
        merger.list_runs(boundary)
        for track in range(len(merger.directions)):
            merger.sweep(track)


@inline
def best_track(merger: Merger, first_end: int) -> int:
    """Set `tops`, and return the track to end on."""
    n = len(merger.good)
    tops = merger.tops.resize(len(merger.directions))
    best = 0.0
    for track in range(first_end, len(tops)):
        top = 0.0
        for run in range(run_of(0, n), run_of(0, n + 1)):
            if merger.iv.span()[run] > -math.inf:
                for k in range(merger.max_bins):
                    top = greater(top, merger.value(run, track, k))
        if track >= 2:  # Noise alone gives a turn some gain, since a peak or valley may also be monotonic.
            plain = greater(tops[0], tops[1])
            noise = merger.good_unit / merger.all_good + merger.bad_unit / merger.all_bad  # For each degree of freedom.
            if top - plain <= greater(TURN_SHARE * plain, TURN_CHI_SQUARE * noise):
                top = 0.0
        tops[track] = top
        best = greater(best, top)
    track = first_end
    while tops[track] < best - IV_TIE * (1 + best):
        track += 1
    return track


@inline
def trace_back(merger: Merger, track: int, opens: Ints) -> None:
    """Set `opens` to 1 at each pre-bin that starts a bin of the best merging that ends on `track`."""
    iv = merger.iv.span()
    stop = len(merger.good)
    top = merger.tops.span()[track]
    slack = IV_TIE * (1 + top)
    later = -1
    k = 0
    start = 0
    need = top - slack
    # The last bin may be any number k; each earlier one is the number before.
    while stop and 0 <= k < merger.max_bins:
        run = run_of(start, stop)
        fits = iv[run] > -math.inf and (later < 0 or merger.may_follow(run, later, merger.directions[track]))
        if fits and merger.value(run, track, k) >= need:
            if merger.states(run, track)[k] < need:
                track = merger.origins[track]
            opens[start] = 1
            need = merger.states(run, track)[k] - iv[run] - slack
            later = run
            stop = start
            start = 0
            k -= 1
        elif start + 1 < stop:
            start += 1
        elif later < 0:  # No last bin fits with this k.
            start = 0
            k += 1
        else:
            break
