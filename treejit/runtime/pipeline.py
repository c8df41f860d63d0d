"""Takes one function through Numba's compiler, and links an entry point with the kernels that it calls.

Numba's usual pipeline serves arrays, closures and reference counts, which kernels do not have. It also optimises each
function on its own, and again in every caller. This one has only the passes that kernels need, and runs LLVM once.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import llvmlite.binding as llvm
from numba.core import cgutils, lowering, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, Flags
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.errors import TypingError
from numba.core.registry import cpu_target

from treejit.runtime.lowering import check_slices

# No fastmath: it breaks NaN tests and lets sums differ between processors.
OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

MOST_VARIABLES_INLINED = 100  # Of a kernel that is not marked `inline`, counting those of its subexpressions.


class Lowerer(lowering.Lower):
    def lower_block(self, block: Any) -> None:
        """Without Numba's search for `try`, and its wrapping of each statement's errors."""
        for statement in block.body:
            self.loc = statement.loc
            self.lower_inst(statement)

    def alloca_lltype(self, name: str, machine_type: Any, datamodel: Any = None) -> Any:
        """Without a description for debuggers."""
        return cgutils.alloca_once(self.builder, machine_type, name=name)


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):
    _name = "treejit_lowering"
    lowering_class = Lowerer

    def run_pass(self, state: Any) -> bool:
        state.func_ir = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
        return super().run_pass(state)


READING = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.GenericRewrites,  # Finds the constant indexes into tuples, and the constant errors.
    untyped_passes.ReconstructSSA,
)
GENERATING = (typed_passes.NopythonTypeInference, Lowering, typed_passes.NoPythonBackend)


class Pipeline(CompilerBase):
    """Reads a function's bytecode once, whatever the number of types that code is generated for."""

    read: ClassVar[dict[Any, Any]] = {}

    def define_pipelines(self) -> list[Any]:
        state = self.state
        function = state.func_id.func
        if function not in self.read:
            _manager(READING).run(state)
            self.read[function] = state.func_ir
        state.func_ir = self.read[function].copy()
        state.func_ir.func_id = state.func_id  # Its number keeps the variants' names apart.
        return [_manager(GENERATING)]


def _manager(passes: tuple[Any, ...]) -> Any:
    manager = PassManager("treejit")
    for compiler_pass in passes:
        manager.add_pass(compiler_pass)
    manager.finalize()
    return manager


class Part(JITCodeLibrary):
    """A kernel's code, as it was generated. It is only ever linked into entry points."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def add_linking_library(self, library: Any) -> None:
        self._linking_libraries.append(library)


class Whole(Part):
    """An entry point, with all that it calls."""

    def add_ir_module(self, module: Any) -> None:
        for function in _defined_in(module):
            function.attributes.add("noinline")  # Else the entry's Python wrapper would hold a copy of it.
        super().add_ir_module(module)

    def finalize(self) -> None:
        module = self._final_module
        exported = {function.name for function in _defined_in(module)}
        for library in _called_from(self):
            module.link_in(library._final_module, preserve=True)
        for function in _defined_in(module):
            if function.name not in exported:
                function.linkage = "internal"  # So that no machine code is made for one that is always inlined.
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.slp_vectorization = False  # As in Numba.
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(module, passes)
        self._finalize_final_module()


def _defined_in(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


def _called_from(library: Any) -> list[Any]:
    found = list(dict.fromkeys(library._linking_libraries))
    for callee in found:
        if isinstance(callee, Part):  # Numba's own libraries already hold what they call.
            found += [further for further in dict.fromkeys(callee._linking_libraries) if further not in found]
    return found


def compile_part(function: Callable[..., Any], signature: tuple[Any, ...], inline: bool) -> Any:
    flags = _flags(forceinline=inline)
    flags.no_compile = True
    flags.no_cpython_wrapper = True
    library = Part(cpu_target.target_context.codegen(), function.__name__)
    part = _run(function, signature, flags, library)
    if isinstance(part.signature.return_type, types.optional):  # Its None would look like an error to `call_part`.
        raise TypingError(f"{function.__qualname__} must return a value on every path, or on none.")
    return part


def call_part(context: Any, builder: Any, part: Any, args: Any) -> Any:
    """A call in Numba's convention, without its tests for `try` and generators, which were a third of all code."""
    context.add_linking_libs([part.library])
    callee = context.declare_function(builder.module, part.fndesc)
    result = cgutils.alloca_once(builder, context.call_conv.get_return_type(part.signature.return_type).pointee)
    error = builder.function.args[1]  # Where the caller's own error would go.
    packed = context.get_arg_packer(part.signature.args).as_arguments(builder, args)
    # LLVM would inline any function that is called once, and its time grows faster than a function's size.
    stays_apart = not part.fndesc.inline and len(part.fndesc.typemap) > MOST_VARIABLES_INLINED
    status = builder.call(callee, [result, error, *packed], attrs=["noinline"] * stays_apart)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        builder.ret(status)
    return context.get_returned_value(builder, part.signature.return_type, builder.load(result))


def compile_entry(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    library = Whole(cpu_target.target_context.codegen(), function.__name__)
    library.enable_object_caching()
    return _run(function, signature, _flags(), library)


# CPython keeps frames in blocks of 16 KB, and maps and unmaps a block for each call that crosses the last one's end.
# That would cost the compiler's deep calls a tenth of their time. A frame of over 512 KB brings a block of 1 MB.
compile_entry.__code__ = compile_entry.__code__.replace(co_stacksize=2**16)


def _flags(**options: bool) -> Any:
    flags = Flags()
    cpu_target.options.parse_as_flags(flags, OPTIONS | options)
    return flags


def _run(function: Callable[..., Any], signature: tuple[Any, ...], flags: Any, library: Any) -> Any:
    pipeline = Pipeline(*_contexts(), library, signature, None, flags, {})
    result = pipeline.compile_extra(function)
    check_slices(pipeline.state.func_ir, pipeline.state.typemap)
    return result


@functools.cache
def _contexts() -> tuple[Any, Any]:
    """Views of Numba's two contexts that remember their answers. Type inference asks the same questions many times."""
    typing = copy.copy(cpu_target.typing_context)
    typing.resolve_getattr = functools.cache(typing.resolve_getattr)
    typing.resolve_function_type = _remembering(typing.resolve_function_type)
    # That last step would link Numba's reference counting.
    target = cpu_target.target_context.subtarget(typing_context=typing, post_lowering=lambda module, library: None)
    return typing, target


def _remembering(resolve_call: Callable[..., Any]) -> Callable[..., Any]:
    resolve_once = functools.cache(lambda function, args: resolve_call(function, args, {}))

    def resolve(function: Any, args: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(argument, types.Type) for argument in args):  # A constant index is a value.
            return resolve_call(function, args, keywords)
        return resolve_once(function, tuple(args))

    return resolve
