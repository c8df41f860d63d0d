"""Spans, buffers and structs, against what NumPy and plain Python do."""

import gc

import numpy as np
import pytest

from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Records, Struct, entry, inline, kernel


@entry
def mix(floats: Floats, ints: Ints, narrow: Ints32, octets: Bytes) -> None:
    for i in range(len(floats)):
        ints[i] = narrow[i] * narrow[i] - octets[i]
        floats[i] += narrow[i]
        octets[i] = i


def test_narrow_integers_are_read_as_int64():
    floats, ints = np.array([0.5, np.inf, -1]), np.zeros(3, np.int64)
    octets = np.array([255, 0, 128], np.uint8)
    mix(floats, ints, np.array([0, -(2**31), -3], np.int32), octets)
    assert ints.tolist() == [-255, 2**62, -119]
    assert floats.tolist() == [0.5, np.inf, -4]
    assert octets.tolist() == [0, 1, 2]


@kernel
def fill(span, value):
    for i in range(len(span)):
        span[i] = value


@entry
def fill_thirds(span: Ints, start: int, stop: int) -> None:
    fill(span[:start], 1)
    fill(span[start:stop], 2)
    fill(span[stop:], 3)


@pytest.mark.parametrize(("start", "stop"), [(0, 0), (2, 5), (3, 3), (0, 7), (7, 7)])
def test_slices_are_views(start, stop):
    span = np.zeros(7, np.int64)
    fill_thirds(span, start, stop)
    assert span.tolist() == [1] * start + [2] * (stop - start) + [3] * (7 - stop)


@pytest.mark.parametrize("array", [np.zeros(4), np.zeros(4, np.int32), np.zeros(8, np.int64)[::2]])
def test_an_array_of_another_type_or_with_gaps_is_refused(array):
    with pytest.raises(TypeError, match="contiguous int64"):
        fill_thirds(array, 0, 0)


def test_a_missing_argument_is_refused():
    with pytest.raises(TypeError, match="takes 3 arguments, not 2"):
        fill_thirds(np.zeros(1, np.int64), 0)


class Point(Struct):
    count: int
    weight: float
    odd: bool


class Log(Struct):
    calls: int
    numbers: Buffer[Ints]
    points: Buffer[Records[Point]]


@entry
def append(log: Log, count: int) -> int:
    log.calls += 1
    for i in range(count):
        log.numbers.extend(1)[0] = i
        point = log.points.extend(1)[0]
        point.count = i
        point.weight = i / 2
        point.odd = i % 2 == 1
    return len(log.numbers)


@entry
def copy_odd(source: Records[Point], target: Records[Point]) -> int:
    count = 0
    for i in range(len(source)):
        if source[i].odd:
            target[count] = source[i]
            count += 1
    return count


def test_buffers_keep_their_items_as_they_grow_and_views_outlive_the_struct():
    log = Log(calls=5)
    assert len(log.numbers.span()) == 0
    log.numbers.extend(2)[:] = [-2, -1]
    assert append(log, 10_000) == 10_002
    assert log.calls == 6
    numbers = log.numbers.span()
    del log
    gc.collect()
    append(Log(), 20_000)
    assert numbers.tolist() == list(range(-2, 10_000))


def test_records_are_structured_arrays():
    log = Log()
    append(log, 6)
    target = np.zeros_like(log.points.span())
    assert copy_odd(log.points.span(), target) == 3
    assert target[:4].tolist() == [(1, 0.5, 1), (3, 1.5, 1), (5, 2.5, 1), (0, 0, 0)]


@entry
def reserve(log: Log, count: int) -> None:
    log.numbers.resize(count)


def test_a_buffer_that_cannot_grow_raises_and_keeps_its_items():
    log = Log()
    log.numbers.extend(1)[0] = 7
    with pytest.raises(MemoryError):
        reserve(log, 2**59)
    assert log.numbers.span().tolist() == [7]


class Step(Struct):
    size: int

    @inline
    def apply(self, value):
        return value + self.size


class Scale(Step):
    @inline
    def apply(self, value):
        return value * self.size


class Elsewhere:
    class Scale(Step):
        @inline
        def apply(self, value):
            return value // self.size


class Pipeline(Struct):
    step: Step
    values: Ints


@entry
def run(pipeline: Pipeline) -> None:
    for i in range(len(pipeline.values)):
        pipeline.values[i] = pipeline.step.apply(pipeline.values[i])


def test_methods_are_those_of_the_nested_subclass_whatever_its_name():
    for kind, expected in [(Step, [9, 12]), (Scale, [18, 27]), (Elsewhere.Scale, [2, 3])]:
        pipeline = Pipeline(step=kind(size=3), values=np.array([6, 9]))
        run(pipeline)
        assert pipeline.values.tolist() == expected


def test_an_unknown_field_is_refused():
    with pytest.raises(AttributeError, match="no field 'width'"):
        Step(width=1)


@entry
def add_ranks(first: Ints, second: Ints) -> int:
    for i in range(len(first)):
        first[i] += second[i] * i
    return len(first)


@pytest.mark.parametrize("shape", [(), (2, 3), (2, *[1] * 30, 3)])
def test_an_array_of_any_dimensions_is_one_span(shape):
    array = np.zeros(shape, np.int64)
    assert add_ranks(array, np.ones(shape, np.int64)) == array.size
    assert array.ravel().tolist() == list(range(array.size))
