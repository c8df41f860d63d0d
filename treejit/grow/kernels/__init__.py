"""The compiled part of growth: the node loop, and CART's search for a split."""

SUBJECT = "the growth of a CART tree"
