"""What a converted model can do, and what becomes of files that are not sound. These need no other library."""

import json
import pickle
import struct
import sys

import dask.dataframe as dd
import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import ensemble, tree

import treejit
from tests.convert.cases import answers, edge_rows, table, target, with_unseen
from treejit.converters import sources

LIGHTGBM = b"""tree
num_tree_per_iteration=1
objective=regression
feature_names=size town
feature_infos=[-2:2] -1:0:1:2

Tree=0
num_cat=1
split_feature=0 1
split_gain=5 3
threshold=1.5 0
decision_type=4 1
left_child=1 -1
right_child=-3 -2
leaf_value=10 20 30
leaf_count=4 5 6
cat_boundaries=0 1
cat_threshold=5

end of trees

pandas_categorical:[["a", "b", "c"]]
"""
XGBOOST_TREE = {
    "left_children": [1, 3, -1, -1, -1],
    "right_children": [2, 4, -1, -1, -1],
    "split_indices": [0, 1, 0, 0, 0],
    "split_conditions": [1.5, 0.0, 29.0, 9.0, 19.0],
    "default_left": [0, 0, 0, 0, 0],
    "sum_hessian": [15.0, 9.0, 6.0, 4.0, 5.0],
    "categories": [1],
    "categories_nodes": [1],
    "categories_segments": [0],
    "categories_sizes": [1],
    "tree_param": {"size_leaf_vector": "1"},
}
LEVELS = [{"offsets": [], "values": []}, {"offsets": [0, 1, 2, 3], "values": list(b"abc")}]
CATBOOST = {
    "model_info": {"params": {"loss_function": {"type": "RMSE"}}},
    "features_info": {
        "float_features": [
            {"flat_feature_index": 0, "feature_id": "size", "borders": [0.5, 1.5], "nan_value_treatment": "AsTrue"}
        ]
    },
    "oblivious_trees": [
        {"splits": [{"split_index": 0}, {"split_index": 1}], "leaf_values": [10, 20, 0, 30], "leaf_weights": [1] * 4}
    ],
}
ROWS = pd.DataFrame({"size": [-1, 1, 2, np.nan], "town": ["a", "b", "c", "a"]})


def xgboost_document(**changes):
    forest = {"trees": [XGBOOST_TREE | changes], "tree_info": [0], "cats": {"enc": LEVELS}}
    learner = {
        "attributes": {},
        "feature_names": ["size", "town"],
        "feature_types": ["float", "c"],
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {"base_score": "1", "num_class": "0", "num_feature": "2"},
        "objective": {"name": "reg:squarederror"},
    }
    return {"learner": learner, "version": [3, 1, 0]}


def ubjson(value):
    if isinstance(value, dict):
        return b"{" + b"".join(ubjson(key)[1:] + ubjson(item) for key, item in value.items()) + b"}"
    if isinstance(value, str):
        return b"S" + ubjson(len(value)) + value.encode()
    if isinstance(value, list):
        return b"[#" + ubjson(len(value)) + b"".join(map(ubjson, value))
    return b"i" + struct.pack("b", value) if isinstance(value, int) else b"d" + struct.pack(">f", value)


FILES = {
    "lightgbm": LIGHTGBM,
    "xgboost": json.dumps(xgboost_document()).encode(),
    "ubjson": ubjson(xgboost_document()),
    "catboost": json.dumps(CATBOOST).encode(),
}


@pytest.fixture
def convert_bytes(tmp_path):
    def convert(data):
        (tmp_path / "model").write_bytes(data)
        return treejit.convert(tmp_path / "model")

    return convert


@pytest.mark.parametrize("name", FILES)
def test_a_file_needs_no_other_library(name, convert_bytes, monkeypatch):
    for library in ("xgboost", "lightgbm", "catboost"):
        monkeypatch.setitem(sys.modules, library, None)
    assert convert_bytes(FILES[name]).predict(ROWS).tolist() == [10, 20, 30, 30]


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused(name, convert_bytes):
    for length in range(0, len(FILES[name]) - 1, 3):
        with pytest.raises(ValueError, match="Cannot convert"):
            convert_bytes(FILES[name][:length])


@pytest.mark.parametrize("name", FILES)
def test_an_altered_file_is_refused_or_is_a_sound_model(name, convert_bytes):
    rng = np.random.default_rng(0)
    n_refused = 0
    for _ in range(150):
        data = bytearray(FILES[name])
        digits = [place for place, byte in enumerate(data) if byte < 9 or chr(byte).isdigit()]
        data[rng.choice(digits)] = rng.choice(list(b"-0123459\x00\x01\x02\x7f\xff"))
        try:
            model = convert_bytes(data)
        except ValueError:
            n_refused += 1
            continue
        blanks = pd.DataFrame(np.nan, [0], model.feature_names_in_)
        assert np.isfinite(model.predict(blanks)).all()
    assert 0 < n_refused < 150


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"left_children": [1, 1, -1, -1, -1]}, "children"),
        ({"left_children": [1, 0, -1, -1, -1]}, "children"),
        ({"right_children": [2, 5, -1, -1, -1]}, "children"),
        ({"split_indices": [2**40, 1, 0, 0, 0]}, "features"),
        ({"split_conditions": [np.nan, 0, 1, 2, 3]}, "thresholds"),
        ({"split_conditions": [1, 0, np.inf, 2, 3]}, "values"),
        ({"sum_hessian": [1, 1, -1, 1, 1]}, "weights"),
        ({"default_left": [0]}, "arrays"),
    ],
)
def test_damage_is_named(changes, part, convert_bytes):
    with pytest.raises(ValueError, match=f"its {part} are not valid"):
        convert_bytes(json.dumps(xgboost_document(**changes)).encode())


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pickle.dumps([1]), "pickle"),
        (b"a,b\n1,2\n", "not a file that save_model writes"),
        (b'{"a": 1}', "not a file that save_model writes"),
        (b'{"a": ' + b"[" * 100_000, "not a valid model"),
        (b"{i\x01a[$d#L" + struct.pack(">q", 2**50), "cut short"),
        (FILES["xgboost"].replace(b'"num_feature": "2"', b'"num_feature": "2000000000"'), "columns"),
        (FILES["catboost"].replace(b'"splits": [', b'"splits": [' + b'{"split_index": 0},' * 50), "values"),
    ],
    ids=range(7),
)
def test_other_files_and_vast_claims(data, reason, convert_bytes):
    with pytest.raises(ValueError, match=reason):
        convert_bytes(data)


def test_a_huge_file_is_not_read(convert_bytes, monkeypatch):
    monkeypatch.setattr(sources, "MOST_BYTES", 100)
    with pytest.raises(ValueError, match="over the limit"):
        convert_bytes(LIGHTGBM)


@pytest.mark.parametrize(
    ("original", "task"),
    [
        (tree.DecisionTreeClassifier(max_depth=3, random_state=0), 2),
        (ensemble.RandomForestRegressor(3, max_depth=3, random_state=0), "number"),
        (ensemble.HistGradientBoostingClassifier(max_iter=2, max_depth=3), 3),
    ],
    ids=["tree", "forest", "boosting"],
)
def test_the_result_is_an_ordinary_model(original, task, tmp_path):
    has_levels = task == 3
    X, y = table(levels=has_levels)
    model = treejit.convert(original.fit(X, target(y, task)))
    rows = edge_rows(model, X)[::7]
    rows = with_unseen(rows) if has_levels else rows
    expected = answers(original, rows)

    model.save(tmp_path / "model.treejit")
    for copy in (treejit.load(tmp_path / "model.treejit"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(answers(copy, rows), expected)
    np.testing.assert_allclose(answers(model, dd.from_pandas(rows, 2)).compute(scheduler="sync"), expected)
    assert model.predict_one(rows.iloc[1].to_dict()) == pytest.approx(original.predict(rows)[1])

    with duckdb.connect(config={"threads": 1}) as database:
        database.register("cases", rows.astype({"town": object, "shop": int}) if has_levels else rows)
        found = database.sql(f"SELECT {model.to_sql('duckdb')} FROM cases").fetchall()
    np.testing.assert_allclose(np.ravel(found), original.predict(rows))
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(["prediction"], model.onnx_inputs(rows))[0], original.predict(rows))

    member = model if isinstance(model, treejit.CARTClassifier) else model.estimators_[1]
    leaves = member.apply(rows)
    for leaf, query in member.rules()["query"].items():
        assert rows.query(query).index.equals(rows.index[leaves == leaf])
    assert "<svg" in member.show()._repr_html_()
