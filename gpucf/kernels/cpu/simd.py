"""LANES numbers as one value, which LLVM keeps in whatever vector registers the processor has.

An operation works in the type of its first argument. The others may be lanes or plain numbers.
"""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.core.datamodel.registry import register_default

from gpucf.kernels.cpu.compiling import intrinsic
from gpucf.kernels.cpu.intrinsics import call, element_address

LANES = 64  # a comparison's result fills one int64
LINE = 16  # the 32-bit numbers in a cache line, and the lanes of a shorter value
HALF_LINE = LINE // 2


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_default(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))  # type: ignore[no-untyped-call]


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    vector = context.get_value_type(target)
    if not isinstance(source, Lanes):
        number = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), target.count)(None)
        return builder.shuffle_vector(first, first, zeros)
    if source == target:
        return value
    widening = source.dtype.bitwidth < target.dtype.bitwidth
    return (builder.fpext if widening else builder.fptrunc)(value, vector)


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(arguments, signature.args, strict=True)
    return [_convert(context, builder, value, kind, signature.args[0]) for value, kind in pairs]


def _greater(builder: Any, lanes: Lanes, x: Any, y: Any) -> Any:
    is_float = isinstance(lanes.dtype, types.Float)
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(">", x, y)


def _address(context: Any, builder: Any, lanes: Lanes, *element: Any) -> Any:
    address = element_address(context, builder, *element)
    return builder.bitcast(address, context.get_value_type(lanes).as_pointer())


def _loader(count: int) -> Any:
    def definition(_: Any, array: Any, start: Any) -> Any:
        lanes = Lanes(array.dtype, count)

        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, lanes, array, *arguments), align=1)

        return lanes(array, types.int64), emit

    return intrinsic(definition)


load = _loader(LANES)  # array.flat[start : start + LANES]
load_line = _loader(LINE)
load_half_line = _loader(HALF_LINE)


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Write the lanes, or LANES copies of a number, from array.flat[start] on."""
    lanes = Lanes(array.dtype, value.count if isinstance(value, Lanes) else LANES)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = _convert(context, builder, arguments[2], value, lanes)
        builder.store(vector, _address(context, builder, lanes, array, *arguments[:2]), align=1)

    return types.void(array, types.int64, value), emit


@intrinsic
def widened(_: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[0], a, signature.return_type)

    return Lanes(types.float64, a.count)(a), emit


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[0], number, signature.return_type)

    return Lanes(number)(number), emit


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*_operands(context, builder, signature, arguments))

    return a(a, b), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, y, z = _operands(context, builder, signature, arguments)
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    return a(a, b, c), emit


@intrinsic
def above(_: Any, a: Any, b: Any) -> Any:
    """A mask with bit i set where a[i] > b[i]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = _greater(builder, a, *_operands(context, builder, signature, arguments))
        return builder.bitcast(flags, ir.IntType(LANES))

    return types.int64(a, b), emit


@intrinsic
def count_above(_: Any, a: Any, b: Any) -> Any:
    """In how many lanes a[i] > b[i]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = _greater(builder, a, *_operands(context, builder, signature, arguments))
        whole = ir.VectorType(ir.IntType(a.dtype.bitwidth), LANES)
        name = f"llvm.vector.reduce.add.v{LANES}i{a.dtype.bitwidth}"
        minus_count = call(builder, name, whole.element, builder.sext(flags, whole))
        return builder.neg(builder.sext(minus_count, ir.IntType(64)))

    return types.int64(a, b), emit


@intrinsic
def largest(_: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.v{LANES}f{a.dtype.bitwidth}"
        return call(builder, name, context.get_value_type(a.dtype), *arguments)

    return a.dtype(a), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, y = _operands(context, builder, signature, arguments)
        return builder.select(_greater(builder, a, x, y), x, y)

    return a(a, b), emit
