"""Which levels are rare goes by observations, so a table is first encoded with all its levels apart."""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn, Column
from treejit.data.features import FREE_LEVELS, learn_levels
from treejit.data.schema import Schema
from treejit.data.summaries import CountedLevels
from treejit.data.values import Levels, Values, level_order
from treejit.distributed.blocks import Block
from treejit.distributed.tasks import each
from treejit.primitives.keys import CODE, MISSING_CODE


def unpooled(schema: Schema, summaries: list[Values]) -> Schema:
    columns = list(schema.columns)
    for feature, (column, summary) in enumerate(zip(schema.columns, summaries, strict=True)):
        if isinstance(column, CategoryColumn) and column.has_other and isinstance(summary, CountedLevels):
            # In order, so that the partitioning cannot sway the hashes.
            levels = sorted({*summary.values.tolist(), *column.levels}, key=level_order)
            columns[feature] = replace(column, levels=tuple(levels), has_other=False)
    return Schema(tuple(columns), schema.named)


def with_many_levels(schema: Schema) -> dict[int, int]:
    """The features whose levels may be rare, and their numbers of levels."""
    return {feature: own.n_levels for feature, own in enumerate(schema.columns) if own.n_levels > FREE_LEVELS}


def pooled(schema: Schema, whole: Schema, level_counts: dict[int, np.ndarray]) -> Schema:
    """`schema`, with the rare levels decided anew by these counts of the levels in `whole`."""
    columns = list(schema.columns)
    for feature, counts in level_counts.items():
        levels = _levels(whole.columns[feature])
        column = learn_levels(columns[feature].name, CountedLevels(levels.codes, levels.values, counts=counts))[0]
        columns[feature] = replace(column, holding=columns[feature].holding)
    return Schema(tuple(columns), schema.named)


def recoded(blocks: list[Any], whole: Schema, schema: Schema) -> list[Any]:
    """Blocks in the codes of `whole`, lazily in those of `schema`."""
    codes = {}
    for feature, (before, after) in enumerate(zip(whole.columns, schema.columns, strict=True)):
        if before != after:
            codes[feature] = np.append(after.encode(_levels(before), {})[0], MISSING_CODE).astype(np.int32)
    return each(_recode, blocks, codes=codes) if codes else blocks


def _levels(column: Column) -> Levels:
    assert isinstance(column, CategoryColumn)
    return Levels(np.arange(len(column.levels)), np.fromiter(column.levels, object, len(column.levels)))


def _recode(block: Block, codes: dict[int, np.ndarray]) -> Block:
    stored = list(block.stored)
    for feature, new in codes.items():
        stored[feature] = new.take(stored[feature][0]), CODE
    return replace(block, stored=stored, kept={})
