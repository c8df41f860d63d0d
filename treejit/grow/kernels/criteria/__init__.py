"""What a histogram cell holds and how a split is scored."""
