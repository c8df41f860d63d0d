"""Runs the notebooks, and compares their outputs. To store new outputs in all of them, or in some:

python -m tests.notebooks [notebooks/cart.ipynb ...]
"""

import os
import re
import sys
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PROGRESS = re.compile(r"treejit: compiling .*\n|.*\r")  # What only a first or a slow run writes to stderr.
TIMING = re.compile(r"\d[\d.]* ?(?:[nµμum]?s|seconds?|min)\b")
NUMBER = re.compile(r"(-?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)")


def executed(path):
    """The notebook with new outputs. It runs on this checkout, in a folder that is then removed."""
    notebook = nbformat.read(path, as_version=4)
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True, store_widget_state=False)
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder, env=environment)
    notebook.metadata.language_info = {"name": "python"}
    for cell in code_cells(notebook):
        for output in cell.outputs:
            if output.get("name") == "stderr":
                output.text = PROGRESS.sub("", output.text)
        cell.outputs = [output for output in cell.outputs if output.get("text") != ""]
    return notebook


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


class _Text(HTMLParser):
    """What stands between the tags: a table's cells, or a picture's words with its style and script."""

    def __init__(self, html):
        super().__init__()
        self.parts = []
        self.feed(html)

    def handle_data(self, data):
        self.parts.append(data)


def text_of(cell):
    """What a cell's outputs say. A plot's pixels differ from machine to machine, so it only counts as being there."""
    parts = []
    for output in cell.outputs:
        data = output.get("data", {})
        if "text/html" in data:
            parts += _Text(data["text/html"]).parts
        elif "image/png" in data:
            parts.append("(plot)")
        elif output.get("name") != "stderr":
            parts.append(output.get("text") or data.get("text/plain", ""))
    return " ".join(" ".join(parts).split())


def first_difference(stored, fresh):
    """The two texts round the first place where they differ in more than timings and last digits, or None."""
    old, new = (NUMBER.split(TIMING.sub("(time)", text)) for text in (stored, fresh))  # Numbers have the odd places.
    for place, (first, second) in enumerate(zip(old, new, strict=False)):
        if first != second and not (place % 2 and _are_close(first, second)):
            start = len("".join(old[:place])) + len(os.path.commonprefix([first, second]))  # noqa: RUF071
            return tuple("".join(parts)[max(start - 60, 0) : start + 60] for parts in (old, new))
    return None if len(old) == len(new) else (stored[-120:], fresh[-120:])


def _are_close(first, second):
    """Whole numbers must be equal. Others may differ by one in the last digit, or past the sixth."""
    numbers = [float(text.replace(",", "")) for text in (first, second)]
    units = [_last_digit(text) for text in (first, second) if re.search("[.e]", text)]
    if not units:
        return numbers[0] == numbers[1]
    return abs(numbers[0] - numbers[1]) <= max(1.5 * min(units), 1e-6 * abs(numbers[0]), 1e-12)


def _last_digit(text):
    digits, _, exponent = text.partition("e")
    return 10.0 ** (min(int(exponent or 0), 300) - len(digits.partition(".")[2]))


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        nbformat.write(executed(path), path)
        print(f"ran {Path(path).name}")
