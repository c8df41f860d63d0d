"""A column's values as pandas holds them: the grid that its dependence is shown on, and numbers to plot it by."""

import numpy as np
import pandas as pd
from scipy.stats.mstats import mquantiles

from treejit.data.values import DURATION, NAIVE, Levels, Numbers, Times, Values, as_levels

DAY = pd.Timedelta(1, "D")


def as_series(values: Values, are_levels: bool) -> pd.Series:
    """Levels become a categorical, in their declared order or else sorted."""
    if are_levels or isinstance(values, Levels):
        levels = as_levels(values)
        used = np.flatnonzero(levels.used())
        names = pd.Index(levels.named(used), dtype=object, tupleize_cols=False)
        codes = np.full(len(levels.values) + 1, -1)
        codes[used] = np.arange(len(used))
        series = pd.Series(pd.Categorical.from_codes(codes[levels.codes], names))
        if isinstance(values, Levels) and values.declared:
            return series
        return series.cat.reorder_categories(sorted(names, key=_sort_key))
    if isinstance(values, Times):
        series = pd.Series(values.ticks.view(f"{'m' if values.zone == DURATION else 'M'}8[{values.unit}]"))
        return series if values.zone in (NAIVE, DURATION) else series.dt.tz_localize("UTC").dt.tz_convert(values.zone)
    assert isinstance(values, Numbers)
    if values.array.dtype.kind == "f":
        return pd.Series(values.floats())
    if values.missing is None:
        return pd.Series(values.array)
    return pd.Series(pd.array(values.array)).mask(values.missing)


def _sort_key(level: object) -> tuple[bool, object]:
    """Numbers come first, and whatever else is in a column goes by its text."""
    return (False, level) if isinstance(level, int | float) else (True, str(level))


def grid_of(series: pd.Series, resolution: int, percentiles: tuple[float, float]) -> pd.Index:
    """The column's own values if they are few, and otherwise even steps or the commonest levels. Missing comes last."""
    known = series.dropna()
    if isinstance(series.dtype, pd.CategoricalDtype):
        counts = np.bincount(known.cat.codes, minlength=len(series.cat.categories))
        grid = series.cat.categories[np.sort(np.argsort(-counts, kind="stable")[:resolution])]
    elif len(grid := pd.Index(known.unique())) < resolution:
        grid = grid.sort_values()
    else:
        grid = _even_steps(known, resolution, percentiles)
    if len(known) == len(series):
        return grid
    return pd.Index(grid.array.take([*range(len(grid)), -1], allow_fill=True), dtype=grid.dtype, tupleize_cols=False)


def _even_steps(known: pd.Series, resolution: int, percentiles: tuple[float, float]) -> pd.Index:
    """Integers stay whole, and dates without a time of day stay so."""
    if known.dtype.kind == "f":
        finite = known[np.isfinite(known)].to_numpy()
        low, high = mquantiles(finite, percentiles) if len(finite) else (0.0, 0.0)  # As scikit-learn takes them.
        if low == high:  # Nearly all rows have one value.
            low, high = finite.min(initial=low), finite.max(initial=high)
        return pd.Index(np.linspace(low, high, resolution)).unique()
    ordered = known.sort_values()
    low, high = ordered.iloc[np.rint(np.multiply(percentiles, len(known) - 1)).astype(int)].tolist()
    if low == high:
        low, high = ordered.iloc[[0, -1]].tolist()
    if known.dtype.kind in "biu":  # Python's integers are exact at any size.
        steps = [low + (high - low) * step // (resolution - 1) for step in range(resolution)]
        return pd.Index(steps, dtype=known.dtype).unique()
    if known.dtype.kind == "m":
        grid = pd.timedelta_range(low, high, periods=resolution, unit=known.dt.unit)
        return (grid.floor("D") if (known == known.dt.floor("D")).all() else grid).unique()
    grid = pd.date_range(low, high, periods=resolution, unit=known.dt.unit)
    on_the_clock = known.dt.tz_localize(None)
    if (on_the_clock == on_the_clock.dt.normalize()).all():
        grid = grid.tz_localize(None).normalize()
        grid = grid.tz_localize(known.dt.tz, ambiguous=np.ones(len(grid), bool), nonexistent="shift_forward")
    return grid.unique()


def as_numbers(series: pd.Series) -> np.ndarray:
    """In the column's order, with NaN for missing: dates as years, durations as days, and levels by their place."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return np.where(series.isna(), np.nan, series.cat.codes)
    if series.dtype.kind == "M":
        times = series if series.dt.tz is None else series.dt.tz_convert(None)
        days = times.dt.day_of_year - 1 + (times - times.dt.normalize()) / DAY
        series = times.dt.year + days / (365 + times.dt.is_leap_year)
    elif series.dtype.kind == "m":
        series = series / DAY
    return series.to_numpy(np.float64, na_value=np.nan)
