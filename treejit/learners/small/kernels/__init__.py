"""The compiled parts of the search for a small tree."""

SUBJECT = "the search for a small tree"
