"""Every estimator that predicts, found from the public names so that a new one is tested without being listed."""

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

import treejit
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

PUBLIC = [getattr(treejit, name) for name in treejit.__all__]
ESTIMATORS = [
    kind
    for kind in PUBLIC
    if isinstance(kind, type) and issubclass(kind, ClassifierMixin | RegressorMixin) and kind.__name__ != "Scorecard"
]
CLASSIFIERS = [kind for kind in ESTIMATORS if issubclass(kind, ClassifierMixin)]
REGRESSORS = [kind for kind in ESTIMATORS if issubclass(kind, RegressorMixin)]
SINGLE_TREES = [kind for kind in ESTIMATORS if hasattr(kind, "get_n_leaves")]
TREES = {
    "gini": lambda **limits: treejit.CARTClassifier(**limits),
    "entropy": lambda **limits: treejit.CARTClassifier(criterion="entropy", **limits),
    "squared_error": lambda **limits: treejit.CARTRegressor(**limits),
    "poisson": lambda **limits: treejit.CARTRegressor(criterion="poisson", **limits),
    "id3": lambda **limits: treejit.ID3Classifier(**limits),
    "c45": lambda **limits: treejit.C45Classifier(prune=None, **limits),
}

# Each estimator takes the ones that it has.
SMALL = {"n_estimators": 5, "teacher": None}
GROW_FULLY = {
    "prune": None,
    "teacher": None,
    "min_samples_leaf": 1,
    "max_depth": None,
    "max_features": None,
    "bootstrap": False,
    "early_stopping": False,
    "learning_rate": 1.0,
    "l2_regularization": 1.0,
    "n_estimators": 10,
}


def make(kind, settings=SMALL, **parameters):
    model = kind()
    return model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()} | parameters)


def grown(kind, **parameters):
    """An estimator that learns a small table by heart."""
    return make(kind, GROW_FULLY, **parameters)


def answers(model, X):
    """The most detailed thing that a model says about rows."""
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    return np.asarray(getattr(model, method)(X))


def fitted_arrays(model):
    """The arrays of all of a model's trees, with each split's column by name."""
    (trees,) = (value for value in vars(model).values() if isinstance(value, Tree | Ensemble))
    arrays = getattr(trees, "nodes", trees).arrays()
    return arrays | {"feature": np.array([*map(str, model.schema_.names), ""])[arrays["feature"]]}


def assert_same_model(first, second, ignore=("cut",)):
    """The same splits and, but for rounding, the same figures. `cut` depends on a time column's unit."""
    ours, theirs = fitted_arrays(first), fitted_arrays(second)
    for name in ours.keys() - set(ignore):
        if ours[name].dtype.kind == "f":
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-9, atol=1e-9, err_msg=name)
        else:
            np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
