"""Reading format 1, which stored no times, no events and no meaning."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gpucf.data.interactions import Interactions
from gpucf.data.ledger import Change, Ledger
from gpucf.data.meaning import ENOUGH_TO_GUESS, Meaning, Values, all_equal
from gpucf.data.records import firsts, halves
from gpucf.data.scale import bulk_of, up_to
from gpucf.data.times import NO_TIME
from gpucf.settings import Settings
from gpucf.validation import SEPARATOR

# Its `configure` entries hold no settings, so all that they can do is refit.
_KINDS = {"increment": "record", "configure": "refit"}


def fields(header: Mapping[str, Any], body: memoryview) -> dict[str, Any]:
    """Those of a `Write`. An item table is left out, and learned again when it is needed."""
    expected = sum(header.get("ratings", ())) + sum(header.get("table", ()))
    if expected != len(body):
        raise ValueError(f"expected {expected} bytes of columns, found {len(body)}")
    # A description replaced the earlier one whole, so a missing title was removed.
    items = [(id_, title or "", tags) for id_, title, tags in header.get("items", ())]
    found: dict[str, Any] = {"ids": header.get("ids", ()), "items": items}
    if "ratings" in header:
        rows = _interactions(*_pieces(body, header["ratings"]))
        if header["kind"] == "increment":
            rows = rows.as_events()
        found["interactions"] = rows
    return found | {"kind": _KINDS.get(header["kind"], header["kind"])}


def current_query(job: Any) -> Any:
    """The argument of a query that has waited in the queue since format 1. Others stay."""
    if not isinstance(job, dict) or "kind" not in job:
        return job
    fields = dict(job)
    call, side, single = (fields.pop(key, None) for key in ("kind", "side", "single"))
    with suppress(KeyError, IndexError, TypeError, ValueError):  # then checking it says why
        if call == "recommend_for":
            fields["history"] = list(zip(fields.pop("items"), fields.pop("ratings"), strict=True))
        elif call == "predict" and single:
            fields = {"user": fields["users"][0], "item": fields["items"][0]}
        elif call == "predict":
            pairs = zip(fields["users"], fields["items"], strict=True)
            call, fields = "predict_many", {"pairs": list(pairs)}
        elif side:
            call = f"{side}_similarity" if call == "similarity" else f"similar_{side}_pairs"
        elif "ids" in fields:
            owner, ids = "item" if "item" in call else "user", fields.pop("ids")
            fields |= {owner: ids[0]} if single else {f"{owner}s": ids}
            call += "" if single else "_many"
    return fields | {"call": call}


class Reading:
    """What format 1 took the values for. It guessed anew at each refit, which this replays."""

    def __init__(self) -> None:
        self._ledger = Ledger.of(Interactions.empty())
        self.pairs = 0
        self._sets_until_guessing = 0  # after an increment, until as many values were set again
        self._refit()

    def follow(self, header: Mapping[str, Any], body: memoryview) -> None:
        """Take the next write: first the snapshot, if there is one, and then the log."""
        kind, ledger = header["kind"], self._ledger
        rows = fields(header, body).get("interactions", Interactions.empty())
        if kind == "replace":
            self._ledger = Ledger.of(rows)
            self._sets_until_guessing = header.get("counted", 0)
        elif kind == "rate":
            self._sets_until_guessing = max(self._sets_until_guessing - len(rows), 0)
        elif kind == "increment" and (self._sets_until_guessing or self._looked_like_counts):
            self._sets_until_guessing = self.pairs + len(rows)
        self._changes += len(rows)
        if kind in ("rate", "increment"):
            self._commit(ledger.writing(ledger.numbered(rows, NO_TIME), kind == "increment"))
        elif kind == "unrate":
            self._commit(ledger.removing(ledger.numbered(rows, NO_TIME).pairs))
        elif kind in ("delete_user", "delete_item"):
            before = self.pairs
            if kind == "delete_user":
                pairs = ledger.of_ids(header["ids"]).pairs
            else:
                pairs = ledger.records().pairs
                pairs = pairs[np.isin(halves(pairs)[1], ledger.items.find(header["ids"]))]
            self._commit(ledger.removing(pairs))
            self._changes += before - self.pairs
        is_due = len(self._fitted) <= 1000 or self._changes >= 0.05 * len(self._fitted)
        if kind in ("replace", "refit", "configure") or (self._changes and is_due):
            self._refit()

    def outcome(self, settings: Settings) -> tuple[Meaning, Values]:
        """The meaning to store, and the values to go on guessing from where there is none yet."""
        values, was_counted = self._fitted, self._was_counted or self._sets_until_guessing > 0
        if not len(values):
            return Meaning(), values
        if all_equal(values) and not was_counted and not settings.scale:
            return Meaning("implicit", "first values"), values[:ENOUGH_TO_GUESS]
        guessed = _nearly_all_equal(values) if settings.scale else self._looked_like_counts
        feedback = settings.feedback or ("implicit" if was_counted or guessed else "explicit")
        return Meaning(feedback, "upgrade"), values[:0]

    def _commit(self, change: Change) -> None:
        self.pairs += int(firsts(change.after.pairs).sum() - firsts(change.before.pairs).sum())
        self._ledger.commit(change)

    def _refit(self) -> None:
        records = self._ledger.records()
        self._fitted = np.sort(np.add.reduceat(records.values, firsts(records.pairs).nonzero()[0]))
        self.pairs, self._changes = len(self._fitted), 0
        self._was_counted = self._sets_until_guessing > 0
        self._looked_like_counts = not self.pairs or _looked_like_counts(self._fitted)


def _pieces(body: memoryview, sizes: list[int]) -> Iterator[memoryview]:
    for size in sizes:
        yield body[:size]
        body = body[size:]


def _interactions(*columns: memoryview) -> Interactions:
    users, items = (str(ids, "utf-8").split(SEPARATOR) if ids else [] for ids in columns[:2])
    user_codes, item_codes = (
        np.frombuffer(codes, "<u2" if len(ids) <= 1 << 16 else "<i4").astype(np.int32)
        for ids, codes in ((users, columns[2]), (items, columns[3]))
    )
    values = np.frombuffer(columns[4], "<f4").astype(np.float32)
    return Interactions(users, items, user_codes, item_codes, values)


def _nearly_all_equal(ascending: Values) -> bool:
    odd = math.ceil(len(ascending) * 0.001) if len(ascending) >= 100 else 0
    odd *= int(ascending[odd] > 0)
    return bool(ascending[odd] == ascending[-1 - odd])


def _looked_like_counts(ascending: Values) -> bool:
    """Format 1's own rule, which must stay as it is when today's guess changes."""
    (low, high), median = bulk_of(ascending), float(ascending[len(ascending) // 2])
    upper_half = len(ascending) - up_to(ascending, (low + high) / 2)
    thin_top = high >= 2 * median and upper_half < 0.1 * len(ascending)
    far_top = high > 10 * max(median, 1)
    twos, highs = (up_to(ascending, v) - ascending.searchsorted(np.float32(v)) for v in (2, high))
    mostly_once = low == median == 1 and twos > 0 and (high <= 2 or twos >= highs)
    long_tailed = (thin_top or far_top) if median > 0 else (thin_top and far_top)
    return _nearly_all_equal(ascending) or bool(low >= 0 and (mostly_once or long_tailed))
