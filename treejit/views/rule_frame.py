"""The table that `rules` returns."""

import pandas as pd

LONGEST_RULE = 2_000  # Characters. A list of thousands of levels would fill the notebook.
STYLES = {"rule": "min-width: 24em; text-align: left", "query": "min-width: 12em; text-align: left"}


class RuleFrame(pd.DataFrame):
    """A DataFrame whose `rule` column a notebook shows whole, also after sorting it or picking columns."""

    @property
    def _constructor(self) -> type["RuleFrame"]:
        return RuleFrame

    def _repr_html_(self) -> str | None:
        shown, names = pd.DataFrame(self), list(self.columns)
        if "rule" not in names:
            return shown._repr_html_()
        width = pd.get_option("display.max_colwidth")
        if width is not None and names.count("query") == 1:  # It repeats the rule, so it stays as short as usual.
            shown = shown.assign(query=shown["query"].map(lambda query: _cut(query, width)))
        whole = None if width is None else max(width, LONGEST_RULE)
        with pd.option_context("display.max_colwidth", whole, "display.html.use_mathjax", False):
            table = shown._repr_html_()
        if table is None:
            return None
        # A style applies to the whole notebook, so its name holds the places of the columns.
        places = {column: names.index(column) + 1 for column in STYLES if column in names}
        name = "treejit-rules-" + "-".join(map(str, places.values()))
        style = f".{name} table.dataframe {{ table-layout: auto }}"
        for column, place in places.items():
            style += f" .{name} table.dataframe td:nth-of-type({place}) {{ {STYLES[column]} }}"
        return f'<div class="{name}"><style>{style}</style>{table}</div>'


def _cut(query: object, width: int) -> object:
    return query[: width - 3] + "..." if isinstance(query, str) and len(query) > width else query
