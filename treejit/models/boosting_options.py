"""Checks boosting's `loss`, `offset` and `interaction_cst`, and turns them into settings."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import Field, fields
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from treejit.data.schema import Schema
from treejit.data.spelling import with_look_alikes
from treejit.data.training import TrainingData
from treejit.learners.boosting.interactions import Interactions
from treejit.learners.boosting.losses import REGRESSION_LOSSES
from treejit.learners.boosting.losses.base import Loss
from treejit.learners.boosting.losses.classes import log_loss
from treejit.learners.boosting.losses.custom import Custom, CustomForTwoClasses
from treejit.learners.boosting.losses.quantile import Quantile
from treejit.learners.boosting.losses.quantiles import Quantiles
from treejit.models.parameters import check_choice, check_number, warn_if_given

MOST_ON_PATH = {"no_interactions": 1, "pairwise": 2}


def classification_loss(loss: Any, n_classes: int) -> Loss:
    if not callable(loss):
        check_choice("loss, unless a function,", loss, ("log_loss",))
        return log_loss(n_classes)
    if n_classes != 2:
        raise ValueError(
            f"A loss function gets one raw score for each row, so it needs two classes, but y has {n_classes}. "
            "Use loss='log_loss', or wrap the model in sklearn.multiclass.OneVsRestClassifier."
        )
    return CustomForTwoClasses(loss)


def regression_loss(model: Any) -> Loss:
    """From the model's `loss` and the parameters that go with it."""
    kinds = {kind.name: kind for kind in REGRESSION_LOSSES}
    if not callable(model.loss):
        check_choice("loss, unless a function,", model.loss, tuple(kinds))
    for name, kind in kinds.items():
        if name != model.loss:
            warn_if_given(model, tuple(field.name for field in fields(kind)), f"without loss={name!r}")
    if callable(model.loss):
        return Custom(model.loss)
    kind = kinds[model.loss]
    if kind is Quantile and _is_list(model.quantile):
        return _quantiles(model.quantile)
    return kind(**{field.name: _checked(field, getattr(model, field.name)) for field in fields(kind)}).resolved()


def _checked(field: Field[Any], value: Any) -> float | None:
    if value is None and field.metadata.get("optional"):
        return None
    return check_number(field.name, value, field.metadata["least"], field.metadata["most"])


def _quantiles(given: Collection[Any]) -> Quantiles:
    quantiles: tuple[Any, ...] = tuple(_checked(fields(Quantile)[0], value) for value in given)
    if not quantiles or any(low >= high for low, high in pairwise(quantiles)):
        raise ValueError(f"quantile must be a number, or a list of them in rising order, not {given!r}.")
    return Quantiles(quantiles)


def _is_list(value: Any) -> bool:
    is_text_or_dict = isinstance(value, str | bytes | Mapping)
    return isinstance(value, Collection) and not is_text_or_dict and getattr(value, "ndim", 1) > 0


def check_offset(offset: Any, data: TrainingData) -> int | None:
    """The offset's feature."""
    if offset is None:
        return None
    if not isinstance(offset, Hashable) or isinstance(offset, bool):
        raise ValueError(
            f"offset must name a column of X, not be a {type(offset).__name__}. Put the values in X, as with "
            "X.assign(base=values), and pass offset='base'."
        )
    schema = data.features.schema
    (feature,) = _features_of("offset", [offset], schema)
    column = schema.columns[feature]
    if column.kind != "number":
        raise ValueError(
            f"The offset column {column.name!r} is added to the raw score, so it must hold plain numbers, but it is "
            f"read as a {column.kind} column. Convert it with astype(float), and keep it out of categorical_features."
        )
    classes = data.target.classes
    if classes is not None and len(classes) != 2:
        raise ValueError(
            f"offset is added to the log-odds of the second of two classes, but y has {len(classes)} class(es). "
            "Leave offset out, and the trees can split on the column."
        )
    return feature


def check_interactions(constraints: Any, schema: Schema) -> Interactions:
    if constraints is None:
        return Interactions()
    if isinstance(constraints, str) and constraints in MOST_ON_PATH:
        return Interactions(most_on_path=MOST_ON_PATH[constraints])
    if not _is_list(constraints) or not all(map(_is_list, constraints)):
        raise ValueError(
            "interaction_cst must be 'pairwise', 'no_interactions' or a list of groups of columns, such as "
            f"[['age', 'area'], ['power']], not {constraints!r:.80}."
        )
    return Interactions(tuple(_features_of("interaction_cst", group, schema) for group in constraints))


def _features_of(parameter: str, items: Collection[Any], schema: Schema) -> tuple[int, ...]:
    """Columns go by name and, unless some names are integers, by position too."""
    features: dict[Any, int] = {name: feature for feature, name in enumerate(schema.names)}
    if not any(isinstance(name, Integral) for name in schema.names):
        features |= {feature: feature for feature in range(len(schema.names))}
    unknown = [item for item in items if isinstance(item, bool | np.bool_ | list | set) or item not in features]
    if unknown:
        raise ValueError(
            f"{parameter} names columns that X lacks: {with_look_alikes(unknown, schema.names, 'it has')}."
        )
    return tuple(features[item] for item in items)
