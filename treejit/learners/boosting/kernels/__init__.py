"""Gradient boosting's loop, in which every thread works on every node.

The grower of `grow.kernels` gives each thread a subtree, which suits one deep tree. Boosting grows many shallow
ones, one after another, so here each thread owns a share of the rows and a share of the columns:

    own rows:     partition, and add to a partial histogram      | barrier
    own columns:  sum the partial histograms, subtract, scan     | barrier
    every thread: pick the best split, and keep its own copy of the tree

Histograms hold integers, so the sums, and the model, do not depend on the number of threads or the order of rows.
"""
