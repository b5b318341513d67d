"""The rule of `max_per_tag`, for computed and cached lists alike."""

from collections.abc import Iterable, Sequence

from gpucf.limits import MAX_N


def reach(depth: int) -> int:
    """How much of a list to look at first. It mostly holds `depth` entries that pass."""
    return min(6 * depth + 20, MAX_N)


class Cap:
    """One walk down a list, which may go on in several stretches."""

    def __init__(self, most_per_tag: int, depth: int) -> None:
        self.room = depth
        self.full: set[str] = set()
        self._most = most_per_tag
        self._counts: dict[str, int] = {}

    def walk(self, tags_of_entries: Iterable[Sequence[str]]) -> list[int]:
        """The places of the entries that pass, until there is no room."""
        places, full, counts = [], self.full, self._counts
        for place, tags in enumerate(tags_of_entries):
            if not full.isdisjoint(tags):
                continue
            for tag in tags:
                counts[tag] = count = counts.get(tag, 0) + 1
                if count == self._most:
                    full.add(tag)
            places.append(place)
            self.room -= 1
            if not self.room:
                break
        return places
