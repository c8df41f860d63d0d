"""Fills the compile cache ahead of need, by running every exercise."""

import os
import sys
import threading
import time
import warnings

from joblib import Parallel, delayed

from treejit.runtime import cache
from treejit.runtime.threads import thread_count
from treejit.runtime.waiting import notices
from treejit.warming.exercises import Exercise, all_exercises

LOWEST_PRIORITY = 19


def warm(n_jobs: int) -> None:
    started = time.monotonic()
    if not cache.is_writable(warm):
        sys.exit("treejit: no cache folder can be written. Set NUMBA_CACHE_DIR to one that can.")
    listed = all_exercises()
    # The compiler's memory grows, so joblib replaces a worker between two exercises. No work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    processes = Parallel(thread_count(n_jobs), batch_size=1, return_as="generator")
    for n_done, name in enumerate(processes(delayed(_run)(exercise) for exercise in listed), 1):
        print(f"[{n_done}/{len(listed)}] {name}", flush=True)
    print(f"treejit: the kernels are ready, after {time.monotonic() - started:.0f} s.")


def warm_in_background() -> None:
    """One process at low priority, which stops early if its input closes."""
    if sys.platform != "win32":  # There, the parent sets the priority.
        os.nice(LOWEST_PRIORITY)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warm(1)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _run(exercise: Exercise) -> str:
    notices.enabled = False
    with warnings.catch_warnings(action="ignore"):
        exercise.run()
    return exercise.name
