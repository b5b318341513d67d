"""The options that several commands share. A command takes a whole group as one parameter."""

import json
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.client import Client
    from gpucf.files import ReadOptions
    from gpucf.settings import Settings


def option(help: str, *names: str, panel: str | None = None, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **details)


Url = Annotated[
    str | None,
    option(
        "The Redis server; by default that of `gpucf up`.",
        envvar="GPUCF_URL",
        metavar="URL",
        panel="Service",
    ),
]
Namespace = Annotated[
    str, option("Which data set.", envvar="GPUCF_NAMESPACE", metavar="NAME", panel="Service")
]
DataDir = Annotated[
    str | None,
    option(
        "The folder of `gpucf up`; by default ~/.local/share/gpucf.",
        envvar="GPUCF_DATA_DIR",
        metavar="FOLDER",
        panel="Service",
    ),
]
AsJson = Annotated[bool, option("Print one JSON document.", "--json", panel="Output")]
OutputFile = Annotated[
    str | None,
    option(
        "Write a .csv, .parquet or .jsonl file.", "--output", "-o", metavar="FILE", panel="Output"
    ),
]


@dataclass(frozen=True)
class Server:
    url: Url = None
    data_dir: DataDir = None

    @property
    def address(self) -> str:
        """The URL to connect to. It may hold a password."""
        from gpucf.store.address import data_dir, private_url

        return self.url or private_url(data_dir(self.data_dir))


@dataclass(frozen=True)
class Service(Server):
    namespace: Namespace = "default"

    def client(self) -> "Client":
        from gpucf.client import Client

        return Client(self.address, self.namespace, timeout=None)


@dataclass(frozen=True)
class Compute:
    device: Annotated[
        str,
        option(
            "auto, cpu, cuda, cuda:N or auto:N.",
            envvar="GPUCF_DEVICE",
            metavar="NAME",
            panel="Computing",
        ),
    ] = "auto"
    backend: Annotated[
        str,
        option(
            "auto, triton, numba or torch.",
            envvar="GPUCF_BACKEND",
            metavar="NAME",
            panel="Computing",
        ),
    ] = "auto"


@dataclass(frozen=True)
class Changes:
    """Changes to the settings."""

    assignments: Annotated[
        list[str] | None,
        option(
            "A setting, such as predict.k=30; null restores its default.",
            "--set",
            metavar="KEY=VALUE",
            panel="Settings",
        ),
    ] = None
    settings_file: Annotated[
        str | None,
        option("A JSON file of settings.", "--settings", metavar="FILE", panel="Settings"),
    ] = None

    def __bool__(self) -> bool:
        return bool(self.assignments) or self.settings_file is not None

    def assigned(self) -> dict[str, Any]:
        return dict(map(_assignment, self.assignments or ()))

    def applied_to(self, current: "Settings | None" = None) -> "Settings":
        """The file and then each --set, over `current` or the defaults."""
        from gpucf.settings import Settings

        return (current or Settings()).updated(self.in_order())

    def in_order(self) -> dict[str, Any]:
        """The file's keys and then each --set, as one set of changes."""
        from gpucf.settings import combined

        return combined(self._from_file or {}, self.assigned())

    @cached_property
    def _from_file(self) -> dict[str, Any] | None:
        """Read once, since it may be a pipe."""
        from gpucf.settings import read_changes

        return None if self.settings_file is None else read_changes(self.settings_file)


_READER = "Reading ratings files"
_ITEM_READER = "Reading an items file"


@dataclass(frozen=True)
class Reader:
    columns: Annotated[
        str | None,
        option("Which column is which, as in item,user,-,rating.", metavar="LIST", panel=_READER),
    ] = None
    wide: Annotated[
        bool, option("A row per user and a column per item.", "--wide", panel=_READER)
    ] = False
    encoding: Annotated[
        str | None, option("If not UTF-8, such as cp1252.", metavar="NAME", panel=_READER)
    ] = None
    skip_bad_rows: Annotated[
        bool, option("Leave bad rows out, and count them.", "--skip-bad-rows", panel=_READER)
    ] = False
    separator: Annotated[
        str | None, option("What separates the fields.", metavar="MARK", panel=_READER)
    ] = None
    decimal: Annotated[
        str | None, option("The decimal mark: . or ,", metavar="MARK", panel=_READER)
    ] = None
    date_format: Annotated[
        str | None, option("How dates are written, as in %d/%m/%Y.", metavar="CODES", panel=_READER)
    ] = None
    header: Annotated[
        bool | None,
        option("Whether the first row names the columns.", "--header/--no-header", panel=_READER),
    ] = None
    skip_zeros: Annotated[
        bool, option("Leave out rows whose value is 0.", "--skip-zeros", panel=_READER)
    ] = False

    def options(self) -> "ReadOptions":
        from gpucf.files.read_options import Flags

        return Flags(**{field.name: getattr(self, field.name) for field in fields(Reader)})


@dataclass(frozen=True)
class ReaderWithItems(Reader):
    """For the commands that also take an items file."""

    item_columns: Annotated[
        str | None, option("As in item,title,-,tags.", metavar="LIST", panel=_ITEM_READER)
    ] = None
    item_separator: Annotated[
        str | None, option("What separates the fields.", metavar="MARK", panel=_ITEM_READER)
    ] = None
    item_encoding: Annotated[
        str | None, option("If not that of the ratings.", metavar="NAME", panel=_ITEM_READER)
    ] = None
    item_header: Annotated[
        bool | None,
        option(
            "Whether the first row names the columns.",
            "--item-header/--no-item-header",
            panel=_ITEM_READER,
        ),
    ] = None

    def item_options(self, beside_ratings: bool) -> "ReadOptions":
        """Beside a ratings file, the plain flags that describe a layout are meant for that file."""
        from gpucf.files.read_options import Flags

        shared = Reader(encoding=self.encoding, skip_bad_rows=self.skip_bad_rows)
        options = asdict((shared if beside_ratings else self).options())
        own = {key[5:]: value for key, value in asdict(self).items() if key[:5] == "item_"}
        given = {key: value for key, value in own.items() if value is not None}
        options.update(given, prefixed=tuple(own if beside_ratings else given))
        return Flags(**options)


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InvalidInput(f"--set takes KEY=VALUE, such as predict.k=30, not {text!r}")
    try:
        return key, json.loads(f"[{value}]" if "," in value and value[0] not in "[{" else value)
    except (ValueError, RecursionError):
        return key, value
