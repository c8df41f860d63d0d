"""What the kernel language refuses, and Numba's switches."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import TypingError

from tests.runtime.test_cache import RUNTIME_ALONE
from treejit.runtime import Buffer, Ints, Struct, entry, kernel
from treejit.runtime.intrinsics import add_vector, atomic_add, atomic_load, prefetch
from treejit.runtime.vectors import load, store


class Data(Struct):
    span: Ints
    buffer: Buffer[Ints]


def assign(data, index):
    data.span[index] = 1


USES = {
    "read": lambda data, index: data.span[index],
    "write": assign,
    "start": lambda data, index: len(data.span[index:]),
    "stop": lambda data, index: len(data.span[:index]),
    "resize": lambda data, index: len(data.buffer.resize(index)),
    "load": lambda data, index: store(data.span, 0, load(data.span, index)),
    "store": lambda data, index: store(data.span, index, load(data.span, 0)),
    "add_vector": lambda data, index: add_vector(data.span, index, (1, 1)),
    "prefetch": lambda data, index: prefetch(data.span, index),
    "atomic_add": lambda data, index: atomic_add(data.span, index, 1),
    "atomic_load": lambda data, index: atomic_load(data.span, index),
}


@pytest.mark.parametrize("name", USES)
def test_a_float_index_is_an_error(name):
    use = kernel(USES[name])

    @entry
    def halve(data: Data, index: int) -> None:
        use(data, index / 2)

    with pytest.raises(TypingError, match=r"must be (an integer|integers)"):
        halve(Data(span=np.zeros(16, np.int64)), 3)


def test_an_entry_refuses_a_float_bound_and_a_step():
    @entry
    def half(span: Ints) -> int:
        return len(span[: len(span) / 2])

    @entry
    def alternate(span: Ints) -> int:
        return len(span[::2])

    with pytest.raises(TypingError, match="must be integers"):
        half(np.arange(4))
    with pytest.raises(TypingError, match="cannot have a step"):
        alternate(np.arange(4))


@pytest.mark.parametrize("number", [1, 2])
def test_what_is_defined_again_under_the_same_name_is_compiled_again(number):
    class Local(Struct):
        @kernel
        def value(self):
            return number

    @entry
    def from_closure() -> int:
        return number

    @entry
    def from_struct(struct: Struct) -> int:
        return struct.value()

    assert from_closure() == from_struct(Local()) == number


PROGRAM = f"""{RUNTIME_ALONE}
import numba, numpy as np
from {entry.__module__} import entry
from {Struct.__module__} import Ints

@entry
def read(span: Ints, start: int, index: int) -> int:
    return max(span[start:][index], 0)

assert read(np.arange(5), 1, 3) == 4
assert numba.njit(read) is read  # The user's own functions are still left alone.
for start, index in [(1, 4), (1, -1), (6, 0)]:
    try:
        read(np.arange(5), start, index)
    except IndexError as error:
        print(error)
"""


def test_kernels_compile_with_the_jit_disabled_and_check_bounds_on_request(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, tmp_path / "program.py"], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["index outside a span", "index outside a span", "slice outside a span"]


def test_a_kernel_must_return_a_value_on_every_path():
    @kernel
    def half(x):
        if x % 2 == 0:
            return x // 2

    @entry
    def use(x: int) -> None:
        half(x)

    with pytest.raises(TypingError, match="every path"):
        use(1)
