"""Weight of evidence, and the exact search for the merging of pre-bins with the highest information value.

A *run* is the pre-bins from `start` up to `stop`, taken as one bin. A *track* is a stretch of a trend in which the
event rate moves one way; a peak is a rising track, then a falling one whose origin is the first.

    best[run, track, k] = the highest IV of k + 1 bins that cover all up to the run's stop, the last being the run

The trend ties a run only to the one before it. So at each boundary, the runs that stop there and those that start
there are sorted together by risk, and one sweep with a running maximum finds the best predecessor of each.
That takes n² log n + n² k steps for n pre-bins, where trying every pair takes n³ k.
"""

import math

from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Floats, Ints, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import greater

RISING = 1
FREE = 0
FALLING = -1
# IVs closer than this, times one plus their size, are equal. The fewest bins and the earliest cuts win.
IV_TIE = 1e-12
RISK_STEPS = 2.0**30  # For each unit of WOE, in the integers that are sorted.
# A likelihood-ratio statistic of 5.5 standard deviations. Chance gives it to one run in 20 million, and a column
# has a few thousand small ones.
OVERWHELMING = 30.0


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


class Merger(Struct):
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
    best: Buffer[Floats]
    running: Buffer[Floats]

    @inline
    def states(self, run: int, track: int) -> Floats:
        """By k: `best[run, track, k]`."""
        first = (run * len(self.directions) + track) * self.max_bins
        return self.best.span()[first : first + self.max_bins]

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
        apart = deviance(good, bad) + deviance(near_good, near_bad)
        return rows == 0 or deviance(good + near_good, bad + near_bad) - apart > OVERWHELMING

    @kernel
    def measure_runs(self, start: int) -> None:
        """Set the IV, risk and purity of every run from `start`, and its first states."""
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
                for track in range(len(self.directions)):
                    states = self.states(run, track)
                    for k in range(len(states)):
                        states[k] = -math.inf
                    if start == 0:
                        states[0] = iv[run]

    @kernel
    def list_runs(self, boundary: int) -> Ints:
        """The runs that meet at a boundary: those that stop there, then those that start there; or by risk."""
        n = len(self.good)
        count = 0
        keys = self.sorter.keys.resize(n)
        runs = self.sorter.items.resize(n)
        for other in range(n + 1):
            run = run_of(other, boundary) if other < boundary else run_of(boundary, other)
            if other != boundary and self.iv.span()[run] > -math.inf:
                keys[count] = self.risk.span()[run]
                runs[count] = run
                count += 1
        if self.directions[0] != FREE:
            self.sorter.sort(count)
        return runs[:count]

    @kernel
    def sweep(self, runs: Ints, boundary: int, track: int) -> None:
        """Give each run that starts at the boundary the best states of the runs that may come before it."""
        direction = self.directions[track]
        running = self.running.resize(self.max_bins - 1)
        for k in range(len(running)):
            running[k] = -math.inf
        for i in range(len(runs)):
            place = len(runs) - 1 - i if direction == FALLING else i
            run = runs[place]
            states = self.states(run, track)
            push = self.purity.span()[run] * direction
            stops_here = run < run_of(0, boundary + 1)
            if stops_here:
                if push <= 0:
                    before_turn = self.states(run, self.origins[track])
                    for k in range(len(running)):
                        running[k] = greater(running[k], greater(states[k], before_turn[k]))
            elif push >= 0:
                iv = self.iv.span()[run]
                for k in range(len(running)):
                    states[k + 1] = running[k] + iv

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


@entry
def fill_states(merger: Merger) -> None:
    """Fill `best`, one boundary after another."""
    n = len(merger.good)
    n_runs = run_of(0, n + 1)
    merger.iv.resize(n_runs)
    merger.risk.resize(n_runs)
    merger.purity.resize(n_runs)
    merger.best.resize(n_runs * len(merger.directions) * merger.max_bins)
    for boundary in range(n):
        merger.measure_runs(boundary)
        if boundary:
            runs = merger.list_runs(boundary)
            for track in range(len(merger.directions)):
                merger.sweep(runs, boundary, track)


@entry
def trace_back(merger: Merger, track: int, opens: Ints) -> float:
    """Set `opens` to 1 at each pre-bin that starts a bin of the best merging that ends on `track`. Returns its IV."""
    iv = merger.iv.span()
    stop = len(merger.good)
    top = 0.0
    for start in range(stop):
        if iv[run_of(start, stop)] > -math.inf:
            for k in range(merger.max_bins):
                top = greater(top, merger.value(run_of(start, stop), track, k))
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
    return top
