"""Named columns as bytes. docs/storage.md describes the layout."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucf.data.blocks import in_blocks
from gpucf.data.times import NO_TIME, SECOND
from gpucf.validation import SEPARATOR

Buffer = bytes | bytearray | memoryview
Column = Sequence[str] | NDArray[Any]
# Per column: its type and its bytes; for an array its length; for a narrowed one a base and a step.
Layout = dict[str, list[Any]]

_FEWEST_TO_NARROW = 64  # rows; with fewer, looking at them takes longer than sending them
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
        if lowest == NO_TIME:
            return None
    base = int(lowest // step) - 1
    width = ((int(column.max() // step) - base).bit_length() + 7) // 8
    if width >= column.itemsize:
        return None
    planes = [np.empty(len(column), kind) for _, kind in _planes(width)]

    def narrow(block: slice) -> bool:
        numbers = column[block]
        if has_gaps:
            numbers = np.where(numbers == NO_TIME, base * int(step), numbers)
        steps = (numbers / step).astype(np.int64) if step < 1 else numbers // int(step)
        is_exact = step == 1 or not (steps * step != numbers).any()
        steps -= base
        for plane, (shift, _) in zip(planes, _planes(width), strict=True):
            plane[block] = steps >> shift if shift else steps
        return is_exact

    fits = narrow(slice(_FEWEST_TO_NARROW)) and all(in_blocks(len(column), narrow))
    return (planes, (base, step)) if fits else None


def _widened(data: memoryview, kind: str, rows: int, base: int, step: float) -> NDArray[Any]:
    planes = [
        (shift, np.frombuffer(data, plane_kind, rows, shift // 8 * rows))
        for shift, plane_kind in _planes(len(data) // rows)
    ]
    column = np.empty(rows, kind)

    def widen(block: slice) -> None:
        numbers = column[block]
        codes: NDArray[Any] = np.empty(len(numbers), np.int64) if kind == "f4" else numbers
        codes[:] = planes[0][1][block]
        for shift, plane in planes[1:]:
            codes |= np.left_shift(plane[block], shift, dtype=codes.dtype)
        gaps = codes == 0 if kind == "i8" else None
        codes += base
        if step != 1:
            np.multiply(codes, step, out=numbers, casting="unsafe")
        if gaps is not None:
            numbers[gaps] = NO_TIME

    in_blocks(rows, widen)
    return column


def _planes(width: int) -> Iterator[tuple[int, str]]:
    """Codes of any width are split into parts of 4, 2 and 1 bytes: each one's shift and type."""
    shift = 0
    for size in (4, 2, 1):
        if width & size:
            yield shift, f"<u{size}"
            shift += 8 * size
