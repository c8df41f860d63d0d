"""What the kernels are written with. Nothing in this package knows about trees."""

from treejit.runtime import lowering  # noqa: F401  (registers the types with Numba)
from treejit.runtime.compiler import entry, entry_address, inline, kernel
from treejit.runtime.memory import Buffer, Bytes, Floats, Ints, Ints32, Records, Struct

__all__ = [
    "Buffer",
    "Bytes",
    "Floats",
    "Ints",
    "Ints32",
    "Records",
    "Struct",
    "entry",
    "entry_address",
    "inline",
    "kernel",
]
