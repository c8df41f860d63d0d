"""The compiled part of WOE binning."""

SUBJECT = "WOE binning"
