"""Vectors and intrinsics, against NumPy and Python's integers."""

import numpy as np
import pytest

from treejit.runtime import Bytes, Floats, Ints, Ints32, Struct, entry, entry_address, inline
from treejit.runtime import intrinsics as machine
from treejit.runtime import vectors as vector
from treejit.runtime.intrinsics import call_entry
from treejit.runtime.spans import copy_items, set_bytes
from treejit.runtime.threads import run_tasks


@entry
def float_lanes(values: Floats, out: Floats) -> None:
    a = vector.load(values, 1)  # Not aligned.
    b = vector.load(values, 9)
    vector.store(out, 0, (a + b) * 2.0 - 1.0 / b)
    vector.store(out, 8, vector.where((a > b) & (a >= 0.0), a, -1.0))
    vector.store(out, 16, vector.even_lanes(a, b))
    vector.store(out, 24, vector.odd_lanes(a, b))
    vector.store(out, 32, vector.running_sum(a))
    vector.store(out, 40, vector.splat(vector.highest(a)))
    vector.store(out, 48, vector.splat(vector.last_lane(b)))


@pytest.mark.parametrize("shift", range(8))
def test_vectors_of_floats(shift):
    values = np.random.default_rng(shift).permutation(17) - 7.5  # Halves add exactly, in any order.
    values[1 + shift] = 20
    a, b, both = values[1:9], values[9:], values[1:]
    out = np.zeros((7, 8))
    float_lanes(values, out.ravel())
    expected = [(a + b) * 2 - 1 / b, np.where((a > b) & (a >= 0), a, -1), both[::2], both[1::2], a.cumsum()]
    np.testing.assert_array_equal(out, [*expected, [20] * 8, [b[-1]] * 8])


@entry
def integer_lanes(words: Ints, octets: Bytes) -> int:
    a = vector.load(words, 0)
    vector.store(words, 0, ((a >> 60) << 1) + (a & 1) - 3)
    b = vector.load(octets, 0)
    vector.store(octets, 0, vector.where(b == 7, vector.splat(255), b + 100))
    return vector.bits_of(b > 127)


def test_vectors_of_integers_shift_in_zeros_and_bytes_are_unsigned():
    random = np.random.default_rng(0)
    words, octets = random.integers(-(2**63), 2**63, 8), random.integers(256, size=64, dtype=np.uint8)
    octets[5] = 7
    expected_words = [(word % 2**64 >> 60) * 2 + word % 2 - 3 for word in words.tolist()]
    expected_octets = [255 if octet == 7 else (octet + 100) % 256 for octet in octets.tolist()]
    expected_bits = sum(1 << lane for lane in range(64) if octets[lane] > 127)
    assert integer_lanes(words, octets) % 2**64 == expected_bits
    assert words.tolist() == expected_words
    assert octets.tolist() == expected_octets


@entry
def pair_lanes(words: Ints, octets: Bytes, widened: Ints32, floats: Floats) -> None:
    pairs = vector.load(words, 0)
    vector.store(words, 0, vector.running_pairs(pairs))
    vector.store(words, 8, vector.last_pair(pairs) + vector.zero_ints())
    vector.store(floats, 0, vector.to_floats(vector.odd_lanes(pairs, pairs)))
    vector.store(widened, 0, vector.load(widened, 0) + vector.load_widened(octets, 1))


def test_vectors_of_pairs_and_of_widened_bytes():
    pairs = np.array([[1, -20], [3, 2**40], [-5, 60], [7, 80]])
    words, octets = np.tile(pairs, (2, 1)), np.arange(239, 256, dtype=np.uint8)
    widened, floats = np.full(16, 100_000, np.int32), np.zeros(8)
    pair_lanes(words.ravel(), octets, widened, floats)
    np.testing.assert_array_equal(words, [*pairs.cumsum(axis=0), *[pairs[-1]] * 4])
    np.testing.assert_array_equal(floats, np.tile(pairs[:, 1], 2))
    np.testing.assert_array_equal(widened, np.arange(100_240, 100_256))


@entry
def convert_words(words: Ints, floats: Floats) -> None:
    for i in range(0, len(words), vector.LANES):
        vector.store(floats, i, vector.to_floats(vector.load(words, i) | 1))


def test_integers_of_any_size_are_rounded_as_numpy_does():
    words = np.random.default_rng(0).integers(-(2**63), 2**63, 6400) >> np.arange(6400) % 64
    words[:6] = -(2**63), 2**63 - 1, 2**53, 2**53 + 2, -(2**32), 2**32 - 1
    floats = np.empty(len(words))
    convert_words(words, floats)
    np.testing.assert_array_equal(floats, (words | 1).astype(np.float64))


@entry
def shift_and_clear(words: Ints) -> None:
    copy_items(words[1:4], words)
    copy_items(words[:0], words[:0])
    set_bytes(words[4:6], 0)


def test_spans_are_copied_over_themselves_and_cleared():
    words = np.arange(1, 8)
    shift_and_clear(words)
    assert words.tolist() == [1, 1, 2, 3, 0, 0, 7]


@entry
def bit_facts(value: int, out: Ints) -> None:
    out[0] = machine.bit_length(value)
    out[1] = machine.trailing_zeros(value)
    out[2] = machine.shift_right(value, 3)
    out[3] = machine.wrapping_product(value, 2**62 + 3)
    out[4] = machine.lesser(value, 5)
    out[5] = machine.greater(value, 5)


@pytest.mark.parametrize("value", [1, 6, 2**40, 2**63 - 1, -1, -(2**63)])
def test_bit_operations(value):
    out, unsigned = np.zeros(6, np.int64), value % 2**64
    bit_facts(value, out)
    product = (value * (2**62 + 3) + 2**63) % 2**64 - 2**63
    lowest_bit = (value & -value).bit_length() - 1
    assert out.tolist() == [unsigned.bit_length(), lowest_bit, unsigned >> 3, product, min(value, 5), max(value, 5)]


@entry
def reinterpret(words: Ints, out: Floats) -> None:
    address = machine.address_of(words)
    machine.prefetch(words, 1)
    machine.prefetch_address(address)
    out[0] = machine.as_floats(words)[0]
    out[1] = machine.bits_float(machine.float_bits(2.5) + 1)
    out[2] = machine.as_bytes(words)[len(machine.as_bytes(words)) - 1]
    out[3] = machine.read_uint8(address, 15)
    out[4] = machine.read_int32(address, 12)
    out[5] = machine.read_float32(address, 4)
    out[6] = machine.read_int64(address, 8)
    machine.add_vector(out, 7, (0.5, 1.5))
    machine.add_vector(words, 0, (1, -1))


def test_memory_seen_as_other_types():
    values = np.array([1.25, -3.0])
    words, out = values.view(np.int64).copy(), np.ones(9)
    reinterpret(words, out)
    octet, word = values.view(np.uint8)[15], values.view(np.int64)[1]
    narrow = [values.view(np.int32)[3], values.view(np.float32)[1]]
    assert out.tolist() == [1.25, np.nextafter(2.5, 3), octet, octet, *narrow, word, 1.5, 2.5]
    assert (words - values.view(np.int64)).tolist() == [1, -1]


@entry
def take_tickets(counter: Ints, tickets: Ints) -> int:
    for i in range(len(tickets)):
        tickets[i] = machine.atomic_add(counter, 1, 1)
    return machine.atomic_load(counter, 1)


def test_atomic_additions_from_many_threads_give_each_number_once():
    counter, tickets = np.zeros(2, np.int64), np.zeros((4, 200_000), np.int64)
    last_seen = run_tasks(lambda own: take_tickets(counter, own), tickets, 4)
    np.testing.assert_array_equal(np.sort(tickets.ravel()), np.arange(tickets.size))
    assert counter.tolist() == [0, max(last_seen)] == [0, tickets.size]


class Doubler(Struct):
    offset: float

    @inline
    def apply(self, value):
        return 2 * value + self.offset


class Refuser(Doubler):
    @inline
    def apply(self, value):
        if value > 0:
            raise OverflowError("too large")
        return value


@entry
def apply_to_item(policy: Doubler, values: Floats, index: int) -> float:
    return policy.apply(values[index])


@entry
def apply_by_address(function: int, policy: int, values: Floats) -> float:
    return call_entry(function, (policy, values, 1))


def test_an_entry_can_be_called_by_its_address():
    values, doubler, refuser = np.array([1.0, 4.0]), Doubler(offset=0.5), Refuser()
    assert apply_by_address(entry_address(apply_to_item, doubler), doubler.address, values) == 8.5
    with pytest.raises(OverflowError, match="too large"):
        apply_by_address(entry_address(apply_to_item, refuser), refuser.address, values)
