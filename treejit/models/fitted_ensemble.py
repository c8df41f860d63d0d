"""What forests and boosting share once they are fitted."""

from collections.abc import Sequence
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from treejit.data.merging import read_for_tree
from treejit.data.tables import read_table
from treejit.data.training import TrainingData
from treejit.distributed.lazy import by_partition
from treejit.export.checks import check_ensemble
from treejit.export.portable import Portable
from treejit.models.base import Classifier
from treejit.models.cart import CARTClassifier, CARTRegressor
from treejit.models.hints import (
    TableLike,
)
from treejit.models.tree_model import TreeModel
from treejit.predict.ensemble import EnsemblePredictor
from treejit.predict.members import leaf_finder
from treejit.predict.single import within_one
from treejit.tree.ensemble import Ensemble

_LEAF_FINDERS: WeakKeyDictionary[Ensemble, EnsemblePredictor] = WeakKeyDictionary()  # Beside the models, as for SHAP.


class FittedEnsemble(TreeModel[EnsemblePredictor]):
    """A model that adds up trees. A subclass writes `fit`.

    Attributes
    ----------
    ensemble_ : Ensemble
        All trees' arrays end to end, with the `base` that they add to.
    """

    _member_parameters: ClassVar[tuple[str, ...]] = ()  # Those that each of `estimators_` takes over.

    ensemble_: Ensemble

    @property
    def estimators_(self) -> "Members":
        """The trees, each as a fitted CART model to print, draw or query. For many classes, boosting's take turns."""
        self._require_fit()
        return Members(self)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        self._require_fit()
        return self.ensemble_.nodes.importances(self.n_features_in_)

    @by_partition
    def apply(self, X: TableLike) -> np.ndarray:
        """Find each row's leaf in each tree.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            The leaves' node ids, each within its tree.
        """
        return self._leaf_finder().raw(X, self._threads()).astype(np.int64)

    def _leaf_finder(self) -> EnsemblePredictor:
        self._require_fit()
        if self.ensemble_ not in _LEAF_FINDERS:
            _LEAF_FINDERS[self.ensemble_] = leaf_finder(self.ensemble_, self.schema_, type(self).__name__)
        return _LEAF_FINDERS[self.ensemble_]

    def _read_for_fit(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        """In the codes of the present fit, for a warm start."""
        if self._several():
            raise ValueError("warm_start needs a model of one target, and this one has several. Turn it off.")
        return read_for_tree(
            read_table(X),
            y,
            sample_weight,
            schema=self.schema_,
            classes=vars(self).get("classes_"),
            class_weight=self._class_weight(),
            categorical_features=self.categorical_features,
            reading=self._reading(),
            owner=type(self).__name__,
            n_threads=self._threads(),
        )

    def _parameters_of_members(self) -> dict[str, Any]:
        names = ("n_jobs", "categorical_features", *self._member_parameters)
        return {"prune": None} | {name: getattr(self, name) for name in names}

    def _member_classes(self) -> np.ndarray | None:
        return None

    def _make_predictor(self) -> EnsemblePredictor:
        return EnsemblePredictor(self.ensemble_, self.schema_, vars(self).get("classes_"), type(self).__name__)

    def _portable(self) -> Portable:
        return Portable(self.ensemble_, self.schema_, vars(self).get("classes_"))

    def _check_fit(self) -> None:
        super()._check_fit()
        check_ensemble(self.ensemble_, self.schema_, vars(self).get("classes_"))


class EnsembleClassifier(Classifier, FittedEnsemble):
    @by_partition
    def predict_proba(self, X: TableLike) -> Any:
        probabilities = super().predict_proba(X)
        if self.ensemble_.link != "identity" or self._several():
            return probabilities
        return within_one(probabilities)


class Members(Sequence[Any]):
    """An ensemble's trees. Each is made into a model when it is asked for."""

    def __init__(self, owner: FittedEnsemble) -> None:
        self.ensemble, self.schema, self.classes = owner.ensemble_, owner.schema_, owner._member_classes()
        self.target_names = vars(owner).get("_target_names_")
        self.parameters = owner._parameters_of_members()
        self.leaf_size = vars(owner).get("min_samples_leaf_", 1)

    def __len__(self) -> int:
        return len(self.ensemble)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        tree = self.ensemble.tree(range(len(self))[index])
        model = (CARTRegressor if self.classes is None else CARTClassifier)(**self.parameters)
        return model._as_member(tree, self.schema, self.classes, self.leaf_size, target_names=self.target_names)

    def __repr__(self) -> str:
        return f"<{len(self)} trees>"
