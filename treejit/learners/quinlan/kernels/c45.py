"""C4.5's policy, as Weka's J48 has it: the best gain ratio among the splits of at least average gain.

Counts are weights. A split is judged on the rows that have its column, and the others enter every branch
with that branch's share. To *beat* a figure is to exceed it by more than SMALL.
"""

import math

from treejit.grow.kernels.grower import LEFT, RIGHT
from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.learners.quinlan.kernels.multiway import SMALL, MultiwayGrower
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import MISSING_RANK, pack, payload_of, slot_of
from treejit.primitives.keys import MISSING, mirror
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import as_floats, bits_float, greater, lesser

NEAR = 1e-5  # No cut separates numbers this close, unless that would rule out half of the cuts.
MOST_SIDE = 25.0
BELOW_AVERAGE = 1e-3


class Candidate(Struct):
    valid: bool
    gain: float  # In bits.
    ratio: float
    cut: int
    list_index: int


class C45Grower(MultiwayGrower):
    min_weight: float
    is_number: Bytes  # By column.
    is_boolean: Bytes  # By column. It is stored as a cut, but judged as two levels.
    averaged: Bytes  # By column. One with very many levels would distort the average gain.

    candidates: Buffer[Records[Candidate]]
    cuts: Buffer[Ints]

    @kernel
    def split(self, frame: Frame, node: Node) -> bool:
        job, criterion = self.job, self.criterion
        majority = 0.0
        for label in range(criterion.n_values):
            majority = greater(majority, criterion.total.span()[label])
        if criterion.weight < 2 * self.min_weight - SMALL or criterion.weight - majority < SMALL:
            return False
        if not frame.is_sorted:
            self.sort_lists(frame)
        candidates, list_index = self.candidates.resize(job.columns.n_columns), self.first_list
        rows, total_gain, n_averaged = self.rows_by_slot(frame), 0.0, 0
        for column in range(len(candidates)):
            candidate = candidates[column]
            candidate.valid, candidate.list_index = False, list_index
            if job.stop:
                return False
            if job.n_levels[column]:
                self.read_levels(frame, column)
                self.judge_levels(candidate)
            else:
                self.judge_cuts(candidate, column, self.row_list(frame, list_index), rows)
                list_index += 1
            if candidate.valid and self.averaged[column]:
                total_gain, n_averaged = total_gain + candidate.gain, n_averaged + 1
        best, ratio = NONE, 0.0
        for column in range(len(candidates) if n_averaged else 0):
            candidate = candidates[column]
            contends = candidate.valid and candidate.gain >= total_gain / n_averaged - BELOW_AVERAGE
            if contends and candidate.ratio > ratio + SMALL and candidate.gain * criterion.weight >= job.min_gain:
                best, ratio = column, candidate.ratio
        if best == NONE:
            return self.split_off_missing(frame, node)
        node.column, node.gain, node.n_children = best, candidates[best].gain * criterion.weight, 2
        if job.n_levels[best]:
            self.branch_by_level(frame, node, True)
            return True
        entries = self.row_list(frame, candidates[best].list_index)
        self.column, self.cut, self.missing = best, candidates[best].cut, NONE
        self.mark_list(frame, node, entries)
        for i in range(self.cut, len(entries)):
            if payload_of(entries[i]) == MISSING_RANK:
                self.sides.span()[slot_of(entries[i])] = LEFT | RIGHT
        self.branch_by_side(frame)
        return True

    @inline
    def rate(self, candidate: Candidate, gain: float, branch_logs: float, unknown: float) -> None:
        """`branch_logs` is Σ w·log2(w) over the branches."""
        criterion = self.criterion
        information = criterion.xlogx(criterion.weight) - branch_logs - criterion.xlogx(unknown)
        candidate.gain, candidate.ratio = gain, gain * criterion.weight / information if information > SMALL else 0.0

    @kernel
    def judge_levels(self, candidate: Candidate) -> None:
        criterion, levels, known = self.criterion, self.levels, clear(self.left.span())
        reduction, branch_logs, n_large = 0.0, 0.0, 0
        for i in range(levels.present.span()[0] == 0, len(levels.present)):
            cell = levels.cell(i, criterion.width)
            accumulate(known, cell, 1.0)
            reduction -= criterion.impurity_in(cell)
            branch_logs += criterion.xlogx(criterion.weight_in(cell))
            n_large += criterion.weight_in(cell) >= self.min_weight - SMALL
        gain, weight = (reduction + criterion.impurity_in(known)) / criterion.weight, criterion.weight_in(known)
        candidate.valid = n_large >= 2
        self.rate(candidate, gain if gain * weight >= SMALL else 0.0, branch_logs, criterion.weight - weight)

    @kernel
    def judge_cuts(self, candidate: Candidate, column: int, entries: Ints, rows: Ints) -> None:
        criterion, absent = self.criterion, clear(self.absent.span())
        entries = entries[: self.sum_missing(entries, absent)]
        weight, impurity, unknown = criterion.weight, criterion.impurity, criterion.weight_in(absent)
        side = 0.0 if self.is_boolean[column] else 0.1 * (weight - unknown) / criterion.n_values
        side = self.min_weight if side <= self.min_weight + SMALL else lesser(side, MOST_SIDE)
        n_cuts = self.list_cuts(column, entries, rows, side - SMALL, weight - unknown - side + SMALL)
        if n_cuts == 0:
            return
        # For the scan, the node is its known rows.
        accumulate(criterion.total.span(), absent, -1.0)
        criterion.weight, criterion.impurity = weight - unknown, criterion.impurity_in(criterion.total.span())
        criterion.tolerance = SMALL * weight
        gain, cut = criterion.scan_rows(self.cuts.span(), 0, len(entries) - 1, clear(self.left.span()), SMALL * weight)
        accumulate(criterion.total.span(), absent, 1.0)
        criterion.weight, criterion.impurity = weight, impurity
        gain = (gain - math.log2(n_cuts)) / weight  # The cost of saying which cut it is.
        if cut < 0 or gain <= SMALL:
            candidate.valid, candidate.gain, candidate.ratio = self.is_boolean[column] > 0, 0.0, 0.0
            return
        left = cut + 1.0
        if criterion.weighted:
            left = 0.0
            for i in range(cut + 1):
                left += criterion.weights.span()[slot_of(entries[i])]
        candidate.valid, candidate.cut = True, cut
        self.rate(candidate, gain, criterion.both_sides(left, weight - unknown), unknown)

    @kernel
    def list_cuts(self, column: int, entries: Ints, rows: Ints, least: float, most: float) -> int:
        """Copy the list to `cuts` with ranks that change only at the allowed cuts. Returns their number."""
        if len(entries) < 2 or payload_of(entries[0] ^ entries[len(entries) - 1]) == 0:
            return 0
        cuts, keys, near = self.cuts.resize(len(entries)), self.sorter.keys.resize(len(entries)), -math.inf
        values = as_floats(keys)
        if self.is_number[column]:
            for i in range(len(entries)):
                keys[i] = rows[slot_of(entries[i])]
            self.job.columns.gather(column, keys, keys)
            n_distinct, n_apart, previous = 0, 0, math.inf
            for i in range(len(entries)):
                values[i] = bits_float(mirror(keys[i]))
                n_distinct, n_apart = n_distinct + (previous < values[i]), n_apart + (previous + NEAR < values[i])
                previous = values[i]
            near = NEAR if 2 * n_apart > n_distinct else near
        weights, weighted, left, n_cuts = self.criterion.weights.span(), self.criterion.weighted, 0.0, 0
        for i in range(len(entries)):
            if i and payload_of(entries[i - 1] ^ entries[i]) != 0 and least <= left <= most:
                n_cuts += near < 0 or values[i - 1] + near < values[i]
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
                node.column, node.gain, node.n_children, node.missing, node.high = column, gain, 2, 1, MISSING
                for code in range(self.job.n_levels[column]):
                    self.routes.extend(1)[0] = pack(code, 0)
                node.n_levels = self.job.n_levels[column]
                return True
        return False
