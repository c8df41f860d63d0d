"""What the SVG says, read back and compared with pandas and with the model's own predictions."""

import base64
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.estimators import REGRESSORS, SINGLE_TREES
from treejit import C45Classifier, CARTClassifier, CARTRegressor, ID3Classifier
from treejit.views.picture.colours import CARD, GREY, IN_THE_DARK, INK, MUTED, PAPER, SCALE
from treejit.views.picture.outline import WIDTH
from treejit.views.picture.wording import compact, percent, rounded

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = '</script><img src=x onerror="window.ran=1">&\'$x$'


class ReadCard:
    def __init__(self, element):
        self.element, self.hover = element, element.find(f"{SVG}title").text
        self.texts = [text.text.replace("\u00a0", " ") for text in element.iter(f"{SVG}text")]
        self.x, self.y = map(float, re.findall(r"[\d.]+", element.get("transform")))
        frame = element.find(f"{SVG}rect")
        self.height, self.edge = float(frame.get("height")), frame.get("stroke")
        self.has_ring = element.find(f"{SVG}circle") is not None

    def bars(self):
        """(x, height) of each piece of a histogram."""
        paths = [path.get("d") for path in self.element.iter(f"{SVG}path") if path.get("transform")]
        return [(int(x) / 10, int(h) / 10) for x, h in re.findall(r"M(\d+) \d+v-(\d+)", "".join(paths))]


def cards_of(svg):
    """By node; a card of several branches has the key None."""
    cards = [ReadCard(g) for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if g.get("data-card")]
    return {(found := re.search(r"Node (\d+) predicts", card.hover)) and int(found[1]): card for card in cards}


def loans(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n),
            "income": np.where(rng.random(n) < 0.15, np.nan, rng.lognormal(3, 0.5, n)),
            "job": rng.choice(np.array(["fixed", "freelance", "none", "part time", None]), n),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "owner": rng.random(n) < 0.4,
        }
    )
    risk = (X.age < 30) * 1.0 + (X.income < 18) + (X.job == "none") * 1.5 + (X.opened > "2021-06-01") - X.owner
    return X, (risk + rng.normal(0, 0.5, n) > 1).astype(int)


def with_ancestors(tree, node):
    nodes = {int(node)}
    while node := max(tree.parent[node], 0):
        nodes.add(int(node))
    return nodes | {0}


@pytest.mark.parametrize("kind", SINGLE_TREES)
def test_figures_of_given_data_are_exact(kind):
    (X, y), (new, truth) = loans(), loans(30_000, 1)  # More rows than the charts sample.
    model, weights = kind(max_depth=3).fit(X, y), np.arange(len(new)) % 3
    cards, leaves = cards_of(model.to_svg(new, truth, weights, max_depth=3)), model.apply(new)
    assert set(cards) == set(range(model.tree_.node_count))
    for node, card in cards.items():
        below = [leaf for leaf in np.unique(leaves) if node in with_ancestors(model.tree_, leaf)]
        here = np.isin(leaves, below) & (weights > 0)
        rate = np.average(truth[here], weights=weights[here])
        line = next(line for line in card.hover.splitlines() if line.startswith("data: "))
        assert line.startswith(f"data: {here.sum():,} rows")
        assert f"{here.sum():,}" in card.texts
        if kind in REGRESSORS:
            assert line.endswith(f"mean {rate:.6g}")
        else:
            assert f"1 {rate:.2%}" in line or rate == 0
            assert percent(rate) in card.texts


def test_training_data_is_not_shown_twice_and_y_is_optional():
    X, y = loans()
    model = CARTClassifier(max_depth=2).fit(X, y)
    assert "data:" not in model.to_svg(X, y)
    assert "data:" in model.to_svg(X, 1 - y)
    assert "\ndata: 100 rows\n" in cards_of(model.to_svg(X[:100]))[0].hover
    assert sum("data: 0 rows\n" in card.hover for card in cards_of(model.to_svg(X[:1], y[:1])).values()) == 4


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 2, 3, 4], ["x ≤ 2", "x ≥ 3"]),
        ([-4, -3, -2, -1], ["x ≤ -3", "x ≥ -2"]),
        ([2018, 2019, 2021, 2022], ["x ≤ 2020", "x ≥ 2021"]),
        (np.float32([1, 1.9, 3, 4]), ["x ≤ 2.45", "x > 2.45"]),
        ([2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3], None),
        ([-np.inf, -1e308, 1e308, np.inf], ["x ≤ 0", "x > 0"]),
        (pd.date_range("2024-02-28", periods=4), ["x ≤ 2024-02-29", "x > 2024-02-29"]),
        (pd.date_range("2024-01-01 09:30", periods=4, freq="h", tz="Asia/Tokyo"), ["x ≤ 2024-01-01 11:00"]),
        (pd.to_timedelta([1, 2, 4, 5], "D"), ["x ≤ 3 days", "x > 3 days"]),
        ([False, False, True, True], ["x = False", "x = True"]),
        (["a", "b", "東京", "東京"], ["x = a, b", "x = 東京"]),
        (pd.Categorical(list("SMLX"), list("SMLX"), ordered=True), ["x ≤ M", "x ≥ L"]),
        ([1.5, 2.5, np.nan, np.nan], ["x is not missing", "x is missing"]),
        (
            pd.to_datetime(["2024-01-01", "2024-01-02", None, None], utc=True).tz_convert("Asia/Tokyo").as_unit("ns"),
            ["x is missing"],
        ),
        ([1.5, np.nan, 2.5, 3.5], ["x ≤ 2 or missing", "x > 2"]),
    ],
)
def test_cuts_are_in_the_columns_own_terms(values, labels):
    X, y = pd.DataFrame({"x": values}), [0, 0, 1, 1]
    model = CARTClassifier().fit(X, y)
    cards = cards_of(model.to_svg(X, y, row=X.iloc[[3]]))
    assert set(labels or [str(2**60 + 1)]) <= {
        text.removeprefix("≤ " * (not labels)) for c in cards.values() for text in c.texts
    }
    for node in (1, 2):
        assert f"-- {cards[node].hover.splitlines()[0]}: " in model.to_text()


def test_rounded_cuts_stay_distinct_and_are_whole_on_hover():
    X = pd.DataFrame({"lat": [37.77411, 37.77433, 37.77455, 0.123456789, 0.2]})
    cards = cards_of(CARTClassifier().fit(X, [0, 1, 0, 1, 0]).to_svg())
    labels = [card.texts[0] for card in cards.values()]
    assert len(set(labels)) == len(labels)
    assert ("lat ≤ 0.161728", "lat <= 0.1617284") in [(c.texts[0], c.hover.splitlines()[0]) for c in cards.values()]


def test_numbers_in_words():
    assert [percent(share) for share in (0, 1e-6, 0.0123, 0.5, 0.997, 0.99999, 1)] == [
        *("0%", "<0.01%", "1.2%", "50%", "99.7%", ">99.9%", "100%")
    ]
    assert [rounded(n) for n in (0.0, -0.012345, 100.0, 2024.0, 123456.7, 1e-9)] == [
        *("0", "-0.0123", "100", "2024", "123,457", "1e-09")
    ]
    assert compact(-2_345_678.0) == "-2.35M"


@pytest.mark.parametrize("kind", [CARTClassifier, ID3Classifier])
def test_the_ring_is_where_a_missing_value_goes(kind):
    X, y = loans()
    for name in X:
        model = kind(max_depth=1).fit(X[[name]], y)
        rings = [node for node, card in cards_of(model.to_svg()).items() if card.has_ring]
        assert rings == model.apply(pd.DataFrame({name: [None]})).tolist()


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("kind", SINGLE_TREES)
def test_the_highlighted_path_gives_the_prediction(kind):
    (X, y), rows = loans(), loans(25, 2)[0]
    model = kind(max_depth=6).fit(X, y)
    tree, rows.loc[::5, "job"] = model.tree_, "pilot"
    expected = model.predict(rows) if kind in REGRESSORS else model.predict_proba(rows).max(axis=1)
    for i, leaf in enumerate(model.apply(rows)):
        svg = model.to_svg(row=[rows.iloc[i], rows.iloc[[i]], rows.iloc[i].to_dict()][i % 3], max_depth=0)
        lit = {node for node, card in cards_of(svg).items() if card.edge == INK}
        assert (
            f"row: {compact(expected[i])}<" if kind in REGRESSORS else f"(probability {percent(expected[i])})"
        ) in svg
        if kind in (CARTClassifier, CARTRegressor):
            assert lit == with_ancestors(tree, leaf)
        elif "it stops" not in svg:
            assert lit >= with_ancestors(tree, leaf)


def test_c45_divides_a_row_and_id3_stops_one():
    X, y = pd.DataFrame({"x": list("aaaaaabb")}), [0] * 6 + [1] * 2
    cards = cards_of(C45Classifier().fit(X, y).to_svg(row={"x": None}))
    assert "75% of this row" in cards[1].texts
    assert "25% of this row" in cards[2].texts
    with pytest.warns(UserWarning, match="unseen"):
        svg = ID3Classifier().fit(X, y).to_svg(row={"x": "c"})
    assert [node for node, card in cards_of(svg).items() if card.edge == INK] == [0]


def test_branches_are_as_wide_as_their_rows_and_coloured_by_one_scale():
    X, y = pd.DataFrame({"x": np.repeat(list("abc"), [100, 200, 100])}), np.repeat([0, 0, 1, 1], 100)
    paths = [
        p
        for p in ElementTree.fromstring(ID3Classifier().fit(X, y).to_svg()).iter(f"{SVG}path")
        if p.get("fill-opacity")
    ]
    ends = [re.search(r"([\d.]+)V([\d.]+)", path.get("d")).groups() for path in paths]
    widths = np.array([float(bottom) - float(top) for top, bottom in ends])
    np.testing.assert_allclose(widths / widths.sum(), [0.25, 0.5, 0.25], atol=0.01)
    assert [path.get("fill") for path in paths] == [SCALE[0], GREY, SCALE[-1]]


@pytest.mark.parametrize("n", [2_000, 200_000])
def test_each_chart_has_its_nodes_rows_on_either_side_of_the_cut(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(n), "b": rng.exponential(size=n), "c": rng.integers(0, 50, n)})
    y = np.where(X.a < 0.02, 10 + 9 * (X.b > 1), X.c > 9) + rng.normal(0, 0.01, n)
    model = CARTRegressor(max_depth=2).fit(X, y)
    tree, cards = model.tree_, cards_of(model.to_svg(X, y))
    for node in range(3):
        cut = float(re.search(r'd="M([\d.]+) \d+V', ElementTree.tostring(cards[node].element, "unicode"))[1])
        x, heights = np.array(cards[node].bars()).T
        share = tree.n_samples[tree.first_child[node]] / tree.n_samples[node]
        assert heights[x < cut].sum() / heights.sum() == pytest.approx(share, abs=0.03)


def test_a_chart_of_levels_lists_them_by_branch():
    X = pd.DataFrame({"x": ["a", "b", "c", "c", "c", "d", None]})
    model = CARTClassifier().fit(X, [0, 1, 0, 0, 0, 1, 1])
    sides = {int(model.apply(X[:1])[0]): ["a", "c"], int(model.apply(X[1:2])[0]): ["b", "d", "(missing)"]}
    assert cards_of(model.to_svg(X))[0].texts[-5:] == sides[1] + sides[2]


def test_many_branches_and_many_classes():
    X = pd.DataFrame({"shop": np.repeat([f"shop {i}" for i in range(40)], np.arange(40) + 10)})
    y = X.shop.str.replace("shop", "class")
    model = ID3Classifier().fit(X, y)
    svg = model.to_svg(X, y, row={"shop": "shop 0"})
    cards = cards_of(svg)
    assert "30 other classes" in svg
    assert "class 0" in cards[1].texts  # The lightest branch, shown for the row's sake.
    assert "+ 29 leaves" in cards[None].texts
    assert sum(int(re.search(r"train: (\d+)", card.hover)[1]) for node, card in cards.items() if node != 0) == len(X)
    assert "Share of class 7" in model.to_svg(event="class 7")


@pytest.mark.parametrize("kind", SINGLE_TREES)
def test_cards_never_overlap_or_leave_the_frame(kind):
    X, y = loans()
    svg = kind(max_depth=6).fit(X, y).to_svg(X[:500], y[:500], max_depth=6, row=X.iloc[0])
    cards, root = sorted(cards_of(svg).values(), key=lambda card: (card.x, card.y)), ElementTree.fromstring(svg)
    for first, second in zip(cards, cards[1:], strict=False):  # noqa: RUF007
        assert first.x + WIDTH < second.x or first.y + first.height < second.y
    assert all(
        card.x + WIDTH < int(root.get("width")) and card.y + card.height < int(root.get("height")) for card in cards
    )


def test_a_large_tree_opens_on_its_top_and_can_be_entered_anywhere():
    rng = np.random.default_rng(0)
    model = CARTRegressor(max_leaf_nodes=10_000).fit(rng.random((15_000, 3)), rng.random(15_000))
    tree, cards = model.tree_, cards_of(model.to_svg())
    assert set(cards) == set(np.flatnonzero(tree.depth <= 4))
    folded = [int(re.sub(r"\D", "", card.texts[-1])) for card in cards.values() if card.texts[-1].endswith("leaves")]
    assert sum(folded) + sum(tree.n_children[node] == 0 for node in cards) == 10_000
    assert len(model.to_html()) < 400_000
    deep = int(tree.parent[-1])
    assert set(cards_of(model.to_svg(node=deep))) == {deep, *tree.children_of(deep)}
    assert "use show(node=0)" in model.to_svg(max_depth=0, max_nodes=1)


def test_a_deep_path_needs_no_recursion():
    X, y = np.arange(1200.0)[:, None], np.arange(1200) % 2
    model = CARTClassifier(prune=None).fit(X, y)
    row = X[model.apply(X).argmax()]
    assert model.get_depth() > 1000
    assert len(cards_of(model.to_svg(X, y, row=row))) == model.tree_.node_count


def test_a_tree_of_one_leaf():
    X = pd.DataFrame({"x": [1, 1, 1]})
    for model, y in ((CARTRegressor(), [0, 0, 0]), (CARTClassifier(), list("aaa")), (C45Classifier(), list("aab"))):
        assert cards_of(model.fit(X, y).to_svg(X, y, row={"x": 1}))[0].texts[-1] == str(y[0])


def test_names_stay_text():
    name = MARKUP + "\x00\ud800"
    X = pd.DataFrame(np.array([[MARKUP], [MARKUP], ["]]>"], ["]]>"]], object), columns=pd.Index([name], dtype=object))
    y = [MARKUP, MARKUP, "<b>", "<b>"]
    picture = ID3Classifier().fit(X, y).show(X, y)
    assert f"{MARKUP}\ufffd\ufffd = {MARKUP}" in cards_of(picture.to_svg())[1].hover
    page = picture.to_html().encode().decode()
    assert page.count("</script>") == 1
    assert "<img" not in page
    assert "<b>" not in page


def test_themes():
    def luminance(colour):
        return ((np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / 255) ** 2.2) @ [0.2126, 0.7152, 0.0722] + 0.05

    for theme in (IN_THE_DARK, {colour: colour for colour in IN_THE_DARK}):
        for ink in (INK, MUTED):
            assert abs(np.log(luminance(theme[ink]) / luminance(theme[CARD]))) > np.log(4.5)
    model = CARTClassifier(max_depth=2).fit(*loans())
    assert PAPER not in model.to_svg(theme="dark")
    assert IN_THE_DARK[PAPER] not in model.to_svg(theme="light")


def test_notebook_display():
    X, y = loans()
    assert "sk-" in CARTClassifier()._repr_mimebundle_()["text/html"]
    assert "treejit-picture" not in CARTClassifier()._repr_html_()
    model = CARTClassifier(max_depth=2).fit(X, y)
    before, bundle = pickle.dumps(model), model._repr_mimebundle_(include=None, exclude=None)
    assert bundle == {"text/plain": repr(model), "text/html": model._repr_html_()}
    assert base64.b64decode(re.search(r'base64,([^"]+)', bundle["text/html"])[1]).decode() == model.to_svg()
    assert pickle.dumps(model) == before
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]
        assert not hasattr(model, "_repr_html_")
    diagram = make_pipeline(StandardScaler(), CARTClassifier(max_depth=2)).fit(X[["age"]], y)._repr_html_()
    assert "CARTClassifier" in diagram
    assert "treejit-picture" not in diagram


def test_saving(tmp_path):
    model = CARTClassifier(max_depth=2).fit(*loans())
    for name, expected in (("a.svg", model.to_svg()), ("a.HTML", model.to_html())):
        model.show().save(tmp_path / name)
        assert (tmp_path / name).read_text(encoding="utf-8") == expected
    with pytest.raises(ValueError, match=r"\.html, \.svg, \.png or \.pdf"):
        model.show().save(tmp_path / "a.jpg")


def test_refusals():
    X, y = loans()
    with pytest.raises(NotFittedError):
        CARTClassifier().show()
    model = CARTClassifier(max_depth=2).fit(X, y)
    for options, message in [
        ({"y": y}, "X alone"),
        ({"X": X, "y": y[:5]}, "inconsistent"),
        ({"X": X[["age"]]}, "missing columns"),
        ({"row": X}, "one row"),
        ({"row": {"age": 1}}, "missing columns"),
        ({"event": "bad"}, "event must be one of"),
        ({"node": 99}, "no node 99"),
        ({"max_depth": -1}, "max_depth"),
        ({"max_nodes": 0}, "max_nodes"),
        ({"theme": "blue"}, "theme"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.show(**options)
    with pytest.raises(TypeError, match="regress"):
        CARTRegressor(max_depth=1).fit(X, y).show(event=1)


def test_a_long_list_of_levels_is_counted_on_hover():
    X = pd.DataFrame({"x": [f"level {i:03}" for i in range(300)] * 5})
    cards = cards_of(CARTClassifier(max_depth=1).fit(X, X["x"] < "level 130").to_svg())
    listed = ", ".join(f"level {i:03}" for i in range(100))
    assert {cards[node].hover.partition("\n")[0] for node in (1, 2)} == {
        f"x {sign} {{{listed}, and 30 more}}" for sign in ("in", "not in")
    }
