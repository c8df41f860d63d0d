"""The compiled part of editing."""

SUBJECT = "the search for each column's best split"
