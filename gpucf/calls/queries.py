"""The list of all queries, as the methods that `Recommender` and the clients share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

from gpucf.calls import lookups, overview, rankings
from gpucf.calls.declaring import Query, Returns, as_method, declared_in
from gpucf.errors import InvalidInput
from gpucf.results import Ranking

if TYPE_CHECKING:
    from gpucf.client import AsyncJob, Job

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
Later: TypeAlias = Coroutine[Any, Any, R]

# How the answers come back. Only type checkers look at it.
Form = TypeVar("Form")
Now: TypeAlias = Literal["now"]
Awaited: TypeAlias = Literal["awaited"]
Submitted: TypeAlias = Literal["submitted"]
SubmittedAwaited: TypeAlias = Literal["submitted, awaited"]
Cached: TypeAlias = Literal["cached"]
CachedAwaited: TypeAlias = Literal["cached, awaited"]


class Asker(ABC, Generic[Form]):
    @abstractmethod
    def _ask(self, query: Query) -> object: ...


class _Method(Protocol[P, R]):
    """Takes a declaration's arguments, and gives its result in the form of whoever is asked."""

    @overload
    def __get__(self, on: Asker[Now], owner: Any) -> Callable[P, R]: ...
    @overload
    def __get__(self, on: Asker[Awaited], owner: Any) -> Callable[P, Later[R]]: ...
    @overload
    def __get__(self, on: Asker[Submitted], owner: Any) -> Callable[P, "Job[R]"]: ...
    @overload
    def __get__(
        self, on: Asker[SubmittedAwaited], owner: Any
    ) -> Callable[P, Later["AsyncJob[R]"]]: ...
    @overload
    def __get__(
        self: "_Method[P, list[Ranking]]", on: Asker[Cached], owner: Any
    ) -> Callable[P, list[Ranking | None]]: ...
    @overload
    def __get__(self, on: Asker[Cached], owner: Any) -> Callable[P, R | None]: ...
    @overload
    def __get__(
        self: "_Method[P, list[Ranking]]", on: Asker[CachedAwaited], owner: Any
    ) -> Callable[P, Later[list[Ranking | None]]]: ...
    @overload
    def __get__(self, on: Asker[CachedAwaited], owner: Any) -> Callable[P, Later[R | None]]: ...


def _asks(declaration: Callable[P, Returns[R]]) -> _Method[P, R]:
    given = cast(type[Query], declaration).given

    def ask(self: Asker[Any], /, *values: object, **named: object) -> object:
        return self._ask(given(values, named))

    return cast(_Method[P, R], as_method(declaration, ask))


class CachedQueries(Asker[Form]):
    recommend = _asks(rankings.Recommend)
    similar_items = _asks(rankings.SimilarItems)
    similar_users = _asks(rankings.SimilarUsers)
    trending = _asks(rankings.Trending)
    recommend_many = _asks(rankings.RecommendMany)
    similar_items_many = _asks(rankings.SimilarItemsMany)
    similar_users_many = _asks(rankings.SimilarUsersMany)


class Queries(CachedQueries[Form]):
    recommend_for = _asks(rankings.RecommendFor)
    recommend_again = _asks(rankings.RecommendAgain)
    recommend_users = _asks(rankings.RecommendUsers)
    rank_items = _asks(rankings.RankItems)
    user_ratings = _asks(rankings.UserRatings)
    item_ratings = _asks(rankings.ItemRatings)
    predict = _asks(lookups.Predict)
    predict_many = _asks(lookups.PredictMany)
    explain = _asks(lookups.Explain)
    user_similarity = _asks(lookups.UserSimilarity)
    item_similarity = _asks(lookups.ItemSimilarity)
    similar_user_pairs = _asks(lookups.SimilarUserPairs)
    similar_item_pairs = _asks(lookups.SimilarItemPairs)
    items = _asks(lookups.Items)
    search_items = _asks(lookups.SearchItems)
    hidden_items = _asks(lookups.HiddenItems)
    all_items = _asks(lookups.AllItems)
    user_history = _asks(lookups.UserHistory)
    overview = _asks(overview.Overview)


QUERIES: dict[str, type[Query]] = {query.name: query for query in declared_in(Queries)}


def query_to_json(query: Query) -> dict[str, Any]:
    return {"call": query.name} | {name: getattr(query, name) for name in query.model_fields_set}


def query_from_json(fields: object) -> Query:
    if not isinstance(fields, Mapping) or str(fields.get("call")) not in QUERIES:
        raise InvalidInput(f"a query needs a call, one of {', '.join(QUERIES)}")
    return QUERIES[fields["call"]].of(**{key: fields[key] for key in fields if key != "call"})
