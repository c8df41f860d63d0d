"""Chooses a tree's leaf size, alpha and shrinkage by cross-validation. The data is encoded once for all folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np

from treejit.data.targets import Target
from treejit.grow.extremes import RARE_BELOW
from treejit.grow.folds import Fold
from treejit.grow.growth import Learner, Limits
from treejit.grow.progress import Progress
from treejit.grow.pruning import Path, log_losses, node_losses, shrunk, squared_losses
from treejit.predict.single import leaves_of
from treejit.primitives.keys import Columns
from treejit.runtime.threads import run_tasks
from treejit.tree.flat import Tree

LEAF_SIZES = (1, 5, 20)
LEAF_EVENTS = (1, 6)  # Sizes for rare events, as the number that an average leaf would hold.
STRENGTHS = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)  # Of shrinkage, in rows.
LEVEL_PENALTY = 1.0
GRID = np.geomspace(1e-7, 1, 81)  # Alphas, as shares of the root's impurity, on which settings are compared.
ROUNDING = 1e-9

Judge = Callable[..., tuple[Any, ...]]  # Like `judge_rows`.


@dataclass(frozen=True)
class Search:
    limits: Sequence[Limits]
    strengths: Sequence[float]
    least_alpha: float
    rule: str | None  # "min" or "1se" to choose alpha, None to leave it at `least_alpha`.
    loss: str
    ordinary: tuple[np.ndarray, np.ndarray] | None = None  # By target: held-out y and predictions are clipped to it.

    @property
    def has_choices(self) -> bool:
        return self.rule is not None or len(self.strengths) > 1


@dataclass
class Choice:
    tree: Tree
    alpha: float
    min_samples_leaf: int
    shrinkage: float
    table: dict[str, np.ndarray] | None = None


def leaf_sizes(event_share: float) -> list[int]:
    """The sizes to try. Where events are rare, a leaf needs more rows to tell its rate."""
    if event_share >= RARE_BELOW:
        return list(LEAF_SIZES)
    return [1, *(round(n_events / event_share) for n_events in LEAF_EVENTS)]


def held_out_losses(tree: Tree, leaves: np.ndarray, target: Target, search: Search) -> tuple[np.ndarray, float, int]:
    """The rows' `node_losses` at each strength, their weight and their number."""
    trees = (shrunk(tree, strength) for strength in search.strengths)
    if search.ordinary:
        target = target.clipped(*search.ordinary)
        trees = (replace(own, value=own.value.clip(*search.ordinary)) for own in trees)
    sums = [node_losses(own, leaves, target, search.loss) for own in trees]
    return np.array(sums), len(leaves) if target.weights is None else target.weights.sum(), len(leaves)


def judge_rows(learner: Learner, tree: Tree, rows: np.ndarray, search: Search, n_threads: int) -> tuple[Any, ...]:
    used = tree.features_used
    stored = [learner.features.stored[feature] for feature in used.tolist()]
    held = Columns.of([(array[rows], storage) for array, storage in stored], len(rows))
    leaves = leaves_of(tree, learner.features.schema, used, held, n_threads)
    return held_out_losses(tree, leaves, learner.target.take(rows), search)


@dataclass
class Curve:
    """The held-out losses of all the subtrees of one fold's tree."""

    falling: np.ndarray  # The alpha of each split.
    totals: np.ndarray  # By strength, moment and the number of splits kept.
    weight: float
    n_rows: int


class Trial:
    """One leaf size, with a curve for each fold."""

    def __init__(self, limits: Limits, curves: list[Curve]) -> None:
        self.limits = limits
        self.curves = curves
        self.weight = sum(curve.weight for curve in curves)
        self.n_rows = sum(curve.n_rows for curve in curves)

    def errors(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean loss and its standard error, by strength and alpha."""
        moments = sum(curve.totals[..., np.searchsorted(-curve.falling, -alphas)] for curve in self.curves)
        mean, square = np.swapaxes(moments, 0, 1) / self.weight
        return mean, np.sqrt(np.maximum(square - mean * mean, 0) / self.n_rows)


def run_trials(learner: Learner, folds: list[Fold], search: Search, n_threads: int, judge: Judge) -> list[Trial]:
    trees_at_once = learner.trees_at_once(n_threads)
    threads_each = n_threads // trees_at_once
    tasks = list(product(search.limits, folds))

    def curve_of(task: tuple[Limits, Fold]) -> Curve:
        limits, (grow, held) = task
        path = Path(learner.grow(limits, threads_each, grow))
        sums, weight, n_rows = judge(learner, path.tree, held, search, threads_each)
        totals = np.array([[path.totals(moment) for moment in by_node.T] for by_node in sums])
        progress.advance()
        return Curve(path.falling, totals, weight, n_rows)

    with Progress(len(tasks), "fold") as progress:
        curves = iter(run_tasks(curve_of, tasks, trees_at_once))
    return [Trial(limits, list(islice(curves, len(folds)))) for limits in search.limits]


def cross_validate(
    learner: Learner, folds: list[Fold], search: Search, n_threads: int, judge: Judge = judge_rows
) -> Choice:
    trials = run_trials(learner, folds, search, n_threads, judge)
    least_alpha = search.least_alpha
    rule = search.rule
    scale = max(curve.falling.max(initial=0.0) for trial in trials for curve in trial.curves)
    if search.ordinary:  # The splits that set wild values apart dwarf all others.
        scale = min(scale, trials[0].errors(np.array([np.inf]))[0].max())
    grid = np.maximum(GRID * 2 * scale, least_alpha) if rule else np.array([least_alpha or -1.0])
    best = np.array([trial.errors(grid)[0].min(axis=1) for trial in trials])
    chosen, strength = divmod(_first_least(best.ravel()), len(search.strengths))
    trial = trials[chosen]
    path = Path(learner.grow(trial.limits, n_threads))
    choice = Choice(path.tree, least_alpha, trial.limits.min_samples_leaf, search.strengths[strength])
    if rule is None:
        choice.tree = path.at_alpha(least_alpha) if least_alpha else path.tree
        return choice
    # A step stands for the alphas from its own to the next larger one, so the folds are pruned between the two.
    alphas = path.step_alphas
    between = np.append(np.inf, np.sqrt(alphas[1:]) * np.sqrt(alphas[:-1]))
    error, standard_error = (figure[strength] for figure in trial.errors(between))
    allowed = np.count_nonzero(path.steps <= path.n_kept(least_alpha))
    step = _first_least(error[:allowed])
    if rule == "1se":
        step = int(np.argmax(error <= error[step] * (1 + ROUNDING) + standard_error[step]))
    choice.tree = path.keeping(path.steps[step])
    choice.alpha = max(float(alphas[step]), least_alpha)
    table = pruning_table(path, learner.target.has_labels, search.loss)
    choice.table = table | {"cv_error": error, "cv_se": standard_error}
    return choice


def _first_least(errors: np.ndarray) -> int:
    return int(np.argmax(errors <= errors.min() + ROUNDING * abs(errors.max())))


def pruning_table(path: Path, classify: bool, loss: str = "squared_error") -> dict[str, np.ndarray]:
    """One row for each step, from the root alone."""
    by_node = log_losses(path.tree) if loss == "log_loss" else squared_losses(path.tree, classify)
    training = path.totals(by_node)[path.steps] / (path.tree.weight[0] or 1)
    unknown = np.full(len(path.steps), np.nan)
    return {
        "alpha": path.step_alphas,
        "leaves": path.n_leaves[path.steps],
        "train_error": np.maximum(training, 0),
        "cv_error": unknown,
        "cv_se": unknown,
    }
