"""Memory that Python and the kernels share: spans, growable buffers and structs.

Inside a kernel an array is a *span*, a pointer and a length. It is flat, has no reference count and no
negative indices, and its integers are read as int64. That compiles several times faster than Numba's
arrays, and `NUMBA_BOUNDSCHECK=1` still checks every access.

A `Struct` bundles spans, numbers and buffers behind one pointer. Its methods are resolved when a kernel is
compiled, so a subclass is a policy that costs nothing at run time.
"""

import ctypes
from collections.abc import MutableSequence
from typing import Any, ClassVar, Generic, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from treejit.runtime import sources

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Ints32 = NDArray[np.int32]
Bytes = NDArray[np.uint8]
Records = MutableSequence  # Records[Frame] is a span of structs that hold numbers only.

SPAN_DTYPES: dict[Any, np.dtype] = {
    Floats: np.dtype(np.float64),
    Ints: np.dtype(np.int64),
    Ints32: np.dtype(np.int32),
    Bytes: np.dtype(np.uint8),
}
SCALARS: dict[Any, Any] = {int: ctypes.c_int64, bool: ctypes.c_int64, float: ctypes.c_double}
CACHE_LINE_BYTES = 64

_realloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawRealloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))

S = TypeVar("S")


def check_span(array: np.ndarray, dtype: np.dtype) -> None:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise TypeError(f"A kernel needs a contiguous {dtype} array, not {array.dtype} with strides {array.strides}.")


def on_cache_line(array: np.ndarray) -> np.ndarray:
    """The part of the array that starts on its first whole cache line. It is shorter by less than 64 bytes."""
    bytes_before = -array.ctypes.data % CACHE_LINE_BYTES
    return array[bytes_before // array.itemsize :]


class _BufferHeader(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_int64), ("capacity", ctypes.c_int64))


class Buffer(Generic[S]):
    """A span that a kernel can grow. Growing keeps the contents, but invalidates spans taken earlier."""

    __slots__ = ("_dtype", "_header", "_owner")

    def __init__(self, header: _BufferHeader, dtype: np.dtype, owner: "Struct") -> None:
        self._header = header
        self._dtype = dtype
        self._owner = owner  # It frees the memory, so it must outlive every view.

    def resize(self, length: int) -> S:
        header = self._header
        if length > header.capacity:
            data = _realloc(header.data, int(length) * self._dtype.itemsize)
            if not data:
                raise MemoryError
            header.data = data
            header.capacity = length
        header.length = length
        return self.span()

    def extend(self, count: int) -> S:
        """Add `count` items, not initialised, and return them."""
        start = len(self)
        return self.resize(start + count)[start:]  # type: ignore[index]

    def span(self) -> S:
        """The items. In Python this is a view, which keeps the struct alive."""
        return np.asarray(self).view(self._dtype)  # type: ignore[return-value]

    def __len__(self) -> int:
        return self._header.length

    @property
    def __array_interface__(self) -> dict[str, Any]:
        address = self._header.data or ctypes.addressof(self._header)  # NumPy refuses a null pointer.
        return {"version": 3, "shape": (len(self) * self._dtype.itemsize,), "typestr": "|u1", "data": (address, False)}


class _SpanHeader(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_int64))


class Struct:
    """Base of the objects that kernels work on. Annotations declare the fields; those not given start empty."""

    fields: ClassVar[dict[str, Any]]
    layout: ClassVar[Any]
    source_fingerprint: ClassVar[str]
    _buffer_dtypes: ClassVar[dict[str, np.dtype]]

    def __init_subclass__(cls) -> None:
        cls.source_fingerprint = sources.fingerprint(cls.__module__)
        cls.fields = {name: hint for name, hint in get_type_hints(cls).items() if get_origin(hint) is not ClassVar}
        members = [(name, _ctype(hint)) for name, hint in cls.fields.items()]
        cls.layout = type(cls.__name__, (ctypes.Structure,), {"_fields_": members})
        cls._buffer_dtypes = {
            name: item_dtype(get_args(hint)[0]) for name, hint in cls.fields.items() if get_origin(hint) is Buffer
        }

    def __init__(self, **values: Any) -> None:
        memory = self.layout()
        nested = tuple((name, values[name].variant) for name in self.fields if isinstance(values.get(name), Struct))
        # `variant` is all that the compiled code depends on: the class, and those of the structs inside.
        self.__dict__.update(_memory=memory, address=ctypes.addressof(memory), variant=(type(self), nested))
        for name, value in values.items():
            self.__setattr__(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        hint = self.fields.get(name)
        if hint is int or hint is float or hint is bool:
            setattr(self._memory, name, hint(value))
            return
        if isinstance(value, Struct) and hint is not None:
            setattr(self._memory, name, value.address)
        elif hint is not None:
            check_span(value, SPAN_DTYPES[hint])
            setattr(self._memory, name, (value.ctypes.data, value.size))
        else:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}.")
        self.__dict__[name] = value  # Keeps the memory alive.

    def __getattr__(self, name: str) -> Any:
        if name not in self.fields:
            raise AttributeError(name)
        value = getattr(self._memory, name)
        if name in self._buffer_dtypes:
            return Buffer(value, self._buffer_dtypes[name], self)
        return value

    def __del__(self, free: Any = _free) -> None:
        for name in self._buffer_dtypes:
            if data := getattr(self._memory, name).data:
                free(data)


def _ctype(hint: Any) -> Any:
    if hint in SCALARS:
        return SCALARS[hint]
    if hint in SPAN_DTYPES:
        return _SpanHeader
    if get_origin(hint) is Buffer:
        return _BufferHeader
    return ctypes.c_void_p  # Another struct.


def item_dtype(span: Any) -> np.dtype:
    if span in SPAN_DTYPES:
        return SPAN_DTYPES[span]
    (record,) = get_args(span)
    return np.dtype(record.layout)
