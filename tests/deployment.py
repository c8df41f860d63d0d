"""Awkward tables, and the models that the SQL and ONNX tests export."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import treejit
from treejit.export.portable import Portable
from treejit.predict.single import most_likely
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import NO_BRANCH

LEARNERS = {
    "cart": lambda **options: treejit.CARTClassifier(prune=None, **options),
    "id3": treejit.ID3Classifier,
    "c45": lambda **options: treejit.C45Classifier(prune=None, **options),
}
NASTY = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "\\'",
    "<b>&amp;</b>",
    "a\nb",
    "%s ? :x $1 {y}",
    "`t` -- /*",
    "日本",
    " a",
    "B",
]
NASTY_NAME = "na\"me 'with` \\ <i>[all]</i>; -- é"
START = pd.Timestamp("2021-03-27")
STEPS = np.arange(12)
GRADES = ["low", "mid", "high", "top", "never seen"]

# Each kind of column: its distinct values, in order. Training gets every other one, so the rest fall on the
# thresholds, or are unseen levels.
KINDS = {
    "float64": pd.Series(
        [-np.inf, -1e300, -2.5, 0, 1e-320, 1e-7, 0.1, 0.1 + 0.2, 1, 1 + 1e-9, 1.9, 2.45, 3, 1e300, np.inf]
    ),
    "float32": pd.Series([0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 1.4, 1.9, 2.45, 3], dtype="float32"),
    "neighbours": pd.Series(1 / 3 + STEPS * 2.0**-54),
    "whole": pd.Series(20180125 + STEPS, dtype="Int64"),
    "wide": pd.Series(2**53 + STEPS, dtype="Int64"),
    "boolean": pd.Series([False, False, True, True], dtype="boolean"),
    "text": pd.Series([level for text in NASTY for level in (text, text + "'")], dtype=object),
    "ordered": pd.Series(pd.Categorical(["low", "never seen", "mid", "mid", "high", "high", "top"], GRADES, True)),
    "intervals": pd.Series(pd.cut(STEPS, 6)),
    "codes": pd.Series(STEPS - 3, dtype="Int64"),
    "wide_codes": pd.Series(2**60 + STEPS, dtype="Int64"),
    "float_codes": pd.Series(STEPS * 0.1 + 0.1),
    "flag_codes": pd.Series([False, False, True, True], dtype="boolean"),
    "day_codes": pd.Series(START + pd.to_timedelta(STEPS, "D")),
    "days": pd.Series(START + pd.to_timedelta(STEPS, "D")).dt.as_unit("s"),
    "microseconds": pd.Series(START + pd.to_timedelta(STEPS - 6, "us")).dt.as_unit("ns"),
    "zoned": pd.Series(pd.date_range("2021-10-30 23:00", periods=12, freq="30min", tz="UTC")).dt.tz_convert(
        "Europe/Paris"
    ),
    "durations": pd.Series(pd.to_timedelta((STEPS - 6) * 17, "h")),
}


def quietly(method, X):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Levels unseen in training")
        return method(X)


def draw(values, codes):
    """-1 gives a missing value."""
    return values.reindex(codes).reset_index(drop=True)


@cache
def one_kind(kind, learner, gaps):
    """A tree on one column, and rows that hold every value of it. With `gaps`, training had missing values."""
    values = KINDS[kind]
    codes = np.repeat([*range(0, len(values), 2), *([-1] if gaps else [])], 4)[1:]
    y = np.where(codes < 0, 0, codes // 2 % 3)
    model = LEARNERS[learner](categorical_features=[NASTY_NAME] if kind.endswith("codes") else None)
    model.fit(pd.DataFrame({NASTY_NAME: draw(values, codes)}), y)
    assert model.get_n_leaves() > 1
    return model, pd.DataFrame({NASTY_NAME: draw(values, range(-1, len(values)))})


def customers(n_rows, seed, gaps=0.1):
    """Another seed brings unseen levels. `shop` has an "other" group."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(size=n_rows).round(1).astype(np.float32),
            "score_0": rng.integers(0, 20, n_rows).astype(float),
            NASTY_NAME: rng.choice([*NASTY[:6], f"new {seed}"], n_rows),
            "shop": [
                f"s{int(n)}"
                for n in np.where(rng.random(n_rows) < 0.7, rng.integers(0, 5, n_rows), rng.integers(5, 900, n_rows))
            ],
            "grade": pd.Categorical(rng.choice(GRADES[:4], n_rows), GRADES[:4], ordered=True),
            "joined": START + pd.to_timedelta(rng.integers(0, 30, n_rows), "D"),
        }
    )
    signal = X.income + X.score_0 / 8 + X.grade.cat.codes / 2 + X[NASTY_NAME].str.len() % 3 + X.joined.dt.day / 15
    signal += X.shop.isin(["s1", "s3"]) * 2 + rng.normal(size=n_rows) / 2
    if seed:
        X["grade"] = X.grade.astype(object).mask(rng.random(n_rows) < 0.1, "unheard of")
    return X.mask(rng.random(X.shape) < gaps), signal.to_numpy()


def classes_of(signal, n_classes):
    return np.array(NASTY, dtype=object)[pd.qcut(signal, n_classes, labels=False)]


@cache
def on_customers(learner, n_classes=3):
    X, signal = customers(300, 0)
    if learner == "regressor":
        return treejit.CARTRegressor(prune=None, shrinkage=3.0).fit(X, signal)
    return LEARNERS[learner](shrinkage=1.0 if n_classes == 2 else None).fit(X, classes_of(signal, n_classes))


@cache
def symmetric(depth, gaps):
    booster = treejit.GradientBoostingRegressor(n_estimators=5, grow_policy="symmetric", max_depth=depth)
    return booster.set_params(learning_rate=0.5).fit(*customers(600, 0, gaps))


@cache
def symmetric_on_one_kind(kind):
    """Symmetric trees on one column of the kind and three flags, and rows that hold every value of it."""
    values, rng = KINDS[kind], np.random.default_rng(0)

    def rows(codes):
        flags = rng.integers(0, 2, (len(codes), 3))
        return pd.DataFrame(flags, columns=list("abc")).assign(**{NASTY_NAME: draw(values, codes)})

    codes = rng.choice(range(0, len(values), 2), 200)
    X = rows(codes)
    model = treejit.GradientBoostingRegressor(n_estimators=2, grow_policy="symmetric", max_depth=4)
    model.set_params(categorical_features=[NASTY_NAME] if kind.endswith("codes") else None)
    model.fit(X, 9 * X.a + 7 * X.b + 5 * X.c + codes // 2 % 3 + 20)
    return model, rows(np.repeat(range(-1, len(values)), 3))


@cache
def ensemble_case(form):
    """An ensemble of fitted trees, rows, and its results worked out from each tree's own predictions."""
    (X, signal), new = customers(300, 0), customers(100, 1)[0]
    schema = treejit.CARTRegressor()._read(X, signal, None).features.schema
    rng, labels = np.random.default_rng(0), np.array(["a", "b", "c"], dtype=object)
    noisy = [signal + rng.normal(size=len(X)) for _ in range(6)]
    if form in ("forest", "two-class forest", "blended"):
        classes = labels[: 2 if form == "two-class forest" else 3]
        learner = LEARNERS["c45" if form == "blended" else "cart"]
        models = [learner(max_depth=3).fit(X, pd.qcut(y, len(classes), labels=False)) for y in noisy[:3]]
        ensemble = Ensemble.of([model.tree_ for model in models], np.zeros(len(classes)), 1 / 3)
        results = np.mean([quietly(model.predict_proba, new) for model in models], axis=0)
    else:
        link, scale = form.removeprefix("steep "), 900.0 if form.startswith("steep") else 0.3
        classes = {"softmax": labels, "logistic": labels[:2]}.get(link)
        base = np.array([0.2, -0.1, 0.05] if link == "softmax" else [-0.4])
        models = [treejit.CARTRegressor(max_depth=3).fit(X, y - y.mean()) for y in noisy[:5]]
        models.append(treejit.CARTRegressor(max_depth=3).fit(X, np.full(len(X), 0.1)))  # One leaf.
        ensemble = Ensemble.of([model.tree_ for model in models], base, scale, link)
        values = np.stack([quietly(model.predict, new) for model in models], axis=1)
        results = ensemble.result(base + scale * values.reshape(len(new), -1, len(base)).sum(axis=1))
    portable = Portable(ensemble, schema, classes, stops=form == "blended", blends=form == "blended")
    return portable, new, results, results[:, 0] if classes is None else classes[most_likely(results)]


ENSEMBLES = [
    "identity",
    "exp",
    "logistic",
    "softmax",
    "steep logistic",
    "steep softmax",
    "forest",
    "two-class forest",
    "blended",
]


def as_c45(cart):
    """A CART fit, to be predicted by C4.5's rules: a quick way to a large tree that blends."""
    model = treejit.C45Classifier()
    tree = replace(cart.tree_, missing=np.full_like(cart.tree_.missing, NO_BRANCH))
    model._set_fit(**cart._fit_state() | {"tree_": tree})
    return model


@cache
def staircase(depth):
    X = pd.DataFrame({"x": np.arange(depth + 1.0)})
    model = treejit.CARTClassifier(prune=None).fit(X, np.arange(depth + 1) % 2)
    assert model.get_depth() == depth
    return model, pd.DataFrame({"x": [np.nan, *np.linspace(-1, depth + 1, 20).round(), 0.5, depth - 0.5]})


@cache
def full_tree(depth):
    """Every split has two equal subtrees, which is the worst case for nesting. One column is a time."""
    bits = np.arange(2**depth)[:, None] >> np.arange(depth) & 1
    X = pd.DataFrame(bits * 1.0).add_prefix("b").assign(b0=START + pd.to_timedelta(bits[:, 0], "D"))
    model = treejit.CARTClassifier(prune=None).fit(X, np.where(bits.sum(axis=1) % 2, 0, 1 + bits[:, -1]))
    assert model.get_n_leaves() == 2**depth
    rows = X.sample(30, random_state=0, ignore_index=True)
    return model, rows.mask(np.random.default_rng(0).random(rows.shape) < 0.15)


LARGE = {
    "deep": lambda: staircase(2500),
    "deep blend": lambda: (as_c45(staircase(1100)[0]), staircase(1100)[1]),
    "full": lambda: full_tree(9),
    "full blend": lambda: (as_c45(full_tree(7)[0]), full_tree(7)[1]),
}
