"""Which columns a leaf may be split on, given those that the splits above it use."""

from treejit.grow.kernels.records import NONE, Node
from treejit.runtime import Bytes, Records, entry
from treejit.runtime.spans import set_bytes


@entry
def allow_columns(column_groups: Bytes, most_on_path: int, nodes: Records[Node], parent: int, allowed: Bytes) -> float:
    """Flag the columns of each group that has all the columns on the path from `parent` up to the root."""
    set_bytes(allowed, 0)
    n_used = 0
    node = parent
    while node != NONE:
        n_used += 1 - allowed[nodes[node].column]
        allowed[nodes[node].column] = 1
        node = nodes[node].parent
    if n_used == most_on_path:
        return 0.0
    for start in range(0, len(column_groups), len(allowed)):
        group = column_groups[start:]
        node = parent
        while node != NONE and group[nodes[node].column]:
            node = nodes[node].parent
        if node == NONE:
            for column in range(len(allowed)):
                allowed[column] |= group[column]
    return 0.0
