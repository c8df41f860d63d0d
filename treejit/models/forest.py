"""Random forests and bagging."""

from typing import Literal

from treejit.models.fitted_ensemble import EnsembleClassifier
from treejit.models.forest_base import Forest
from treejit.models.forest_quantiles import ForestRegressor
from treejit.models.hints import (
    CategoricalFeatures,
    ForestClassWeight,
    MaxFeatures,
    Monotonic,
    Observations,
    OutOfBagScore,
    Seed,
)


class RandomForestClassifier(EnsembleClassifier, Forest):
    """The mean class shares of many deep trees, each grown on a bootstrap sample and cut at bin edges.

    With `max_features=None`, this is plain bagging.

    Attributes
    ----------
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        The out-of-bag probabilities, or NaN for a row that every tree drew. Only with `oob_score`. Several targets
        add a last axis.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.RandomForestClassifier(n_estimators=20, oob_score=True).fit(X, y)
    >>> model.oob_score_ > 0.9
    True
    """

    criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: Literal["gini", "entropy", "log_loss"] = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: MaxFeatures = "sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: OutOfBagScore = False,
        warm_start: bool = False,
        max_bins: int = 255,
        monotonic_cst: Monotonic = None,
        class_weight: ForestClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(ForestRegressor, Forest):
    """The mean of many deep regression trees, each grown on a bootstrap sample and cut at bin edges.

    With `max_features=None`, this is plain bagging.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}
        The impurity that a split lowers. "absolute_error" gives each leaf its weighted median, which wild values do
        not move. "poisson" is for counts and rates, which cannot be negative. "friedman_mse" is squared error.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        The out-of-bag predictions, or NaN for a row that every tree drew. Only with `oob_score`. Several targets
        add a last axis.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = treejit.RandomForestRegressor(n_estimators=20).fit(X, y)
    >>> len(model.estimators_)
    20
    """

    criteria = ("squared_error", "absolute_error", "poisson", "friedman_mse")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: Literal["squared_error", "absolute_error", "poisson", "friedman_mse"] = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_features: MaxFeatures = 1.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: OutOfBagScore = False,
        warm_start: bool = False,
        max_bins: int = 255,
        monotonic_cst: Monotonic = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())
