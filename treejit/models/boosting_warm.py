"""`warm_start`: adds rounds to the trees of an earlier fit."""

from dataclasses import replace

import numpy as np

from treejit.data.schema import Schema
from treejit.edit.editing import recoded
from treejit.grow.progress import Progress
from treejit.learners.boosting.holdout import held_rows
from treejit.learners.boosting.result import Boosted
from treejit.learners.boosting.run import Run
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Watcher
from treejit.predict.ensemble import EnsemblePredictor
from treejit.primitives.keys import Columns
from treejit.tree.ensemble import Ensemble


def fit_further(
    earlier: Ensemble, schema: Schema, losses: np.ndarray, table: BinnedTable, settings: Settings, watcher: Watcher
) -> Boosted:
    """`schema` and `losses` are the earlier fit's. The table was read for that schema, and may have more levels."""
    n_earlier = len(earlier) // len(earlier.base)
    if settings.n_rounds < n_earlier:
        raise ValueError(
            f"With warm_start, n_estimators must be at least the {n_earlier:,} rounds that the model has, "
            f"not {settings.n_rounds:,}."
        )
    earlier = replace(earlier, nodes=recoded(earlier.nodes, schema, table.features.schema))
    # A round's random draws go by its number.
    further = replace(settings, n_rounds=settings.n_rounds - n_earlier, seed=settings.seed + n_earlier)
    held = held_rows(table, settings)
    start = table.start(settings.loss, held)
    form = settings.loss.link, settings.loss.output_quantiles(), len(start.base), settings.offset
    if form != (earlier.link, earlier.quantiles, len(earlier.base), earlier.offset):
        raise ValueError("With warm_start, the loss and the offset must be those of the earlier fit. Turn it off.")
    if not further.n_rounds:
        return Boosted(earlier, losses, table.features.schema, [])
    head_start = (_sums(earlier, table) + earlier.base - start.base).T / start.step_unit
    run = Run(table, further, held, table.n_threads, watcher, start, head_start)
    with Progress(further.n_rounds, "round") as progress:
        run.grow(further.n_rounds, progress)
    added = run.result()
    ensemble = Ensemble.of([earlier.nodes, added.ensemble.nodes], earlier.base, 1.0, earlier.link)
    if not len(losses):  # A converted model has no record of its rounds.
        losses = np.vstack([np.full((n_earlier, 2), np.nan), added.losses[:1]])
    return replace(added, ensemble=ensemble, losses=np.vstack([losses[: n_earlier + 1], added.losses[1:]]))


def _sums(ensemble: Ensemble, table: BinnedTable) -> np.ndarray:
    """(rows, outputs): the sum of the trees, on the training rows and on any validation set."""
    predictor = EnsemblePredictor(replace(ensemble, offset=None), table.features.schema, None, "")
    parts = [rows for rows in np.split(np.arange(table.n_rows), [table.features.n_rows]) if len(rows)]
    columns = [Columns.of(table.as_predicted(ensemble.nodes.features_used, rows), len(rows)) for rows in parts]
    return np.vstack([predictor.sums(own, table.n_threads) for own in columns])
