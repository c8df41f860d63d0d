"""Fits on Dask's local scheduler, against those in memory."""

import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treejit
from tests.spread import (
    FEATURES,
    TABLE,
    UNEVEN,
    assert_same_fit,
    assert_same_nodes,
    cut_at,
    fit_on,
    from_parts,
    make_table,
    small_budgets,  # noqa: F401
)
from treejit import (
    CARTClassifier,
    CARTRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    WOEBinner,
)
from treejit.distributed import buds, cart, cells, tasks


@pytest.mark.parametrize(
    ("model", "target", "weight"),
    [
        (CARTClassifier(prune=None), "label", "weight"),
        (CARTClassifier(criterion="entropy", max_depth=7, class_weight="balanced"), "label", None),
        (
            CARTClassifier(min_impurity_decrease=1e-3, class_weight={0: 0, 1: 2.5}, categorical_features="count"),
            "label",
            None,
        ),
        (CARTRegressor(min_samples_leaf=7, ccp_alpha=1e-3), "number", None),
        (CARTRegressor(criterion="poisson", max_leaf_nodes=40), "events", "copies"),
        (CARTRegressor(max_depth=7, monotonic_cst={"normal": 1, "single": -1}), "number", "weight"),
        (GradientBoostingClassifier(n_estimators=2, grow_policy="leafwise"), "label", "weight"),
        (GradientBoostingRegressor(n_estimators=3, grow_policy="symmetric"), "number", "copies"),
        (GradientBoostingRegressor(n_estimators=3, loss="poisson", max_features=0.5, max_bins=20), "events", None),
        (
            GradientBoostingRegressor(early_stopping=True, validation_fraction=None, n_iter_no_change=1, tol=0.08),
            "number",
            None,
        ),
        (RandomForestRegressor(n_estimators=2, bootstrap=False, max_features=3), "number", "copies"),
        (WOEBinner(), "binary", None),
        (
            WOEBinner(event=False, special_values={"count": [0], "colour": ["pink"]}, cuts={"gaps": [0]}),
            "binary",
            "weight",
        ),
    ],
)
def test_parameters_mean_what_they_do_in_memory(model, target, weight):
    assert_same_fit(model, cut_at(TABLE, *UNEVEN), target, weight)


def test_targets_far_from_their_parents_mean_are_centred_again():
    table = TABLE.assign(number=TABLE.number + 1e7 * TABLE.flag)
    assert_same_fit(CARTRegressor(max_depth=5), cut_at(table, 3_000), "number", table=table)


def test_a_depth_is_refined_a_few_nodes_at_a_time(monkeypatch):
    sizes = []

    def refine(counting, blocks, questions):
        sizes.append(len(questions))
        return cells.refine(counting, blocks, questions)

    monkeypatch.setattr(cart, "BYTES_REFINED", 1)
    monkeypatch.setattr(cart, "refine", refine)
    assert_same_fit(CARTRegressor(max_depth=4), cut_at(TABLE, 3_000), "number")
    assert max(sizes) == 1


def test_small_workers_are_given_fewer_rows_to_finish(monkeypatch):
    sizes, finish = [], buds._finish

    def watched(group, pieces, whole):
        sizes.append(sum(piece.keys.nbytes for piece in pieces))
        return finish(group, pieces, whole)

    monkeypatch.setattr("treejit.distributed.table.cluster_workers", lambda: [tasks.Worker(3_200_000, 2)])
    monkeypatch.setattr(buds, "BYTES_GATHERED", 2**30)
    monkeypatch.setattr(buds, "_finish", watched)
    assert_same_fit(CARTRegressor(min_samples_leaf=20), cut_at(TABLE, 3_000), "number")
    assert 0 < max(sizes) <= 100_000


def test_every_poisson_leaf_has_a_rate():
    """Far below the table's mean, rounding must not pass for an event."""
    rng = np.random.default_rng(0)
    table = TABLE.assign(events=rng.poisson(np.where(TABLE.normal > 2, 100, 0.02)))
    model = CARTRegressor(criterion="poisson", max_depth=6)
    assert fit_on(model, cut_at(table, 3_000), "events").tree_.value.min() > 1e-4
    assert_same_fit(model, cut_at(table, 3_000), "events", table=table)


def test_boosting_with_a_crowded_value_and_one_very_heavy_row(monkeypatch):
    monkeypatch.setattr("treejit.learners.boosting.run.rules_of", with_count_bits(27))
    monkeypatch.setattr("treejit.distributed.boosting.rules_of", with_count_bits(27))
    table = TABLE.assign(normal=TABLE.normal.clip(0), weight=np.append(10_000.5, np.ones(len(TABLE) - 1)))
    assert_same_fit(GradientBoostingClassifier(n_estimators=2), cut_at(table, 3_000), "binary", "weight", table)


def with_count_bits(bits, rules=treejit.learners.boosting.setup.rules_of):
    """As on a table so large that the hessians are quantised a second time."""
    return lambda *args: rules(*args) | {"count_bits": bits}


def test_joined_partitions_may_differ_in_dtype():
    table = TABLE.assign(normal=TABLE.normal.astype(np.float32).astype(float))
    parts = [table.iloc[start : start + 200] for start in range(0, len(table), 200)]
    parts[::3] = [part.astype({"normal": np.float32, "count": float}) for part in parts[::3]]
    found = fit_on(CARTRegressor(max_depth=5), from_parts(parts), "number", "weight")
    assert_same_nodes(found.tree_, fit_on(CARTRegressor(max_depth=5), table, "number", "weight").tree_)


@pytest.mark.parametrize("prune", ["auto", "cv"])
def test_the_largest_tables_try_larger_leaves(monkeypatch, prune):
    monkeypatch.setattr(cart, "MOST_LEAVES", 3_000)
    found = fit_on(CARTRegressor(cv=2, prune=prune), cut_at(TABLE, 3_000), "number")
    assert found.min_samples_leaf_ in (3, 15, 60)
    assert found.tree_.n_samples.min() >= found.min_samples_leaf_


@pytest.mark.parametrize("alpha", [2e-3, 0.1])
def test_splits_that_alpha_prunes_never_reach_the_client(monkeypatch, alpha):
    sizes, grow = [], cart.SpreadCart.grow

    def watched(*args):
        sizes.append((tree := grow(*args)).node_count)
        return tree

    monkeypatch.setattr(cart.SpreadCart, "grow", watched)
    assert_same_fit(CARTRegressor(ccp_alpha=alpha), cut_at(TABLE, *UNEVEN), "number")
    assert 1 < sizes[0] < len(TABLE) / 10


def test_a_tree_too_large_for_its_classes_is_refused(monkeypatch):
    monkeypatch.setattr("treejit.models.class_limits.MOST_IN_A_TREE", 100_000)
    with pytest.raises(ValueError, match="300 classes"):
        fit_on(CARTClassifier(), cut_at(TABLE, 999), "shop")


def test_parquet_is_read_out_of_core(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "BYTES_KEPT", 300_000)
    monkeypatch.setattr(cells, "BYTES_PER_PASS", 100_000)
    monkeypatch.setattr(dask, "persist", None)  # Nothing may be kept.
    cut_at(TABLE, 2_000, 4_000, 6_000).to_parquet(tmp_path)
    with dask.config.set(scheduler="threads"):
        assert_same_fit(CARTRegressor(min_samples_leaf=20), dd.read_parquet(tmp_path), "number")


@pytest.mark.parametrize(("target", "weight"), [("binary", None), ("binary", "single"), ("label", "single")])
def test_default_pruning_is_that_of_memory_on_the_same_share(monkeypatch, target, weight):
    monkeypatch.setattr("treejit.grow.folds.ONE_FOLD_FROM", 1_000)
    found = fit_on(CARTClassifier(shrinkage="cv"), cut_at(TABLE, *UNEVEN), target, weight)
    [(_, held)] = cart.spread_folds(len(TABLE), None, treejit.models.parameters.draw_seed(0))
    is_held = held.flags(0, len(TABLE)) > 0
    assert is_held.mean() == 0.2
    split = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    expected = fit_on(CARTClassifier(shrinkage="cv", cv=[split]), TABLE, target, weight)
    assert_same_nodes(found.tree_, expected.tree_)
    pd.testing.assert_frame_equal(found.pruning_table_, expected.pruning_table_)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(n_estimators=4, min_samples_leaf=5, max_samples=0.8),
        GradientBoostingRegressor(
            n_estimators=99, max_depth=3, learning_rate=0.5, subsample=0.7, early_stopping=True, n_iter_no_change=2
        ),
    ],
)
def test_random_draws_ignore_the_partitioning_and_score_as_in_memory(model):
    first, second = (fit_on(clone(model), cut_at(TABLE, *places), "number") for places in ([], [777, 5_001]))
    assert_same_nodes(first.ensemble_.nodes, second.ensemble_.nodes)
    new, expected = make_table(4_000, seed=1), fit_on(clone(model), TABLE, "number")
    assert first.score(new, new.number) == pytest.approx(expected.score(new, new.number), abs=0.03)
    assert first.ensemble_.nodes.weight[0] == pytest.approx(expected.ensemble_.nodes.weight[0], rel=0.04)
    assert len(first.ensemble_) < 99


def test_a_blank_column_may_have_special_values():
    table = TABLE.assign(gaps=np.nan)
    assert_same_fit(WOEBinner(special_values={"gaps": [-1]}), cut_at(table, 999), "binary", table=table)


def test_the_rarer_label_is_the_event():
    spread = cut_at(TABLE.assign(status=np.where(np.arange(len(TABLE)) % 5, "stayed", "left")), 999)
    assert WOEBinner(class_weight="balanced").fit(spread[["normal"]], spread.status).event_ == "left"


def test_information_value():
    spread = cut_at(TABLE, *UNEVEN)
    found = treejit.information_value(spread[FEATURES], spread.binary).loc[FEATURES]
    expected = treejit.information_value(TABLE[FEATURES], TABLE.binary).loc[FEATURES]
    pd.testing.assert_frame_equal(found.drop(columns="cv_iv"), expected.drop(columns="cv_iv"))
    np.testing.assert_allclose(found.cv_iv, expected.cv_iv, rtol=0.1, atol=0.02)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (treejit.ID3Classifier(), TypeError, "ID3Classifier cannot"),
        (treejit.C45Classifier(), TypeError, "C45Classifier cannot"),
        (treejit.C50Classifier(), TypeError, "C50Classifier cannot"),
        (treejit.Scorecard(), TypeError, "Scorecard cannot"),
        (GradientBoostingRegressor(loss="quantile"), ValueError, "cannot fit on a Dask table"),
        (RandomForestClassifier(oob_score=True), ValueError, "oob_score"),
        (CARTClassifier(cv=[([0], [1])]), ValueError, "number of folds"),
    ],
)
def test_what_cannot_fit_says_so(model, error, message):
    with pytest.raises(error, match=message):
        fit_on(model, cut_at(TABLE, 100), "binary")


def test_importing_treejit_does_not_import_dask():
    subprocess.run([sys.executable, "-c", "import sys, treejit; assert 'dask' not in sys.modules"], check=True)
