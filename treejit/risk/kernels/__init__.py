"""The compiled part of WOE binning."""
