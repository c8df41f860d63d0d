"""Writes the files that are missing."""

import numpy as np

from tests.estimators import GROW_FULLY, answers, make
from tests.saved_models import SAVEABLE, current_file, known_rows
from tests.tables import table_for

for kind in SAVEABLE:
    if not (path := current_file(kind)).exists():
        leaves = {"max_leaf_nodes": 100} if "teacher" in kind().get_params() else {}  # So that it uses every column.
        model = make(kind, GROW_FULLY | {"n_estimators": 3, "min_samples_leaf": 3} | leaves).fit(*table_for(kind))
        np.save(path.with_suffix(".npy"), answers(model, known_rows()))
        model.save(path)
        print("Wrote", path.name)
