"""One rule picks the event, for scorecards, rules and pictures."""

import numpy as np
import pandas as pd
import pytest

from treejit import C50Classifier, CARTClassifier, Scorecard, WOEBinner, information_value
from treejit.data.events import default_event


@pytest.mark.parametrize(
    ("event", "other"),
    [
        (1, 0),
        (1.0, -1.0),
        (True, False),
        ("Yes", "No "),
        ("T", "F"),
        ("bad", "good"),
        ("Charged Off", "Fully Paid"),
        ("default", "no default"),
        ("not_paid", "paid"),
        ("non-performing", "performing"),
        ("fraud", "other"),
    ],
)
def test_names_settle_it_however_common_the_event_is(event, other):
    assert default_event([event, other], np.array([9, 1])) == 0
    assert default_event([other, event], np.array([1, 9])) == 1


@pytest.mark.parametrize("labels", [(2, 3), ("F", "M"), ("left", "stayed"), ("late", "default")])
def test_other_labels_go_by_rarity(labels):
    found = [default_event(labels, np.array([n, 100 - n])) for n in (5, 40, 45, 55, 70)]
    assert found == [0, 0, None, None, 1]


def test_1_beside_2_is_the_event_unless_2_is_clearly_rarer():
    assert [default_event([1, 2], np.array([100 - n, n])) for n in (30, 50, 70)] == [1, 0, 0]


@pytest.mark.parametrize(("event", "other"), [("bad", "good"), ("left", "stayed"), ("yes", "no")])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_rules_and_pictures_follow_the_event(event, other, class_weight):
    X = pd.DataFrame({"x": np.arange(100)})
    model = CARTClassifier(max_depth=1, class_weight=class_weight).fit(X, np.where(X.x < 20, event, other))
    assert model.rules().sort_values("n").rate.tolist() == [1, 0]
    assert f"share of {event}" in model.to_svg().lower()


def test_every_trial_of_a_committee_shows_the_same_class():
    X, y = halves(0.3)
    model = C50Classifier(trials=4, class_weight="balanced").fit(X, y)
    for member in model.estimators_:
        pd.testing.assert_frame_equal(member.rules(), member.rules(event="east"))


def halves(share):
    X = pd.DataFrame({"x": np.arange(200)})
    return X, np.where(X.x + X.x % 7 * 9 < 27 + 200 * share, "east", "west")


@pytest.mark.parametrize("class_weight", [None, "balanced", {"east": 50}])
def test_a_card_takes_the_rarer_label_whatever_its_weight(class_weight):
    X, y = halves(0.25)
    card = Scorecard(class_weight=class_weight).fit(X, y)
    assert card.event_ == "east"
    assert card.points(X)[y == "east"].mean() < card.points(X)[y == "west"].mean()


def test_an_open_event_is_asked_for_only_where_the_direction_matters():
    X, y = halves(0.5)
    card, binner, told = Scorecard().fit(X, y), WOEBinner().fit(X, y), Scorecard(event="east").fit(X, y)
    assert card.event_ is None
    np.testing.assert_allclose(card.predict_proba(X), told.predict_proba(X), atol=1e-8)
    np.testing.assert_allclose(card.evaluate(X, y), told.evaluate(X, y))
    assert information_value(X, y).iv["x"] == pytest.approx(told.summary().iv["x"])
    for call in (
        lambda: card.points(X),
        lambda: card.reasons(X),
        card.points_table,
        card.summary,
        card.to_onnx,
        card.to_sql,
        lambda: binner.table("x"),
        lambda: binner.transform(X),
        lambda: WOEBinner(monotonic="ascending").fit(X, y),
    ):
        with pytest.raises(ValueError, match="event='east' or event='west'"):
            call()
