"""Lets a thread in a kernel sleep until another wakes it.

A signal is one of CPython's own locks, which exist on every platform and need no GIL. It is held from the start, so
acquiring it waits for another thread to release it.
"""

import ctypes
import weakref
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from treejit.runtime.compiler import inline
from treejit.runtime.lowering import POINTER, WORD
from treejit.runtime.memory import Ints, Struct

C_INT = ir.IntType(32)
LOCK_ACQUIRED = 1  # CPython's PY_LOCK_ACQUIRED.

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_release_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


class Signals(Struct):
    """Numbered signals. One may be sent before its thread waits for it, but not again until it has been received."""

    locks: Ints  # Their addresses.

    @classmethod
    def of(cls, count: int) -> "Signals":
        locks = [_held_lock() for _ in range(count)]
        signals = cls(locks=np.array(locks, np.int64))
        cleanup = weakref.finalize(signals, _free_locks, locks)
        cleanup.atexit = False  # A daemon thread may still be waiting.
        return signals

    @inline
    def send(self, number: int) -> None:
        _release(self.locks[number])

    @inline
    def receive(self, number: int, microseconds: int) -> bool:
        """Sleep until the signal is sent, or the time is up. Returns whether it was sent."""
        return _acquire(self.locks[number], microseconds) == LOCK_ACQUIRED


def _held_lock() -> int:
    lock = _allocate_lock()
    if not lock:
        raise MemoryError
    _acquire_lock(lock, False)
    return lock


def _free_locks(locks: list[int]) -> None:
    for lock in locks:
        _acquire_lock(lock, False)  # Only a held lock may be released, and only a released one freed.
        _release_lock(lock)
        _free_lock(lock)


@intrinsic
def _acquire(typing: Any, lock: Any, microseconds: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(C_INT, [POINTER, WORD, C_INT])
        function = cgutils.get_or_insert_function(builder.module, function_type, "PyThread_acquire_lock_timed")
        interruptible = C_INT(0)
        return builder.call(function, [builder.inttoptr(args[0], POINTER), args[1], interruptible])

    return types.int32(types.int64, types.int64), codegen


@intrinsic
def _release(typing: Any, lock: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [POINTER])
        function = cgutils.get_or_insert_function(builder.module, function_type, "PyThread_release_lock")
        builder.call(function, [builder.inttoptr(args[0], POINTER)])

    return types.none(types.int64), codegen
