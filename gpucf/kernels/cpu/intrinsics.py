"""Single instructions that Numba has no word for. LLVM supplies them on every processor."""

import os
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from gpucf.kernels.cpu.compiling import intrinsic

_INT32 = ir.IntType(32)


def element_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


@intrinsic
def pointer(_: Any, array: Any, start: Any) -> Any:
    """Like array.flat[start:], but indexing it skips the test for negative indices."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return element_address(context, builder, array, *arguments)

    return types.CPointer(array.dtype)(array, types.int64), emit  # type: ignore[no-untyped-call]


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch array.flat[index] into the cache. An index out of range does no harm."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = element_address(context, builder, array, *arguments)
        address = builder.bitcast(address, cgutils.voidptr_t)
        read, keep, data = _INT32(0), _INT32(3), _INT32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)

    return types.void(array, types.int64), emit


@intrinsic
def move(_: Any, array: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` elements within an array. The two stretches may overlap."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        whole, *places, length = arguments
        start, goal = (element_address(context, builder, array, whole, at) for at in places)
        cgutils.raw_memmove(builder, goal, start, length, array.dtype.bitwidth // 8)  # type: ignore[no-untyped-call]

    return types.void(array, types.int64, types.int64, types.int64), emit


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def exchange(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Atomically put `value` in array[index] and return what was there. Takes a lock."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = element_address(context, builder, array, *arguments[:2])
        return builder.atomic_rmw("xchg", address, arguments[2], "acquire")

    return array.dtype(array, types.int64, array.dtype), emit


@intrinsic
def give_way(_: Any) -> Any:
    """Let another thread have this core, such as one that was stopped while it held a lock."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> None:
        call(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", _INT32)

    return types.void(), emit


@intrinsic
def publish(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set array[index] once all earlier writes are visible to other threads. Frees a lock."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = element_address(context, builder, array, *arguments[:2])
        builder.store_atomic(arguments[2], address, "release", array.dtype.bitwidth // 8)

    return types.void(array, types.int64, array.dtype), emit
