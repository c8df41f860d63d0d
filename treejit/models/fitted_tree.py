"""A fitted single tree: its state and its predictions. The views, edits and exports each build on this."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from treejit.data.schema import Schema
from treejit.distributed.lazy import by_partition
from treejit.export.checks import check_tree, require
from treejit.models.parameters import check_integer
from treejit.models.predictive import Predictive
from treejit.predict.single import Predictor
from treejit.tree.figures import training_rows
from treejit.tree.flat import Tree
from treejit.views.text import tree_text


class FittedTree(Predictive[Predictor]):
    tree_: Tree
    ccp_alpha_: float
    min_samples_leaf_: int
    shrinkage_: float
    _cv_table_: dict[str, np.ndarray]
    _most_leaves_: int  # The size that `pruned` gave, which edits keep.

    @by_partition
    def apply(self, X: Any) -> np.ndarray:
        """The id of each row's leaf."""
        return self._predictor().leaves(X, self._threads())

    def get_n_leaves(self) -> int:
        self._require_fit()
        return self.tree_.n_leaves

    def get_depth(self) -> int:
        self._require_fit()
        return self.tree_.max_depth

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity. All zero for a tree that gains nothing."""
        self._require_fit()
        return self.tree_.importances(self.n_features_in_)

    def to_text(self, max_depth: int | None = None) -> str:
        """The tree as indented text, with thresholds in full."""
        model, max_depth = self._predictor(), check_integer("max_depth", max_depth, 0, optional=True)
        weights = self.tree_.weight[: 1 if model.blends else None]
        counts_rows = not self._weighs_classes() and np.allclose(weights, np.rint(weights), 1e-12, 1e-6)
        return tree_text(model, max_depth, is_weighted=not counts_rows)  # A whole weight reads as copies of its row.

    def _is_weighted(self) -> bool:
        """Balanced weights add up to the number of rows, so the total alone does not tell."""
        self._require_fit()
        return self._weighs_classes() or not np.allclose(self.tree_.weight, training_rows(self.tree_), 1e-9, 1e-6)

    def _check_node(self, node: Any) -> int:
        if not isinstance(node, Integral) or isinstance(node, bool) or not 0 <= int(node) < self.tree_.node_count:
            raise ValueError(f"There is no node {node!r}: this tree's ids run from 0 to {self.tree_.node_count - 1}.")
        return int(node)

    def _with_tree(self, tree: Tree, **changes: Any) -> Self:
        model, schema = copy.copy(self), changes.pop("schema_", self.schema_).keeping(tree.features_used.tolist())
        model._set_fit(**self._fit_state() | {"tree_": tree, "schema_": schema} | changes)
        return model

    def _as_member(
        self,
        tree: Tree,
        schema: Schema,
        classes: np.ndarray | None,
        min_samples_leaf: int = 1,
        event: int | None = None,
    ) -> Self:
        """Take one of an ensemble's trees as the fit."""
        self._set_fit(
            tree_=tree,
            schema_=schema.keeping(tree.features_used.tolist()),
            classes_=classes,
            ccp_alpha_=0.0,
            min_samples_leaf_=min_samples_leaf,
            shrinkage_=0.0,
            _event_=event,
        )
        return self

    def _check_fit(self) -> None:
        super()._check_fit()
        classes = vars(self).get("classes_")
        check_tree(self.tree_, self.schema_, 1 if classes is None else len(classes))
        require([figure >= 0 for figure in (self.ccp_alpha_, self.min_samples_leaf_, self.shrinkage_)], "attributes")
        require([isinstance(part, np.ndarray) for part in vars(self).get("_cv_table_", {}).values()], "attributes")
        most_leaves = vars(self).get("_most_leaves_", 1)
        require(isinstance(most_leaves, int) and most_leaves >= 1, "attributes")

    def _make_predictor(self) -> Predictor:
        return Predictor(self.tree_, self.schema_, vars(self).get("classes_"), type(self).__name__)
