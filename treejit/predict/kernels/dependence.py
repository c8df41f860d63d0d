"""Each row's prediction at every point of a grid, in one pass over each tree.

A list of rows and a list of the grid's points go down together. A split on a column of the grid divides the points,
and each child gets all the rows. Any other split divides the rows, and each child gets all the points. A leaf adds its
value for every pair of the two lists that reach it.

Points stay in order, so they come in runs. A run gets the value at its first point and loses it again after its last,
and running sums finish the work. A row then costs about as much for a hundred points as for a few.
"""

from treejit.predict.kernels.walk import BY_LEVEL, Walker, branch_at_cut, column_in, first_child_in
from treejit.primitives.cells import accumulate
from treejit.primitives.keys import MISSING, Columns
from treejit.runtime import Buffer, Floats, Ints, Ints32, Records, Struct, entry, inline, kernel

BLEND = -1  # In place of a branch: take them all, by their shares.
STOP = -2  # In place of a branch: take the split's own value.
NOT_VARIED = -1


class Visit(Struct):
    """The rows and points that reach a node. Both are stretches of `Tracer.lists`."""

    node: int
    share: float  # Of each row. It is below 1 after a blend.
    stops: bool  # They go no further, though the node is a split.
    first_row: int
    n_rows: int
    first_point: int
    n_points: int
    n_listed: int  # Whatever `Tracer.lists` holds past this is finished with when the visit's turn comes.


class Tracer(Struct):
    """The trees, the grid, and the scratch of one block of rows."""

    walker: Walker  # Its `missing` may be BLEND, and its `default` STOP.
    roots: Ints
    n_children: Ints32
    shares: Floats  # By node: its part of its parent's weight.
    values: Floats  # `width` for each node.
    width: int
    n_outputs: int
    n_points: int
    grid_start: Ints  # By column: where its keys start in `grid_keys`, or NOT_VARIED.
    grid_keys: Ints
    weights: Floats  # By row of the block. If there are any, all rows are summed into one curve.
    keys: Buffer[Ints]  # `keys[column * rows in the block + row]`
    lists: Buffer[Ints32]
    branches: Buffer[Ints32]  # For each item of the list that is being divided.
    waiting: Buffer[Records[Visit]]  # A stack.
    here: Visit

    @inline
    def send(self, node: int, share: float, stops: bool, are_points: bool, first: int, count: int) -> None:
        """Put a visit on the stack that has this list in place of one of the present visit's."""
        if count == 0:
            return
        here = self.here
        visit = self.waiting.extend(1)[0]
        visit.node = node
        visit.share = share
        visit.stops = stops
        visit.n_listed = first + count
        if are_points:
            visit.first_row = here.first_row
            visit.n_rows = here.n_rows
            visit.first_point = first
            visit.n_points = count
        else:
            visit.first_row = first
            visit.n_rows = count
            visit.first_point = here.first_point
            visit.n_points = here.n_points

    @inline
    def take_next(self) -> None:
        """Move the top of the stack to `here`."""
        here = self.here
        visit = self.waiting.span()[len(self.waiting) - 1]
        here.node = visit.node
        here.share = visit.share
        here.stops = visit.stops
        here.first_row = visit.first_row
        here.n_rows = visit.n_rows
        here.first_point = visit.first_point
        here.n_points = visit.n_points
        here.n_listed = visit.n_listed
        self.waiting.resize(len(self.waiting) - 1)

    @kernel
    def divide_at_cut(self, keys: Ints, are_points: bool, first: int, count: int) -> None:
        here = self.here
        cut = self.walker.steps[2 * here.node]
        step = self.walker.steps[2 * here.node + 1]
        lists = self.lists.resize(here.n_listed + 2 * count)
        items = lists[first:]
        left = lists[here.n_listed :]
        right = left[count:]
        n_right = 0
        for i in range(count):  # Each item is written to both sides and kept on one, so that the loop has no jump.
            item = items[i]
            left[i - n_right] = item
            right[n_right] = item
            n_right += branch_at_cut(keys[item], cut, step)
        self.send(first_child_in(step), here.share, False, are_points, here.n_listed, count - n_right)
        self.send(first_child_in(step) + 1, here.share, False, are_points, here.n_listed + count, n_right)

    @kernel
    def divide(self, keys: Ints, are_points: bool, first: int, count: int) -> None:
        """For any split: on levels, with many branches, or one that blends or stops."""
        here = self.here
        walker = self.walker
        node = here.node
        items = self.lists.resize(here.n_listed)[first:]
        branches = self.branches.resize(count)
        has_blends = False
        has_stops = False
        for i in range(count):
            branches[i] = walker.missing[node]
            if keys[items[i]] != MISSING:
                branches[i] = walker.branch(node, keys[items[i]])
            has_blends |= branches[i] == BLEND
            has_stops |= branches[i] == STOP
        first_child = first_child_in(walker.steps[2 * node + 1])
        for branch in range(self.n_children[node]):
            start = self.list_those_of(branch, first)
            self.send(first_child + branch, here.share, False, are_points, start, len(self.lists) - start)
        if has_stops:
            start = self.list_those_of(STOP, first)
            self.send(node, here.share, True, are_points, start, len(self.lists) - start)
        if has_blends:
            start = self.list_those_of(BLEND, first)
            for child in range(first_child, first_child + self.n_children[node]):
                self.send(child, here.share * self.shares[child], False, are_points, start, len(self.lists) - start)

    @kernel
    def list_those_of(self, branch: int, first: int) -> int:
        """Add the items that take this branch to `lists`, and return where they start."""
        branches = self.branches.span()
        start = len(self.lists)
        lists = self.lists.resize(start + len(branches))
        end = start
        for i in range(len(branches)):
            lists[end] = lists[first + i]
            end += branches[i] == branch
        self.lists.resize(end)
        return start

    @kernel
    def add_value(self, first_output: int, n_curves: int, changes: Floats) -> None:
        """`changes[point, output, curve]` is how much a curve rises from the point before."""
        here = self.here
        rows = self.lists.span()[here.first_row : here.first_row + here.n_rows]
        points = self.lists.span()[here.first_point : here.first_point + here.n_points]
        weights = self.weights
        share = here.share
        if len(weights):
            total = 0.0
            for i in range(len(rows)):
                total += weights[rows[i]]
            share *= total
        run_start = points[0]
        for place in range(len(points)):
            after = points[place] + 1
            if place + 1 < len(points) and points[place + 1] == after:
                continue
            for field in range(self.width):
                value = share * self.values[here.node * self.width + field]
                if value == 0:
                    continue
                gains = changes[(run_start * self.n_outputs + first_output + field) * n_curves :]
                losses = changes[(after * self.n_outputs + first_output + field) * n_curves :]
                if len(weights):
                    gains[0] += value
                    losses[0] -= value
                else:
                    for i in range(len(rows)):
                        gains[rows[i]] += value
                        losses[rows[i]] -= value
            if place + 1 < len(points):
                run_start = points[place + 1]


@entry
def trace(tracer: Tracer, columns: Columns, start: int, n_rows: int, sums: Floats) -> None:
    """Turn `sums[point, output, curve]` from zeros into the sums of the trees. It has a spare point after the grid's.
    Each of the rows from `start` on is a curve, unless the tracer has weights."""
    here = tracer.here
    keys = tracer.keys.resize(columns.n_columns * n_rows)
    for column in range(columns.n_columns):
        columns.load(column, start, keys[column * n_rows : (column + 1) * n_rows])
    lists = tracer.lists.resize(tracer.n_points + n_rows)
    for point in range(tracer.n_points):
        lists[point] = point
    for row in range(n_rows):
        lists[tracer.n_points + row] = row
    n_curves = len(sums) // ((tracer.n_points + 1) * tracer.n_outputs)
    for tree in range(len(tracer.roots)):
        here.first_point = 0
        here.n_points = tracer.n_points
        tracer.send(tracer.roots[tree], 1.0, False, False, tracer.n_points, n_rows)
        while len(tracer.waiting):
            tracer.take_next()
            if here.stops or tracer.n_children[here.node] == 0:
                tracer.add_value(tree * tracer.width % tracer.n_outputs, n_curves, sums)
                continue
            step = tracer.walker.steps[2 * here.node + 1]
            column = column_in(step)
            are_points = tracer.grid_start[column] != NOT_VARIED
            if are_points:
                own_keys = tracer.grid_keys[tracer.grid_start[column] :]
                first = here.first_point
                count = here.n_points
            else:
                own_keys = keys[column * n_rows :]
                first = here.first_row
                count = here.n_rows
            if step & BY_LEVEL or tracer.walker.missing[here.node] == BLEND:
                tracer.divide(own_keys, are_points, first, count)
            else:
                tracer.divide_at_cut(own_keys, are_points, first, count)
    per_point = tracer.n_outputs * n_curves
    for point in range(1, tracer.n_points):
        accumulate(sums[point * per_point : (point + 1) * per_point], sums[(point - 1) * per_point :], 1.0)
