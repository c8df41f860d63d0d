"""The report's charts, as SVG. Training is blue and test orange, and test's lines are dashed for a grey printer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treejit.risk.scores import Scores
from treejit.views.picture.colours import EDGE, GREY, MUTED, SCALE, TRACK
from treejit.views.picture.marks import FONT, box, dot, escaped, stroke, text, width_of

WIDTH = 320
LEFT, RIGHT, TOP, BOTTOM = 48, 14, 40, 36
COLOURS = (SCALE[0], SCALE[-1])  # By sample.
DASHES = ("", ' stroke-dasharray="5 2"')
MOST_VERTICES = 200  # Of a curve, along each axis. More would not show, and would swell the page.
MOST_NUMBERED = 12  # Bins along an axis.


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: np.ndarray  # The first and the last are its ends.
    is_share: bool = False

    @classmethod
    def over(cls, label: str, low: float, high: float, is_share: bool = False, n_steps: int = 5) -> "Axis":
        """With round ticks that span the range."""
        high = high if high - low > 1e-9 * abs(high) else low + 1
        unit = 10 ** math.floor(math.log10((high - low) / n_steps))
        step = next(unit * size for size in (1, 2, 5, 10, 20) if unit * size * n_steps >= (high - low) * (1 - 1e-9))
        return cls(label, step * np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1), is_share)

    def along(self, values: np.ndarray) -> np.ndarray:
        """From 0 at its start to 1 at its end."""
        return (values - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def tick_text(self, tick: float) -> str:
        return f"{100 * tick:g}%" if self.is_share else f"{tick:g}"


class Panel:
    """A pair of axes, and the marks on them."""

    def __init__(self, x: Axis, y: Axis, top: float = TOP, height: float = 180) -> None:
        self.x, self.y, self.top, self.height = x, y, top, height
        self.marks = []
        for tick, place in zip(y.ticks, self.down(y.ticks), strict=True):
            self.marks.append(stroke(f"M{LEFT} {place:.1f}H{WIDTH - RIGHT}", EDGE if tick == y.ticks[0] else TRACK))
            self.marks.append(text(LEFT - 4, place + 3, y.tick_text(tick), MUTED, 10, anchor="end"))
        label = text(0, 0, y.label, MUTED, 10, anchor="middle")
        self.marks.append(f'<g transform="translate(9 {top + height / 2:.0f}) rotate(-90)">{label}</g>')

    def across(self, values: np.ndarray) -> np.ndarray:
        return LEFT + self.x.along(values) * (WIDTH - LEFT - RIGHT)

    def down(self, values: np.ndarray) -> np.ndarray:
        return self.top + (1 - self.y.along(values)) * self.height

    def label_x(self, ticks: np.ndarray | None = None) -> None:
        ticks, foot = self.x.ticks if ticks is None else ticks, self.top + self.height
        for tick, place in zip(ticks, self.across(ticks), strict=True):
            self.marks.append(text(place, foot + 14, self.x.tick_text(tick), MUTED, 10, anchor="middle"))
        self.marks.append(text((LEFT + WIDTH - RIGHT) / 2, foot + 29, self.x.label, MUTED, 10, anchor="middle"))

    def line(self, x: np.ndarray, y: np.ndarray, sample: int) -> None:
        is_known = ~np.isnan(x + y)
        x, y = x[is_known], y[is_known]
        cells = np.floor(np.array([self.x.along(x), self.y.along(y)]) * MOST_VERTICES)
        enters_cell = np.diff(cells, prepend=-np.inf).any(axis=0)
        enters_cell[-1:] = True
        places = zip(self.across(x[enters_cell]).tolist(), self.down(y[enters_cell]).tolist(), strict=True)
        if len(x):
            path = "M" + " ".join(f"{left:.1f} {down:.1f}" for left, down in places)
            self.marks.append(stroke(path, COLOURS[sample], 1.6, DASHES[sample]))

    def diagonal(self) -> None:
        self.marks.append(stroke(f"M{LEFT} {self.top + self.height}L{WIDTH - RIGHT} {self.top}", GREY))

    def dots(self, x: np.ndarray, y: np.ndarray, sample: int) -> None:
        hollow = f' stroke="{COLOURS[sample]}" stroke-width="1.5"'
        for left, down in zip(self.across(x), self.down(y), strict=True):
            if not np.isnan(left + down):
                self.marks.append(dot(left, down, 2.5, "#ffffff" if sample else COLOURS[sample], hollow))

    def whiskers(self, x: np.ndarray, low: np.ndarray, high: np.ndarray, sample: int) -> None:
        for left, start, end in zip(self.across(x), self.down(low), self.down(high), strict=True):
            if not np.isnan(left + start + end):
                self.marks.append(stroke(f"M{left:.0f} {start:.1f}V{end:.1f}", COLOURS[sample]))

    def bars(self, by_sample: Sequence[np.ndarray]) -> None:
        """Side by side, at 1, 2, 3 and so on."""
        width = 0.7 * (WIDTH - LEFT - RIGHT) / len(by_sample[0]) / len(by_sample)
        for sample, heights in enumerate(by_sample):
            lefts = self.across(1 + np.arange(len(heights))) + width * (sample - len(by_sample) / 2)
            for left, top in zip(lefts, self.down(heights), strict=True):
                self.marks.append(box(left, top, width, self.top + self.height - top, SCALE[-3 if sample else 1]))


def _svg(title: str, names: Sequence[str], *panels: Panel) -> str:
    marks, left = [text(LEFT, 13, title, size=12, bold=True)], float(LEFT)
    for sample, name in enumerate(names):
        marks.append(stroke(f"M{left:.0f} 26h18", COLOURS[sample], 2, DASHES[sample]))
        marks.append(text(left + 22, 29, name, MUTED, 10))
        left += 34 + width_of(name, 10)
    marks += [mark for panel in panels for mark in panel.marks]
    size = f"0 0 {WIDTH} {panels[-1].top + panels[-1].height + BOTTOM:.0f}"
    return (
        f'<svg viewBox="{size}" role="img" aria-label="{escaped(title)}" font-family="{FONT}" font-size="11">'
        f"{''.join(marks)}</svg>"
    )


def _shares(label: str, high: float = 1.0, n_steps: int = 5) -> Axis:
    return Axis.over(label, 0, high, True, n_steps)


def _score_axis(samples: dict[str, Scores]) -> Axis:
    ends = [end for scores in samples.values() for end in (scores.points[0], scores.points[-1])]
    return Axis.over("score", min(ends), max(ends))


def roc_chart(samples: dict[str, Scores]) -> str:
    panel = Panel(_shares("good rows declined"), _shares("bad rows declined"))
    panel.label_x()
    panel.diagonal()
    for sample, scores in enumerate(samples.values()):
        good, bad = scores.cumulative_shares()
        panel.line(np.append(0, good), np.append(0, bad), sample)
    return _svg("ROC curve", list(samples), panel)


def ks_chart(samples: dict[str, Scores]) -> str:
    panel = Panel(_score_axis(samples), _shares("share with this score or less"))
    panel.label_x()
    for sample, scores in enumerate(samples.values()):
        good, bad = scores.cumulative_shares()
        panel.line(scores.points, good, sample)
        panel.line(scores.points, bad, sample)
        widest = [np.abs(bad - good).argmax()]
        panel.whiskers(scores.points[widest], good[widest], bad[widest], sample)
    return _svg("KS: bad rows above, good rows below", list(samples), panel)


def distribution_chart(samples: dict[str, Scores]) -> str:
    axis = _score_axis(samples)
    edges = np.linspace(axis.ticks[0], axis.ticks[-1], 5 * len(axis.ticks) - 4)
    sizes = [
        np.histogram(own.points.clip(*edges[[0, -1]]), edges, weights=own.good + own.bad)[0] for own in samples.values()
    ]
    shares = [own / own.sum() for own in sizes]
    panel = Panel(axis, _shares("share of rows", np.max(shares)))
    panel.label_x()
    for sample, own in enumerate(shares):
        panel.line(edges.repeat(2)[1:-1], own.repeat(2), sample)
    return _svg("Distribution of the score", list(samples), panel)


def calibration_chart(bands: dict[str, np.ndarray]) -> str:
    """Each sample has four rows: by band, the predicted rate, the observed one, and the two ends of its interval."""
    highest = max(np.nanmax(own) for own in bands.values())
    panel = Panel(_shares("predicted bad rate", highest), _shares("observed bad rate", highest))
    panel.label_x()
    panel.diagonal()
    for sample, (predicted, observed, low, high) in enumerate(bands.values()):
        panel.whiskers(predicted, low, high, sample)
        panel.dots(predicted, observed, sample)
    return _svg("Calibration by band", list(bands), panel)


def cutoff_chart(samples: dict[str, Scores]) -> str:
    curves = []
    for scores in samples.values():
        approved, bad = (scores.good + scores.bad)[::-1].cumsum(), scores.bad[::-1].cumsum()
        is_enough = approved >= 0.02 * approved[-1]  # The rate among the first few rows would set the scale.
        curves.append((approved[is_enough] / approved[-1], (bad / approved)[is_enough]))
    panel = Panel(_shares("approval rate"), _shares("bad rate of the approved", max(own.max() for _, own in curves)))
    panel.label_x()
    for sample, (approval, rate) in enumerate(curves):
        panel.line(approval, rate, sample)
        panel.dots(approval[-1:], rate[-1:], sample)
    return _svg("Approval rate against bad rate", list(samples), panel)


def column_chart(rates: dict[str, np.ndarray], shares: list[np.ndarray], n_ordered: int) -> str:
    """By sample, each bin's bad rate and its share of the rows. A line joins the first `n_ordered` bins."""
    numbers = 1 + np.arange(len(shares[0]))
    axis = Axis("bin", np.array([0.5, len(numbers) + 0.5]))
    upper = Panel(axis, _shares("bad rate", np.nanmax(list(rates.values())), 4), height=84)
    for sample, own in enumerate(rates.values()):
        upper.line(numbers[:n_ordered], own[:n_ordered], sample)
        upper.dots(numbers, own, sample)
    lower = Panel(axis, _shares("rows", np.max(shares), 2), top=TOP + 100, height=36)
    lower.bars(shares)
    lower.label_x(numbers[:: math.ceil(len(numbers) / MOST_NUMBERED)])
    return _svg("Bad rate and size of each bin", list(rates), upper, lower)
