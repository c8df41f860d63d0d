"""C4.5's policy, as Weka's J48 has it: the best gain ratio among the splits of at least average gain.

Counts are weights. A split is judged on the rows that have its column, and the others enter every branch
with that branch's share. To *beat* a figure is to exceed it by more than SMALL.
"""

import math

from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.learners.quinlan.kernels.multiway import BOTH, SMALL, MultiwayGrower
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import MISSING_RANK, pack, payload_of, slot_of
from treejit.primitives.keys import MISSING, mirror
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import as_floats, bits_float, greater, lesser

NEAR = 1e-5  # No cut separates numbers this close, unless that would rule out half of the cuts.
SIDE_SHARE = 0.1  # Each side of a cut needs this share of the mean weight of a class,
MOST_SIDE = 25.0  # but never more weight than this.
BELOW_AVERAGE = 1e-3  # Bits by which a split may fall short of the average gain.


class Candidate(Struct):
    """A column's best split."""

    valid: bool
    gain: float  # In bits.
    ratio: float
    cut: int  # The place of the last row on the left, in the column's sorted list.
    list_index: int  # Which of the frame's row lists that is.


class C45Grower(MultiwayGrower):
    min_weight: float  # At least two branches must have this much.
    is_number: Bytes  # By column.
    is_boolean: Bytes  # By column. It is stored as a cut, but judged as two levels.
    averaged: Bytes  # By column. One with very many levels would distort the average gain.

    candidates: Buffer[Records[Candidate]]  # By column.
    cuts: Buffer[Ints]  # A sorted list, as `list_cuts` leaves it.

    @kernel
    def split(self, frame: Frame, node: Node) -> bool:
        criterion = self.criterion
        majority = 0.0
        for label in range(criterion.n_values):
            majority = greater(majority, criterion.total.span()[label])
        if criterion.weight < 2 * self.min_weight - SMALL or criterion.weight - majority < SMALL:
            return False
        if not frame.is_sorted:
            self.sort_lists(frame)
        if not self.judge_columns(frame):
            return False
        best = self.best_column()
        if best == NONE:
            return self.split_off_missing(frame, node)
        candidate = self.candidates.span()[best]
        node.column = best
        node.gain = candidate.gain * criterion.weight
        node.n_children = 2
        if self.job.n_levels[best]:
            self.branch_by_level(frame, node, True)
        else:
            self.branch_by_cut(frame, node, candidate)
        return True

    @inline
    def judge_columns(self, frame: Frame) -> bool:
        """Fill `candidates`. Returns False if the fit was stopped."""
        job = self.job
        candidates = self.candidates.resize(job.columns.n_columns)
        rows = self.rows_by_slot(frame)
        list_index = self.first_list
        for column in range(len(candidates)):
            if job.stop:
                return False
            candidate = candidates[column]
            candidate.valid = False
            candidate.list_index = list_index
            if job.n_levels[column]:
                self.read_levels(frame, column)
                self.judge_levels(candidate)
            else:
                self.judge_cuts(candidate, column, self.row_list(frame, list_index), rows)
                list_index += 1
        return True

    @inline
    def best_column(self) -> int:
        """The one with the best gain ratio among those of at least average gain, or NONE."""
        candidates = self.candidates.span()
        total_gain = 0.0
        n_averaged = 0
        for column in range(len(candidates)):
            if candidates[column].valid and self.averaged[column]:
                total_gain += candidates[column].gain
                n_averaged += 1
        if n_averaged == 0:
            return NONE
        least_gain = total_gain / n_averaged - BELOW_AVERAGE
        best = NONE
        best_ratio = 0.0
        for column in range(len(candidates)):
            candidate = candidates[column]
            contends = candidate.valid and candidate.gain >= least_gain
            gains_enough = candidate.gain * self.criterion.weight >= self.job.min_gain
            if contends and gains_enough and candidate.ratio > best_ratio + SMALL:
                best = column
                best_ratio = candidate.ratio
        return best

    @inline
    def branch_by_cut(self, frame: Frame, node: Node, candidate: Candidate) -> None:
        """Send each row to its side of the cut, and the missing rows to both."""
        entries = self.row_list(frame, candidate.list_index)
        self.column = node.column
        self.cut = candidate.cut
        self.missing = NONE
        self.mark_list(frame, node, entries)
        for i in range(self.cut, len(entries)):
            if payload_of(entries[i]) == MISSING_RANK:
                self.sides.span()[slot_of(entries[i])] = BOTH
        self.branch_by_side(frame)

    @inline
    def rate(self, candidate: Candidate, gain: float, branch_logs: float, unknown: float) -> None:
        """Set the gain and its ratio. `branch_logs` is Σ w·log2(w) over the branches, `unknown` the missing weight."""
        criterion = self.criterion
        information = criterion.xlogx(criterion.weight) - branch_logs - criterion.xlogx(unknown)
        candidate.gain = gain
        candidate.ratio = 0.0
        if information > SMALL:
            candidate.ratio = gain * criterion.weight / information

    @kernel
    def judge_levels(self, candidate: Candidate) -> None:
        """Judge a branch for each of the `levels` that were just read."""
        criterion = self.criterion
        levels = self.levels
        known = clear(self.left.span())
        reduction = 0.0
        branch_logs = 0.0
        n_large = 0
        first_known = 1 if levels.present.span()[0] == 0 else 0  # Bin 0 holds the missing rows.
        for i in range(first_known, len(levels.present)):
            cell = levels.cell(i, criterion.width)
            accumulate(known, cell, 1.0)
            reduction -= criterion.impurity_in(cell)
            branch_logs += criterion.xlogx(criterion.weight_in(cell))
            if criterion.weight_in(cell) >= self.min_weight - SMALL:
                n_large += 1
        known_weight = criterion.weight_in(known)
        gain = (reduction + criterion.impurity_in(known)) / criterion.weight
        if gain * known_weight < SMALL:
            gain = 0.0
        candidate.valid = n_large >= 2
        self.rate(candidate, gain, branch_logs, criterion.weight - known_weight)

    @inline
    def least_side(self, column: int, known_weight: float) -> float:
        """The weight that each side of a cut must have."""
        side = SIDE_SHARE * known_weight / self.criterion.n_values
        if self.is_boolean[column] or side <= self.min_weight + SMALL:
            return self.min_weight
        return lesser(side, MOST_SIDE)

    @kernel
    def judge_cuts(self, candidate: Candidate, column: int, entries: Ints, rows: Ints) -> None:
        """Find the best cut in the column's sorted list, `entries`. `rows` is by slot."""
        criterion = self.criterion
        absent = clear(self.absent.span())
        entries = entries[: self.sum_missing(entries, absent)]
        weight = criterion.weight
        impurity = criterion.impurity
        unknown = criterion.weight_in(absent)
        known = weight - unknown
        side = self.least_side(column, known)
        n_cuts = self.list_cuts(column, entries, rows, side - SMALL, known - side + SMALL)
        if n_cuts == 0:
            return
        # For the scan, the node is its known rows.
        accumulate(criterion.total.span(), absent, -1.0)
        criterion.weight = known
        criterion.impurity = criterion.impurity_in(criterion.total.span())
        criterion.tolerance = SMALL * weight
        gain, cut = criterion.scan_rows(self.cuts.span(), 0, len(entries) - 1, clear(self.left.span()), SMALL * weight)
        accumulate(criterion.total.span(), absent, 1.0)
        criterion.weight = weight
        criterion.impurity = impurity
        gain = (gain - math.log2(n_cuts)) / weight  # The cost of saying which cut it is.
        if cut < 0 or gain <= SMALL:
            candidate.valid = self.is_boolean[column] > 0  # As two levels, it still counts toward the average.
            candidate.gain = 0.0
            candidate.ratio = 0.0
            return
        left = cut + 1.0
        if criterion.weighted:
            left = 0.0
            for i in range(cut + 1):
                left += criterion.weights.span()[slot_of(entries[i])]
        candidate.valid = True
        candidate.cut = cut
        self.rate(candidate, gain, criterion.both_sides(left, known), unknown)

    @kernel
    def list_cuts(self, column: int, entries: Ints, rows: Ints, least: float, most: float) -> int:
        """Copy the list to `cuts` with ranks that change only at the allowed cuts. Returns their number.

        A cut must have a weight from `least` to `most` on its left."""
        if len(entries) < 2 or payload_of(entries[0]) == payload_of(entries[len(entries) - 1]):
            return 0
        cuts = self.cuts.resize(len(entries))
        keys = self.sorter.keys.resize(len(entries))
        values = as_floats(keys)
        skips_near = False
        if self.is_number[column]:
            for i in range(len(entries)):
                keys[i] = rows[slot_of(entries[i])]
            self.job.columns.gather(column, keys, keys)
            skips_near = decode_numbers(keys)
        weights = self.criterion.weights.span()
        weighted = self.criterion.weighted
        left = 0.0
        n_cuts = 0
        for i in range(len(entries)):
            if i > 0 and payload_of(entries[i - 1]) != payload_of(entries[i]) and least <= left <= most:
                n_cuts += not skips_near or values[i - 1] + NEAR < values[i]
            cuts[i] = pack(slot_of(entries[i]), n_cuts)
            left += weights[slot_of(entries[i])] if weighted else 1.0
        return n_cuts

    @kernel
    def split_off_missing(self, frame: Frame, node: Node) -> bool:
        """C4.5 is blind to missingness. Where it finds no split at all, accept one that by missingness alone
        divides the table's classes perfectly."""
        if frame.depth:
            return False
        criterion = self.criterion
        members = self.row_list(frame, self.member_list)
        branches = self.row_list(frame, self.member_list + 1)
        for column in range(self.job.columns.n_columns):
            absent = clear(self.absent.span())
            self.job.columns.gather(column, members, branches)
            for i in range(len(members)):
                is_missing = int(branches[i] == MISSING)
                branches[i] = pack(slot_of(members[i]), is_missing)
                if is_missing:
                    criterion.add_row(absent, slot_of(members[i]))
            unknown = criterion.weight_in(absent)
            gain = criterion.gain(absent, 0.0)
            parting = criterion.xlogx(criterion.weight) - criterion.both_sides(unknown, criterion.weight)
            has_two_sides = lesser(unknown, criterion.weight - unknown) >= self.min_weight
            if has_two_sides and gain > greater(parting - SMALL, self.job.min_gain):
                node.column = column
                node.gain = gain
                node.n_children = 2
                node.missing = 1
                node.high = MISSING
                for code in range(self.job.n_levels[column]):
                    self.routes.extend(1)[0] = pack(code, 0)
                node.n_levels = self.job.n_levels[column]
                return True
        return False


@inline
def decode_numbers(keys: Ints) -> bool:
    """Turn ascending keys into floats, in place. Returns whether most distinct neighbours are over NEAR apart."""
    values = as_floats(keys)
    n_distinct = 0
    n_apart = 0
    previous = math.inf
    for i in range(len(keys)):
        value = bits_float(mirror(keys[i]))
        values[i] = value
        n_distinct += previous < value
        n_apart += previous + NEAR < value
        previous = value
    return 2 * n_apart > n_distinct
