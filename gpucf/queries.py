"""Questions as data: validated once where they are asked, and again by the worker."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from gpucf.errors import InvalidInput
from gpucf.limits import MAX_BATCH, MAX_BATCH_ENTRIES, MAX_N, MAX_RATING, MAX_TAGS
from gpucf.settings import CachedKind
from gpucf.validation import Checked, IdText, IdTexts, as_ids

Side = Literal["user", "item"]
ListKind = Literal[CachedKind, "recommend_again", "user_ratings", "item_ratings"]

# Per kind of list: whose list it is, and what it holds.
SIDES: dict[str, tuple[Side, Side]] = {
    "recommend": ("user", "item"),
    "recommend_again": ("user", "item"),
    "similar_users": ("user", "user"),
    "similar_items": ("item", "item"),
    "user_ratings": ("user", "item"),
    "item_ratings": ("item", "user"),
}

_CACHED = get_args(CachedKind)

Count = Annotated[int, Field(ge=1, le=MAX_N)]
Batch = Annotated[IdTexts, Field(max_length=MAX_BATCH)]
Tags = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda tags: as_ids([tags] if isinstance(tags, str) else tags)),
    Field(max_length=MAX_TAGS),
]


class Page(Checked):
    """Which part of a list is wanted. The filters apply before it is cut."""

    n: Count = 10
    offset: Annotated[int, Field(ge=0)] = 0
    tags: Tags = ()
    only: Batch | None = None
    exclude: Batch = ()
    include_seen: bool = False

    @property
    def depth(self) -> int:
        return self.offset + self.n

    @model_validator(mode="after")
    def _within_depth(self) -> Self:
        if self.depth > MAX_N:
            raise ValueError(f"offset + n must be at most {MAX_N}")
        return self


class ListQuery(Page):
    kind: ListKind
    ids: Batch
    least: bool = False
    single: bool = False  # answer with the one list, not a list of lists
    continues: bool = False  # later pages go on from the cached lists, so those must stay

    @property
    def cacheable(self) -> bool:
        """Whether filtering a cached list can answer this."""
        return self.kind in _CACHED and not (self.least or self.include_seen or self.continues)

    @model_validator(mode="after")
    def _within_size(self) -> Self:
        if len(self.ids) * self.depth > MAX_BATCH_ENTRIES:
            raise ValueError(f"a batch may ask for {MAX_BATCH_ENTRIES:,} entries at most")
        return self


class HistoryQuery(Page):
    kind: Literal["recommend_for"] = "recommend_for"
    items: Batch
    ratings: tuple[Annotated[float, Field(ge=-MAX_RATING, le=MAX_RATING)] | None, ...]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(set(self.items)) != len(self.items) or len(self.items) != len(self.ratings):
            raise ValueError("a history needs distinct items and one rating for each")
        return self


class TrendingQuery(Page):
    kind: Literal["trending"] = "trending"


class PredictQuery(Checked):
    kind: Literal["predict"] = "predict"
    users: Batch
    items: Batch
    single: bool = False

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.users) != len(self.items):
            raise ValueError("users and items differ in length")
        return self


class SimilarityQuery(Checked):
    kind: Literal["similarity"] = "similarity"
    side: Side
    a: IdText
    b: IdText


class PairsQuery(Checked):
    kind: Literal["similar_pairs"] = "similar_pairs"
    side: Side
    n: Count = 10
    least: bool = False


class ExplainQuery(Checked):
    kind: Literal["explain"] = "explain"
    user: IdText
    item: IdText
    about: Literal["score", "prediction"] = "score"


Query = (
    ListQuery
    | HistoryQuery
    | TrendingQuery
    | PredictQuery
    | SimilarityQuery
    | PairsQuery
    | ExplainQuery
)

_QUERY_TYPES: dict[str, type[Query]] = {
    **dict.fromkeys(SIDES, ListQuery),
    "recommend_for": HistoryQuery,
    "trending": TrendingQuery,
    "predict": PredictQuery,
    "similarity": SimilarityQuery,
    "similar_pairs": PairsQuery,
    "explain": ExplainQuery,
}


def query_to_json(query: Query) -> dict[str, Any]:
    return {"kind": query.kind, **query.model_dump(exclude_defaults=True)}


def query_from_json(fields: object) -> Query:
    if not isinstance(fields, Mapping) or str(fields.get("kind")) not in _QUERY_TYPES:
        raise InvalidInput(f"a query needs a kind, one of {', '.join(_QUERY_TYPES)}")
    return _QUERY_TYPES[fields["kind"]].of(**fields)
