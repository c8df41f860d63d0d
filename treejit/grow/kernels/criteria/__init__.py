"""How a node is described and a split is scored. `base.py` has the core, and `cells.py` the fast paths."""
