"""Boosting that chooses its own settings. `fit.py` has the steps."""
