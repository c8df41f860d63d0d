"""Eases the wait for the compiler: says what is being compiled and, in a notebook, compiles the rest meanwhile."""

import contextlib
import functools
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Iterator

SECONDS_UNANNOUNCED = 0.6  # The last step of a compilation cannot be interrupted, and takes up to the rest of a second.
SECONDS_BETWEEN_REPEATS = 1.5
BACKGROUND_VARIABLE = "TREEJIT_BACKGROUND_WARM"


class Notices:
    """Prints a line for each long compilation, and for short ones once they add up. The compiler's lock guards it."""

    def __init__(self) -> None:
        self.enabled = True
        self._subject = ""  # Empty once it has been announced.
        self._started = 0.0
        self._unannounced = 0.0  # The seconds of earlier, short compilations.
        self._last_subject = ""
        self._last_printed = 0.0

    @contextlib.contextmanager
    def compiling(self, subject: str) -> Iterator[None]:
        self._subject = subject
        self._started = time.monotonic() - self._unannounced
        yield
        self.check()
        self._unannounced = time.monotonic() - self._started if self._subject else 0.0

    def check(self) -> None:
        """Call this between the steps of a compilation."""
        now = time.monotonic()
        if not (self.enabled and self._subject) or now - self._started < SECONDS_UNANNOUNCED:
            return
        if self._subject != self._last_subject or now - self._last_printed > SECONDS_BETWEEN_REPEATS:
            reason = "" if self._last_subject else " Later runs load it from a cache."
            print(f"treejit: compiling {self._subject}.{reason}", file=sys.stderr, flush=True)
            self._last_subject = self._subject
            self._last_printed = now
        self._subject = ""


notices = Notices()


def subject_of(module_name: str) -> str:
    """What a user would call a module's kernels: the SUBJECT of the nearest package that has one."""
    package = module_name
    while package := package.rpartition(".")[0]:
        if subject := getattr(sys.modules.get(package), "SUBJECT", None):
            return subject
    return module_name


@functools.cache
def start_background_warming() -> "subprocess.Popen[bytes] | None":
    """The process stops when its input closes, and so at the latest when this one ends."""
    if not _in_notebook() or os.environ.get(BACKGROUND_VARIABLE) == "0":
        return None
    folders = [folder for folder in sys.path if isinstance(folder, str)]  # Imports ignore the others too.
    try:
        return subprocess.Popen(
            [sys.executable, "-m", "treejit", "warm", "--background"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)},  # So that it finds the same treejit.
            process_group=0,  # So that interrupting a cell leaves it running.
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),  # For Windows. Elsewhere it lowers its own.
        )
    except OSError:
        return None


def _in_notebook() -> bool:
    """IPython's shell has a kernel in Jupyter, Colab and VS Code, but not in a terminal."""
    if multiprocessing.parent_process() is not None:  # Each worker of a forked pool has a copy of the shell.
        return False
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
