"""The top k of a symmetric product in which most pairs of rows overlap, one tile at a time.

Rows are renumbered from the longest to the shortest. When most rows are wanted the work is
mirrored: each pair is scored once, with the shorter row streamed, and offered to both rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucf.kernels import progress
from gpucf.kernels.cpu.by_rows import Rules
from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine, variable
from gpucf.kernels.cpu.intrinsics import exchange, give_way, lowest_bit, pointer, prefetch, publish
from gpucf.kernels.cpu.packing import most_first
from gpucf.kernels.cpu.selecting import keep_best, key_of, score_in, write_best
from gpucf.kernels.cpu.simd import LANES, above, load, multiply, multiply_add
from gpucf.kernels.cpu.threads import Span, for_each, share, spans_of
from gpucf.kernels.cpu.tiles import (
    Group,
    Layout,
    Tile,
    add_tail_dots,
    hold,
    new_group,
    set_head_dots,
)
from gpucf.kernels.cpu.views import Array, Factors, Matrix, aligned_zeros, rows_of, score_of
from gpucf.kernels.keeping import NO_SLOT, Slot

_LOCKED = -1
_MARGIN = 1 - 1e-6  # quick tests ask a little less than the k-th score, so as to keep its ties
_TRAY = 8  # int64s in a cache line: a count, then keys that wait to go on the board together
_STREAMED_ROW_COST = 500  # in products, besides its entries
_STREAMED_ENTRY_COST = 50


class _Rows(NamedTuple):
    """By new number. The lengths are padded, so that LANES of them can be loaded anywhere."""

    matrix: Matrix
    row_lengths: Array
    column_lengths: Array
    shrink: float
    ties: Array


class _Board(NamedTuple):
    """The best candidates so far of each streamed row, shared by all threads."""

    k: int
    floor: float
    mirrored: bool
    rows: Array  # ascending; all of them if mirrored
    keys: Array
    counts: Array  # _LOCKED while a thread is adding to the row
    bars: Array  # a little less than the k-th score


class _KeptTiles(dict[int, Tile]):
    """As many as there is room for, by their first rows."""

    @property
    def size_bytes(self) -> int:
        return sum(tile.size_bytes for tile in self.values())


def _keys_per_row(k: int) -> int:
    return k + max(k // 2, LANES)


def board_bytes_per_row(k: int) -> int:
    return 8 * _keys_per_row(k) + 40


def top_k_by_tiles(
    factors: Factors,
    rows: Array,
    rules: Rules,
    mirrored: bool,
    layout: Layout,
    columns: Array,
    scores: Array,
    slot: Slot = NO_SLOT,
) -> None:
    counts = factors.left.ends - factors.left.starts
    order = most_first(counts)
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(order))
    table = _renumbered(factors, rules, order)
    streamed = np.arange(len(order)) if mirrored else np.unique(numbers[rows])
    k = min(rules.k, len(order))
    board = _Board(
        k,
        rules.floor,
        mirrored,
        streamed,
        np.empty((len(streamed), _keys_per_row(k)), np.int64),
        np.zeros(len(streamed), np.int32),
        np.full(len(streamed) + LANES, rules.floor * _MARGIN, np.float32),
    )
    costs = _STREAMED_ROW_COST + _STREAMED_ENTRY_COST * counts[order[streamed]]
    filled = int(np.count_nonzero(counts))
    kept = slot.reused(_KeptTiles, "tiles", factors.inner_weights)
    # Backwards, a row first meets rows of about its own length, which raise its bar soonest.
    for first in reversed(range(0, filled, layout.tile_rows)):
        start = first if mirrored else 0
        spans = [(start + a, start + b) for a, b in spans_of(costs[start:])]
        if (tile := kept.get(first)) is None:
            tile = hold(table.matrix, factors.inner_weights, first, layout)
            if kept.size_bytes + tile.size_bytes <= slot.room_bytes:
                kept[first] = tile
        share(spans, partial(_stream_spans, table, tile, board, layout))
        del tile  # before the next one is built
        progress.listener()(len(rows) * min(layout.tile_rows, filled - first) / filled)
    places = np.searchsorted(streamed, numbers[rows])

    def finish(span: Span) -> None:
        keys = np.empty(board.keys.shape[1] + LANES, np.int64)
        _write_rows(board, places, *span, keys, rules.column_of_tie, columns, scores)

    for_each(spans_of(np.full(len(rows), 20 * k)), finish)


def _renumbered(factors: Factors, rules: Rules, order: Array) -> _Rows:
    def padded(lengths: Array) -> Array:
        ordered = lengths[order] if len(lengths) else np.ones(len(order))
        return np.pad(ordered, (0, LANES)).astype(np.float32)

    return _Rows(
        rows_of(factors.left, order),
        padded(factors.row_lengths),
        padded(factors.column_lengths),
        factors.shrink if len(factors.row_lengths) else 0.0,
        rules.tie_order[order],
    )


def _stream_spans(
    table: _Rows, tile: Tile, board: _Board, layout: Layout, claimed: Iterator[Span]
) -> None:
    group = new_group(tile, layout)
    trays = aligned_zeros((tile.height + 1, _TRAY), np.int64)  # the last is the streamed row's
    for first, last in claimed:
        _stream(table, tile, board, first, last, group, trays)


@kernel
def _stream(
    table: _Rows, tile: Tile, board: _Board, first: int, last: int, group: Group, trays: Array
) -> None:
    for start in range(first, last, len(group.dots)):
        rows = board.rows[start : min(start + len(group.dots), last)]
        set_head_dots(table.matrix, rows, tile, _limit(tile, board, rows[-1]), group)
        for index in range(len(rows)):
            limit = _limit(tile, board, rows[index])
            for line in range(0, limit, 16):
                prefetch(group.dots[index], line)
            add_tail_dots(table.matrix, rows[index], tile, limit, group, index)
            _offer_dots(table, tile.first, limit, board, start + index, group.dots[index], trays)
    for at in range(tile.height if board.mirrored else 0):
        _empty_tray(board, tile.first + at, pointer(trays, at * _TRAY))


@inlined
def _limit(tile: Tile, board: _Board, row: int) -> int:
    """How many of the tile's rows this row meets."""
    return min(tile.height, row - tile.first) if board.mirrored else tile.height


@subroutine
def _offer_dots(
    table: _Rows, first: int, limit: int, board: _Board, place: int, dots: Array, trays: Array
) -> None:
    row, shrink = board.rows[place], np.float32(table.shrink)
    row_lengths, column_lengths = pointer(table.row_lengths, 0), pointer(table.column_lengths, 0)
    row_length, column_length = row_lengths[row], column_lengths[row]
    own_tray = pointer(trays, trays.size - _TRAY)
    for start in range(0, limit, LANES):
        others, lanes = first + start, load(dots, start)
        in_range = -1 if limit - start >= LANES else (1 << (limit - start)) - 1
        bar = pointer(board.bars, 0)[place]
        needed = multiply_add(load(table.column_lengths, others), bar * row_length, bar * shrink)
        hits = above(lanes, needed) & in_range
        mirror_hits = 0
        if board.mirrored:
            scales = multiply_add(load(table.row_lengths, others), column_length, shrink)
            mirror_hits = above(lanes, multiply(scales, load(board.bars, others))) & in_range
        if not (hits | mirror_hits):
            continue
        while hits:
            other = others + lowest_bit(hits)
            hits &= hits - 1
            if other != row:
                _offer(table, board, place, own_tray, row, other, pointer(dots, 0)[other - first])
        while mirror_hits:
            other = others + lowest_bit(mirror_hits)
            mirror_hits &= mirror_hits - 1
            tray = pointer(trays, (other - first) * _TRAY)
            _offer(table, board, other, tray, other, row, pointer(dots, 0)[other - first])
    _empty_tray(board, place, own_tray)


@inlined
def _offer(
    table: _Rows, board: _Board, place: int, tray: Any, row: int, column: int, dot: float
) -> None:
    lengths = 1.0 * pointer(table.row_lengths, 0)[row], pointer(table.column_lengths, 0)[column]
    score = np.float32(score_of(dot, lengths[0], lengths[1], table.shrink))
    if score <= np.float32(board.floor):
        return
    tray[0] += 1
    tray[tray[0]] = key_of(score, pointer(table.ties, 0)[column])
    if tray[0] == _TRAY - 1:
        _empty_tray(board, place, tray)


@inlined
def _empty_tray(board: _Board, place: int, tray: Any) -> None:
    if not tray[0]:
        return
    count = exchange(board.counts, place, _LOCKED)
    while count == _LOCKED:
        give_way()
        count = exchange(board.counts, place, _LOCKED)
    keys = pointer(board.keys, place * board.keys.shape[1])
    for at in range(tray[0]):
        keys[count + at] = tray[at + 1]
    count, tray[0] = count + tray[0], 0
    if count + _TRAY > board.keys.shape[1]:
        # Other threads read the bar without the lock. It only rises, so a stale one is safe.
        board.bars[place] = score_in(keep_best(keys, count, board.k)) * _MARGIN
        count = board.k
    publish(board.counts, place, count)


@kernel
def _write_rows(
    board: _Board,
    places: Array,
    first: int,
    last: int,
    keys: Array,
    column_of_tie: Array,
    columns: Array,
    scores: Array,
) -> None:
    for index in range(first, last):
        place = places[index]
        count = variable(board.counts[place])
        for at in range(count):
            keys[at] = board.keys[place, at]
        write_best(keys, count, column_of_tie, columns[index], scores[index])
