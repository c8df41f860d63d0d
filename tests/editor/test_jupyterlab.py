"""The editor in a real JupyterLab, in headless Chromium. These tests run when TREEJIT_TEST_JUPYTERLAB is set."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.skipif(
    not os.environ.get("TREEJIT_TEST_JUPYTERLAB"), reason="TREEJIT_TEST_JUPYTERLAB is not set"
)

PATIENCE = 120  # Seconds. The first request may compile kernels.
LIGHT, DARK = "rgb(255, 255, 255)", "rgb(20, 23, 28)"
MARKUP = "<img src=x onerror=alert(1)> $a$"
OPENING = f"""
import treejit
from tests.tables import plain_table

(X, y), (X_test, y_test) = plain_table("gini"), plain_table("gini", 300, seed=1)
X[{MARKUP!r}] = X_test[{MARKUP!r}] = 1
editor = treejit.CARTClassifier(max_depth=3).explore(X, y, X_test, y_test)
editor
""".strip()
CHECKING = """
exec(editor.code)
print("rebuilt:", tree.to_text() == editor.model.to_text(), tree.get_n_leaves(), tree.segment_names_)
""".strip()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A server of our own on loopback: its folder, and its address with the token."""
    folder = tmp_path_factory.mktemp("lab")
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(folder / name) for name in homes}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), "JUPYTER_TOKEN": secrets.token_hex()}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--expose-app-in-browser", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(folder.glob("JUPYTER_RUNTIME_DIR/jpserver-*-open.html")):  # Written after the JSON file.
            assert server.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.1)
        about = json.loads(next(folder.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")).read_text())
        yield folder, f"http://127.0.0.1:{about['port']}", about["token"]
    finally:
        server.terminate()
        server.wait(PATIENCE)


@pytest.fixture
def page(lab):
    """A notebook whose first cell has opened the editor."""
    folder, address, token = lab
    cells = [nbformat.v4.new_code_cell(source) for source in (OPENING, CHECKING)]
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / "trees.ipynb")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 1200})
        page.set_default_timeout(PATIENCE * 1000)
        faults = []
        page.on("pageerror", lambda error: "blob:" in error.stack and faults.append(error))  # The widget's script.
        page.on("dialog", faults.append)
        page.goto(f"{address}/lab/tree/trees.ipynb?token={token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        run_cell(page, 0)
        yield page
        assert not faults


def command(page, name, **arguments):
    page.evaluate("([name, given]) => jupyterapp.commands.execute(name, given).then(() => null)", [name, arguments])


def run_cell(page, number):
    page.evaluate("number => { jupyterapp.shell.currentWidget.content.activeCellIndex = number }", number)
    command(page, "notebook:run-cell")


def settled(editor):
    expect(editor).not_to_have_attribute("aria-busy", "true")


def test_a_tree_is_built_by_hand_and_outlives_its_kernel(page, lab):
    editor = page.locator(".treejit-editor")
    cards, size, rule = (editor.locator(name) for name in ("[data-card]", ".treejit-size", ".treejit-rule"))
    still = page.get_by_alt_text("The edited tree")

    def press(name):
        editor.get_by_role("button", name=name, exact=True).click()
        settled(editor)

    expect(cards).to_have_count(1)
    expect(still).to_be_hidden()
    expect(editor.locator(".treejit-candidates li svg")).to_have_count(6)
    expect(editor.locator(".treejit-candidates li").last).to_contain_text(MARKUP)

    # With the mouse: drag a cut, type one, add one.
    editor.locator('[data-key="open 1"]').click()
    cut, branches = editor.get_by_label("Cut 1", exact=True), editor.locator(".treejit-draft [role=status] tbody tr")
    chart = editor.locator(".treejit-cuts").bounding_box()
    editor.get_by_role("slider", name="Drag cut 1").hover()
    page.mouse.down()
    page.mouse.move(chart["x"] + 0.8 * chart["width"], chart["y"] + 30, steps=8)
    page.mouse.up()
    expect(cut).to_have_value("7")
    expect(branches.first).to_contain_text("count <= 7")
    cut.fill("99")
    press("Accept")
    expect(editor.get_by_role("alert")).to_contain_text("sends none of node 0's rows right")
    expect(cards).to_have_count(1)
    cut.fill("2")
    settled(editor)
    press("Add a cut")
    expect(branches).to_have_count(3)
    press("Accept")
    expect(size).to_have_text("3 leaves")
    expect(editor.locator(".treejit-bar .treejit-better").first).to_contain_text("+0.")

    # Regroup levels at a leaf, and name it.
    editor.locator('[data-node="1"]').click()
    expect(rule).to_have_text("count <= 2")
    editor.locator('[data-key="open 2"]').click()
    editor.get_by_label("Branch of Oslo").select_option(label="3")
    expect(branches.last).to_contain_text("city = Oslo")
    press("Accept")
    editor.get_by_label("Segment name").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(editor.locator('[data-node="1"]')).to_contain_text("<img src=x")
    expect(size).to_have_text("5 leaves")

    # By keyboard alone. "dd" would delete the cell if JupyterLab saw it.
    editor.get_by_role("tree").focus()
    for key in ("d", "d", "ArrowDown", "Delete"):
        page.keyboard.press(key)
    expect(rule).to_have_text("count > 2")
    expect(size).to_have_text("4 leaves")
    editor.locator('[data-key="open 0"]').press("Enter")
    expect(editor.get_by_role("slider", name="Drag cut 1")).to_be_focused()
    before = cut.input_value()
    page.keyboard.press("ArrowRight")
    assert float(cut.input_value()) > float(before)
    page.keyboard.press("Escape")
    expect(editor.locator('[data-key="open 0"]')).to_be_focused()
    page.keyboard.press("Control+z")
    expect(size).to_have_text("5 leaves")
    page.keyboard.press("Control+Shift+z")
    expect(size).to_have_text("4 leaves")
    editor.get_by_role("button", name="Grow subtree").press("Enter")
    expect(size).to_have_text("7 leaves")
    slider = editor.get_by_label("Leaves along the pruning path")
    slider.press("Home")
    expect(cards).to_have_count(1)
    slider.press("End")
    settled(editor)
    expect(size).to_have_text("7 leaves")

    press("Code")
    expect(editor.locator(".treejit-source")).to_contain_text("feature='count', threshold=[2, ")
    for theme, paper in (("JupyterLab Dark", DARK), ("JupyterLab Light", LIGHT)):
        command(page, "apputils:change-theme", theme=theme)
        expect(editor).to_have_css("background-color", paper)
        expect(editor.locator(".treejit-canvas > svg > rect")).to_have_css("fill", paper)
    run_cell(page, 1)
    expect(page.locator(".jp-OutputArea").last).to_contain_text(f"rebuilt: True 7 {{1: {MARKUP!r}}}")

    command(page, "docmanager:save")
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    shutil.copy(lab[0] / "trees.ipynb", lab[0] / "later.ipynb")
    page.goto(f"{lab[1]}/lab/workspaces/later/tree/later.ipynb")
    expect(still).to_be_visible()
    svg = base64.b64decode(still.get_attribute("src").partition(",")[2]).decode()
    assert re.search(r"\b7 leaves", svg)
