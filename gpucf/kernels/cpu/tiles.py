"""The dots between a tile of rows, held ready, and other rows that stream past it.

Dimensions that many of the tile's rows share, its head, are held dense. A streamed entry there
costs a few vector multiply-adds per LANES rows, into sums that stay in registers. The other
dimensions, its tail, are held as lists, and scatter into sums that fit the first-level cache.
"""

from typing import NamedTuple

import numpy as np
import torch

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine
from gpucf.kernels.cpu.intrinsics import pointer, prefetch
from gpucf.kernels.cpu.lanes import LANES, broadcast, load, multiply_add, store
from gpucf.kernels.cpu.packing import transposed
from gpucf.kernels.cpu.row_dots import LOOK_AHEAD, PREFETCHED, prefetch_list
from gpucf.kernels.cpu.threads import for_each, spans_of
from gpucf.kernels.cpu.views import Array, Matrix, aligned_zeros, entry, row_offset, weight_of

# A float32 sum of this many terms is within 1e-5 even if every term rounds the same way.
FLOAT32_TERMS = 160
_IN_TAIL, _ABSENT = -1, -2


class Layout(NamedTuple):
    tile_rows: int = 2_048  # a multiple of LANES
    group_rows: int = 128  # streamed rows that take turns at a panel while it is in the cache
    head_density: float = 0.06  # from here on, dense is quicker than a list
    head_cells: int = 2**23  # so that the panels about fit the last-level cache

    def most_head(self, matrix: Matrix) -> int:
        rows = min(self.tile_rows, len(matrix.starts) + LANES)
        return min(self.head_cells // rows, matrix.width, np.iinfo(np.int16).max)


class Tile(NamedTuple):
    first: int  # its rows are first : first + lists.width
    lists: Matrix  # [inner, tile's rows]
    slots: Array  # per inner dimension: its place in the head, _IN_TAIL or _ABSENT
    panels: Array  # [tile's rows / LANES, head, LANES]


class Group(NamedTuple):
    """One thread's scratch memory."""

    dots: Array  # [group's rows, tile's rows]
    bounds: Array  # these three: the group's entries in the head
    offsets: Array  # into a panel
    values: Array
    tail_inners: Array  # these two: up to FLOAT32_TERMS of one row's entries in the tail
    tail_values: Array
    totals: Array  # float64 [tile's rows]; zero between rows


def tile_bytes(matrix: Matrix, layout: Layout) -> int:
    """The most memory that holding the tiles takes, with every thread's group."""
    threads = torch.get_num_threads()
    entries = int(np.sort(matrix.ends - matrix.starts)[-layout.tile_rows :].sum())
    panels = 4 * min(layout.tile_rows, len(matrix.starts) + LANES) * layout.most_head(matrix)
    group = layout.group_rows * (4 * layout.tile_rows + 8 * layout.most_head(matrix))
    indices = 64 * len(matrix.starts) + 40 * matrix.width
    return 8 * entries + panels + indices + threads * (group + 16 * matrix.width)


def hold(matrix: Matrix, weights: Array, first: int, layout: Layout) -> Tile:
    rows = slice(first, first + layout.tile_rows)
    lists = transposed(matrix._replace(starts=matrix.starts[rows], ends=matrix.ends[rows]))
    offsets = matrix.column_offsets, matrix.row_offsets[rows]
    view = Matrix(*lists[:5], matrix.binary, matrix.offset, *offsets)
    counts = lists.ends - lists.starts
    for_each(spans_of(counts), lambda span: _store_as_read(view, weights, *span))
    head = np.flatnonzero(counts > layout.head_density * lists.width)
    head = head[np.argsort(-counts[head], kind="stable")[: layout.most_head(matrix)]]
    slots = np.where(counts > 0, _IN_TAIL, _ABSENT).astype(np.int16)
    slots[head] = np.arange(len(head))
    panels = aligned_zeros((-(-lists.width // LANES), len(head), LANES), np.float32)
    _fill_panels(lists, head, panels)
    return Tile(first, lists, slots, panels)


def new_group(tile: Tile, layout: Layout) -> Group:
    width = len(tile.panels) * LANES
    room = layout.group_rows * tile.panels.shape[1] + 1
    return Group(
        aligned_zeros((layout.group_rows, width + 16), np.float32),
        np.zeros(layout.group_rows + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
        np.empty(FLOAT32_TERMS, np.int32),
        np.empty(FLOAT32_TERMS, np.float32),
        np.zeros(width),
    )


@kernel
def _store_as_read(view: Matrix, weights: Array, first: int, last: int) -> None:
    for inner in range(first, last):
        offset, weight = row_offset(view, inner), weight_of(weights, inner)
        for place in range(view.starts[inner], view.ends[inner]):
            pointer(view.values, 0)[place] = weight * entry(view, place, offset)


@kernel
def _fill_panels(lists: Matrix, head: Array, panels: Array) -> None:
    for slot in range(len(head)):
        for place in range(lists.starts[head[slot]], lists.ends[head[slot]]):
            row = lists.columns[place]
            panels[row // LANES, slot, row % LANES] = lists.values[place]


@subroutine
def set_head_dots(matrix: Matrix, rows: Array, tile: Tile, limit: int, group: Group) -> None:
    """Start the dots of a group of rows with the tile's first `limit` rows."""
    offsets, values = pointer(group.offsets, 0), pointer(group.values, 0)
    count = 0
    for index in range(len(rows)):
        offset = row_offset(matrix, rows[index])
        for place in range(matrix.starts[rows[index]], matrix.ends[rows[index]]):
            slot = pointer(tile.slots, 0)[pointer(matrix.columns, 0)[place]]
            offsets[count], values[count] = slot * LANES, entry(matrix, place, offset)
            count += slot >= 0
        group.bounds[index + 1] = count
    for start in range(0, limit, LANES):
        panel = tile.panels[start // LANES]
        for index in range(len(rows)):
            first, end = group.bounds[index], group.bounds[index + 1]
            total = broadcast(np.float32(0))
            while first < end:
                last = min(first + FLOAT32_TERMS, end)
                part = broadcast(np.float32(0))
                for at in range(first, last):
                    part = multiply_add(load(panel, offsets[at]), values[at], part)
                total, first = multiply_add(part, 1, total), last
            store(group.dots, index * group.dots.shape[1] + start, total)


@subroutine
def add_tail_dots(
    matrix: Matrix, row: int, tile: Tile, limit: int, group: Group, index: int
) -> None:
    """Complete the dots of the group's row `index`. Long sums are carried over in float64."""
    lists, dots, totals = tile.lists, group.dots[index], group.totals
    inners, factors = pointer(group.tail_inners, 0), pointer(group.tail_values, 0)
    starts, ends = pointer(lists.starts, 0), pointer(lists.ends, 0)
    place, end = matrix.starts[row], matrix.ends[row]
    offset, carried = row_offset(matrix, row), False
    terms_left = FLOAT32_TERMS - (group.bounds[index + 1] - group.bounds[index])
    while True:
        count = 0
        while place < end and count < terms_left:
            inner = pointer(matrix.columns, 0)[place]
            prefetch(lists.starts, inner)
            inners[count], factors[count] = inner, entry(matrix, place, offset)
            count += pointer(tile.slots, 0)[inner] == _IN_TAIL
            place += 1
        for at in range(count):
            prefetch_list(lists, starts[inners[min(at + LOOK_AHEAD, count - 1)]])
            inner, following = inners[at], starts[inners[min(at + 1, count - 1)]]
            _scatter(lists, starts[inner], ends[inner], following, limit, factors[at], dots)
        if place == end:
            break
        carried, terms_left = True, FLOAT32_TERMS
        for start in range(0, limit, LANES):
            store(totals, start, multiply_add(load(totals, start), 1, load(dots, start)))
            store(dots, start, 0)
    if carried:
        for start in range(0, limit, LANES):
            store(dots, start, multiply_add(load(totals, start), 1, load(dots, start)))
            store(totals, start, 0)


@inlined
def _scatter(
    lists: Matrix, start: int, end: int, following: int, limit: int, factor: float, dots: Array
) -> None:
    rows, values, sums = pointer(lists.columns, 0), pointer(lists.values, 0), pointer(dots, 0)
    jump = following + PREFETCHED - start  # fetch the rest of the following list meanwhile
    while start + 4 <= end and rows[start + 3] < limit:
        prefetch(lists.columns, start + jump)
        prefetch(lists.values, start + jump)
        a, b, c, d = rows[start], rows[start + 1], rows[start + 2], rows[start + 3]
        sums[a], sums[b], sums[c], sums[d] = (
            sums[a] + factor * values[start],
            sums[b] + factor * values[start + 1],
            sums[c] + factor * values[start + 2],
            sums[d] + factor * values[start + 3],
        )
        start += 4
    while start < end and rows[start] < limit:
        sums[rows[start]] += factor * values[start]
        start += 1
