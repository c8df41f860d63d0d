"""A cached kernel is used until a source that it was compiled from changes, and no longer."""

import os
import shutil
import subprocess
import sys

import pytest

import treejit
from treejit import runtime
from treejit.runtime import cache

HEADER = f"from {runtime.__name__} import Struct, entry, kernel\n"
MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "callee": "from .constants import (\n    FACTOR,\n)\n@kernel\ndef scale(x):\n    return FACTOR * x",
    "base": "class Policy(Struct):\n    number: int\nclass Holder(Struct):\n    policy: Policy",
    "policy": "from toy.base import Policy\nclass Far(Policy):\n    @kernel\n    def shift(self):\n        return 100",
    "unrelated": "@kernel\ndef other():\n    return 0",
    "main": (
        "from toy import callee\nfrom toy.base import Holder\n"
        "@entry\ndef answer(holder: Holder, x: int) -> int:\n    return callee.scale(x) + holder.policy.shift()"
    ),
}
# The runtime is imported without the rest of treejit, which would take most of the time.
RUNTIME_ALONE = f"""
import sys, types
sys.modules["treejit"] = types.ModuleType("treejit")
sys.modules["treejit"].__path__ = {list(treejit.__path__)!r}
"""
PROGRAM = f"""{RUNTIME_ALONE}
from treejit.runtime import waiting
waiting.SECONDS_UNANNOUNCED = 0
from toy import base, main, policy, unrelated
print(main.answer(base.Holder(policy=policy.Far()), 5))
"""


@pytest.mark.parametrize("zipped", [False, True])
def test_only_the_sources_of_a_kernel_outdate_it(tmp_path, zipped):
    modules = dict(MODULES)

    def run(place):
        """The answer, and whether it was compiled, from a new copy of the package."""
        root = tmp_path / place
        (root / "toy").mkdir(parents=True)
        for name, text in modules.items():
            (root / "toy" / f"{name}.py").write_text(HEADER + text + "\n")
        if zipped:
            root = shutil.make_archive(root, "zip", root)
        variables = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return int(done.stdout), "compiling" in done.stderr

    assert run("first") == (110, True)
    modules["constants"] = "FACTOR = 3"
    assert run("constant") == (115, True)
    modules["policy"] = modules["policy"].replace("100", "200")
    assert run("subclass") == (215, True)
    modules = MODULES | {"unrelated": "# Nothing imports this."}
    assert run("unrelated") == (110, False)


def test_the_versions_last_used_are_kept(tmp_path):
    class Compiled:
        def _reduce(self):
            return ()

    other_variant = tmp_path / "module.function-b-0.kernel"
    paths = [tmp_path / f"module.function-a-{version}.kernel" for version in range(cache.VERSIONS_KEPT + 3)]
    for moment, path in enumerate([other_variant, *paths]):
        cache.save(path, Compiled())
        os.utime(path, (moment, moment))
    assert set(tmp_path.iterdir()) == {other_variant, *paths[3:]}
