"""Results as aligned text, as one JSON document or as a file, each a batch at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from gpucf.cli.options import AsJson, OutputFile, option
from gpucf.cli.terminal import json_text, note, print_json, say, table
from gpucf.errors import InvalidInput
from gpucf.limits import MAX_BATCH
from gpucf.notebook import cell_text

if TYPE_CHECKING:
    import pyarrow as pa

    from gpucf.results import Item

Columns = Mapping[str, str | None]  # each name with its Arrow type, unless its values say
Row = Sequence[Any]
Describe = Callable[[Sequence[str]], list["Item"]]

FileFormat = Annotated[
    Literal["csv", "parquet", "jsonl"] | None,
    option("Where the file's suffix does not tell.", "--format", panel="Output"),
]


@dataclass(frozen=True)
class Output:
    as_json: AsJson = False
    file: OutputFile = None
    file_format: FileFormat = None

    def __post_init__(self) -> None:
        if self.as_json and self.is_table and self.file in (None, "-"):
            raise InvalidInput("--json and a table cannot both go to standard output")

    @property
    def is_table(self) -> bool:
        return self.file is not None or self.file_format is not None

    def rows(self, columns: Columns, batches: Iterable[Sequence[Row]]) -> None:
        if self.is_table:
            self.write(arrow_table(columns, batch) for batch in batches)
        elif self.as_json:
            print_array(dict(zip(columns, row, strict=True)) for rows in batches for row in rows)
        else:
            for batch in filter(None, batches):
                say(*text_table(list(columns), batch))

    def write(self, tables: Iterable["pa.Table"]) -> None:
        from gpucf.files import write_table
        from gpucf.files.report import counted

        destination = "-" if self.file is None else self.file
        rows = write_table(tables, destination, self.file_format)
        if self.as_json:
            print_json({"output": destination, "rows": rows})
        elif destination != "-":
            note(f"wrote {counted(rows, 'row')} to {destination}")


def print_array(elements: Iterable[object]) -> None:
    """Nothing is printed before the first element, so an early error leaves no half document."""
    opening = "["
    for element in elements:
        print(opening, json_text(element), sep="", end="")
        opening = ",\n "
    print("[]" if opening == "[" else "]")


def text_table(header: Sequence[str], rows: Sequence[Row]) -> list[str]:
    return table(header, [list(map(cell_text, row)) for row in rows])


def arrow_table(columns: Columns, rows: Sequence[Row]) -> "pa.Table":
    import pyarrow as pa

    arrays = [pa.array([row[at] for row in rows], kind) for at, kind in enumerate(columns.values())]
    return pa.table(arrays, list(columns))


def titles_of(describe: Describe, items: Iterable[str]) -> dict[str, str]:
    ids = list(set(items))
    batches = (describe(ids[at : at + MAX_BATCH]) for at in range(0, len(ids), MAX_BATCH))
    return {item.id: item.title for batch in batches for item in batch if item.title}
