"""Small trees: the best tree that can be found within a budget of leaves."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.metrics import r2_score

from treejit.data.tables import is_dask, read_table
from treejit.data.targets import Target, weighted
from treejit.data.training import TrainingData, encode_observations, read_target
from treejit.edit.monotonic import within_bounds
from treejit.grow.cart import CartLearner
from treejit.grow.growth import Learner, Limits
from treejit.grow.pruning import Path
from treejit.grow.selection import LEVEL_PENALTY, Choice, Search
from treejit.learners.boosting.losses.squared import SquaredError
from treejit.learners.small.fit import SmallTreeFit
from treejit.learners.small.sampling import Source
from treejit.learners.small.teacher import Teacher
from treejit.models import teachers
from treejit.models.base import Classifier, Regressor
from treejit.models.cart import FEWEST_TO_VALIDATE
from treejit.models.editable_tree import EditableTree
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    Folds,
    Monotonic,
    Observations,
    Seed,
    TableLike,
)
from treejit.models.parameters import (
    check_choice,
    check_directions,
    check_integer,
    check_rows,
    draw_seed,
    warn_if_given,
)
from treejit.models.single_tree import for_extremes, shrinkage_strengths
from treejit.tree.flat import Tree

MOST_LEAVES = 1_024  # The time to prune grows with the square of the leaves.
USUAL_LEAF = 5


class SmallTree(EditableTree):
    """What the two small-tree estimators share.

    Parameters
    ----------
    max_leaf_nodes : int
        The most leaves, up to 1,024.
    min_samples_leaf : int, float or None
        The fewest rows in a leaf: a number, or a share of all rows. None is 5, and fewer on tables under 150 rows.
    teacher : "auto", None or a fitted model
        Whose answers the splits are chosen on. "auto" fits a booster, which evens out the noise in y. None takes y as
        it is. A fitted model needs `predict_proba` or `predict`, and makes y optional.
    prune : {"auto", None}
        "auto" spends only the leaves that pay on held-out rows, given y and at least 30 rows. None spends all that
        gain anything on the training rows.
    shrinkage : "auto", "cv", float or None
        Pulls each node's prediction toward those of its ancestors, and a small node's most. The strength is a number
        of rows, which "cv" chooses on held-out rows. "auto" is "cv" if those choose the size and there is no
        `monotonic_cst`, and otherwise 0. With any value but None, up to five wild targets are also brought in to the
        range of the others.
    cv : int, splitter, list of splits or None
        The folds that stop the booster and choose the size. None divides the rows in five, and holds out fewer of the
        parts on a larger table. A splitter gets the `groups` of `fit`.
    """

    teacher: Any
    prune: str | None
    monotonic_cst: Any

    def fit(
        self,
        X: TableLike,
        y: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Search for the tree.

        Parameters
        ----------
        y : array-like of shape (n_rows,) or None
            Each row's label or number. Without it, the tree shows the fitted teacher's answers in its place.

        Returns
        -------
        self
            The fitted model.
        """
        data, source = self._read_source(X, y, sample_weight)
        n_rows = data.features.n_rows
        search = self._search(data, self._limits(n_rows), has_y=y is not None)
        wants_booster = isinstance(self.teacher, str) and n_rows >= FEWEST_TO_VALIDATE
        fit = SmallTreeFit(source, search, draw_seed(self.random_state), self._threads())
        if wants_booster or (search.has_choices and n_rows > 1):
            fit.hold_out(self._given_folds(X, y, groups, data), wants_booster)
        else:
            warn_if_given(self, ("cv",), "here, since no rows are held out")
        tree = self._constrained(fit.tree(), search.limits[0].directions)
        choice = Choice(tree, 0.0, search.limits[0].min_samples_leaf, fit.verdict.shrinkage)
        teacher = self.teacher if self._has_given_teacher() else fit.teacher  # No model file holds it.
        return self._keep(data, choice, _most_leaves_=tree.n_leaves, _teacher_=teacher)

    def fidelity(self, X: TableLike, *, teacher: Any = None) -> float:
        """How much of the teacher's answers on these rows the tree captures.

        Parameters
        ----------
        teacher : fitted model or None
            Compare with this model instead. A tree needs it after `load` or, if its teacher was "auto", after pickling.

        Returns
        -------
        float
            The R² of the tree's predictions, or probabilities, against the teacher's: 1 if they are the same, and 0
            if the tree is no closer than the teacher's mean is.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> forest = treejit.RandomForestClassifier().fit(X, y)
        >>> treejit.SmallTreeClassifier(max_leaf_nodes=4, teacher=forest).fit(X).fidelity(X) > 0.9
        True
        """
        own = self._predictor().values(X, self._threads())
        if teacher is None:
            teacher = vars(self).get("_teacher_")
        if teacher is None:
            raise ValueError(
                f"This tree has no teacher: it was fitted with teacher=None or on under {FEWEST_TO_VALIDATE} rows, or "
                "saved without its boosters. Pass a fitted model to compare with, as fidelity(X, teacher=model)."
            )
        if isinstance(teacher, Teacher):
            answers = teacher.answers_on(X, self._threads())
            own = teacher.grouped_answers(own.reshape(len(answers), -1))
        else:
            answers = self._ask(teacher, X, vars(self).get("classes_"))[0]
        return float(r2_score(answers, own, multioutput="variance_weighted"))

    def __sklearn_clone__(self) -> Self:
        """A clone keeps the fitted teacher, which scikit-learn would reset."""
        twin = super().__sklearn_clone__()
        twin.teacher = self.teacher
        return twin

    def __copy__(self) -> Self:
        """A shallow copy shares the boosters, which `_state` leaves out."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def _state(self) -> dict[str, Any]:
        """The boosters would make a pickle thousands of times as large."""
        return {name: value for name, value in super()._state().items() if not isinstance(value, Teacher)}

    def _has_given_teacher(self) -> bool:
        return self.teacher is not None and not (isinstance(self.teacher, str) and self.teacher == "auto")

    def _ask(self, teacher: Any, X: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        teachers.check_teacher(teacher)
        if self._classifies:
            return teachers.probabilities_from(teacher, X, classes)
        return teachers.numbers_from(teacher, X), None

    def _read_source(self, X: Any, y: Any, sample_weight: Any) -> tuple[TrainingData, Source]:
        if not self._has_given_teacher() or is_dask(X):
            data = self._as_learnt(self._read(X, y, sample_weight))
            return data, Source.of(data)
        table = read_table(X)
        target = None if y is None else read_target(table, y, None, None, self._classifies)
        answers, classes = self._ask(self.teacher, X, None if target is None else target.classes)
        if target is None:
            target = Target(
                answers[:, 0] if classes is None else answers.argmax(axis=1).astype(np.int32), None, classes
            )
        target = weighted(target, sample_weight, self._class_weight(), table)
        data = encode_observations(table, target, self.categorical_features, self._reading(), self._threads())
        if y is not None:  # A stand-in without y must show what its teacher says.
            data = self._as_learnt(data)
        if data.sources is not None:
            answers = answers[data.sources]
        return data, Source.of(data, answers, shows_answers=y is None and self._classifies)

    def _as_learnt(self, data: TrainingData) -> TrainingData:
        """CART sets a few wild targets apart in leaves of their own, which a small tree cannot spare."""
        if self._classifies or self.shrinkage is None:
            return data
        return replace(data, target=replace(data.target, values=SquaredError().tamed(data.target.values)))

    def _limits(self, n_rows: int) -> Limits:
        min_leaf = check_rows("min_samples_leaf", self.min_samples_leaf, 1, n_rows)
        if self.min_samples_leaf is None:
            min_leaf = int(np.clip(n_rows // FEWEST_TO_VALIDATE, 1, USUAL_LEAF))
        return Limits(
            max_depth=check_integer("max_depth", self.max_depth, 1, optional=True),
            min_samples_leaf=min_leaf,
            max_leaf_nodes=check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, most=MOST_LEAVES),
            level_penalty=LEVEL_PENALTY,
        )

    def _search(self, data: TrainingData, limits: Limits, has_y: bool = True) -> Search:
        check_choice("prune", self.prune, ("auto", None))
        target = data.target
        limits = replace(limits, directions=check_directions(self.monotonic_cst, data))
        validates = self.prune == "auto" and has_y and data.features.n_rows >= FEWEST_TO_VALIDATE
        shrinkage = self.shrinkage
        if isinstance(shrinkage, str) and shrinkage == "auto":
            shrinkage = "cv" if validates and not limits.directions else None
        strengths = shrinkage_strengths(shrinkage, "None, 'auto' or 'cv'", limits, target)
        if len(strengths) > 1 and not has_y:  # There is nothing to choose by.
            strengths = [0.0]
        return for_extremes(Search([limits], strengths, 0.0, "min" if validates else None, "squared_error"), target)

    def _given_folds(self, X: Any, y: Any, groups: Any, data: TrainingData) -> Any:
        """The folds that the caller's groups or splitter give, or else how many the fit is to draw."""
        if groups is None and (self.cv is None or isinstance(self.cv, Integral)):
            return check_integer("cv", self.cv, 2, optional=True)
        return self._folds(X, y, groups, data, self._learner(data))

    def _constrained(self, tree: Tree, directions: tuple[int, ...]) -> Tree:
        """The search orders the two sides of each split, and this the leaves below them. A split goes if that leaves
        all its leaves with one value."""
        if not directions:
            return tree
        tree = within_bounds(tree, directions)
        steps = np.square(tree.value - tree.value[tree.parent]).sum(axis=1)
        return tree.collapsed(Path(replace(tree, gain=tree.over_children(steps))).alpha <= 0)

    def _learner(self, data: TrainingData) -> Learner:
        """For edits, which grow greedily."""
        return CartLearner(data.features, data.target, self._criterion(), self._threads())

    def _criterion(self) -> str:
        return "gini" if self._classifies else "squared_error"


class SmallTreeClassifier(Classifier, SmallTree):
    """The best classification tree that can be found within a budget of leaves, or a readable stand-in for a model.

    A teacher labels the rows, and each split is chosen for the subtree that it leads to. The result is an ordinary
    tree, with the counts and observed rates of the real rows.

    Examples
    --------
    >>> import numpy as np
    >>> import treejit
    >>> X = np.random.default_rng(0).normal(size=(1000, 10))
    >>> y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    >>> model = treejit.SmallTreeClassifier().fit(X, y)
    >>> model.get_n_leaves(), model.score(X, y)
    (4, 1.0)
    """

    def __init__(
        self,
        *,
        max_leaf_nodes: int = 16,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        teacher: Any = "auto",
        prune: Literal["auto"] | None = "auto",
        shrinkage: float | Literal["auto", "cv"] | None = "auto",
        cv: Folds = None,
        monotonic_cst: Monotonic = None,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())


class SmallTreeRegressor(Regressor, SmallTree):
    """The best regression tree that can be found within a budget of leaves, or a readable stand-in for a model.

    A teacher labels the rows, and each split is chosen for the subtree that it leads to. The result is an ordinary
    tree, with the counts and observed means of the real rows.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> treejit.SmallTreeRegressor(max_leaf_nodes=4).fit(X, y).get_n_leaves()
    4
    """

    def __init__(
        self,
        *,
        max_leaf_nodes: int = 16,
        max_depth: int | None = None,
        min_samples_leaf: float | None = None,
        teacher: Any = "auto",
        prune: Literal["auto"] | None = "auto",
        shrinkage: float | Literal["auto", "cv"] | None = "auto",
        cv: Folds = None,
        monotonic_cst: Monotonic = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())
