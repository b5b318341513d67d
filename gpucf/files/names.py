"""The usual names of columns, and what their cells look like."""

import re
from collections.abc import Callable, Mapping, Sequence


def _with_ids(nouns: str, others: str) -> list[str]:
    """Ids come before names, so that `movieId` is preferred to `movie` and `title`."""
    stems = nouns.split()
    ids = [
        name
        for stem in stems
        for name in (stem + "id", "id" + stem, stem + "idx", stem + "no", stem + "code")
    ]
    return [*ids, *others.split(), *stems, *(stem + "name" for stem in stems)]


_USER = _with_ids(
    "user customer member visitor reviewer rater reader viewer listener shopper buyer client "
    "person player account profile cust",
    "uid users",
)
_ITEM = _with_ids(
    "item movie product book film track song artist album article game anime recipe business "
    "video content show venue place joke beer course post",
    "iid items isbn asin parentasin sku stockcode",
)
_RATING = (
    "rating ratings score stars star overall rate vote grade weight value playcount plays count "
    "clicks views quantity qty preference liked prediction"
)
_TIMESTAMP = (
    "timestamp ts datetime unixtime unixreviewtime ratedat updatedat createdat eventtime date time"
)

# For each role, its names from the most to the least telling.
Vocabulary = Mapping[str, Sequence[str]]

RATING_ROLES: Vocabulary = {
    "user": _USER,
    "item": [*_ITEM, "title", "movietitle", "booktitle"],
    "rating": _RATING.split(),
    "timestamp": _TIMESTAMP.split(),
}
ITEM_ROLES: Vocabulary = {
    "item": [*_ITEM[:5], "id", *_ITEM[5:]],
    "title": ["title", "name", "label"],
    "tags": ["tags", "genres", "categories", "tag", "genre", "category", "keywords"],
}
# Compound names count by their ending: Book-Rating, listen_count, review_date.
_ENDINGS: Vocabulary = {
    "rating": ["rating", "score", "stars", "count"],
    "timestamp": ["timestamp", "datetime", "date"],
    "title": ["title", "name"],
}
_KNOWN = {name for roles in (RATING_ROLES, ITEM_ROLES) for role in roles for name in roles[role]}

# The ways to leave a cell empty, in lower case.
BLANKS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none")

_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d")
# Seconds since 1970 or finer, or a day as 20240131. No rating or play count is always so large.
_EPOCH = re.compile(r"[1-9]\d{8,}(\.\d*)?|(19|20)\d\d[01]\d[0-3]\d|\d\.\d+e\+?(0?[89]|1\d)", re.I)


def normalised(name: str) -> str:
    """`User-ID`, `userId` and `user_id:token` are one name."""
    return "".join(filter(str.isalnum, re.sub(r"(?<=\w)(:\w+| *\(.*\))$", "", name[:200]).lower()))


def is_known(name: str) -> bool:
    return normalised(name) in _KNOWN


def named_roles(header: Sequence[str], roles: Vocabulary) -> dict[str, list[int]]:
    """For each role, the columns with its most telling name. More than one is a tie."""
    names = [normalised(name) for name in header]
    present = set(names)
    found: dict[str, list[int]] = {}
    for role, usual in roles.items():
        if best := next((name for name in usual if name in present), None):
            found[role] = [at for at, name in enumerate(names) if name == best]
    taken = {at for columns in found.values() for at in columns}
    for role in roles.keys() - found.keys():
        for ending in _ENDINGS.get(role, ()):
            free = [
                at
                for at, name in enumerate(names)
                if name.endswith(ending) and not name.endswith(("discount", "account", "update"))
            ]
            if columns := [at for at in free if at not in taken]:
                found[role] = columns
                break
    return {role: found[role] for role in roles if role in found}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_time(cell: str) -> bool:
    return bool(_EPOCH.fullmatch(cell) or _DATE.match(cell))


def mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    """Whether over half of the filled cells pass, so that a few bad rows change nothing."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(map(test, filled)) > len(filled)
