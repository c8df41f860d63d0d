"""The shared kernels, called directly and compared with NumPy."""

import numpy as np
import pytest

from treejit.primitives import binning, keys, topology
from treejit.primitives.hashing import hash_rows
from treejit.primitives.keys import Columns
from treejit.primitives.partitioning import join_sides, place_row
from treejit.primitives.random import draw_next
from treejit.primitives.sorting import Sorter, break_ties
from treejit.runtime import Ints, entry


@entry
def partition(rows: Ints, sides: Ints, spare: Ints) -> int:
    n_right = 0
    for i in range(len(rows)):
        n_right = place_row(rows, spare, i, n_right, sides[i])
    return join_sides(rows, spare, n_right)


@entry
def shuffle(items: Ints, seed: int) -> None:
    for place in range(len(items)):
        draw_next(items, place, seed)


def awkward_floats(n_rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=n_rows) * 10.0 ** rng.integers(-20, 20, n_rows)
    special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5], n_rows)
    return np.where(rng.random(n_rows) < 0.3, special, values)


def ranks(values):
    return np.unique(values, return_inverse=True)[1]


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize(("dtype", "storage"), [("f4", keys.FLOAT32), ("f8", keys.FLOAT64)])
def test_keys_sort_as_their_floats(dtype, storage, stride):
    values = awkward_floats(3000).astype(dtype)[::stride]
    found = keys.column_keys(Columns.of([(values, storage)], len(values)), 0)
    known = ~np.isnan(values)
    np.testing.assert_array_equal(found != keys.MISSING, known)
    np.testing.assert_array_equal(ranks(found[known]), ranks(values[known]))
    np.testing.assert_array_equal(keys.keys_to_floats(found[known]), values[known])


def test_keys_of_codes_integers_and_bytes():
    codes = np.array([4, keys.MISSING_CODE, keys.UNSEEN_CODE], np.int32)
    numbers = np.array([200, 0, 7])
    columns = Columns.of([(codes, keys.CODE), (numbers, keys.INTEGER), (numbers.astype(np.uint8), keys.BYTE)], 3)
    assert keys.keys_at(columns, 0, np.array([2, 1, 0])).tolist() == [keys.UNSEEN, keys.MISSING, 4]
    for column in (1, 2):
        np.testing.assert_array_equal(keys.keys_to_floats(keys.column_keys(columns, column)), numbers)


def test_runs_of_a_sorted_column():
    values = np.array([np.nan, np.nan, 1, 1, 2, 5, 5, np.nan])
    starts = np.empty(len(values), np.int64)
    assert keys.find_runs(Columns.of([(values, keys.FLOAT64)], 8), np.empty(3, np.int64), starts) == (2, 5, 2)
    assert starts[:2].tolist() == [2, 3]


@pytest.mark.parametrize("max_bins", [8, 256])
def test_bins_are_those_of_searchsorted(max_bins):
    table = awkward_floats(55_000).reshape(-1, 11)
    table[:, 9] = np.arange(len(table)) % 5
    columns = Columns.of([(values, keys.FLOAT64) for values in table.T], len(table))
    bins = binning.sampled_bins(columns, np.zeros(11, np.int64), max_bins, 1)
    binning.fill_words(bins, columns, 1, 1)
    for column, values in enumerate(table.T):
        assert 2 < bins.n_bins[column] <= max_bins
        expected = bins.edges[column].searchsorted(keys.floats_to_keys(values))
        words = bins.words[column // binning.GROUP * len(table) :][: len(table)]
        np.testing.assert_array_equal((words >> 8 * (column % binning.GROUP)) & 255, expected)


@pytest.mark.parametrize("n_rows", [1, 12, 13, 5000])
def test_sorting_is_stable(n_rows):
    values = keys.floats_to_keys(awkward_floats(n_rows))
    order = np.arange(n_rows)
    is_first = np.zeros(n_rows, np.uint8)
    n_tied = break_ties(Sorter(), Columns.of([(values, keys.KEY)], n_rows), 0, order, is_first)
    np.testing.assert_array_equal(order, values.argsort(kind="stable"))
    assert n_tied == n_rows - len(np.unique(values))


@pytest.mark.parametrize("share_right", [0, 0.3, 1])
@pytest.mark.parametrize("n_rows", [0, 1, 100])
def test_partitioning_is_stable(n_rows, share_right):
    rng = np.random.default_rng(0)
    rows = rng.permutation(n_rows)
    sides = (rng.random(n_rows) < share_right).astype(np.int64)
    expected = rows[sides.argsort(kind="stable")]
    assert partition(rows, sides, np.empty_like(rows)) == n_rows - sides.sum()
    np.testing.assert_array_equal(rows, expected)


def test_every_order_is_drawn_equally_often():
    orders = np.tile(np.arange(3), (6000, 1))
    for seed, items in enumerate(orders):
        shuffle(items, 3 * seed)
    np.testing.assert_allclose(np.unique(orders, axis=0, return_counts=True)[1], [1000] * 6, rtol=0.12)


def test_only_equal_rows_share_a_hash():
    table = np.random.default_rng(0).integers(0, 9, (3000, 3))
    hashes = hash_rows(Columns.of([(values, keys.INTEGER) for values in table.T], len(table)), 1)
    assert len(set(hashes)) == len(np.unique(table, axis=0)) == len(np.unique(np.c_[table, hashes], axis=0))


def test_sums_along_two_trees():
    parent = np.array([-1, 0, 0, 1, 1, -1, 5, 5])
    is_above = np.linalg.inv(np.eye(8) - (np.arange(8)[:, None] == parent))
    values = np.random.default_rng(0).normal(size=(8, 2))
    for add, matrix in [(topology.add_to_ancestors, is_above), (topology.add_to_descendants, is_above.T)]:
        sums = values.copy()
        add(parent, sums)
        np.testing.assert_allclose(sums, matrix @ values)
