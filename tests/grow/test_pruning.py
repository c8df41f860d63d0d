"""Pruning, cross-validation and shrinkage, against scikit-learn, rpart, refits and brute force."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests import oracles, reference
from tests.textbook import HOUSES, PRICES
from treejit import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


def problem(criterion, n_rows=300, seed=0):
    """The estimator, X, y, and weights that leave no ties."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    y, weights = np.sin(2 * X[:, 0]) + (X[:, 1] > 0) + rng.normal(0, 0.7, n_rows), rng.uniform(0.5, 2, n_rows)
    if criterion in ("gini", "entropy"):
        return CARTClassifier, X, np.digitize(y, [0, 1]), weights
    return CARTRegressor, X, np.exp(y) if criterion == "poisson" else y, weights


def row_losses(model, X, y):
    if hasattr(model, "classes_"):
        return np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1)
    mean = model.predict(X)
    return y * np.log(y / mean) - y + mean if model.criterion == "poisson" else np.square(y - mean)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_path_and_trees_equal_scikit_learns(criterion):
    ours, X, y, weights = problem(criterion)
    theirs = DecisionTreeClassifier if ours is CARTClassifier else DecisionTreeRegressor
    settings = {"criterion": criterion, "min_samples_leaf": 8}
    path, expected = (kind(**settings).cost_complexity_pruning_path(X, y, weights) for kind in (ours, theirs))
    real = ~((expected.ccp_alphas != 0) & (expected.ccp_alphas < 1e-15))  # Rounding makes it split a pure node.
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas[real], atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities[real], atol=1e-12)
    grown = ours(**settings).fit(X, y, weights)
    for alpha in expected.ccp_alphas[real][1:]:
        leaves = theirs(**settings, ccp_alpha=alpha * (1 + 1e-9)).fit(X, y, weights).apply(X)  # It rounds either way.
        assert oracles.same_partition(ours(**settings, ccp_alpha=alpha).fit(X, y, weights).apply(X), leaves)
        assert oracles.same_partition(grown.pruned(alpha=alpha).apply(X), leaves)


def test_the_path_keeps_monotonic_constraints():
    _, X, y, _ = problem("squared_error")
    model = CARTRegressor(max_depth=4, monotonic_cst=[1, 1, 1])
    alphas = model.cost_complexity_pruning_path(X, y).ccp_alphas
    np.testing.assert_allclose(alphas[::-1], model.fit(X, y).pruning_table_["alpha"])


@reference.needs_reference
@pytest.mark.parametrize("name", ["ames", "cpu", "solder"])
def test_equals_rpart(name):
    (X, y), expected = reference.table(name), reference.result("rpart", name)
    model = CARTRegressor(min_samples_split=20, min_samples_leaf=7, ccp_alpha=0.01 * y.var(ddof=0), level_penalty=0)
    model.fit(X, y)
    assert oracles.same_partition(model.apply(X), expected["predictions"])
    np.testing.assert_allclose(model.predict(X), expected["predictions"])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_table_equals_cross_validation_by_refits(criterion):
    estimator, X, y, weights = problem(criterion, 150)
    settings, folds = {"criterion": criterion, "min_samples_leaf": 5}, list(KFold(3).split(X))
    model = estimator(**settings, prune="cv", cv=folds).fit(X, y, weights)
    table = model.pruning_table_
    for row, above in zip(table.itertuples(), table["alpha"].shift(fill_value=1e99), strict=True):
        whole = estimator(**settings, ccp_alpha=row.alpha).fit(X, y, weights)
        refit = estimator(**settings, ccp_alpha=np.sqrt(row.alpha * above))
        losses = np.concatenate([row_losses(refit.fit(X[a], y[a], weights[a]), X[b], y[b]) for a, b in folds])
        error = np.average(losses, weights=weights)
        spread = np.sqrt(np.average((losses - error) ** 2, weights=weights) / len(y))
        training = np.average(row_losses(whole, X, y), weights=weights)
        assert row[2:] == pytest.approx((whole.get_n_leaves(), training, error, spread))
    best = table.loc[table["cv_error"].idxmin()]
    assert (model.get_n_leaves(), model.ccp_alpha_) == (best["leaves"], best["alpha"])
    simplest = table[table["cv_error"] <= best["cv_error"] + best["cv_se"]]["leaves"].min()
    assert model.set_params(cv_rule="1se").fit(X, y, weights).get_n_leaves() == simplest


def test_forms_of_cv():
    _, X, y, _ = problem("squared_error", 40)
    weights = np.arange(40) % 7 > 0

    def table(cv, *data):
        return CARTRegressor(cv=cv).fit(*(data or (X, y))).pruning_table_

    pd.testing.assert_frame_equal(table(TimeSeriesSplit(3)), table(list(TimeSeriesSplit(3).split(X))))
    pd.testing.assert_frame_equal(table(40), table(KFold(40)))  # Either leaves out one row at a time.
    pd.testing.assert_frame_equal(table(10), table(None))
    assert not table(3).equals(table(None))
    dropped = table([(np.arange(17), np.arange(17, 34))], X[weights], y[weights])
    pd.testing.assert_frame_equal(table([(np.arange(20), np.arange(20, 40))], X, y, weights), dropped)
    for bad in ([], [([0, 1], [40])]):
        with pytest.raises(ValueError, match="cv"):
            table(bad)


def test_auto_validates_only_without_limits_and_from_30_rows():
    _, X, y, _ = problem("gini")

    def validated(n_rows, **settings):
        return CARTClassifier(**settings).fit(X[:n_rows], y[:n_rows]).pruning_table_["cv_error"].notna().all()

    assert [validated(30), validated(29), validated(29, prune="cv")] == [True, False, True]
    assert [validated(99, max_depth=3), validated(99, max_depth=3, prune="cv")] == [False, True]


def test_cross_validation_stays_within_the_limits():
    _, X, y, _ = problem("squared_error")
    assert CARTRegressor(prune="cv", max_leaf_nodes=3).fit(X, y).get_n_leaves() == 3
    model = CARTRegressor(prune="cv", ccp_alpha=0.1, min_samples_leaf=7).fit(X, y)
    assert (model.ccp_alpha_, model.min_samples_leaf_) == (0.1, 7)
    assert model.to_text() == CARTRegressor(ccp_alpha=0.1, min_samples_leaf=7).fit(X, y).to_text()


def test_poisson_survives_a_fold_with_no_events():
    X, y = np.arange(40.0)[:, None], 5.0 * (np.arange(40) == 3)
    assert np.isfinite(CARTRegressor(criterion="poisson").fit(X, y).pruning_table_).all(axis=None)


def subtrees(tree, node=0):
    """The leaves of every way to prune."""
    below = product(*(subtrees(tree, child) for child in tree.children_of(node))) if tree.n_children[node] else []
    return [[node], *([leaf for part in parts for leaf in part] for parts in below)]


@pytest.fixture(params=[CARTClassifier, ID3Classifier, C45Classifier])
def grown(request):
    """A small model, and new rows. Some have a level that training brought to only some of the nodes."""
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"x": rng.random(400), "c": rng.choice([*"abc"], 400), "d": rng.choice([*"uvw"], 400)})
    y = (X["x"] > 0.4) ^ (X["c"] == "a") ^ (X["d"] == "u") & (X["x"] > 0.7) ^ (rng.random(400) < 0.2)
    model = request.param(max_depth=4).fit(X[:300], y[:300])
    assert model.get_n_leaves() > 4
    return model, X[300:], y[300:].to_numpy()


def test_pruned_by_alpha_and_size_are_the_cheapest_subtrees(grown):
    model, before = grown[0], grown[0].to_text()

    def cost(tree, leaves):
        return (tree.weight * tree.impurity)[leaves].sum() / tree.weight[0]

    costs, sizes = np.array([(cost(model.tree_, leaves), len(leaves)) for leaves in subtrees(model.tree_)]).T
    for alpha in np.geomspace(1e-4, 1, 30):
        tree, best = model.pruned(alpha=alpha).tree_, np.argmin(costs + alpha * sizes)
        assert (cost(tree, tree.n_children == 0), tree.n_leaves) == pytest.approx((costs[best], sizes[best]))
        assert model.pruned(n_leaves=tree.n_leaves).to_text() == model.pruned(alpha=alpha).to_text()
    for most in range(1, model.get_n_leaves() + 1):
        assert min(most, model.get_n_leaves()) - 1 <= model.pruned(n_leaves=most).get_n_leaves() <= most
    assert model.to_text() == before


def test_pruned_by_nodes(grown):
    model, X, _ = grown
    expected, rows = model.predict_proba(X), oracles.rows_by_node(model, X)
    expected[rows[1]] = model.tree_.value[1]
    np.testing.assert_allclose(model.pruned(nodes=1).predict_proba(X), expected)
    assert model.pruned(nodes=[2, 0]).get_n_leaves() == 1


def test_reduced_error_pruning_finds_the_smallest_best_subtree(grown):
    model, X, y = grown
    weights, tree = np.arange(len(y)) % 3 + 1, model.tree_
    rows = oracles.rows_by_node(model, X)
    errors = np.array([weights[r] @ (y[r] != tree.value[node].argmax()) for node, r in enumerate(rows)])
    pruned = model.pruned(validation=(X, y, weights))
    best = min((errors[leaves].sum(), len(leaves)) for leaves in subtrees(tree))
    assert (weights @ (pruned.predict(X) != y), pruned.get_n_leaves()) == best


def test_reduced_error_pruning_of_numbers():
    model = CARTRegressor().fit(HOUSES, PRICES).pruned(validation=(HOUSES, [170, 170, 170, 170, 220, 250]))
    assert model.predict(HOUSES).tolist() == [170, 170, 170, 170, 220, 250]
    assert model.get_n_leaves() == 3


def test_reduced_error_pruning_judges_a_row_where_predict_stops():
    """The root predicts 0, and its heaviest branch 1. A new level takes the root's, so it counts against no split."""
    X, y = pd.DataFrame({"x": list("aaaabbbccc")}), [1] * 4 + [0] * 6
    with pytest.warns(UserWarning, match="new"):
        model = ID3Classifier().fit(X, y).pruned(validation=(pd.DataFrame({"x": ["a", "new", "new"]}), [1, 0, 0]))
    assert model.get_n_leaves() == 3


@pytest.mark.parametrize(
    "bad", [{}, {"alpha": 1, "n_leaves": 2}, {"alpha": -1}, {"n_leaves": 0}, {"nodes": 99}, {"validation": HOUSES}]
)
def test_bad_requests_to_prune(bad):
    with pytest.raises((TypeError, ValueError), match=r"alpha|n_leaves|node|validation"):
        CARTRegressor().fit(HOUSES, PRICES).pruned(**bad)


def test_shrinkage_by_hand():
    model, root = CARTRegressor(max_leaf_nodes=3, shrinkage=2).fit(HOUSES, PRICES), 1150 / 6
    small, large = root + (170 - root) / (1 + 2 / 6), root + (235 - root) / (1 + 2 / 6)
    step = 15 / (1 + 2 / 4)
    assert model.predict(HOUSES) == pytest.approx(np.repeat([small - step, small + step, large], 2))
    assert model.pruned(n_leaves=2).predict(HOUSES) == pytest.approx([small] * 4 + [large] * 2)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_cross_validated_shrinkage_equals_refits(criterion):
    estimator, X, y, _ = problem(criterion)
    folds = list(KFold(3).split(X))

    def error(strength):
        model = estimator(min_samples_leaf=9, shrinkage=strength)
        return sum(row_losses(model.fit(X[a], y[a]), X[b], y[b]).sum() for a, b in folds)

    model = estimator(min_samples_leaf=9, shrinkage="cv", cv=folds).fit(X, y)
    assert model.shrinkage_ == min([0, 1, 3, 10, 30, 100, 300], key=error) > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_event_is_not_pruned_to_the_root(seed):
    """No region has a majority of events, so accuracy would see nothing to keep."""
    rng = np.random.default_rng(seed)
    X = rng.random((3000, 4))
    model = CARTClassifier().fit(X, rng.random(3000) < np.where(X[:, 2] > 0.8, 0.17, 0.02))
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == pytest.approx((2, 0.8), abs=0.05)


@pytest.mark.parametrize("n_rows", [300, 2500])
@pytest.mark.parametrize("task", ["number", "weighted", "two", "four", "balanced"])
def test_noise_and_identifiers_do_not_displace_signal(task, n_rows):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.normal(size=n_rows), "noise": rng.integers(0, 50, n_rows), "id": range(n_rows)})
        X["code"] = [f"row{i}" for i in range(n_rows)]
        y = (X["x"] > 0) * (14 if task == "number" else 24) / n_rows**0.5 + rng.normal(size=n_rows)
        cuts = {"two": [0.5], "four": [0.25, 0.5, 0.75], "balanced": [0.92]}.get(task)
        model = CARTClassifier(class_weight="balanced" if task == "balanced" else None) if cuts else CARTRegressor()
        y = np.digitize(y, y.quantile(cuts)) if cuts else y
        weights = rng.lognormal(0, 1, n_rows) if task == "weighted" else None
        model.set_params(categorical_features=["noise"]).fit(X, y, weights)
        assert model.tree_.feature[0] == 0
        assert model.feature_importances_[0] > 0.7


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_many_levels_still_win_when_they_matter(class_weight):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000), "region": rng.integers(0, 50, 2000)})
    y = rng.random(2000) < np.where(X["region"] % 4 == 0, 0.25, 0.03)
    assert CARTClassifier(class_weight=class_weight, categorical_features="region").fit(X, y).tree_.feature[0] == 1


def test_a_leaf_limit_takes_the_best_splits_of_the_tree_with_a_price_on_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"c{i}": rng.choice([*"abcdefghijklmnop"], 20_000) for i in range(8)})
    y = sum(X[name].map(dict(zip("abcdefghijklmnop", rng.normal(size=16), strict=True))) for name in X)
    settings = {"prune": "cv", "cv": 2, "max_leaf_nodes": 300, "min_samples_leaf": 5}
    one, many = (CARTRegressor(**settings, n_jobs=n).fit(X, y).pruning_table_ for n in (1, 8))
    pd.testing.assert_frame_equal(one, many)
