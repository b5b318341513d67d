"""Named columns as bytes. docs/storage.md describes the layout."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucf.data.times import NO_TIME, SECOND
from gpucf.validation import SEPARATOR

Buffer = bytes | bytearray | memoryview
Column = Sequence[str] | NDArray[Any]
# Per column: its type and its bytes; for an array its length; for a narrowed one a base and a step.
Layout = dict[str, list[Any]]

_FEWEST_TO_NARROW = 64  # rows; with fewer, looking at them takes longer than sending them
_ROWS_PER_BLOCK = 1 << 16  # so that working copies stay in the cache
_STEPS: dict[str, tuple[float, ...]] = {"i4": (1,), "i8": (SECOND, 1000, 1), "f4": (0.5,)}


def encode(columns: Mapping[str, Column | None]) -> tuple[Layout, list[Buffer]]:
    """Texts, masks, int32 codes, int64 times and float32 values. Absent columns are left out."""
    layout: Layout = {}
    pieces: list[Buffer] = []
    for name, column in columns.items():
        if isinstance(column, np.ndarray):
            kind = column.dtype.str[1:]
            planes, grid = _encoded_array(column, kind)
            pieces += (plane.view(np.uint8).data for plane in planes)
            layout[name] = [kind, sum(plane.nbytes for plane in planes), len(column), *grid]
        elif column is not None:
            pieces.append(SEPARATOR.join(column).encode())
            layout[name] = ["text", len(pieces[-1])]
    return layout, pieces


def decode(layout: Layout, data: memoryview) -> tuple[dict[str, Any], memoryview]:
    """The columns, which share no memory with the data, and the bytes that follow them."""
    columns: dict[str, Any] = {}
    for name, (kind, size, *shape) in layout.items():
        piece, data = data[:size], data[size:]
        if len(piece) < size:
            raise ValueError(f"the column {name} is cut short")
        if kind == "text":
            columns[name] = str(piece, "utf-8").split(SEPARATOR) if size else []
        elif kind == "b1":
            columns[name] = np.unpackbits(np.frombuffer(piece, np.uint8), count=shape[0]).view(bool)
        elif len(shape) == 1:
            columns[name] = np.frombuffer(piece, f"<{kind}").astype(kind)
        else:
            columns[name] = _widened(piece, kind, *shape)
    return columns, data


def _encoded_array(column: NDArray[Any], kind: str) -> tuple[list[NDArray[Any]], Sequence[float]]:
    if kind == "b1":
        return [np.packbits(column)], ()
    if len(column) >= _FEWEST_TO_NARROW:
        for step in _STEPS[kind]:
            if narrowed := _narrowed(column, step):
                return narrowed
    return [np.ascontiguousarray(column, f"<{kind}")], ()


def _narrowed(
    column: NDArray[Any], step: float
) -> tuple[list[NDArray[Any]], tuple[int, float]] | None:
    """Each number as (base + code) * step, in as few bytes as the codes need. Code 0 is NO_TIME.

    None if some number is no multiple of the step, or if nothing would be saved.
    """
    lowest = column.min()
    if has_gaps := column.dtype == np.int64 and lowest == NO_TIME:
        lowest = column.min(where=column != NO_TIME, initial=column.max())
    base = int(lowest // step) - 1
    width = ((int(column.max() // step) - base).bit_length() + 7) // 8
    if width >= column.itemsize:
        return None
    planes = [np.empty(len(column), kind) for _, kind in _planes(width)]
    for block in _blocks(len(column)):
        numbers = column[block]
        if has_gaps:
            numbers = np.where(numbers == NO_TIME, base * int(step), numbers)
        steps = (numbers / step).astype(np.int64) if step < 1 else numbers // int(step)
        if step != 1 and (steps * step != numbers).any():
            return None
        steps -= base
        for plane, (shift, _) in zip(planes, _planes(width), strict=True):
            plane[block] = steps >> shift if shift else steps
    return planes, (base, step)


def _widened(data: memoryview, kind: str, rows: int, base: int, step: float) -> NDArray[Any]:
    planes = [
        (shift, np.frombuffer(data, plane_kind, rows, shift // 8 * rows))
        for shift, plane_kind in _planes(len(data) // rows)
    ]
    column = np.empty(rows, kind)
    for block in _blocks(rows):
        codes: NDArray[Any] = planes[0][1][block].astype(np.int32 if kind == "i4" else np.int64)
        for shift, plane in planes[1:]:
            codes |= plane[block].astype(codes.dtype) << shift
        column[block] = codes + base if step == 1 else (codes + base) * step
        if kind == "i8":
            column[block][codes == 0] = NO_TIME
    return column


def _planes(width: int) -> Iterator[tuple[int, str]]:
    """Codes of any width are split into parts of 4, 2 and 1 bytes: each one's shift and type."""
    shift = 0
    for size in (4, 2, 1):
        if width & size:
            yield shift, f"<u{size}"
            shift += 8 * size


def _blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_PER_BLOCK) for start in range(0, rows, _ROWS_PER_BLOCK))
