"""Quinlan's learners: ID3, C4.5 and C5.0."""
