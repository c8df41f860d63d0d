"""Reads an object or a file with its library's reader."""

import json
import os
import re
from typing import Any

from treejit.converters import catboost, lightgbm, scikit_learn, ubjson, xgboost
from treejit.converters.foreign import ForeignModel, Refusal
from treejit.data.tables import Table

MOST_BYTES = 2**30
HEAD_BYTES = 64
JSON = re.compile(rb'\s*\{\s*"')
UBJSON = re.compile(rb"\{[iUIlL]")
LIGHTGBM_TEXT = re.compile(rb"tree\r?\n")
OTHER_FORMATS = {  # By their first bytes.
    b"\x80": "it is a pickle, and opening one runs its code. If you trust it, load it and convert the object",
    b"CBM1": "it is in CatBoost's binary format. Save it with format='json', or load it and convert the object",
    b"binf": "it is in XGBoost's old binary format. Load it with XGBoost, and save it as .json or .ubj",
    b"\x89treejit": "it is a treejit model already. Open it with treejit.load",
}
BOOSTERS = {
    "xgboost.Booster": xgboost.read_object,
    "xgboost.XGBModel": xgboost.read_object,
    "lightgbm.Booster": lightgbm.read_object,
    "lightgbm.LGBMModel": lightgbm.read_object,
    "catboost.CatBoost": catboost.read_object,
}
READERS = BOOSTERS | {f"sklearn.{base}": scikit_learn.read_object for base in scikit_learn.BASES}


def reader_of(model: Any) -> Any:
    """By the names of its classes, so that no library has to be imported."""
    for kind in type(model).__mro__:
        if reader := READERS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            return reader
    raise TypeError(
        f"Cannot convert a {type(model).__name__}. Pass a model of XGBoost, LightGBM or CatBoost, or the path of its "
        "file, or one of scikit-learn's trees, forests and gradient boosters. Of a pipeline, pass the last step; "
        "of a search, best_estimator_."
    )


def read_object(model: Any, table: Table | None) -> ForeignModel:
    """A scikit-learn estimator has labels, where the booster inside it has numbers."""
    foreign = reader_of(model)(model, table)
    if not hasattr(model, "__sklearn_tags__") or reader_of(model) is catboost.read_object:
        return foreign
    labels = getattr(model, "classes_", None)
    if (labels is None) != (foreign.classes is None):
        own, other = ("regressor", "classifier") if labels is None else ("classifier", "regressor")
        raise Refusal(f"it is a {own} with the objective of a {other}. Convert the Booster inside it, to get a {other}")
    foreign.classes = labels
    return foreign


def read_file(path: str, table: Table | None) -> ForeignModel:
    """The first bytes tell the format, whatever the file's name."""
    with open(path, "rb") as file:
        head = file.read(HEAD_BYTES)
        if not any(start.match(head) for start in (JSON, UBJSON, LIGHTGBM_TEXT)):
            raise _other_format(head)
        if os.fstat(file.fileno()).st_size > MOST_BYTES:
            raise Refusal(f"it is over the limit of {MOST_BYTES:,} bytes. Load it yourself, and convert the object")
        data = head + file.read(MOST_BYTES)
    if LIGHTGBM_TEXT.match(head):
        return lightgbm.read_text(data.decode(), table)
    document = json.loads(data) if JSON.match(head) else ubjson.decode(data)
    if "learner" in document:
        return xgboost.read_document(document, table)
    if "tree_info" in document:
        return lightgbm.read_document(document, table)
    if "features_info" in document:
        return catboost.read_document(document, table)
    raise _other_format(head)


def _other_format(head: bytes) -> Refusal:
    for start, reason in OTHER_FORMATS.items():
        if head.startswith(start):
            return Refusal(reason)
    return Refusal(
        "it is not a file that save_model writes: XGBoost's JSON or UBJSON, LightGBM's text, or CatBoost's JSON"
    )
