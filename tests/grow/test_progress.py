"""The progress bar shows in a terminal and in Jupyter once a fit is long, and nowhere else."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
# No clock decides: every fit is short at first, and long in the second pass.
FITS = """
import sys
import numpy as np
import treejit
from treejit.learners.boosting import run as boosting
from treejit.learners.forest import growth as forest
from treejit.grow import progress

boosting.VALUES_PER_CALL = forest.BYTES_PER_BATCH = 1
X = np.random.default_rng(0).normal(size=(200, 2))
for progress.QUIET_SECONDS in (float("inf"), -1):
    treejit.GradientBoostingRegressor(n_estimators=7).fit(X, X[:, 0])
    treejit.RandomForestRegressor(n_estimators=9, n_jobs=2).fit(X, X[:, 0])
    treejit.CARTRegressor(cv=4).fit(X, X[:, 0])
    print("end of pass", file=sys.stderr, flush=True)
"""
BARS = {("7", "round"), ("9", "tree"), ("12", "fold")}


def bars(text):
    """The total and the unit of the bars in each pass."""
    passes = text.split("end of pass")
    return [set(re.findall(r"treejit: +\d+%.*?\d+/(\d+) \[.*?(round|tree|fold)", part)) for part in passes[:-1]]


def test_in_a_terminal():
    termios = pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    shown = b""
    with subprocess.Popen([sys.executable, "-c", FITS], cwd=ROOT, stderr=terminal), open(screen, "rb", 0) as reader:
        os.close(terminal)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := reader.read(4096):
                shown += chunk
    assert bars(shown.decode()) == [set(), BARS]


@pytest.mark.slow
def test_in_jupyter():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(FITS)])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    NotebookClient(notebook, timeout=600).execute(cwd=str(ROOT), env=os.environ | {"PATH": path})
    assert bars("".join(output.text for output in notebook.cells[0].outputs)) == [set(), BARS]


def test_not_in_a_pipe():
    done = subprocess.run([sys.executable, "-c", FITS], cwd=ROOT, capture_output=True, text=True, check=True)
    assert (done.stdout, bars(done.stderr)) == ("", [set(), set()])
