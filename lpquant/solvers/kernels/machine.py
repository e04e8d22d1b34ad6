"""The few machine operations that Numba has no syntax for. Addresses are in bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lpquant.runtime.compiler import INTEGER, REAL

_operation: Any = intrinsic  # Untyped, since Numba itself supplies the first argument.
_INT32 = ir.IntType(32)
_FOUR_REALS = ir.VectorType(ir.DoubleType(), 4)


@_operation
def fused_multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return REAL(REAL, REAL, REAL), generate


@_operation
def reals_at(context: Any, address: Any) -> Any:
    """A pointer, through which the compiler can see that the numbers are consecutive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())

    return types.CPointer(REAL)(INTEGER), generate


@_operation
def prefetch(context: Any, address: Any) -> Any:
    """Start to fetch a cache line. Any address is safe, since nothing is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        for_reading, into_second_level, as_data = _INT32(0), _INT32(2), _INT32(1)
        builder.call(function, [pointer, for_reading, into_second_level, as_data])

    return types.void(INTEGER), generate


@_operation
def transpose_four(context: Any, source: Any, source_step: Any, target: Any, step: Any) -> Any:
    """Copy four lines of four numbers, transposed. The steps lead from one line to the next."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def line(start_and_step: Any, k: int) -> Any:
            first, step = start_and_step
            address = builder.add(first, builder.mul(step, step.type(k)))
            return builder.inttoptr(address, _FOUR_REALS.as_pointer())

        def pick(a: Any, b: Any, *places: int) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_INT32, 4)(list(places)))

        a, b, c, d = (builder.load(line(arguments[:2], k), align=8) for k in range(4))
        for k in range(4):
            pairs = (0, 4, 2, 6) if k % 2 == 0 else (1, 5, 3, 7)
            halves = (0, 1, 4, 5) if k < 2 else (2, 3, 6, 7)
            column = pick(pick(a, b, *pairs), pick(c, d, *pairs), *halves)
            builder.store(column, line(arguments[2:], k), align=8)

    return types.void(INTEGER, INTEGER, INTEGER, INTEGER), generate
