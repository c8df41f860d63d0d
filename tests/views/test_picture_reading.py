"""Finding a leaf in the picture, reading long names, and taking it to a slide."""

import base64
import io
import json
import pickle
import re
import zlib
from html import escape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import resvg_py
from PIL import Image, ImageColor

from tests.estimators import SINGLE_TREES
from tests.views.test_picture import MARKUP, SVG, cards_of, loans, with_ancestors
from treejit import C50Classifier, CARTClassifier, CARTRegressor, ID3Classifier
from treejit.views.picture.colours import IN_THE_DARK, PAPER
from treejit.views.picture.marks import told_apart, width_of
from treejit.views.picture.wording import percent

TWINS = [f"average_monthly_account_balance_last_{months}_months_cny" for months in (12, 24)]
CHINESE = "过去十二个月平均每月账户余额人民币含定期存款及理财产品"


def segments_of(picture):
    """The list that the script is given: each leaf's texts."""
    packed = re.search(r'data-cards="([^"]+)', picture.to_html())[1]
    segments = json.loads(zlib.decompress(base64.b64decode(packed)))["segments"]
    table = pd.DataFrame([[text for text, _ in row] for row in segments["rows"]], columns=segments["headings"])
    return table.set_index(table["leaf"].astype(int))


def corner_colour(png):
    return Image.open(io.BytesIO(png)).convert("RGB").getpixel((30, 3))


@pytest.fixture(scope="module")
def model():
    return CARTClassifier(max_depth=3).fit(*loans())


@pytest.mark.parametrize("seed", range(4))
def test_the_card_limit_keeps_the_extreme_leaves(seed):
    rng = np.random.default_rng(seed)
    X, y, other = rng.random((4000, 3)), rng.normal(size=4000), rng.normal(size=4000)
    model = CARTRegressor(max_depth=9, prune=None).fit(X, y)
    rules, listed = model.rules(X, other), segments_of(model.show(X, other, max_nodes=120))
    assert len(listed) < len(rules) / 2
    for figure in ("mean", "holdout_mean"):
        assert {rules[figure].idxmax(), rules[figure].idxmin()} <= set(listed.index)


def test_an_extreme_leaf_among_hundreds_of_branches_is_kept():
    X = pd.DataFrame({"shop": np.repeat([f"shop {i}" for i in range(60)], 2 * np.arange(60) + 6)})
    y = (np.arange(len(X)) % 2 == 0) | (X.shop == "shop 0")
    listed = segments_of(ID3Classifier().fit(X, y).show(event=True, max_nodes=30))
    assert "shop = shop 0" in listed["rule"].tolist()


@pytest.mark.parametrize("kind", SINGLE_TREES)
def test_leaves_have_the_ids_and_rules_of_the_rules_table(kind):
    (X, y), (new, truth) = loans(), loans(300, 1)
    model = kind(max_depth=3).fit(X, y)
    picture, rules = model.show(new, truth, max_depth=9), model.rules(new, truth)
    listed = segments_of(picture)
    assert listed["rule"].to_dict() == rules["rule"].to_dict()
    assert listed["data: rows"].astype(int).to_dict() == rules["holdout_n"].to_dict()
    assert {node for node, card in cards_of(picture.to_svg()).items() if f"leaf {node}" in card.texts} == set(
        rules.index
    )


def test_a_folded_card_gives_the_range_of_its_leaves(model):
    rates, cards = model.rules()["rate"], cards_of(model.to_svg(max_depth=1))
    for node in (1, 2):
        below = rates[[node in with_ancestors(model.tree_, leaf) for leaf in rates.index]]
        assert f"{percent(below.min())} to {percent(below.max())}" in cards[node].texts


def test_every_share_among_five_classes_has_its_class():
    X = loans()[0]
    model = CARTClassifier(max_depth=3).fit(X, pd.cut(X.age, 5, labels=["a", "b", "c", "d", "e"]))
    for node, card in cards_of(model.to_svg()).items():
        shares = model.tree_.observed[node]
        assert {model.classes_[shares.argmax()], percent(shares.max())} <= set(card.texts)


@pytest.mark.parametrize("name", [*TWINS, CHINESE])
def test_long_names_are_wrapped_and_not_cut(name):
    X, y = pd.DataFrame({name: [name + "1", name + "2"] * 3}), [CHINESE[:20] + "甲", CHINESE[:20] + "乙"] * 3
    model = CARTClassifier().fit(X, y)
    cards = cards_of(model.to_svg(X, y, row=X.iloc[0]))
    for row, node in enumerate(model.apply(X[:2])):
        assert "".join(cards[node].texts).replace(" ", "").startswith(f"{name}={name}{row + 1}")
        assert "".join(cards[node].texts).endswith(y[row])
    assert name in "".join(cards[0].texts)


def test_no_two_names_are_shortened_to_the_same_text():
    names = [f"{'long_' * 40}{a}{'_middle' * 40}{b}{'_end' * 40}" for a in "ab" for b in "cd"] + TWINS + ["short"]
    for room in (60, 150, 600):
        short = told_apart(names, room)
        assert len(set(short.values())) == len(names)
        assert max(map(width_of, short.values())) < room + 25
    X = pd.DataFrame(dict(zip(names, np.array([[0, 0, 1, 1, 1], [0, 1, 0, 0, 1]]), strict=False)))
    cards = cards_of(CARTRegressor(prune=None).fit(X, [0, 1, 10, 10, 11]).to_svg())
    assert "".join(cards[1].texts).partition("≤")[0] != "".join(cards[3].texts).partition("≤")[0]


def test_a_title_is_wrapped_and_stays_text(model):
    title = f"{MARKUP} " + "and so on " * 30
    picture = model.show(title=title)
    lines = [
        text for text in ElementTree.fromstring(picture.to_svg()).iter(f"{SVG}text") if text.get("font-size") == "15"
    ]
    assert len(lines) > 1
    assert " ".join(line.text for line in lines).split() == title.split()
    assert "<img" not in picture.to_html()
    with pytest.raises(TypeError, match="title must be text"):
        model.show(title=3)


@pytest.mark.parametrize(("theme", "paper"), [("auto", PAPER), ("dark", IN_THE_DARK[PAPER])])
def test_png_and_pdf(model, theme, paper, tmp_path):
    picture = model.show(theme=theme, max_depth=1)
    picture.save(tmp_path / "tree.png")
    picture.save(tmp_path / "tree.PDF")
    png = (tmp_path / "tree.png").read_bytes()
    assert corner_colour(png) == ImageColor.getrgb(paper)
    assert Image.open(io.BytesIO(png)).width == 3 * int(ElementTree.fromstring(picture.to_svg()).get("width"))
    assert re.match(rb"(?s)%PDF.*/FontFile", (tmp_path / "tree.PDF").read_bytes())


def test_the_default_svg_opens_in_resvg(model):
    assert corner_colour(resvg_py.svg_to_bytes(model.to_svg())) == ImageColor.getrgb(PAPER)


def test_the_default_svg_opens_in_cairosvg(model):
    try:
        import cairosvg
    except OSError:
        pytest.skip("the cairo library is not installed")
    assert corner_colour(cairosvg.svg2png(model.to_svg().encode())) == ImageColor.getrgb(PAPER)


@pytest.mark.parametrize("estimator", [CARTClassifier(max_depth=4), C50Classifier(as_rules=True)])
def test_a_notebook_shows_whole_rules(estimator):
    X, y = loans()
    rules = estimator.fit(X.add_prefix("a long name of "), y).rules()
    assert rules["rule"].str.len().max() > 100
    for table in (rules, rules.sort_values("n")[["n", "rule"]], pickle.loads(pickle.dumps(rules))):
        html = table._repr_html_()
        assert all(f"<td>{escape(rule, quote=False)}</td>" in html for rule in table["rule"])
    assert rules[["n"]]._repr_html_() == pd.DataFrame(rules[["n"]])._repr_html_()
    assert pd.get_option("display.max_colwidth") == 50
