"""Predictions for a Dask table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import treejit
from tests.spread import FEATURES, TABLE, UNEVEN, cut_at, fit_on, small_budgets  # noqa: F401
from treejit import (
    CARTClassifier,
    WOEBinner,
)


@pytest.mark.parametrize("kind", treejit.models.saving.SAVED_AS.values())
def test_every_model_answers_lazily(kind):
    model = kind(**{"n_estimators": 3} if "n_estimators" in kind().get_params() else {})
    table = TABLE[:600].assign(text=np.where(TABLE.binary[:600], "no", "yes")).set_index(np.arange(600) * 3)
    fit_on(model, table, "text" if hasattr(model, "class_weight") else "number")
    for name in ("predict", "predict_proba", "apply", "transform", "decision_function", "points", "votes"):
        if hasattr(model, name):
            lazy = getattr(model, name)(cut_at(table, 0, 250))
            found = lazy.compute()
            np.testing.assert_array_equal(found, getattr(model, name)(table))
            assert found.index.equals(table.index)
            assert np.all(lazy.dtypes == found.dtypes)
            if name in ("predict_proba", "transform"):
                assert list(found.columns) == (FEATURES if name == "transform" else ["no", "yes"])


def test_a_lazy_result_stays_lazy_and_keeps_its_fit():
    spread, binner = cut_at(TABLE, 100)[FEATURES], fit_on(WOEBinner().set_output(transform="pandas"), TABLE, "binary")
    lazy, expected = binner.transform(spread), binner.transform(TABLE[FEATURES])
    fit_on(binner, TABLE, "flag")
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="missing columns"):
        binner.transform(spread[["normal"]])


def test_fit_transform_stays_lazy_with_pandas_output():
    spread, binner = cut_at(TABLE, 100), WOEBinner().set_output(transform="pandas")
    found = binner.fit_transform(spread[FEATURES], spread.binary, sample_weight=spread.copies).compute()
    expected = binner.fit_transform(TABLE[FEATURES], TABLE.binary, sample_weight=TABLE.copies)
    pd.testing.assert_frame_equal(found, expected)


def test_text_can_be_written_to_parquet(tmp_path):
    table = TABLE.assign(text=np.where(TABLE.binary, "no", "yes"))
    spread, model = cut_at(table, *UNEVEN)[FEATURES], fit_on(CARTClassifier(max_depth=2), table, "text")
    binner = fit_on(WOEBinner(), table, "binary")
    binner.transform(spread, output="bin").assign(predicted=model.predict(spread)).to_parquet(tmp_path)
    written = dd.read_parquet(tmp_path).compute()
    np.testing.assert_array_equal(written.predicted, model.predict(table))
    np.testing.assert_array_equal(written[FEATURES], binner.transform(table, output="bin"))


@pytest.mark.parametrize("labels", [[3, 7, 9], [False, True], [1.0, 2.0]], ids=str)
def test_every_result_can_be_written_to_parquet(tmp_path, labels):
    table = TABLE[:300].assign(target=np.resize(labels, 300))
    model = fit_on(treejit.RandomForestClassifier(n_estimators=2, max_depth=2), table, "target")
    for name in ("predict", "predict_proba", "apply"):
        lazy = getattr(model, name)(cut_at(table, 100))
        (lazy if lazy.ndim == 2 else lazy.to_frame()).to_parquet(tmp_path / name)
        np.testing.assert_array_equal(pd.read_parquet(tmp_path / name).squeeze(), getattr(model, name)(table))
    assert list(pd.read_parquet(tmp_path / "predict_proba")) == list(map(str, labels))
