"""Append a write to a namespace's log, with all that readers must see at the same moment."""

import hashlib
import json
from contextlib import suppress
from typing import Any, NamedTuple

from gpucf.admission import Admitted, Proposal, State, admit
from gpucf.data.interactions import Interactions
from gpucf.errors import GpucfError, InvalidInput, ServerUnreachable
from gpucf.store import blobs, catalogue, state, upgrade
from gpucf.store.jobs import INTERACTIVE, new_job
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, to_json
from gpucf.validation import SEPARATOR
from gpucf.writes import Write

SMALL_WRITE = 1000  # ratings; up to here, the users' cached lists stay usable and are refreshed
MOST_MARKED_IDS = 200_000  # marking more would block Redis for long, so all lists are voided
_RECEIPT_TTL_S = 600  # a write is not repeated after this
_NAMED_RECEIPT_TTL_S = 86_400

_SCRIPT = Script("jobs", "log")


class Appended(NamedTuple):
    version: int
    job_id: str
    report: tuple[str, ...] = ()


def append(
    namespace: Namespace, proposal: Proposal, max_queue: int, once: str | None = None
) -> Operation[Appended]:
    """Of the writes that share the name `once`, only the first applies."""
    rows = proposal.write.interactions
    refreshed = list(rows.users) if rows is not None and len(rows) <= SMALL_WRITE else []
    job = new_job("update", INTERACTIVE, namespace, refreshed)
    name = hashlib.sha256(once.encode()).hexdigest() if once else job["id"]
    digest = _digest(proposal) if once else "-"
    descriptions = catalogue.descriptions(proposal.write)
    uploaded = blob = described = admitted = judged_by = None
    try:
        while True:
            if described:
                yield from catalogue.merge(namespace)
            stored = yield from state.read(namespace, name if once else None)
            if receipt := stored.receipt:  # a repeat is not judged again
                break
            if stored.format == 1:
                yield from upgrade.from_format_1(namespace)
                continue
            if admitted is None or judged_by != stored[:3]:
                admitted, judged_by = admit(proposal, stored.state(), stored.now), stored[:3]
            write = admitted.write
            if uploaded is None:
                uploaded = yield from blobs.upload(namespace, write, write.kind == "replace")
                blob = uploaded.blob
                if len(descriptions) > catalogue.ITEMS_PER_CALL:
                    described = yield from catalogue.upload(namespace, descriptions)
                if blob or described:
                    continue  # that may have taken long
            receipt = yield from _commit(
                uploaded.inline,
                admitted.evidence.astype("<f4").tobytes(),
                prefix=namespace.prefix,
                namespace=namespace.name,
                kind=write.kind,
                blob=blob,
                settings=stored.settings,
                meaning=stored.meaning,
                prepared_at=stored.now // 1_000_000,
                job=job,
                most=max_queue,
                once=name,
                digest=digest,
                receipt_ttl=_NAMED_RECEIPT_TTL_S if once else _RECEIPT_TTL_S,
                described=described,
                descriptions=None if described else descriptions or None,
                **_effects_on_state(admitted, stored.state()),
                **_effects_on_cache(write),
            )
            if receipt:
                break
    except GpucfError as error:
        if not isinstance(error, ServerUnreachable):
            yield from blobs.discard(namespace, blob, described)
        raise
    version, job_id, first_digest = receipt.decode().split()
    if job_id != job["id"]:
        yield from blobs.discard(namespace, blob, described)
    elif described:
        with suppress(GpucfError):  # readers find them either way
            yield from catalogue.merge(namespace)
    # Format 1's digests are shorter, and are of other bytes.
    if len(first_digest) == len(digest) and first_digest != digest:
        raise InvalidInput(f"the name {once!r} was already used for a different write")
    return Appended(int(version), job_id, admitted.report if admitted else proposal.report)


def _commit(*bulk: bytes, **options: Any) -> Operation[Any]:
    try:
        return (yield from _SCRIPT.call("append", *bulk, **options))
    except ServerUnreachable as error:
        raise ServerUnreachable(f"the write may or may not have been applied: {error}") from None


def _effects_on_state(admitted: Admitted, before: State) -> dict[str, Any]:
    settings, meaning = admitted.write.settings, admitted.write.meaning
    rereads = meaning and admitted.after(before).reading()[:2] != before.reading()[:2]
    return {
        "outdates_lists": bool(settings or rereads) or None,
        "new_settings": settings and to_json(settings.chosen()),
        "max_age_s": settings and settings.cache.max_age_s,
        "new_meaning": meaning and state.meaning_text(meaning),
        "drops_evidence": not admitted.keeps_evidence or None,
    }


def _effects_on_cache(write: Write) -> dict[str, Any]:
    rows = write.interactions
    if rows is None:
        return {"ids": write.ids}
    if write.kind == "replace" or len(rows.users) + len(rows.items) > MOST_MARKED_IDS:
        return {"voids_all": True}
    seen = _items_by_user(rows) if len(rows) <= SMALL_WRITE else None
    if write.kind == "unrate":
        seen = [""] * len(rows.users)
    return {"users": list(rows.users), "items": list(rows.items), "seen": seen}


def _items_by_user(rows: Interactions) -> list[str]:
    items = dict.fromkeys(rows.users, "")
    for user, item, _ in rows:
        items[user] += item + SEPARATOR
    return list(items.values())


def _digest(proposal: Proposal) -> str:
    changes = json.dumps(proposal.changes, default=repr, skipkeys=True)
    digest = hashlib.blake2b(changes.encode(), digest_size=9)
    for piece in proposal.write.pack():
        digest.update(piece)
    return digest.hexdigest()
