"""Schemas that differ in what they say of levels that training never saw."""

from treejit.data.columns import Unseen
from treejit.data.schema import Schema


class NeutralSchema(Schema):
    unseen_fate = "get the neutral WOE of 0"


class QuietSchema(Schema):
    def report(self, unseen: Unseen) -> None:
        """Unseen levels are expected."""
