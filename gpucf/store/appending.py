"""Append a write to a namespace's log, with all that readers must see at the same moment."""

import hashlib
import json
import secrets
import time
from contextlib import suppress
from typing import Any, NamedTuple

from gpucf.admission import Admitted, Proposal, admit
from gpucf.data.interactions import Interactions
from gpucf.data.times import SECOND
from gpucf.errors import GpucfError, InvalidInput, ServerUnreachable
from gpucf.store import blobs, descriptions, state, upgrade, upkeep
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, to_json
from gpucf.store.state import Stored
from gpucf.store.submitting import new_job_of_writes
from gpucf.validation import SEPARATOR
from gpucf.writes import Write

SMALL_WRITE = 1000  # ratings; up to here, the users' cached lists stay usable and are refreshed
MOST_MARKED_IDS = 200_000  # marking more would block Redis for long, so all lists are voided
# A write is not repeated once its receipt has expired. That is kept for a few times `retry`.
_SHORTEST_RECEIPT_TTL_S, _LONGEST_RECEIPT_TTL_S = 60, 600
_NAMED_RECEIPT_TTL_S = 86_400
_REMEMBERED_S = 0.2

_SCRIPT = Script("room", "jobs", "marks", "log", "schedules", "describing", "appending")


class Appended(NamedTuple):
    version: int
    job_id: str
    report: tuple[str, ...] = ()


class Appender:
    """Remembers what the last write was judged by, which mostly saves the next a round trip.

    Redis refuses a write that was judged by settings or a meaning that no longer hold.
    """

    def __init__(self, namespace: Namespace, max_queue: int, retry_s: float) -> None:
        self._namespace = namespace
        self._max_queue = max_queue
        self._receipt_ttl_s = int(
            min(max(4 * retry_s, _SHORTEST_RECEIPT_TTL_S), _LONGEST_RECEIPT_TTL_S)
        )
        self._remembered: tuple[Stored, float] | None = None  # with when it was read

    def append(
        self, proposal: Proposal, once: str | None = None, restore: dict[str, Any] | None = None
    ) -> Operation[Appended]:
        """Of the writes that share the name `once`, only the first applies.

        `restore` holds what appending.lua needs for one, besides the write.
        """
        write_id = secrets.token_urlsafe(12)
        signature = [_digest(proposal), write_id] if once else []
        identity: dict[str, Any] = {
            "id": write_id,
            "job": new_job_of_writes(self._namespace),
            "once": hashlib.sha256(once.encode()).hexdigest() if once else write_id,
            "signature": " ".join(signature),
            "receipt_ttl": _NAMED_RECEIPT_TTL_S if once else self._receipt_ttl_s,
            **(restore or {}),
        }
        uploads = _Uploads(self._namespace, descriptions.of_write(proposal.write))
        try:
            receipt, report = yield from self._until_committed(proposal, uploads, identity)
        except GpucfError as error:
            if not isinstance(error, ServerUnreachable):
                yield from uploads.discard()
            raise
        version, job_id, *signed = receipt.decode().split()
        if signed != signature:  # an earlier write had this name
            yield from uploads.discard()
        elif uploads.described:
            with suppress(GpucfError):  # readers find them either way
                yield from descriptions.merge(self._namespace)
        # Format 1's digests are shorter, and are of other bytes.
        if once and len(signed[0]) == len(signature[0]) and signed[0] != signature[0]:
            raise InvalidInput(f"the name {once!r} was already used for a different write")
        return Appended(int(version), job_id, report)

    def _until_committed(
        self, proposal: Proposal, uploads: "_Uploads", identity: dict[str, Any]
    ) -> Operation[tuple[bytes, tuple[str, ...]]]:
        """The receipt and the report."""
        stored, read_at, admitted = self._judged_from_memory(proposal)
        while True:
            if stored is None:
                stored, read_at = (yield from self._read(identity["once"])), time.monotonic()
                if stored.receipt:  # a repeat is not judged again
                    return stored.receipt, proposal.report
                admitted = admit(proposal, stored.state(), stored.now)
            assert admitted is not None
            if (yield from uploads.send(admitted.write)):
                stored = None  # that may have taken long
                continue
            receipt = yield from _commit(
                uploads.inline,
                admitted.evidence.astype("<f4").tobytes(),
                prefix=self._namespace.prefix,
                namespace=self._namespace.name,
                kind=admitted.write.kind,
                settings=stored.settings,
                meaning=stored.meaning,
                prepared_at=stored.now // SECOND,
                most=self._max_queue,
                **identity,
                **uploads.options(),
                **_effects_on_state(admitted, stored),
                **_effects_on_cache(admitted.write),
            )
            if receipt:
                self._remember(stored, read_at, admitted)
                return receipt, admitted.report
            stored = None

    def _judged_from_memory(
        self, proposal: Proposal
    ) -> tuple[Stored | None, float, Admitted | None]:
        remembered, self._remembered = self._remembered, None
        if remembered and time.monotonic() - remembered[1] < _REMEMBERED_S:
            stored, read_at = remembered
            with suppress(InvalidInput):  # only what Redis says now may refuse a write
                return stored, read_at, admit(proposal, stored.state(), stored.now)
        return None, 0.0, None

    def _remember(self, stored: Stored, read_at: float, admitted: Admitted) -> None:
        """Not while the meaning is unsettled, since it then follows everyone's values."""
        before = stored.state()
        after = admitted.after(before)
        if after.meaning.is_settled and not (admitted.write.settings or admitted.write.meaning):
            self._remembered = stored._replace(evidence=after.evidence.tobytes()), read_at

    def _read(self, write_name: str) -> Operation[Stored]:
        while (stored := (yield from state.read(self._namespace, write_name))).format == 1:
            yield from upgrade.from_format_1(self._namespace)
        return stored


class _Uploads:
    """The parts of a write that are too large for the command that commits it."""

    def __init__(self, namespace: Namespace, by_item: dict[str, str]) -> None:
        self._namespace = namespace
        self._descriptions = by_item
        self._rows: int | None = None
        self.inline = b""
        self.blob: blobs.Upload | None = None
        self.described: blobs.Upload | None = None
        self._hidden: tuple[str, ...] = ()
        self._all_hidden: blobs.Upload | None = None

    def send(self, write: Write) -> Operation[bool]:
        """Get ready to commit. Returns whether anything was uploaded."""
        if self.described:  # an earlier batch may be in the way
            yield from descriptions.merge(self._namespace)
        rows = len(write.interactions or ())
        if rows == self._rows:
            return False
        yield from self.discard()  # a change of `retention` has changed which rows are kept
        self._rows = rows
        self.inline, self.blob = yield from blobs.upload(
            self._namespace, write, write.kind == "replace"
        )
        if len(self._descriptions) > descriptions.ITEMS_PER_CALL:
            self.described = yield from descriptions.upload(self._namespace, self._descriptions)
        if not write.restores:
            self._hidden = write.hidden
        elif write.hidden:
            self._all_hidden = yield from blobs.upload_set(self._namespace, write.hidden)
        return bool(self.blob or self.described)

    def options(self) -> dict[str, Any]:
        inline = None if self.described else self._descriptions or None
        uploads = {"blob": self.blob, "described": self.described, "all_hidden": self._all_hidden}
        return uploads | {"descriptions": inline, "hidden": self._hidden or None}

    def discard(self) -> Operation[None]:
        return blobs.discard(self._namespace, self.blob, self.described, self._all_hidden)


def _commit(*bulk: bytes, **options: Any) -> Operation[Any]:
    try:
        return (yield from _SCRIPT.call("append", *bulk, **options))
    except ServerUnreachable as error:
        raise ServerUnreachable(f"the write may or may not have been applied: {error}") from None


def _effects_on_state(admitted: Admitted, stored: Stored) -> dict[str, Any]:
    settings, meaning, before = admitted.write.settings, admitted.write.meaning, stored.state()
    old, new = before.reading(), admitted.after(before).reading() if meaning else before.reading()
    rereads = (old.feedback, old.is_guess) != (new.feedback, new.is_guess)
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
        return {"ids": write.ids, "erase_within_s": upkeep.ERASE_WITHIN_S}
    if write.kind == "replace" or len(rows.users) + len(rows.items) > MOST_MARKED_IDS:
        return {"voids_all": True, "rows": len(rows)}
    seen = _items_by_user(rows) if len(rows) <= SMALL_WRITE else None
    if write.kind == "unrate":
        seen = [""] * len(rows.users)
    return {"users": list(rows.users), "items": list(rows.items), "seen": seen, "rows": len(rows)}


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
