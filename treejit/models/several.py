"""What CART and the forests need to have several targets."""

import copy
from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from treejit.data.spelling import with_look_alikes
from treejit.data.targets import Several
from treejit.export.checks import require
from treejit.export.portable import Portable
from treejit.models.tree_model import TreeModel
from treejit.predict.several import SeveralPredictor, refuse_several
from treejit.tree.flat import Tree


class SeveralTargets(TreeModel[Any]):
    """Goes before `EditableTree` or `FittedEnsemble` among the bases. With several targets, `classes_` is a list."""

    _takes_several = True

    _target_names_: list[Hashable]  # Only if there are several.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several
        return tags

    def for_target(self, target: Hashable) -> Self:
        """The model of one of several targets, for the views, SHAP values and exports.

        Parameters
        ----------
        target : column name or int
            One of the columns of y: its name or, failing that, its position.

        Returns
        -------
        estimator
            A new model with the same splits, which predicts that target alone. Its impurities, gains and importances
            are still those of all targets.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_linnerud
        >>> X, y = load_linnerud(return_X_y=True, as_frame=True)
        >>> model = treejit.CARTRegressor(max_depth=2).fit(X, y)
        >>> model.predict(X).shape, model.for_target("Waist").predict(X).shape
        ((20, 3), (20,))
        """
        self._require_fit()
        several = self._several()
        if several is None:
            raise ValueError("for_target needs a model of several targets, and this one has only one.")
        if target in several.names:
            return self._for_position(several, several.names.index(target))
        if isinstance(target, Integral) and 0 <= int(target) < len(several.names):
            return self._for_position(several, int(target))
        raise ValueError(f"target must be a column of y, not {with_look_alikes([target], several.names, 'it has')}.")

    def _nodes(self) -> Tree:
        raise NotImplementedError

    def _fit_with_nodes(self, nodes: Tree) -> dict[str, Any]:
        """The fitted attributes that change if these are the nodes. None drops one."""
        raise NotImplementedError

    def _plain_predictor(self) -> Any:
        """One that gives the nodes' values as they are."""
        raise NotImplementedError

    def _for_position(self, several: Several, which: int) -> Self:
        nodes = self._nodes()
        fields = several.fields(which)
        own = replace(nodes, value=nodes.value[:, fields].copy(), unshrunk=nodes.unshrunk[:, fields].copy())
        changes = {"_target_names_": None, "classes_": several.classes and several.classes[which]}
        model = copy.copy(self)
        model._set_fit(**self._fit_state() | self._fit_with_nodes(own) | changes)
        if isinstance(self._class_weight(), list | tuple):
            model.class_weight = self.class_weight[which]
        return model

    def _make_predictor(self) -> Any:
        several = self._several()
        return super()._make_predictor() if several is None else SeveralPredictor(self._plain_predictor(), several)

    def _portable(self) -> Portable:
        if several := self._several():
            refuse_several(several)
        return super()._portable()

    def _check_fit(self) -> None:
        several = self._several()
        if several is None:
            super()._check_fit()
            return
        require(isinstance(several.names, list) and len(set(several.names)) == len(several.names) > 1, "targets")
        if several.classes is not None:
            require(isinstance(several.classes, list) and len(several.classes) == len(several.names), "classes")
            require([own.ndim == 1 and len(own) > 0 for own in several.classes], "classes")
        nodes = self._nodes()
        width = several.starts[-1]
        require(nodes.value.shape[1] == width and nodes.unshrunk.shape[1] in (0, width), "arrays")
        require([np.isfinite(values).all() for values in (nodes.value, nodes.unshrunk)], "values")
        self._check_width(width)
        self._for_position(several, 0)._check_fit()  # All the rest is the same for each target.

    def _check_width(self, width: int) -> None:
        """Raise unless whatever else has a figure for each of a node's values has so many."""
