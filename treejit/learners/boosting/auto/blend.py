"""Chooses how much of each candidate to take, and joins the members into one ensemble."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.setup import row_losses
from treejit.learners.boosting.table import BinnedTable
from treejit.tree.ensemble import Ensemble

ROUNDING = 1e-9
SURE_GAIN = 2.0  # Standard errors. Choosing the best round and candidate on noise alone seldom gains as much.


class HeldOut:
    """The rows that the trials validated on, fold after fold."""

    def __init__(self, table: BinnedTable, folds: list[np.ndarray], loss: Loss, start: Start) -> None:
        rows = np.concatenate([np.flatnonzero(held) for held in folds])
        self.rows = table.row_loss(loss, start, rows)
        self.loss = loss
        self.weights = self.rows.weights if len(self.rows.weights) else np.ones(len(rows))
        self.initial = self.rows.scores.reshape(-1, len(rows)).copy()

    def losses(self, scores: np.ndarray) -> np.ndarray:
        self.rows.scores[:] = scores.ravel()
        return row_losses(self.loss, self.rows)

    def mean_loss(self, scores: np.ndarray) -> float:
        return float(np.average(self.losses(scores), weights=self.weights))

    def shows_signal(self, scores: np.ndarray) -> bool:
        """Whether these scores beat the constant by more than chance would."""
        gains = (self.losses(self.initial) - self.losses(scores)) * self.weights
        return bool(gains.mean() * np.sqrt(len(gains)) > SURE_GAIN * gains.std())


def fill_slots(scores: Sequence[np.ndarray], held: HeldOut, n_slots: int) -> np.ndarray:
    """Each candidate's share. A slot goes to whichever lowers the loss of the mean score most, be it again."""
    counts = np.zeros(len(scores))
    total = np.zeros_like(scores[0])
    for slot in range(1, n_slots + 1):
        losses = np.array([held.mean_loss((total + own) / slot) for own in scores])
        best = int(np.argmax(losses <= losses.min() + ROUNDING * np.abs(losses).max()))
        counts[best] += 1
        total += scores[best]
    return counts / n_slots


def joined(members: Sequence[Ensemble], shares: Sequence[float]) -> Ensemble:
    """The weighted mean of boosters that share a base. Their rounds are interleaved, so that all members are equally
    far along at any stage."""
    n_outputs = len(members[0].base)
    parts = [
        replace(member.nodes, value=member.nodes.value * share, gain=member.nodes.gain * share)
        for member, share in zip(members, shares, strict=True)
    ]
    nodes = Ensemble.of(parts, members[0].base).nodes
    if len(members) > 1:
        stages = np.concatenate([(np.arange(len(member)) // n_outputs) / len(member) for member in members])
        roots = nodes.roots[np.argsort(stages, kind="stable")]
        nodes = nodes.relinked(nodes.first_child, nodes.n_children, np.arange(nodes.node_count), roots)
    return Ensemble.of([nodes], members[0].base, 1.0, members[0].link)


def constant(ensemble: Ensemble) -> Ensemble:
    """One round of bare roots that add nothing to the base."""
    nodes = ensemble.nodes
    roots = nodes.roots[: len(ensemble.base)]
    nodes = nodes.relinked(nodes.first_child, np.zeros_like(nodes.n_children), np.arange(nodes.node_count), roots)
    return Ensemble.of([replace(nodes, value=np.zeros_like(nodes.value))], ensemble.base, 1.0, ensemble.link)
