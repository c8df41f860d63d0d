"""Absolute error, random cuts and several targets, on one thread, beside the libraries that have them."""

import platform
from functools import partial

import numpy as np
from sklearn import ensemble, tree

import treejit
from benchmarks.harness import measure, report
from benchmarks.tables import as_classes, synthetic

MEDIANS = {"criterion": "absolute_error"}
FULL = {"min_samples_leaf": 1}  # A size limit, so that nothing is cross-validated.
CASES = [  # The work, the kind of model, the kind of target, and the parameters.
    ("absolute error, depth 8", "CART", "number", MEDIANS | {"max_depth": 8}),
    ("absolute error, 5 trees", "RandomForest", "number", MEDIANS | {"n_estimators": 5, "max_features": 0.3}),
    ("random cuts, full tree", "CART", "number", FULL | {"splitter": "random"}),
    ("random cuts, full tree, two classes", "CART", "label", FULL | {"splitter": "random"}),
    ("max_features, full tree", "CART", "label", FULL | {"max_features": "sqrt"}),
    ("min_weight_fraction_leaf", "CART", "number", {"min_weight_fraction_leaf": 0.01}),
    ("50 extra trees", "ExtraTrees", "number", {"n_estimators": 50}),
    ("100 extra trees, two classes", "ExtraTrees", "label", {"n_estimators": 100}),
    ("3 numbers, depth 8", "CART", "numbers", {"max_depth": 8}),
    ("3 labels, depth 8", "CART", "labels", {"max_depth": 8}),
    ("3 numbers, 10 trees", "RandomForest", "numbers", {"n_estimators": 10}),
    ("3 labels, 20 trees", "RandomForest", "labels", {"n_estimators": 20}),
]


def problem(n_rows, target, seed):
    X, y = synthetic(n_rows, seed=seed)
    columns = [y]
    if target.endswith("s"):
        columns += [y + X.iloc[:, position].to_numpy() for position in (0, 1)]
    if target.startswith("label"):
        columns = [as_classes(column, 2) for column in columns]
    return X, np.column_stack(columns).squeeze()


def models(family, target, parameters):
    role = "Classifier" if target.startswith("label") else "Regressor"
    found = {"treejit": getattr(treejit, family + role)(n_jobs=1, **parameters)}
    if family == "CART":
        return found | {"scikit-learn": getattr(tree, "DecisionTree" + role)(random_state=0, **parameters)}
    found["scikit-learn"] = getattr(ensemble, family + role)(random_state=0, **parameters)
    if family == "ExtraTrees" and platform.machine() in ("x86_64", "AMD64"):  # It hands the rest to scikit-learn.
        import sklearnex.ensemble

        kind = getattr(sklearnex.ensemble, family + role)
        found["scikit-learn-intelex"] = kind(n_jobs=1, random_state=0, **parameters)
    return found


def options(n_rows=50_000, cases=CASES):
    for work, family, target, parameters in cases:
        train = problem(n_rows, target, seed=0)
        test = problem(20_000, target, seed=1)
        results = {}
        for name, model in models(family, target, parameters).items():
            fit = partial(model.fit, *train)
            results[name] = measure(fit, warm_up=name == "treejit", patience=1.0)[1]
            results[name].quality = f"{'accuracy' if target.startswith('label') else 'R²'} {model.score(*test):.3f}"
        report(work, results)
