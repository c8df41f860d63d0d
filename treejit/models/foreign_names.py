"""Answers a parameter of LightGBM, XGBoost or CatBoost with an error that names treejit's."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# What to write, and the other libraries' names for it.
OURS = {
    "n_estimators": "num_iterations num_boost_round num_round num_rounds num_trees n_iter iterations max_iter",
    "learning_rate": "eta shrinkage_rate",
    "max_depth": "depth",
    "max_leaf_nodes": "num_leaves max_leaves",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data",
    "l2_regularization": "reg_lambda lambda lambda_l2 l2_leaf_reg",
    "subsample": "bagging_fraction",
    "max_features": "colsample_bytree colsample_bylevel colsample_bynode feature_fraction feature_fraction_bynode rsm",
    "max_bins": "max_bin border_count",
    "loss": "objective loss_function fobj obj",
    "quantile, or delta for Huber's loss": "alpha",
    "quantile": "quantile_alpha",
    "power": "tweedie_variance_power variance_power",
    "delta": "huber_slope",
    "offset, which names a column of X": "init_score base_margin baseline eval_init_score base_margin_eval_set",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "categorical_features": "categorical_feature cat_features",
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "n_iter_no_change": "early_stopping_rounds early_stopping_round od_wait",
    "scoring": "eval_metric metric feval",
    "warm_start": "init_model xgb_model",
    "n_jobs": "num_threads nthread thread_count",
    "random_state": "seed random_seed",
    "fit(X, y, X_val=..., y_val=...)": "eval_set evals valid_sets eval_X eval_y",
    "fit(..., sample_weight_val=...)": "eval_sample_weight sample_weight_eval_set",
    "fit(..., callback=...)": "callbacks",
}
# Why nothing stands for these.
NOT_NEEDED = {
    "Limit small leaves with min_samples_leaf or l2_regularization": (
        "min_child_weight min_sum_hessian_in_leaf gamma min_split_loss min_split_gain min_gain_to_split"
    ),
    "There is no L1 penalty: use l2_regularization": "reg_alpha lambda_l1",
    "Leave it out: subsample draws anew for every round": "subsample_freq bagging_freq",
    "Leave it out: text and categories are always taken as they are": "enable_categorical",
    "Leave it out: a long fit shows a progress bar, and loss_curve_ has the losses": "verbose verbosity silent",
    "Leave it out: trees are always grown from histograms, on the CPU": (
        "booster boosting boosting_type tree_method device task_type"
    ),
}
ADVICE = {name: f"Use {ours}" for ours, names in OURS.items() for name in names.split()}
ADVICE |= {name: advice for advice, names in NOT_NEEDED.items() for name in names.split()}


def refuse_foreign(model: Any, names: Iterable[str], error: type[Exception]) -> None:
    """`names` are those that the call does not take. One that no other library has is left for the call to refuse."""
    notes = [f"{name!r} is another library's parameter. {_advice(model, name)}." for name in names if name in ADVICE]
    if notes:
        raise error(f"{type(model).__name__}: {' '.join(notes)}")


def _advice(model: Any, name: str) -> str:
    is_ours = ADVICE[name].removeprefix("Use ") in inspect.signature(type(model)).parameters
    return ADVICE[name] + (", a parameter of the constructor" if is_ours else "")


def refusing_foreign_names(method: F) -> F:
    """For `__init__` and `fit`. scikit-learn reads their signatures, so they cannot take `**options` themselves."""
    own = inspect.signature(method).parameters

    @functools.wraps(method)
    def call(self: Any, *args: Any, **options: Any) -> Any:
        refuse_foreign(self, [name for name in options if name not in own], TypeError)
        return method(self, *args, **options)

    wrapped = cast(F, call)
    wrapped.__kwdefaults__ = method.__kwdefaults__
    return wrapped
