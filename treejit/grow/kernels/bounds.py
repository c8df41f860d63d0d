"""The growers' rule for monotonic bounds, for code that builds or edits a tree in Python."""

from treejit.grow.kernels.records import LEFT_BRANCH, RIGHT_BRANCH
from treejit.primitives.splitting import child_bounds, midpoint
from treejit.runtime import Floats, Ints, entry


@entry
def narrow_bounds(directions: Ints, values: Floats, lower: Floats, upper: Floats) -> None:
    """`directions` has the constraint of each two-way split. The others have a pair for each split, left side first:
    the sides' values, and their bounds, which start as the split's own."""
    for split in range(len(directions)):
        left = 2 * split + LEFT_BRANCH
        right = 2 * split + RIGHT_BRANCH
        middle = midpoint(values[left], values[right], lower[left], upper[left])
        for branch in (LEFT_BRANCH, RIGHT_BRANCH):
            side = 2 * split + branch
            lower[side], upper[side] = child_bounds(directions[split], branch, middle, lower[side], upper[side])
