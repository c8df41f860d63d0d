"""What every estimator shares: reading its input, keeping its fit, and scikit-learn's protocol."""

import copyreg
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from treejit.data.features import Features
from treejit.data.observations import READINGS
from treejit.data.schema import Schema
from treejit.data.tables import Table, is_dask
from treejit.data.targets import Several, Target, read_weights
from treejit.data.training import TrainingData, read_known_target, read_training_data
from treejit.distributed.lazy import by_partition
from treejit.distributed.table import Reading, SpreadTable
from treejit.export.checks import check_schema, require
from treejit.export.container import FilePath
from treejit.models.docstrings import document_class
from treejit.models.hints import (
    ColumnLike,
    TableLike,
)
from treejit.models.parameters import check_choice
from treejit.models.saving import PACKED_FIT, SAVED_AS, packed, save, unpack
from treejit.models.scoring import score
from treejit.predict.several import refuse_several
from treejit.runtime.threads import thread_count


class Estimator(BaseEstimator):
    """Attributes that end in an underscore are the fit. Those that a class annotates go into its model files.

    Attributes
    ----------
    schema_ : Schema
        The columns of training, and how each is read.
    observations_ : str
        What the fit counted as one observation: "rows", "counts" or "distinct".
    n_observations_ : float
        How many observations that made.
    """

    _classifies: ClassVar[bool] = False  # Whether y holds labels. If so, the estimator has a `class_weight`.
    _takes_several: ClassVar[bool] = False  # Whether y may have several columns.

    class_weight: Any
    categorical_features: Any
    n_jobs: int | None
    observations: str = "auto"  # The default serves earlier releases' pickles.
    random_state: Any

    schema_: Schema
    classes_: np.ndarray
    observations_: str
    n_observations_: float
    _event_: int  # The place of the event in `classes_`.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("treejit."):
            return
        document_class(cls)
        if "__init__" in vars(cls):
            SAVED_AS[cls.__name__] = cls

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn wants each argument of `__init__` kept untouched under its own name."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        self._require_fit()
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns in training, if they had names."""
        self._require_fit()
        if not self.schema_.named:
            raise AttributeError("feature_names_in_ is defined only after a fit on a table with column names.")
        return np.fromiter(self.schema_.names, object)

    def save(self, path: FilePath, *, compress: bool = True) -> None:
        """Write the fitted model to one file, which `treejit.load` opens. The write is atomic, and has no pickle.

        Parameters
        ----------
        compress : bool
            Without it, a forest's file is four times as large, is saved four times as fast and loads twice as fast.
        """
        save(self, path, compress)

    def __getstate__(self) -> dict[str, Any]:
        """The state with its fit packed as in a model file, so that skops and MLflow need trust only this class."""
        return packed(self, self._state())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != PACKED_FIT})
        if PACKED_FIT in state:
            unpack(self, state[PACKED_FIT])

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle and copy can hold any type, and so skip the packing, unless a subclass has a state of its own."""
        if type(self).__getstate__ is not Estimator.__getstate__:
            return super().__reduce_ex__(protocol)
        return copyreg.__newobj__, (type(self),), self._state()  # type: ignore[attr-defined]

    def _state(self) -> dict[str, Any]:
        return dict(vars(self))

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in self.__dict__

    def _require_fit(self) -> None:
        if "schema_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _fit_state(self) -> dict[str, Any]:
        """Attributes that end in an underscore are the fit."""
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _check_fit(self) -> None:
        """Raise unless a fit that came from a file is safe to use."""
        check_schema(self.schema_)
        event = vars(self).get("_event_", 0)
        require(type(event) is int and event in (0, 1), "classes")

    def _set_fit(self, **fitted: Any) -> None:
        """Replace the whole fit in one step, so that a failed one leaves the earlier one intact."""
        kept = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}
        self.__dict__ = kept | {name: value for name, value in fitted.items() if value is not None}

    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _reading(self) -> str:
        check_choice("observations", self.observations, ("auto", *READINGS))
        return self.observations

    def _fewest_levels(self) -> int:
        """0 if the fit weighs evidence on any table. Otherwise, from how many levels in a column it does."""
        return 0

    def _class_weight(self) -> Any:
        return self.class_weight if self._classifies else None

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        """Raise if a fit on so many classes could exhaust memory. `class_limits` has the checks."""

    def _several(self) -> Several | None:
        """The fit's targets, if it has more than one."""
        names = vars(self).get("_target_names_")
        return None if names is None else Several(names, vars(self).get("classes_"))

    def _fit_of(self, data: TrainingData) -> dict[str, Any]:
        """The fitted attributes that come from the training data alone."""
        several = data.target.several
        return {
            "classes_": (several or data.target).classes,
            "_target_names_": several and several.names,
            "observations_": data.reading,
            "n_observations_": data.n_observations,
            "_event_": data.event,
        }

    def _read(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        if is_dask(X):
            raise TypeError(
                f"{type(self).__name__} cannot do this on a Dask collection. Use CART, a forest or gradient boosting, "
                "or pass a part that fits in memory, such as X.sample(frac=0.01).compute() and its y."
            )
        data = read_training_data(
            X,
            y,
            sample_weight,
            classify=self._classifies,
            class_weight=self._class_weight(),
            categorical_features=self.categorical_features,
            reading=self._reading(),
            n_threads=self._threads(),
            fewest_levels=self._fewest_levels(),
            takes_several=self._takes_several,
        )
        if data.target.several:
            self._check_class_memory(data.features, data.target.several.starts[-1], on_dask=False)
        elif data.target.classes is not None:
            self._check_class_memory(data.features, len(data.target.classes), on_dask=False)
        return data

    def _read_known(self, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Target]:
        """New rows for the fitted model, weighted as those of training were."""
        if several := self._several():
            refuse_several(several)
        table, class_weight = self.schema_.read(X), self._class_weight()
        return table, read_known_target(table, y, sample_weight, vars(self).get("classes_"), class_weight)

    def _read_holdout(self, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Target] | tuple[None, None]:
        """The optional arguments of `rules`. Without y, the target has no classes and only carries the weights."""
        if X is None:
            if y is not None or sample_weight is not None:
                raise TypeError("rules needs X to go with y or sample_weight.")
            return None, None
        if y is not None:
            return self._read_known(X, y, sample_weight)
        table = self.schema_.read(X)
        target = Target(np.zeros(table.n_rows))
        target.weights = read_weights(sample_weight, None, target, table)
        return table, target

    def _without_class_weight(self, table: Table, y: Any, sample_weight: Any) -> Target | None:
        """The target of new rows as it really is, if the model weighs its classes."""
        if y is None or not self._weighs_classes():
            return None
        return read_known_target(table, y, sample_weight, self.classes_)

    def _weighs_classes(self) -> bool:
        return self._class_weight() is not None

    def _read_dask(self, X: Any, y: Any, sample_weight: Any) -> SpreadTable:
        reading = Reading(
            classify=self._classifies,
            class_weight=self._class_weight(),
            categorical_features=self.categorical_features,
            observations=self._reading(),
            fewest_levels=self._fewest_levels(),
        )
        table = SpreadTable(X, y, sample_weight, reading)
        if table.classes is not None:
            self._check_class_memory(Features(table.schema, [], table.n_rows), len(table.classes), on_dask=True)
        return table


class Classifier(ClassifierMixin):
    """Goes before an `Estimator` among the bases. One that is no `TreeModel` has its own `predict_proba`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several targets, a list of those of each.
    """

    _classifies: ClassVar[bool] = True

    @property
    def n_classes_(self) -> Any:
        """The number of classes. With several targets, a list of that of each."""
        self._require_fit()
        return list(map(len, self.classes_)) if self._several() else len(self.classes_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    @by_partition
    def predict_proba(self, X: TableLike) -> Any:
        """Each class's probability for each row.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The classes are in the order of `classes_`. With several targets, a list of one such array for each.
        """
        return self._predictor().values(X, self._threads())

    def predict_proba_one(self, row: Mapping[Any, Any]) -> dict[Any, float]:
        """Each class's probability for one row, without the cost of building a table.

        Returns
        -------
        dict
            From each label to what `predict_proba` gives for this row, in the order of `classes_`.
        """
        probabilities = self._predictor().probabilities_of(row)
        classes = self.classes_
        labels = classes if classes.dtype.kind in "mM" else classes.tolist()  # `tolist` can turn times into integers.
        return dict(zip(labels, probabilities, strict=True))

    @by_partition
    def predict_log_proba(self, X: TableLike) -> Any:
        """The logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            -inf for a probability of 0.
        """
        with np.errstate(divide="ignore"):
            probabilities = self.predict_proba(X)
            return list(map(np.log, probabilities)) if self._several() else np.log(probabilities)

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> float:
        """The accuracy on these rows.

        Returns
        -------
        float
            The weighted share of the rows whose label is predicted, or all their labels if there are several targets.
        """
        return score(self, X, y, sample_weight)


class Regressor(RegressorMixin):
    """Goes before an `Estimator` among the bases."""

    def score(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> float:
        """The R² on these rows.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one that is as good as the mean of y. Of several targets, the mean.
        """
        return score(self, X, y, sample_weight)


# These are no subclasses of `Estimator`, which documents the others.
document_class(Estimator)
document_class(Classifier)
document_class(Regressor)
