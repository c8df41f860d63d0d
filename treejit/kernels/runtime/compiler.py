"""The three decorators that turn Python into kernels, and all of the Numba policy.

`kernel` and `inline` mark functions and struct methods that only other kernels call. `entry` marks one that
Python calls: it is compiled on first use, once for each variant of its struct arguments, and cached on disk.
"""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast, get_type_hints

from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from treejit.kernels.runtime import cache, sources
from treejit.kernels.runtime.lowering import StructType, numba_type
from treejit.kernels.runtime.memory import SCALARS, Struct, check_span, item_dtype

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: it breaks NaN tests and lets sums differ between processors.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

if sys.platform != "win32":  # A child forked while another thread compiles would wait for the lock forever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: F) -> F:
    return _register(function, forceinline=False)


def inline(function: F) -> F:
    """A kernel that runs inside a hot loop."""
    return _register(function, forceinline=True)


class _Part(JITCodeLibrary):
    """Code that is only ever linked into an entry point.

    Numba would optimise each kernel and emit machine code for it once on its own and again in every caller.
    Leaving all that to the entry point halves the wait on first use.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _register(function: F, forceinline: bool) -> F:
    sources.fingerprint(function.__module__)  # Reads the source now, while it is the one that runs.

    @functools.cache
    def compile_part(args: tuple[Any, ...]) -> Any:
        flags, target = Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**OPTIONS, "nopython": True, "forceinline": forceinline})
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Part(target.codegen(), function.__name__)
        return compile_extra(cpu_target.typing_context, target, function, args, None, flags, {}, library)

    class Call(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            return compile_part(tuple(map(types.unliteral, args))).signature

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        part = compile_part(signature.args)
        context.add_linking_libs([part.library])
        return context.call_internal(builder, part.fndesc, signature, args)

    return function


def entry(function: F) -> F:
    hints = [hint for name, hint in get_type_hints(function).items() if name != "return"]
    structs = [position for position, hint in enumerate(hints) if isinstance(hint, type) and issubclass(hint, Struct)]
    spans = [(i, item_dtype(hint)) for i, hint in enumerate(hints) if i not in structs and hint not in SCALARS]
    records = [position for position, dtype in spans if dtype.names]
    fingerprint = sources.fingerprint(function.__module__)
    compiled: dict[Any, Any] = {}

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        for position, dtype in spans:
            check_span(args[position], dtype)
        plain = list(args)
        for position in records:
            plain[position] = args[position].view("uint8")
        variants: tuple[Any, ...] = ()
        for position in structs:
            plain[position] = args[position].address
            variants += (args[position].variant,)
        if variants not in compiled:
            signature = [StructType(args[i].variant) if i in structs else numba_type(h) for i, h in enumerate(hints)]
            with global_compiler_lock:
                if variants not in compiled:
                    compiled[variants] = _load_or_compile(function, tuple(signature), fingerprint)
        return compiled[variants].entry_point(*plain)

    return cast(F, call)


def _load_or_compile(function: Callable[..., Any], signature: tuple[Any, ...], fingerprint: str) -> Any:
    fingerprints = [fingerprint]
    for argument in signature:
        if isinstance(argument, StructType):
            fingerprints += argument.source_fingerprints()
    path = cache.path_of(function, signature, fingerprints)
    result = cache.load(path)
    if result is None:
        _announce()
        with _collector_paused():
            result = njit(signature, **OPTIONS)(function).overloads[signature]
        cache.save(path, result)
    return result


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that looking for garbage among them takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _announce() -> None:
    print("treejit: compiling kernels for this machine; later runs load them from a cache.", file=sys.stderr)
