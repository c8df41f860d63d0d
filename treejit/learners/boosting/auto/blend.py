"""Chooses how much of each candidate to take, and joins the members into one ensemble."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.table import BinnedTable
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

STAGES = 32  # The members take this many turns in the joined ensemble.
ROUNDING = 1e-9
PLAUSIBLE_ERRORS = 3.0  # Standard errors.


class HeldOut:
    """The rows that the trials validated on, fold after fold."""

    def __init__(self, rows: RowLoss, loss: Loss, groups: np.ndarray | None = None, has_counts: bool = False) -> None:
        n_rows = len(rows.targets)
        self.rows = rows
        self.loss = loss
        self.groups = groups
        self.weights = rows.weights if len(rows.weights) else np.ones(n_rows)
        # By row: the observations that it stands for.
        self.counts = np.maximum(self.weights, 1) if has_counts else np.ones(n_rows)
        self.initial = rows.scores.reshape(-1, n_rows).copy()

    @classmethod
    def of(cls, table: BinnedTable, folds: list[np.ndarray], loss: Loss, start: Start) -> "HeldOut":
        rows = np.concatenate([np.flatnonzero(held) for held in folds])
        is_grouped = table.groups is not None and not table.has_validation
        groups = np.unique(np.asarray(table.groups)[rows], return_inverse=True)[1] if is_grouped else None
        return cls(table.row_loss(loss, start, rows), loss, groups, table.validation_has_counts)

    def losses(self, scores: np.ndarray) -> np.ndarray:
        self.rows.scores[:] = scores.ravel()
        return self.loss.row_losses(self.rows)

    def mean_loss(self, scores: np.ndarray) -> float:
        return float(np.average(self.losses(scores), weights=self.weights))

    def evidence(self, scores: np.ndarray, optimism: float) -> float:
        """By how many standard errors these scores beat the constant. `optimism` is taken off the summed gain."""
        gains = (self.losses(self.initial) - self.losses(scores)) * self.weights
        return float(gains.sum() - optimism) / max(self._error_of_sum(gains), 1e-300)

    def plausible_shifts(self, scores: np.ndarray) -> tuple[float, float]:
        """An interval for the best constant to add to the scores of one output, by a step of Newton's."""
        self.losses(scores)
        slopes = self.rows.gradients * self.weights
        curvature = max(float(self.rows.hessians @ self.weights), 1e-300)
        best = -float(slopes.sum()) / curvature
        margin = PLAUSIBLE_ERRORS * self._error_of_sum(slopes) / curvature
        return best - margin, best + margin

    def _error_of_sum(self, figures: np.ndarray) -> float:
        counts = self.counts
        if self.groups is not None:  # A group's rows rise or fall together.
            figures = np.bincount(self.groups, figures)
            counts = np.ones(len(figures))
        return float(np.sqrt(counts @ (figures / counts - figures.sum() / counts.sum()) ** 2))

    def agreement(self, scores: np.ndarray) -> float:
        """In standard errors: the rank correlation of the rows' steps from the constant with the steps they call for.

        Where a few rows make most of the loss, `evidence` stays near 1 however right the scores are. This does not."""
        self.losses(self.initial)
        wanted = _centred_ranks(-self.rows.gradients.reshape(self.initial.shape))
        taken = _centred_ranks(scores - self.initial)
        correlation = np.sum(wanted * taken) / max(np.sqrt(np.sum(wanted**2) * np.sum(taken**2)), 1e-300)
        n_independent = len(self.weights) if self.groups is None else self.groups.max() + 1
        return float(correlation * np.sqrt(n_independent))


def steepest_trend(table: BinnedTable, loss: Loss, start: Start) -> float:
    """In standard errors: the largest rank correlation of one column with the steps that the rows call for.

    It needs no trial, and a few huge targets can stop every trial at its start."""
    if table.offset is not None:  # The steps follow the offset, and any column like it, even on noise.
        return 0.0
    n_rows = table.features.n_rows
    rows = table.row_loss(loss, start, slice(n_rows))
    loss.row_losses(rows)
    wanted = _centred_ranks(-rows.gradients.reshape(-1, n_rows))
    wanted /= np.maximum(np.linalg.norm(wanted, axis=1, keepdims=True), 1e-300)
    steepest = 0.0
    for codes in table.codes[:, :n_rows]:  # Bins are quantiles, and so stand for ranks.
        centred = codes - codes.mean()
        steepest = max(steepest, np.abs(wanted @ centred).max() / max(np.linalg.norm(centred), 1e-300))
    n_independent = n_rows if table.groups is None else table.groups.max() + 1
    return float(steepest * np.sqrt(n_independent))


def _centred_ranks(figures: np.ndarray) -> np.ndarray:
    """Within each output. Rounding keeps the last digits of a sum from breaking a tie."""
    scaled = figures / (np.abs(figures).max() or 1.0)
    return pd.DataFrame(scaled.T.round(11)).rank().to_numpy().T - (figures.shape[1] + 1) / 2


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
    parts = []
    for stage in range(STAGES):
        for member, share in zip(members, shares, strict=True):
            n_rounds = len(member) // n_outputs
            start, stop = (n_outputs * math.ceil(n_rounds * end / STAGES) for end in (stage, stage + 1))
            if start < stop:
                nodes = member.trees(start, stop)
                parts.append(replace(nodes, value=nodes.value * share, gain=nodes.gain * share))
    return replace(members[0], **_nodes_of(Ensemble.of(parts, members[0].base).nodes))


def _nodes_of(nodes: Tree) -> dict[str, Any]:
    return {"nodes": nodes, "starts": np.append(nodes.roots, nodes.node_count)}


def constant(ensemble: Ensemble) -> Ensemble:
    """One round of bare roots that add nothing to the base."""
    nodes = ensemble.nodes
    roots = nodes.roots[: len(ensemble.base)]
    nodes = nodes.relinked(nodes.first_child, np.zeros_like(nodes.n_children), np.arange(nodes.node_count), roots)
    return replace(ensemble, **_nodes_of(replace(nodes, value=np.zeros_like(nodes.value))))
