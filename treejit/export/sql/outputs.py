"""From the trees' values to what was asked for: a leaf, a mean, a probability or a class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlglot import exp

from treejit.data.spelling import with_look_alikes
from treejit.data.values import as_level
from treejit.export.portable import Portable, Renames
from treejit.export.sql.dialects.base import Formula
from treejit.export.sql.syntax import Sql, call, case, total
from treejit.export.sql.trees import TreeSql
from treejit.export.sql.writer import SqlWriter
from treejit.predict.single import TIED, most_likely
from treejit.tree.flat import Tree
from treejit.tree.segments import segments_by_node

WORDS = ("prediction", "leaf", "segment")
LARGEST_EXPONENT = 700.0  # PostgreSQL raises an error where EXP overflows or underflows.
MOST_SUMMED_CLASSES = 500
MOST_NODES = 2_000_000


def model_sql(model: Portable, dialect: str, output: Any = None, names: Renames = None) -> str:
    writer = SqlWriter(dialect, model.schema, names)
    if model.ensemble.quantiles:
        wanted: str | int = _quantile_place(output, model.ensemble.quantiles)
    else:
        wanted = read_output(output, model.classes, bool(model.segment_names))
    n_nodes = model.ensemble.nodes.node_count
    if n_nodes > MOST_NODES:
        raise ValueError(
            f"The model has {n_nodes:,} nodes, and SQL's limit is {MOST_NODES:,}. Use a smaller model, or to_onnx."
        )
    if wanted == "segment":
        return writer.render(_segment(model, writer))
    if wanted == "leaf":
        if not isinstance(model.trees, Tree):
            raise ValueError("output='leaf' is for a single tree: in an ensemble, a row has a leaf in every tree.")
        tree = TreeSql(writer, model.trees, model.schema, stops=False, blends=False)
        return writer.render(tree.choice(lambda node: writer.literal(node, "integer")))
    if isinstance(wanted, int) or model.classes is None:
        result = Sums(model, writer).result(wanted if isinstance(wanted, int) else 0)
    else:
        result = Sums(_paid(model), writer).label(model.classes)
    if model.ensemble.offset is not None:  # LEAST and CASE would turn a missing offset into an ordinary answer.
        result = case([(writer.is_missing(model.schema.columns[model.ensemble.offset]), exp.Null())], result)
    return writer.render(result)


def _quantile_place(output: Any, quantiles: tuple[float, ...]) -> int:
    if not isinstance(output, float) or not np.isclose(quantiles, output, rtol=1e-12, atol=0).any():
        raise ValueError(
            f"An expression is one column, so output must be one of the model's quantiles, {list(quantiles)}, "
            f"not {output!r}. Call to_sql once for each."
        )
    return int(np.abs(np.subtract(quantiles, output)).argmin())


def _segment(model: Portable, writer: SqlWriter) -> Sql:
    """The name of a row's leaf, or NULL."""
    if not isinstance(model.trees, Tree) or not model.segment_names:
        raise ValueError("output='segment' is for a single tree whose segments have names. Give them with with_names.")
    segments = segments_by_node(model.trees, model.segment_names)
    tree = TreeSql(writer, model.trees, model.schema, stops=False, blends=False)
    tree.merge_equal(list(segments))
    return tree.choice(lambda node: exp.Null() if segments[node] is None else writer.literal(segments[node], "text"))


def _paid(model: Portable) -> Portable:
    """The model whose trees sum to what the prediction goes by."""
    if model.payoffs is None:
        return model
    trees = model.ensemble
    nodes = replace(trees.nodes, value=trees.nodes.value @ model.payoffs)
    return replace(model, trees=replace(trees, nodes=nodes, base=trees.base @ model.payoffs))


def read_output(output: Any, classes: np.ndarray | None, has_segments: bool) -> str | int:
    """One of WORDS, or the position of a class. No label is None or a tuple, so those spellings are never in doubt."""
    labels = [] if classes is None else [as_level(label) for label in classes]
    if output is None:
        return "prediction"
    if isinstance(output, tuple) and len(output) == 1 and output[0] in WORDS:
        return output[0]
    if isinstance(output, tuple) and len(output) == 2 and output[0] == "probability":
        output = output[1]
    elif isinstance(output, str) and output in WORDS:
        if output == "segment" and output in labels and not has_segments:
            return labels.index(output)
        if output in labels:
            raise ValueError(
                f"output={output!r} is ambiguous, because a class has that name. Write output=({output!r},) for the "
                f"{output}, or output=('probability', {output!r}) for the probability of the class."
            )
        return output
    if as_level(output) in labels:
        return labels.index(as_level(output))
    choices = f", or one of the classes ({with_look_alikes(labels, (), '')})" if labels else " for a regressor"
    raise ValueError(f"output must be 'prediction' or 'leaf'{choices}, not {output!r}.")


def logistic(writer: SqlWriter, log_odds_against: Sql) -> Sql:
    return _one_over(writer, [writer.number(1.0), _exp(writer, log_odds_against)])


def _one_over(writer: SqlWriter, terms: Sequence[Sql]) -> Sql:
    return exp.Div(this=writer.number(1.0), expression=exp.Paren(this=total(terms)), typed=True)


def _exp(writer: SqlWriter, power: Sql) -> Sql:
    power = writer.extreme("LEAST", [power, writer.number(LARGEST_EXPONENT)])
    return call("EXP", writer.extreme("GREATEST", [power, writer.number(-LARGEST_EXPONENT)]))


def _in_place(writer: SqlWriter, figures: Sequence[Sql], place: int) -> Sql:
    """What sorting the figures would put in that place: the least that more than `place` of them do not exceed."""
    one = writer.literal(1, "integer")
    zero = writer.literal(0, "integer")
    candidates = []
    for figure in figures:
        count = total([case([(exp.LTE(this=other, expression=figure), one)], zero) for other in figures])
        is_late_enough = exp.GT(this=count, expression=writer.literal(place, "integer"))
        candidates.append(case([(is_late_enough, figure)], writer.extreme("GREATEST", figures)))
    return writer.extreme("LEAST", candidates)


class Sums:
    def __init__(self, model: Portable, writer: SqlWriter) -> None:
        self.model, self.writer, self.ensemble = model, writer, model.ensemble
        self.trees = [TreeSql(writer, tree, model.schema, model.stops, model.blends) for tree in self.ensemble]
        self.n_outputs = len(self.ensemble.base)
        if len(self.trees) > 1:
            for tree in self.trees:
                tree.use_lookups()

    def raw(self, weights: dict[int, float]) -> Sql:
        """A weighted sum of the raw outputs, which holds each tree once at most."""
        ensemble, terms = self.ensemble, []
        for index, tree in enumerate(self.trees):
            values = tree.tree.value * ensemble.scale
            if values.shape[1] == self.n_outputs:
                terms.append(tree.value(values[:, list(weights)] @ list(weights.values())))
            elif weight := weights.get(index % self.n_outputs):
                terms.append(tree.value(weight * values[:, 0]))
        if ensemble.offset is not None:
            offset = self.writer.value(self.model.schema.columns[ensemble.offset])
            terms.append(exp.Mul(this=self.writer.number(sum(weights.values())), expression=offset))
        base = sum(weight * ensemble.base[output] for output, weight in weights.items())
        return self.writer.total([self.writer.number(base, exact=False), *terms] if base or not terms else terms)

    def result(self, output: int) -> Sql:
        """A mean, or the probability of a class."""
        link, writer = self.ensemble.link, self.writer
        if not self.model.sums_to_one:
            own, whole = self.raw({output: 1}), self.raw(dict.fromkeys(range(self.n_outputs), 1))
            return exp.Div(this=exp.Paren(this=own), expression=exp.Paren(this=whole), typed=True)
        if link == "identity":
            raw, is_sum = self.raw({output: 1}), self.model.blends or len(self.trees) > 1
            is_capped = is_sum and self.model.classes is not None  # Shares can add up to just over 1.
            return writer.extreme("LEAST", [raw, writer.number(1.0)]) if is_capped else raw
        if link == "sorted":
            return self._with_raws(lambda raws: _in_place(writer, raws, output), "number")
        if link == "exp":
            return _exp(writer, self.raw({output: 1}))
        if link == "logistic":
            return logistic(writer, self.raw({0: -1 if output else 1}))

        def softmax(raws: Sequence[Sql]) -> Sql:
            return _one_over(writer, [_exp(writer, exp.Sub(this=raw, expression=raws[output])) for raw in raws])

        return self._with_raws(softmax, "number")

    def label(self, classes: np.ndarray) -> Sql:
        """The first class whose figure is within TIED of the greatest."""
        writer, labels = self.writer, self.writer.labels(classes)
        if isinstance(self.model.trees, Tree) and not self.model.blends:
            best = most_likely(self.model.trees.value)
            self.trees[0].merge_equal(best.tolist())
            return self.trees[0].choice(lambda node: labels[best[node]])
        if len(labels) == 1:
            return labels[0]
        if len(labels) == 2:
            lead = self.raw({0: 0.5} if self.ensemble.link == "logistic" else {0: -1, 1: 1})
            return case([(exp.GT(this=lead, expression=writer.number(TIED)), labels[1])], labels[0])

        def first_greatest(raws: Sequence[Sql]) -> Sql:
            bars = [writer.extreme("GREATEST", raws[later:]) for later in range(1, len(raws))]
            tests = [
                exp.GTE(this=raw, expression=exp.Sub(this=bar, expression=writer.number(TIED)))
                for raw, bar in zip(raws, bars, strict=False)
            ]
            return case(list(zip(tests, labels, strict=False)), labels[-1])

        return self._with_raws(first_greatest, writer.label_type(classes))

    def _with_raws(self, formula: Formula, kind: str) -> Sql:
        """The formula of the raw outputs, which may use each many times. Its result is of the given kind."""
        if self.n_outputs > MOST_SUMMED_CLASSES:
            raise ValueError(
                f"This SQL must compare the sums of {self.n_outputs:,} classes, and the limit is "
                f"{MOST_SUMMED_CLASSES}. Group the classes, or use to_onnx."
            )
        raws = [self.raw({output: 1}) for output in range(self.n_outputs)]
        return self.writer.let(raws, formula, kind)
