"""What a user meets with an empty cache: notices, the warm command, and warming beside a notebook."""

import importlib
import multiprocessing
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import dask
import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import treejit
from treejit import warming
from treejit.runtime import cache, waiting

ROOT = Path(__file__).parents[1]
FIT = "import treejit; print(treejit.CARTClassifier(max_depth=1).fit([[0], [1]] * 9, [0, 1] * 9).predict([[1]]))"
NO_COMPILER = "from treejit.runtime import pipeline; pipeline.compile_entry = None; "


class Clock:
    now = 100.0

    def monotonic(self):
        return self.now


@pytest.fixture
def pause(monkeypatch, capsys):
    """Pretends to compile each (subject, seconds) in turn, and returns the lines that were printed."""
    clock = Clock()
    monkeypatch.setattr(waiting, "time", clock)
    notices = waiting.Notices()

    def compile_all(*compilations):
        clock.now += 60
        for subject, seconds in compilations:
            with notices.compiling(subject):
                for _ in range(10):
                    clock.now += seconds / 10
                    notices.check()
        return capsys.readouterr().err.splitlines()

    return compile_all


def test_every_long_pause_is_announced_once(pause):
    assert pause(("trees", 3)) == ["treejit: compiling trees. Later runs load it from a cache."]
    assert pause(("trees", 3)) == ["treejit: compiling trees."]
    assert pause(("forests", 0.7), ("forests", 2), ("bins", 2)) == [
        f"treejit: compiling {s}." for s in ("forests", "bins")
    ]


def test_short_compilations_are_announced_only_when_they_add_up(pause):
    assert pause(("keys", 0.1), ("bins", 0.2)) == []
    assert len(pause(*[("keys", 0.1)] * 10)) == 1


def test_every_kernel_has_a_subject_in_plain_words():
    for path in (ROOT / "treejit").rglob("*.py"):
        if "runtime" not in path.parts and re.search(
            "^ *@(entry|kernel|inline)", path.read_text("utf-8"), re.MULTILINE
        ):
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            assert waiting.subject_of(module.__name__) != module.__name__


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path, monkeypatch):
    """As in an image that root warmed and another user runs."""
    monkeypatch.setattr(cache.config, "CACHE_DIR", str(tmp_path))
    (warmed,) = cache.paths_of(treejit.load, (), [])
    monkeypatch.setattr(cache, "_can_write", lambda folder: folder != warmed.parent)
    first, second = cache.paths_of(treejit.load, (), [])
    assert first == warmed
    assert second.name == warmed.name


def python(program, **variables):
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.slow
def test_a_cache_for_a_portable_processor_is_used_on_another(tmp_path):
    portable = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    elsewhere = "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'another'; "
    python(elsewhere + FIT, **portable)
    assert python(NO_COMPILER + FIT, **portable) == "[1]"


def warming_processes(kernel):
    return [child for child in psutil.Process(kernel.provisioner.pid).children() if "warm" in child.cmdline()]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="reads the nice value")
@pytest.mark.parametrize(("setting", "n_processes"), [("", 1), ("0", 0)])
def test_a_notebook_warms_in_the_background_until_it_ends(tmp_path, setting, n_processes):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(ROOT), waiting.BACKGROUND_VARIABLE: setting}
    kernel, client = start_new_kernel(env=os.environ | variables)
    try:
        reply = client.execute_interactive(FIT)
        assert reply["content"]["status"] == "ok"
        processes = warming_processes(kernel)
        assert len(processes) == n_processes
        for process in processes:
            wait_until(lambda process=process: process.nice() == 19)
        psutil.Process(kernel.provisioner.pid).kill()
        wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes))
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_a_script_starts_no_process(monkeypatch):
    monkeypatch.delenv(waiting.BACKGROUND_VARIABLE)
    assert waiting.start_background_warming.__wrapped__() is None


@pytest.fixture
def notebook(monkeypatch):
    """Pretends to be one. Returns a function that gives the options of the process that would start, or None."""
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.delenv(waiting.BACKGROUND_VARIABLE)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: options)
    return waiting.start_background_warming.__wrapped__


def test_a_notebook_may_have_put_a_path_object_in_sys_path(notebook, monkeypatch):
    monkeypatch.setattr(sys, "path", ["first", Path("ignored"), "second"])
    assert notebook()["env"]["PYTHONPATH"].split(os.pathsep) == ["first", "second"]


def test_the_workers_of_a_notebook_start_no_process(notebook, monkeypatch):
    monkeypatch.setattr(multiprocessing, "parent_process", multiprocessing.current_process)
    assert notebook() is None


@pytest.mark.parametrize(("release", "is_warmed"), [("2024.12.1", False), ("2025.5.0", True), ("2026.1.2+3.gab", True)])
def test_warm_leaves_out_a_dask_that_is_too_old(monkeypatch, release, is_warmed):
    monkeypatch.setattr("treejit.warming.exercises.version", lambda name: release)
    assert any("dask" in exercise.name for exercise in warming.all_exercises()) == is_warmed


def test_warm_needs_no_cluster_though_dask_is_set_to_use_one(monkeypatch, capsys):
    on_dask = next(exercise for exercise in warming.all_exercises() if "dask" in exercise.name)
    monkeypatch.setattr(warming, "all_exercises", lambda: [on_dask])
    monkeypatch.setattr(waiting.notices, "enabled", True)  # So that it is put back.
    with dask.config.set(scheduler="distributed"):
        warming.warm(1)
    assert "the kernels are ready" in capsys.readouterr().out
