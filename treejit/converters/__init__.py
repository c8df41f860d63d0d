"""Brings in the models of other libraries.

A reader for each library describes its model as a `ForeignModel`, and `assembly` turns that into flat trees. No reader
imports its library. This package is not called `convert`, since the public function has that name.
"""
