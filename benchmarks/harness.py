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


def quality(model, X, y):
    if y.dtype.kind == "f":
        return f"R² {r2_score(y, model.predict(X)):.3f}"
    probabilities = model.predict_proba(X)
    accuracy = f"accuracy {accuracy_score(y, probabilities.argmax(axis=1)):.3f}"
    return accuracy + (f", log loss {log_loss(y, probabilities):.4f}" if probabilities.min() > 0 else "")


def race_fits(work, models, train, test, **options):
    """Fits the models, treejit's first among them, and scores them on `test`."""
    results = {}
    for name, model in models.items():
        results[name] = measure(lambda model=model: model.fit(*train, **options), warm_up=name == "treejit")[1]
        results[name].quality = quality(model, *test)
    report(work, results)


def race(work, calls):
    report(work, {name: measure(call, warm_up=True)[1] for name, call in calls.items()})


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def heading():
    print("| work | library | time | ratio | peak MB | held-out quality |\n|" + " --- |" * 6)


def report(work, results):
    """Rows of a Markdown table, the fastest peer first. The ratio is the peer's time over treejit's."""
    ours = results["treejit"].seconds
    for name, result in sorted(results.items(), key=lambda item: (item[0] != "treejit", item[1].seconds)):
        ratio = "" if name == "treejit" else f"{result.seconds / ours:.3g}×"  # noqa: RUF001
        memory = "" if np.isnan(result.megabytes) else f"{max(result.megabytes, 0):.0f}"
        label = work if name == "treejit" else ""
        print(f"| {label} | {name} | {duration(result.seconds)} | {ratio} | {memory} | {result.quality} |", flush=True)
