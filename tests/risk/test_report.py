"""The validation report."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.risk.test_selection import applicants, selected
from treejit import Scorecard

HOSTILE = "<script>alert('x')</script> & \"$y$\""


def parsed(report):
    """The page's body is well-formed XML too."""
    return ElementTree.fromstring(report._repr_html_())


def sections(report):
    return {section.find("h2").text: section for section in parsed(report).iter("section")}


def cells(element, heading):
    """Of the first column with that heading, in the element's last table."""
    table = list(element.iter("table"))[-1]
    place = [cell.text for cell in table.iter("th")].index(heading)
    return [row[place].text for row in table.find("tbody")]


def words(element):
    return " ".join(element.itertext())


def test_the_page_has_the_figures_of_the_methods(tmp_path):
    card, (X, y) = selected(), applicants(1500, 1)
    weights, cuts = np.random.default_rng(0).lognormal(size=len(y)), [500, 550]
    report = card.report(*applicants(), X, y, test_weight=weights, bands=cuts)
    found, measures = sections(report), card.evaluate(X, y, weights, confidence=0.95)
    assert (
        cells(found["Summary"], "AUC")[1] == f"{measures.auc:.3f} ({measures.auc_low:.3f} to {measures.auc_high:.3f})"
    )
    for section, heading, expected, form in [
        ("The card", "Points", card.points_table().points, "z.2f"),
        ("Regression", "VIF", card.summary().vif, ".2f"),
        ("Gains", "Lift", card.gains_table(X, y, cuts, sample_weight=weights).lift, ".2f"),
        ("Calibration", "High", card.calibration_table(X, y, cuts, sample_weight=weights).high, ".2%"),
        ("Stability", "PSI", card.stability(X, weights).psi, ".4f"),
        ("Columns", "Test: rows", card.table("home", X, y, weights).holdout_share, ".1%"),
    ]:
        assert cells(found[section], heading) == [format(value, form) for value in expected]
    approved = card.cutoff_table(*applicants(), list(map(float, cells(found["Cut-offs"], "Cut-off")))).approval_rate
    assert cells(found["Cut-offs"], "Training: approved") == [f"{rate:.1%}" for rate in approved]
    assert sorted(cells(found["Selection"], "Outcome")) == sorted(card.selection_.reason)
    assert len(list(parsed(report).iter("svg"))) == 5 + len(card.summary())
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page == report.to_html()
    assert not re.search(r"<script|<link|src=|href=|url\(|@import|\bnan\b", page)
    with pytest.raises(ValueError, match="print it from a browser"):
        report.save(tmp_path / "report.pdf")


def test_it_names_what_a_validator_would_object_to():
    X, y = applicants()
    card = Scorecard().fit(X, y).with_points("home", {0: 60})
    found = words(sections(card.report(X, y, X.assign(age=X["age"] - 1), y))["Summary"])
    for finding in (r"No points in any bin: constant", r"VIF above 5: income \(", r"p-value above 0.05: "):
        assert re.search(finding, found)
    assert "Changed by hand: home." in found
    assert re.search(r"PSI above 0.1 on the test rows: .*age \(", found)
    assert "Test bands whose bad rate is not the predicted one" in found
    flipped = words(sections(selected().report(X, y, X.assign(age=-X["age"]), y))["Summary"])
    assert "Bad test rows get more points than good ones: age." in flipped
    assert "Gini falls from" in flipped
    assert "None: " in words(sections(selected().report(X, y, X, y))["Summary"])
    assert "There are no test rows" in words(sections(selected().report(X, y))["Summary"])


def test_users_text_stays_text():
    X, y = applicants()
    X = X.rename(columns={"income": HOSTILE}).assign(home=X["home"] + HOSTILE + "\x00")
    y = np.where(y, HOSTILE, "good")
    card = Scorecard(select=True, event=HOSTILE).fit(X, y).with_merged(HOSTILE, None, 0)
    report = card.report(X, y, X, y, title=HOSTILE)
    assert "<script" not in report.to_html()
    assert parsed(report).find("h1").text == HOSTILE
    assert HOSTILE in cells(sections(report)["Regression"], "Column")
