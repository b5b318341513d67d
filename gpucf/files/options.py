"""What a caller can say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gpucf.errors import InvalidInput

Format = Literal["csv", "parquet", "jsonl"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """What is left unset follows from the file, except the encoding, which is UTF-8.

    `columns` lists roles in the file's order ("item,user,-,rating"), or header names in the
    roles' order ("who,what,stars"), or pairs ("user=who,item=3").
    """

    columns: str | Sequence[str] | None = None
    wide: bool = False
    encoding: str | None = None
    skip_bad_rows: bool = False
    separator: str | None = None
    decimal: str | None = None
    keep_duplicates: bool = False  # for amounts that add up

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InvalidInput(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.wide and self.columns:
            raise InvalidInput("--columns does not apply to a --wide table")
        if self.separator is not None:
            mark = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if mark != "::" and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
                raise InvalidInput(
                    f"--separator must be one ASCII character, '::', tab or space, not {mark!r}"
                )
            object.__setattr__(self, "separator", mark)

    @property
    def column_list(self) -> list[str]:
        entries = self.columns or ()
        listed = entries.split(",") if isinstance(entries, str) else entries
        return [str(entry).strip() for entry in listed]
