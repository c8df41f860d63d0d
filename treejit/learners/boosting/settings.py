"""The settings of one booster, made from the user's choices and a recipe for the rest."""

from dataclasses import dataclass, field, fields
from typing import Any

from treejit.learners.boosting.interactions import Interactions
from treejit.learners.boosting.kernels import records
from treejit.learners.boosting.losses.base import Loss

POLICIES = {"depthwise": records.DEPTHWISE, "leafwise": records.LEAFWISE, "symmetric": records.SYMMETRIC}
PLAIN_ROUNDS = 100  # Where no rows can be held out to choose them.
DEEPEST_SYMMETRIC = 12  # Such a tree has 2**depth leaves, whatever the data.


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What a recipe hands to the settings as it is. The defaults are those of a plain booster."""

    policy: str = "depthwise"
    learning_rate: float = 0.1
    min_leaf: int | None = None  # None to go by the table's size.
    l2: float = 5.0
    subsample: float = 1.0
    max_bins: int = 255
    level_penalty: float = 0.8
    jitter: float = 0.0  # See `Scanner.jitter_gains`.
    guidance: float = 0.0  # See `RowLoss`.
    patience: int = 10  # 0 for no early stopping.
    validation_share: float = 0.1  # Of the rows, to hold out when no set is given.


@dataclass(frozen=True, kw_only=True)
class Recipe(Tuning):
    """Values for whatever the user leaves alone."""

    depth: int = 6
    n_leaves: int = 31  # In place of `depth`, if growth is leafwise.
    column_share: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Settings(Tuning):
    loss: Loss
    n_rounds: int
    max_depth: int | None
    max_leaves: int | None
    max_features: int
    directions: tuple[int, ...]
    interactions: Interactions
    offset: int | None  # The feature that is added to the scores, and never split on.
    tolerance: float
    seed: int
    covers_all: bool = False  # A node weighs all training rows in it, and not just those that its tree drew.
    least_penalties: tuple[float, ...] = ()  # By feature: a floor under `level_penalty`.


@dataclass(frozen=True)
class Choices:
    """What the user asked for."""

    common: dict[str, Any]  # The fields of `Settings` that no recipe has.
    n_columns: int
    given: dict[str, Any] = field(default_factory=dict)  # Those of the others that the user did not leave alone.

    def settings(self, recipe: Recipe, n_rounds: int) -> Settings:
        policy = self._policy(recipe)
        max_depth, max_leaves = self._size(policy, recipe)
        values = {tuned.name: getattr(recipe, tuned.name) for tuned in fields(Tuning)}
        values["n_rounds"] = n_rounds
        values["max_features"] = max(1, round(recipe.column_share * self.n_columns))
        values |= self.common | self.given
        values |= {"policy": policy, "max_depth": max_depth, "max_leaves": max_leaves}
        return Settings(**values)

    def _policy(self, recipe: Recipe) -> str:
        if "policy" in self.given:
            return self.given["policy"]
        depth = self.given.get("max_depth", 1)
        suits_symmetric = depth is not None and depth <= 8 and not self.given.keys() & {"min_leaf", "max_leaves"}
        return "depthwise" if recipe.policy == "symmetric" and not suits_symmetric else recipe.policy

    def _size(self, policy: str, recipe: Recipe) -> tuple[int | None, int | None]:
        """The limits on depth and on leaves."""
        max_leaves = self.given.get("max_leaves")
        by_leaves = policy == "leafwise" or max_leaves is not None
        max_depth = self.given.get("max_depth", None if by_leaves else recipe.depth)
        if policy == "leafwise" and max_depth is None:
            return None, max_leaves or recipe.n_leaves
        if policy != "symmetric":
            return max_depth, max_leaves
        depths = [depth for depth in (max_depth, max_leaves and max_leaves.bit_length() - 1) if depth]
        if not depths or min(depths) > DEEPEST_SYMMETRIC:
            asked = self.given.get("max_depth", "auto")
            raise ValueError(f"Symmetric trees need a max_depth of {DEEPEST_SYMMETRIC} or less, not {asked!r}.")
        return min(depths), None
