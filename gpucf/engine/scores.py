"""Recommendation scores as a sum of sparse products, and that sum as one product."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpucf.data.records import firsts
from gpucf.kernels.backend import FEW_ROWS, Backend, Summing
from gpucf.kernels.operands import Addend, Product, Selection, Sparse, TopK
from gpucf.kernels.transfer import all_to_device, all_to_host, counting, empty

_BYTES_PER_ENTRY = 32  # of a left side, while it is laid out


class Term(NamedTuple):
    """[audience, inner] times [inner, items], and then each row times its scale.

    `inner` says what stands behind a score: similar users, or the asker's own items.
    """

    inner: Literal["user", "item"]
    left: Sparse
    right: Sparse
    power: float = 1.0  # to which the similarities in it were raised
    scales: Tensor | None = None  # float64 [audience]


class Scores(NamedTuple):
    terms: Sequence[Term]
    boosts: Tensor | None = None  # float64 [items], by which the sum is multiplied

    def best(self, backend: Backend, selection: Selection) -> Iterator[TopK]:
        """The best items of all rows of the audience, some rows at a time."""
        height = self.terms[0].left.height
        if len(self.terms) > 1 and isinstance(backend, Summing) and height <= FEW_ROWS:
            addends = [Addend(term.left, term.right, term.scales) for term in self.terms]
            yield backend.top_k_of_sum(addends, self.boosts, selection)
            return
        for rows, product in self.products(backend):
            own = selection
            if selection.excluded is not None and len(rows) < height:
                own = replace(selection, excluded=selection.excluded.take(rows))
            yield backend.top_k(product, counting(len(rows), backend.device), own)

    def products(self, backend: Backend) -> Iterator[tuple[Tensor, Product]]:
        """Rows of the audience, each time with a product whose rows are those in turn."""
        first = self.terms[0]
        rows = counting(first.left.height, backend.device)
        if len(self.terms) == 1:
            yield rows, self._boosted(first.left, first.right, first.scales)
            return
        counts = sum((term.left.counts() for term in self.terms), torch.zeros_like(rows))
        entries = int(counts.sum())
        terms = self.terms
        if entries < sum(term.right.height for term in terms) // 2:
            terms = [only_used(term) for term in terms]
            right = stacked(backend, [term.right for term in terms])
        else:
            rights = [term.right for term in terms]
            right = backend.reused(rights, lambda: stacked(backend, rights))
        for some in rows.tensor_split(entries * _BYTES_PER_ENTRY // backend.memory_bytes + 1):
            if len(some):
                yield some, self._boosted(_side_by_side(backend, terms, some, counts[some]), right)

    def _boosted(self, left: Sparse, right: Sparse, scales: Tensor | None = None) -> Product:
        if self.boosts is None and scales is None:
            return Product(left, right)

        def lengths(factors: Tensor | None, size: int) -> Tensor:
            if factors is None:
                return torch.ones(size, dtype=torch.float64, device=left.device)
            return over(1, factors)

        return Product(
            left, right, None, lengths(scales, left.height), lengths(self.boosts, right.width)
        )


def over(number: float, divisors: Tensor) -> Tensor:
    """0 where a divisor is 0."""
    return torch.div(number, divisors).nan_to_num_(0, 0, 0)


def itself(ids: Tensor, width: int) -> Sparse:
    """A row per id, with a 1 in that id's column."""
    edges = counting(len(ids) + 1, ids.device)
    values = torch.empty_like(ids, dtype=torch.float32)
    return Sparse(edges[:-1], edges[1:], ids.int(), values, width, binary=True)


def mixed(parts: Sequence[tuple[TopK, Sparse]]) -> Sparse:
    """Per row, the sum of the matrices' rows that it lists, each times its score."""
    height, width = len(parts[0][0].columns), parts[0][1].width
    cells, terms = [], []
    for listed, matrix in parts:
        rows, ranks = (listed.columns >= 0).nonzero(as_tuple=True)
        at, columns, values = matrix.take(listed.columns[rows, ranks].long()).entries()
        cells.append(rows[at] * width + columns)
        terms.append(values * listed.scores[rows, ranks][at])
    device = cells[0].device
    keys, addends = all_to_host([torch.cat(cells), torch.cat(terms)])
    order = keys.argsort(kind="stable")  # it adds up in the same order on every copy of a model
    keys = keys[order]
    first = firsts(keys).nonzero()[0]
    owners, places = np.divmod(keys[first], width)
    bounds, sums = (
        owners.searchsorted(np.arange(height + 1)),
        np.add.reduceat(addends[order], first),
    )
    arrays = bounds[:-1], bounds[1:], places.astype(np.int32), sums.astype(np.float32)
    starts, ends, columns, values = all_to_device(arrays, device)
    return Sparse(starts, ends, columns, values, width)


def only_used(term: Term) -> Term:
    """A right row for each left entry, so that a few rows need not copy a whole matrix."""
    _, inner, values = term.left.entries()
    counts = term.left.counts()
    ends, numbers = (
        counts.cumsum(0),
        torch.arange(len(inner), dtype=torch.int32, device=inner.device),
    )
    left = Sparse(ends - counts, ends, numbers, values.float(), len(inner))
    return term._replace(left=left, right=term.right.take(inner))


def stacked(backend: Backend, parts: Sequence[Sparse]) -> Sparse:
    whole = _room_for(torch.cat([part.counts() for part in parts]), parts[0].width)
    for part, starts in zip(parts, whole.starts.split([p.height for p in parts]), strict=True):
        backend.lay_out(part, replace(whole, starts=starts), 0, None)
    return whole


def _side_by_side(backend: Backend, terms: Sequence[Term], rows: Tensor, counts: Tensor) -> Sparse:
    whole = _room_for(counts, sum(term.right.height for term in terms))
    starts, shift = whole.starts, 0
    for term in terms:
        part, scales = term.left.take(rows), None if term.scales is None else term.scales[rows]
        backend.lay_out(part, replace(whole, starts=starts), shift, scales)
        starts, shift = starts + part.counts(), shift + term.right.height
    return whole


def _room_for(counts: Tensor, width: int) -> Sparse:
    ends = counts.cumsum(0)
    size = int(ends[-1]) if len(ends) else 0
    columns, values = (empty(ends, size, dtype=kind) for kind in (torch.int32, torch.float32))
    return Sparse(ends - counts, ends, columns, values, width)
