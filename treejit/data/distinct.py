"""Finds the distinct objects in an array: a code for each cell, -1 if it is missing, and the value of each code."""

import numpy as np
import pandas as pd

CELLS_PROBED = 4_096
FIRST_CELLS = 64  # A look at so many costs next to nothing.
FEW_REPEATS = 0.002  # Of the probed cells.


def distinct_objects(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if _shares_objects(cells, FIRST_CELLS) or _shares_objects(cells, CELLS_PROBED):
        return _by_address(cells)
    return _of_separate_objects(cells)


def _shares_objects(cells: np.ndarray, n_probed: int) -> bool:
    return len(cells) >= 4 * n_probed and len(set(_addresses(cells[:n_probed]).tolist())) <= 0.9 * n_probed


def _of_separate_objects(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stride = len(cells) // (4 * CELLS_PROBED)
    # The first cells show runs of equal ones, and cells from all over show the other repeats.
    if stride > 4 and _seldom_repeats(cells[:CELLS_PROBED]) and _seldom_repeats(cells[::stride]):
        return _by_hash(cells)
    return by_value(cells)


def by_value(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(cells) <= FIRST_CELLS and {str}.issuperset(map(type, cells)):  # pandas takes longer to start.
        numbers: dict[str, int] = {}
        numbered = [numbers.setdefault(cell, len(numbers)) for cell in cells.tolist()]
        return np.array(numbered, np.intp), np.array(list(numbers), object)
    # Given nothing but text, pandas compares C strings, which end at the first NUL.
    codes, values = pd.factorize(np.append(cells, np.array(None)))
    codes, present = codes[:-1], ~pd.isna(values)  # It overlooks NumPy's NaT and Decimal's NaN.
    if present.all():
        return codes, values
    return np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes], values[present]


def _by_address(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal strings are often one object, and addresses hash several times faster than text does."""
    objects, addresses = pd.factorize(_addresses(cells), size_hint=min(len(cells) // 16, CELLS_PROBED))
    rows = np.empty(len(addresses), np.intp)
    rows[objects] = np.arange(len(objects))
    codes, values = _of_separate_objects(cells[rows])
    is_same = len(values) == len(codes) and (codes[1:] > codes[:-1]).all()
    return objects if is_same else codes.take(objects), values


def _by_hash(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cell whose hash no other has is distinct. Sorting finds those several times faster than a huge table does."""
    hashes = np.fromiter(map(hash, cells), np.int64, len(cells))
    ascending = np.sort(hashes)
    shared = pd.Series(hashes).isin(pd.unique(ascending[1:][ascending[1:] == ascending[:-1]])).to_numpy()
    codes = np.full(len(cells), -1)
    codes[shared], values = by_value(cells[shared])
    alone = ~shared & ~pd.isna(cells)
    codes[alone] = len(values) + np.arange(np.count_nonzero(alone))
    return codes, np.concatenate([values, cells[alone]])


def _seldom_repeats(cells: np.ndarray) -> bool:
    present = cells[~pd.isna(cells)]
    return len(set(present.tolist())) > (1 - FEW_REPEATS) * len(present)


def _addresses(cells: np.ndarray) -> np.ndarray:
    return np.frombuffer(cells.tobytes(), np.intp)
