"""Users' neighbours, found for all shards by the first, since that takes half the products.

Between workers a user is known by their rank in id order.
"""

import numpy as np
from torch import Tensor

from gpucf.engine.audience import Audience
from gpucf.engine.methods.user import nearest_users
from gpucf.engine.model import Model
from gpucf.kernels.operands import TopK
from gpucf.kernels.transfer import to_device, to_host
from gpucf.store.wire import Framed

BYTES_PER_NEIGHBOUR = 8  # at most


class Neighbours:
    """Of all users, who are given in id order. A `share` is one shard's among those."""

    def __init__(self, model: Model, in_id_order: Tensor) -> None:
        self._users = in_id_order
        self._nearest = nearest_users(Audience.of_users(model, to_host(in_id_order)))
        self._codes = np.zeros(model.matrix.ids["user"].capacity + 1, _code_type(in_id_order))
        self._codes[to_host(in_id_order)] = np.arange(1, len(in_id_order) + 1)  # column -1 gets 0

    def of(self, share: slice) -> TopK:
        """Rows by the users' positions."""
        order = self._users[share].argsort()
        return TopK(*(part[share].index_select(0, order) for part in self._nearest))

    def packed(self, share: slice) -> Framed:
        """The similarities, then one more than each neighbour's rank."""
        columns, scores = (to_host(part[share]).ravel() for part in self._nearest)
        return Framed.word(*(a.view(np.uint8).data for a in (scores, self._codes.take(columns))))


def unpacked(packed: bytes, in_id_order: Tensor, share: slice) -> TopK:
    """What `Neighbours.of` would give here."""
    code_type = _code_type(in_id_order)
    scores = np.frombuffer(packed, "<f4", len(packed) // (4 + code_type.itemsize))
    codes = np.frombuffer(packed, code_type, offset=scores.nbytes)
    order = to_host(in_id_order[share].argsort())
    codes, scores = (part.reshape(len(order), -1).take(order, 0) for part in (codes, scores))
    columns = np.append(-1, to_host(in_id_order)).astype(np.int32).take(codes)
    return TopK(*(to_device(array, in_id_order.device) for array in (columns, scores)))


def _code_type(users: Tensor) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(len(users)).newbyteorder("<")
