"""Prints treejit beside its peers, as Markdown tables. Run it with nothing else running.

python -m benchmarks [section ...]
"""

import argparse
import warnings

from benchmarks import attribution, dependence, ensembles, forest_options, options, risk, trees, wide
from benchmarks.harness import heading

SECTIONS = {
    "cart": trees.cart,
    "shapes": trees.shapes,
    "c45": trees.c45,
    "prediction": trees.prediction,
    "exploring": trees.exploring,
    "startup": trees.startup,
    "forests": ensembles.forests,
    "options": options.options,
    "sampling": forest_options.options,
    "quantiles": forest_options.quantiles,
    "sparse": forest_options.sparse_input,
    "boosting": ensembles.boosting,
    "shap": attribution.shap_values,
    "dependence": dependence.partial_dependence,
    "woe": risk.woe,
    "scorecard": risk.scorecard,
    "wide": wide.sweep,
    "growth": wide.growth,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.splitlines()[0])
parser.add_argument("sections", nargs="*", metavar="section", help=f"any of {', '.join(SECTIONS)}; all by default")
chosen = parser.parse_args().sections or list(SECTIONS)
if unknown := set(chosen) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(sorted(unknown))}")
warnings.simplefilter("ignore")
for section in chosen:
    print(f"\n### {section}\n")
    if SECTIONS[section].__module__ != wide.__name__:  # Those have columns of their own.
        heading()
    SECTIONS[section]()
