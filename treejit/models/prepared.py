"""An estimator that predicts through an object, which is prepared on first use and never pickled."""

from typing import Any, Generic, TypeVar

from treejit.models.base import Estimator

P = TypeVar("P", bound=Any)


class Prepared(Estimator, Generic[P]):
    def _make_predictor(self) -> P:
        raise NotImplementedError

    def _predictor(self) -> P:
        made = self.__dict__.get("_made")
        if not made:
            self._require_fit()
            made = self.__dict__.setdefault("_made", [])
            made.append(self._make_predictor())
        return made[0]

    def _set_fit(self, **fitted: Any) -> None:
        super()._set_fit(**fitted, _made=[])  # Filled in place, since predicting must change no attribute.

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in super()._state().items() if name != "_made"}
