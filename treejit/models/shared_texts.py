"""The texts of parameters that unrelated classes or methods share. `docstrings.py` puts them into the docstrings."""

# Of constructors.
PARAMETERS = """
criterion : {"gini", "entropy", "log_loss"}
    The impurity that a split lowers. "log_loss" is another name for entropy.
max_depth : int or None
    The most splits between the root and a leaf. None sets no limit.
min_samples_split : int, float or None
    The fewest rows that a node must have to be split: a number, or a share of all rows.
min_samples_leaf : int, float or None
    The fewest rows in a leaf: a number, or a share of all rows.
min_weight_fraction_leaf : float or None
    The least share of all weight in a leaf, up to 0.5.
max_leaf_nodes : int or None
    The most leaves of a tree. None sets no limit.
min_impurity_decrease : float or None
    The least fall in impurity, times the node's share of all weight, for which a node is split.
confidence : float
    The confidence of the error estimates that pruning uses: above 0, and up to 0.5. A lower one prunes more.
prune : {"pessimistic", None}
    Whether the grown tree is pruned by C4.5's estimates of its errors.
max_features : {"sqrt", "log2"}, int, float or None
    How many columns are drawn at each node: a function of their number, a number, or a share. None takes all.
max_bins : int
    The most bins of a column, up to 255. Cuts fall at the edges of bins.
monotonic_cst : dict, list or None
    A dict from column name to 1 or -1, or a list with 1, -1 or 0 for every column. The prediction, or the second of
    two classes' probability, never falls (1) or never rises (-1) with that column. Not for more than two classes.
class_weight : "balanced", dict or None
    Multiplies each row's weight by its class's. A dict goes from label to weight, and "balanced" gives every class
    the same total. With several targets, a list has a dict for each, and their weights multiply.
categorical_features : list or None
    More columns to treat as categories, such as integer codes: their names, their positions or a mask.
observations : {"auto", "rows", "counts", "distinct"}
    What counts as one observation: each row, each unit of weight, or each set of equal rows. "auto" judges by the
    table, and `observations_` shows the choice.
n_jobs : int or None
    The number of threads. None is all the cores that this process may use, up to `OMP_NUM_THREADS`. The model does
    not depend on it.
random_state : int, RandomState or None
    Seeds all that is drawn at random, such as folds and samples. None is 0 too.
"""

# Of methods and functions.
ARGUMENTS = """
X : table of shape (n_rows, n_columns)
    A pandas, polars or Arrow table, an array, a SciPy sparse matrix, or a list of rows. It may hold numbers, times,
    text, categories and missing values. After a fit, columns are matched by name.
y : array-like of shape (n_rows,)
    Each row's label or number. CART and forests also take a table, with a column for each of several targets.
sample_weight : array-like of shape (n_rows,) or None
    Each row's weight. None gives every row a weight of 1.
groups : array-like of shape (n_rows,) or None
    Each row's customer, patient or the like. The rows of one group are held out together.
x : Series or array-like of shape (n_rows,)
    The column that is split. Each of its values is a branch, and missing values are one more.
threshold : scalar or None
    Makes the split `x <= threshold`, in place of a branch for each value.
missing : {"branch", "discount"}
    Missing values are a branch, or they are left out and the gain is scaled by the share that is known, as in C4.5.
row : dict
    One row, from column name to value.
node : int
    A node's id. The root is 0.
column : str or other column name
    One of the columns of training.
names : dict or None
    New names, by the model's own, for the columns that are called otherwise in the database or the ONNX inputs.
dialect : {"duckdb", "sqlite", "postgres", "mysql", "spark", "snowflake", "bigquery", "tsql"}
    The database that will run the SQL.
missing_text : str
    What stands for a missing value in a text input.
ax : matplotlib.axes.Axes or None
    Where to draw. None makes a new figure.
path : str or path-like
    The model file.
"""
