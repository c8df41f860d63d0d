"""CatBoost's splits on categories, as subsets of levels.

It keeps only a hash of each level, so the levels come from X. A target statistic of one column is a number for each
level, and so a border on it divides the levels in two.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from treejit.converters.foreign import Refusal, Subset
from treejit.converters.sample import Sample
from treejit.extras import import_extra

MIXER = 0x4906BA494954CB65  # A table of statistics has a level under its hash times the square of this.
EMPTY_SLOT = 2**64 - 1


class HashedLevels:
    def __init__(self, document: dict[str, Any], sample: Sample) -> None:
        self.columns = document["features_info"].get("categorical_features", [])
        self.statistics = document["features_info"].get("ctrs", [])
        self.tables = document.get("ctr_data", {})
        self.sample = sample
        self.by_column: dict[int, list[Any]] = {}
        self._codes: dict[int, dict[int, list[int]]] = {}
        if any(len(statistic["elements"]) > 1 for statistic in self.statistics):
            raise Refusal(
                "it splits on CatBoost's target statistics of combined columns, which no tree on the columns "
                "themselves can hold. Fit it with max_ctr_complexity=1"
            )

    def splits(self) -> Iterator[tuple[int, Subset]]:
        """The column and the subset of each test on levels, in CatBoost's order."""
        for column in self.columns:
            position = column["flat_feature_index"]
            for codes in self._find(position, [_table_key(value) for value in column.get("values", [])]):
                yield position, Subset(np.array(codes), goes_right=True)
        for statistic in self.statistics:
            position = self.columns[statistic["elements"][0]["cat_feature_index"]]["flat_feature_index"]
            by_level, if_unseen = self._statistic(statistic, position)
            for border in np.array(statistic["borders"], np.float32):
                goes_right = not if_unseen > border
                yield position, Subset(np.flatnonzero((by_level > border) == goes_right), goes_right)

    def _statistic(self, statistic: dict[str, Any], position: int) -> tuple[np.ndarray, np.float32]:
        """Its value for each level, and for an unseen one. CatBoost works in float32."""
        table = self.tables[statistic["identifier"]]
        rows = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
        rows = rows[[int(key) != EMPTY_SLOT for key in rows[:, 0]]]
        found = self._find(position, [int(key) for key in rows[:, 0]])
        counts = np.zeros((len(self.by_column[position]) + 1, rows.shape[1] - 1))
        for codes, row in zip(found, rows[:, 1:], strict=True):
            counts[codes] = row
        part, whole = _part_and_whole(statistic, counts, table["counter_denominator"])
        names = ("prior_numerator", "prior_denomerator", "shift", "scale")  # So spelt in the file.
        prior_part, prior_whole, shift, scale = (np.float32(statistic[name]) for name in names)
        share = (part.astype(np.float32) + prior_part) / (whole.astype(np.float32) + prior_whole)
        values = (share + shift) * scale
        return values[:-1], values[-1]

    def _find(self, position: int, keys: list[int]) -> list[list[int]]:
        """For each key, the codes of the levels that have it: one, unless their hashes collide."""
        if keys and position not in self._codes:
            self._hash_levels(position)
        if n_absent := sum(key not in self._codes[position] for key in keys):
            raise Refusal(
                f"X lacks {n_absent} of the levels of {self.sample.name(position)!r} that the model knows. "
                "Pass the training table, or one that has all its levels"
            )
        return [self._codes[position][key] for key in keys]

    def _hash_levels(self, position: int) -> None:
        self.sample.require(f"CatBoost keeps only hashes of the levels of {self.sample.name(position)!r}")
        cityhash = import_extra("clickhouse_cityhash.cityhash", "convert", "Converting CatBoost's categories")
        self.by_column[position] = self.sample.levels(position)
        self._codes[position] = {}
        for code, level in enumerate(self.by_column[position]):
            spellings = (level, int(level)) if isinstance(level, bool) else (level,)  # It depends on the dtype.
            for spelling in spellings:
                key = _table_key(cityhash.CityHash64(str(spelling).encode()))
                self._codes[position].setdefault(key, []).append(code)


def _table_key(level_hash: int) -> int:
    """CatBoost takes the hash's low 32 bits as a signed number."""
    signed = (level_hash + 2**31) % 2**32 - 2**31
    return signed * MIXER**2 % 2**64


def _part_and_whole(statistic: dict[str, Any], counts: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """`counts` has a row for each level. For the first two kinds, its columns are bands of the target."""
    kind = statistic["ctr_type"]
    band = statistic["target_border_idx"]
    if kind == "Borders":
        return counts[:, band + 1 :].sum(axis=1), counts.sum(axis=1)
    if kind == "Buckets":
        return counts[:, band], counts.sum(axis=1)
    if kind in ("Counter", "FeatureFreq"):
        return counts[:, 0], np.full(len(counts), n_rows)
    if kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        return counts[:, 0], counts[:, 1]
    raise Refusal(f"CatBoost's target statistic {kind!r:.60} is unknown here")
