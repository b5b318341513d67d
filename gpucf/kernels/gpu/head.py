"""The head: the most popular inner dimensions, multiplied as dense matrices on tensor cores.

A value is split into a high and a low half-precision part. The products low x high, high x low
and high x high together have float32's accuracy. An operand that is exact in half precision, as
plain star ratings are, has no low part, which saves that product.
"""

import torch
import triton
from torch import Tensor

from gpucf.kernels.gpu.survey import Survey
from gpucf.kernels.operands import Sparse
from gpucf.kernels.tiling import row_blocks

ALIGNMENT = 64  # cuBLAS is fastest when sizes are multiples of this
# Tensor cores round their running sum towards zero, which could reach 1e-5 over some 2,000 terms.
# So the dimensions go in slabs, and the small products go first in each.
SLAB = 1024
MOST_SLABS = 8 if torch.__version__ >= "2.10" else 1  # earlier, addmm cannot add into float32
HIGH, LOW = 0, 1


def part_pairs(survey: Survey) -> list[tuple[int, int]]:
    """Which part of the left meets which part of the right."""
    left = [] if survey.left_is_half else [(LOW, HIGH)]
    right = [] if survey.right_is_half else [(HIGH, LOW)]
    return [*left, *right, (HIGH, HIGH)]


class Head:
    def __init__(self, right: Sparse, inner: Tensor, survey: Survey, budget: int) -> None:
        """Lay out the rows `inner` of the scaled right operand."""
        self.inner = inner
        self._left_parts, right_parts = zip(*part_pairs(survey), strict=True)
        self._slabs = triton.cdiv(len(inner), SLAB)
        self._slab_size = _aligned(triton.cdiv(len(inner), self._slabs))
        self._width = right.width
        self._depths = torch.full_like(right.starts, -1)
        self._depths[inner] = torch.arange(len(inner), device=inner.device)
        self._right = self._blank(right.width + ALIGNMENT)
        for span, block in row_blocks(right, inner, budget):
            depths, columns, values = block.entries()
            self._fill(self._right, right_parts, columns, depths + span.start, values)

    @property
    def size_bytes(self) -> int:
        return self._right.nbytes + self._depths.nbytes

    def dots(
        self, height: int, slots: Tensor, inner: Tensor, values: Tensor, first_column: int
    ) -> Tensor:
        """Float32 [height, columns from first_column on], for those scaled left entries."""
        depths = self._depths[inner]
        inside = (depths >= 0).nonzero().flatten()
        left = self._blank(height)
        self._fill(left, self._left_parts, slots[inside], depths[inside], values[inside])
        width = self._width - first_column
        right = self._right[:, first_column : first_column + _aligned(width)]
        return _multiply(left.flatten(2), right.flatten(2))[:, :width]

    def _blank(self, height: int) -> Tensor:
        shape = (self._slabs, height, len(self._left_parts), self._slab_size)
        return self._depths.new_zeros(shape, dtype=torch.float16)

    def _fill(
        self, dense: Tensor, parts: tuple[int, ...], rows: Tensor, depths: Tensor, values: Tensor
    ) -> None:
        high = values.half()
        split = (high, (values - high).half())
        slabs, within = depths // self._slab_size, depths % self._slab_size
        for position, part in enumerate(parts):
            dense[:, :, position][slabs, rows, within] = split[part]


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    """The float32 sum over slabs s of left[s] @ right[s].T."""
    if not left.is_cuda:  # only CUDA multiplies half precision into float32
        return (left.float() @ right.float().mT).sum(0)
    dots = torch.mm(left[0], right[0].T, out_dtype=torch.float32)
    for slab in range(1, len(left)):
        torch.addmm(dots, left[slab], right[slab].T, out_dtype=torch.float32, out=dots)
    return dots
