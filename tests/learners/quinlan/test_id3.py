"""ID3, against Weka's Id3 and a plain recursive one."""

import numpy as np
import pandas as pd
import pytest

from tests import oracles, reference
from tests.textbook import HUMIDITY, PLAY, WEATHER
from treejit import CARTClassifier, ID3Classifier


@reference.needs_reference
@pytest.mark.parametrize("name", reference.names("id3"))
def test_equals_weka(name):
    (X, y), expected = reference.table(name), reference.result("id3", name)
    model = ID3Classifier().fit(X, y)
    assert model.get_n_leaves() == expected["n_leaves"] - expected["n_empty_leaves"]
    assert model.tree_.node_count == expected["n_nodes"] - expected["n_empty_leaves"]
    assert X.columns[model.tree_.feature[0]] == expected["root_feature"]
    assert model.predict(X).astype(str).tolist() == expected["predictions"]


def test_weather():
    model = ID3Classifier().fit(WEATHER, PLAY)
    assert model.to_text().splitlines() == [
        "all rows: yes (64.3%, n=14)",
        "|-- outlook = overcast: yes (100.0%, n=4)",
        "|-- outlook = rainy: yes (60.0%, n=5)",
        "|   |-- windy = no: yes (100.0%, n=3)",
        "|   `-- windy = yes: no (100.0%, n=2)",
        "`-- outlook = sunny: no (60.0%, n=5)",
        "    |-- humidity = high: no (100.0%, n=3)",
        "    `-- humidity = normal: yes (100.0%, n=2)",
    ]
    assert [model.tree_.impurity[0], model.tree_.gain[0] / 14] == pytest.approx([0.940, 0.247], abs=5e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_every_node_takes_the_highest_gain(weighted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"x{n}": rng.choice([None, *"abcdef"][:n], 200) for n in (2, 3, 4, 7)})
    X["number"] = np.where(rng.random(200) < 0.2, np.nan, rng.integers(0, 9, 200))
    y, weights = rng.integers(0, 3, 200), rng.uniform(0.2, 3, 200) if weighted else np.ones(200)
    model = ID3Classifier().fit(X, y, weights if weighted else None)

    def cost(rows):
        return oracles.node_cost(y[rows], weights[rows], "entropy")

    for node, rows in enumerate(oracles.rows_by_node(model, X)):
        gains = [oracles.best_gain(X.iloc[rows, -1:], y[rows], weights[rows], "entropy") or 0]
        for name in X.columns[:-1]:
            codes = pd.factorize(X[name].iloc[rows])[0]
            gains.append(cost(rows) - sum(cost(rows[codes == code]) for code in set(codes)))
        assert model.tree_.gain[node] == pytest.approx(max(gains), abs=1e-6 * weights[rows].sum())


def test_numbers_get_carts_cut():
    X = pd.DataFrame({"humidity": HUMIDITY})
    assert ID3Classifier().fit(X, PLAY).to_text() == CARTClassifier(criterion="entropy").fit(X, PLAY).to_text()


def test_stops_where_no_column_gains():
    X = pd.DataFrame({"a": list("xxyy"), "b": list("xyxy")})
    assert ID3Classifier().fit(X, [0, 1, 1, 0]).get_n_leaves() == 1


def test_the_earlier_column_wins_a_tie():
    X = pd.DataFrame({"z": list("xxyy"), "a": list("xxyy")})
    assert ID3Classifier().fit(X, [0, 0, 1, 1]).tree_.feature[0] == 0


def test_a_level_with_no_branch_takes_the_nodes_own_prediction():
    model = ID3Classifier().fit(WEATHER, PLAY)
    with pytest.warns(UserWarning, match="foggy"):
        assert model.predict_proba(WEATHER[:1].assign(outlook="foggy"))[0] == pytest.approx([5 / 14, 9 / 14])


def test_missing_values_get_a_branch():
    X = pd.DataFrame({"x": ["a", "a", "b", "b", None]})
    assert ID3Classifier().fit(X, [0, 0, 1, 1, 2]).predict(X).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("limit", "n_leaves"),
    [
        ({"max_depth": 1}, 3),
        ({"max_leaf_nodes": 4}, 4),
        ({"min_samples_split": 6}, 3),
        ({"min_samples_leaf": 3}, 3),
        ({"min_samples_leaf": 5}, 2),  # Overcast has four rows, so humidity takes the root.
        ({"min_impurity_decrease": 0.25}, 1),
        ({"ccp_alpha": 0.23}, 5),  # The whole tree saves 0.940 bits with four more leaves.
        ({"ccp_alpha": 0.24}, 1),
    ],
    ids=str,
)
def test_limits(limit, n_leaves):
    assert ID3Classifier(**limit).fit(WEATHER, PLAY).get_n_leaves() == n_leaves
