"""Draws a tree's rows again, without growing it."""

from treejit.learners.forest.kernels.grower import Urn
from treejit.primitives.random import scramble
from treejit.runtime import Floats, Ints, entry


@entry
def count_draws(urn: Urn, seed: int, counts: Floats, scratch: Ints) -> None:
    """Add to `counts`, by row, how often `start_tree` draws it with this seed."""
    urn.draw(scramble(seed), counts, scratch)
    urn.rest_heavy_rows(scramble(seed), counts)
