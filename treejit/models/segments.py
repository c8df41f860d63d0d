"""Questions to a fitted tree: its rules, one row's path, and plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.events import default_event
from treejit.data.merging import in_order_of
from treejit.data.spelling import with_look_alikes
from treejit.data.tables import Table, read_table
from treejit.data.targets import Target
from treejit.data.training import encode_observations
from treejit.data.values import as_level
from treejit.grow.extremes import RARE_BELOW
from treejit.models.fitted_tree import FittedTree
from treejit.models.parameters import check_number
from treejit.tree.figures import Figures, as_poisson, node_figures, observed_figures
from treejit.views.explanation import explanation
from treejit.views.plots import plot_pruning
from treejit.views.rules import marked, rule_table


class Segments(FittedTree):
    def rules(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, event: Any = None, confidence: float = 0.95
    ) -> pd.DataFrame:
        """A row for each leaf: its `rule`, a `query` for `DataFrame.query`, and its training figures.

        With X, the queries suit its dtypes and its rows are counted. With y too, the `holdout_` columns give the
        rate or mean on those rows, with an interval. `rate` is the share of the class `event`: by default 1, True,
        "yes", "bad" or the rarer of two, and among more, the one that the leaf predicts. With `class_weight`, shares
        and rates are weighted, and `holdout_unweighted_rate` is the real one.
        """
        model, confidence = self._predictor(), check_number("confidence", confidence, 1e-6, 1 - 1e-12)
        table, target = self._read_holdout(X, y, sample_weight)
        if table is None or target is None:
            return marked(rule_table(model, self._event_code(event), None, None, None), self._is_weighted())
        leaves, unweighted = self.apply(table), self._without_class_weight(table, y, sample_weight)
        held = node_figures(self.tree_, leaves, target)
        intervals = None if y is None else self._evidence(table, target, leaves).intervals(confidence)
        real = None if unweighted is None else node_figures(self.tree_, leaves, unweighted)
        rules = rule_table(model, self._event_code(event), table, held, intervals, real)
        return marked(rules, self._is_weighted() or target.weights is not None)

    def _evidence(self, table: Table, target: Target, leaves: np.ndarray) -> Figures:
        """The figures of the observations that these rows stand for, judged as a fit would judge them."""
        table = in_order_of(self.schema_, table, type(self).__name__)
        data = encode_observations(table, target, self.categorical_features, self._reading(), self._threads())
        figures = observed_figures(self.tree_, leaves, data)
        return as_poisson(figures, data.target) if getattr(self, "criterion", None) == "poisson" else figures

    def explain(self, row: Any, *, event: Any = None) -> pd.DataFrame:
        """The conditions that one row met, and how each changed its prediction. The last line is `predict`'s answer.

        `row` is a dict, a Series or a table of one row. `probability` is that of the predicted class, or of `event`.
        """
        model = self._predictor()
        if not isinstance(row, Mapping | pd.Series):
            table = read_table([row] if np.ndim(row) == 1 else row)
            if table.n_rows != 1:
                raise ValueError(f"explain takes one row, not {table.n_rows:,}. Pass, for example, X.iloc[[0]].")
            cells = [table.column(position)[0] for position in self.schema_.locate(table, model.owner)]
            cells = [cell.as_py() if hasattr(cell, "as_py") else cell for cell in cells]
            row = zip(self.schema_.names, cells, strict=True)
        return explanation(model, dict(row), self._class_code(event))

    def plot_pruning(self, ax: Any = None) -> Any:
        """Draw `pruning_table_`, the error against the number of leaves. Returns the matplotlib Axes."""
        table, poisson = self.pruning_table_, getattr(self, "criterion", None) == "poisson"
        loss = (
            "Brier score" if hasattr(self, "classes_") else "half Poisson deviance" if poisson else "mean squared error"
        )
        if hasattr(self, "classes_") and table.cv_error.notna().any() and 1 - self.tree_.value[0].max() < RARE_BELOW:
            loss = "log loss"
        return plot_pruning(table, self.get_n_leaves(), loss, ax)

    def _event_code(self, event: Any) -> int | None:
        """The class whose rate is shown. Either of two says all, so if the choice is open, the later one serves."""
        if event is not None or len(vars(self).get("classes_", ())) != 2:
            return self._class_code(event)
        if "_event_" in vars(self):
            return self._event_
        # A forest's members and earlier releases' trees have only their own shares to go by.
        code = default_event(self.classes_, self.tree_.observed[0])
        return 1 if code is None else code

    def _class_code(self, event: Any) -> int | None:
        if event is None:
            return None
        if not hasattr(self, "classes_"):
            raise TypeError("event names a class, and a regression tree has none. Leave it out.")
        labels = [as_level(label) for label in self.classes_]
        if as_level(event) not in labels:
            raise ValueError(f"event must be one of classes_, not {with_look_alikes([event], labels, 'it has')}.")
        return labels.index(as_level(event))
