"""The questions."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, cast

from gpucf.data.rows import as_rating
from gpucf.errors import InvalidInput
from gpucf.queries import (
    ExplainQuery,
    HistoryQuery,
    ListKind,
    ListQuery,
    PairsQuery,
    PredictQuery,
    Query,
    SimilarityQuery,
    TrendingQuery,
)
from gpucf.validation import Id, as_id, as_list

RankingT = TypeVar("RankingT")
RankingsT = TypeVar("RankingsT")
PredictionT = TypeVar("PredictionT")
PredictionsT = TypeVar("PredictionsT")
SimilarityT = TypeVar("SimilarityT")
PairsT = TypeVar("PairsT")
ExplanationT = TypeVar("ExplanationT")

History = Mapping[Any, float] | Iterable[Id | tuple[Id, float]]


class ListOptions(TypedDict, total=False):
    offset: int
    only: Iterable[Id] | None
    exclude: Iterable[Id]
    fresh: bool  # compute, even if a good list is cached


class SimilarUsersOptions(ListOptions, total=False):
    least: bool


class SimilarItemsOptions(SimilarUsersOptions, total=False):
    tags: str | Iterable[str]


class ItemListOptions(ListOptions, total=False):
    tags: str | Iterable[str]


class RecommendOptions(ItemListOptions, total=False):
    include_seen: bool


_OPTIONS: dict[str, Any] = {
    "recommend": RecommendOptions,
    "recommend_again": ItemListOptions,
    "trending": ItemListOptions,
    "similar_users": SimilarUsersOptions,
    "similar_items": SimilarItemsOptions,
}


class ListQueries(ABC, Generic[RankingT, RankingsT]):
    """The lists that a recompute caches."""

    @abstractmethod
    def _ask(self, query: Query, fresh: bool = True) -> object: ...

    def recommend(self, user: Id, n: int = 10, **options: Unpack[RecommendOptions]) -> RankingT:
        """What the user should see next. An unknown user gets popular items."""
        return self._list("recommend", user, n, options)

    def similar_users(
        self, user: Id, n: int = 10, **options: Unpack[SimilarUsersOptions]
    ) -> RankingT:
        """Users with positive similarity, or with `least` all users from the most opposite."""
        return self._list("similar_users", user, n, options)

    def similar_items(
        self, item: Id, n: int = 10, **options: Unpack[SimilarItemsOptions]
    ) -> RankingT:
        """Items with positive similarity, or with `least` all items from the most opposite."""
        return self._list("similar_items", item, n, options)

    def recommend_many(
        self, users: Iterable[Id], n: int = 10, **options: Unpack[RecommendOptions]
    ) -> RankingsT:
        return cast(RankingsT, self._lists("recommend", users, n, options))

    def similar_users_many(
        self, users: Iterable[Id], n: int = 10, **options: Unpack[SimilarUsersOptions]
    ) -> RankingsT:
        return cast(RankingsT, self._lists("similar_users", users, n, options))

    def similar_items_many(
        self, items: Iterable[Id], n: int = 10, **options: Unpack[SimilarItemsOptions]
    ) -> RankingsT:
        return cast(RankingsT, self._lists("similar_items", items, n, options))

    def _list(self, kind: ListKind, id_: Id, n: int, options: Mapping[str, Any]) -> RankingT:
        return cast(RankingT, self._lists(kind, [as_id(id_)], n, options, single=True))

    def _lists(
        self, kind: ListKind, ids: object, n: int, options: Mapping[str, Any], single: bool = False
    ) -> object:
        fields, fresh = _fields(kind, options)
        return self._ask(ListQuery.of(kind=kind, ids=ids, n=n, single=single, **fields), fresh)


class Queries(
    ListQueries[RankingT, RankingsT],
    Generic[RankingT, RankingsT, PredictionT, PredictionsT, SimilarityT, PairsT, ExplanationT],
):
    """Every question. Those added here are always computed."""

    def recommend_for(
        self, history: History, n: int = 10, **options: Unpack[RecommendOptions]
    ) -> RankingT:
        """Recommend for items, (item, rating) pairs or {item: rating}, and store nothing.

        They go from the earliest to the latest. An item without a rating counts as liked.
        Unknown items are ignored.
        """
        if hasattr(history, "iloc"):  # a Series could hold items, or ratings by item
            raise InvalidInput(
                "a history is a list of items or a dict of ratings; convert it first"
            )
        pairs = history.items() if isinstance(history, Mapping) else as_list(history, "items")
        rated: dict[str, float | None] = {}
        for item, rating in map(_rated_item, pairs):
            rated.pop(item, None)  # an item that comes again takes its later place
            rated[item] = rating
        fields, _ = _fields("recommend", options)
        query = HistoryQuery.of(items=rated, ratings=tuple(rated.values()), n=n, **fields)
        return cast(RankingT, self._ask(query))

    def recommend_again(
        self, user: Id, n: int = 10, **options: Unpack[ItemListOptions]
    ) -> RankingT:
        """The user's own items, by how likely they are to be wanted again."""
        return self._list("recommend_again", user, n, options)

    def trending(self, n: int = 10, **options: Unpack[ItemListOptions]) -> RankingT:
        """What is used most lately, scored by its share of recent use."""
        return cast(RankingT, self._ask(TrendingQuery.of(n=n, **_fields("trending", options)[0])))

    def predict(self, user: Id, item: Id) -> PredictionT:
        """How the user would rate the item. Unknown ids give a flagged fallback."""
        users, items = [as_id(user, "user id")], [as_id(item, "item id")]
        return cast(PredictionT, self._ask(PredictQuery.of(users=users, items=items, single=True)))

    def predict_many(self, pairs: Iterable[Sequence[Id]]) -> PredictionsT:
        listed = [_pair(pair) for pair in as_list(pairs, "(user, item) pairs")]
        query = PredictQuery.of(users=[u for u, _ in listed], items=[i for _, i in listed])
        return cast(PredictionsT, self._ask(query))

    def user_similarity(self, a: Id, b: Id) -> SimilarityT:
        return cast(SimilarityT, self._ask(SimilarityQuery.of(side="user", a=a, b=b)))

    def item_similarity(self, a: Id, b: Id) -> SimilarityT:
        return cast(SimilarityT, self._ask(SimilarityQuery.of(side="item", a=a, b=b)))

    def similar_user_pairs(self, n: int = 10, *, least: bool = False) -> PairsT:
        """The most similar pairs of users in the whole matrix, or the most opposite."""
        return cast(PairsT, self._ask(PairsQuery.of(side="user", n=n, least=least)))

    def similar_item_pairs(self, n: int = 10, *, least: bool = False) -> PairsT:
        """The most similar pairs of items in the whole matrix, or the most opposite."""
        return cast(PairsT, self._ask(PairsQuery.of(side="item", n=n, least=least)))

    def explain(
        self, user: Id, item: Id, about: Literal["score", "prediction"] = "score"
    ) -> ExplanationT:
        """The neighbours or rated items behind a recommendation's score or a prediction."""
        return cast(ExplanationT, self._ask(ExplainQuery.of(user=user, item=item, about=about)))

    def user_ratings(self, user: Id, n: int = 10, *, offset: int = 0) -> RankingT:
        """The items that the user rated, scored by their ratings, highest first."""
        return self._list("user_ratings", user, n, {"offset": offset})

    def item_ratings(self, item: Id, n: int = 10, *, offset: int = 0) -> RankingT:
        """The users who rated the item, scored by their ratings, highest first."""
        return self._list("item_ratings", item, n, {"offset": offset})


def _fields(kind: str, options: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The query's own options, and `fresh`."""
    if unknown := options.keys() - _OPTIONS.get(kind, ListOptions).__optional_keys__:
        raise InvalidInput(f"unknown key {min(unknown)!r} for {kind}")
    fields = dict(options)
    return fields, bool(fields.pop("fresh", False))


def _pair(pair: object) -> Sequence[Any]:
    fields = pair if isinstance(pair, tuple) else as_list(pair, "two values")
    if len(fields) != 2 or isinstance(pair, Mapping | Set):
        raise InvalidInput(f"expected a pair, not {reprlib.repr(pair)}")
    return fields


def _rated_item(entry: object) -> tuple[str, float | None]:
    item, rating = _pair(entry) if isinstance(entry, tuple | list) else (entry, None)
    return as_id(item, "item id"), None if rating is None else as_rating(rating)
