"""Reason codes: the columns in which each row lost most points."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from treejit.risk.binning import BinnedRows


def reason_codes(
    rows: BinnedRows, names: list[Hashable], labels: list[np.ndarray], lost: list[np.ndarray], n: int
) -> pd.DataFrame:
    """For each column of `rows`, `labels` has its bins' labels, and `lost` the points that each costs."""
    # All bins of all columns in one list, after a blank for no reason at all, which thus wins the tie at no loss.
    sizes = [1, *map(len, lost)]
    fields = {
        "reason": np.fromiter([None, *names], object).repeat(sizes),
        "bin": np.concatenate([np.array([None]), *labels]),
        "lost": np.concatenate([[np.nan], *lost]),
    }
    order = np.argsort(-np.nan_to_num(fields["lost"]), kind="stable")
    rank = order.argsort().astype(np.int32)
    worst = np.full((rows.n_rows, max(len(lost), n)), rank[0])
    for i, own in enumerate(np.split(rank.clip(max=rank[0]), np.cumsum(sizes))[1:-1]):
        worst[:, i] = rows.look_up(i, own)
    worst.sort(axis=1)
    # As objects, rows share each label. Arrow strings would copy it, and it may list thousands of levels.
    columns = {
        f"{key}_{place + 1}": pd.Series(items[order].take(worst[:, place]), dtype=items.dtype, copy=False)
        for place in range(n)
        for key, items in fields.items()
    }
    return pd.DataFrame(columns, copy=False)
