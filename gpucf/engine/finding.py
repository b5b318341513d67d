"""Find items by words of their titles and ids."""

import heapq
import re
import unicodedata
from collections.abc import Iterator, Mapping

from gpucf.engine.matrix import Matrix
from gpucf.results import Item

# Apostrophes, accents once they stand apart, Hebrew and Arabic vowel points, and emoji selectors.
_LEFT_OUT = re.compile("['\u2019\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u065f\ufe0e\ufe0f]")
_NO_LETTER = re.compile(r"[^\w ]|_")


def plain_words(text: str) -> str:
    """In lower case, without accents or punctuation, and with one space between them."""
    bare = _LEFT_OUT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(unicodedata.normalize("NFC", _NO_LETTER.sub(_mark_or_space, bare)).split())


def _mark_or_space(sign: re.Match[str]) -> str:
    """Hindi, Thai and Japanese spell with marks, which `re` does not take for parts of words."""
    return sign[0] if unicodedata.category(sign[0]) in ("Mn", "Mc") else " "


class Finder:
    """Reads a title when it is first searched, and again after `forget`."""

    def __init__(self, described: Mapping[str, Item]) -> None:
        self._described = described
        self._texts: dict[str, str] = {}  # per id: " title | id "
        self._unread: set[str] | None = None  # None until the first search
        self._names: list[str] = []
        self._names_read = 0

    def forget(self, id_: str) -> None:
        if self._unread is not None:
            self._unread.add(id_)

    def find(self, matrix: Matrix, text: str, n: int) -> list[str]:
        """The closest kind of match first, and within one kind the most rated."""
        self._catch_up(matrix.ids["item"].names)
        found: dict[str, None] = {}
        for tier in self._tiers(text):
            counts = matrix.counts("item", matrix.ids["item"].find(tier)).tolist()
            known = (
                (-c, i) for c, i in zip(counts, tier, strict=True) if c or i in self._described
            )
            found |= dict.fromkeys(id_ for _, id_ in heapq.nsmallest(n, known))
            if len(found) >= n:
                break
        return list(found)[:n]

    def _tiers(self, text: str) -> Iterator[list[str]]:
        """Ever looser matches, each of which may hold the earlier ones."""
        yield [text.strip()]
        if not (phrase := plain_words(text)):
            yield [] if text.strip() else list(self._texts)
            return
        words, texts = sorted(set(phrase.split()), key=len, reverse=True), self._texts
        anywhere = [id_ for id_, own in texts.items() if words[0] in own]
        for word in words[1:]:
            anywhere = [id_ for id_ in anywhere if word in texts[id_]]
        whole, start, as_id = f" {phrase} |", f" {phrase}", f"| {phrase} "
        yield [i for i in anywhere if texts[i].startswith(whole) or texts[i].endswith(as_id)]
        yield [id_ for id_ in anywhere if texts[id_].startswith(start)]
        yield [id_ for id_ in anywhere if all(f" {word}" in texts[id_] for word in words)]
        yield anywhere

    def _catch_up(self, names: list[str]) -> None:
        """`names` only grows, until a refit numbers the ids anew."""
        unread = set(self._described) if self._unread is None else self._unread
        if names is not self._names:
            self._names, self._names_read = names, 0
        unread.update(id_ for id_ in names[self._names_read :] if id_ not in self._texts)
        for id_ in unread:
            title = self._described[id_].title if id_ in self._described else None
            self._texts[id_] = f" {plain_words(title or '')} | {plain_words(id_)} "
        self._unread, self._names_read = set(), len(names)
