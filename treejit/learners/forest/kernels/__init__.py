"""The compiled part of a forest's growth."""

SUBJECT = "the growth of a forest"
