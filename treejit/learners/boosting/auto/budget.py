"""How many candidates, folds and rounds a table gets for an effort."""

import math
from dataclasses import dataclass, replace

import numpy as np

from treejit.learners.boosting.auto.race import Trial
from treejit.learners.boosting.auto.recipes import LARGE_RECIPES, RECIPES
from treejit.learners.boosting.settings import PLAIN_ROUNDS, Choices, Recipe, Settings

FEWEST_TO_VALIDATE = 20  # Rows. Fewer get a plain booster.
LARGE_TABLE = 100_000  # Rows. From here, the held-out ones are too few a part to be worth a refit.
HELD_ROWS_WANTED = 1_000  # A small table has more folds, to come near this.
HELD_ROWS_ENOUGH = 40_000
ROWS_FOR_A_SYMMETRIC_TREE = 640_000  # With 10,000 for each leaf, more hardly change its splits or its steps.
LEAST_SUBSAMPLE = 0.5  # For the sake of rare events.
MOST_FOLDS = 10
MANY_OUTPUTS = 20  # Each output has trees of its own, so more of them get fewer candidates.
MOST_TREES = 30_000  # Of one trial.

# For an effort of 1.
CANDIDATES = 5
FEW_CANDIDATES = 2
SLOTS = 6
QUICK_TRIAL_ROUNDS = 512
TRIAL_ROUNDS = 3_000  # Where the steps cannot be lengthened.
REFIT_ROUNDS = 1_800  # Of all members together, unless their trials took more. It bounds the time to predict.

UNSYMMETRIC_COST = 2  # Predicting with such a tree takes about as long as with this many symmetric ones.
MOST_SLOWDOWN = 4  # Of a member's steps against its trial's. Smaller ones gain next to nothing.
FURTHER = 1.5  # More rows, smaller steps and a blend all bear going further than the trial did.


@dataclass(frozen=True)
class Budget:
    choices: Choices
    n_rows: int
    n_outputs: int
    effort: float

    @property
    def is_large(self) -> bool:
        return self.n_rows >= LARGE_TABLE

    @property
    def refit_rounds(self) -> int:
        """0 if the trials' boosters are the members."""
        if self.is_large:
            return 0
        return math.ceil(self.effort * REFIT_ROUNDS / max(1, self.n_outputs / 2))

    @property
    def quickens(self) -> bool:
        """Whether a trial that goes on for long may lengthen its steps. It then only measures how far to go."""
        return self.refit_rounds > 0 and "learning_rate" not in self.choices.given

    @property
    def n_slots(self) -> int:
        return math.ceil(SLOTS * max(self.effort, 1))

    @property
    def most_folds(self) -> int:
        return MOST_FOLDS if self.refit_rounds else 1

    def count_folds(self, candidate: Settings) -> int:
        return max(1, round(self.effort * HELD_ROWS_WANTED / (candidate.validation_share * self.n_rows)))

    def candidates(self) -> list[Settings]:
        """Those that the user's choices make equal are tried once."""
        usual = FEW_CANDIDATES if self.is_large or self.n_outputs > MANY_OUTPUTS else CANDIDATES
        recipes = (LARGE_RECIPES if self.is_large else RECIPES)[: max(1, math.ceil(self.effort * usual))]
        candidates: list[Settings] = []
        for recipe in recipes:
            settings = self._candidate(recipe)
            settings = replace(settings, covers_all=self.is_large)
            if settings not in candidates:
                candidates.append(settings)
        return candidates

    def _candidate(self, recipe: Recipe) -> Settings:
        recipe = replace(
            recipe,
            min_leaf=min(recipe.min_leaf or 1, max(1, self.n_rows // 50)),
            validation_share=min(recipe.validation_share, max(HELD_ROWS_ENOUGH / self.n_rows, 0.02)),
        )
        if recipe.policy == "symmetric" and self.effort > 0:
            enough = max(ROWS_FOR_A_SYMMETRIC_TREE / self.n_rows, LEAST_SUBSAMPLE)
            recipe = replace(recipe, subsample=min(recipe.subsample, enough))
        n_rounds = (QUICK_TRIAL_ROUNDS if self.quickens else TRIAL_ROUNDS) * max(self.effort, 1)
        return self.choices.settings(recipe, min(round(n_rounds), max(PLAIN_ROUNDS, MOST_TREES // self.n_outputs)))

    def without_validation(self) -> Settings:
        return replace(self.choices.settings(Recipe(), PLAIN_ROUNDS), patience=0, validation_share=0.0)

    def lone_booster(self) -> Settings:
        """For a fit that can run no race."""
        if self.n_rows < FEWEST_TO_VALIDATE:
            return self.without_validation()
        first = replace(self, effort=0).candidates()[0]
        return replace(first, level_penalty=Recipe.level_penalty, jitter=0.0, covers_all=False)

    def refit(self, trial: Trial, share: float) -> Settings:
        """The settings of a member that has this share of the blend."""
        settings = replace(trial.settings, patience=0, covers_all=True)
        fewest = FURTHER * trial.best_rounds
        if "learning_rate" in self.choices.given:
            return replace(settings, n_rounds=math.ceil(fewest))
        distance = FURTHER * trial.distance
        afforded = self.refit_rounds * share / (1 if settings.policy == "symmetric" else UNSYMMETRIC_COST)
        n_rounds = math.ceil(np.clip(afforded, fewest, MOST_SLOWDOWN * distance / settings.learning_rate) - 1e-6)
        return replace(settings, n_rounds=n_rounds, learning_rate=distance / n_rounds)
