"""Decision trees with exact splits at histogram speed, straight from a DataFrame."""

from treejit.models.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from treejit.models.c50 import C50Classifier
from treejit.models.cart import CARTClassifier, CARTRegressor
from treejit.models.conversion import convert
from treejit.models.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from treejit.models.forest import RandomForestClassifier, RandomForestRegressor
from treejit.models.measures import (
    entropy,
    gain_ratio,
    gini,
    gini_index,
    information_gain,
    intrinsic_value,
    variance_reduction,
)
from treejit.models.multiway import C45Classifier, ID3Classifier
from treejit.models.saving import load
from treejit.models.small import SmallTreeClassifier, SmallTreeRegressor
from treejit.risk.binner import WOEBinner
from treejit.risk.ranking import information_value
from treejit.risk.scorecard import Scorecard
from treejit.risk.stability import psi

__version__ = "0.3.0"

__all__ = [
    "C45Classifier",
    "C50Classifier",
    "CARTClassifier",
    "CARTRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ID3Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Scorecard",
    "SmallTreeClassifier",
    "SmallTreeRegressor",
    "WOEBinner",
    "convert",
    "entropy",
    "gain_ratio",
    "gini",
    "gini_index",
    "information_gain",
    "information_value",
    "intrinsic_value",
    "load",
    "psi",
    "variance_reduction",
]
