"""Makes an estimator of another library's model."""

import os
from typing import Any

import numpy as np

from treejit.converters import sources
from treejit.converters.assembly import assemble
from treejit.converters.foreign import ForeignModel, Refusal
from treejit.data.schema import Schema
from treejit.data.tables import read_table
from treejit.export.container import DamagedFile
from treejit.models.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from treejit.models.cart import CARTClassifier, CARTRegressor
from treejit.models.forest import RandomForestClassifier, RandomForestRegressor
from treejit.models.hints import TableLike
from treejit.tree.ensemble import Ensemble

SIGNS_OF_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, EOFError)


def convert(model_or_path: Any, X: TableLike | None = None) -> Any:
    """Turn a model of XGBoost, LightGBM, CatBoost or scikit-learn into a treejit model with the same predictions.

    Parameters
    ----------
    model_or_path : fitted model or path
        A booster or estimator of XGBoost, LightGBM or CatBoost, or the JSON, UBJSON or text file that it saved; or one
        of scikit-learn's trees, forests and gradient boosters. A file needs no other library, and is never unpickled.
    X : table, optional
        The training table. It supplies what the model lacks: the names of columns, the levels of categories, and the
        number of rows at each node.

    Returns
    -------
    estimator
        A fitted CART, random forest or gradient boosting model, as a classifier or a regressor.

    Raises
    ------
    ValueError
        If the file is damaged, if the model has a part that treejit cannot hold exactly, or if it needs `X`.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> original = DecisionTreeRegressor().fit([[1], [2]], [10.0, 20.0])
    >>> treejit.convert(original).predict([[2]])
    array([20.])
    """
    table = None if X is None else read_table(X)
    is_file = isinstance(model_or_path, str | bytes | os.PathLike)
    subject = repr(os.fsdecode(model_or_path)) if is_file else f"this {type(model_or_path).__name__}"
    try:
        with np.errstate(all="ignore"):  # Whatever is not finite is refused by the checks.
            if is_file:
                foreign = sources.read_file(os.fsdecode(model_or_path), table)
            else:
                foreign = sources.read_object(model_or_path, table)
            estimator = _estimator(foreign, *assemble(foreign, table))
        estimator._check_fit()
    except (Refusal, DamagedFile) as error:
        raise ValueError(f"Cannot convert {subject}: {error}.") from None
    except SIGNS_OF_DAMAGE as error:
        if not is_file:
            raise
        cause = f"{type(error).__name__}: {error!s:.200}"
        raise ValueError(f"Cannot convert {subject}: its content is not a valid model ({cause}).") from None
    return estimator


def _estimator(foreign: ForeignModel, schema: Schema, ensemble: Ensemble) -> Any:
    classes = None if foreign.classes is None else np.array(foreign.classes)
    model: Any
    if foreign.kind == "tree":
        model = (CARTRegressor if classes is None else CARTClassifier)(prune=None, **foreign.parameters)
        return model._as_member(ensemble.nodes, schema, classes)
    fit = {"ensemble_": ensemble, "schema_": schema, "classes_": classes}
    if foreign.kind == "forest":
        model = (RandomForestRegressor if classes is None else RandomForestClassifier)(**foreign.parameters)
    else:
        model = GradientBoostingRegressor() if classes is None else GradientBoostingClassifier()
        fit["_losses_"] = np.empty((0, 2))
        if ensemble.link == "exp":
            model.set_params(loss="poisson")
    model.set_params(n_estimators=len(ensemble) * ensemble.nodes.value.shape[1] // len(ensemble.base))
    model._set_fit(**fit)
    return model
