"""Parameters of LightGBM, XGBoost and CatBoost get an error that names treejit's."""

import inspect
from pathlib import Path

import pytest

from treejit import GradientBoostingClassifier, GradientBoostingRegressor
from treejit.models.foreign_names import ADVICE

KINDS = [GradientBoostingClassifier, GradientBoostingRegressor]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("theirs", "ours"), [("reg_lambda", "l2_regularization"), ("num_leaves", "max_leaf_nodes"), ("eval_set", "X_val")]
)
def test_the_error_names_our_parameter(kind, theirs, ours):
    with pytest.raises(TypeError, match=f"{theirs}.*{ours}"):
        kind(**{theirs: 1})
    with pytest.raises(ValueError, match=f"{theirs}.*{ours}"):
        kind().set_params(**{theirs: 1})
    with pytest.raises(TypeError, match=f"{theirs}.*{ours}"):
        kind().fit([[0], [1]], [0, 1], **{theirs: 1})


def test_other_names_fail_as_usual():
    with pytest.raises(TypeError, match="unexpected keyword argument 'colour'"):
        GradientBoostingRegressor(colour=1)


def test_a_subclass_may_take_such_a_name():
    class Deep(GradientBoostingRegressor):
        def __init__(self, depth=3):
            super().__init__()
            self.depth = depth

    assert Deep().set_params(depth=4).depth == 4


def test_no_name_is_ours_and_the_manual_lists_them_all():
    manual = (Path(__file__).parents[2] / "docs" / "switching.md").read_text(encoding="utf-8")
    assert [name for name in ADVICE if f"`{name}`" not in manual] == []
    assert not ADVICE.keys() & {name for kind in KINDS for name in inspect.signature(kind).parameters}
