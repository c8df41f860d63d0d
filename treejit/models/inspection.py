"""Seeing what any model has learnt: its partial dependence, and its SHAP values as the shap package plots them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from treejit.data.tables import Table
from treejit.extras import import_extra
from treejit.models import dependence
from treejit.models.base import Estimator
from treejit.models.hints import ColumnLike, TableLike
from treejit.models.parameters import check_choice, check_integer
from treejit.models.questions import event_code
from treejit.predict.dependence import Curves
from treejit.views.dependence_plots import plot_curves, plot_grid
from treejit.views.grids import as_numbers
from treejit.views.text import name_text, value_text


class Inspection(Estimator):
    """A subclass gives `_curves`, `shap_values` and `expected_value_`."""

    def partial_dependence(
        self,
        X: TableLike,
        column: Hashable | Sequence[Hashable],
        *,
        kind: Literal["average", "individual"] = "average",
        event: Any = None,
        sample_weight: ColumnLike | None = None,
        grid_resolution: int = 100,
        percentiles: tuple[float, float] = (0.05, 0.95),
        custom_values: Mapping[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """The mean prediction for X when a column is set to each of its values in turn.

        A classifier's prediction is its probability.

        Parameters
        ----------
        column : column name, or list of two
            The column to vary. It may hold numbers, times or levels.
        kind : {"average", "individual"}
            The mean over the rows, or each row's own curve.
        event : label or None
            The class whose probability is given. By default an average has all classes, and individual curves and
            grids of two columns have the event of two classes, or all of more.
        grid_resolution : int
            A column with fewer distinct values takes them all. Any other takes up to this many even steps, or its
            commonest levels. If X has missing values in the column, a missing value is added last.
        percentiles : pair of float
            Where the even steps start and end, from 0 to 1.
        custom_values : dict or None
            From a column's name to the values that it takes instead.

        Returns
        -------
        DataFrame
            Indexed by the column's values. Its columns are the classes, quantiles or `prediction`; for individual
            curves, the rows of X; and for two columns, the values of the second.

        Examples
        --------
        >>> import pandas as pd, treejit
        >>> X = pd.DataFrame({"rooms": [1, 1, 2, 2], "town": ["a", "b", "a", "b"]})
        >>> model = treejit.CARTRegressor(prune=None).fit(X, [10, 20, 30, 60])
        >>> model.partial_dependence(X, "rooms")["prediction"].to_dict()
        {1: 15.0, 2: 45.0}
        """
        check_choice("kind", kind, ("average", "individual"))
        question = dependence.Question(self, X, column, sample_weight, grid_resolution, percentiles, custom_values)
        return question.individual_table(event) if kind == "individual" else question.average_table(event)

    def plot_dependence(
        self,
        X: TableLike,
        column: Hashable | Sequence[Hashable],
        ax: Any = None,
        *,
        kind: Literal["both", "average", "individual"] = "both",
        event: Any = None,
        subsample: int | None = 50,
        centered: bool = False,
        sample_weight: ColumnLike | None = None,
        grid_resolution: int = 100,
        percentiles: tuple[float, float] = (0.05, 0.95),
        custom_values: Mapping[Any, Any] | None = None,
    ) -> Any:
        """Draw `partial_dependence`: curves for one column, or a heat map of the average for two.

        Parameters
        ----------
        column : column name, or list of two
            The column to vary. It may hold numbers, times or levels.
        kind : {"both", "average", "individual"}
            The mean over all rows, faint curves of single rows, or both.
        event : label or None
            The class whose probability is drawn. By default, the event of two classes, or all of more.
        subsample : int or None
            How many rows get a curve of their own. They are the same in every call. None draws all.
        centered : bool
            Whether every curve is moved so that it starts at 0.
        grid_resolution : int
            As in `partial_dependence`.
        percentiles : pair of float
            As in `partial_dependence`.
        custom_values : dict or None
            As in `partial_dependence`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        check_choice("kind", kind, ("both", "average", "individual"))
        subsample = check_integer("subsample", subsample, 1, optional=True)
        question = dependence.Question(self, X, column, sample_weight, grid_resolution, percentiles, custom_values)
        outputs = question.outputs(event)
        names = [value_text(label) for label in question.labels[outputs].tolist()]
        title = "prediction"
        if self._classifies:
            title = f"probability of {names[0]}" if len(names) == 1 else "probability"
        title = f"change in {title}" if centered else title
        titles = [name_text(self.schema_.columns[feature], self.schema_) for feature in question.features]
        if len(titles) == 2 and kind == "individual":
            raise ValueError("Two columns are drawn as one average, without individual curves. Leave kind out.")
        if len(titles) == 2 and len(names) > 1:
            remedy = "Name a class with event." if self._classifies else "partial_dependence gives a grid for each."
            raise ValueError(f"Two columns are drawn as one average, and the model has {len(names)} outputs. {remedy}")
        average = None if kind == "individual" else question.average()[:, outputs]
        if centered and average is not None:
            average = average - average[0]
        if len(titles) == 2:
            assert average is not None
            return plot_grid(
                question.grids, average.reshape(len(question.grids[0]), -1), (titles[0], titles[1], title), ax
            )
        individual = None if kind == "average" else question.individual(outputs, subsample)
        if centered and individual is not None:
            individual = individual - individual[0]
        return plot_curves(question.grids[0], average, individual, names, (titles[0], title), ax)

    def explanation(self, X: TableLike, *, event: Any = None) -> Any:
        """The `shap_values` of X with its data, ready for `shap.plots`.

        Parameters
        ----------
        event : label or None
            The class to explain. By default, the event of two classes. More classes keep an axis of their own.

        Returns
        -------
        shap.Explanation
            Its `data` holds numbers in each column's order, with dates as years. `display_data` has the values as
            they read.
        """
        self._require_fit()
        shap, table = import_extra("shap", "shap", "explanation"), self.schema_.read(X)
        model: Any = self
        values, base = model.shap_values(table), model.expected_value_
        code = event_code(self, event)
        output_names = None
        if code is not None and values.ndim == 3:
            values, base = values[:, :, code], base[code]
        elif code == 0:  # Log-odds are those of the second class.
            values, base = -values, -base
        elif values.ndim == 3:
            output_names = [value_text(label) for label in self._output_labels().tolist()]
        numbers = np.full(values.shape[:2], np.nan)
        shown = numbers.astype(object)
        for feature, position in enumerate(self._locate(table)):
            if position < len(table.names):
                numbers[:, feature], shown[:, feature] = _plotted(dependence.series_of(self, table, feature, position))
        return shap.Explanation(
            values,
            base_values=np.repeat([base], table.n_rows, axis=0),
            data=numbers,
            display_data=shown,
            feature_names=[name_text(column, self.schema_) for column in self.schema_.columns],
            output_names=output_names,
        )

    def _output_labels(self) -> pd.Index:
        """What each of a row's figures is: a class's probability, a quantile, or the one prediction."""
        return pd.Index(self.classes_ if self._classifies else ["prediction"])

    def _locate(self, table: Table, needed: Sequence[int] = ()) -> Sequence[int]:
        """Where each column is in the table. One that the model can do without, and that is not `needed`, may lie past
        its end."""
        return self.schema_.locate(table, type(self).__name__)

    def _curves(self, table: Table, features: list[int], points: Table) -> Curves:
        """The predictions or probabilities of the table's rows, when `features` take their values from each row of
        `points`. Its other columns repeat one row of the table."""
        raise NotImplementedError


def _plotted(series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers, and what is displayed for them. shap gives each text a tick, so only levels become text."""
    numbers = as_numbers(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        texts = np.array([*map(value_text, series.cat.categories), "missing"], object)
        return np.nan_to_num(numbers, nan=len(texts) - 1), texts[series.cat.codes]
    if series.dtype.kind in "mM":
        return numbers, np.array(list(map(_Time, numbers, series)), object)
    return numbers, numbers


class _Time(float):
    """A time's number, which prints as the time. shap's bar plot takes only numbers and text."""

    time: Any

    def __new__(cls, number: float, time: Any = None) -> "_Time":
        made = super().__new__(cls, number)
        made.time = time
        return made

    def __repr__(self) -> str:
        return value_text(self.time)
