"""Show the answer to `overview`."""

from collections.abc import Iterator
from typing import Any

from gpucf.calls.documents import document
from gpucf.calls.overview import Overview, Summary
from gpucf.cli.output import Output
from gpucf.cli.terminal import print_json, say, table

_COLUMNS = {"start": "string", "event": "string", "interactions": "int64"}


def show_summary(_: Overview, found: Summary, __: Any, output: Output) -> None:
    """A table holds only the interactions over time."""
    if output.is_table:
        starts, series = found.activity.starts, found.activity.series
        rows = [(at, s.event, n) for s in series for at, n in zip(starts, s.counts, strict=True)]
        output.rows(_COLUMNS, [rows])
    elif output.as_json:
        print_json(document(found))
    else:
        say(*[line for lines in _paragraphs(found) if lines for line in ("", *lines)][1:])


def _paragraphs(found: Summary) -> Iterator[list[str]]:
    step, starts, series, untimed, earlier, later = found.activity
    names = [each.event or "values" for each in series]
    kinds = [[name, f"{s.total:,}", f"{s.worth:g}"] for name, s in zip(names, series, strict=True)]
    yield table(["kind", "interactions", "worth"], kinds) or ["no interactions"]
    if found.scale:
        low, high = found.scale
        yield [f"ratings run from {low:g} to {high:g}, and those above {found.neutral:g} are likes"]
    periods = [[start, *(f"{s.counts[at]:,}" for s in series)] for at, start in enumerate(starts)]
    others = {"earlier": earlier, "later": later, "with no time": untimed}
    yield table([f"{step} from", *names], periods) + [
        f"{words}: {count:,}" for words, count in others.items() if count
    ]
    yield table(["user", "items"], [[name, f"{items:,}"] for name, items in found.users])
    yield table(["tag", "items"], [[name, f"{items:,}"] for name, items in found.tags])
