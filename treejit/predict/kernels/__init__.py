"""The compiled part of prediction."""
