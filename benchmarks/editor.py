"""How long the editor's kernel takes to answer, in CPU seconds on one thread.

python -m benchmarks.editor
"""

import time

import numpy as np

import treejit
from benchmarks.tables import as_classes, flights, synthetic

REQUESTS = {
    "click a child of the root": ("select", {"node": 1}),
    "click a node at depth 4": ("select", {"node": 20}),
    "click the root": ("select", {"node": 0}),
    "slide to 30 leaves": ("slide", {"n_leaves": 30}),
    "open a split": ("open", {"feature": 3}),
    "preview two cuts": ("preview", {"shape": {"cuts": ["1", "2"], "missing": None}}),
    "accept them": ("accept", {"shape": {"cuts": ["1", "2"], "missing": None}}),
    "use a best split": ("take", {"feature": 1}),
    "grow a level": ("grow", {"levels": 1}),
    "grow the whole tree": ("grow", {}),
    "name a segment": ("name", {"text": "all"}),
    "prune": ("prune", {}),
    "undo": ("undo", {}),
}


def timed(model, X, y):
    """The last fifth of the rows is held out."""
    n_rows = len(X) * 4 // 5
    rows = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    model.fit(*rows[:2])
    start = time.process_time()
    editor = model.explore(*rows)
    seconds = {"open the editor": time.process_time() - start}
    for name, (action, arguments) in REQUESTS.items():
        start = time.process_time()
        editor._on_request(editor, {"action": action, **arguments}, [])
        seconds[name] = time.process_time() - start
        assert not editor._status["isRefusal"], editor._status
    return seconds


def main():
    X, y = synthetic(1_250_000)
    classes = as_classes(y, 2)
    cases = {
        "1M rows, classes, depth 8": (treejit.CARTClassifier(max_depth=8, n_jobs=1), X, classes),
        "1M rows, numbers, depth 8": (treejit.CARTRegressor(max_depth=8, n_jobs=1), X, y),
        "1M rows, classes, default size": (treejit.CARTClassifier(n_jobs=1), X, classes),
        "flights, depth 8": (treejit.CARTRegressor(max_depth=8, n_jobs=1), *flights()),
    }
    results = {name: [timed(*case) for _ in range(2)] for name, case in cases.items()}  # The first may load kernels.
    print(f"| request | {' | '.join(cases)} |\n|" + " --- |" * (1 + len(cases)))
    for request in ("open the editor", *REQUESTS):
        quickest = (np.min([run[request] for run in runs]) for runs in results.values())
        print(f"| {request} | {' | '.join(f'{seconds:.2f}' for seconds in quickest)} |")


if __name__ == "__main__":
    main()
