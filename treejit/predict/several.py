"""Prediction of several targets, whose values lie side by side in each node."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from treejit.data.targets import Several
from treejit.predict.ensemble import EnsemblePredictor
from treejit.predict.single import Predictor, most_likely, within_one


def refuse_several(several: Several) -> NoReturn:
    raise ValueError(
        f"This model has several targets, and this call takes one. Make it on model.for_target({several.names[0]!r}), "
        "which has the same splits and that target's values."
    )


def probabilities_by_target(several: Several, values: np.ndarray) -> list[np.ndarray]:
    return [within_one(values[:, several.fields(which)].copy()) for which in range(len(several.names))]


def stacked_probabilities(several: Several, values: np.ndarray) -> np.ndarray:
    """(rows, classes, targets), with zeros past the classes of a target that has fewer than the most."""
    stacked = np.zeros((len(values), np.diff(several.starts).max(), len(several.names)))
    for which, own in enumerate(probabilities_by_target(several, values)):
        stacked[:, : own.shape[1], which] = own
    return stacked


def codes_by_target(several: Several, values: np.ndarray) -> np.ndarray:
    """(rows, targets): the most likely classes' codes."""
    return np.column_stack([most_likely(values[:, several.fields(which)]) for which in range(len(several.names))])


class SeveralPredictor:
    """It only predicts. The views read more of a predictor, and are refused."""

    def __init__(self, plain: Predictor | EnsemblePredictor, several: Several) -> None:
        """`plain` has no classes, and so gives the nodes' values as they are."""
        self.plain = plain
        self.several = several

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse_several(self.several)

    def leaves(self, X: Any, n_threads: int) -> np.ndarray:
        assert isinstance(self.plain, Predictor)
        return self.plain.leaves(X, n_threads)

    def values(self, X: Any, n_threads: int) -> list[np.ndarray]:
        return probabilities_by_target(self.several, self.plain.values(X, n_threads))

    def predictions(self, X: Any, n_threads: int) -> np.ndarray:
        return self._decide(self.plain.values(X, n_threads))

    def prediction_of(self, row: Mapping[Any, Any]) -> np.ndarray:
        return self._decide(self.plain.fields_of(row)[None])[0]

    def _decide(self, values: np.ndarray) -> np.ndarray:
        classes = self.several.classes
        if classes is None:
            return values
        codes = codes_by_target(self.several, values)
        is_one_kind = len({own.dtype.kind for own in classes}) == 1  # Otherwise NumPy would convert some labels.
        labels = np.empty(codes.shape, np.result_type(*classes) if is_one_kind else object)
        for which, own in enumerate(classes):
            labels[:, which] = own[codes[:, which]]
        return labels
