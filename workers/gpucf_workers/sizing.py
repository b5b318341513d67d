"""Refuse a query whose answer cannot fit, before it is computed."""

from gpucf.calls.declaring import Query
from gpucf.calls.lookups import PredictMany
from gpucf.calls.rankings import ListQuery
from gpucf.engine.listing import known
from gpucf.engine.model import Model
from gpucf.engine.shelf import shelf_of
from gpucf.errors import GpucfError, InvalidInput, Overloaded
from gpucf.store import payloads, room
from gpucf.store.link import Link

_ALWAYS_FITS = 10_000  # entries, of ids of a usual length
_IDS_SAMPLED = 1000


def refusal(link: Link, model: Model, query: Query, most_bytes: int) -> GpucfError | None:
    """`most_bytes` is what the worker's memory has room for."""
    size = _answer_bytes(model, query)
    if size <= room.SMALLEST_BUDGET_BYTES // 2:
        return None
    about = f"the answer would take about {size / 2**20:,.0f} MiB"
    if size > payloads.LARGEST_PAYLOAD_BYTES:
        limit = payloads.LARGEST_PAYLOAD_BYTES >> 20
        return InvalidInput(f"{about}, and the limit is {limit}; ask in smaller batches")
    if size > most_bytes:
        return InvalidInput(
            f"{about}, and the worker's memory has room for {most_bytes / 2**20:,.0f}; "
            "ask in smaller batches, or raise --memory"
        )
    if size > (budget := link.run(room.budget_bytes())):
        return Overloaded(
            f"{about}, and Redis has room for {budget / 2**20:,.0f}; "
            "ask in smaller batches, or raise its maxmemory"
        )
    return None


def _answer_bytes(model: Model, query: Query) -> int:
    if isinstance(query, PredictMany):
        return payloads.packed_bytes(len(query.pairs))
    if not isinstance(query, ListQuery) or len(query.ids) * query.n <= _ALWAYS_FITS:
        return 0
    owner, target, matrix = query.owner, query.target, model.matrix
    listable, allowed = known(model, target), shelf_of(model, query).allowed
    longest = int((listable if allowed is None else listable & allowed).sum())
    entries = len(query.ids) * max(min(query.n, longest - query.offset), 0)
    if owner and query.lists_own and len(matrix):
        own = matrix.counts(owner, matrix.find(owner, query.ids))
        entries = int((own - query.offset).clip(0, query.n).sum())
    names = matrix.ids[target].names
    sample = names[:: len(names) // _IDS_SAMPLED + 1]
    titles = model.catalogue.titles(sample) if query.wants_titles else []
    text = "".join([*sample, *(f'"{title}",' for title in titles)])
    id_bytes = len(text.encode()) / max(len(sample), 1)
    return payloads.packed_bytes(len(query.ids), entries, id_bytes)
