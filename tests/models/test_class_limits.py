"""A target with very many classes is refused before the fit can exhaust memory."""

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.estimators import CLASSIFIERS
from treejit.models import class_limits


def problem(n_rows, n_classes):
    rows = np.arange(n_rows)
    return pd.DataFrame({"x": rows * 1.0, "kind": pd.Categorical(rows % 50)}), rows * n_classes // n_rows


# A small tree's few leaves need little memory for any number of classes.
@pytest.mark.parametrize("kind", [kind for kind in CLASSIFIERS if kind is not treejit.SmallTreeClassifier])
def test_identifiers_as_classes(kind):
    with pytest.raises(ValueError, match=r"4,000 classes.*limit is 200,000,000.*use a regressor"):
        kind().fit(*problem(200_000, 4_000))


def test_a_forest_counts_all_its_trees():
    with pytest.raises(ValueError, match=r"2,000,000 possible leaves in all trees.*lower n_estimators"):
        treejit.RandomForestClassifier().fit(*problem(20_000, 1_000))


@pytest.mark.parametrize(
    ("model", "fits"),
    [
        (treejit.CARTClassifier(prune=None), False),
        (treejit.CARTClassifier(max_depth=6), True),
        (treejit.CARTClassifier(max_depth=7), False),
        (treejit.CARTClassifier(max_leaf_nodes=100), True),
        (treejit.CARTClassifier(min_samples_leaf=10), True),
        (treejit.CARTClassifier(min_samples_leaf=9), False),
        (treejit.ID3Classifier(max_depth=1), True),
        (treejit.ID3Classifier(max_depth=2), False),
        (treejit.ID3Classifier(max_leaf_nodes=100), False),
        (treejit.RandomForestClassifier(n_estimators=2, max_samples=0.1), True),
        (treejit.GradientBoostingClassifier(max_depth=1), False),
    ],
    ids=str,
)
def test_size_limits_make_room(model, fits, monkeypatch):
    monkeypatch.setattr(class_limits, "MOST_IN_A_TREE", 100 * 200)
    X, y = problem(1_000, 200)
    if fits:
        trees = getattr(model.fit(X, y), "estimators_", [model])
        assert 1 < max(tree.get_n_leaves() for tree in trees) <= 100
    else:
        with pytest.raises(ValueError, match="200 classes"):
            model.fit(X, y)


def test_a_hundred_classes_are_never_refused(monkeypatch):
    monkeypatch.setattr(class_limits, "MOST_IN_A_TREE", 1)
    assert treejit.CARTClassifier(prune=None).fit(*problem(1_000, 100)).get_n_leaves() == 100


@pytest.mark.parametrize("kind", [treejit.WOEBinner, treejit.Scorecard])
def test_binning_asks_for_two_classes(kind):
    with pytest.raises(ValueError, match="y has 200 classes"):
        kind().fit(*problem(1_000, 200))
