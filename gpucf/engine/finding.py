"""Find items by words of their titles and ids."""

import heapq
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gpucf.engine.matrix import Matrix
from gpucf.results import Item

# Apostrophes, accents once they stand apart, Hebrew and Arabic vowel points, and emoji selectors.
_LEFT_OUT = re.compile("['\u2019\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u065f\ufe0e\ufe0f]")
_NO_LETTER = re.compile(r"[^\w ]|_")
_WORDS_SCANNED_FOR = 2  # in all texts; the others only in those that hold these


def plain_words(text: str) -> str:
    """In lower case, without accents or punctuation, and with one space between them."""
    bare = _LEFT_OUT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(unicodedata.normalize("NFC", _NO_LETTER.sub(_mark_or_space, bare)).split())


def _mark_or_space(sign: re.Match[str]) -> str:
    """Hindi, Thai and Japanese spell with marks, which `re` does not take for parts of words."""
    return sign[0] if unicodedata.category(sign[0]) in ("Mn", "Mc") else " "


class _Book:
    """All texts in one string, since scanning them where they lie scattered in memory is slow."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._ids, self._whole = list(texts), "".join(texts.values())
        self._ends = np.fromiter(map(len, texts.values()), np.int64).cumsum()

    def holding(self, words: Sequence[str]) -> list[str]:
        """Texts begin and end with a space, so no word is found across two."""
        rows = np.arange(len(self._ids))
        for word in words:
            before = np.fromiter(map(len, self._whole.split(word)), np.int64)[:-1]
            has_it = np.zeros(len(self._ids), bool)
            has_it[self._ends.searchsorted((before + len(word)).cumsum())] = True
            rows = rows[has_it[rows]]
        return [self._ids[row] for row in rows.tolist()]


def _holding(parts: Sequence[str], pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The (id, text) pairs whose text holds all the parts."""
    for part in parts:
        pairs = [pair for pair in pairs if part in pair[1]]
    return pairs


class Finder:
    """Reads a title when it is first searched, and again after `forget`."""

    def __init__(self, described: Mapping[str, Item]) -> None:
        self._described = described
        self._texts: dict[str, str] = {}  # per id: " title | id "
        self._unread: set[str] | None = None  # None until the first search
        self._names: list[str] = []
        self._names_read = 0
        self._book: _Book | None = None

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
        words = sorted(set(phrase.split()), key=len, reverse=True)  # the longest match fewest
        self._book = self._book or _Book(self._texts)
        likely = self._book.holding(words[:_WORDS_SCANNED_FOR])
        anywhere = _holding(words, [(id_, self._texts[id_]) for id_ in likely])
        whole, start, as_id = f" {phrase} |", f" {phrase}", f"| {phrase} "
        in_order = _holding([start], anywhere)
        yield [id_ for id_, own in in_order if own.startswith(whole) or own.endswith(as_id)]
        yield [id_ for id_, own in in_order if own.startswith(start)]
        yield [id_ for id_, _ in _holding([f" {word}" for word in words], anywhere)]
        yield [id_ for id_, _ in anywhere]

    def _catch_up(self, names: list[str]) -> None:
        """`names` only grows, until a refit numbers the ids anew."""
        unread = set(self._described) if self._unread is None else self._unread
        if names is not self._names:
            self._names, self._names_read = names, 0
        unread.update(id_ for id_ in names[self._names_read :] if id_ not in self._texts)
        for id_ in unread:
            self._book = None
            title = self._described[id_].title if id_ in self._described else None
            self._texts[id_] = f" {plain_words(title or '')} | {plain_words(id_)} "
        self._unread, self._names_read = set(), len(names)
