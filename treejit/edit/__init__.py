"""Changes to a fitted tree: forcing a split, and growing again below it."""
