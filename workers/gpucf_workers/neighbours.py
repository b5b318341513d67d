"""Users' neighbours, found for all shards by the first, since that takes half the products.

Between workers a user is known by their rank in id order.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gpucf.engine.audience import Audience
from gpucf.engine.methods.user import nearest_users
from gpucf.engine.model import Model
from gpucf.kernels.operands import TopK
from gpucf.kernels.transfer import to_device, to_host

BYTES_PER_NEIGHBOUR = 8


def packed_per_shard(model: Model, in_id_order: Tensor, count: int) -> Iterator[list[memoryview]]:
    """The ranks of each one's neighbours, then the similarities."""
    columns, scores = nearest_users(Audience.of_users(model, to_host(in_id_order)))
    ranks = columns.new_full((model.matrix.ids["user"].capacity + 1,), -1)  # the last is for -1
    ranks[in_id_order] = torch.arange(len(in_id_order), device=ranks.device).int()
    for index in range(count):
        ranked = to_host(ranks).take(to_host(columns[index::count]))
        yield [part.ravel().view(np.uint8).data for part in (ranked, to_host(scores[index::count]))]


def unpacked(packed: bytes, in_id_order: Tensor, own: Tensor) -> TopK:
    """`own` has the shard's users in id order. The result has them by position."""
    ranks, scores = np.frombuffer(packed, np.int32).reshape(2, len(own), -1)
    order, positions = to_host(own.argsort()), np.append(to_host(in_id_order), -1).astype(np.int32)
    arrays = positions.take(ranks[order]), scores[order].view(np.float32)
    return TopK(*(to_device(array, own.device) for array in arrays))
