"""Sums over persisted results by calling the workers that hold them, in a fraction of the time that tasks take.

A call needs no thread of a worker's pool and waits for no other worker, so it cannot deadlock. If one fails, the same
sum is asked for as tasks, and Dask recovers what was lost or reports the error.
"""

import asyncio
import logging
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

from treejit.distributed.tasks import FAN_IN, Sums, cluster_client, each, total

MOST_CALLED = 2 * FAN_IN  # Workers. The client adds up their answers, so more of them are better served by tasks.

Shares = dict[str, list[list[Hashable]]]  # By worker: the keys of the arguments of each partition that it holds.


class Holders:
    """Knows where each partition's arguments are, if all are in the memory of a few workers."""

    def __init__(self, *by_partition: list[Any]) -> None:
        self.by_partition = by_partition
        self.client = cluster_client()
        self.shares = self._shares() if self.client else {}

    def _shares(self) -> Shares:
        holders = self.client.who_has(self.by_partition)
        shares: Shares = {}
        for arguments in zip(*self.by_partition, strict=True):
            keys = [argument.key for argument in arguments]
            workers = set.intersection(*(set(holders.get(key, ())) for key in keys))
            if not workers:
                return {}
            shares.setdefault(min(workers), []).append(keys)
        return shares if len(shares) <= MOST_CALLED else {}

    def total(self, function: Callable[..., Sums], **common: Any) -> Sums:
        """Like `total(each(...))`, but in any order, which suits integers."""
        if self.shares:
            # All living workers are called, since Dask would try for long to reach a named one that has died.
            answers = self.client.run(_treejit_sum, partial(function, **common), self.shares, on_error="ignore")
            parts = [answers.get(worker) for worker in self.shares]
            if all(parts):
                return reduce(Sums.merged, parts)
            self.shares = {}
        return total(each(function, *self.by_partition, **common))


async def _treejit_sum(job: Callable[..., Sums], shares: Shares, dask_worker: Any) -> Sums | None:
    """The sum of this worker's share, or None if it no longer holds all of it."""
    logging.getLogger("distributed.worker").addFilter(_is_about_others)
    waiting = list(shares.get(dask_worker.address, ()))
    summed = None

    async def work() -> None:
        nonlocal summed
        while waiting and all(key in dask_worker.data for key in waiting[-1]):
            arguments = [dask_worker.data[key] for key in waiting.pop()]  # Not all at once, as some may be on disk.
            part = await asyncio.to_thread(job, *arguments)
            summed = part if summed is None else summed.merged(part)

    await asyncio.gather(*(work() for _ in range(dask_worker.state.nthreads)))
    return None if waiting else summed


def _is_about_others(record: logging.LogRecord) -> bool:
    """A worker would log a line for every call, and a fit makes thousands."""
    return record.args != (_treejit_sum.__name__,)
