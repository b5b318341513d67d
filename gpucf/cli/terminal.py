"""What reaches a terminal. Ids and titles are users' text, so they can never steer it."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import IO

# Control characters, line separators, changes of writing direction, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(r"(?<=://)\S*(?=@)|(?<=password=)[^&\s]*")
_NUMBER = re.compile(r"[-+]?[\d,.]+(e[-+]\d+)?|")

Report = Callable[[float, float], None]


def plain(text: str) -> str:
    """The text, with what a terminal would act on written as escapes."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(message: str) -> str:
    """For errors and logs, which may quote a URL."""
    return plain(_PASSWORD.sub("***", message))


def say(*lines: str, file: IO[str] | None = None) -> None:
    print(*map(plain, lines), sep="\n", file=file, flush=True)


def note(*lines: str) -> None:
    """For the person, not for the program that reads the output."""
    say(*lines, file=sys.stderr)


def json_text(document: object) -> str:
    return json.dumps(document, default=datetime.isoformat)


def print_json(document: object) -> None:
    print(json_text(document))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines of aligned columns, numbers to the right. Columns that are empty are left out."""
    columns = []
    for name, *cells in zip(header, *rows, strict=True):
        if any(cells):
            is_numeric = all(map(_NUMBER.fullmatch, cells))
            texts = [plain(cell) for cell in (name, *cells)]
            widths = list(map(_width, texts))
            most = max(widths)
            pads = (" " * (most - width) for width in widths)
            columns.append(
                [p + t if is_numeric else t + p for t, p in zip(texts, pads, strict=True)]
            )
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


@contextmanager
def progress(description: str, beside_output: bool = False) -> Iterator[Report]:
    """Show that work goes on, if standard error is a terminal. Yields `report(done, total)`.

    Work that prints as it goes is `beside_output`, and on a terminal is its own sign of progress.
    """
    if not sys.stderr.isatty() or (beside_output and sys.stdout.isatty()):
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        task = display.add_task(plain(description), total=None)
        yield lambda done, total: display.update(task, completed=done, total=total or None)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
