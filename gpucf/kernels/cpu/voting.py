"""Neighbour sums. Pairs are grouped by row, so that a row's similarities are worked out once."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine, variable
from gpucf.kernels.cpu.intrinsics import pointer
from gpucf.kernels.cpu.row_dots import add_dots
from gpucf.kernels.cpu.selecting import keep_best
from gpucf.kernels.cpu.surveying import count_products, products_in_row, shape_for_lists, survey
from gpucf.kernels.cpu.threads import Span, share, spans_of
from gpucf.kernels.cpu.views import (
    Array,
    Factors,
    Matrix,
    entry,
    row_offset,
    score_of,
    weight_of,
)
from gpucf.kernels.operands import MIN_SIMILARITY, TIE_TOLERANCE

_VOTE_COST = 5  # in products


class _Groups(NamedTuple):
    rows: Array
    bounds: Array  # group g is pairs[bounds[g] : bounds[g + 1]]
    pairs: Array


class _Scratch(NamedTuple):
    dots: Array  # per column; zero between groups
    dense_row: Array  # per inner dimension; zero between groups
    seen_in: Array  # per column: 1 + the last group in which it voted
    voters: Array  # the distinct columns that vote in a group
    similarities: Array  # this and the next two: per vote of one pair
    places: Array
    keys: Array
    lists: Array


class Sums(NamedTuple):
    weighted: Array
    weights: Array
    counts: Array


def neighbour_sums(
    factors: Factors, rows: Array, votes: Matrix, k: int, negatives: bool, memory_bytes: int
) -> Sums:
    sums = Sums(np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows), np.int64))
    if not len(rows):
        return sums
    pairs = np.argsort(rows)
    ordered = rows[pairs]
    starts = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))
    groups = _Groups(ordered[starts], np.append(starts, len(rows)), pairs)
    vote_counts = votes.ends - votes.starts
    spans = [(0, 1)]
    if len(starts) > 1:
        costs = np.empty(len(starts), np.int64)
        count_products(factors, groups.rows, costs)
        spans = spans_of(costs + _VOTE_COST * np.add.reduceat(vote_counts[pairs], starts))
    width, inner, room = factors.right.width, factors.left.width, int(vote_counts.max())
    lists = shape_for_lists(factors.left, groups.rows)

    def work(claimed: Iterator[Span]) -> None:
        scratch = _Scratch(
            np.zeros(width),
            np.zeros(inner),
            np.zeros(width, np.int32),
            np.empty(width + 1, np.int32),
            np.empty(room),
            np.empty(room, np.int64),
            np.empty(room, np.int64),
            np.empty(lists, np.int64),
        )
        for first, last in claimed:
            _sum_groups(factors, groups, first, last, votes, k, negatives, scratch, sums)

    share(spans, work, memory_bytes // (16 * width + 8 * inner + 24 * room + 8 * math.prod(lists)))
    return sums


@kernel
def _sum_groups(
    factors: Factors,
    groups: _Groups,
    first: int,
    last: int,
    votes: Matrix,
    k: int,
    negatives: bool,
    scratch: _Scratch,
    sums: Sums,
) -> None:
    left, dots = factors.left, scratch.dots
    for group in range(first, last):
        row = groups.rows[group]
        pairs = groups.pairs[groups.bounds[group] : groups.bounds[group + 1]]
        voters = scratch.voters[: _list_voters(votes, pairs, group + 1, scratch)]
        voters_entries = 0
        for voter in voters:
            voters_entries += left.ends[voter] - left.starts[voter]
        whole_row = products_in_row(factors, row) + len(dots) // 8 < voters_entries
        if whole_row:
            add_dots(factors.right, scratch.lists, survey(factors, row, scratch.lists), dots)
        else:
            _dot_with_voters(factors, row, voters, scratch)
        if len(factors.row_lengths):
            for voter in voters:
                length = factors.column_lengths[voter]
                dots[voter] = score_of(
                    dots[voter], factors.row_lengths[row], length, factors.shrink
                )
        dots[row] = 0
        for pair in pairs:
            sums.weighted[pair], sums.weights[pair], sums.counts[pair] = _sum_votes(
                votes, pair, k, negatives, scratch
            )
        if whole_row:
            for column in range(len(dots)):
                dots[column] = 0
        else:
            for voter in voters:
                dots[voter] = 0


@inlined
def _list_voters(votes: Matrix, pairs: Array, stamp: int, scratch: _Scratch) -> int:
    seen_in, voters = pointer(scratch.seen_in, 0), pointer(scratch.voters, 0)
    count = 0
    for pair in pairs:
        for place in range(votes.starts[pair], votes.ends[pair]):
            voter = pointer(votes.columns, 0)[place]
            voters[count] = voter
            count += seen_in[voter] != stamp
            seen_in[voter] = stamp
    return count


@subroutine
def _dot_with_voters(factors: Factors, row: int, voters: Array, scratch: _Scratch) -> None:
    left = factors.left
    dense_row, columns = pointer(scratch.dense_row, 0), pointer(left.columns, 0)
    offset = row_offset(left, row)
    for place in range(left.starts[row], left.ends[row]):
        weight = weight_of(factors.inner_weights, columns[place])
        dense_row[columns[place]] = weight * entry(left, place, offset)
    for voter in voters:
        offset, dot = row_offset(left, voter), 0.0
        for place in range(left.starts[voter], left.ends[voter]):
            dot += dense_row[columns[place]] * entry(left, place, offset)
        scratch.dots[voter] = dot
    for place in range(left.starts[row], left.ends[row]):
        dense_row[columns[place]] = 0


@subroutine
def _sum_votes(
    votes: Matrix, pair: int, k: int, negatives: bool, scratch: _Scratch
) -> tuple[Any, Any, int]:
    similarities, places = pointer(scratch.similarities, 0), pointer(scratch.places, 0)
    keys = pointer(scratch.keys, 0)
    found = variable(0)
    for place in range(votes.starts[pair], votes.ends[pair]):
        similarity = pointer(scratch.dots, 0)[pointer(votes.columns, 0)[place]]
        size = abs(similarity) if negatives else similarity
        similarities[found], places[found] = similarity, place
        keys[found] = np.float64(size).view(np.int64)  # positive floats order as their bits do
        found += size > MIN_SIMILARITY
    if found > k:
        least = np.int64(keep_best(keys, found, k)).view(np.float64) - TIE_TOLERANCE
        candidates, found = found, 0
        for at in range(candidates):
            similarity = similarities[at]
            similarities[found], places[found] = similarity, places[at]
            found += abs(similarity) >= least
    offset = row_offset(votes, pair)
    weighted = weights = 0.0
    for at in range(found):
        weighted += similarities[at] * entry(votes, places[at], offset)
        weights += abs(similarities[at])
    return weighted, weights, found
