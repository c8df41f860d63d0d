"""From a boosting estimator's parameters to what the learner needs, and from what it chose back to their names."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.offsets import read_offsets
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.learners.boosting.losses.base import Loss
from treejit.learners.boosting.result import Member
from treejit.learners.boosting.settings import PLAIN_ROUNDS, POLICIES, Choices, Recipe, Settings
from treejit.models.boosting_options import check_interactions, check_offset
from treejit.models.parameters import (
    check_choice,
    check_directions,
    check_features,
    check_flag,
    check_integer,
    check_number,
    check_rows,
    draw_seed,
    warn_if_given,
)

MOST_EFFORT = 100
PARAMETER_OF_SETTING = {
    "learning_rate": "learning_rate",
    "policy": "grow_policy",
    "max_depth": "max_depth",
    "max_leaves": "max_leaf_nodes",
    "min_leaf": "min_samples_leaf",
    "l2": "l2_regularization",
    "subsample": "subsample",
    "max_features": "max_features",
    "max_bins": "max_bins",
}


@dataclass(frozen=True)
class Plan:
    choices: Choices
    plain: Settings  # With a plain booster's values for what the user left alone.
    is_auto: bool
    effort: float


def read_plan(model: Any, data: TrainingData, loss: Loss, has_validation: bool) -> Plan:
    offset = check_offset(model.offset, data)
    n_columns = max(1, len(data.features.stored) - (offset is not None))  # To split on.
    common = {
        "loss": loss,
        "directions": check_directions(model.monotonic_cst, data),
        "interactions": check_interactions(model.interaction_cst, data.features.schema),
        "offset": offset,
        "tolerance": check_number("tol", model.tol),
        "seed": draw_seed(model.random_state),
    }
    choices = Choices(common, n_columns, _given_settings(model, data, n_columns))
    stops = has_validation if model.early_stopping is None else check_flag("early_stopping", model.early_stopping)
    may_validate = (stops or model.early_stopping is None) and (has_validation or model.validation_fraction is not None)
    is_auto = _is_auto(model.n_estimators) and may_validate
    n_rounds = PLAIN_ROUNDS
    if not _is_auto(model.n_estimators):
        n_rounds = check_integer("n_estimators, unless 'auto',", model.n_estimators, 1) or 1
    plain = choices.settings(Recipe(), n_rounds)
    if not stops:
        plain = replace(plain, validation_share=0.0, patience=0)
    check_flag("warm_start", model.warm_start)
    _warn_of_unused(model, is_auto, stops or is_auto, has_validation)
    return Plan(choices, plain, is_auto, check_number("effort", model.effort, 0, MOST_EFFORT))


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _given_settings(model: Any, data: TrainingData, n_columns: int) -> dict[str, Any]:
    """By their names in `Settings`."""
    check_choice("grow_policy", model.grow_policy, ("auto", *POLICIES))
    given: dict[str, Any] = {}
    if not _is_auto(model.grow_policy):
        given["policy"] = model.grow_policy
    if not _is_auto(model.learning_rate):
        given["learning_rate"] = check_number("learning_rate", model.learning_rate, 1e-9, 2)
    if not _is_auto(model.max_depth):
        given["max_depth"] = check_integer("max_depth", model.max_depth, 1, optional=True)
    if model.max_leaf_nodes is not None:
        given["max_leaves"] = check_integer("max_leaf_nodes", model.max_leaf_nodes, 2)
    if model.min_samples_leaf is not None:
        given["min_leaf"] = check_rows("min_samples_leaf", model.min_samples_leaf, 1, data.features.n_rows)
    if not _is_auto(model.l2_regularization):
        given["l2"] = check_number("l2_regularization", model.l2_regularization, 0, 1e30)
    if not _is_auto(model.subsample):
        given["subsample"] = check_number("subsample", model.subsample, 1e-9, 1)
    if not _is_auto(model.max_features):
        given["max_features"] = check_features(model.max_features, n_columns)
    if not _is_auto(model.max_bins):
        given["max_bins"] = check_integer("max_bins", model.max_bins, 2, most=255)
    if model.validation_fraction is None:
        given["validation_share"] = 0.0
    elif not _is_auto(model.validation_fraction):
        given["validation_share"] = check_number("validation_fraction", model.validation_fraction, 1e-9, 0.9)
    if not _is_auto(model.n_iter_no_change):
        given["patience"] = check_integer("n_iter_no_change", model.n_iter_no_change, 1)
    return given


def _warn_of_unused(model: Any, is_auto: bool, stops: bool, has_validation: bool) -> None:
    if not is_auto:
        warn_if_given(model, ("effort",), "on a plain booster. Pass n_estimators='auto'")
    if model.grow_policy == "symmetric":
        warn_if_given(model, ("min_samples_leaf",), "on symmetric trees. Raise l2_regularization instead")
    # Models of earlier releases hold a plain booster's values in place of "auto".
    plain_values = {"validation_fraction": Recipe.validation_share, "n_iter_no_change": Recipe.patience}
    unusual = tuple(name for name, value in plain_values.items() if getattr(model, name) not in (value, None))
    if not stops:
        warn_if_given(model, (*unusual, "tol", "scoring"), "without early_stopping=True")
    elif has_validation and "validation_fraction" in unusual:
        warn_if_given(model, ("validation_fraction",), "when X_val is the validation set")


def tamed_target(data: TrainingData, settings: Settings) -> Target:
    """The target that an automatic fit learns from. A value is wild if it is so after the offset."""
    y = data.target.values
    if settings.offset is None or not settings.loss.is_of_residuals:
        return replace(data.target, values=settings.loss.tamed(y))
    offsets = read_offsets(data.features.stored[settings.offset], data.features.schema.names[settings.offset])
    residuals = y - offsets
    tamed = settings.loss.tamed(residuals)
    return replace(data.target, values=np.where(tamed == residuals, y, tamed + offsets))


def members_table(members: list[Member]) -> dict[str, list[Any]]:
    table: dict[str, list[Any]] = {
        "share": [member.share for member in members],
        "n_estimators": [member.n_rounds for member in members],
    }
    for setting, parameter in PARAMETER_OF_SETTING.items():
        table[parameter] = [getattr(member.settings, setting) for member in members]
    table["validation_loss"] = [float(member.validation_loss) for member in members]
    return table
