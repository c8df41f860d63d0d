import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

import treejit
from tests.mixed import mixed_table

MODELS = [
    treejit.CARTRegressor(),
    treejit.CARTRegressor(prune=None),
    treejit.CARTRegressor(max_leaf_nodes=40, criterion="poisson"),
    treejit.CARTClassifier(prune=None, criterion="entropy"),
    treejit.RandomForestRegressor(n_estimators=5),
    treejit.RandomForestClassifier(n_estimators=5),
    treejit.GradientBoostingClassifier(n_estimators=20),
    treejit.GradientBoostingRegressor(n_estimators=20, grow_policy="leafwise", loss="quantile"),
    treejit.GradientBoostingRegressor(n_estimators=20, grow_policy="symmetric", loss="poisson"),
]
CONSTRAINTS = {"a": 1, "b": -1, "grade": 1}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_moving_one_column_never_moves_the_prediction_against_it(model, seed):
    X, y = mixed_table([300, 3000, 6000][seed], seed)
    classify = hasattr(model, "class_weight")
    model = clone(model).set_params(monotonic_cst=CONSTRAINTS).fit(X, y > 1 if classify else y - y.min())
    assert model.feature_importances_[[0, 1, 4]].sum() > 0
    rows = X.sample(60, random_state=0)
    for name, direction in CONSTRAINTS.items():
        grid = X[name].dropna().drop_duplicates().head(40).sort_values()
        varied = rows.drop(columns=name).merge(grid, how="cross")
        result = model.predict_proba(varied)[:, 1] if classify else model.predict(varied)
        assert (direction * np.diff(result.reshape(len(rows), -1)) >= -1e-12).all()


def test_same_tree_as_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3)).astype(np.float32)
    y = X[:, 0] + np.sin(4 * X[:, 0]) - X[:, 1] + X[:, 2] ** 2 + rng.normal(size=5000)
    settings = {"max_depth": 6, "min_samples_leaf": 20, "monotonic_cst": [1, -1, 0]}
    ours, theirs = treejit.CARTRegressor(**settings).fit(X, y), DecisionTreeRegressor(**settings).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"A": 1}, "lacks: 'A'.*'a'"),
        ({"text": 1}, "no order"),
        ({"a": 2}, "1, -1 or 0"),
        ([1], "1, -1 or 0"),
        ({"a": 1}, "3 classes"),
    ],
)
def test_refusals(constraints, message):
    with pytest.raises(ValueError, match=message):
        treejit.CARTClassifier(monotonic_cst=constraints).fit(
            pd.DataFrame({"a": [1, 2, 3], "text": list("xyz")}), [0, 1, 2]
        )
