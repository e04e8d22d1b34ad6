"""How kernels are compiled: their argument types, their flags, the cache and the notice."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba import extending, types
from numba.core import event

from lpquant.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

REAL, INTEGER, FLAG = types.float64, types.int64, types.boolean
PAIR = types.UniTuple(REAL, 2)
VECTOR, MATRIX, INDICES = REAL[::1], REAL[:, ::1], INTEGER[::1]
# Arrays that are only read, and so may be read-only. A design may have any memory order.
GIVEN = types.Array(REAL, 1, "C", readonly=True)
GIVEN_MATRIX = types.Array(REAL, 2, "C", readonly=True)
GIVEN_INDICES = types.Array(INTEGER, 1, "C", readonly=True)
DESIGN = types.Array(REAL, 2, "A", readonly=True)

# The other fastmath flags would let the compiler assume away NaN and infinity.
_REORDER_SUMS = {"reassoc", "contract"}


def kernel(
    *arguments: Any, inner: bool = False, strict: bool = False
) -> Callable[[Function], Function]:
    """Compile for one signature. `inner`: only kernels call it. `strict`: keep the rounding."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": False if strict else _REORDER_SUMS,
        "no_cpython_wrapper": inner,
        "no_cfunc_wrapper": True,
    }

    def compile_function(function: Function) -> Function:
        compiled = numba.njit(**options)(function)
        with suppress(RuntimeError, OSError):  # There is no folder to write to, or no source.
            compiled._cache = KernelCache(function)
        compiled.compile(arguments)
        compiled.disable_compile()
        return cast(Function, compiled)

    return compile_function


def formula(function: Function) -> Function:
    """A small function of numbers that stays plain Python, and that kernels can call too."""
    return extending.register_jitable(function)


def step(function: Function) -> Function:
    """A named step of one kernel, compiled as part of it and so only once."""
    return cast(Function, numba.njit(inline="always")(function))


class _Notice(event.Listener):
    shown = False

    def on_start(self, _: event.Event) -> None:
        if not self.shown:
            self.shown = True
            print(
                "lpquant: compiling the solver for this machine (a few seconds, once).",
                file=sys.stderr,
            )

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announced_compile() -> Iterator[None]:
    """Print one line if a kernel has to be compiled rather than loaded from the cache."""
    collecting = gc.isenabled()
    gc.disable()  # Searching Numba's many objects for garbage takes an eighth of its time.
    try:
        with event.install_listener("numba:compile", _Notice()):
            yield
    finally:
        if collecting:
            gc.enable()
