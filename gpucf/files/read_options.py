"""What a caller can say about a file, and how to ask the caller to say it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gpucf.errors import InvalidInput

Format = Literal["csv", "parquet", "jsonl"]

# The date formats of numbers that count days from 1900, and seconds or less from 1970.
DAY_NUMBERS, UNIX = "spreadsheet", "unix"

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
    keep_duplicates: bool = False  # for amounts that add up: no row is merged or left out
    date_format: str | None = None  # codes such as "%d/%m/%Y", or "spreadsheet" or "unix"
    header: bool | None = None  # whether separated text starts with the columns' names
    skip_zeros: bool = False  # for files in which 0 stands for "not rated"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InvalidInput(f"{self.name('decimal')} must be '.' or ',', not {self.decimal!r}")
        if self.wide and self.columns:
            raise InvalidInput(f"{self.name('columns')} does not go with {self.spell('wide')}")
        if self.wide and self.header is False:
            raise InvalidInput(f"{self.spell('wide')} needs a header, which holds the item ids")
        if self.date_format not in (None, DAY_NUMBERS, UNIX) and "%" not in str(self.date_format):
            raise InvalidInput(
                f"{self.name('date_format')} takes codes such as %d/%m/%Y, not {self.date_format!r}"
            )
        if self.separator is not None:
            mark = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if mark != "::" and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
                raise InvalidInput(
                    f"{self.name('separator')} must be one ASCII character, '::', tab or space, "
                    f"not {mark!r}"
                )
            object.__setattr__(self, "separator", mark)

    @property
    def column_list(self) -> list[str]:
        entries = self.columns or ()
        listed = entries.split(",") if isinstance(entries, str) else entries
        return [str(entry).strip() for entry in listed]

    def name(self, option: str) -> str:
        """The option as this caller knows it."""
        return f"ReadOptions({option}=...)"

    def spell(self, option: str, value: str | bool = True) -> str:
        """What this caller would write to give the option that value."""
        return f"ReadOptions({option}={value!r})"

    def spell_setting(self, key: str, value: str) -> str:
        return f"the setting {key}={value!r}"


@dataclass(frozen=True)
class Flags(ReadOptions):
    """Options from the command line, where advice has to name flags."""

    prefixed: tuple[str, ...] = ()  # the options whose flags start with --item-

    def name(self, option: str) -> str:
        return "--" + "item-" * (option in self.prefixed) + option.replace("_", "-")

    def spell(self, option: str, value: str | bool = True) -> str:
        flag = self.name(option)
        if isinstance(value, bool):
            return flag if value else f"--no-{flag[2:]}"
        return f"{flag} {shlex.quote(value)}"

    def spell_setting(self, key: str, value: str) -> str:
        return f"--set {key}={value}"
