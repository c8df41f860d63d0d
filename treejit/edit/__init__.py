"""Questions and changes to a fitted tree that need its training rows.

workbench      the rows, encoded once, and each whole operation on them
forcing        a split from the user's thresholds or levels
regrowth       the model's own growers, run at one node
editing        surgery on flat trees: grafts, new codes and new figures
monotonic      the bounds that constraints put on values
stability      whether splits come back on other samples
"""
