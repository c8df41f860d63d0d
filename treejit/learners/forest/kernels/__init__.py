"""The compiled part of a forest's growth."""
