"""The side that sees rows: draws them, and sums those of a node."""

import math

from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.primitives.binning import GROUP, MAX_BINS, MOST_LEVELS, Bins, bin_of
from treejit.primitives.cells import clear
from treejit.primitives.entries import pack, payload_of, read_ahead
from treejit.primitives.keys import LARGEST, MISSING, Columns
from treejit.primitives.random import scramble, uniform
from treejit.runtime import Buffer, Floats, Ints, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

# A *range* asks about the keys from LOW to HIGH, which lie in one BIN of a COLUMN. A key's cell is
# FIRST + (key >> SHIFT) - (LOW >> SHIFT); if FIRST is ROW_BY_ROW, each row gets a cell of its own.
COLUMN, BIN, LOW, HIGH, SHIFT, FIRST, RANGE_FIELDS = range(7)
ROW_BY_ROW = -1
RUN = 8192  # Rows picked at a time, so that the lists stay in cache.
LARGEST_RATE = 30.0  # Of one Poisson draw. A larger rate is a sum of several.


@entry
def scrambled(value: int) -> int:
    return scramble(value)


@entry
def draw_uniform(seed: int, first: int, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = uniform(seed, first + i)


@entry
def draw_counts(seed: int, first: int, rates: Floats) -> None:
    """Replace each rate by a Poisson draw, which depends on the row's place in the table alone."""
    for i in range(len(rates)):
        left = rates[i]
        total = 0
        own = scramble(seed + first + i)
        while left > 0:
            rate = lesser(left, LARGEST_RATE)
            count = 0
            chance = math.exp(-rate)
            share = uniform(own, 0)
            while share > chance > 0:
                share -= chance
                count += 1
                chance *= rate / count
            left -= rate
            total += count
            own = scramble(own)
        rates[i] = total


class Counter(Struct):
    """Sums one block's rows into cells."""

    criterion: CellCriterion
    columns: Columns
    bins: Bins
    n_levels: Ints
    offsets: Ints  # As in `bins`, but with a cell for every level of every column.

    keys: Buffer[Ints]
    picked: Buffer[Ints]  # The rows in a column's ranges,
    places: Buffer[Ints]  # and their bins, and then their ranges.
    firsts: Buffer[Ints]  # By bin: its first range, and the one after its last.
    stops: Buffer[Ints]
    found: Buffer[Ints]  # Range and key of each row that has a cell of its own.
    found_cells: Buffer[Floats]

    @kernel
    def load(self, members: Ints, centre: float, summary: Floats) -> None:
        """Turn row numbers into entries, in place, hand the rows to the criterion, and fill `summary`."""
        for slot in range(len(members)):
            members[slot] = pack(slot, payload_of(members[slot]))
        self.criterion.load_weights(members, len(members))
        self.criterion.summarise(members, centre, summary)

    @inline
    def keys_of(self, column: int, members: Ints) -> Ints:
        keys = self.keys.resize(len(members))
        self.columns.gather(column, members, keys)
        return keys

    @inline
    def fill(self, members: Ints, histogram: Floats) -> None:
        """Sum the loaded members into the histogram of all columns."""
        criterion = self.criterion
        offsets = self.offsets
        width = self.criterion.width
        for first in range(0, len(self.n_levels), GROUP):
            criterion.fill(histogram, offsets[first:], self.bins.column_words(first), members)
        for column in range(len(self.n_levels)):
            if self.n_levels[column] > MOST_LEVELS:  # Too many for bins, so the codes are read.
                cells = clear(histogram[offsets[column] * width : offsets[column + 1] * width])
                keys = self.keys_of(column, members)
                for slot in range(len(keys)):
                    cell = greater(keys[slot], -1) + 1
                    criterion.add_row(cells[cell * width :], slot)

    @inline
    def index_ranges(self, ranges: Ints, start: int) -> int:
        """Set `firsts` and `stops` for the column of range `start`. Returns the first range of the next column."""
        firsts = self.firsts.resize(MAX_BINS)
        stops = self.stops.resize(MAX_BINS)
        place = start
        for b in range(MAX_BINS):
            stops[b] = 0
        column = ranges[start * RANGE_FIELDS + COLUMN]
        while place * RANGE_FIELDS < len(ranges) and ranges[place * RANGE_FIELDS + COLUMN] == column:
            b = ranges[place * RANGE_FIELDS + BIN]
            if stops[b] == 0:
                firsts[b] = place
            stops[b] = place + 1
            place += 1
        return place

    @inline
    def pick(self, column: int, members: Ints, ranges: Ints) -> Ints:
        """The members that are in one of the column's ranges. Leaves their `keys` and `places`."""
        firsts = self.firsts.span()
        stops = self.stops.span()
        words = self.bins.column_words(column)
        picked = self.picked.resize(len(members))
        places = self.places.resize(len(members))
        n_in_bins = 0
        for i in range(len(members)):
            b = bin_of(read_ahead(words, members, i), column)
            picked[n_in_bins] = members[i]
            places[n_in_bins] = b
            n_in_bins += stops[b] > 0
        keys = self.keys_of(column, picked[:n_in_bins])
        n_picked = 0
        for i in range(n_in_bins):
            key = keys[i]
            place = firsts[places[i]]
            length = stops[places[i]] - firsts[places[i]]
            while length > 1:
                half = length >> 1
                place += half * (ranges[(place + half) * RANGE_FIELDS + LOW] <= key)
                length -= half
            picked[n_picked] = picked[i]
            places[n_picked] = place
            keys[n_picked] = key
            n_picked += (ranges[place * RANGE_FIELDS + LOW] <= key) & (key <= ranges[place * RANGE_FIELDS + HIGH])
        return picked[:n_picked]


@entry
def count_node(
    counter: Counter, members: Ints, centre: float, column: int, summary: Floats, ends: Ints, histogram: Floats
) -> None:
    """The rows' least and greatest key in `column` unless it is negative, their histogram unless it is empty, and
    two summaries: the second with squared weights, for the criterion's `noise`."""
    criterion = counter.criterion
    counter.load(members, centre, summary)
    if column >= 0:
        keys = counter.keys_of(column, members)
        low = LARGEST
        high = MISSING
        for i in range(len(keys)):
            known = LARGEST if keys[i] == MISSING else keys[i]
            low = lesser(low, known)
            high = greater(high, keys[i])
        ends[0] = low
        ends[1] = high
    if len(histogram):
        counter.fill(members, histogram)
    if criterion.weighted:
        weights = criterion.weights.span()
        for slot in range(len(members)):
            weights[slot] *= weights[slot]
        criterion.summarise(members, centre, summary[len(summary) >> 1 :])
    for slot in range(len(members)):  # Plain rows again, for the next pass.
        members[slot] = payload_of(members[slot])


@entry
def count_ranges(
    counter: Counter, members: Ints, centre: float, ranges: Ints, base: int, summary: Floats, cells: Floats, ends: Ints
) -> None:
    """Sum the rows in each range's cells, and note each cell's least and greatest key. Ranges are in order,
    and numbered from `base`."""
    criterion = counter.criterion
    width = counter.criterion.width
    start = 0
    while start * RANGE_FIELDS < len(ranges):
        column = ranges[start * RANGE_FIELDS + COLUMN]
        start = counter.index_ranges(ranges, start)
        for first in range(0, len(members), RUN):
            picked = counter.pick(column, members[first : lesser(first + RUN, len(members))], ranges)
            if not len(picked):
                continue
            counter.load(picked, centre, summary)
            keys = counter.keys.span()
            places = counter.places.span()
            for slot in range(len(picked)):
                key = keys[slot]
                asked = ranges[places[slot] * RANGE_FIELDS :]
                if asked[FIRST] == ROW_BY_ROW:
                    found = counter.found.extend(2)
                    found[0] = base + places[slot]
                    found[1] = key
                    criterion.add_row(clear(counter.found_cells.extend(width)), slot)
                else:
                    cell = asked[FIRST] + ((key >> asked[SHIFT]) - (asked[LOW] >> asked[SHIFT]))
                    ends[2 * cell] = lesser(ends[2 * cell], key)
                    ends[2 * cell + 1] = greater(ends[2 * cell + 1], key)
                    criterion.add_row(cells[cell * width :], slot)
