"""What tests/test_process.py runs, each in a process of its own: python -m tests.scenarios NAME FOLDER"""

import errno
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import treejit
from tests.estimators import ESTIMATORS, answers, fitted_arrays, grown, make
from tests.saved_models import current_file, known_rows
from tests.tables import table_for
from treejit.runtime import pipeline, waiting
from treejit.runtime.threads import run_tasks

FORK = multiprocessing.get_context("fork")
SAVED = current_file(treejit.CARTClassifier)


def fingerprints(n_jobs):
    """Of each estimator's arrays and answers, on tables that are large enough to be shared among threads."""
    found = []
    for kind in ESTIMATORS:
        X, y = table_for(kind, 8_000)
        model = make(kind, n_jobs=n_jobs).fit(X, y)
        arrays = [*fitted_arrays(model).values(), answers(model, X.iloc[np.arange(60_000) % len(X)])]
        found.append(joblib.hash([array.tobytes() for array in arrays]))
    return found


def concurrency(folder):
    expected = fingerprints(1)
    assert fingerprints(2) == fingerprints(8) == expected
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fingerprints, [1, 2, 2])) == [expected] * 3
        for kind in ESTIMATORS:
            X, y = table_for(kind, 8_000)
            model = make(kind).fit(X, y)
            assert len(set(pool.map(lambda _, model=model, X=X: answers(model, X).tobytes(), range(12)))) == 1
    with FORK.Pool(2) as pool:
        assert pool.map(fingerprints, [2, 2]) == [expected] * 2
    assert joblib.Parallel(2)([joblib.delayed(fingerprints)(2)]) == [expected]


def predict_from_saved():
    np.testing.assert_allclose(answers(treejit.load(SAVED), known_rows()), np.load(SAVED.with_suffix(".npy")))


def exit_codes(*targets):
    children = [FORK.Process(target=target, daemon=True) for target in targets]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    return [child.exitcode for child in children]


def awkward_moments(folder):
    """A fork while another thread compiles, and work after the main thread has ended."""
    held = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            held.set()
            time.sleep(0.3)

    def outlive():
        threading.main_thread().join()
        print(run_tasks(abs, [-1, -2], 2))

    threading.Thread(target=compile_slowly).start()
    held.wait()
    assert exit_codes(predict_from_saved) == [0]
    threading.Thread(target=outlive).start()


def interrupt(folder):
    """Prints the CPU seconds from each Ctrl-C to its exception, which do not depend on the machine's load."""
    random = np.random.default_rng(0)
    X, y = random.random((500_000, 20), np.float32), random.integers(3, size=500_000)
    for kind in (treejit.CARTClassifier, treejit.CARTRegressor):
        kind(max_depth=1, n_jobs=2).fit(X, y)  # A large table needs one more kernel, and Ctrl-C waits for a compile.
    for kind in ESTIMATORS:
        model = grown(kind, n_jobs=2)
        expected = answers(model.fit(X[:3_000], y[:3_000]), X[:100])
        for model.n_jobs in (1, 2):
            start, sent = time.process_time(), []

            def press(start=start, sent=sent):
                while time.process_time() < start + 0.3:
                    time.sleep(0.005)
                sent.append(time.process_time())
                os.kill(os.getpid(), signal.SIGINT)

            (finger := threading.Thread(target=press)).start()
            with pytest.raises(KeyboardInterrupt):
                model.fit(X, y)
            print(kind.__name__, time.process_time() - sent[0])
            finger.join()
            assert threading.active_count() == 1
            np.testing.assert_array_equal(answers(model, X[:100]), expected)
        np.testing.assert_array_equal(answers(model.fit(X[:3_000], y[:3_000]), X[:100]), expected)


def cold_crowd(folder):
    """Eight processes race to fill an empty cache, and the next finds it whole."""
    assert exit_codes(*[predict_from_saved] * 8) == [0] * 8
    assert exit_codes(predict_without_compiling) == [0]
    assert {path.suffix for path in folder.rglob("*") if path.is_file()} == {".kernel"}


def predict_without_compiling():
    pipeline.compile_entry = None
    predict_from_saved()


def predict(folder):
    waiting.SECONDS_UNANNOUNCED = 0
    predict_from_saved()
    print(treejit.__file__)


def deep_tree(folder):
    """Classes that take turns along x make each split peel off one row."""
    X, y = np.arange(5_001.0)[:, None], np.arange(5_001) % 2
    for kind in (treejit.CARTClassifier, treejit.CARTRegressor, treejit.ID3Classifier):
        model = grown(kind).fit(X, y)
        assert model.get_depth() == 5_000
        model.save(folder / "deep")
        loaded = treejit.load(folder / "deep")
        np.testing.assert_array_equal(loaded.predict(X), y)
        assert [loaded.predict_one({0: x}) for x in (0, 4_999)] == [0, 1]
        assert loaded.to_text().count("\n") == 10_000
        assert loaded.pruned(n_leaves=4_000).get_n_leaves() <= 4_000
        assert repr(loaded)


def failed_saves(folder):
    path, model = folder / "model", treejit.load(SAVED)
    path.write_bytes(earlier := current_file(treejit.CARTRegressor).read_bytes())

    def run_out_of_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))
        with pytest.raises(OSError, match=path.name) as caught:
            model.save(path)
        assert caught.value.errno == errno.EFBIG

    def die_halfway():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        run_out_of_room()

    assert exit_codes(run_out_of_room) == [0]
    assert list(folder.iterdir()) == [path]
    assert exit_codes(die_halfway) == [-signal.SIGXFSZ]
    assert path.read_bytes() == earlier
    model.save(path)
    assert isinstance(treejit.load(path), treejit.CARTClassifier)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
    globals()[sys.argv[1]](Path(sys.argv[2]))
