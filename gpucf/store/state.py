"""A namespace's settings and meaning, as Redis holds them."""

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpucf.admission import State
from gpucf.data.meaning import Meaning
from gpucf.settings import Settings
from gpucf.store import server_info
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send, to_json

_SCRIPT = Script("room", "log")


class Stored(NamedTuple):
    """A write commits only if the two texts are still the same."""

    settings: str
    meaning: str
    evidence: bytes
    now: int  # by the server's clock
    format: int
    receipt: bytes | None

    def state(self) -> State:
        return parse(self.settings, self.meaning, self.evidence)


class Sizes(NamedTuple):
    """Of a data set, as a worker last saw it. Ids that have lost their ratings may still count."""

    pairs: int
    users: int
    items: int


def sizes(namespace: Namespace) -> Operation[Sizes]:
    found = yield from send("HMGET", namespace.key("meta"), *Sizes._fields)
    return Sizes(*(int(count or 0) for count in found))


def read(namespace: Namespace, write_name: str | None = None) -> Operation[Stored]:
    """With the receipt of the named write, if it has one. Refuses a server that may evict data."""
    asking = _SCRIPT.command("state", prefix=namespace.prefix, once=write_name)
    info, reply = yield [server_info.MEMORY_INFO, asking]
    server_info.refuse_eviction(info)
    settings, meaning, evidence, now, format_, receipt = reply
    return Stored(settings.decode(), meaning.decode(), evidence, int(now), int(format_), receipt)


def settings(namespace: Namespace) -> Operation[Settings]:
    return parse_settings((yield from read(namespace)).settings)


def parse(settings: str, meaning: str, evidence: bytes = b"") -> State:
    return State(parse_settings(settings), parse_meaning(meaning), np.frombuffer(evidence, "<f4"))


@lru_cache(maxsize=256)
def parse_settings(stored: str | bytes) -> Settings:
    return Settings.of(**json.loads(stored))


@lru_cache(maxsize=64)
def parse_meaning(stored: str | bytes) -> Meaning:
    return Meaning(**json.loads(stored))


def meaning_text(meaning: Meaning) -> str:
    return to_json(meaning._asdict())
