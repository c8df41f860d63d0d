"""How many threads run, and the barrier between them."""

import threading

import joblib
import numpy as np
import pytest

import treejit
from treejit.learners.boosting.kernels.team import SLEEPERS, Team
from treejit.runtime import Ints, entry, threads
from treejit.runtime.intrinsics import atomic_load
from treejit.runtime.threads import run_ranges, run_tasks, thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores_of", lambda process: 8)


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("openmp", "numba", "expected"),
    [("", "", 8), ("3", "", 3), ("", "2", 2), ("3", "5", 3), ("4,2", "", 4), ("64", "", 8), ("0", "many", 8)],
)
def test_only_the_default_follows_the_environment(monkeypatch, openmp, numba, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    assert [thread_count(n_jobs) for n_jobs in (None, 6, -1, -2, -20)] == [expected, 6, 8, 7, 1]


def test_the_default_follows_joblibs_limit():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(thread_count)(None)]) == [1]


@pytest.mark.parametrize(("length", "values_each"), [(0, 5), (3, 10**9), (1_001, 10**5), (10**6, 1)])
def test_ranges_cover_each_item_once(length, values_each):
    starts, stops = zip(*run_ranges(lambda start, stop: (start, stop), length, values_each, 3), strict=True)
    assert (*starts, length) == (0, *stops)


@entry
def march(team: Team, steps: Ints, worker: int, n_steps: int) -> int:
    """Returns how often this thread saw another at a different step."""
    out_of_step = 0
    for step in range(1, n_steps + 1):
        steps[worker] = step
        team.barrier()
        for other in range(team.size):
            out_of_step += atomic_load(steps, other) != step
        team.barrier()
    return out_of_step


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_no_thread_passes_a_barrier_early(size):
    team, steps = Team.of(size), np.zeros(size, np.int64)
    assert run_tasks(lambda worker: march(team, steps, worker, 500), range(size), size, team.stop) == [0] * size
    assert steps.tolist() == [500] * size


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize("stopped", [False, True])
def test_a_long_wait_is_slept_until_the_last_arrives_or_the_team_stops(stopped):
    team, steps = Team.of(3), np.zeros(3, np.int64)

    def work(worker):
        if worker == 2:
            while team.state[SLEEPERS] < 2:
                threading.Event().wait(0.05)
            if stopped:
                team.stop()
                return "left"
        try:
            return march(team, steps, worker, 2)
        except InterruptedError:
            return "interrupted"

    expected = ["interrupted", "interrupted", "left"] if stopped else [0, 0, 0]
    assert run_tasks(work, range(3), 3, team.stop) == expected


@pytest.mark.usefixtures("eight_cores")
def test_a_team_is_no_larger_than_the_machine():
    assert Team.of(16).size == 8


@pytest.mark.usefixtures("eight_cores")
def test_a_large_team_boosts_the_same_model():
    random = np.random.default_rng(0)
    X = random.random((50_000, 20))
    y = X[:, 0] * X[:, 7] + X[:, 19] + random.random(len(X))
    alone, together = (
        treejit.GradientBoostingRegressor(n_estimators=5, n_jobs=n_jobs).fit(X, y).predict(X) for n_jobs in (1, 7)
    )
    np.testing.assert_array_equal(alone, together)
