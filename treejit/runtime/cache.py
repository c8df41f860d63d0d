"""Compiled entry points on disk.

Numba's own cache misses changes to a callee in another file, shares one index between racing processes, and
runs damaged machine code. Here each variant has a file of its own, written atomically, with a checksum. A cache that
cannot be read or written only costs time.

A file is named `module.function-VARIANT-VERSION.kernel`. VARIANT stands for the argument types and the machine, and
VERSION for the sources and the compiler.
"""

import contextlib
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

CHECKSUM_BYTES = hashlib.sha256().digest_size
TOOLCHAIN = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
VERSIONS_KEPT = 8  # Of each variant, so that several environments or checkouts can share a folder.


def paths_of(function: Callable[..., Any], signature: tuple[Any, ...], fingerprints: list[str]) -> list[Path]:
    """Where the entry may be. The last is where to save it."""
    machine = cpu_target.target_context.codegen().magic_tuple()
    variant = _short_hash(function.__qualname__, signature, machine, bool(config.BOUNDSCHECK))
    version = _short_hash(fingerprints, TOOLCHAIN)
    name = f"{function.__module__}.{function.__name__}-{variant}-{version}.kernel"
    return [folder / name for folder in _folders(function)]


def load(path: Path) -> Any:
    """The compiled entry, or None."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    payload = stored[CHECKSUM_BYTES:]
    if stored[:CHECKSUM_BYTES] != _checksum(path, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Marks it as in use.
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def save(path: Path, result: Any) -> None:
    payload = serialize.dumps(result._reduce())
    with contextlib.suppress(OSError):
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(_checksum(path, payload) + payload)
            os.replace(draft, path)
        _drop_old_versions(path)


def _drop_old_versions(path: Path) -> None:
    variant = path.name.rpartition("-")[0]
    versions = sorted(path.parent.glob(f"{variant}-*.kernel"), key=os.path.getmtime)
    for old in versions[:-VERSIONS_KEPT]:
        old.unlink()


def is_writable(function: Callable[..., Any]) -> bool:
    return _can_write(_folders(function)[-1])


def _folders(function: Callable[..., Any]) -> list[Path]:
    """Up to the first that can be written. One user may have warmed an image that another runs."""
    folders = [
        Path(inspect.getfile(function)).with_name("__pycache__"),
        Path(AppDirs("numba", appauthor=False).user_cache_dir, "treejit"),
    ]
    if config.CACHE_DIR:
        folders.insert(0, Path(config.CACHE_DIR, "treejit"))
    for place, folder in enumerate(folders):
        if _can_write(folder):
            return folders[: place + 1]
    return folders


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _short_hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()
