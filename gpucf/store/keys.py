"""Namespaces. Users' ids are only ever fields and members, never part of a key."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, unquote

from gpucf.errors import InvalidInput
from gpucf.limits import MAX_NAMESPACE_LENGTH
from gpucf.validation import as_id

_ROOT = "gpucf:ns:"


@dataclass(frozen=True)
class Namespace:
    name: str

    @classmethod
    def of(cls, name: object) -> "Namespace":
        text = as_id(name, "namespace")
        if len(text) > MAX_NAMESPACE_LENGTH:
            raise InvalidInput(f"namespace is longer than {MAX_NAMESPACE_LENGTH} characters")
        return cls(text)

    @classmethod
    def of_prefix(cls, prefix: str) -> "Namespace":
        return cls(unquote(prefix.removeprefix(_ROOT).removesuffix(":")))

    @cached_property
    def prefix(self) -> str:
        # Quoting leaves no colon in the name, so no prefix starts another.
        return f"{_ROOT}{quote(self.name, safe='')}:"

    def key(self, name: str) -> str:
        return self.prefix + name
