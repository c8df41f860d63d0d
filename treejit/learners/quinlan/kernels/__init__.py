"""The compiled part of ID3, C4.5 and C5.0."""

SUBJECT = "ID3, C4.5 and C5.0"
