"""Fingerprints of the sources that a kernel is compiled from: its own module, and all that this imports.

They are taken on import. If an upgrade replaced the files later, old code would be cached under the fingerprint of
the new. They cover names and contents but no paths, so they hold for a copy of the package, and in a zip.
"""

import hashlib
import os
import re
import sys
from dataclasses import dataclass
from importlib.util import resolve_name
from typing import Any

VERSIONED = {*sys.stdlib_module_names, "llvmlite", "numba", "numpy"}  # The cache knows these by their versions.

# Parsing whole modules would add a tenth of a second to every start. A false match names no module, or one too many.
IMPORT = re.compile(r"\n[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)")


@dataclass
class Source:
    spec: Any  # Reloading a module gives it a new one.
    digest: str
    imports: list[str]
    fingerprint: str = ""


_sources: dict[str, Source] = {}
_kernel_packages = {__name__.partition(".")[0]}


def fingerprint(module_name: str) -> str:
    """Call this while a module that defines kernels or structs is being imported."""
    _kernel_packages.add(_package(module_name))
    source = _source(module_name)
    if not source.fingerprint:
        source.fingerprint = hashlib.sha256(repr(sorted(_digests(module_name).items())).encode()).hexdigest()
    return source.fingerprint


def _digests(module_name: str) -> dict[str, str]:
    """Imports are followed only through packages that hold kernels, and so not through all of pandas."""
    digests: dict[str, str] = {}
    waiting = [module_name]
    while waiting:
        name = waiting.pop()
        if name in digests:
            continue
        source = _source(name)
        digests[name] = source.digest
        if _package(name) in _kernel_packages:
            waiting.extend(source.imports)
    return digests


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


def _source(module_name: str) -> Source:
    module = sys.modules.get(module_name)
    spec = getattr(module, "__spec__", None)
    known = _sources.get(module_name)
    if known is not None and known.spec is spec and spec is not None:
        return known
    content = _read(module)
    imports = _imports(content.decode(errors="replace"), getattr(module, "__package__", None))
    _sources[module_name] = Source(spec, hashlib.sha256(content).hexdigest(), imports)
    return _sources[module_name]


def _read(module: Any) -> bytes:
    """The module's file or, if there is none to read, bytes that change whenever its code may have."""
    if getattr(sys, "frozen", False):
        return str(os.stat(sys.executable).st_mtime_ns).encode()
    path = getattr(module, "__file__", None)
    if path is None and hasattr(module, "__path__"):  # A namespace package has no code.
        return b""
    if path is None or path.endswith(".pyc"):
        return os.urandom(16)
    try:
        return module.__loader__.get_data(path)
    except (AttributeError, OSError):
        return os.urandom(16)


def _imports(text: str, package: str | None) -> list[str]:
    """The loaded modules that the import statements in `text` name."""
    names = []
    for origin, targets in IMPORT.findall("\n" + text):
        words = re.findall(r"[\w.]+", targets)
        if not origin:
            names += words
            continue
        if package:
            origin = resolve_name(origin, package)
        names.append(origin)
        names += [f"{origin}.{word}" for word in words]
    return [name for name in names if name in sys.modules and _package(name) not in VERSIONED]
