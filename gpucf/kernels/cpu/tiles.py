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
from gpucf.kernels.cpu.packing import bounds_of, counts_by_part, most_first, places_by_part, split
from gpucf.kernels.cpu.simd import LANES, LINE, broadcast, load, multiply_add, store
from gpucf.kernels.cpu.surveying import LOOK_AHEAD
from gpucf.kernels.cpu.threads import for_each
from gpucf.kernels.cpu.views import (
    Array,
    Matrix,
    aligned_zeros,
    entry,
    row_offset,
    rows_of,
    weight_of,
)

# A float32 sum of this many terms is within 1e-5 even if every term rounds the same way.
FLOAT32_TERMS = 160
_PREFETCHED = 48  # entries at the start of a list: three cache lines
SLAB = 2_048  # dimensions
_IN_TAIL, _ABSENT = -1, -2


class Layout(NamedTuple):
    tile_rows: int = 2_048  # a multiple of LANES, and at most 2**16
    group_rows: int = 128  # streamed rows that take turns at a panel while it is in the cache
    head_density: float = 0.14  # from here on, dense is quicker than a list
    head_cells: int = 2**24  # bounds the memory of the panels

    def most_head(self, matrix: Matrix) -> int:
        rows = min(self.tile_rows, len(matrix.starts) + LANES)
        return min(self.head_cells // rows, matrix.width, np.iinfo(np.int16).max)


class Tile(NamedTuple):
    first: int  # its rows are first : first + height
    height: int
    bounds: Array  # these three: per inner dimension in the tail, its entries
    rows: Array  # uint16, since reading the lists from memory is most of the tail's time
    values: Array
    slots: Array  # per inner dimension: its place in the head, _IN_TAIL or _ABSENT
    panels: Array  # [tile's rows / LANES, head, LANES]

    @property
    def size_bytes(self) -> int:
        return sum(part.nbytes for part in self if isinstance(part, np.ndarray))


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
    return 6 * entries + panels + indices + threads * (group + 16 * matrix.width)


def hold(matrix: Matrix, weights: Array, first: int, layout: Layout) -> Tile:
    parts = split(rows_of(matrix, slice(first, first + layout.tile_rows)))
    first_rows = bounds_of(np.array([len(part.starts) for part in parts]))
    height, counts = int(first_rows[-1]), counts_by_part(parts)
    totals = counts.sum(0)
    head = np.flatnonzero(totals > layout.head_density * height)
    head = np.sort(head[most_first(totals[head])[: layout.most_head(matrix)]])
    slots = np.where(totals > 0, np.int16(_IN_TAIL), np.int16(_ABSENT))
    slots[head], counts[:, head] = np.arange(len(head)), 0
    bounds, cursors = places_by_part(counts)
    lists = np.empty(bounds[-1], np.uint16), np.empty(bounds[-1], np.float32)
    panels = aligned_zeros((-(-height // LANES), len(head), LANES), np.float32)
    tile = Tile(first, height, bounds, *lists, slots, panels)

    def fill(at: int) -> None:
        places = parts[at].starts.copy()
        for end in _slab_ends(matrix.width, int(totals.sum()) // height):
            _fill(parts[at], places, end, weights, first_rows[at], cursors[at], tile)

    for_each(range(len(parts)), fill)
    return tile


def _slab_ends(width: int, entries_per_row: int) -> list[int]:
    """Rows are written a slab of dimensions at a time, so that they share lines in the cache."""
    count = max(min(width // SLAB, entries_per_row // LANES), 1)
    return [width * (slab + 1) // count for slab in range(count)]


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
def _fill(
    part: Matrix,
    places: Array,
    end: int,
    weights: Array,
    first_row: int,
    cursors: Array,
    tile: Tile,
) -> None:
    """Go on from each row's place, up to dimension `end`."""
    inners, cursor = pointer(part.columns, 0), pointer(cursors, 0)
    for index in range(len(part.starts)):
        row, offset, last = first_row + index, row_offset(part, index), part.ends[index] - 1
        cells = pointer(tile.panels, row // LANES * tile.panels.shape[1] * LANES + row % LANES)
        place = places[index]
        while place <= last and inners[place] < end:
            inner = inners[place]
            value = weight_of(weights, inner) * entry(part, place, offset)
            slot = pointer(tile.slots, 0)[inner]
            if slot >= 0:
                cells[slot * LANES] = value
            else:
                upcoming = cursor[inners[min(place + LINE, last)]]
                prefetch(tile.rows, upcoming)
                prefetch(tile.values, upcoming)
                target = cursor[inner]
                cursor[inner] = target + 1
                pointer(tile.rows, 0)[target], pointer(tile.values, 0)[target] = row, value
            place += 1
        places[index] = place


@subroutine
def set_head_dots(matrix: Matrix, rows: Array, tile: Tile, limit: int, group: Group) -> None:
    """Start the dots of a group of rows with the tile's first `limit` rows."""
    offsets, values = pointer(group.offsets, 0), pointer(group.values, 0)
    bounds, count, longest = pointer(group.bounds, 0), 0, 0
    for index in range(len(rows)):
        offset = row_offset(matrix, rows[index])
        for place in range(matrix.starts[rows[index]], matrix.ends[rows[index]]):
            slot = pointer(tile.slots, 0)[pointer(matrix.columns, 0)[place]]
            offsets[count], values[count] = slot * LANES, entry(matrix, place, offset)
            count += slot >= 0
        bounds[index + 1], longest = count, max(longest, count - bounds[index])
    for start in range(0, limit, LANES):
        panel = tile.panels[start // LANES]
        # Rows take turns, so that they go through a large panel side by side and share its lines.
        for done in range(0, max(longest, 1), FLOAT32_TERMS):
            for index in range(len(rows)):
                first, end = bounds[index] + done, bounds[index + 1]
                total, place = broadcast(np.float32(0)), index * group.dots.shape[1] + start
                for at in range(first, min(first + FLOAT32_TERMS, end)):
                    total = multiply_add(load(panel, offsets[at]), values[at], total)
                if not done:
                    store(group.dots, place, total)
                elif first < end:
                    store(group.dots, place, multiply_add(total, 1, load(group.dots, place)))


@subroutine
def add_tail_dots(
    matrix: Matrix, row: int, tile: Tile, limit: int, group: Group, index: int
) -> None:
    """Complete the dots of the group's row `index`. Long sums are carried over in float64."""
    dots, totals = group.dots[index], group.totals
    inners, factors = pointer(group.tail_inners, 0), pointer(group.tail_values, 0)
    starts, ends = pointer(tile.bounds, 0), pointer(tile.bounds, 1)
    place, end = matrix.starts[row], matrix.ends[row]
    offset, carried = row_offset(matrix, row), False
    in_head = group.bounds[index + 1] - group.bounds[index]
    if in_head == end - place:
        return
    terms_left = FLOAT32_TERMS - in_head
    while True:
        count = 0
        while place < end and count < terms_left:
            inner = pointer(matrix.columns, 0)[place]
            prefetch(tile.bounds, inner)
            inners[count], factors[count] = inner, entry(matrix, place, offset)
            count += pointer(tile.slots, 0)[inner] == _IN_TAIL
            place += 1
        for at in range(count):
            _prefetch_list(tile, starts[inners[min(at + LOOK_AHEAD, count - 1)]])
            inner, following = inners[at], starts[inners[min(at + 1, count - 1)]]
            _scatter(tile, starts[inner], ends[inner], following, limit, factors[at], dots)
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
def _prefetch_list(tile: Tile, start: int) -> None:
    for line in range(0, _PREFETCHED, LINE):
        prefetch(tile.values, start + line)
    for line in range(0, _PREFETCHED, 2 * LINE):
        prefetch(tile.rows, start + line)


@inlined
def _scatter(
    tile: Tile, start: int, end: int, following: int, limit: int, factor: float, dots: Array
) -> None:
    rows, values, sums = pointer(tile.rows, 0), pointer(tile.values, 0), pointer(dots, 0)
    jump = following + _PREFETCHED - start  # fetch the rest of the following list meanwhile
    while start + 4 <= end and rows[start + 3] < limit:
        prefetch(tile.rows, start + jump)
        prefetch(tile.values, start + jump)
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
