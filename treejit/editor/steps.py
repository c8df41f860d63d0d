"""An edit as a call to one of a model's methods, which can be made, or written as Python."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treejit.edit.workbench import Workbench

NEED_ROWS = ("with_split", "grown")


@dataclass(frozen=True)
class Step:
    method: str
    arguments: dict[str, Any]

    def applied_to(self, model: Any, bench: Workbench) -> Any:
        rows = (bench, None) if self.method in NEED_ROWS else ()
        return getattr(model, self.method)(*rows, **self.arguments)


class Script:
    """Python that leaves a tree in `tree`. It reads `X` and `y`, and perhaps `sample_weight` and `model`."""

    def __init__(self, is_weighted: bool) -> None:
        self.imports: set[str] = set()
        self.weights = ["sample_weight=sample_weight"] if is_weighted else []

    def text(self, model: Any, is_plain_fit: bool, steps: Sequence[Step]) -> str:
        """`is_plain_fit` says that fitting the model's parameters to the rows gives the tree before the first step."""
        if is_plain_fit:
            lines = [f"tree = {self._unfitted(model)}.fit({', '.join(['X', 'y', *self.weights])})"]
        else:
            lines = ["tree = model  # The one that explore was called on."]
        for step in steps:
            arguments = self._keywords(step.arguments)
            if step.method in NEED_ROWS:
                arguments = ["X", "y", *arguments, *self.weights]
            lines.append(f"tree = tree.{step.method}({', '.join(arguments)})")
        if self.imports:
            lines = [*sorted(self.imports), "", *lines]
        return "\n".join(lines) + "\n"

    def _unfitted(self, model: Any) -> str:
        kind = type(model)
        if kind.__module__.startswith("treejit."):
            defaults = kind().get_params(deep=False)
            parameters = model.get_params(deep=False).items()
            try:
                given = self._keywords({name: own for name, own in parameters if repr(own) != repr(defaults[name])})
            except TypeError:  # A parameter such as a splitter cannot be written out.
                pass
            else:
                self.imports.add("import treejit")
                return f"treejit.{kind.__name__}({', '.join(given)})"
        self.imports.add("import sklearn")
        return "sklearn.clone(model)"

    def _keywords(self, arguments: dict[str, Any]) -> list[str]:
        return [f"{name}={self._literal(value)}" for name, value in arguments.items()]

    def _literal(self, value: Any) -> str:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (str, bytes, bool, int, float):
            return repr(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self._literal, value))}]"
        if isinstance(value, tuple):
            return f"({', '.join(map(self._literal, value))}{',' if len(value) == 1 else ''})"
        if isinstance(value, dict):
            items = (f"{self._literal(key)}: {self._literal(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        if isinstance(value, pd.Interval):
            self.imports.add("import pandas as pd")
            return f"pd.Interval({self._literal(value.left)}, {self._literal(value.right)}, {value.closed!r})"
        if isinstance(value, pd.Timestamp | pd.Timedelta | pd.Period):
            self.imports.add("import pandas as pd")
            return f"pd.{value!r}"
        raise TypeError(f"{value!r} cannot be written as Python. Use text or a number in its place.")
