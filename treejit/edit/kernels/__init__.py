"""The compiled part of editing."""
