"""The three decorators that turn Python into kernels, and all of the Numba policy.

`kernel` and `inline` mark functions and struct methods that only other kernels call. `entry` marks one that
Python calls: it is compiled on first use, once for each variant of its struct arguments, and cached on disk.
"""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast, get_type_hints

from numba import types
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from treejit.runtime import cache, pipeline, sources
from treejit.runtime.lowering import StructType, numba_type
from treejit.runtime.memory import SCALARS, Struct, check_span, item_dtype
from treejit.runtime.waiting import notices, start_background_warming, subject_of

F = TypeVar("F", bound=Callable[..., Any])

if sys.platform != "win32":  # A child forked while another thread compiles would wait for the lock forever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: F) -> F:
    """A function or a struct's method that only kernels call. It is compiled for the types that they pass."""
    return _register(function, forceinline=False)


def inline(function: F) -> F:
    """A kernel that runs inside a hot loop."""
    return _register(function, forceinline=True)


def _register(function: F, forceinline: bool) -> F:
    sources.fingerprint(function.__module__)  # Reads the source now, while it is the one that runs.

    @functools.cache
    def compile_part(args: tuple[Any, ...]) -> Any:
        notices.check()
        return pipeline.compile_part(function, args, forceinline)

    class Call(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            return compile_part(tuple(map(types.unliteral, args))).signature

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return pipeline.call_part(context, builder, compile_part(signature.args), args)

    return function


def entry(function: F) -> F:
    """A kernel that Python calls, with arguments by position. Its annotations are its signature."""
    hints = [hint for name, hint in get_type_hints(function).items() if name != "return"]
    structs = [position for position, hint in enumerate(hints) if _is_struct(hint)]
    spans = [(i, item_dtype(hint)) for i, hint in enumerate(hints) if i not in structs and hint not in SCALARS]
    fingerprint = sources.fingerprint(function.__module__)
    compiled: dict[Any, Any] = {}

    def compile_variant(args: Sequence[Any], variants: tuple[Any, ...]) -> None:
        signature = tuple(map(_argument_type, hints, args))
        with global_compiler_lock:
            if variants not in compiled:
                compiled[variants] = _load_or_compile(function, signature, fingerprint)

    def address_for(*given: Struct) -> int:
        variants = tuple(struct.variant for struct in given)
        if variants not in compiled:
            by_position = dict(zip(structs, given, strict=True))
            compile_variant([by_position.get(position) for position in range(len(hints))], variants)
        result = compiled[variants]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if len(args) != len(hints):
            raise TypeError(f"{function.__name__} takes {len(hints)} arguments, not {len(args)}.")
        plain = list(args)
        for position, dtype in spans:
            array = args[position]
            check_span(array, dtype)
            if array.ndim != 1:
                plain[position] = array.reshape(-1)
        variants: tuple[Any, ...] = ()
        for position in structs:
            plain[position] = args[position].address
            variants += (args[position].variant,)
        if variants not in compiled:
            compile_variant(args, variants)
        return compiled[variants].entry_point(*plain)

    vars(call)["address_for"] = address_for
    return cast(F, call)


def entry_address(function: Callable[..., float], *structs: Struct) -> int:
    """Where the machine code of an entry is, as compiled for these struct arguments.

    A kernel passes it to `call_entry`, and so need not be compiled again for each class of those structs."""
    with global_compiler_lock:
        return vars(function)["address_for"](*structs)


def _is_struct(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Struct)


def _argument_type(hint: Any, argument: Any) -> Any:
    if _is_struct(hint):
        return StructType(argument.variant)
    return numba_type(hint)


def _load_or_compile(function: Callable[..., Any], signature: tuple[Any, ...], fingerprint: str) -> Any:
    classes = [cls for argument in signature if isinstance(argument, StructType) for cls in argument.classes()]
    # What a closure's variables hold is in no source, and a cached entry finds its structs by their names.
    if function.__closure__ or not all(map(_is_importable, classes)):
        return _compile(function, signature)
    # The entry's module need not import the subclasses that it is called with.
    fingerprints = [fingerprint, *(cls.source_fingerprint for cls in classes)]
    paths = cache.paths_of(function, signature, fingerprints)
    for path in paths:
        if result := cache.load(path):
            return result
    start_background_warming()
    result = _compile(function, signature)
    cache.save(paths[-1], result)
    return result


def _is_importable(cls: type) -> bool:
    return cls.__module__ != "__main__" and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    structs = [argument.cls for argument in signature if isinstance(argument, StructType)]
    owner = structs[0] if structs else function  # One loop grows every kind of tree, and its struct says which.
    with notices.compiling(subject_of(owner.__module__)), _collector_paused(), _jit_enabled():
        return pipeline.compile_entry(function, signature)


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


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels cannot run as Python, so NUMBA_DISABLE_JIT is left to apply to the user's own functions only."""
    was_disabled = config.DISABLE_JIT
    config.DISABLE_JIT = False
    try:
        yield
    finally:
        config.DISABLE_JIT = was_disabled
