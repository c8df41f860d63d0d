"""What there is to show: a tree, and perhaps some data and one row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import NumberColumn
from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.data.values import as_level
from treejit.predict.single import Predictor, look_up, most_likely
from treejit.primitives.keys import MISSING, Columns
from treejit.tree.figures import Figures, node_figures, training_rows
from treejit.tree.flat import NO_BRANCH
from treejit.tree.segments import Names
from treejit.views.picture.colours import Groups, Scale
from treejit.views.picture.marks import told_apart
from treejit.views.picture.wording import LONGEST_NAME, Terms, compact, percent
from treejit.views.text import name_text, value_text

ROWS_FOR_TERMS = 2_000


@dataclass(frozen=True)
class Data:
    """Given rows, sent down the tree."""

    columns: Columns
    leaves: np.ndarray
    target: Target | None
    figures: Figures  # Without a target, only the counts mean anything.
    real: Figures | None  # Without the weights of the classes, if the model has some.

    @classmethod
    def of(
        cls, model: Predictor, table: Table, target: Target | None, unweighted: Target | None, n_threads: int
    ) -> "Data":
        columns = model.encode(table, n_threads)
        leaves = look_up(lambda: model.walker, columns, np.arange(model.tree.node_count), n_threads)
        one_class = Target(np.zeros(len(leaves), np.int8), classes=np.zeros(1))
        real = None if unweighted is None else node_figures(model.tree, leaves, unweighted)
        return cls(columns, leaves, target, node_figures(model.tree, leaves, target or one_class), real)


class Scene:
    def __init__(
        self,
        model: Predictor,
        data: Data | None,
        steps: pd.DataFrame | None,
        event: int | None,
        weighted: bool,
        names: Names,
    ) -> None:
        """`steps` is what `explain` gives for the row."""
        self.model, self.tree, self.schema, self.classes = model, model.tree, model.schema, model.classes
        self.data, self.steps = data, steps
        tree = self.tree
        self.blends = model.blends
        self.weighted = weighted
        self.segment_names = names
        self.real = None if data is None else data.real
        self.has_target = data is not None and data.target is not None
        self.rows = training_rows(tree)
        self.scale = Scale.of(tree, event) if self.classes is None or event is not None else None
        self.groups = None if self.classes is None else Groups.of(tree.observed[0], event)
        self.digits = self._digits()
        self._terms: dict[int, Terms] = {}
        self.path: dict[int, float] = {}  # The nodes that the row visits, and the part of it that gets there.
        if steps is not None:
            self.path = dict(zip(steps.index, steps.get("fraction", np.ones(len(steps))), strict=True))
            self._cells = dict(zip(steps["feature"], steps["value"], strict=True))

    @cached_property
    def compared(self) -> Figures | None:
        """The data's figures, unless they only repeat those of training."""
        if self.data is None:
            return None
        figures, tree = self.data.figures, self.tree
        same = np.array_equal(figures.n_samples, tree.n_samples) and (
            self.data.target is None or np.allclose(figures.value, tree.observed, 1e-9, 0)
        )
        return None if same else figures

    def shares_missing(self, node: int) -> bool:
        """Whether a missing value takes every branch."""
        return self.blends and self.tree.missing[node] == NO_BRANCH

    def name(self, feature: int) -> str:
        return name_text(self.schema.columns[feature], self.schema)

    def label(self, feature: int) -> str:
        """The name of a column that the tree uses, as it is drawn."""
        return self._labels[self.name(feature)]

    @cached_property
    def _labels(self) -> dict[str, str]:
        return told_apart(map(self.name, self.model.features), LONGEST_NAME, 12, bold=True)

    def class_label(self, code: int) -> str:
        """A class as it is drawn."""
        return self._class_labels[self.class_text(code)]

    @cached_property
    def _class_labels(self) -> dict[str, str]:
        return told_apart(map(self.class_text, range(self.tree.value.shape[1])), LONGEST_NAME / 2, 12, bold=True)

    def code_shown(self, value: np.ndarray) -> int:
        """Which of a node's figures is given: the mean, the event's share, or that of the class that it predicts."""
        return int(most_likely(value)) if self.scale is None else self.scale.event or 0

    def stored(self, feature: int) -> tuple[np.ndarray, int]:
        assert self.data is not None
        return self.data.columns.stored[self.model.features.index(feature)]

    def terms(self, feature: int, nodes: np.ndarray) -> Terms:
        """`nodes` are the splits that are drawn."""
        if feature not in self._terms:
            column, values = self.schema.columns[feature], None
            if self.data is not None and isinstance(column, NumberColumn):
                values = self.stored(feature)[0]
                values = np.array(values[:: len(values) // ROWS_FOR_TERMS + 1], np.float64)
            cuts = self.tree.threshold[nodes[self.tree.feature[nodes] == feature]]
            self._terms[feature] = Terms.of(column, cuts, values)
        return self._terms[feature]

    def colour(self, value: np.ndarray) -> str:
        """Of a node with these class shares, or this mean."""
        if self.scale is not None:
            return self.scale.colour(float(value[self.scale.event or 0]))
        assert self.groups is not None
        return self.groups.colour(int(value.argmax()))

    def figure_text(self, figure: float) -> str:
        return compact(figure, self.digits, 1e3) if self.classes is None else percent(figure)

    def class_text(self, code: int) -> str:
        assert self.classes is not None
        return value_text(self.classes[code])

    def row_key(self, node: int) -> int:
        column = self.schema.columns[self.tree.feature[node]]
        return column.key_of(self._cells[column.name])

    def row_value(self, node: int) -> Any:
        """The row's value in the column of a split on its path, or None if it is missing."""
        key, column = self.row_key(node), self.schema.columns[self.tree.feature[node]]
        if key == MISSING:
            return None
        return as_level(self._cells[column.name]) if column.kind in ("category", "boolean") else column.value_of(key)

    def _digits(self) -> int:
        """Enough to tell means apart that are far from zero."""
        if self.classes is not None or self.scale is None or self.scale.high <= self.scale.low:
            return 3
        ratio = max(-self.scale.low, self.scale.high) / (self.scale.high - self.scale.low)
        return min(15, 3 + int(np.log10(max(ratio * 3, 1))))
