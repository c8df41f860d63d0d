"""Byte codes for columns that have more cuts than a byte can number, as converted models do.

Such a column is coded several times. Each *page* is one more column of codes, for a run of consecutive cuts:

    cuts     0 ... 253 | 254 ... 507 | 508 ...
    page         0     |      1      |    2

Coding a page costs about as much as one step down one tree. A deep forest would need hundreds, so there only the top
of each tree, which is swept, gets pages, and the splits below it compare the keys' heads.
"""

import numpy as np

from treejit.primitives.binning import MAX_BINS
from treejit.primitives.keys import MISSING
from treejit.tree.flat import Tree

CUTS_PER_PAGE = MAX_BINS - 2
PAGES_PER_TREE = 2  # With more, the quicker steps do not repay the coding.
MOST_PAGES = 512  # A block's codes must stay in cache.
TOP_NODES = MAX_BINS // 2


def paged(nodes: Tree, column: np.ndarray, is_crowded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's column of codes, where the pages follow the table's columns, and the column that each page codes.

    `column` is by node, with -1 for a leaf, and `is_crowded` is by column.
    """
    wants_page = np.append(is_crowded, False)[column] & (nodes.cut != MISSING)
    most_pages = min(PAGES_PER_TREE * len(nodes.roots) + 2 * int(is_crowded.sum()), MOST_PAGES)
    place_in_tree = np.arange(nodes.node_count) - nodes.roots.repeat(nodes.tree_sizes)
    for chosen in (wants_page, wants_page & (place_in_tree < TOP_NODES)):
        moved, sources = _pages(nodes.cut, column, np.flatnonzero(chosen), len(is_crowded))
        if len(sources) <= most_pages:
            return moved, sources
    return column, np.empty(0, np.int64)


def _pages(cut: np.ndarray, column: np.ndarray, splits: np.ndarray, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    moved = column.copy()
    sources: list[int] = []
    splits = splits[column[splits].argsort()]
    crowded, starts = np.unique(column[splits], return_index=True)
    for source, own in zip(crowded.tolist(), np.split(splits, starts)[1:], strict=True):
        page = np.unique(cut[own], return_inverse=True)[1] // CUTS_PER_PAGE
        moved[own] = n_columns + len(sources) + page
        sources += [source] * (page.max() + 1)
    return moved, np.array(sources, np.int64)
