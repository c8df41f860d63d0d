"""matplotlib plots of partial dependence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.values import as_level
from treejit.extras import import_extra
from treejit.views.grids import DAY
from treejit.views.picture.colours import CLASSES
from treejit.views.picture.marks import told_apart
from treejit.views.picture.wording import rounded
from treejit.views.plots import BLUE, GREY, axes_or_new, label_rows
from treejit.views.text import value_text

FAINT = {"alpha": 0.18, "linewidth": 0.7, "markersize": 3, "markeredgewidth": 0}
MOST_TICKS, MOST_NAMED_LEVELS = 8, 30
FEW_POINTS = 20  # Up to this many are marked on a line.
TICK_ROOM = 130


def plot_curves(
    grid: pd.Index,
    average: np.ndarray | None,
    individual: np.ndarray | None,
    names: Sequence[str],
    titles: tuple[str, str],
    ax: Any,
) -> Any:
    """`average` is (points, outputs) and `individual` (points, outputs, rows). `names` has each output's, and `titles`
    is of the column and of the prediction."""
    by_level = _holds_levels(grid)
    ax = axes_or_new(ax, 1.4 + 0.28 * max(len(grid), 3) if by_level else 3.8)
    draw = _across_levels(ax, grid) if by_level else _along_axis(ax, grid)
    handles = []
    for output in range(len(names)):
        colour = BLUE if len(names) == 1 else CLASSES[output % len(CLASSES)]
        if individual is not None:
            handle = draw(individual[:, output], color=colour, **FAINT)[0]
        if average is not None:
            handle = draw(average[:, [output]], color=colour, linewidth=2.2, markersize=6, zorder=3, is_average=True)[0]
        handles.append(handle)
    column_title = titles[0] + " (days)" * (grid.dtype.kind == "m")
    ax.set_xlabel(titles[1] if by_level else column_title, parse_math=False)
    ax.set_ylabel(column_title if by_level else titles[1], parse_math=False)
    if len(names) > 1:
        for label in ax.legend(handles, names, edgecolor="none").get_texts():
            label.set_parse_math(False)
    return ax


def _across_levels(ax: Any, grid: pd.Index) -> Any:
    """Sets the axes up with a line for each level, and returns what draws (points, curves) on them."""
    label_rows(ax, _texts(grid))
    ax.set_ylim(len(grid) - 0.5, -0.5)

    def draw(curves: np.ndarray, is_average: bool = False, **style: Any) -> list[Any]:
        return ax.plot(curves, np.arange(len(grid)), "o" if is_average else "o-", **style)

    return draw


def _along_axis(ax: Any, grid: pd.Index) -> Any:
    """The same for numbers and times. A missing value has no place on the axis, so it gets a strip beside it."""
    is_missing = np.asarray(grid.isna())
    known = grid[~is_missing]
    if grid.dtype.kind == "M":
        places = known.tz_localize(None).to_numpy()
        dates = import_extra("matplotlib.dates", "plot", "Plotting")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=MOST_TICKS))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        places = np.asarray(known / DAY if grid.dtype.kind == "m" else known, np.float64)
    if grid.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True)
    if is_missing.any():
        strip = ax.inset_axes((1.03, 0, 0.08, 1), sharey=ax)
        strip.set_xticks([0], ["missing"], color=GREY)
        strip.yaxis.set_visible(False)
        strip.spines[["top", "right", "left"]].set_visible(False)

    def draw(curves: np.ndarray, is_average: bool = False, **style: Any) -> list[Any]:
        if is_missing.any():
            strip.plot(np.zeros(is_missing.sum()), curves[is_missing], "o", **style)
        is_marked = len(known) == 1 or (is_average and len(known) <= FEW_POINTS)
        return ax.plot(places, curves[~is_missing], "o-" if is_marked else "-", **style)

    return draw


def plot_grid(grids: Sequence[pd.Index], average: np.ndarray, titles: tuple[str, str, str], ax: Any) -> Any:
    """A heat map, with the first column across. `titles` is of the two columns and of the prediction."""
    ax = axes_or_new(ax, 4.6)
    edges = [_edges(grid) for grid in grids]
    image = ax.pcolormesh(*edges, average.T)
    ax.figure.colorbar(image, ax=ax).set_label(titles[2], parse_math=False)
    for axis, grid, own, title in zip((ax.xaxis, ax.yaxis), grids, edges, titles, strict=False):
        most = MOST_NAMED_LEVELS if _holds_levels(grid) else MOST_TICKS
        ticks = np.unique(np.linspace(0, len(grid) - 1, most).round().astype(int))
        texts = _texts(grid[ticks])
        short = told_apart(texts, TICK_ROOM)
        axis.set_ticks((own[ticks] + own[ticks + 1]) / 2, [short[text] for text in texts], parse_math=False)
        axis.set_label_text(title, parse_math=False)
    for label in ax.get_xticklabels():
        label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
    return ax


def _edges(grid: pd.Index) -> np.ndarray:
    """Of the cells. That of a missing value is wide enough to see beside a hundred others."""
    return np.append(0, np.where(grid.isna(), max(1, len(grid) / 15), 1).cumsum())


def _holds_levels(grid: pd.Index) -> bool:
    return grid.dtype.kind not in "iufmM"


def _texts(grid: pd.Index) -> list[str]:
    if grid.dtype.kind == "M":
        grid = grid.tz_localize(None).floor("s")
    write = (lambda number: rounded(number, 4)) if grid.dtype.kind == "f" else value_text
    return ["missing" if blank else write(as_level(value)) for value, blank in zip(grid, grid.isna(), strict=True)]
