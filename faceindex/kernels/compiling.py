"""Compiling with Numba for this CPU, and keeping the result where that is safe."""

import functools
import platform
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import cv2
import numba
import xxhash
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features
from numba.extending import register_jitable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_CPU_NEON_DOTPROD = 101  # OpenCV's number for the feature, which its Python module leaves out.
_config: Any = numba.config

# For functions that compiled ones call. They allocate nothing, so their arrays need no reference counts.
UNCOUNTED: Any = {"_nrt": False}


def inner(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return register_jitable(**UNCOUNTED)(function)


@functools.cache
def cpu_features() -> frozenset[str]:
    """Those that Numba compiles for: this CPU's, unless NUMBA_CPU_FEATURES names others."""
    listed = get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES
    features = {name[1:] for name in listed.split(",") if name.startswith("+")}
    if cv2.checkHardwareSupport(_CPU_NEON_DOTPROD):  # LLVM does not ask the system about this one.
        features.add("dotprod")
    return frozenset(features)


@functools.cache
def _target() -> bytes:
    """What decides a function's machine code, besides its own file and its argument types."""
    cpu = platform.machine(), _config.CPU_NAME or get_host_cpu_name(), sorted(cpu_features())
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return b"".join([repr((cpu, numba.__version__)).encode(), *sources])


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile at first use, without the GIL. A string argument is a constant of the compiled code.

    Numba numbers the cached versions of one function as they come, so two machines that compile at once
    can take the same number, and load each other's code. Here each version has a name of its own.
    """

    @functools.cache
    def version(signature: tuple[Any, ...]) -> tuple[Any, Callable[..., Result]]:
        copy = FunctionType(function.__code__, function.__globals__)
        copy.__qualname__ += f"_{xxhash.xxh3_64_hexdigest(_target() + repr(signature).encode())}"
        try:
            dispatcher = numba.njit([signature], nogil=True, cache=True)(copy)
        except (RuntimeError, OSError):  # No folder can be written, or the disk is full.
            dispatcher = numba.njit([signature], nogil=True)(copy)
        return dispatcher, dispatcher.get_overload(signature)  # The code lives as long as its dispatcher.

    @functools.wraps(function)
    def call(*arguments: Any) -> Result:
        signature = (numba.types.literal(a) if isinstance(a, str) else numba.typeof(a) for a in arguments)
        return version(tuple(signature))[1](*arguments)

    return call  # type: ignore[return-value]
