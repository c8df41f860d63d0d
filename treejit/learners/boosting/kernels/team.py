"""A barrier for threads that run the same kernel.

Most waits last microseconds, so a thread first spins, and then offers its core to others between looks. If the wait
still goes on, the thread that it waits for probably has no core, so it sleeps, and the last to arrive wakes it.

A thread can reach the next barrier while another is still waking from this one, but it can get no further. So even and
odd barriers each have their own count of sleepers, and their own signals.
"""

import numpy as np

from treejit.runtime import Ints, Struct, kernel
from treejit.runtime.intrinsics import atomic_add, atomic_load, yield_thread
from treejit.runtime.signals import Signals
from treejit.runtime.threads import usable_cores

# The words of `state`, far enough apart to lie on cache lines of their own.
ARRIVED = 0  # The threads at this barrier.
PASSED = 16  # The barriers that all threads have reached.
STOPPED = 32
SLEEPERS = 48  # Two words: the threads asleep at an even barrier, and at an odd one.

OPEN = 1 << 32  # Added to a count of sleepers when they are woken, so that no more fall asleep.
SPINS = 20_000  # Looks before offering the core: some microseconds.
# Offers before sleeping: about a millisecond. That must outlast a wake-up by far, or a thread that slept arrives late
# at the next barrier, where the others have fallen asleep in turn.
YIELDS = 4_000
NAP_MICROSECONDS = 20_000  # How often a sleeper checks whether the team was stopped.


class Team(Struct):
    size: int
    state: Ints
    signals: Signals  # One for each thread that can sleep, at an even barrier and at an odd one.

    @classmethod
    def of(cls, most_threads: int) -> "Team":
        """Every thread waits for the slowest, so threads beyond the number of cores could only cost time."""
        size = min(most_threads, usable_cores())
        return cls(size=size, state=np.zeros(SLEEPERS + 2, np.int64), signals=Signals.of(2 * (size - 1)))

    def stop(self) -> None:
        """Make every thread raise at its next barrier."""
        self.state[STOPPED] = 1

    @kernel
    def barrier(self) -> None:
        """Wait for all threads. Each then sees what the others wrote before they arrived."""
        passed = atomic_load(self.state, PASSED)
        parity = passed % 2
        if atomic_add(self.state, ARRIVED, 1) == self.size - 1:
            self._open(parity)
        elif not self._spin(passed):
            self._sleep(parity)
        if atomic_load(self.state, STOPPED):
            raise InterruptedError("the fit was stopped")

    @kernel
    def _open(self, parity: int) -> None:
        state = self.state
        state[ARRIVED] = 0
        state[SLEEPERS + 1 - parity] = 0  # For the next barrier. All threads have left the one before.
        atomic_add(state, PASSED, 1)
        n_sleepers = atomic_add(state, SLEEPERS + parity, OPEN)
        for sleeper in range(n_sleepers):
            self.signals.send(2 * sleeper + parity)

    @kernel
    def _spin(self, passed: int) -> bool:
        """Returns whether the barrier opened in time."""
        state = self.state
        for look in range(SPINS + YIELDS):
            if atomic_load(state, PASSED) != passed:
                return True
            if look >= SPINS:
                yield_thread()
        return False

    @kernel
    def _sleep(self, parity: int) -> None:
        sleeper = atomic_add(self.state, SLEEPERS + parity, 1)
        if sleeper >= OPEN:
            return
        while not atomic_load(self.state, STOPPED):
            if self.signals.receive(2 * sleeper + parity, NAP_MICROSECONDS):
                return
