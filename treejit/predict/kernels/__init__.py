"""The compiled part of prediction."""

SUBJECT = "prediction and its explanation"
