"""Runs kernels, which release the GIL, on plain threads.

Threads live for one call. There is no pool to deadlock when calls nest or to go stale in a forked child.
An executor would refuse work once the main thread has ended, as it has in many servers.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import TypeVar

import joblib

T = TypeVar("T")
R = TypeVar("R")

VALUES_PER_THREAD = 400_000  # Less work than this does not repay starting a thread.
VALUES_PER_TASK = 20_000_000  # Bounds the wait for Ctrl-C.
LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")  # joblib sets both in its workers.


def thread_count(n_jobs: int | None) -> int:
    """-1 means all usable cores, -2 all but one, and so on. None means all that the environment's limits allow."""
    if n_jobs is None:
        return min([usable_cores(), *_thread_limits()])
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, usable_cores() + 1 + int(n_jobs))


def _thread_limits() -> list[int]:
    limits = []
    for variable in LIMIT_VARIABLES:
        outermost = os.environ.get(variable, "").partition(",")[0].strip()  # OpenMP takes one for each nested level.
        if outermost.isdecimal() and int(outermost) > 0:
            limits.append(int(outermost))
    return limits


def usable_cores() -> int:
    return _cores_of(os.getpid())  # A forked child may be given other cores.


@cache
def _cores_of(process: int) -> int:
    return joblib.cpu_count()  # Honours affinity and container quotas, and reads several files to do so.


def run_tasks(
    function: Callable[[T], R], tasks: Iterable[T], n_threads: int, abort: Callable[[], None] | None = None
) -> list[R]:
    """Map `function` over `tasks`. On an error or Ctrl-C, `abort` tells the running ones to return."""
    tasks = list(tasks)
    n_threads = min(n_threads, len(tasks))
    if n_threads <= 1 and abort is None:
        return [function(task) for task in tasks]
    waiting = deque(enumerate(tasks))
    results: dict[int, R] = {}
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def work() -> None:
        try:
            while numbered := _next(waiting):
                position, task = numbered
                results[position] = function(task)
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    threads = [threading.Thread(target=work, name="treejit") for _ in range(n_threads)]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            if error := outcomes.get():
                raise error
    except BaseException:
        waiting.clear()
        if abort is not None:
            abort()
        raise
    finally:
        for thread in threads:
            if thread.is_alive():
                thread.join()
    return [results[position] for position in range(len(tasks))]


def _next(waiting: deque[T]) -> T | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def run_ranges(function: Callable[[int, int], R], length: int, values_each: int, n_threads: int) -> list[R]:
    """Call `function(start, stop)` on consecutive ranges that cover `length` items of `values_each` values."""
    values = length * values_each
    n_threads = min(n_threads, values // VALUES_PER_THREAD)
    if n_threads <= 1 and values <= VALUES_PER_TASK:
        return [function(0, length)]
    n_threads = max(n_threads, 1)
    ranges_per_thread = math.ceil(values / (n_threads * VALUES_PER_TASK))
    n_ranges = min(length, n_threads * ranges_per_thread)
    bounds = [length * i // n_ranges for i in range(n_ranges + 1)]
    return run_tasks(lambda i: function(bounds[i], bounds[i + 1]), range(n_ranges), n_threads)
