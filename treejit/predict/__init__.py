"""Sends rows down a fitted tree or ensemble, for predictions and SHAP values."""
