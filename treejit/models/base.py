"""What every estimator shares: reading its input, and scikit-learn's protocol."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from treejit.data.features import Features
from treejit.data.observations import READINGS
from treejit.data.tables import Table, is_dask, read_table
from treejit.data.targets import Target, read_weights
from treejit.data.training import TrainingData, read_known_target, read_training_data
from treejit.distributed.table import Reading, SpreadTable
from treejit.models.parameters import check_choice
from treejit.models.room import check_room_for_classes
from treejit.models.saving import Saveable
from treejit.models.scoring import score
from treejit.runtime.threads import thread_count


class Estimator(Saveable):
    categorical_features: Any
    n_jobs: int | None
    observations: str = "auto"  # The default serves earlier releases' pickles.
    random_state: Any

    classes_: np.ndarray
    observations_: str
    n_observations_: float
    _event_: int  # The place of the event in `classes_`.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if getattr(cls, "score", None) in (ClassifierMixin.score, RegressorMixin.score):
            cls.score = score  # The mixins come first among the bases, so a method here would be hidden.

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn wants each argument of `__init__` kept untouched under its own name."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def n_features_in_(self) -> int:
        self._require_fit()
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._require_fit()
        if not self.schema_.named:
            raise AttributeError("feature_names_in_ is defined only after a fit on a table with column names.")
        return np.fromiter(self.schema_.names, object)

    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _reading(self) -> str:
        check_choice("observations", self.observations, ("auto", *READINGS))
        return self.observations

    def _fewest_levels(self) -> int:
        """0 if the fit weighs evidence on any table. Otherwise, from how many levels in a column it does."""
        return 0

    def _fit_of(self, data: TrainingData) -> dict[str, Any]:
        """The fitted attributes that come from the training data alone."""
        return {
            "classes_": data.target.classes,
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
            classify=hasattr(self, "class_weight"),
            class_weight=getattr(self, "class_weight", None),
            categorical_features=self.categorical_features,
            reading=self._reading(),
            n_threads=self._threads(),
            fewest_levels=self._fewest_levels(),
        )
        if data.target.classes is not None:
            check_room_for_classes(self, data.features, len(data.target.classes))
        return data

    def _read_known(self, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Target]:
        """New rows for the fitted model, weighted as those of training were."""
        table, class_weight = read_table(X), getattr(self, "class_weight", None)
        return table, read_known_target(table, y, sample_weight, vars(self).get("classes_"), class_weight)

    def _read_holdout(self, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Target] | tuple[None, None]:
        """The optional arguments of `rules`. Without y, the target has no classes and only carries the weights."""
        if X is None:
            if y is not None or sample_weight is not None:
                raise TypeError("rules needs X to go with y or sample_weight.")
            return None, None
        if y is not None:
            return self._read_known(X, y, sample_weight)
        table = read_table(X)
        target = Target(np.zeros(table.n_rows))
        target.weights = read_weights(sample_weight, None, target, table)
        return table, target

    def _without_class_weight(self, table: Table, y: Any, sample_weight: Any) -> Target | None:
        """The target of new rows as it really is, if the model weighs its classes."""
        if y is None or not self._weighs_classes():
            return None
        return read_known_target(table, y, sample_weight, self.classes_)

    def _weighs_classes(self) -> bool:
        return getattr(self, "class_weight", None) is not None

    def _read_dask(self, X: Any, y: Any, sample_weight: Any) -> SpreadTable:
        reading = Reading(
            classify=hasattr(self, "class_weight"),
            class_weight=getattr(self, "class_weight", None),
            categorical_features=self.categorical_features,
            observations=self._reading(),
            fewest_levels=self._fewest_levels(),
        )
        table = SpreadTable(X, y, sample_weight, reading)
        if table.classes is not None and not hasattr(self, "learning_rate"):  # Boosting's scores stay on the workers.
            check_room_for_classes(self, Features(table.schema, [], table.n_rows), len(table.classes))
        return table
