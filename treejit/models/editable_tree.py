"""A single tree's methods for questioning and changing its splits. `editing.py` and `exploring.py` carry them out."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from treejit.models import editing, exploring
from treejit.models.hints import ColumnLike, TableLike
from treejit.models.single_tree import SingleTree

if TYPE_CHECKING:
    from treejit.editor.widget import Editor


class EditableTree(SingleTree):
    def splits(
        self, X: TableLike, y: ColumnLike, node: int = 0, *, sample_weight: ColumnLike | None = None
    ) -> pd.DataFrame:
        """Each column's best split of the rows that reach a node.

        Returns
        -------
        DataFrame
            The first split is the one that growth takes. `gain` is the fall in impurity at the node, and `gain_ratio`
            that over the entropy of the branch sizes.
        """
        return editing.splits(self, editing.workbench(self, X, y, sample_weight), node)

    def stability(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        *,
        n_resamples: int = 50,
        random_state: int | np.random.RandomState | None = 0,
    ) -> pd.DataFrame:
        """How often each split's column, and a cut near it, comes back when its node is split anew on resamples.

        Parameters
        ----------
        n_resamples : int
            Each is a random half of the observations.
        random_state : int, RandomState or None
            Seeds the resamples.

        Returns
        -------
        DataFrame
            A row for each split, by node id. `feature_rate` is the share of resamples in which its column wins, and
            `cut_rate` the share in which it also divides the rows nearly alike. `rival` is the commonest other winner.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = treejit.CARTClassifier(max_depth=2).fit(X, y)
        >>> model.stability(X, y).index.tolist()
        [0, 2]
        """
        return editing.stability(self, editing.workbench(self, X, y, sample_weight), n_resamples, random_state)

    def with_split(
        self,
        X: TableLike,
        y: ColumnLike,
        node: int = 0,
        *,
        feature: Hashable,
        threshold: Any = None,
        categories: Any = None,
        missing: Literal["left", "right"] | int | None = None,
        regrow: bool = True,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Force a split at a node, and regrow the tree below it within this model's limits and constraints.

        With neither `threshold` nor `categories`, the split is the column's best.

        Parameters
        ----------
        feature : str or other column name
            The column to split.
        threshold : scalar, list or None
            The left branch takes the values up to this one. A list of n gives n + 1 branches, as a chain of cuts.
        categories : list, list of lists or None
            The levels of the left branch, or of each branch. Those that are not listed take a last one.
        missing : {"left", "right", None} or int
            The side of the missing values, or the position of their branch. By default it is the best one, or all in
            C4.5.
        regrow : bool
            False leaves the new branches as leaves.

        Returns
        -------
        estimator
            A new model. The other splits are kept, and every statistic is that of X and y.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = treejit.CARTClassifier(max_depth=2).fit(X, y)
        >>> edited = model.with_split(X, y, feature="sepal length (cm)", threshold=5.5)
        >>> int(edited.tree_.feature[0])
        0
        """
        bench = editing.workbench(self, X, y, sample_weight)
        return editing.with_split(self, bench, node, feature, threshold, categories, missing, regrow)

    def grown(
        self,
        X: TableLike,
        y: ColumnLike,
        node: int = 0,
        *,
        levels: int | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Grow the leaves at or below a node further.

        Parameters
        ----------
        levels : int or None
            Add so many levels, whatever the limits on the tree's size. With None, growth goes as far as this model's
            limits and `ccp_alpha_` allow.

        Returns
        -------
        estimator
            A new model. Every split is kept, and every statistic is that of X and y.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = treejit.CARTClassifier(max_depth=2).fit(X, y)
        >>> model.grown(X, y, levels=1).get_depth()
        3
        """
        return editing.grown(self, editing.workbench(self, X, y, sample_weight), node, levels)

    def with_names(self, names: Mapping[int, str | None]) -> Self:
        """Name segments, for `rules`, the picture and `to_sql(output="segment")`.

        Parameters
        ----------
        names : dict from node id to str or None
            A leaf without a name has that of the nearest named node above it. None removes a name.

        Returns
        -------
        estimator
            A new model, whose `segment_names_` has these names and the earlier ones.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = treejit.CARTClassifier(max_depth=2).fit(X, y)
        >>> model.with_names({1: "small", 2: "large"}).rules()["segment"].tolist()
        ['small', 'large', 'large']
        """
        return editing.with_names(self, names)

    def explore(
        self,
        X: TableLike,
        y: ColumnLike,
        X_test: TableLike | None = None,
        y_test: ColumnLike | None = None,
        *,
        sample_weight: ColumnLike | None = None,
        sample_weight_test: ColumnLike | None = None,
        event: Any = None,
    ) -> "Editor":
        """Open an editor in which to grow and reshape the tree by hand, in a notebook. It needs the `editor` extra.

        An unfitted model starts from the root. This model is left as it is.

        Parameters
        ----------
        X_test : table or None
            Hold-out rows, on which each node and the whole tree are judged.
        y_test : array-like or None
            Their target.
        sample_weight_test : array-like or None
            Their weights.
        event : label or None
            The class whose share is shown, as in `show`.

        Returns
        -------
        Editor
            A widget. Its `model` is the tree as it now stands, and its `code` is Python that rebuilds that tree.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> editor = treejit.CARTClassifier(max_depth=2).explore(X, y)
        >>> editor.model.get_n_leaves()
        1
        """
        return exploring.explore(self, (X, y, sample_weight), (X_test, y_test, sample_weight_test), event)
