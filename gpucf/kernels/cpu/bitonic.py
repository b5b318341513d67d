"""Sorting int64 keys from the largest down, by a bitonic network in vector registers."""

from typing import Any

from llvmlite import ir
from numba.core import types

from gpucf.kernels.cpu.compiling import intrinsic, subroutine
from gpucf.kernels.cpu.intrinsics import call
from gpucf.kernels.cpu.simd import LANES, load, store
from gpucf.kernels.cpu.views import Array

WORST_KEY = -(2**63)
_POWERS = [1 << bit for bit in range(LANES.bit_length() - 1)]


def _shuffle(builder: Any, a: Any, b: Any, sources: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), LANES)(sources))


def _partners(builder: Any, keys: Any, mask: int) -> Any:
    return _shuffle(builder, keys, keys, [lane ^ mask for lane in range(LANES)])


def _extremes(builder: Any, a: Any, b: Any) -> list[Any]:
    return [call(builder, f"llvm.{name}.v{LANES}i64", a.type, a, b) for name in ("smax", "smin")]


def _network(masks: list[int]) -> Any:
    """For each mask in turn, lanes i and i ^ mask swap unless the earlier holds the larger key."""

    def definition(_: Any, lanes: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            keys = arguments[0]
            for mask in masks:
                high, low = _extremes(builder, keys, _partners(builder, keys, mask))
                sources = [lane + LANES * (lane ^ mask < lane) for lane in range(LANES)]
                keys = _shuffle(builder, high, low, sources)
            return keys

        return lanes(lanes), emit

    return intrinsic(definition)


_sorted = _network(
    [mask for at, half in enumerate(_POWERS) for mask in (2 * half - 1, *_POWERS[:at][::-1])]
)
_sorted_from_bitonic = _network(_POWERS[::-1])


@intrinsic
def _reversed(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _partners(builder, arguments[0], LANES - 1)

    return lanes(lanes), emit


@intrinsic
def _high_and_low(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, _extremes(builder, *arguments))

    return types.UniTuple(a, 2)(a, b), emit  # type: ignore[no-untyped-call]


@subroutine
def sort_keys(keys: Array, count: int) -> None:
    """The keys need LANES spare places behind them."""
    store(keys, count, WORST_KEY)
    for start in range(0, count, LANES):
        store(keys, start, _sorted(load(keys, start)))
    half = LANES  # stretches of this length are sorted, and are merged in pairs
    while half < count:
        for start in range(0, count, LANES):
            other = start ^ (2 * half - LANES)
            if start < other < count:
                high, low = _high_and_low(load(keys, start), _reversed(load(keys, other)))
                store(keys, start, high)
                store(keys, other, _reversed(low))
        step = half // 2
        while step >= LANES:
            for start in range(0, count - step, LANES):
                if not start & step:
                    high, low = _high_and_low(load(keys, start), load(keys, start + step))
                    store(keys, start, high)
                    store(keys, start + step, low)
            step //= 2
        for start in range(0, count, LANES):
            store(keys, start, _sorted_from_bitonic(load(keys, start)))
        half *= 2
