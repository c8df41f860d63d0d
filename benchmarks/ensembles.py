"""Forests and boosting."""

import treejit
from benchmarks import peers
from benchmarks.harness import race, race_fits
from benchmarks.tables import flights, synthetic
from benchmarks.trees import flights_problem, problem


def race_both(work, models, train, test, rows):
    race_fits(f"fit, {work}", models, train, test)
    method = "predict" if train[1].dtype.kind == "f" else "predict_proba"
    race(
        f"predict {len(rows):,} rows",
        {name: lambda m=model: getattr(m, method)(rows) for name, model in models.items()},
    )


def cases(n_dense):
    """The work, rows to train and score on, and rows to predict."""
    yield f"dense {n_dense:,}", *problem(n_dense), synthetic(500_000, seed=2)[0]
    yield "dense 2,000", *problem(2_000), synthetic(2_000, seed=2)[0]
    (X, y), (held, held_y) = flights_problem()
    yield "flights, late or not", (X, 1 * (y > 15)), (held, 1 * (held_y > 15)), flights()[0]
    yield "3,000 flights, delay", (X[::104], y[::104]), (held, held_y), held[:3000]


def forests():
    for work, train, test, rows in cases(200_000):
        classify = train[1].dtype.kind != "f"
        models = {"treejit": peers.pick(treejit, "RandomForest", classify)(n_estimators=50)}
        race_both(f"50 trees, {work}", models | peers.forests(train[0], classify, 50), train, test, rows)


def boosting():
    for work, train, test, rows in cases(1_000_000):
        X, classify = train[0], train[1].dtype.kind != "f"
        kind = peers.pick(treejit, "GradientBoosting", classify)
        models = {"treejit": kind(n_estimators=100, min_samples_leaf=20, l2_regularization=1)}
        models |= peers.histogram_boosters(X, classify, 100, 6, 0.1)
        race_both(f"100 trees of depth 6, {work}", models, train, test, rows)
        if not peers.text_columns(X) or len(X) > 10_000:
            models = {
                "treejit": kind(n_estimators=100, grow_policy="symmetric", l2_regularization=3),
                "CatBoost": peers.catboost_model(X, classify),
            }
            race_both(f"symmetric, {work}", models, train, test, rows)
