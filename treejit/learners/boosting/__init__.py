"""Gradient boosting: its losses, and the fit that drives the booster."""

SUBJECT = "gradient boosting"
