"""CART's split among a few columns that are drawn at each node. A subclass searches them."""

from treejit.grow.kernels.cart import NO_SCORE, CartGrower
from treejit.grow.kernels.records import Frame, Node
from treejit.primitives.random import draw_next
from treejit.runtime import Buffer, Ints, inline
from treejit.runtime.intrinsics import greater, lesser

MARKED_COLUMNS = 63  # `Frame.constant` has a bit for each of the first so many.


class DrawingGrower(CartGrower):
    """Its frames are never sorted, so a member's slot is its position."""

    max_features: int

    drawn: Buffer[Ints]  # Every column, those drawn so far first. A forest's `start_tree` borrows it for rows.
    batch: Buffer[Ints]  # The drawn columns that are searched together.
    n_useful: int  # Drawn columns that are not constant.

    def search_column(self, frame: Frame, column: int) -> bool:
        """Offer the column's split. Returns False if it is constant here."""
        raise NotImplementedError

    def mark_split(self, frame: Frame, node: Node) -> None:
        """Leave the best split ready for `finish_search`: for a cut, set `sides`, `n_left` and the node's keys."""
        raise NotImplementedError

    @inline
    def open_batches(self, frame: Frame) -> int:
        """How many columns `search_batch` can take at once in this node."""
        return 1

    @inline
    def search_batch(self, frame: Frame, columns: Ints) -> None:
        self.note_column(frame, columns[0], self.search_column(frame, columns[0]))

    @inline
    def need(self, column: int) -> float:
        """The gain that a column must exceed. The one that was drawn first wins a tie."""
        if self.has_split():
            return self.score + self.criterion.tolerance
        return self.score - self.criterion.tolerance

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        """Draw columns until `max_features` of them vary in this node, and on until one of them can split it."""
        if not self.start_search(frame):
            return False
        if self.score <= 0:  # The penalty on levels picks among columns, but stops no tree.
            self.score = NO_SCORE
        drawn = self.drawn.resize(self.job.columns.n_columns)
        for column in range(len(drawn)):
            drawn[column] = column
        most_at_once = self.open_batches(frame)
        batch = self.batch.resize(most_at_once)
        n_drawn = 0
        self.n_useful = 0
        while n_drawn < len(drawn) and (self.n_useful < self.max_features or not self.has_split()):
            n_wanted = lesser(greater(self.max_features - self.n_useful, 1), most_at_once)
            count = 0
            while count < n_wanted and n_drawn < len(drawn):
                column = draw_next(drawn, n_drawn, frame.seed)
                n_drawn += 1
                batch[count] = column
                count += (frame.constant & bit_of(column)) == 0  # Kept, unless an ancestor found it constant.
            if count == 0 or self.job.stop:
                break
            self.search_batch(frame, batch[:count])
            if self.is_unbeatable():
                break
        if self.has_split():
            self.mark_split(frame, node)
        return self.finish_search(frame, node)

    @inline
    def note_column(self, frame: Frame, column: int, varies: bool) -> None:
        if varies:
            self.n_useful += 1
        else:
            frame.constant |= bit_of(column)


@inline
def bit_of(column: int) -> int:
    """The column's bit in `Frame.constant`, or 0 if it has none."""
    if column >= MARKED_COLUMNS:
        return 0
    return 1 << column
