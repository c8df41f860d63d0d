"""Imports run one way, and each dependency stays in its layer."""

import ast
from pathlib import Path

import pytest

import treejit

PACKAGE = Path(treejit.__file__).parent
LAYERS = """
    extras runtime primitives data tree predict grow learners edit views editor export converters
    distributed models risk warming __main__
""".split()  # noqa: SIM905
SOURCES = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_point_down(path):
    parts = path.relative_to(PACKAGE).parts
    layer = parts[0].removesuffix(".py")
    is_compiled = layer in ("runtime", "primitives") or "kernels" in parts
    for module in imported(path):
        top, *rest = module.split(".")
        if top == "treejit" and rest:
            assert LAYERS.index(rest[0]) <= LAYERS.index(layer), module
            if layer == rest[0] == "learners" and parts[1] != "small":
                assert rest[1] == parts[1], module
        assert top not in ("numba", "llvmlite") or layer == "runtime"
        assert top not in ("pandas", "sklearn") or not is_compiled
        assert not module.startswith(("sklearn.tree", "sklearn.ensemble"))
