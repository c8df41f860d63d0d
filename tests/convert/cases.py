"""Seeded tables to fit other libraries on, and rows that sit on a converted model's every edge."""

import numpy as np
import pandas as pd

from treejit.data.columns import NumberColumn

TOWNS = ["Oslo", "Lima", "Bern", "Cairo", "Quito", "New York", "a rather long name, " * 4]


def table(seed=0, n_rows=400, levels=False, gaps=True):
    """X and a numeric target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "wide": rng.normal(size=n_rows) * 1e6,
            "narrow": 1 + rng.normal(size=n_rows) * 1e-6,
            "whole": rng.integers(-3, 4, n_rows).astype(float),
            "full": rng.normal(size=n_rows).round(1),
        }
    )
    y = X["wide"] / 1e6 + (X["narrow"] > 1) + (X["whole"] == 0) * 2 + X["full"] * X["whole"] / 2
    if gaps:
        X.iloc[:, :3] = X.iloc[:, :3].mask(rng.random((n_rows, 3)) < 0.1)
        y += 2 * X["wide"].isna()
    if levels:
        towns = rng.integers(-gaps, len(TOWNS), n_rows)
        shops = rng.integers(4, size=n_rows)
        X.insert(1, "town", pd.Categorical.from_codes(towns, TOWNS))
        X["shop"] = pd.Categorical.from_codes(shops, [70, 5, -2, 1000])
        y += towns % 3 + 2 * (shops % 2)
    return X, y.to_numpy() + rng.normal(0, 0.3, n_rows)


def target(y, task):
    if task == "positive":
        return np.exp(y / 4)
    if task == "number":
        return y
    return np.digitize(y, np.quantile(y, np.arange(1, task) / task))


def trees_of(model):
    return model.tree_ if hasattr(model, "tree_") else model.ensemble_.nodes


def edge_rows(model, X, gaps=True):
    """X's rows, and more in which each number is at a cut, next to one in float64 or float32, zero or missing."""
    rng = np.random.default_rng(0)
    rows = pd.concat([X] * 4, ignore_index=True)
    nodes = trees_of(model)
    for position, column in enumerate(model.schema_.columns):
        if isinstance(column, NumberColumn):
            cuts = nodes.threshold[nodes.feature == position]
            cuts = np.append(cuts[np.abs(cuts) < 1e30], 0)
            near = [np.nextafter(own, own.dtype.type(end)) for own in (cuts, np.float32(cuts)) for end in (-1e30, 1e30)]
            values = np.concatenate([cuts, np.float32(cuts), *near, [0] * len(cuts), [np.nan] * len(cuts) * gaps])
            rows.iloc[len(X) :, position] = rng.choice(values, 3 * len(X))
    return rows


def with_unseen(rows, name="town"):
    """With a new level, and the categories in another order."""
    cells = rows[name].astype(object).mask(np.arange(len(rows)) % 5 == 0, "Atlantis")
    return rows.assign(**{name: cells.astype("category")})


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def assert_same_answers(model, original, rows, tolerance=1e-10):
    np.testing.assert_allclose(answers(model, rows), answers(original, rows), rtol=tolerance, atol=tolerance)
    if hasattr(original, "predict_proba"):
        np.testing.assert_array_equal(model.classes_, original.classes_)


def assert_same_leaves(ours, theirs):
    """The libraries number leaves differently, so each tree's numbers must match one to one."""
    for own, other in zip(ours.reshape(len(ours), -1).T, theirs.reshape(len(ours), -1).T, strict=True):
        assert len(set(own)) == len(set(other)) == len(set(zip(own, other, strict=True)))


def assert_same_shap(model, rows, contributions, tolerance=1e-9):
    """`contributions` is (rows, outputs, columns + 1), or flatter, with the expected value last."""
    theirs = contributions.reshape(len(rows), -1, rows.shape[1] + 1).transpose(0, 2, 1)
    ours = model.shap_values(rows).reshape(len(rows), rows.shape[1], -1)
    np.testing.assert_allclose(ours, theirs[:, :-1], atol=tolerance)
    np.testing.assert_allclose(model.expected_value_, theirs[0, -1], atol=tolerance)
