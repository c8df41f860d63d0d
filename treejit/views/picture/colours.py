"""The palette. Data has the same colours in both themes, and they stay apart under the common colour blindnesses."""

from dataclasses import dataclass

import numpy as np

from treejit.tree.flat import Tree

PAPER, CARD, INK, MUTED, EDGE, TRACK = "#ffffff", "#fefefe", "#1c2430", "#5c6675", "#d3d8e0", "#e9ecf1"
IN_THE_DARK = {PAPER: "#14171c", CARD: "#1e232b", INK: "#eef1f5", MUTED: "#a3adbb", EDGE: "#3b4350", TRACK: "#313843"}

GREY = "#a4abb6"
# From low to high, through grey at the figure of all rows.
SCALE = ("#1f6fd0", "#3b82d6", "#5b94d6", "#80a2ca", GREY, "#d0a583", "#e6934f", "#e97a26", "#e05a0c")
MIDDLE = len(SCALE) // 2
# The first seven follow Okabe and Ito's palette. Past them colour alone is not enough, so every leaf names its class.
CLASSES = ("#2b7bd0", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9cb3a", "#8a4fb8", "#8c6d3f", "#b0305c")
TAIL = 0.005  # Of the weight. The leaves in it do not stretch the scale.


@dataclass(frozen=True)
class Scale:
    """One number for each node: the share of the class `event` or, without one, the mean."""

    event: int | None
    low: float
    middle: float
    high: float

    @classmethod
    def of(cls, tree: Tree, event: int | None) -> "Scale":
        figures, is_leaf = tree.observed[:, event or 0], tree.n_children == 0
        order = np.argsort(figures[is_leaf])
        passed = tree.weight[is_leaf][order].cumsum()
        low, high = figures[is_leaf][order[passed.searchsorted([TAIL * passed[-1], (1 - TAIL) * passed[-1]])]]
        # A rare event or a long tail can lie wholly in the leaves that were left out.
        middle = figures[0]
        low, high = low if low < middle else figures.min(), high if high > middle else figures.max()
        return cls(event, float(low), float(middle), float(high))

    def colour(self, figure: float) -> str:
        reach = self.high - self.middle if figure > self.middle else self.middle - self.low
        steps = MIDDLE * (figure - self.middle) / reach if reach > 0 else 0
        return SCALE[MIDDLE + round(max(-MIDDLE, min(MIDDLE, steps)))]

    def length(self, figure: float) -> float:
        """Of a bar, from 0 to 1. Bars start at zero, and a common event's run to 100%."""
        low, high = min(self.low, 0), 1 if self.event is not None and self.high > 0.5 else max(self.high, 0)
        return max(0, min(1, (figure - low) / (high - low))) if high > low else 0


@dataclass(frozen=True)
class Groups:
    """The classes as they are stacked in bars. Those without a colour of their own are one last group."""

    of_class: np.ndarray
    colours: tuple[str, ...]

    @classmethod
    def of(cls, shares: np.ndarray, event: int | None) -> "Groups":
        if event is not None:
            return cls((np.arange(len(shares)) != event).astype(int), (SCALE[-2], SCALE[2]))
        coloured = np.sort(np.argsort(-shares, kind="stable")[: len(CLASSES)])
        of_class = np.full(len(shares), len(coloured))
        of_class[coloured] = np.arange(len(coloured))
        return cls(of_class, (*CLASSES[: len(coloured)], GREY))

    @property
    def coloured(self) -> list[int]:
        """The classes that have a colour of their own."""
        return [code for code, group in enumerate(self.of_class) if self.colours[group] != GREY]

    def colour(self, code: int) -> str:
        return self.colours[self.of_class[code]]
