"""Runs the growers of one tree. A busy thread hands the bottom of its stack to an idle one.

A frame takes its histogram along, so every node sees the same sums whichever thread grows it.
"""

import threading

import numpy as np

from treejit.grow.kernels.binned import BinnedCartGrower, fill_histogram
from treejit.grow.kernels.grower import CAN_SHARE, DONE, NEEDS_HISTOGRAM, Grower, grow
from treejit.grow.kernels.records import Job
from treejit.primitives.binning import GROUP
from treejit.runtime.threads import VALUES_PER_TASK, run_ranges, run_tasks


def hand_over(giver: Grower, taker: Grower) -> None:
    """Move the frame at the bottom of one's stack to the other's empty stack."""
    place = giver.bottom
    frame: np.ndarray = np.array(giver.frames.span()[place : place + 1])
    start = frame["start"][0]
    n_words = frame["size"][0] * frame["n_lists"][0]
    n_floats = giver.histogram_size if frame["has_histogram"][0] else 0
    histogram = giver.histograms.span()[place * giver.histogram_size :][:n_floats]
    giver.bottom = place + 1
    taker.bottom = 0
    frame["start"] = 0
    taker.frames.resize(1)[:] = frame
    taker.arena.resize(n_words)[:] = giver.arena.span()[start : start + n_words]
    taker.histograms.resize(len(histogram))[:] = histogram


class Crew:
    """The first grower starts with the root."""

    def __init__(self, job: Job, growers: list[Grower]) -> None:
        self.job = job
        self.growers = growers
        self.idle = growers[1:]
        self.changed = threading.Condition()
        job.idle = len(self.idle)

    def run(self, interruptible: bool) -> None:
        """Signals reach the main thread only between kernels, so a long job leaves that thread waiting."""
        if interruptible or len(self.growers) > 1:
            run_tasks(self.work, self.growers, len(self.growers), self.stop)
        else:
            self.work(self.growers[0])

    def stop(self) -> None:
        with self.changed:
            self.job.stop = True
            self.changed.notify_all()

    def work(self, grower: Grower) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: grower not in self.idle or self.is_over())
                if self.is_over():
                    return
            self.finish_stack(grower)

    def is_over(self) -> bool:
        return self.job.stop or len(self.idle) == len(self.growers)

    def finish_stack(self, grower: Grower) -> None:
        while not self.job.stop:
            status = grow(grower, VALUES_PER_TASK)
            if status == DONE:
                break
            if status == NEEDS_HISTOGRAM:
                assert isinstance(grower, BinnedCartGrower)
                self.fill_together(grower)
            elif status == CAN_SHARE:
                with self.changed:
                    if self.idle:
                        hand_over(grower, self.idle.pop())
                        self.job.idle = len(self.idle)
                        self.changed.notify_all()
        with self.changed:
            self.idle.append(grower)
            self.job.idle = len(self.idle)
            if self.is_over():
                self.changed.notify_all()

    def fill_together(self, grower: BinnedCartGrower) -> None:
        n_groups = len(grower.bins.n_bins) // GROUP
        n_values = grower.criterion.n_rows * GROUP
        run_ranges(lambda start, stop: fill_histogram(grower, start, stop), n_groups, n_values, self.job.idle + 1)
        grower.must_fill = False
