import os

import pytest
from threadpoolctl import threadpool_limits

from tests.databases import database  # noqa: F401
from treejit.grow import cart
from treejit.runtime import pipeline
from treejit.runtime.lowering import StructType

RUNS_A_NOTEBOOK = "tests/test_notebooks.py::test_it_runs_"

cart.ROWS_UNBINNED = 2_000  # So that the tests' tables of a few thousand rows reach the histogram search.
os.environ["TREEJIT_BACKGROUND_WARM"] = "0"  # It would compete with the tests.


def pytest_collection_modifyitems(items):
    if os.environ.get("TREEJIT_TEST_SLOW"):
        return
    for item in items:
        if item.get_closest_marker("slow") or item.nodeid.startswith(RUNS_A_NOTEBOOK):
            item.add_marker(pytest.mark.skip(reason="TREEJIT_TEST_SLOW is not set; .ci/run sets it"))


@pytest.fixture(scope="session", autouse=True)
def one_thread_for_peers():
    """OpenMP and BLAS spin while they wait, which takes the other workers' cores. treejit's threads are its own."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def nothing_left_to_compile():
    """.ci/run warms the cache first. A kernel of treejit's that a test then compiles is one that `warm` misses."""
    missed = []
    compile_entry = pipeline.compile_entry

    def compile_and_note(function, signature):
        classes = [cls for argument in signature if isinstance(argument, StructType) for cls in argument.classes()]
        if all(owner.__module__.startswith("treejit.") for owner in [function, *classes]):
            missed.append(f"{function.__name__}({', '.join(cls.__name__ for cls in classes)})")
        return compile_entry(function, signature)

    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("TREEJIT_TEST_WARMED"):
            patch.setattr(pipeline, "compile_entry", compile_and_note)
        yield
    assert not missed, f"Add an exercise to treejit/warming for each of: {missed}"
