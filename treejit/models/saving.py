"""An estimator to a model file, and back."""

import inspect
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from treejit.data.spelling import warn
from treejit.export import codec, container
from treejit.export.checks import require
from treejit.models.docstrings import documented

SAVED_AS: dict[str, type] = {}  # Every estimator, by the name that its files carry. `Estimator` fills it.
PACKED_FIT = "_packed_fit"  # Its key in a state.


def save(model: Any, path: container.FilePath, compress: bool) -> None:
    model._require_fit()
    path = _checked_path(path)
    kind = _saved_kind(model)
    parameters = {name: getattr(model, name) for name in inspect.signature(kind).parameters if hasattr(model, name)}
    for name, value in list(parameters.items()):
        try:
            codec.encode(value, bytearray())
        except TypeError:
            warn(
                f"A model file cannot hold {name}={value!r:.60}. The fit is saved whole, "
                f"but a new fit of the loaded model will use the default {name}."
            )
            del parameters[name]
    model._check_fit()  # Better to fail now than to write a file that will not open.
    arrays, declared = bytearray(), _saved_attributes(kind)
    fit = {name: value for name, value in model._fit_state().items() if name in declared}
    document = {"estimator": kind.__name__, "parameters": parameters, "fit": fit}
    container.write(path, {key: codec.encode(part, arrays) for key, part in document.items()}, arrays, compress)


def packed(model: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The state, with what a model file would hold of the fit as text and bytes."""
    if not model.__sklearn_is_fitted__():
        return state
    declared = _saved_attributes(_saved_kind(model))
    arrays = bytearray()
    fit = codec.encode({name: value for name, value in state.items() if name in declared}, arrays)
    rest = {name: value for name, value in state.items() if name not in declared}
    return rest | {PACKED_FIT: {"version": container.VERSION, "json": json.dumps(fit), "arrays": bytes(arrays)}}


def unpack(model: Any, parts: dict[str, Any]) -> None:
    """Give the model the fit that `packed` made. It may come from anywhere, and so is checked as a file is."""
    with _loading(f"this {type(model).__name__}"):
        container.check_version(parts["version"])
        _restore(model, codec.Decoder(memoryview(parts["arrays"])).decode(json.loads(parts["json"])))


def _restore(model: Any, fit: dict[str, Any]) -> None:
    require(fit.keys() <= _saved_attributes(type(model)), "attributes")
    model._set_fit(**model._fit_state() | fit)
    model._check_fit()


@contextmanager
def _loading(subject: str) -> Iterator[None]:
    try:
        yield
    except container.DamagedFile as error:
        raise ValueError(f"Cannot load {subject}: {error}.") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, zlib.error) as error:
        raise ValueError(f"Cannot load {subject}: its content is not a valid model ({error!r:.200}).") from None


def _saved_kind(model: Any) -> type:
    """The model's own class or, for a user's subclass, the nearest one that a file can name."""
    return next(kind for kind in type(model).__mro__ if kind in SAVED_AS.values())


def _saved_attributes(kind: type) -> set[str]:
    return {name for base in kind.__mro__ for name in inspect.get_annotations(base) if name.endswith("_")}


def _checked_path(path: container.FilePath) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(
            f"path must name a file, not be a {type(path).__name__}. To keep a model in memory, use pickle."
        )
    return os.fsdecode(path)


@documented
def load(path: container.FilePath) -> Any:
    """Open a file that `save` wrote. The file is validated, and no code in it is run.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> treejit.CARTClassifier(max_depth=2).fit(X, y).save("iris.treejit")
    >>> treejit.load("iris.treejit").get_n_leaves()
    3
    """
    path = _checked_path(path)
    with _loading(repr(path)):
        document, arrays = container.read(path)
        decoder = codec.Decoder(arrays)
        if (name := document["estimator"]) not in SAVED_AS:
            raise container.DamagedFile(f"it holds a {name!r:.60}, which this treejit lacks. Upgrade treejit")
        model = SAVED_AS[name](**decoder.decode(document["parameters"]))
        _restore(model, decoder.decode(document["fit"]))
    return model
