"""ID3 and C4.5: a branch for each level."""

from typing import Literal

from treejit.data.training import TrainingData
from treejit.grow.growth import Learner
from treejit.grow.selection import Search
from treejit.learners.quinlan.multiway import C45Learner, Id3Learner
from treejit.models.base import Classifier
from treejit.models.editable_tree import EditableTree
from treejit.models.hints import CategoricalFeatures, ClassWeight, Folds, Observations, Seed
from treejit.models.parameters import check_choice, check_number, warn_if_given
from treejit.predict.single import MultiwayPredictor, Predictor


class ID3Classifier(Classifier, EditableTree):
    """Quinlan's ID3: multiway splits by information gain, unpruned.

    A numeric column gets a two-way cut, and missing values a branch of their own or their best side of a cut.

    Examples
    --------
    >>> import pandas as pd
    >>> import treejit
    >>> X = pd.DataFrame({"outlook": ["sun", "sun", "cloud", "cloud", "rain", "rain"]})
    >>> model = treejit.ID3Classifier().fit(X, ["no", "no", "yes", "yes", "no", "no"])
    >>> model.get_n_leaves()
    3
    """

    _is_multiway = True

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float | None = None,
        ccp_alpha: float | None = None,
        shrinkage: float | Literal["cv"] | None = None,
        cv: Folds = None,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self, data: TrainingData) -> Learner:
        return Id3Learner(data.features, data.target)

    def _make_predictor(self) -> Predictor:
        return MultiwayPredictor(self.tree_, self.schema_, self.classes_, type(self).__name__, blends=False)


class C45Classifier(Classifier, EditableTree):
    """Quinlan's C4.5, as in Weka's J48: gain ratio, fractional rows for missing values, and pessimistic pruning.

    Parameters
    ----------
    min_samples_leaf : int, float or None
        The weight that at least two branches of a split must have: a number, or a share of all rows.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.C45Classifier().fit(X, y)
    >>> model.get_n_leaves()
    5
    """

    _is_multiway = True

    confidence: float
    prune: str | None

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        prune: Literal["pessimistic"] | None = "pessimistic",
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = 2,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float | None = None,
        ccp_alpha: float | None = None,
        shrinkage: float | Literal["cv"] | None = None,
        cv: Folds = None,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self, data: TrainingData) -> Learner:
        check_choice("prune", self.prune, ("pessimistic", None))
        confidence = check_number("confidence", self.confidence, 1e-12, 0.5)
        min_weight = self._limits(data.features.n_rows).min_samples_leaf
        return C45Learner(data.features, data.target, min_weight, confidence if self.prune else None)

    def _warn_of_unused(self, search: Search) -> None:
        super()._warn_of_unused(search)
        if self.prune is None:
            warn_if_given(self, ("confidence",), "without prune='pessimistic'")

    def _make_predictor(self) -> Predictor:
        return MultiwayPredictor(self.tree_, self.schema_, self.classes_, type(self).__name__, blends=True)
