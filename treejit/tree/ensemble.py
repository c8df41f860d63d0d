"""Many trees in one set of flat arrays, and how their values combine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treejit.tree.flat import LEVEL_FIELDS, Tree
from treejit.tree.joining import Joiner


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The raw prediction is `base + scale * (sum of the leaves' values)`, and `link` makes it the result.

    Trees whose `value` has one column where `base` has several take turns: tree i adds to output i % len(base).
    """

    nodes: Tree  # The trees' arrays end to end.
    starts: np.ndarray  # Each tree's root, and then the number of nodes.
    base: np.ndarray
    scale: float
    link: str  # "identity", "exp", "logistic", "softmax" or "sorted".
    offset: int | None = None  # A feature that is added to the raw prediction as it is. No tree splits on it.
    quantiles: tuple[float, ...] = ()  # By output, if the link is "sorted".

    @classmethod
    def of(cls, trees: Sequence[Tree], base: np.ndarray, scale: float = 1.0, link: str = "identity") -> "Ensemble":
        nodes = trees[0]
        if len(trees) > 1:
            joiner = Joiner(len(trees))
            for place, tree in enumerate(trees):
                joiner.add(place, tree)
            nodes = joiner.finish()
        return cls(nodes, np.append(nodes.roots, nodes.node_count), base, scale, link)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Tree]:
        return map(self.tree, range(len(self)))

    @property
    def features_read(self) -> list[int]:
        """The features that the trees use, and then the offset."""
        return self.nodes.features_used.tolist() + ([] if self.offset is None else [self.offset])

    def tree(self, index: int) -> Tree:
        return self.trees(index, index + 1)

    def trees(self, start: int, stop: int) -> Tree:
        """A range of the trees, end to end."""
        nodes = slice(self.starts[start], self.starts[stop])
        levels = slice(self.nodes.level_start[nodes.start], self.nodes.level_start[nodes.stop])
        return Tree(**{name: a[levels if name in LEVEL_FIELDS else nodes] for name, a in self.nodes.arrays().items()})

    def result(self, raw: np.ndarray) -> np.ndarray:
        """(rows, outputs) raw predictions as probabilities or means. A logistic one gives both classes."""
        return linked(raw, self.link)

    def numbers(self, raw: np.ndarray) -> np.ndarray:
        """A regressor's predictions: one for each row, or a column for each quantile."""
        return self.result(raw) if self.quantiles else self.result(raw)[:, 0]


def linked(raw: np.ndarray, link: str) -> np.ndarray:
    if link == "logistic":
        odds, both = np.exp(raw[:, 0].clip(-700, 700)), np.empty((len(raw), 2))
        both[:, 0], both[:, 1] = 1 / (1 + odds), odds / (1 + odds)
        return both
    if link == "softmax":
        # NumPy's max and sum are slow along a short last axis.
        odds = np.exp(raw - np.ascontiguousarray(raw.T).max(axis=0)[:, None])
        return odds / np.einsum("ij->i", odds)[:, None]
    if link == "sorted":
        return np.sort(raw, axis=1)
    return np.exp(raw) if link == "exp" else raw
