"""Redis logic without I/O, so that the sync client, the async one and the worker all share it.

An operation is a generator. It yields commands, which a link sends in one round trip, and gets
their replies back. A link may send the same commands again after a lost connection. Where it
gives up, or Redis refuses, the error is raised inside the operation.
"""

import hashlib
import json
from collections.abc import Generator, Iterator, Sequence
from importlib.resources import files
from typing import Any, ClassVar, TypeVar

from gpucf.formats import FORMAT_VERSION

T = TypeVar("T")
Command = tuple[Any, ...]
Operation = Generator[list[Command], list[Any], T]

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


class MayFail(tuple[Any, ...]):
    """A command whose refusal comes back as its reply, and is not raised."""


def send(*command: Any) -> Operation[Any]:
    return (yield [command])[0]


def chunks(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (values[at : at + size] for at in range(0, len(values), size))


class Script:
    """The `api` functions of some files in lua/. Options that are None are left out."""

    sources: ClassVar[dict[str, str]] = {}

    def __init__(self, *names: str) -> None:
        folder = files(__package__) / "lua"
        parts = [(folder / f"{name}.lua").read_text("utf-8") for name in ("common", *names)]
        source = "\n".join(
            [f"local FORMAT_VERSION = {FORMAT_VERSION}", *parts, "return api[ARGV[1]]()"]
        )
        self._sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
        self.sources[self._sha] = source

    def command(self, function: str, *bulk: Any, **options: Any) -> Command:
        given = {name: value for name, value in options.items() if value is not None}
        return ("EVALSHA", self._sha, 0, function, to_json(given), *bulk)

    def call(self, function: str, *bulk: Any, **options: Any) -> Operation[Any]:
        return (yield [self.command(function, *bulk, **options)])[0]

    def call_per_page(self, function: str, **options: Any) -> Operation[None]:
        """For a function that takes a cursor of a scan and returns the next."""
        cursor = None
        while cursor != "0":
            cursor = (yield from self.call(function, cursor=cursor or "0", **options)).decode()
