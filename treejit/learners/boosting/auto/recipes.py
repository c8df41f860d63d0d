"""The candidates of an automatic fit. They differ in ways that make their errors differ, so that a blend gains.

Their learning rates are those of the trials, which are quick. The final members take smaller steps.
"""

from dataclasses import replace

from treejit.learners.boosting.settings import Recipe

_TRIAL = Recipe(
    n_leaves=64, min_leaf=8, l2=3.0, subsample=0.8, level_penalty=0.2, guidance=0.5, patience=25, validation_share=0.2
)
_SYMMETRIC = replace(_TRIAL, policy="symmetric", jitter=0.7)
_LEAFWISE = replace(_TRIAL, policy="leafwise", depth=9)

# The first is the best alone. A greater effort goes further down the list.
RECIPES = (
    # Symmetric trees share their splits, which steadies them.
    replace(_SYMMETRIC, learning_rate=0.12, column_share=0.45, l2=2.0, subsample=0.85),
    # All columns, for an interaction among noise; coarse bins, for smooth effects.
    replace(_SYMMETRIC, depth=7, learning_rate=0.15, subsample=0.7, max_bins=32),
    # Shallow, for noisy or additive targets.
    replace(_SYMMETRIC, depth=4, learning_rate=0.2, column_share=0.6, l2=6.0, level_penalty=0.5, guidance=0.0),
    # Deep and local, for targets with fine detail.
    replace(_LEAFWISE, learning_rate=0.08, column_share=0.35, min_leaf=3, l2=1.0, level_penalty=0.0),
    replace(_TRIAL, column_share=0.3, level_penalty=0.5, guidance=0.0),
    replace(_SYMMETRIC, depth=8, column_share=0.6, subsample=0.6),
    replace(_SYMMETRIC, depth=2, n_leaves=4, learning_rate=0.25, column_share=0.3, subsample=0.5),
    replace(_LEAFWISE, depth=10, n_leaves=255, column_share=0.7, min_leaf=2, l2=0.5, max_bins=64),
    replace(_TRIAL, depth=4, n_leaves=16, column_share=0.15, l2=15.0, level_penalty=1.0),
    replace(_SYMMETRIC, depth=5, column_share=0.2, max_bins=16, l2=1.0),
)

# A large table has rows enough for long steps, and gains little from sampling them or from jitter.
LARGE_RECIPES = (
    replace(_SYMMETRIC, learning_rate=0.14, subsample=1.0, jitter=0.0, patience=40),
    replace(_LEAFWISE, n_leaves=128, learning_rate=0.12, min_leaf=20, subsample=1.0, guidance=0.0),
    *RECIPES[2:],
)
