"""The candidates of an automatic fit. They differ in ways that make their errors differ, so that a blend gains.

Their learning rates are those of the trials, which are quick. The final members take smaller steps.
"""

import math
from dataclasses import replace

from treejit.learners.boosting.settings import Recipe

_TRIAL = Recipe(l2=3.0, subsample=0.8, level_penalty=0.2, patience=25, validation_share=0.2, min_leaf=8, n_leaves=64)

# The first is the best alone. A greater effort goes further down the list.
RECIPES = (
    # Symmetric trees share their splits, which steadies them.
    replace(_TRIAL, policy="symmetric", learning_rate=0.12, column_share=0.45),
    # All columns, for an interaction among noise; coarse bins, for smooth effects.
    replace(_TRIAL, policy="symmetric", depth=7, learning_rate=0.15, subsample=0.7, max_bins=32),
    # Shallow, for noisy or additive targets.
    replace(_TRIAL, policy="symmetric", depth=4, learning_rate=0.2, column_share=0.6, l2=6.0, level_penalty=0.5),
    # Deep and local, for targets with fine detail.
    replace(_TRIAL, policy="leafwise", depth=9, column_share=0.4, min_leaf=3, l2=1.0, max_bins=64, level_penalty=0.0),
    replace(_TRIAL, column_share=0.3, level_penalty=0.5),
    replace(_TRIAL, policy="symmetric", depth=8, column_share=0.6, subsample=0.6),
    replace(_TRIAL, policy="symmetric", depth=2, n_leaves=4, learning_rate=0.25, column_share=0.3, subsample=0.5),
    replace(_TRIAL, policy="leafwise", depth=10, n_leaves=255, column_share=0.7, min_leaf=2, l2=0.5),
    replace(_TRIAL, depth=4, n_leaves=16, column_share=0.15, l2=15.0, level_penalty=1.0),
    replace(_TRIAL, policy="symmetric", depth=5, column_share=0.2, max_bins=16, l2=1.0),
)
USUAL_COUNT = 5

# On a large table there are rows enough for deep trees and long steps.
LARGE_RECIPES = (
    replace(_TRIAL, policy="symmetric", depth=7, learning_rate=0.25, column_share=0.7, subsample=1.0),
    replace(_TRIAL, policy="leafwise", depth=9, n_leaves=128, learning_rate=0.15, min_leaf=20, subsample=1.0),
    *RECIPES[2:],
)
USUAL_LARGE_COUNT = 2


def recipes_for(effort: float, is_large: bool) -> tuple[Recipe, ...]:
    recipes, usual_count = (LARGE_RECIPES, USUAL_LARGE_COUNT) if is_large else (RECIPES, USUAL_COUNT)
    return recipes[: max(1, math.ceil(effort * usual_count))]
