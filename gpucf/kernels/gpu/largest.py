"""The k largest keys of each row."""

import triton
import triton.language as tl
from torch import Tensor

from gpucf.kernels.gpu.launch import kernel

SHORT_ROW = 256
FEW_KEYS = 1 << 18  # torch is quick enough for this many, in short rows
SMALL_BLOCK = 1024
LARGE_BLOCK = 4096


def largest(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Up to k keys a row, in any order, and their positions.

    `keys` is contiguous int64 [rows, n]. They are positive and distinct, or 0 for a blank, whose
    position means nothing.
    """
    count = keys.shape[1]
    few = count <= SHORT_ROW and keys.numel() <= FEW_KEYS
    if few or count <= k or k > LARGE_BLOCK // 4:
        kept, places = keys.topk(min(k, count), sorted=False)
        return kept, places
    kept, places = largest_by_block(keys, k)
    if kept.shape[1] == k:
        return kept, places
    kept, among = largest(kept, k)
    return kept, places.gather(1, among)


def largest_by_block(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """One round of `largest`: k keys from each block of a row, and their positions."""
    height, count = keys.shape
    block, warps = (SMALL_BLOCK, 4) if count <= SMALL_BLOCK else (LARGE_BLOCK, 8)
    blocks = triton.cdiv(count, block)
    kept, places = keys.new_zeros((2, height, blocks * k))
    _keep_largest[(height * blocks,)](
        keys, kept, places, count, blocks, k, BLOCK=block, num_warps=warps
    )
    return kept, places


@kernel
def _keep_largest(keys, kept, places, count, blocks, k, BLOCK: tl.constexpr):
    program = tl.program_id(0).to(tl.int64)
    place = (program % blocks) * BLOCK + tl.arange(0, BLOCK)
    key = tl.load(keys + (program // blocks) * count + place, place < count, 0)

    # The keys stay in registers while a bar is raised, bit by bit, until just k are above it.
    bar = tl.full([], 0, tl.int64)
    bit = tl.full([], 1 << 62, tl.int64)
    above = tl.sum((key > bar).to(tl.int32), 0)
    while (above > k) & (bit > 0):
        remaining = tl.sum((key > bar + bit).to(tl.int32), 0)
        bar = tl.where(remaining >= k, bar + bit, bar)
        above = tl.where(remaining >= k, remaining, above)
        bit = bit >> 1

    slot = tl.cumsum((key > bar).to(tl.int32), 0) - 1
    keep = (key > bar) & (slot < k)
    tl.store(kept + program * k + slot, key, keep)
    tl.store(places + program * k + slot, place, keep)
