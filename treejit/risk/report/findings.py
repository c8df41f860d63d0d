"""What a validator should look at first, in sentences."""

from typing import Any

import pandas as pd

from treejit.risk.monitoring import SCORE

PSI_TO_WATCH = 0.1  # By custom.
SUSPECT_IV = 2.0  # Few honest columns come near it.
SIGNIFICANCE = 0.05


def findings(
    card: Any,
    summary: pd.DataFrame,
    measures: dict[str, pd.Series],
    calibration: dict[str, pd.DataFrame],
    stability: pd.DataFrame | None,
    reversed_columns: list[str],
) -> list[str]:
    """The limits of VIF and p-values are the card's own."""
    has_no_points = (summary["min_points"] == 0) & (summary["max_points"] == 0)
    lists = {
        "No points in any bin": [str(name) for name in summary.index[has_no_points]],
        f"VIF above {card.max_vif:g}": _over(summary["vif"], card.max_vif),
        f"p-value above {card.max_p_value:g}": _over(summary["p_value"], card.max_p_value),
        f"IV above {SUSPECT_IV:g}, so check that it is known before the outcome": _over(summary["iv"], SUSPECT_IV),
        "Bad test rows get more points than good ones": reversed_columns,
        "Changed by hand": list(dict.fromkeys(map(str, card.overrides_["column"]))),
    }
    if stability is not None:
        moved = stability["psi"].rename({SCORE: "the score"})
        lists[f"PSI above {PSI_TO_WATCH:g} on the test rows"] = _over(moved, PSI_TO_WATCH)
    for name, bands in calibration.items():
        # Bonferroni's correction: among ten bands, chance alone often gives one p-value under 0.05.
        is_off = bands["p_value"] < SIGNIFICANCE / bands["p_value"].count()
        lists[f"{name} bands whose bad rate is not the predicted one"] = list(map(str, bands.index[is_off]))
    found = [f"{what}: {', '.join(items)}." for what, items in lists.items() if items]
    if "Test" not in measures:
        found.append("There are no test rows, and figures on the training rows flatter a card.")
    elif measures["Test"]["gini_high"] < measures["Training"]["gini"]:
        training, test = measures["Training"]["gini"], measures["Test"]["gini"]
        found.append(f"Gini falls from {training:.3f} in training to {test:.3f}, by more than the test rows' interval.")
    if card.class_weight is not None:
        found.append("The card was fitted with class_weight, so its predicted rates are for the weighted classes.")
    return found


def _over(figures: pd.Series, limit: float) -> list[str]:
    return [f"{name} ({figure:.3g})" for name, figure in figures[figures > limit].items()]
