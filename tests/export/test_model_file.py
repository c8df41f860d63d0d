"""A saved model always opens, and a damaged file never does harm."""

import datetime
import io
import json
import os
import pickle
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import treejit
from tests.damage import count_refusals, write_sealed
from tests.estimators import ESTIMATORS, SINGLE_TREES, answers, assert_same_model, grown, make
from tests.saved_models import FOLDER, SAVEABLE, current_file, known_rows
from tests.tables import table_for
from treejit import CARTClassifier
from treejit.export import codec, container

SAVED = pytest.mark.parametrize("source", sorted(FOLDER.glob("*.treejit")), ids=lambda path: path.stem)
EXAMPLE = current_file(CARTClassifier)
DAY = pd.Timestamp("2020-01-02")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.treejit"


def reopened(model, path):
    model.save(path)
    return treejit.load(path)


@pytest.mark.parametrize("kind", SAVEABLE)
def test_every_estimator_has_a_saved_file(kind):
    assert current_file(kind).exists(), "Run: python -m tests.saved_models"


@SAVED
def test_earlier_files_give_their_known_answers(source):
    np.testing.assert_allclose(answers(treejit.load(source), known_rows()), np.load(source.with_suffix(".npy")), 1e-6)


@pytest.mark.parametrize("kind", SINGLE_TREES)
def test_saved_files_cover_every_kind_of_column(kind):
    assert set(map(type, treejit.load(current_file(kind)).schema_.columns)) == set(codec.COLUMNS)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("build", [make, grown])
def test_round_trip(kind, build, path):
    X, y = table_for(kind)
    model = build(kind).fit(X, y)
    loaded, content = reopened(model, path), path.read_bytes()
    assert (type(loaded), loaded.get_params(), loaded.schema_) == (kind, model.get_params(), model.schema_)
    assert_same_model(loaded, model, ignore=[])
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))
    if kind in SINGLE_TREES:
        assert loaded.to_text() == model.to_text()
        pd.testing.assert_frame_equal(loaded.pruning_table_, model.pruning_table_)
    loaded.save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("scale", [1e-49, 1e-9, 1e49])
def test_extreme_weights_still_open(kind, scale, path):
    X, y = table_for(kind)
    model = grown(kind).fit(X, y, sample_weight=scale * 10.0 ** np.random.default_rng(0).integers(-40, 1, len(y)))
    np.testing.assert_array_equal(answers(reopened(model, path), X), answers(model, X))


PAIRS = [
    ["a\0\ud800\n", '"東京"'],
    [3, 2**70],
    [0.5, np.inf],
    [False, True],
    [b"a", b"\xff"],
    [Decimal("0.1"), Decimal(2)],
    [DAY, DAY.as_unit("ns") + pd.Timedelta(1)],
    [DAY.tz_localize("America/Port-au-Prince"), DAY.tz_localize("Etc/GMT+12")],
    [datetime.date(1, 1, 1), datetime.date(9999, 12, 31)],
    [datetime.time(1), datetime.time(2)],
    [pd.Timedelta(days=-1), pd.Timedelta(5)],
    [pd.Period("2020-01"), pd.Period("2020-02")],
    [pd.Interval(-np.inf, 0.5), pd.Interval(0.5, np.inf)],
    [pd.Interval(DAY, DAY + pd.Timedelta(days=days), "left") for days in (1, 2)],
]


NAMES = [
    [("a", 1), ("a", (2, None))],
    ["a", np.nan],
    [datetime.timedelta(-1), DAY.to_pydatetime()],
    [frozenset("a"), ""],
    [np.int8(1), np.str_("1")],
    [DAY.tz_localize("+05:30"), DAY.tz_localize("UTC")],
]


@pytest.mark.parametrize("names", PAIRS + NAMES, ids=ascii)
def test_every_kind_of_name(names, path):
    X = pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]], columns=pd.Index(names, object, tupleize_cols=False))
    model = reopened(CARTClassifier().fit(X, [0, 1, 2, 3]), path)
    assert model.predict(X.iloc[:, ::-1]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("pair", PAIRS, ids=ascii)
def test_every_kind_of_level_and_label(pair, ordered, path):
    values = pd.Categorical.from_codes([0, 1], pd.Index(pair, object), ordered)
    X = pd.DataFrame({"x": values})
    model = CARTClassifier().fit(X, values)
    loaded = reopened(model, path)
    assert list(loaded.predict(X)) == list(model.predict(X)) == pair
    assert [loaded.predict_one({"x": value}) for value in pair] == pair
    assert loaded.to_text() == model.to_text()


def test_parameters(path):
    X, y = table_for(CARTClassifier)
    given = {
        "class_weight": {np.int64(0): 2.5},
        "categorical_features": {"count"},
        "max_depth": np.int32(3),
        "prune": "cv",
    }
    model = CARTClassifier(**given, cv=KFold(3)).fit(X, y)
    model.note_ = object()  # The caller's own.
    with pytest.warns(UserWarning, match="cannot hold cv=KFold"):
        loaded = reopened(model, path)
    assert loaded.get_params() == CARTClassifier(**given).get_params()
    assert_same_model(loaded.fit(X, y), CARTClassifier(**given).fit(X, y))


def test_saves_that_are_refused(path):
    with pytest.raises(NotFittedError):
        CARTClassifier().save(path)
    with pytest.raises(TypeError, match="cannot hold <object"):
        CARTClassifier().fit(pd.DataFrame({object(): [0, 1]}), [0, 1]).save(path)
    with pytest.raises(ValueError, match="folder"):
        treejit.load(EXAMPLE).save(path.parent)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        treejit.load(EXAMPLE).save(path.parent / "nowhere" / "model")
    assert not list(path.parent.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_save_keeps_links_and_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    treejit.load(EXAMPLE).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert isinstance(treejit.load(path), CARTClassifier)


def test_any_plain_damage_is_refused(path):
    content, dice = EXAMPLE.read_bytes(), random.Random(0)
    damaged = [content + b"\0", content * 2, pickle.dumps(treejit.load(EXAMPLE))]
    for place in [*range(40), *dice.sample(range(len(content)), 150), len(content) - 1]:
        damaged += [content[:place], content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]]
    for bad in damaged:
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=r"Cannot load .*model\.treejit"):
            treejit.load(path)


@SAVED
def test_damage_under_a_right_checksum(source, path):
    assert 40 < count_refusals(source, path, range(120)) < 120


def test_files_that_are_refused_with_their_reason(path):
    document, arrays = container.read(EXAMPLE)
    text, arrays = json.dumps(document).encode(), bytes(arrays)
    write_sealed(path, text, arrays)
    assert_same_model(treejit.load(path), treejit.load(EXAMPLE))
    for changes, reason in [
        ({"version": container.VERSION + 1}, "format version.*Upgrade"),
        ({"extra_bytes": 2**60}, "claims.*4 GiB"),
        ({"extra_bytes": 2**31}, "not the size"),
        ({"arrays": bytes(10**7), "extra_bytes": 10**5 - 10**7}, "not the size"),
        ({"text": text.replace(b"CARTClassifier", b"Popen")}, "'Popen'.*Upgrade"),
        ({"text": text.replace(b"ccp_alpha_", b"__class__")}, "attributes"),
        ({"text": text.replace(b"Europe/Paris", b"../../zone")}, "time columns"),
        ({"text": text.replace(b"Europe/Paris", b"Europe/Atlantis")}, "time zone, 'Europe/Atlantis'"),
        ({"text": text.replace(b'"<i8"', b'"|O"')}, "wrong type"),
        ({"text": b"[" * 10**5}, "not a valid model"),
    ]:
        write_sealed(path, **{"text": text, "arrays": arrays} | changes)
        with pytest.raises(ValueError, match=reason):
            treejit.load(path)


def test_a_file_that_is_not_compressed_is_the_same_model(tmp_path):
    X = np.random.default_rng(0).normal(size=(5_000, 3))
    model = treejit.CARTRegressor(prune=None).fit(X, X.sum(axis=1))
    model.save(tmp_path / "small")
    model.save(tmp_path / "quick", compress=False)
    assert (tmp_path / "quick").stat().st_size > 1.5 * (tmp_path / "small").stat().st_size
    for name in ("small", "quick"):
        np.testing.assert_array_equal(treejit.load(tmp_path / name).predict(X), model.predict(X))
    with pytest.raises(TypeError, match="path must name a file"):
        model.save(io.BytesIO())
