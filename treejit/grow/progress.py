"""A progress bar for fits that turn out to be long."""

import sys
import threading
import time
from types import TracebackType
from typing import Any, Self

QUIET_SECONDS = 2.0


class Progress:
    """Shows itself once a fit has run for QUIET_SECONDS, and only in a terminal or in Jupyter."""

    def __init__(self, total: int, unit: str) -> None:
        self.total = total
        self.unit = unit
        self.done = 0
        self.started = time.monotonic()
        self.bar: Any = None
        self.lock = threading.Lock()

    def advance(self, steps: int = 1) -> None:
        """Any thread may call this."""
        with self.lock:
            steps = min(steps, self.total - self.done)  # The total may have been an estimate.
            self.done += steps
            if self.bar is not None:
                self.bar.update(steps)
            elif self.done < self.total and time.monotonic() - self.started > QUIET_SECONDS and _is_watched():
                from tqdm import tqdm  # The text bar works in Jupyter too, with no widgets installed.

                self.bar = tqdm(total=self.total, initial=self.done, unit=self.unit, desc="treejit", leave=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self.bar is not None:
            self.bar.close()


def _is_watched() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))
