"""The reference leaves nothing out, and its examples run. `treejit/models/docstrings.py` says where a text goes."""

import doctest
import inspect
import re
import typing

import pytest

import treejit
from tests.estimators import PUBLIC, make
from tests.tables import table_for
from treejit.models.docstrings import documented, entries, sections

CLASSES = [public for public in PUBLIC if inspect.isclass(public)]
FUNCTIONS = [public for public in PUBLIC if inspect.isfunction(public)]


def own_members(kind, is_wanted):
    """Those of scikit-learn are left out."""
    found = {name: member for name, member in inspect.getmembers(kind, is_wanted) if not name.startswith("_")}
    return [member for member in found.values() if getattr(member, "fget", member).__module__.startswith("treejit")]


METHODS = list(dict.fromkeys(method for kind in CLASSES for method in own_members(kind, inspect.isfunction)))


def each(publics):
    return pytest.mark.parametrize("public", publics, ids=lambda public: public.__qualname__)


def described(public, heading):
    """The entries that have a text below their first line."""
    return {name: text for name, text in entries(sections(public.__doc__).get(heading, "")).items() if "\n" in text}


@each(CLASSES + FUNCTIONS + METHODS)
def test_every_parameter_has_its_text(public):
    names = [name for name in inspect.signature(public).parameters if name != "self"]
    assert list(described(public, "Parameters")) == names


@each(FUNCTIONS + METHODS)
def test_every_result_is_described(public):
    has_result = inspect.signature(public).return_annotation is not None
    assert bool(sections(public.__doc__).keys() & {"Returns", "Yields"}) == has_result


@each(CLASSES + FUNCTIONS + METHODS)
def test_tables_and_options_have_real_types(public):
    texts = described(public, "Parameters")
    for name, parameter in inspect.signature(public).parameters.items():
        if name in ("X", "y", "sample_weight"):
            assert parameter.annotation is not typing.Any, name
        if choices := re.match(r"\w+ : \{(.*?)\}", texts.get(name, "")):
            typed = " ".join(re.findall(r"Literal\[(.*?)\]", str(parameter.annotation)))
            assert set(re.findall(r"'(.*?)'", typed)) == set(re.findall(r'"(.*?)"', choices[1])), name


@each([kind for kind in CLASSES if hasattr(kind, "fit")])
def test_every_attribute_has_its_text(public):
    model = make(public).fit(*table_for(public, n_rows=60))
    assert {name for name in vars(model) if re.fullmatch(r"[a-z]\w*_", name)} <= described(public, "Attributes").keys()
    assert [member for member in own_members(public, lambda m: isinstance(m, property)) if not member.__doc__] == []


@each(CLASSES + FUNCTIONS + [method for method in METHODS if ">>>" in (method.__doc__ or "")])
def test_the_example_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__qualname__, None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    assert outcome.attempted
    assert not outcome.failed


def test_the_nearest_text_wins_and_the_default_is_the_signatures():
    text = 'criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"\n'
    assert text in treejit.CARTRegressor.__doc__
    assert "max_features : {" in treejit.RandomForestRegressor.__doc__
    assert "up to 50" in described(treejit.Scorecard, "Parameters")["max_bins"]


def test_a_docstring_is_completed_in_the_order_of_its_signature():
    @documented
    def count(node, limit=3):
        """Count.

        Parameters
        ----------
        limit : int
            One paragraph.

            And another.

        Returns
        -------
        int
        """

    assert count.__doc__ == (
        "Count.\n\nParameters\n----------\nnode : int\n    A node's id. The root is 0.\n"
        "limit : int, default=3\n    One paragraph.\n\n    And another.\n\nReturns\n-------\nint\n"
    )
