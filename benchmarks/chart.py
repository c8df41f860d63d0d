"""Draws the chart at the head of docs/benchmarks.md, from that page's own tables.

python -m benchmarks.chart
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
# Each bar's label, the section of the page, and how the row starts.
BARS = [
    ("Fit a tree of depth 8, 1M rows", "cart", "depth 8, dense 1M, 2 classes"),
    ("Fit a tree of depth 8, flights", "cart", "depth 8, flights"),
    ("Fit a whole tree, 5,000 rows", "cart", "full depth, dense 5,000"),
    ("Fit C4.5, 100k rows", "cart", "C4.5"),
    ("Fit a forest, 200k rows", "forests", "fit, 50 trees, dense 200,000"),
    ("Fit a forest, flights", "forests", "fit, 50 trees, flights"),
    ("Fit 100 boosted trees, 1M rows", "boosting", "fit, 100 trees of depth 6, dense 1,000,000"),
    ("Fit 100 boosted trees, flights", "boosting", "fit, 100 trees of depth 6, flights"),
    ("Bin by WOE, 200k rows", "woe", "dense 200k"),
    ("Predict with a tree, 500k rows", "prediction", "depth 8, 500k rows"),
    ("Predict with a forest, 500k rows", "forests", "predict 500,000"),
    ("Predict with boosting, 500k rows", "boosting", "predict 500,000"),
    ("SHAP values, 10,000 rows", "shap", "100 trees of depth 6, 10,000"),
]
COLOUR = "#2b6cb0"


def fastest_peer(page, section, work):
    """Its name and ratio, from the first such row after the heading that names the section."""
    after = page[re.search(rf"^#+ .*`{section}`", page, re.MULTILINE).end() :]
    found = re.search(rf"^\| {re.escape(work)}[^|]*\|[^|]*\| ([^|]*?) ([\d.]+)\N{{MULTIPLICATION SIGN}}", after, re.M)
    return found[1], float(found[2])


def main():
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    peers = [fastest_peer(page, section, work) for _, section, work in BARS]
    ratios = [ratio for _, ratio in peers]
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "treejit", "font.size": 10}
    figure, axes = plt.subplots(figsize=(8.5, 4.6), layout="constrained")
    bars = axes.barh([label for label, *_ in BARS], [ratio - 1 for ratio in ratios], left=1, color=COLOUR, height=0.65)
    axes.bar_label(bars, [f"{ratio:.2g}\N{MULTIPLICATION SIGN} {name}" for name, ratio in peers], padding=4)
    axes.set(xscale="log", xlim=(1, 4 * max(ratios)), xlabel="times as fast as the fastest peer")
    ticks = [1, 3, 10, 30, 100]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images/speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
