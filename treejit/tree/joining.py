"""Joins trees into one set of flat arrays."""

import threading

import numpy as np

from treejit.tree.flat import Tree

SPARE_ROOM = 1.25  # Over the size that the trees so far suggest. What is never written takes no memory.


class Joiner:
    """Lays trees end to end as they come. Keeping them all and joining them would take twice the memory."""

    def __init__(self, n_parts: int) -> None:
        self.n_parts, self.n_laid, self.lock = n_parts, 0, threading.Lock()
        self.waiting: dict[int, Tree] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.lengths: dict[str, int] = {}

    def add(self, place: int, part: Tree) -> None:
        """Threads may call this, in any order of places. None waits while another copies."""
        self.waiting[place] = part
        if self.lock.acquire(blocking=False):
            try:
                self._lay_waiting()
            finally:
                self.lock.release()

    def _lay_waiting(self) -> None:
        while self.n_laid in self.waiting:
            for name, array in self.waiting.pop(self.n_laid).arrays().items():
                self._append(name, array)
            self.n_laid += 1

    def _append(self, name: str, part: np.ndarray) -> None:
        start = self.lengths.get(name, 0)
        self.lengths[name] = stop = start + len(part)
        if name not in self.arrays or stop > len(self.arrays[name]):
            room = int(SPARE_ROOM * stop * self.n_parts / (self.n_laid + 1))
            roomy = np.empty((room, *part.shape[1:]), part.dtype)
            roomy[:start] = self.arrays.get(name, part)[:start]
            self.arrays[name] = roomy
        self.arrays[name][start:stop] = part

    def finish(self) -> Tree:
        self._lay_waiting()
        for name, array in self.arrays.items():
            array.resize((self.lengths[name], *array.shape[1:]), refcheck=False)
        return Tree(**self.arrays)
