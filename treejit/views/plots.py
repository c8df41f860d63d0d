"""matplotlib plots of a fitted model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit.extras import import_extra
from treejit.views.picture.marks import told_apart

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"  # From Okabe and Ito's colour-blind-safe set.
LABEL_ROOM = 240  # About 40 characters.
WIDE_RANGE = 30  # Leaves, beyond which the axis is logarithmic.


def axes_or_new(ax: Any, height: float) -> Any:
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def label_rows(ax: Any, texts: Iterable[str]) -> None:
    texts = list(texts)
    short = told_apart(texts, LABEL_ROOM)
    labels = [short[text] for text in texts]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)  # Text between two dollar signs is no formula.


def plot_pruning(table: pd.DataFrame, n_leaves: int, loss: str, ax: Any) -> Any:
    ax, leaves, error = axes_or_new(ax, 3.8), table["leaves"], table["cv_error"]
    marker = "o" if len(table) <= WIDE_RANGE else None
    ax.plot(leaves, table["train_error"], color=BLUE, marker=marker, markersize=3, label="training")
    if error.notna().any():
        ax.plot(leaves, error, color=ORANGE, marker=marker, markersize=3, label="cross-validated, ± 1 standard error")
        ax.fill_between(leaves, error - table["cv_se"], error + table["cv_se"], color=ORANGE, alpha=0.2, linewidth=0)
    ax.axvline(
        n_leaves, color=GREY, linestyle="--", label=f"this tree: {n_leaves:,} {'leaves' if n_leaves > 1 else 'leaf'}"
    )
    if leaves.max() > WIDE_RANGE:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="leaves", ylabel=loss)
    ax.legend(edgecolor="none", framealpha=1)
    return ax


def plot_importances(names: Sequence[str], importances: np.ndarray, most: int | None, ax: Any) -> Any:
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)][:most]
    ax = axes_or_new(ax, 1 + 0.28 * max(len(order), 2))
    ax.bar_label(ax.barh(range(len(order)), importances[order], color=BLUE), fmt="{:.1%}", padding=3)
    label_rows(ax, (names[i] for i in order))
    ax.yaxis.set_inverted(True)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.margins(x=0.12)
    ax.set_xlabel("share of the importance of all columns")
    return ax
