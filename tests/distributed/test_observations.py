"""Weights and repeated rows on Dask, against the fit in memory and against the rows that they stand for."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tests.spread import (
    FEATURES,
    TABLE,
    UNEVEN,
    assert_same_fit,
    assert_same_nodes,
    cut_at,
    fit_on,
    small_budgets,  # noqa: F401
)
from treejit import CARTClassifier, CARTRegressor, GradientBoostingRegressor, RandomForestClassifier, WOEBinner
from treejit.distributed import kinds, tasks

ROWS = TABLE.iloc[:600]  # Most of its shops are rare.
TWICE = pd.concat([ROWS, ROWS], ignore_index=True)
CROWDED = pd.concat([TWICE, ROWS.iloc[[7] * 80]], ignore_index=True)
FEW = ["flag", "colour", "size"]
CELLS = TABLE.groupby([*FEW, "binary"], dropna=False, observed=True).size().reset_index(name="n")
TREE = CARTRegressor(max_depth=3)
BOOSTING = GradientBoostingRegressor(n_estimators=2, max_depth=2)


def nodes_of(model):
    return model.tree_ if hasattr(model, "tree_") else model.ensemble_.nodes


@pytest.mark.parametrize("model", [TREE, BOOSTING])
@pytest.mark.parametrize(
    ("table", "weight", "observations"),
    [
        (TWICE, None, "auto"),
        (CROWDED, "copies", "auto"),
        (ROWS, "single", "auto"),
        (TWICE, None, "rows"),
        (ROWS, "copies", "counts"),
        (CROWDED, "weight", "distinct"),
    ],
)
def test_each_reading_gives_the_fit_in_memory(model, table, weight, observations):
    model = clone(model).set_params(observations=observations)
    assert_same_fit(model, cut_at(table, 0, 3, 500), "number", weight, table)


@pytest.mark.parametrize("model", [TREE, BOOSTING])
def test_a_table_that_moves_to_one_worker_is_read_alike(monkeypatch, model):
    monkeypatch.setattr("treejit.distributed.table.BYTES_ON_ONE_WORKER", 2**30)
    monkeypatch.setattr("treejit.distributed.table.cluster_workers", lambda: [tasks.Worker(2**30, 1)])
    assert_same_fit(model, cut_at(TWICE, 500), "number", "single", TWICE)


def test_a_shuffle_may_leave_parts_empty(monkeypatch):
    monkeypatch.setattr(tasks, "BYTES_KEPT", 1_000)  # So that the partitions are not joined.
    table = ROWS.iloc[[0, 1, 2] * 10].reset_index(drop=True)
    model = clone(TREE).set_params(observations="distinct")
    assert_same_fit(model, cut_at(table, *range(3, 30, 3)), "number", table=table)


def test_risk_estimators_merge_copies():
    model = WOEBinner(special_values={"shop": ["shop 7"]})
    assert_same_fit(model, cut_at(TWICE, 500), "binary", table=TWICE)


@pytest.mark.parametrize("model", [CARTClassifier(max_depth=3, class_weight="balanced"), BOOSTING])
def test_a_table_of_counts_gives_the_model_of_its_rows(model):
    cells = cut_at(CELLS, 5, 30)
    found = clone(model).fit(cells[FEW], cells.binary, cells.n)
    assert found.observations_ == "counts"
    assert_same_nodes(nodes_of(found), nodes_of(clone(model).fit(TABLE[FEW], TABLE.binary)))


def test_huge_counts_are_written_out_in_part(monkeypatch):
    monkeypatch.setattr("treejit.data.observations.MOST_WRITTEN_OUT", 500)
    table = ROWS.assign(copies=1 + np.arange(len(ROWS)) ** 2 // 50)
    assert_same_fit(clone(TREE).set_params(observations="counts"), cut_at(table, 200), "number", "copies", table)
    assert_same_fit(WOEBinner(observations="counts"), cut_at(table, 200), "binary", "copies", table)


def test_tallies_are_in_units_of_a_weight_that_some_partitions_lack():
    table = ROWS.assign(copies=2.5 * ROWS.copies).sort_values("copies", ignore_index=True)
    spread = cut_at(table, 300)
    found = clone(TREE).fit(spread[FEW], spread.binary, spread.copies)
    assert (found.observations_, found.n_observations_) == ("counts", pytest.approx(ROWS.copies.sum()))


@pytest.mark.parametrize("n_sampled", [100, 10_000])
def test_copies_never_validate_each_other_however_they_are_divided(monkeypatch, n_sampled):
    monkeypatch.setattr(kinds, "KINDS_SAMPLED", n_sampled)
    monkeypatch.setattr(kinds, "WAYS", 2)
    table = TWICE.assign(noise=np.tile(np.random.default_rng(0).random(len(ROWS)) < 0.5, 2))
    first, second = (fit_on(CARTClassifier(cv=2), cut_at(table, *places), "noise") for places in ([], [9, 600]))
    assert first.observations_ == "distinct"
    assert first.n_observations_ == pytest.approx(len(ROWS))
    assert first.tree_.node_count < 20
    assert first.tree_.n_samples[0] == len(TWICE)
    pd.testing.assert_frame_equal(first.pruning_table_, second.pruning_table_)


def test_a_sample_of_kinds_tells_chance_from_copies(monkeypatch):
    monkeypatch.setattr(kinds, "KINDS_SAMPLED", 200)
    spread = cut_at(TABLE, *UNEVEN)
    assert clone(TREE).fit(spread[[*FEW, "count"]], spread.label).observations_ == "rows"
    assert fit_on(clone(TREE), spread, "number", "copies").observations_ == "rows"


def test_a_crowd_outside_the_sample_keeps_its_count(monkeypatch):
    monkeypatch.setattr(kinds, "KINDS_SAMPLED", 20)
    table = ROWS.assign(copies=np.append(400, np.ones(len(ROWS) - 1)))
    assert fit_on(clone(TREE), cut_at(table, 200), "number", "copies").n_observations_ == len(ROWS) + 399


def test_copies_of_a_few_rows_outside_the_sample_are_merged(monkeypatch):
    monkeypatch.setattr(kinds, "KINDS_SAMPLED", 20)
    monkeypatch.setattr(kinds, "ROWS_DRAWN", 500)
    table = pd.concat([TABLE, *[TABLE[:12]] * 100], ignore_index=True)
    assert_same_fit(TREE, cut_at(table, 3_000), "number", table=table)
    assert fit_on(clone(TREE), cut_at(table), "number").observations_ == "distinct"


def test_amounts_in_any_unit_give_one_model():
    spread = cut_at(ROWS.assign(euros=ROWS.single.astype(float), cents=100 * ROWS.single.astype(float)), 200)
    first, second = (fit_on(clone(BOOSTING), spread, "number", weight) for weight in ("euros", "cents"))
    np.testing.assert_allclose(first.predict(ROWS[FEATURES]), second.predict(ROWS[FEATURES]))


def test_covers_are_the_weights_of_the_rows_that_a_tree_grew_on():
    model = clone(BOOSTING).set_params(subsample=0.5, early_stopping=True, min_samples_leaf=5)
    spread = cut_at(ROWS.assign(weight=2.5), 200)
    weighted, plain = (fit_on(clone(model), spread, "number", weight) for weight in ("weight", None))
    np.testing.assert_allclose(nodes_of(weighted).weight, 2.5 * nodes_of(plain).weight)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_importances_rank_noise_last_even_if_each_partition_has_one_class(class_weight):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"noise": rng.normal(size=2_000), "real": rng.random(2_000) < 0.3})
    table = table.assign(y=rng.random(2_000) < np.where(table.real, 0.2, 0.02)).sort_values("y", ignore_index=True)
    model = RandomForestClassifier(n_estimators=4, max_depth=8, class_weight=class_weight)
    spreads = cut_at(table), cut_at(table, np.count_nonzero(~table.y))
    first, second = (clone(model).fit(own[["noise", "real"]], own.y).feature_importances_ for own in spreads)
    np.testing.assert_allclose(first, second, atol=1e-9)
    assert first[1] > 0.7
