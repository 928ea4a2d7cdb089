"""Compile with Numba, and keep the machine code in the user's cache folder.

Numba's own cache misses an edit to a function in another file, stops at a damaged file, and writes
into the package if the user's folder is read-only. So each function gets the cache below instead.
"""

import functools
import gc
import hashlib
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, codegen, serialize
from numba.core.compiler import Compiler, CompileResult

from .progress import tell

_FOLDER = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("mfbook"))  # type: ignore[attr-defined]
_PACKAGE = Path(__file__).parents[1]
#: The source of each module, read on import: a later edit is not in the code that is running.
_SOURCES = {
    ".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts): file.read_bytes()
    for file in _PACKAGE.rglob("[!.]*.py")
}


def compiled(
    *, allocates: bool = True, reorders: bool = False, inlined: bool = False
) -> Callable[[Any], Any]:
    """Return a decorator that compiles a function to run without the GIL.

    One that never ``allocates`` is spared the counting of references to arrays. One that
    ``reorders`` its sums lets the compiler vectorise them. One that is ``inlined`` is copied
    into its callers, whatever its size, and only compiled code may call it.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc"} if reorders else {"contract"},
        "_nrt": allocates,
        "forceinline": inlined,
        "no_cpython_wrapper": inlined,
        "no_cfunc_wrapper": True,
        "pipeline_class": _ForInlining if inlined else Compiler,
    }

    def decorate(function: Any) -> Any:
        dispatcher = numba.njit(**options)(function)
        if function.__module__ in _SOURCES and not inlined:
            dispatcher._cache = _Cache(function)
        dispatcher.compile = _garbage_collection_paused()(dispatcher.compile)
        return dispatcher

    return decorate


class _Unoptimised(codegen.JITCodeLibrary):
    """Code that only its callers optimise and assemble. Doing so twice only adds to the wait."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "available_externally"  # LLVM's name for "only to be inlined"


class _ForInlining(Compiler):
    """Numba's own compiler, writing into such code."""

    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Numba makes so many objects that collecting among them takes an eighth of its time."""
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


class _Cache(caching.NullCache):
    """One file for each signature of a function, named by all that its machine code depends on.

    The name holds no path, so every copy of the package shares the file.
    """

    def __init__(self, function: FunctionType):
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored code, or None to have it compiled."""
        context.refresh()
        try:  # zlib's checksum finds any damage before the code can run
            stored = zlib.decompress(self._file(signature, context.codegen()).read_bytes())
        except (OSError, zlib.error):
            _explain_the_wait()
            return None
        return CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store the code, whole or not at all. Where that fails, each process compiles anew."""
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        file = self._file(signature, result.codegen)
        draft = file.with_name(f"{uuid.uuid4().hex}.part")
        with suppress(OSError):
            _FOLDER.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(zlib.compress(serialize.dumps(result._reduce())))
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def _file(self, signature: Any, codegen: Any) -> Path:
        function = self.function
        identity = [
            (function.__module__, function.__qualname__, function.__code__.co_firstlineno),
            serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()]),
            str(signature),
            _source_digest(function.__module__),
            codegen.magic_tuple(),  # the processor
            (sys.implementation.cache_tag, np.__version__, numba.__version__, llvmlite.__version__),
        ]
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        return _FOLDER / f"{function.__name__}-{digest[:32]}.bin"


@functools.cache  # so it is said once
def _explain_the_wait() -> None:
    tell("mfbook is compiling its inner loops. That takes some seconds, on first use only.")


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a module, the compiled code that it can reach, and the constants that these import."""
    digest = hashlib.sha256(_SOURCES[__name__])
    for name in sorted(_reached_from(module, set())):
        constants = [item for item in vars(sys.modules[name]).items() if _is_constant(item[1])]
        digest.update(_SOURCES[name] + repr(constants).encode())
    return digest.hexdigest()


def _reached_from(module: str, reached: set[str]) -> set[str]:
    """Add a module to ``reached``, and in turn those from which its compiled code can take."""
    if module in _SOURCES and module not in reached:
        reached.add(module)
        for value in vars(sys.modules[module]).values():
            if isinstance(value, ModuleType):
                _reached_from(value.__name__, reached)
            elif _is_compilable(value):
                _reached_from(value.__module__, reached)
    return reached


def _is_compilable(value: Any) -> bool:
    """Is this a compiled function, an intrinsic, a Numba type or a class of named tuples?"""
    kinds = (value if isinstance(value, type) else type(value)).__mro__
    is_numbas = any(kind.__module__.startswith("numba.") for kind in kinds)
    return is_numbas or (isinstance(value, type) and tuple in kinds)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float)


#: For the small steps of an inner loop.
inlined = compiled(allocates=False, inlined=True)
