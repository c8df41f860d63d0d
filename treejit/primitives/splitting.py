"""Two rules that every grower applies to a split: monotonic constraints, and the price of many levels."""

from treejit.runtime import inline
from treejit.runtime.intrinsics import greater, lesser


@inline
def midpoint(left: float, right: float, lower: float, upper: float) -> float:
    """The value that parts the two sides of a constrained split, within the bounds of the node."""
    return lesser(greater(left / 2 + right / 2, lower), upper)


@inline
def child_bounds(direction: int, branch: int, middle: float, lower: float, upper: float) -> tuple[float, float]:
    """What the values below one branch must lie between. `direction` is the constraint on the split's column."""
    if direction == 0:
        return lower, upper
    if (branch == 0) == (direction > 0):
        return lower, middle
    return middle, upper


@inline
def level_price(penalty: float, noise: float, n_levels: int) -> float:
    """What a split on levels must earn to rank with a cut. `noise` is the gain expected of one random split."""
    return penalty * noise * greater(n_levels - 2, 0)
