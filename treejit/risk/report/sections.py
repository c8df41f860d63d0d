"""What the report says, section by section."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data.training import TrainingData
from treejit.risk.binning import BinnedRows
from treejit.risk.evidence import Evidence
from treejit.risk.report import charts
from treejit.risk.report.findings import findings
from treejit.risk.report.markup import AMOUNT, P_VALUE, Field, bullets, division, part, section, table
from treejit.risk.scores import Scores
from treejit.views.text import value_text

CONFIDENCE = 0.95
N_CUTOFFS = 20
LONGEST_LABEL = 120  # Characters, beside a chart. The card has each label in full.


class Sample(NamedTuple):
    """Rows with known outcomes, one for each observation."""

    scores: Scores
    rows: BinnedRows  # In the bins of the card's columns.
    data: TrainingData


class Sections:
    """`card` is a `Scorecard`. `samples` has "Training", and perhaps "Test", whose `stability` is then given."""

    def __init__(self, card: Any, samples: dict[str, Sample], bands: Any, stability: pd.DataFrame | None) -> None:
        self.card = card
        self.samples = samples
        self.stability = stability
        self.summary = card.summary()
        self.scores = {name: sample.scores for name, sample in samples.items()}
        self.cuts = self.scores["Training"].band_cuts(bands)
        self.measures = {name: scores.measures(CONFIDENCE) for name, scores in self.scores.items()}
        self.calibration = {name: scores.calibration(self.cuts, CONFIDENCE) for name, scores in self.scores.items()}
        features = card._kept()
        by_sample = [card._evidence_on(sample.rows, sample.data, features) for sample in samples.values()]
        self.evidence = {feature: found for feature, *found in zip(features, *by_sample, strict=True)}
        # Enough decimals to add the card up by hand, on any scale.
        decimals = 0 if card.round_points else max(2, 3 - int(np.floor(np.log10(card._scale_[2]))))
        self.points_form = f"z.{decimals}f"
        self.shift_form = f"+z.{max(decimals, 2)}f"

    def all(self) -> list[str]:
        sections = [self.overview(), self.curves(), self.points()]
        if hasattr(self.card, "selection_"):
            sections.append(self.selection())
        sections += [self.regression(), self.gains(), self.calibration_by_band(), self.cutoffs()]
        if self.stability is not None:
            sections.append(self.movement(self.stability))
        return [*sections, self.columns()]

    def overview(self) -> str:
        card, scores = self.card, list(self.scores.values())
        sizes = [own.good.sum() + own.bad.sum() for own in scores]
        fields = [
            Field("Rows", self.scores),
            Field("n", sizes, AMOUNT),
            Field("Observations", [sample.data.n_observations for sample in self.samples.values()], ",.0f"),
            Field("Bad rate", [own.bad.sum() / n for own, n in zip(scores, sizes, strict=True)], ".2%"),
            Field("Predicted", [np.average(own.risk, weights=own.good + own.bad) for own in scores], ".2%"),
        ]
        for key, heading in (("auc", "AUC"), ("gini", "Gini"), ("ks", "KS")):
            fields.append(Field(heading, [_with_interval(own, key) for own in self.measures.values()], "s"))
        note = (
            f"The card has {len(self.summary)} of {card.n_features_in_} columns, and the bad label is "
            f"“{value_text(card.event_)}”. Odds of {card.base_odds:g} good to 1 bad score {card.base_points:g}, and "
            f"{card.pdo:g} points double the odds. Intervals are at {CONFIDENCE:.0%}."
        )
        found = findings(card, self.summary, self.measures, self.calibration, self.stability, self._reversed_columns())
        all_clear = "None: the coefficients, calibration, stability and the test rows' Gini pass their checks."
        return section("Summary", note, table(fields), part("Points to review", bullets(found or [all_clear])))

    def curves(self) -> str:
        keys = ["predicted_rate", "event_rate", "low", "high"]
        drawn = [
            charts.roc_chart(self.scores),
            charts.ks_chart(self.scores),
            charts.distribution_chart(self.scores),
            charts.calibration_chart({name: bands[keys].to_numpy().T for name, bands in self.calibration.items()}),
            charts.cutoff_chart(self.scores),
        ]
        return section("Curves", "A higher score is safer.", division("charts", *drawn))

    def points(self) -> str:
        card, overrides = self.card.points_table(), self.card.overrides_
        names = card["column"].tolist()
        opens = [place == 0 or name != names[place - 1] for place, name in enumerate(names)]
        fields = [
            Field("Column", [str(name) if is_first else "" for name, is_first in zip(names, opens, strict=True)]),
            Field("Bin", card["bin"]),
            Field("n in the fit", card["n"], AMOUNT),
            Field("Bad rate", card["event_rate"], ".2%"),
            Field("WOE", card["woe"], "z.3f"),
            Field("Points", card["points"], self.points_form),
        ]
        parts = [table(fields, opens)]
        if len(overrides):
            fields = [
                Field("Column", map(str, overrides["column"])),
                Field("Bin", overrides["bin"]),
                Field("Merged into", overrides["merged_into"]),
                Field("Fitted points", overrides["fitted_points"], self.points_form),
                Field("Points", overrides["points"], self.points_form),
            ]
            parts.append(part("Changed by hand", table(fields)))
        return section("The card", "A score is the base, plus the points of one bin in each column.", *parts)

    def selection(self) -> str:
        card = self.card
        found = card.selection_.sort_values(["selected", "step", "cv_iv"], ascending=[False, True, False])
        fields = [
            Field("Column", map(str, found.index)),
            Field("Outcome", found["reason"]),
            Field("Detail", found["detail"]),
            Field("Dropped at step", found["step"], ".0f"),
            Field("Cross-validated IV", found["cv_iv"], ".3f"),
        ]
        note = (
            f"A column needs a cross-validated IV of {card.min_iv:g} or more, must raise no VIF past {card.max_vif:g}, "
            f"and needs a positive coefficient with a p-value of {card.max_p_value:g} or less."
        )
        return section("Selection", note, table(fields))

    def regression(self) -> str:
        summary = self.summary
        fields = [
            Field("Column", map(str, summary.index)),
            Field("Trend", summary["trend"]),
            Field("Bins", summary["n_bins"], "d"),
            Field("IV", summary["iv"], ".3f"),
            Field("Coefficient", summary["coefficient"], ".3f"),
            Field("Std. error", summary["std_error"], ".3f"),
            Field("p-value", summary["p_value"], P_VALUE),
            Field("VIF", summary["vif"], ".2f"),
            Field("Least points", summary["min_points"], self.points_form),
            Field("Most points", summary["max_points"], self.points_form),
        ]
        note = (
            "Standard errors and p-values are those of the fit without a penalty, before any change by hand. "
            "The bins were chosen on the same rows, which flatters them: judge a weak column on the test rows."
        )
        return section("Regression", note, table(fields))

    def gains(self) -> str:
        parts = []
        for name, scores in self.scores.items():
            bands = scores.gains(self.cuts)
            fields = [
                *self._band_fields(bands),
                Field("Lift", bands["lift"], ".2f"),
                Field("Rows so far", bands["cum_share"], ".1%"),
                Field("Good so far", bands["cum_good_share"], ".1%"),
                Field("Bad so far", bands["cum_bad_share"], ".1%"),
                Field("KS", bands["ks"], ".3f"),
            ]
            parts.append(part(name, table(fields)))
        return section("Gains", "The bands run from the lowest scores up, and are the same for all rows.", *parts)

    def calibration_by_band(self) -> str:
        parts = []
        for name, bands in self.calibration.items():
            fields = [
                *self._band_fields(bands),
                Field("Low", bands["low"], ".2%"),
                Field("High", bands["high"], ".2%"),
                Field("Predicted", bands["predicted_rate"], ".2%"),
                Field("p-value", bands["p_value"], P_VALUE),
            ]
            parts.append(part(name, table(fields)))
        note = "Low and high are Wilson's interval for the bad rate. The p-value is a binomial test of the prediction."
        return section("Calibration", note, *parts)

    def _band_fields(self, bands: pd.DataFrame) -> list[Field]:
        return [
            Field("Band", bands.index, "d"),
            Field("From", bands["min_points"], self.points_form),
            Field("To", bands["max_points"], self.points_form),
            Field("n", bands["n"], AMOUNT),
            Field("Bad", bands["bad"], AMOUNT),
            Field("Bad rate", bands["event_rate"], ".2%"),
        ]

    def cutoffs(self) -> str:
        training = self.scores["Training"]
        firsts = training.points.searchsorted(training.band_cuts(N_CUTOFFS), side="right")
        # Rounded down as they are printed, so that a reader who applies one gets these figures.
        unit = 10 ** int(self.points_form[2:-1])
        cutoffs = np.unique(np.floor(training.points[np.append(0, firsts)] * unit) / unit)
        fields = [Field("Cut-off", cutoffs, self.points_form)]
        for name, scores in self.scores.items():
            found = scores.cutoffs(cutoffs)
            fields.append(Field(f"{name}: approved", found["approval_rate"], ".1%"))
            fields.append(Field("Their bad rate", found["event_rate"], ".2%"))
            fields.append(Field("Bad rows declined", found["declined_bad_share"], ".1%"))
        note = "A row is approved if it scores the cut-off or more."
        return division("whole", section("Cut-offs", note, table(fields)))

    def movement(self, stability: pd.DataFrame) -> str:
        fields = [
            Field("Column", map(str, stability.index)),
            Field("PSI", stability["psi"], ".4f"),
            Field("Mean points in the fit", stability["expected_points"], self.shift_form[1:]),
            Field("On the test rows", stability["actual_points"], self.shift_form[1:]),
            Field("Shift", stability["shift"], self.shift_form),
        ]
        note = "The test rows against those of the fit. The columns' shifts add up to the score's."
        return section("Stability", note, table(fields))

    def columns(self) -> str:
        parts = [self._column(feature, by_sample) for feature, by_sample in self.evidence.items()]
        note = "A column holds up if its bins' bad rates keep their order on the test rows. x stands for its value."
        return section("Columns", note, *parts)

    def _reversed_columns(self) -> list[str]:
        """Those that give the bad test rows more points, on average, than the good."""
        names = []
        for feature, (_, *tests) in self.evidence.items():
            points = self.card._points_[feature]
            leads = [np.average(points, weights=own.bad) - np.average(points, weights=own.good) for own in tests]
            if any(lead > 1e-9 * np.abs(points).max() for lead in leads):
                names.append(self.card._name(feature))
        return names

    def _column(self, feature: int, by_sample: list[Evidence]) -> str:
        name, binning = self.card._name(feature), by_sample[0].binning
        shown = np.unique(np.concatenate([evidence.shown for evidence in by_sample]))
        labels = [_shortened(label) for label in by_sample[0].labels("x")[shown]]
        fields = [
            Field("", 1 + np.arange(len(shown)), "d"),
            Field("Bin", labels),
            Field("Points", self.card._points_[feature][shown], self.points_form),
        ]
        rates, shares, ivs = {}, [], []
        for sample, evidence in zip(self.samples, by_sample, strict=True):
            n = (evidence.good + evidence.bad)[shown]
            rates[sample] = evidence.bad[shown] / np.where(n > 0, n, np.nan)
            shares.append(n / n.sum())
            ivs.append(f"{sample.lower()} IV {evidence.iv.sum():.3f}")
            fields.append(Field(f"{sample}: rows", shares[-1], ".1%"))
            fields.append(Field("Bad rate", rates[sample], ".2%"))
            fields.append(Field("WOE", np.where(n > 0, evidence.woe[shown], np.nan), "z.3f"))
        n_ordered = 0 if binning.column.n_levels else int(np.count_nonzero(shown < binning.n_regular))
        chart = charts.column_chart(rates, shares, n_ordered)
        return part(f"{name}: {', '.join(ivs)}", division("column", chart, table(fields)))


def _with_interval(measures: pd.Series, key: str) -> str:
    low, high = measures[f"{key}_low"], measures[f"{key}_high"]
    return f"{measures[key]:.3f}" + ("" if np.isnan(low) else f" ({low:.3f} to {high:.3f})")


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else f"{label[:LONGEST_LABEL]}…"
