"""The course of a small tree's fit.

1. Each fold gets a booster (`teacher.py`), and a quick search on its answers. The held-out rows then say how many
   leaves are worth spending (`sizing.py`).
2. A thorough search (`search.py`) fits that many leaves to the mean answer of all boosters (`lesson.py`).
3. The cuts are made exact, and the real rows give the statistics (`placing.py`).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treejit.grow.extremes import event_share
from treejit.grow.folds import Fold, content_order
from treejit.grow.growth import Layout
from treejit.grow.selection import Search
from treejit.learners.small.lesson import BinnedLesson, Lesson
from treejit.learners.small.placing import Placer, described
from treejit.learners.small.sampling import Source, rows_of, stacked, strata_of, synthetic_rows, thinned
from treejit.learners.small.search import Effort, SketchSearch
from treejit.learners.small.sizing import HeldOut, Verdict, booster_losses, choose_size, is_better, tree_losses
from treejit.learners.small.teacher import MOST_CLASSES, Teacher, class_groups, grouped
from treejit.runtime.threads import run_tasks
from treejit.tree.flat import Tree

SAMPLE_ROWS = 100_000  # Of a larger table, these train the teacher and choose the size.
N_FOLDS = 5
TAUGHT_PENALTY = 0.3  # The share of the price of levels that a booster's pupil pays.
UNTAUGHT_LEAVES = 6  # Of the tree that checks the teacher.
UNTAUGHT_MARGIN = 2.5  # In standard errors, as is the next.
FEWER_MARGIN = 1.2
HELD_ROWS = 5_000  # No more folds are used than it takes to hold out so many rows,
HELD_EVENTS = 150  # and so many rare events.
# These two hold where half of the target's variance is noise.
EVEN_ROWS = 1_500  # With so many rows for each leaf, a row's own target counts as much as the teacher's answer.
SYNTHETIC_WEIGHT = 1_500  # In rows, all together. So they sway a small table, and hardly a large one.
MOST_COPIES = 30  # Synthetic rows for each real one.
MOST_VALUES = 2_000_000  # A wide table gets no synthetic rows past this size.
LEAST_WEIGHT = 0.25  # Of a synthetic row, in real ones.


@dataclass(frozen=True)
class Plan:
    least_rows: int  # Synthetic rows bring a smaller table up to this size.
    most_rows: int  # A larger one is sampled.
    effort: Effort


QUICK = Plan(
    2_500,
    10_000,
    Effort(n_passes=1, n_columns=3, n_spread=(1,), n_probed=1, probed_share=0.2, n_finalists=1, n_rows=2_000),
)
THOROUGH = Plan(
    10_000,
    40_000,
    Effort(n_passes=2, n_columns=8, n_spread=(6, 4, 3, 2), n_probed=2, probed_share=0.05, n_finalists=2, n_rows=4_000),
)


class SmallTreeFit:
    """Call `hold_out`, unless there is nothing to choose and no booster to train, and then `tree`."""

    def __init__(self, source: Source, search: Search, seed: int, n_threads: int) -> None:
        self.source = source
        self.search = search
        self.limits = search.limits[0]
        self.seed = seed
        self.n_threads = n_threads
        self.order = source.features.tie_order(n_threads)
        in_order = content_order(Layout(source.features, source.target, self.order))
        shuffled = in_order[np.random.default_rng(seed).permutation(len(in_order))]
        kept, factors = thinned(strata_of(source.target)[shuffled], SAMPLE_ROWS)
        self.sampled = shuffled[kept]
        self.sample = source.take(self.sampled, factors)  # In random order, whatever the caller's was.
        self.groups = class_groups(source.target)

        self.teacher: Teacher | None = None
        self.trusts_teacher = True
        self.max_leaves = min(self.limits.max_leaf_nodes or 1, source.n_rows)
        self.verdict = Verdict(self.max_leaves, search.strengths[0])

    def hold_out(self, given: Sequence[Fold] | int | None, trains_teacher: bool) -> None:
        """Set `teacher` and `verdict`. `given` has the folds, or their number."""
        folds = self._folds(given)
        sample = self.sample
        if trains_teacher:
            self.teacher = Teacher.trained(
                sample.features, sample.target, self.groups, folds, self.limits.directions, self.seed, self.n_threads
            )

        if not self.search.has_choices:
            return
        tried = self._tried(folds, self.max_leaves)
        verdict = choose_size(tried, self.search)
        if self.teacher and self._is_misled(folds, tried, verdict):
            self.trusts_teacher = False
            tried = self._tried(folds, self.max_leaves)
            verdict = choose_size(tried, self.search)
        if verdict.n_leaves == 1 and given is None and len(folds) < N_FOLDS:  # A weak signal needs all rows to show.
            self.trusts_teacher = True
            self.hold_out(N_FOLDS, trains_teacher)
            return
        self.verdict = verdict
        if verdict.is_enough:
            self.verdict = replace(verdict, n_leaves=self._fewest_leaves(folds, tried))

    def tree(self) -> Tree:
        teacher = self.teacher if self.trusts_teacher else None
        return self._tree(self.sample, self.source, teacher, self.verdict.n_leaves, THOROUGH, self.n_threads)

    def _losses(self, tried: Sequence[HeldOut], verdict: Verdict) -> np.ndarray:
        return tree_losses([fold.pruned(verdict.n_leaves, verdict.shrinkage) for fold in tried], self.search)

    def _is_misled(self, folds: Sequence[Fold], tried: Sequence[HeldOut], verdict: Verdict) -> bool:
        """Boosting is greedy too, and can miss columns that matter only together. Its pupils then beat it, or a tree
        without it beats them."""
        of_boosters = booster_losses(tried, self.search)
        if of_boosters is not None and is_better(self._losses(tried, verdict), of_boosters, UNTAUGHT_MARGIN):
            return True
        untaught = self._held_out(folds[0], None, min(self.max_leaves, UNTAUGHT_LEAVES))
        return is_better(tree_losses([untaught], self.search), self._losses(tried[:1], verdict), UNTAUGHT_MARGIN)

    def _fewest_leaves(self, folds: Sequence[Fold], tried: Sequence[HeldOut]) -> int:
        """A search with leaves to spare takes detours that no pruning undoes. So bisect, with a search at each size."""
        too_few = 1
        enough = self.verdict.n_leaves
        standard = self._losses(tried, self.verdict)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if is_better(standard, self._losses(self._tried(folds, middle), self.verdict), FEWER_MARGIN):
                too_few = middle
            else:
                enough = middle
        return enough

    def _tried(self, folds: Sequence[Fold], n_leaves: int) -> list[HeldOut]:
        def try_fold(number: int) -> HeldOut:
            teacher = self.teacher.of_fold(number) if self.teacher and self.trusts_teacher else None
            return self._held_out(folds[number], teacher, n_leaves)

        return run_tasks(try_fold, range(len(folds)), self.n_threads)

    def _held_out(self, fold: Fold, teacher: Teacher | None, n_leaves: int) -> HeldOut:
        grown, held = (self.sample.take(rows) for rows in fold)
        tree = self._tree(grown, grown, teacher, n_leaves, QUICK, 1)
        answers = teacher.answers(held.features, 1) if teacher and self.groups is None else None
        return HeldOut(tree, held.features, held.target, answers)

    def _folds(self, given: Sequence[Fold] | int | None) -> list[Fold]:
        """In the sample's rows."""
        if given is not None and not isinstance(given, int):
            folds = [[np.flatnonzero(np.isin(self.sampled, rows)) for rows in fold] for fold in given]
            filled = [(grown, held) for grown, held in folds if len(grown) and len(held)]
            if not filled:
                raise ValueError(f"No fold of cv has both its sides in a sample of {SAMPLE_ROWS:,} rows. Enlarge them.")
            return filled
        n_rows = self.sample.n_rows
        n_parts = min(given or N_FOLDS, n_rows)
        n_events = event_share(replace(self.sample.target, weights=None)) * n_rows
        held_share = 1.0 if given else min(max(HELD_ROWS / n_rows, HELD_EVENTS / n_events), 1.0)
        n_used = math.ceil(held_share * n_parts)
        part = np.empty(n_rows, np.int64)
        part[np.argsort(strata_of(self.sample.target), kind="stable")] = np.arange(n_rows) % n_parts
        return [(np.flatnonzero(part != held), np.flatnonzero(part == held)) for held in range(n_used)]

    def _tree(
        self, sample: Source, whole: Source, teacher: Teacher | None, n_leaves: int, plan: Plan, n_threads: int
    ) -> Tree:
        """The structure comes from `sample`, and the exact cuts and the statistics from `whole`."""
        limits = replace(self.limits, max_leaf_nodes=n_leaves)
        if teacher:  # The booster has priced the levels already.
            limits = replace(limits, level_penalty=TAUGHT_PENALTY * limits.level_penalty)
        lesson = BinnedLesson(self._lesson(sample, teacher, plan, n_threads), self.order, limits)
        sketch = SketchSearch(lesson.scanner, n_leaves, limits.max_depth, plan.effort).run()
        min_leaf = max(1, int(limits.min_samples_leaf / whole.counts.max()))
        placer = Placer(whole.features, self._labels(whole, teacher, n_threads), whole.weights, min_leaf)
        return described(*placer.place(sketch, lesson), whole.target, whole.answers if whole.shows_answers else None)

    def _lesson(self, sample: Source, teacher: Teacher | None, plan: Plan, n_threads: int) -> Lesson:
        if sample.n_rows > plan.most_rows:
            sample = sample.take(*thinned(strata_of(sample.target), plan.most_rows))
        lesson = Lesson(sample.features, self._labels(sample, teacher, n_threads), sample.weights, sample.counts)
        random = np.random.default_rng(self.seed)
        added_weight = 2 * self.verdict.noise * SYNTHETIC_WEIGHT
        n_wanted = min(plan.least_rows, MOST_VALUES // len(self.order)) - sample.n_rows
        n_added = min(n_wanted, MOST_COPIES * sample.n_rows, int(added_weight / LEAST_WEIGHT))
        if teacher and n_added > 0:
            features, weights = synthetic_rows(sample.features, self.order, sample.weights, n_added, random)
            lesson = Lesson(
                stacked(lesson.features, features),
                np.concatenate([lesson.labels, _brief(teacher.answers(features, n_threads))]),
                np.append(lesson.weights, weights * min(1, added_weight / n_added)),
                np.append(lesson.counts, np.zeros(n_added)),
            )
        rows = random.permutation(len(lesson.labels))  # So that the first rows of any node are a fair sample of it.
        labels = _principal_components(lesson.labels[rows])
        return Lesson(rows_of(lesson.features, rows), labels, lesson.weights[rows], lesson.counts[rows])

    def _labels(self, source: Source, teacher: Teacher | None, n_threads: int) -> np.ndarray:
        """What the splits are to fit. With more rows in a leaf, or less noise, its targets need less evening out."""
        if source.answers is not None:
            return _brief(source.answers)
        target = grouped(source.target, self.groups)
        own = target.values[:, None] if target.classes is None else np.eye(len(target.classes))[target.values]
        if teacher is None:
            return _brief(own)
        own_share = self.source.n_rows / (self.source.n_rows + 2 * self.verdict.noise * EVEN_ROWS * self.max_leaves)
        return _brief(own_share * own + (1 - own_share) * teacher.answers(source.features, n_threads))


def _brief(labels: np.ndarray) -> np.ndarray:
    """Of two classes, the second's probability says all."""
    return labels[:, 1:] if labels.shape[1] == 2 else labels


def _principal_components(labels: np.ndarray) -> np.ndarray:
    """Probabilities in one dimension fewer, the widest first. Distances, and so squared errors, stay the same."""
    if labels.shape[1] == 1:
        return labels
    axes = np.linalg.eigh(np.cov(labels.T, ddof=0))[1]
    return labels @ axes[:, :0:-1][:, :MOST_CLASSES]
