"""Which columns a leaf may be split on, given those that the splits above it use."""

from treejit.grow.kernels.records import NONE, Node
from treejit.learners.boosting.kernels.records import Problem
from treejit.runtime import Bytes, Records, kernel


@kernel
def allow_columns(problem: Problem, nodes: Records[Node], parent: int, allowed: Bytes) -> None:
    """Flag the columns of each group that has all the columns on the path from `parent` up to the root."""
    for column in range(len(allowed)):
        allowed[column] = 0
    n_used = 0
    node = parent
    while node != NONE:
        n_used += 1 - allowed[nodes[node].column]
        allowed[nodes[node].column] = 1
        node = nodes[node].parent
    if n_used == problem.most_on_path:
        return
    for start in range(0, len(problem.column_groups), len(allowed)):
        group = problem.column_groups[start:]
        node = parent
        while node != NONE and group[nodes[node].column]:
            node = nodes[node].parent
        if node == NONE:
            for column in range(len(allowed)):
                allowed[column] |= group[column]
