"""The manual's examples run, its links lead somewhere, and its reference leaves nothing out."""

import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import treejit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_every_parameter_and_method():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    names = set(treejit.__all__)
    for public in map(vars(treejit).get, treejit.__all__):
        names |= set(inspect.signature(public).parameters)
        # Only the package's own classes: the others come from scikit-learn, which also adds the set_ methods.
        owners = [kind for kind in getattr(public, "__mro__", ()) if kind.__module__.startswith("treejit")]
        for name, member in (pair for kind in owners for pair in vars(kind).items()):
            if not name.startswith(("_", "set_")) and (inspect.isfunction(member) or isinstance(member, property)):
                names |= {name, *list(inspect.signature(getattr(member, "fget", member)).parameters)[1:]}
    assert names - words == set()


def test_quickstart_beats_guessing(capsys):
    runpy.run_path(str(ROOT / "docs" / "quickstart.py"))
    printed = capsys.readouterr().out
    assert "Records = " in printed
    assert float(printed.split()[-1]) > 0.72  # The share of good loans.
