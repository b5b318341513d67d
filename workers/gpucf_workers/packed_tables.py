"""A table's lists as the arguments of an HSET, with no Python object per entry or per list.

Each list is what `cache.pack` would make of it.
"""

import time
from typing import NamedTuple

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, kernel, variable
from gpucf.kernels.cpu.intrinsics import pointer
from gpucf.kernels.cpu.simd import LINE, load_line, store
from gpucf.kernels.cpu.views import Array
from gpucf.results import RankingTable
from gpucf.store import cache
from gpucf.store.wire import Framed
from gpucf.validation import SEPARATOR

_SCORE_BYTES = 4
_MOST_FRAME_BYTES = 16  # around a word: "$", its length, and two line ends
_DOLLAR, _ZERO, _CR, _LF = b"$0\r\n"


class Texts(NamedTuple):
    """Id i and a separator are text[bounds[i] : bounds[i + 1]]. LINE more bytes may be read."""

    text: Array
    bounds: Array

    @classmethod
    def of(cls, ids: Array) -> "Texts":
        text = np.frombuffer(SEPARATOR.join([*ids.tolist(), " " * LINE]).encode(), np.uint8)
        return cls(text, np.append(0, np.flatnonzero(text == ord(SEPARATOR)) + 1))


class TablePacker:
    def __init__(self, table: RankingTable, targets: Texts, version: int) -> None:
        self._table, self._targets, self._version, self._time = table, targets, version, time.time()

    def pack(self, rows: slice) -> Framed:
        table = self._table
        indices, scores = (np.ascontiguousarray(a[rows]) for a in (table.indices, table.scores))
        count, size = indices.shape
        lengths, body_bytes = np.empty((2, count), np.int64)
        _measure(indices, self._targets, lengths, body_bytes)
        headers = cache.headers(self._version, self._time, lengths, table.personal[rows], size)
        owners = Texts.of(table.ids[rows])
        words_bytes = owners.bounds[-1] + headers.size + body_bytes.sum()
        out = np.empty(words_bytes + 2 * count * _MOST_FRAME_BYTES + LINE, np.uint8)
        lists = _Lists(headers, scores.view(np.uint8), indices, lengths, body_bytes)
        return Framed(2 * count, [out[: _write(owners, lists, self._targets, out)].data])


class _Lists(NamedTuple):
    headers: Array  # these two: a row of bytes per list
    scores: Array
    indices: Array
    lengths: Array
    body_bytes: Array  # of the scores and the ids


@kernel
def _measure(indices: Array, targets: Texts, lengths: Array, body_bytes: Array) -> None:
    bounds = pointer(targets.bounds, 0)
    for row in range(len(indices)):
        length = total = 0
        for target in indices[row]:
            if target < 0:
                break
            total += _SCORE_BYTES + bounds[target + 1] - bounds[target]
            length += 1
        lengths[row], body_bytes[row] = length, max(total - 1, 0)  # no separator ends the last id


@kernel
def _write(owners: Texts, lists: _Lists, targets: Texts, out: Array) -> int:
    """Returns how many bytes it has written."""
    bounds, at = pointer(targets.bounds, 0), variable(0)
    for row in range(len(lists.lengths)):
        start, size = owners.bounds[row], owners.bounds[row + 1] - owners.bounds[row] - 1
        at = _end_line(out, _copy(owners.text[start:], size, out, _begin_word(out, at, size)))
        size = lists.headers.shape[1] + lists.body_bytes[row]
        at = _begin_word(out, at, size)
        end = at + size
        at = _copy(lists.headers[row], lists.headers.shape[1], out, at)
        at = _copy(lists.scores[row], _SCORE_BYTES * lists.lengths[row], out, at)
        for target in lists.indices[row, : lists.lengths[row]]:
            start, size = bounds[target], bounds[target + 1] - bounds[target]
            store(out, at, load_line(targets.text, start))  # its excess is overwritten next
            if size > LINE:
                _copy(targets.text[start:], size, out, at)
            at += size
        at = _end_line(out, end)
    return at


@inlined
def _copy(source: Array, size: int, out: Array, at: int) -> int:
    for place in range(size):
        pointer(out, at)[place] = pointer(source, 0)[place]
    return at + size


@inlined
def _begin_word(out: Array, at: int, size: int) -> int:
    out[at], power = _DOLLAR, 1
    while power * 10 <= size:
        power *= 10
    while power:
        at += 1
        out[at], power = _ZERO + size // power % 10, power // 10
    return _end_line(out, at + 1)


@inlined
def _end_line(out: Array, at: int) -> int:
    out[at], out[at + 1] = _CR, _LF
    return at + 2
