"""What follows from writes: refreshed lists, new counts, and a compaction when one is due."""

import time

from gpucf.engine.choosing.choice import wants_refit
from gpucf.store import upkeep
from gpucf.store.link import Link
from gpucf_workers.batching import Batcher
from gpucf_workers.replica import Replica

# Users times ratings. Past this, writes only outdate lists, so that no backlog grows.
_LARGEST_REFRESH = 1e9
# Under a stream of writes, refreshing takes this share of the time, after a first burst.
_REFRESH_SHARE, _REFRESH_BURST_S = 0.02, 0.25
_STREAM_GAP_S = 0.25  # a stream has ended once no two writes have waited together for this long


def follow_up(link: Link, replica: Replica) -> None:
    """For a replica that has caught up."""
    now = time.monotonic()
    in_stream = now < replica.crowded_at + _STREAM_GAP_S
    replica.owes_refresh = in_stream and now < replica.refresh_after
    if not replica.owes_refresh:
        _refresh(link, replica)
        earliest = now - _REFRESH_BURST_S / _REFRESH_SHARE
        took_s = (time.monotonic() - now) * in_stream
        replica.refresh_after = max(replica.refresh_after, earliest) + took_s / _REFRESH_SHARE
    keep_up(link, replica)


def keep_up(link: Link, replica: Replica) -> None:
    """All but the lists."""
    replica.note_counts()
    if replica.compaction_due or wants_refit(replica.model):
        link.run(upkeep.request_compaction(replica.namespace))


def _refresh(link: Link, replica: Replica) -> None:
    for_anyone, users = link.run(replica.cache.take_unrefreshed())
    if len(users) == 1 or len(users) * replica.model.fit.rating_count <= _LARGEST_REFRESH:
        Batcher(link, replica).refresh(users)
    if for_anyone:
        Batcher(link, replica).refresh_for_anyone()
