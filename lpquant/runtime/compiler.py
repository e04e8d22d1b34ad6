"""How kernels are compiled: their argument types, their flags, the cache and the notice."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba import extending, types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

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


class Kernel(CPUDispatcher):
    """A function with one signature. It is compiled, or read from the cache, when first needed."""

    arguments: tuple[Any, ...]
    _cache: Any
    _can_compile: bool

    def load(self) -> None:
        with global_compiler_lock, announced_compile():
            if self._can_compile:
                self.compile(self.arguments)
                self.disable_compile()

    def _compile_for_args(self, *_: Any) -> "Kernel":
        """Numba asks this on the first call from Python, and then calls what it returns."""
        self.load()
        return self

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba asks this when it compiles a caller."""
        self.load()
        return super().get_call_template(args, kws)


def kernel(
    *arguments: Any, inner: bool = False, strict: bool = False
) -> Callable[[Function], Function]:
    """Make a `Kernel`. `inner`: only kernels call it. `strict`: keep the rounding."""
    options: dict[str, Any] = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": False if strict else _REORDER_SUMS,
        "no_cpython_wrapper": inner,
        "no_cfunc_wrapper": True,
    }

    def declare(function: Function) -> Function:
        declared = Kernel(function, targetoptions=options)
        declared.arguments = arguments
        with suppress(RuntimeError, OSError):  # There is no folder to write to, or no source.
            declared._cache = KernelCache(function)
        return cast(Function, declared)

    return declare


def formula(function: Function) -> Function:
    """A small function of numbers that stays plain Python, and that kernels can call too."""
    return extending.register_jitable(function)


def step(function: Function) -> Function:
    """A named step of one kernel, compiled as part of it and so only once."""
    return cast(Function, numba.njit(inline="always")(function))


class _Notice(event.Listener):
    shown = False

    def on_start(self, _: event.Event) -> None:
        if not _Notice.shown:
            _Notice.shown = True
            print(
                "lpquant: compiling the solver for this machine (a few seconds, once).",
                file=sys.stderr,
            )

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announced_compile() -> Iterator[None]:
    """Print one line in a process if a kernel is compiled rather than read from the cache."""
    collecting = gc.isenabled()
    gc.disable()  # Searching Numba's many objects for garbage takes an eighth of its time.
    try:
        with event.install_listener("numba:compile", _Notice()):
            yield
    finally:
        if collecting:
            gc.enable()
