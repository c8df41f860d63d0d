"""Builds the kernels' structs from the settings. A fit in memory and one on Dask share this."""

from typing import Any

import numpy as np

from treejit.grow.growth import Layout
from treejit.learners.boosting.kernels.finder import Finder
from treejit.learners.boosting.kernels.interactions import allow_columns
from treejit.learners.boosting.kernels.loss import RowLoss, evaluate_rows, refit_leaf
from treejit.learners.boosting.kernels.records import BLOCK, Problem
from treejit.learners.boosting.kernels.search import Scanner, padded
from treejit.learners.boosting.kernels.shard import TILE_COLUMNS
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.settings import POLICIES, Settings
from treejit.primitives.binning import MAX_BINS, MOST_LEVELS, Bins
from treejit.primitives.sorting import Sorter
from treejit.runtime import entry_address
from treejit.runtime.memory import on_cache_line
from treejit.runtime.vectors import LANES

LINE_BINS = 4  # In a cache line.


def rules_of(settings: Settings, layout: Layout, bins: Bins, n_rows: int, n_outputs: int) -> dict[str, Any]:
    """The fields of a `Problem` that have no item for each row. `n_rows` are those of the training table."""
    n_columns = len(layout.order)
    is_wide = layout.n_levels > MOST_LEVELS
    sizes = np.where(is_wide, layout.n_levels + 1, bins.n_bins[:n_columns])
    least_penalties = np.array(settings.least_penalties or [0.0] * n_columns)[layout.order]
    min_leaf = settings.min_leaf or int(np.clip(n_rows // 50, 1, 20))
    return {
        "n_outputs": n_outputs,
        "count_bits": int(n_rows).bit_length(),
        "n_columns": n_columns,
        "wide_index": np.where(is_wide, is_wide.cumsum() - 1, -1),
        **_histogram_starts(sizes, is_wide),
        "sizes": sizes,
        "n_levels": layout.n_levels,
        "directions": layout.in_order(settings.directions),
        **settings.interactions.rules(layout.order, settings.offset),
        "policy": POLICIES[settings.policy],
        "max_depth": min(settings.max_depth or n_rows, n_rows),
        "max_leaves": min(settings.max_leaves or 0, n_rows + 1),
        "min_leaf": 1 if settings.policy == "symmetric" else min(min_leaf, n_rows),
        "l2": settings.l2,
        "learning_rate": settings.learning_rate,
        "max_step": settings.loss.most_step,
        "level_penalties": np.maximum(settings.level_penalty, least_penalties),
        "subsample": settings.subsample,
        "max_features": settings.max_features,
        "jitter": settings.jitter,
        "seed": settings.seed,
    }


def _histogram_starts(sizes: np.ndarray, is_wide: np.ndarray) -> dict[str, np.ndarray]:
    """A long column is followed by a spare cache line. Otherwise the columns' like bins would evict each other."""
    widths = padded(sizes) + LINE_BINS * (sizes > 2 * LANES)
    starts = widths.cumsum() - widths
    byte_starts = np.zeros(len(sizes) + TILE_COLUMNS, np.int32)
    byte_starts[: len(sizes)] = starts + padded(sizes) * is_wide
    return {"starts": starts, "byte_starts": byte_starts}


def row_loss(
    loss: Loss, start: Start, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray | None = None
) -> RowLoss:
    """The compiled loss of these rows, at the starting scores."""
    scores = start.scores.repeat(len(y))
    if offsets is not None:
        scores += np.tile(offsets / start.step_unit, len(start.scores))
    return loss.rows(
        parameter=loss.parameter(start),
        n_outputs=len(start.scores),
        targets=(y - start.centre) / start.unit,
        weights=weights,
        scores=scores,
        gradients=np.empty_like(scores),
        hessians=np.empty_like(scores),
        **loss.row_fields(scores),
    )


def loss_fields(loss: Loss, rows: RowLoss) -> dict[str, Any]:
    """The fields of a `Problem` that lead to its loss. The caller must keep `rows` alive."""
    n_rows = len(rows.targets)
    return {
        "loss": rows.address,
        "evaluate_rows": entry_address(evaluate_rows, rows) if loss.is_compiled else 0,
        "refit_leaf": entry_address(refit_leaf, rows, Sorter()) if loss.refits_leaves else 0,
        "n_rows": n_rows,
        "weights": rows.weights,
        "scores": rows.scores,
        "gradients": rows.gradients,
        "hessians": rows.hessians,
        "block_losses": np.empty(2 * -(-n_rows // BLOCK)),
    }


def blank_histogram(problem: Problem) -> np.ndarray:
    n_words = 2 * (problem.starts[-1] + padded(problem.sizes[-1]) + LINE_BINS)
    return on_cache_line(np.zeros(n_words + LANES, np.int64))[:n_words]


def make_finders(problem: Problem) -> list[Finder]:
    """One for each thread, with about as many bins each."""
    sizes = padded(problem.sizes)
    n_workers = problem.team.size
    ends = np.append(0, sizes.cumsum())
    firsts = np.searchsorted(ends[:-1] + sizes / 2, np.arange(n_workers) * ends[-1] / n_workers).tolist()
    return [
        Finder(
            problem=problem,
            allow_columns=entry_address(allow_columns) if problem.most_on_path else 0,
            scanner=Scanner(problem=problem, sorter=Sorter()),
            first_column=first,
            stop_column=stop,
            places=2 * (ends[first : stop + 1] - ends[first]),
            widest=max(problem.sizes.max() + 1, MAX_BINS),
        )
        for first, stop in zip(firsts, [*firsts[1:], len(sizes)], strict=True)
    ]
