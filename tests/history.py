"""The documented rules for interactions, a row at a time, sharing no code with the product."""

from collections import Counter, defaultdict
from typing import NamedTuple

USUAL_WORTHS = {"dislike": -3, "return": -1}


class Row(NamedTuple):
    value: float
    time: float | None  # seconds
    event: str | None


def _united(own, moved):
    def set_at(rows):
        return max((row.time or 0 for row in rows if row.event is None), default=-1)

    winner, other = (own, moved) if set_at(own) > set_at(moved) else (moved, own)
    return [*winner, *(row for row in other if row.event and (row.time or 0) >= set_at(winner))]


class History:
    """Follows the writes of a data set. Live events are kept apart, where gpucf may merge them."""

    def __init__(self):
        self.pairs = defaultdict(list)
        self.worths = {}

    def rate(self, user, item, value, time=None, now=None):
        """Returns whether it took effect."""
        rows = self.pairs[user, item]
        if time is None:
            rows[:] = [Row(value, now, None)]
            return True
        if any(row.event is None and (row.time or 0) > time for row in rows):
            return False
        later = [row for row in rows if row.event and (row.time or 0) > time]
        rows[:] = [Row(value, time, None), *later]
        return True

    def record(self, user, item, event, amount, time=None, now=None):
        if time is None or not self._covered(user, item, time):
            self.pairs[user, item].append(Row(amount, time or now, event))

    def load(self, rows):
        """(user, item, value, time, event) rows."""
        freshly_set = {row[:2] for row in rows if row[4] is None and self.rate(*row[:4])}
        stored = Counter((*pair, *row) for pair, held in self.pairs.items() for row in held)
        for user, item, value, time, event in (row for row in rows if row[4] is not None):
            if stored[user, item, value, time, event]:
                stored[user, item, value, time, event] -= 1
            elif (user, item) in freshly_set or not self._covered(user, item, time):
                self.pairs[user, item].append(Row(value, time, event))

    def merge_users(self, source, into):
        for user, item in list(self.pairs) if source != into else ():
            if user == source:
                self.pairs[into, item] = _united(
                    self.pairs[into, item], self.pairs.pop((user, item))
                )

    def remove(self, is_gone):
        for pair in [pair for pair in self.pairs if is_gone(*pair)]:
            del self.pairs[pair]

    def expire(self, cutoff):
        for rows in self.pairs.values():
            rows[:] = [row for row in rows if not (row.event and row.time and row.time < cutoff)]

    def rows(self):
        return [(*pair, *row) for pair, rows in self.pairs.items() for row in rows]

    def values(self):
        return {pair: sum(self._terms(rows).values()) for pair, rows in self.pairs.items() if rows}

    def likings(self):
        found = {}
        for pair, total in self.values().items():
            terms = self._terms(self.pairs[pair])
            strongest_for = max((abs(self._worth(e)) for e in terms if terms[e] > 0), default=0)
            against = max((abs(self._worth(e)) for e in terms if terms[e] < 0), default=0)
            is_dislike = total < 0 or against > strongest_for
            found[pair] = -against if is_dislike else strongest_for * (total > 0)
        return found

    def _covered(self, user, item, time):
        held = self.pairs[user, item]
        return time is not None and any(r.event is None and time < (r.time or 0) for r in held)

    def _worth(self, event):
        return self.worths.get(event, USUAL_WORTHS.get(event, 1))

    def _terms(self, rows):
        terms = Counter()
        for value, _, event in rows:
            worth = self._worth(event)
            terms[event] += worth * (abs(value) if worth < 0 else value)
        return terms
