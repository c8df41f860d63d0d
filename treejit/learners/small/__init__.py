"""The best tree that can be found within a budget of leaves. `fit.py` gives the course of a fit."""
