import os

import pytest

from tests.databases import database  # noqa: F401


def pytest_collection_modifyitems(items):
    if os.environ.get("TREEJIT_TEST_SLOW"):
        return
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="TREEJIT_TEST_SLOW is not set; .ci/run sets it"))
