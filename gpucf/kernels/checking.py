"""Holding a back end to plain torch on the CPU, on small operands that take every path.

A driver, a compiler or a card can be at fault without any error being raised.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gpucf.kernels.backend import FEW_ROWS, Backend, Summing
from gpucf.kernels.operands import Addend, Product, Selection, Sparse, TopK
from gpucf.kernels.plain import TorchBackend
from gpucf.kernels.samples import best, sample_cosines
from gpucf.kernels.transfer import moved

BUDGET = 64 << 20  # for a back end that is made to be checked
_TOLERANCE = 1e-5
_REFERENCE = TorchBackend("cpu", BUDGET)

Path = tuple[str, Callable[[], bool]]  # its name, and whether it gives the right answer


class Unsound(Exception):
    """Says on which path a back end went wrong, and how."""


def check(backend: Backend) -> None:
    for name, is_right in paths(backend):
        try:
            if is_right():
                continue
        except Exception as error:  # a missing compiler, header or driver each raise their own kind
            raise Unsound(f"the {name} path failed: {cause_of(error)}") from error
        raise Unsound(f"the {name} path gave a wrong answer")


def paths(backend: Backend) -> Iterator[Path]:
    product = sample_cosines([20] * 300, 60)
    selection = replace(best(30, product), excluded=replace(product.left, width=300))
    rows = torch.tensor([299, 0, 7])
    exact = partial(ranks_rightly, backend.top_k, backend.device, product)
    yield "exact", partial(exact, rows, selection)
    yield "one row", partial(exact, rows[:1], selection)
    factors = torch.linspace(0.1, 1, 300, dtype=torch.float64)
    yield "boost", partial(exact, rows, replace(selection, factors=factors))
    yield "prediction", partial(_agrees, backend, _predictions, product, rows)
    many = sample_cosines([2] * (FEW_ROWS + 1), 200), torch.arange(FEW_ROWS + 1)
    yield "many predictions", partial(_agrees, backend, _predictions, *many)
    yield "layout", partial(_agrees, backend, _layouts, product.left)
    yield "write", partial(_agrees, backend, _writes, sample_cosines([20] * 3, 60).left)
    if isinstance(backend, Summing):
        yield "blend", partial(_blends_rightly, backend, backend.device, product)
    if backend.name == "triton":
        from gpucf.kernels.gpu.forced_paths import bulk_paths

        yield from bulk_paths(backend)
    else:
        yield "bulk", partial(exact, torch.arange(300), best(30, product))


def cause_of(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def ranks_rightly(
    top_k: Callable[[Product, Tensor, Selection], TopK],
    device: torch.device,
    product: Product,
    rows: Tensor,
    selection: Selection,
) -> bool:
    """By rank and by the column named, since scores that nearly tie may change places."""
    width = product.right.width
    found = top_k(moved(product, device), rows.to(device), moved(selection, device))
    columns, scores = found.columns.cpu().long(), found.scores.cpu()
    expected = _REFERENCE.top_k(product, rows, replace(selection, k=width))
    # Shifted by one, so that the -1 of a short row has a cell, with score 0.
    by_column = torch.zeros(len(rows), width + 1, dtype=torch.float32)
    by_column.scatter_(1, expected.columns.long() + 1, expected.scores)
    return (
        bool(((columns >= -1) & (columns < width)).all())
        and _close(scores, expected.scores[:, : selection.k])
        and _close(scores, by_column.gather(1, columns + 1))
    )


def _blends_rightly(backend: Summing, device: torch.device, product: Product) -> bool:
    """Two halves of a product, boosted, are that product over the boosts' inverses."""
    left, boosts = product.left.take(torch.arange(2)), torch.linspace(1, 2, 300).double() / 100
    ones = torch.ones(2, dtype=torch.float64)
    half = Addend(moved(left, device), moved(product.right, device), ones.to(device) / 2)
    whole = Product(left, product.right, None, ones, 1 / boosts)

    def top_k(_: Product, __: Tensor, selection: Selection) -> TopK:
        return backend.top_k_of_sum([half, half], boosts.to(device), selection)

    return ranks_rightly(top_k, device, whole, torch.arange(2), best(30, product))


def _agrees(backend: Backend, work: Callable[..., list[Tensor]], *operands: Any) -> bool:
    found, expected = (
        work(each, *(moved(operand, each.device) for operand in operands))
        for each in (backend, _REFERENCE)
    )
    return all(_close(a.cpu(), b) for a, b in zip(found, expected, strict=True))


def _predictions(backend: Backend, product: Product, rows: Tensor) -> list[Tensor]:
    return list(backend.neighbour_sums(product, rows, product.right.take(rows % 60), 5, True))


def _layouts(backend: Backend, matrix: Sparse) -> list[Tensor]:
    merged = _merged(backend, matrix)
    return [*backend.transposed(merged).entries(), *backend.row_sums(merged, None)]


def _writes(backend: Backend, matrix: Sparse) -> list[Tensor]:
    """As stored, since reading by a faulty kernel's bounds could go astray."""
    merged = _merged(backend, matrix)
    return [merged.ends, merged.columns, merged.values, *backend.row_sums(matrix, None)]


def _merged(backend: Backend, matrix: Sparse) -> Sparse:
    """What loading and writing do: pack, copy into rows with room, and change those."""
    rows, columns, values = matrix.entries()
    entries = rows.int(), columns.int() // 2, values.float().where(values < 2, torch.nan)
    changes = backend.from_entries(*entries, matrix.height, matrix.width)
    roomy = Sparse(
        2 * matrix.starts,
        matrix.starts + matrix.ends,
        matrix.columns.repeat(2),
        matrix.values.repeat(2),
        matrix.width,
    )
    backend.lay_out(matrix, roomy, 0, None)
    return replace(roomy, ends=backend.merge(roomy, changes, roomy.starts))


def _close(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and torch.allclose(
        found.double(), expected.double(), rtol=0, atol=_TOLERANCE
    )
