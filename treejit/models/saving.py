"""An estimator's fit as a whole: replaced in one step, saved, and loaded."""

import inspect
import os
import zlib
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from treejit.data.schema import Schema
from treejit.data.spelling import warn
from treejit.export import codec, container
from treejit.export.checks import check_schema, require


class Saveable(BaseEstimator):
    schema_: Schema

    saved_as: ClassVar[dict[str, type["Saveable"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("treejit.") and "__init__" in vars(cls):
            cls.saved_as[cls.__name__] = cls

    def save(self, path: container.FilePath, *, compress: bool = True) -> None:
        """Write the fitted model to one file, which `treejit.load` opens. The write is atomic, and has no pickle.

        Without `compress`, a forest takes four times the room, saves four times as fast and loads twice as fast.
        """
        self._require_fit()
        path = _checked_path(path)
        kind = next(kind for kind in type(self).__mro__ if kind in self.saved_as.values())
        parameters = {name: getattr(self, name) for name in inspect.signature(kind).parameters if hasattr(self, name)}
        for name, value in list(parameters.items()):
            try:
                codec.encode(value, bytearray())
            except TypeError:
                warn(
                    f"A model file cannot hold {name}={value!r:.60}. The fit is saved whole, "
                    f"but a new fit of the loaded model will use the default {name}."
                )
                del parameters[name]
        self._check_fit()  # Better to fail now than to write a file that will not open.
        arrays, declared = bytearray(), _saved_attributes(kind)
        fit = {name: value for name, value in self._fit_state().items() if name in declared}
        document = {"estimator": kind.__name__, "parameters": parameters, "fit": fit}
        container.write(path, {key: codec.encode(part, arrays) for key, part in document.items()}, arrays, compress)

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in self.__dict__

    def _require_fit(self) -> None:
        if "schema_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _fit_state(self) -> dict[str, Any]:
        """Attributes that end in an underscore are the fit."""
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _check_fit(self) -> None:
        """Raise unless a fit that came from a file is safe to use."""
        check_schema(self.schema_)
        event = vars(self).get("_event_", 0)
        require(type(event) is int and event in (0, 1), "classes")

    def _set_fit(self, **fitted: Any) -> None:
        """Replace the whole fit in one step, so that a failed one leaves the earlier one intact."""
        kept = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}
        self.__dict__ = kept | {name: value for name, value in fitted.items() if value is not None}


def _saved_attributes(kind: type) -> set[str]:
    return {name for base in kind.__mro__ for name in inspect.get_annotations(base) if name.endswith("_")}


def _checked_path(path: container.FilePath) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(
            f"path must name a file, not be a {type(path).__name__}. To keep a model in memory, use pickle."
        )
    return os.fsdecode(path)


def load(path: container.FilePath) -> Any:
    """Open a file that `save` wrote. The file is validated, and no code in it is run."""
    path = _checked_path(path)
    try:
        document, arrays = container.read(path)
        decoder = codec.Decoder(arrays)
        if (name := document["estimator"]) not in Saveable.saved_as:
            raise container.DamagedFile(f"it holds a {name!r:.60}, which this treejit lacks. Upgrade treejit")
        model = Saveable.saved_as[name](**decoder.decode(document["parameters"]))
        fit = decoder.decode(document["fit"])
        require(fit.keys() <= _saved_attributes(type(model)), "attributes")
        model._set_fit(**fit)
        model._check_fit()
    except container.DamagedFile as error:
        raise ValueError(f"Cannot load {path!r}: {error}.") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, zlib.error) as error:
        raise ValueError(f"Cannot load {path!r}: its content is not a valid model ({error!r:.200}).") from None
    return model
