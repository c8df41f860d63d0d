"""The few shapes of graph that a fit needs: a task for each partition, and their sum."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from treejit.extras import import_extra

FAN_IN = 4  # Results merged by one task. The client merges the last few.
FEW_TASKS = 16  # These get a copy each of what they share, which saves the scheduler a step.
BYTES_PER_PASS = 32 * 2**20  # The most that one task should return. More takes several passes.
SHARE_KEPT = 0.3  # Of the workers' memory, for rows that stay there between tasks.
BYTES_KEPT = 2**30  # The same with no cluster.


def dask_module(name: str = "dask") -> Any:
    return import_extra(name, "dask", "A Dask table")


class Parcel:
    """Keeps Dask from looking for tasks inside a value."""

    def __init__(self, content: Any) -> None:
        self.content = content


def shared(value: Any) -> Any:
    """One key of the graph, which Dask copies once to each worker that needs it."""
    return dask_module().delayed(Parcel(value), name=f"treejit-{uuid.uuid4().hex}", traverse=False)


def each(function: Callable[..., Any], /, *by_partition: Iterable[Any], **common: Any) -> list[Any]:
    """Lazily, `function(*own, **common)` for each partition's own arguments."""
    calls = list(zip(*by_partition, strict=True))
    job = partial(function, **common)
    parcel = Parcel(job) if len(calls) <= FEW_TASKS or not common else shared(job)
    task = dask_module().delayed(_call, name="treejit", pure=False)
    name = function.__name__.strip("_")
    return [task(parcel, *own, dask_key_name=f"{name}-{uuid.uuid4().hex}") for own in calls]


def _call(job: Parcel, *own: Any) -> Any:
    return job.content(*own)


def compute(tasks: Sequence[Any]) -> list[Any]:
    return list(dask_module().compute(*tasks, optimize_graph=False))


def persist(tasks: Sequence[Any]) -> list[Any]:
    return list(dask_module().persist(*tasks, optimize_graph=False))


def total(tasks: list[Any]) -> Any:
    """The results' `merged`, in an order that does not depend on the scheduler."""
    merge = dask_module().delayed(_merge, pure=False)
    while len(tasks) > 2 * FAN_IN:
        tasks = [merge(*tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
    return _merge(*compute(tasks))


def _merge(*parts: Any) -> Any:
    return reduce(lambda first, second: first.merged(second), parts)


@dataclass
class Sums:
    """Arrays, by the way in which they combine across partitions."""

    added: Sequence[Any] = ()
    least: Sequence[Any] = ()
    most: Sequence[Any] = ()
    listed: Sequence[Any] = ()
    records: Sequence[Any] = ()  # Not arrays: each has a `merged` of its own.

    def merged(self, other: "Sums") -> "Sums":
        return Sums(
            list(map(np.add, self.added, other.added)),
            list(map(np.minimum, self.least, other.least)),
            list(map(np.maximum, self.most, other.most)),
            list(map(np.concatenate, zip(self.listed, other.listed, strict=True))),
            list(map(_merge, self.records, other.records)),
        )

    def __sizeof__(self) -> int:
        return sum(np.asarray(array).nbytes for arrays in vars(self).values() for array in arrays)


@dataclass(frozen=True)
class Worker:
    memory_for_rows: float
    n_threads: int


def cluster_client() -> Any:
    """None if Dask runs tasks in this process."""
    client = getattr(dask_module("dask.base").get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def cluster_workers() -> list[Worker]:
    """Empty with no cluster. Workers with no memory limit share their machine's."""
    client = cluster_client()
    if client is None:
        return []
    workers = client.scheduler_info(n_workers=-1)["workers"]
    unlimited = [address for address, own in workers.items() if not own["memory_limit"]]
    of_host = client.run(_host_memory, workers=unlimited, on_error="ignore") if unlimited else {}
    n_on_host = Counter(own["host"] for own in workers.values())
    return [
        Worker(SHARE_KEPT * (own["memory_limit"] or of_host.get(address, 0) / n_on_host[own["host"]]), own["nthreads"])
        for address, own in workers.items()
    ]


def _host_memory() -> int:
    return dask_module("distributed.system").MEMORY_LIMIT


def memory_for_rows(workers: list[Worker]) -> float:
    return sum(worker.memory_for_rows for worker in workers) or BYTES_KEPT


def batches(costs: Sequence[float], most: float) -> Iterator[slice]:
    """Consecutive items that cost at most `most` together, or one that costs more."""
    start = 0
    spent = 0.0
    for place, cost in enumerate(costs):
        if spent + cost > most and place > start:
            yield slice(start, place)
            start = place
            spent = 0.0
        spent += cost
    if len(costs):
        yield slice(start, len(costs))
