"""Times treejit beside its peers, and reports each row as it is done."""

import ctypes
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, log_loss, r2_score

PATIENCE = 3.0  # Seconds. A call is repeated until they are used up, and the quickest run counts.
MOST_RUNS = 300


@dataclass
class Result:
    seconds: float
    megabytes: float = np.nan
    quality: str = ""


def peak_growth(call):
    """The call's result and time, and how far it raised the resident memory, in MB. That needs Linux."""

    def resident(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = resident("VmRSS")
    start, result = time.perf_counter(), call()
    return result, time.perf_counter() - start, resident("VmHWM") - before if sys.platform == "linux" else np.nan


def measure(call, warm_up=False, patience=PATIENCE):
    """The call's result, and a Result."""
    if warm_up:
        call()
    value, seconds, megabytes = peak_growth(call)
    times = [seconds]
    while sum(times) < patience and len(times) < MOST_RUNS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return value, Result(min(times), megabytes)


def quality(model, X, y, by_log_loss=False):
    if y.dtype.kind == "f":
        return f"R² {r2_score(y, model.predict(X)):.3f}"
    probabilities = model.predict_proba(X)
    if by_log_loss:
        return f"log loss {log_loss(y, probabilities):.4f}"
    return f"accuracy {accuracy_score(y, probabilities.argmax(axis=1)):.3f}"


def race_fits(work, models, train, test, **options):
    """Fits the models, treejit's first among them, and scores them on `test`."""
    results = {}
    for name, model in models.items():
        results[name] = measure(lambda model=model: model.fit(*train, **options), warm_up=name == "treejit")[1]
    X, y = test
    # A probability of 0 would make the log loss infinite.
    by_log_loss = y.dtype.kind != "f" and all(model.predict_proba(X).min() > 0 for model in models.values())
    for name, model in models.items():
        results[name].quality = quality(model, X, y, by_log_loss)
    report(work, results)


def race(work, calls):
    report(work, {name: measure(call, warm_up=True)[1] for name, call in calls.items()})


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def heading():
    print("| work | treejit | peers, fastest first | peak MB | held-out quality |\n|" + " --- |" * 5)


def report(work, results):
    """A row of a Markdown table. A ratio is the peer's time over treejit's. The peers' memory and quality follow
    treejit's, in the same order."""
    ours = results["treejit"]
    peers = sorted(results.keys() - {"treejit"}, key=lambda name: results[name].seconds)
    ratios = ", ".join(f"{name} {results[name].seconds / ours.seconds:.3g}×" for name in peers)  # noqa: RUF001
    memory = ""
    if ours.megabytes >= 1:
        sizes = [f"{max(results[name].megabytes, 0):.0f}" for name in peers if not np.isnan(results[name].megabytes)]
        memory = _beside(f"{ours.megabytes:.0f}", sizes)
    measure_name = re.match(r"(R²|\D*)", ours.quality)[0]
    scores = [results[name].quality.removeprefix(measure_name).strip() for name in peers if results[name].quality]
    print(f"| {work} | {duration(ours.seconds)} | {ratios} | {memory} | {_beside(ours.quality, scores)} |", flush=True)


def _beside(ours, theirs):
    return f"{ours} ({', '.join(theirs)})" if theirs else ours
