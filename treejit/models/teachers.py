"""Asks any fitted model for its answers, and checks that it suits the table and the task."""

import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from treejit.data.tables import Table, listed, read_table
from treejit.data.targets import read_labels, read_numbers
from treejit.data.values import as_level


def check_teacher(teacher: Any) -> None:
    if isinstance(teacher, type) or not (hasattr(teacher, "predict") or hasattr(teacher, "predict_proba")):
        raise ValueError(
            f"teacher must be 'auto', None or a fitted model with predict or predict_proba, not {teacher!r:.60}."
        )
    if getattr(teacher, "n_outputs_", 1) > 1:
        raise ValueError("The teacher has several targets. Pass a model of one, such as for_target gives.")


def numbers_from(teacher: Any, X: Any) -> np.ndarray:
    """(rows, 1): a regressor's predictions."""
    if hasattr(teacher, "predict_proba"):
        raise ValueError("The teacher is a classifier, and this tree predicts numbers. Use SmallTreeClassifier.")
    return read_numbers(_ask(teacher, "predict", X), "the teacher's prediction", read_table(X))[:, None]


def probabilities_from(teacher: Any, X: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """(rows, classes) probabilities, and the sorted classes. If `classes` are given, the teacher must have those."""
    declared = getattr(teacher, "classes_", None)
    if hasattr(teacher, "predict_proba"):
        shares = _checked_probabilities(_ask(teacher, "predict_proba", X), read_table(X).n_rows)
        if declared is None:
            declared = np.arange(shares.shape[1]) if classes is None else classes
        if len(declared) != shares.shape[1]:
            raise ValueError(
                f"The teacher gives {shares.shape[1]} probabilities for a row, but there are {len(declared)} classes."
            )
        own = np.asarray(declared)
    else:
        shares, own = _votes(teacher, X)
    if classes is None:
        classes = read_labels(own if declared is None else declared, None).classes
    assert classes is not None
    places = {as_level(label): place for place, label in enumerate(classes)}
    known = [as_level(label) for label in (own if declared is None else declared)]
    if not places.keys() >= set(known) or (declared is not None and len(known) < len(places)):
        raise ValueError(
            f"The teacher has the classes {listed(known)}, but y has {listed(list(places))}. "
            "Give y the teacher's labels, or leave y out."
        )
    in_order = np.zeros((len(shares), len(classes)))
    in_order[:, [places[as_level(label)] for label in own]] = shares
    return in_order, classes


def _votes(teacher: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """For a teacher that gives only labels: 1 for each row's, among those that it gave."""
    answers = _ask(teacher, "predict", X)
    try:
        votes = read_labels(answers, read_table(X))
    except ValueError as error:
        raise ValueError(
            f"The teacher's predictions are not a class for each row. For numbers, use SmallTreeRegressor. {error}"
        ) from None
    assert votes.classes is not None
    return votes.values[:, None] == np.arange(len(votes.classes)), votes.classes


def _checked_probabilities(answers: np.ndarray, n_rows: int) -> np.ndarray:
    shares = answers.astype(np.float64)
    if shares.ndim == 1:  # The second of two classes'.
        shares = np.column_stack([1 - shares, shares])
    if (
        shares.ndim != 2
        or len(shares) != n_rows
        or not (shares >= 0).all()
        or not np.allclose(shares.sum(1), 1, 0, 1e-3)
    ):
        raise ValueError("The teacher's predict_proba must give each row probabilities that add up to 1.")
    return shares / shares.sum(axis=1, keepdims=True)


def _ask(teacher: Any, method: str, X: Any) -> np.ndarray:
    X = _in_teachers_order(teacher, X, read_table(X))
    try:
        answers = np.asarray(getattr(teacher, method)(X))
    except NotFittedError:
        raise ValueError("The teacher is not fitted. Fit it first, or pass teacher='auto'.") from None
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(
            f"The teacher cannot predict X. Pass X as the teacher was fitted on it. It says: {error}"
        ) from error
    return answers[:, 0] if answers.shape[1:] == (1,) and method == "predict" else answers


def _in_teachers_order(teacher: Any, X: Any, table: Table) -> Any:
    """Some libraries match columns by position alone, and would answer wrongly for another order."""
    expected = [_plain(name) for name in getattr(teacher, "feature_names_in_", ())]
    given = [_plain(name) for name in table.names]
    has_names = table.named and not all(re.fullmatch(r"Column_\d+", name) for name in expected)
    if has_names and expected != given:
        lacking = [name for name in expected if name not in given]
        extra = [name for name, plain in zip(table.names, given, strict=True) if plain not in expected]
        if lacking or extra:
            faults = [f"X {fault} {listed(names)}" for fault, names in (("lacks", lacking), ("adds", extra)) if names]
            raise ValueError(f"The teacher was fitted on other columns: {', and '.join(faults)}. Pass the teacher's.")
        if not isinstance(X, pd.DataFrame):
            raise ValueError(f"The teacher was fitted on columns in another order. Pass {listed(expected)}.")
        return X.iloc[:, [given.index(name) for name in expected]]
    n_expected = getattr(teacher, "n_features_in_", None)
    if n_expected and n_expected != len(given):
        raise ValueError(f"The teacher was fitted on {n_expected} columns, but X has {len(given)}. Pass the teacher's.")
    return X


def _plain(name: Any) -> str:
    """LightGBM writes a space in a name as an underscore, and calls an array's columns Column_0 and so on."""
    return str(name).replace(" ", "_")
