"""The picture in headless Chromium."""

import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.views.test_picture import MARKUP, cards_of, loans
from treejit import CARTClassifier, ID3Classifier

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

LIGHT, DARK = "rgb(255, 255, 255)", "rgb(20, 23, 28)"
BOXES = """() => [...document.querySelectorAll('.treejit-cards > *')].flatMap(mark => {
    const { x, y, width, height } = mark.getBoundingClientRect(), corner = mark.ownerSVGElement.getBoundingClientRect();
    return [x - corner.x, y - corner.y, width, height];
})"""
SPILLED = """() => [...document.querySelectorAll('[data-card]')].flatMap(card => {
    const frame = card.querySelector('rect').getBoundingClientRect();
    const texts = [...card.querySelectorAll(':scope > text')];
    const boxes = texts.map(text => text.getBoundingClientRect());
    const collide = (a, b) => a !== b && a.left < b.right && b.left < a.right && Math.abs(a.bottom - b.bottom) < 4;
    return texts.filter((text, i) => boxes[i].left < frame.left || boxes[i].right > frame.right
        || boxes.some(other => collide(boxes[i], other))).map(text => text.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails a test whose page has an error or asks the network for anything."""
    page, faults = browser.new_page(viewport={"width": 1500, "height": 1000}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("blob:") or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def model():
    return CARTClassifier(max_depth=5).fit(*loans())


def opened(page, html):
    page.set_content(html)
    page.wait_for_function("!document.querySelector('.treejit-picture:not(.treejit-live)')")
    return page.locator("[data-card]")


def without(tags, html):
    return re.sub(rf"(?s)<({tags})>.*?</\1>", "", html)


def paper(page):
    return page.eval_on_selector(".treejit-tree > rect", "paper => getComputedStyle(paper).fill")


def test_unfolding_gives_what_python_draws(page, model):
    X, y = loans(400, 1)
    page.set_content(without("script", model.to_html(X, y, max_depth=3)))
    expected = page.evaluate(BOXES)
    opened(page, model.to_html(X, y, max_depth=2))
    page.get_by_title("Unfold a level").click()
    np.testing.assert_allclose(page.evaluate(BOXES), expected, atol=0.6)


def test_folding_by_pointer_and_keyboard_leaves_other_pictures_alone(page, model):
    cards = opened(page, model.show(max_depth=1)._repr_html_() * 2)
    assert cards.count() == 6
    assert page.locator(".treejit-tools").count() == 2
    assert not page.get_by_alt_text("The tree").first.is_visible()
    cards.nth(1).click()
    assert [picture.locator("[data-card]").count() for picture in page.locator(".treejit-picture").all()] == [5, 3]
    page.keyboard.press("Enter")
    assert cards.count() == 6
    cards.first.click()
    assert f"+ {model.get_n_leaves()} leaves" in cards.first.text_content()


def test_zoom_pan_and_fit(page, model):
    cards, svg = opened(page, model.to_html(max_depth=5)), page.locator("svg")
    before, n_cards = svg.bounding_box(), cards.count()
    page.get_by_title("Zoom in").click()
    assert svg.bounding_box()["width"] == pytest.approx(1.25 * before["width"], abs=1)
    left, root = svg.bounding_box()["x"], cards.nth(3).bounding_box()
    page.mouse.move(root["x"] + 150, root["y"] + 20)
    page.mouse.down()
    page.mouse.move(root["x"] + 100, root["y"] + 20, steps=5)
    page.mouse.up()
    assert svg.bounding_box()["x"] == pytest.approx(left - 50, abs=2)
    assert cards.count() == n_cards
    page.get_by_title("Fit the whole tree").click()
    assert svg.bounding_box()["height"] <= page.locator(".treejit-view").bounding_box()["height"]


def test_a_column_lights_its_splits_and_the_view_downloads(page, model):
    cards = opened(page, model.to_html(max_depth=2))
    page.locator("[data-feature] text").first.hover()
    name, lit = (
        model.feature_names_in_[model.feature_importances_.argmax()],
        page.locator("[data-card]:not(.treejit-dimmed)"),
    )
    assert 0 < lit.count() < cards.count()
    assert any(text.startswith(name) for text in lit.all_text_contents())
    with page.expect_download() as download:
        page.get_by_title("Download this view").click()
    assert set(cards_of(download.value.path().read_text(encoding="utf-8"))) == set(range(7))


def test_theme_follows_system_then_notebook_then_choice(page, model):
    fragment = model.show()._repr_html_()
    page.emulate_media(color_scheme="dark")
    for html, expected in [
        (model.to_svg(), DARK),
        (without("script", fragment), DARK),
        (without("script|style", fragment), LIGHT),
        (f'<body data-jp-theme-light="true">{fragment}', LIGHT),
        (f'<body class="vscode-dark">{model.show(theme="light")._repr_html_()}', LIGHT),
    ]:
        page.set_content(html)
        assert paper(page) == expected
    opened(page, fragment)
    page.get_by_title("Switch between light and dark").click()
    assert paper(page) == LIGHT
    page.emulate_media(color_scheme="light")
    page.set_content(f'<html theme="dark">{fragment}')  # As in Colab.
    assert paper(page) == DARK


def test_it_is_readable_without_scripts_styles_or_inline_svg(page, model):
    bare = re.sub(r' (style|class)="[^"]*"', "", without("script|style", model.show()._repr_html_()))
    page.set_content(bare)
    assert page.locator("text", has_text="All rows").last.is_visible()
    page.set_content(re.sub(r"<(?!img)[^>]*>", "", bare))
    assert page.get_by_alt_text("The tree").evaluate("image => image.naturalWidth") > 600


@pytest.mark.parametrize("font", ["monospace", "serif", "sans-serif"])
def test_text_fits_in_any_font(page, model, font):
    X, y = loans(400, 1)
    opened(page, model.to_html(X, y, row=X.iloc[0], max_depth=4))
    page.add_style_tag(content=f"text {{ font-family: {font}; font-size: 13px }}")
    assert page.evaluate(SPILLED) == []


def test_long_names_fit_their_cards_and_markup_stays_text(page):
    rng = np.random.default_rng(0)
    levels = ["神奈川県横浜市みなとみらい二十一地区", "WWW MMM " * 9, MARKUP, "a_long_name_" * 9, "b"]
    X = pd.DataFrame({"CUSTOMER_LIFETIME_VALUE_" * 4: rng.lognormal(20, 1, 900), MARKUP: rng.choice(levels, 900)})
    y = rng.choice(levels, 900)
    for kind in (CARTClassifier, ID3Classifier):
        opened(page, kind(max_depth=3).fit(X, y).to_html(X[:500], y[:500], row=X.iloc[0], max_depth=3))
        assert page.evaluate(SPILLED) == []
        assert page.locator("img").count() == 0
        assert page.evaluate("window.ran") is None


def test_folding_a_level_only_folds_and_unfolding_adds_one(page, model):
    cards = opened(page, model.to_html(row=loans()[0].iloc[0], max_depth=1))
    counts = [cards.count()]
    for _ in range(5):
        page.get_by_title("Fold a level", exact=True).click()
        counts.append(cards.count())
    assert counts == [11, 9, 7, 5, 3, 1]
    page.get_by_title("Unfold a level").click()
    assert cards.count() == 3


def test_the_list_sorts_and_leads_to_a_leaf_with_its_rule(page, model):
    opened(page, model.to_html(max_depth=1))
    rules, note = model.rules(), page.locator(".treejit-note")
    page.get_by_title("List the segments").click()
    ids = page.locator("tbody td:first-child")
    assert rules["rate"][list(map(int, ids.all_text_contents()))].tolist() == sorted(rules["rate"], reverse=True)
    page.locator("th button", has_text="rows").click()
    page.keyboard.press("Enter")
    assert rules["n"][list(map(int, ids.all_text_contents()))].tolist() == sorted(rules["n"])
    leaf = int(ids.first.text_content())
    ids.first.click()
    card = page.locator("[data-card][aria-current]")
    assert f"leaf {leaf}" in card.text_content()
    playwright.expect(card).to_be_in_viewport(ratio=0.99)
    assert note.inner_text().splitlines()[:2] == [f"Leaf {leaf}", rules["rule"][leaf]]
    card = page.locator(f'[data-card="{card.get_attribute("data-card")}"]')
    card.click()
    assert note.is_hidden()
    card.click()
    assert rules["rule"][leaf] in note.inner_text()


def test_the_download_is_what_is_on_the_screen(page, model):
    page.set_viewport_size({"width": 700, "height": 500})
    opened(page, model.to_html(max_depth=4))
    for title in ("Zoom in", "Zoom in", "Switch between light and dark"):
        page.get_by_title(title).click()
    view = page.locator(".treejit-view")
    view.evaluate("view => view.scrollTo(150, 200)")
    on_screen = Image.open(io.BytesIO(view.screenshot())).convert("L")
    with page.expect_download() as download:
        page.get_by_title("Download this view").click()
    page.set_content(download.value.path().read_text(encoding="utf-8"))
    saved = Image.open(io.BytesIO(page.locator("svg").screenshot())).convert("L")
    np.testing.assert_allclose(saved.size, on_screen.size, atol=1)
    coarse = [np.asarray(image.resize((60, 40)), float)[1:-1, 1:-1] for image in (saved, on_screen)]
    assert np.abs(coarse[0] - coarse[1]).mean() < 1
    assert coarse[0].std() > 5


@pytest.mark.parametrize("width", [700, 400])
def test_it_fits_a_notebooks_pane(page, model, width):
    pane = f'<div id="pane" style="width:{width}px;height:450px;overflow:auto"><div style="height:200px"></div>'
    opened(page, pane + model.show(max_depth=5)._repr_html_() + '<div style="height:900px"></div></div>')
    page.get_by_title("Fit the whole tree").click()
    for part in [page.locator("svg"), *page.locator(".treejit-tools button").all()]:
        playwright.expect(part).to_be_in_viewport(ratio=0.99)
