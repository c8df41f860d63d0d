"""Every notebook runs, and is committed with clean outputs that a new run gives too."""

import re

import nbformat
import pytest

from tests.notebooks import NOTEBOOKS, code_cells, executed, first_difference, text_of

MACHINE_PATH = re.compile(r"(?<![\w.:/])/(home|Users|tmp|opt|usr|var|root|work)/|site-packages")

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


@every_notebook
def test_it_runs_without_warnings_and_gives_the_stored_outputs(path):
    if "import lightgbm" in path.read_text(encoding="utf-8"):
        pytest.importorskip("lightgbm")
    stored, fresh = nbformat.read(path, as_version=4), executed(path)
    assert not [output.text for output in outputs(fresh) if "Warning: " in output.get("text", "")]
    stale = {
        old.execution_count: difference
        for old, new in zip(code_cells(stored), code_cells(fresh), strict=True)
        if (difference := first_difference(text_of(old), text_of(new)))
    }
    assert not stale, f"Run `python -m tests.notebooks`, and check the text. By cell, stored and new: {stale}"


@every_notebook
def test_it_is_committed_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert outputs(notebook)
    assert not [
        output for output in outputs(notebook) if output.output_type == "error" or output.get("name") == "stderr"
    ]
    assert not MACHINE_PATH.search(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("stored", "fresh", "is_stale"),
    [
        ("gain 0.123456789012", "gain 0.123456789587", False),
        ("rate 0.130, sum 1e-17", "rate 0.129, sum -0.0", False),
        ("mean 1,204.5", "mean 1,204.4", False),
        ("fit in 0.31 s, 12 ms each", "fit in 4 s, 900 µs each", False),
        ("rate 0.130", "rate 0.128", True),
        ("Branch 0.52", "Branch 0", True),
        ("12 leaves", "13 leaves", True),
        ("12 segments", "13 segments", True),
        ("Branch 0.52", "Income 0.52", True),
        ("rows 1", "rows 1 2", True),
    ],
)
def test_only_timings_and_last_digits_may_change(stored, fresh, is_stale):
    assert bool(first_difference(stored, fresh)) == is_stale
