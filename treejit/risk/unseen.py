"""Schemas that differ in what they say of levels that training never saw."""

from treejit.data.columns import CategoryColumn, Unseen
from treejit.data.schema import Schema
from treejit.data.spelling import warn, with_look_alikes


class NeutralSchema(Schema):
    def report(self, unseen: Unseen) -> None:
        notes = [
            f"column {column.name!r} has {with_look_alikes(unseen[column], column.levels, 'training had', 5)}"
            + (", which counts as one of its rare levels instead" if column.has_other else "")
            for column in self.columns
            if isinstance(column, CategoryColumn) and column in unseen
        ]
        if notes:
            warn(f"Levels unseen in training get the neutral WOE of 0: {'; '.join(notes)}.")


class QuietSchema(Schema):
    def report(self, unseen: Unseen) -> None:
        """Unseen levels are expected."""
