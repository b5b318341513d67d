"""The usual names of columns. Each list runs from the most to the least telling name."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

# Ratings and totals replace a pair's value. Amounts add up, and so do quantities, which are bought.
# "value" could be any of them.
ValueKind = Literal["rating", "total", "quantity", "amount", "value"]
ADDING_UP = ("quantity", "amount")

MARKER = "gpucf_feedback"  # the column by which gpucf knows its own exports
HIDDEN = "gpucf_hidden"  # and those of items

_USER_NOUNS = (
    "user customer member visitor reviewer rater reader viewer listener shopper buyer client "
    "person player account profile cust"
)
_ITEM_NOUNS = (
    "item movie product book film track song artist album article game anime recipe business "
    "video content show venue place joke beer course post"
)
_ID_ENDINGS = ("id", "idx", "no", "code")


def _with_ids(nouns: str, others: str) -> list[str]:
    """Ids come before names, so that `movieId` is preferred to `movie` and `title`."""
    stems = nouns.split()
    ids = [name for stem in stems for name in (*(stem + end for end in _ID_ENDINGS), "id" + stem)]
    return [*ids, *others.split(), *stems, *(stem + "name" for stem in stems)]


_ITEM = _with_ids(_ITEM_NOUNS, "iid items isbn asin parentasin sku stockcode")
_TIMESTAMP = (
    "timestamp ts datetime unixtime unixreviewtime ratedat eventtime eventtimestamp eventdate "
    "orderdate invoicedate purchasedate updatedat createdat date time"
)
_EVENT = (
    "eventtype eventname event actiontype action interactiontype interaction behaviortype "
    "behaviourtype behavior behaviour activitytype activity feedbacktype"
)
_VALUES: Mapping[ValueKind, str] = {
    "rating": "rating ratings stars star overall score rate vote grade preference liked prediction",
    "total": "weight playcount plays count clicks views listens visits purchases",
    "quantity": "quantity qty units",
    "amount": "amount",
    "value": "value",
}
VALUE_NAMES = {name: kind for kind, names in _VALUES.items() for name in names.split()}
_VALUE_ENDINGS = ("rating", "score", "stars", "vote", "count", "plays", "quantity", "qty")

Vocabulary = Mapping[str, Sequence[str]]

RATING_ROLES: Vocabulary = {
    "user": _with_ids(_USER_NOUNS, "uid users"),
    "item": [*_ITEM, "title", "movietitle", "booktitle"],
    "timestamp": _TIMESTAMP.split(),
    "event": _EVENT.split(),
}
ITEM_ROLES: Vocabulary = {
    "item": [*_ITEM[:5], "id", *_ITEM[5:]],
    "title": ["title", "name", "label"],
    "tags": ["tags", "genres", "categories", "tag", "genre", "category", "keywords", "class"],
}
# Compound names count by their ending: review_date, Book-Title.
_ENDINGS: Vocabulary = {"timestamp": ["timestamp", "datetime", "date"], "title": ["title", "name"]}
_KNOWN = {name for roles in (RATING_ROLES, ITEM_ROLES) for role in roles for name in roles[role]}
_KNOWN |= {*VALUE_NAMES, "source", "target", "src", "dst", "from", "to"}

# Columns about the item or the user, and not about what the one did with the other.
_NOT_OF_THE_ROW = re.compile(
    r"^(av(era)?g|mean|median|num|imdb|helpful)|(dis|ac|(rating|vote|review)s?)count$|update$"
    r"|releas|birth|signup|regist|join|publi|expir"
)
_OPINION = re.compile("like|love|feedback|click|recommend|thumb|vote|favou?rite|positive|relevant")
_OWN_RATING = re.compile(r"(my|your|own|user|personal)(rating|score|stars|vote)")


def normalised(name: str) -> str:
    """`User-ID`, `userId` and `user_id:token` are one name."""
    return "".join(filter(str.isalnum, re.sub(r"(?<=\w)(:\w+| *\(.*\))$", "", name[:200]).lower()))


def is_known(name: str) -> bool:
    return normalised(name) in _KNOWN


def is_of_the_row(name: str) -> bool:
    """False for such names as `average_rating` and `release_date`."""
    return not _NOT_OF_THE_ROW.search(normalised(name))


def is_key(name: str) -> bool:
    """An id of something else, or the row's number as pandas names it."""
    is_row_number = normalised(name) in ("", "index", "unnamed0", "indexlevel0")
    return is_row_number or name.endswith(("id", "Id", "ID", "No", "_no"))


def is_time_of(name: str, day_name: str) -> bool:
    """`order_time` goes with `order_date`, and `watch_time` does not."""
    stem = re.sub("(date|day)$", "", normalised(day_name))
    return normalised(name) in (stem + "time", "time", "timeofday", "clock", "hour")


def is_opinion(name: str) -> bool:
    """Whether true or false under this name says what the user made of the item."""
    key = normalised(name)
    return bool(_OPINION.search(key)) and not re.search("dislike|unlike|down|^(is)?not", key)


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
            ends = [at for at, name in enumerate(names) if name.endswith(ending)]
            if columns := [at for at in ends if at not in taken and is_of_the_row(names[at])]:
                found[role] = columns
                break
    return {role: found[role] for role in roles if role in found}


def value_kind(name: str) -> ValueKind | None:
    """What a column of this name holds. Compound names count by their ending: Book-Rating."""
    if (key := normalised(name)) in VALUE_NAMES:
        return VALUE_NAMES[key]
    endings = (VALUE_NAMES[ending] for ending in _VALUE_ENDINGS if key.endswith(ending))
    return next(endings, None) if is_of_the_row(name) else None


def value_rank(name: str) -> int:
    """Of several columns that could be the value, the lowest rank wins, and a tie is a question."""
    if _OWN_RATING.fullmatch(key := normalised(name)):
        return 0
    if key in ("rating", "ratings", "stars", "starrating", "overall"):
        return 1
    return 3 if key == "amount" else 2  # beside a quantity, an amount is money


def title_names(item_column: str) -> list[str]:
    """What the item's title may be called beside an id of this name."""
    key = normalised(item_column)
    own = [noun for noun in _ITEM_NOUNS.split() if noun in key]
    nouns = [*(own or ["book", "movie"]), "item", "product"]
    compounds = [noun + end for end in ("title", "name", "description") for noun in nouns]
    return [*compounds, *own, "title", "name", "description"]
