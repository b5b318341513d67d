"""Results as JSON documents, which the API sends and the commands print."""

from datetime import datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic reads the standard one from Python 3.12 on

from gpucf import results


class Entry(TypedDict):
    id: str
    score: float
    popular: bool
    title: NotRequired[str | None]


class Ranking(TypedDict):
    entries: list[Entry]
    version: int
    computed_at: datetime
    cached: bool


def document(result: Any) -> Any:
    """A named tuple becomes an object. Times stay as they are, for the encoder."""
    if type(result) is results.Ranking:
        return _ranking(result)
    if isinstance(result, list):
        return list(map(document, result))
    if hasattr(result, "_fields"):
        return {
            name: document(getattr(result, name)) for name in results.attributes(result.__class__)
        }
    return result


def _ranking(ranking: results.Ranking) -> Ranking:
    entries: list[Entry] = [
        {"id": id_, "score": score, "popular": at >= ranking.personal}
        for at, (id_, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True))
    ]
    for entry, title in zip(entries, ranking.titles or (), strict=False):
        entry["title"] = title
    return {
        "entries": entries,
        "version": ranking.version,
        "computed_at": ranking.computed_at,
        "cached": ranking.cached,
    }
