"""Checks of parameters, with messages that say what is allowed."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from treejit.data.spelling import warn, with_look_alikes
from treejit.data.training import TrainingData
from treejit.grow.growth import Limits

CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_integer(name: str, value: Any, least: int, optional: bool = False, most: float = math.inf) -> int | None:
    if value is None and optional:
        return None
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        limits = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {'None or ' if optional else ''}an integer {limits}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not least <= float(value) <= most:
        limits = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}.")
    return float(value)


def check_amount(name: str, value: Any) -> float:
    """None is 0."""
    return 0.0 if value is None else check_number(name, value)


def check_rows(name: str, value: Any, least: int, n_rows: int) -> int:
    """A number of rows, given as such or as a share of all. None is `least`."""
    if value is None:
        return least
    takes_all = name != "min_samples_leaf"  # There, 1.0 is a slip for 1 that would forbid every split.
    if isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) and int(value) >= least:
            return int(value)
        if not isinstance(value, Integral) and (0 < float(value) < 1 or (takes_all and value == 1)):
            return max(least, math.ceil(float(value) * n_rows))
    shares = "(0, 1]" if takes_all else "(0, 1)"
    raise ValueError(f"{name} must be an integer of {least} or more, or a share in {shares}, not {value!r}.")


def check_seed(random_state: Any) -> Any:
    """None is the fixed default too: the same call gives the same model."""
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return check_integer("random_state, unless a RandomState,", random_state, 0, optional=True, most=2**32 - 1) or 0


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(check_seed(random_state)).randint(2**60, dtype=np.int64))


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_features(value: Any, n_columns: int) -> int:
    """How many columns to draw at each node."""
    if value is None or isinstance(value, str):
        check_choice("max_features, unless a number,", value, ("sqrt", "log2", None))
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2, None: float}[value](n_columns)))
    if isinstance(value, Integral):
        return min(check_integer("max_features", value, 1) or 1, n_columns)
    return max(1, int(check_number("max_features", value, 1e-9, 1) * n_columns))


def check_criterion(model: Any) -> str:
    """The criterion, by the name that the learners know."""
    check_choice("criterion", model.criterion, model.criteria)
    return CRITERION_ALIASES.get(model.criterion, model.criterion)


def needs_groups(cv: Any) -> bool:
    return hasattr(cv, "get_metadata_routing") and bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def check_splitter(cv: Any) -> Any:
    """For a call that takes no groups."""
    if needs_groups(cv):
        raise ValueError(
            f"cv is a {type(cv).__name__}, which needs groups, and this call takes none. "
            "Pass its splits instead: cv=list(splitter.split(X, y, groups))."
        )
    return cv


def _differs(own: Any, usual: Any) -> bool:
    return own is not usual and (usual is None or bool(np.any(own != usual)))


def warn_if_given(model: Any, names: tuple[str, ...], reason: str) -> None:
    """For parameters that have no effect in this fit. That is no error, since a grid search may well combine them."""
    defaults = type(model).__init__.__kwdefaults__ or {}
    pairs = {name: (getattr(model, name), defaults[name]) for name in names if name in defaults}
    given = [name for name, (own, usual) in pairs.items() if _differs(own, usual)]
    if given:
        warn(f"{' and '.join(given)} {'has' if len(given) == 1 else 'have'} no effect {reason}.")


def check_limits(model: Any, n_rows: int) -> Limits:
    return Limits(
        max_depth=check_integer("max_depth", model.max_depth, 1, optional=True),
        min_samples_split=check_rows("min_samples_split", model.min_samples_split, 2, n_rows),
        min_samples_leaf=check_rows("min_samples_leaf", model.min_samples_leaf, 1, n_rows),
        max_leaf_nodes=check_integer("max_leaf_nodes", model.max_leaf_nodes, 2, optional=True),
        min_gain=check_amount("min_impurity_decrease", model.min_impurity_decrease),
    )


def check_leaf_weight(fraction: Any, total: float) -> float:
    """The least weight of a leaf. It is a little low, so that rounding forbids no leaf of exactly that share."""
    if fraction is None:
        return 0.0
    return check_number("min_weight_fraction_leaf", fraction, 0, 0.5) * total * (1 - 1e-12)


def check_in_memory(option: str, is_given: bool, remedy: str) -> None:
    """For an option that a fit on Dask lacks."""
    if is_given:
        raise ValueError(f"{option} cannot go with a Dask table. Use {remedy}, or fit on a part that fits in memory.")


def check_medians(criterion: str, directions: tuple[int, ...] = (), on_dask: bool = False) -> None:
    """Medians do not follow from sums over rows, which Dask and monotonic constraints work with."""
    if criterion != "absolute_error":
        return
    check_in_memory("criterion='absolute_error'", on_dask, "criterion='squared_error'")
    if directions:
        raise ValueError(
            "criterion='absolute_error' cannot go with monotonic_cst. Use another criterion, or no constraint."
        )


def check_directions(constraints: Any, data: TrainingData) -> tuple[int, ...]:
    """`monotonic_cst`, a dict by column name or a value for each column, as a value for each. Empty for none."""
    schema, classes = data.features.schema, data.target.classes
    if constraints is None:
        return ()
    if isinstance(constraints, Mapping) or hasattr(constraints, "keys"):
        if unknown := [name for name in dict(constraints) if name not in schema.names]:
            raise ValueError(
                f"monotonic_cst names columns that X lacks: {with_look_alikes(unknown, schema.names, 'it has')}."
            )
        constraints = [constraints.get(name, 0) for name in schema.names]
    if np.shape(constraints) != (len(schema.names),) or any(value not in (-1, 0, 1) for value in constraints):
        raise ValueError("monotonic_cst must give 1, -1 or 0, in a dict by column name or for every column in order.")
    for column, direction in zip(schema.columns, constraints, strict=True):
        if direction and column.n_levels:
            raise ValueError(
                f"monotonic_cst names {column.name!r}, whose levels have no order. Make it an ordered category."
            )
    if data.target.several and any(constraints):
        raise ValueError("monotonic_cst needs one target, but y has several. Fit one model for each.")
    if classes is not None and len(classes) > 2 and any(constraints):
        raise ValueError(f"monotonic_cst needs a number or two classes to predict, but y has {len(classes)} classes.")
    return tuple(map(int, constraints)) if any(constraints) else ()
