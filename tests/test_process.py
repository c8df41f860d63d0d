"""Threads, forks, signals, caches and full disks, in real processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treejit
from tests.estimators import ESTIMATORS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")]
ROOT = Path(__file__).parents[1]
COMPILING = "treejit: compiling"


def run(module, *arguments, cwd=ROOT, **variables):
    command, environment = [sys.executable, "-m", f"tests.{module}", *arguments], os.environ | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3_000:]
    return done


@pytest.mark.parametrize("scenario", ["concurrency", "deep_tree", "failed_saves"])
def test_scenario(scenario, tmp_path):
    run("scenarios", scenario, tmp_path)


def test_awkward_moments(tmp_path):
    assert run("scenarios", "awkward_moments", tmp_path).stdout == "[1, 2]\n"


def test_ctrl_c(tmp_path):
    waits = [line.split() for line in run("scenarios", "interrupt", tmp_path).stdout.splitlines()]
    assert len(waits) == 2 * len(ESTIMATORS)
    assert [name for name, seconds in waits if float(seconds) > 1] == []


def test_eight_cold_processes(tmp_path):
    assert COMPILING in run("scenarios", "cold_crowd", tmp_path, NUMBA_CACHE_DIR=str(tmp_path)).stderr


def test_a_cache_that_is_damaged_outdated_or_cannot_be_written(tmp_path):
    package, blocked = tmp_path / "treejit", tmp_path / "blocked"
    shutil.copytree(Path(treejit.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked.touch()  # Nothing can be made below a file, even by root, whom permissions do not stop.

    def compiles():
        home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
        done = run("scenarios", "predict", tmp_path, cwd=tmp_path, PYTHONPATH=str(ROOT), **home)
        assert done.stdout.startswith(str(package))
        return COMPILING in done.stderr

    (package / "predict/kernels/__pycache__").touch()
    assert compiles()
    (package / "predict/kernels/__pycache__").unlink()
    assert compiles()
    (kernel,) = package.rglob("*.walk-*.kernel")
    content = bytearray(kernel.read_bytes())
    content[len(content) // 2] ^= 1
    kernel.write_bytes(content)
    assert compiles()
    assert not compiles()
    with open(package / "risk/kernels/woe.py", "a") as unrelated:
        unrelated.write("# A later release.\n")
    assert not compiles()
    with open(package / "primitives/keys.py", "a") as callee:
        callee.write("# A later release.\n")
    assert compiles()


def test_damaged_files_keep_kernels_in_bounds():
    assert "refused" in run("damage", "150", NUMBA_BOUNDSCHECK="1").stdout
