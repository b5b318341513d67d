"""The queries that answer with ranked lists, and their options."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from gpucf.calls.arguments import (
    EMPTY,
    Boost,
    Candidates,
    Count,
    History,
    Ids,
    IdsOrAll,
    Item,
    Items,
    Offset,
    Tags,
    User,
    Users,
    about,
)
from gpucf.calls.declaring import USUAL_WORK, Query, Returns
from gpucf.limits import MAX_BATCH_ENTRIES, MAX_N
from gpucf.results import Ranking, Side

ANYONE = ""  # in place of an id, for a list that is the same for all. No real id is empty.

_UNSET: Any = None
# These choose among the entries of a list and keep their order, so a cached list can serve them.
_FILTERS = frozenset({"only", "exclude", "tags", "all_tags", "exclude_tags", "max_per_tag"})
_PRESENTATION = frozenset({"n", "offset", "fresh", "titles"})


class _Owned(Query):
    """Whose lists are asked for. That is the first argument, if there is an owner."""

    owner: ClassVar[Side | None] = None
    is_batch: ClassVar[bool] = False


class OfUser(_Owned):
    owner = "user"
    user: User


class OfUsers(_Owned):
    owner, is_batch = "user", True
    users: Users


class OfItem(_Owned):
    owner = "item"
    item: Item


class OfItems(_Owned):
    owner, is_batch = "item", True
    items: Items


class _Counted(_Owned):
    n: Count = 10


class ListQuery(_Counted, kw_only=True):
    target: ClassVar[Side] = "item"  # what its lists hold
    cached_as: ClassVar[str | None] = None  # the kind of cached list that may answer it
    lists_own: ClassVar[bool] = False  # whether a list holds only what its owner has ratings with
    needs_known_owner: ClassVar[bool] = False
    heading: ClassVar[str]  # over a list in a terminal
    score_label: ClassVar[str] = "score"

    offset: Offset = 0

    @property
    def ids(self) -> tuple[str, ...]:
        """One per list."""
        if self.owner is None:
            return (ANYONE,)
        given = getattr(self, self.positional[0])
        return given if self.is_batch else (given,)

    @property
    def depth(self) -> int:
        return self.offset + self.n

    @property
    def wants_titles(self) -> bool:
        return isinstance(self, Titled) and self.titles

    @property
    def options(self) -> dict[str, Any]:
        """Those that make its lists differ from plain ones."""
        named = self.model_fields_set - _PRESENTATION - {self.owner and self.positional[0]}
        given = ((name, getattr(self, name)) for name in named)
        return {name: value for name, value in given if value or (name == "only" and value == ())}

    @property
    def uncached_options(self) -> list[str]:
        return sorted(self.options.keys() - _FILTERS)

    @property
    def is_cacheable(self) -> bool:
        """Whether filtering a cached list can answer it."""
        return self.cached_as is not None and not self.uncached_options

    @property
    def work(self) -> int:
        named = sum(len(each) for each in self.options.values() if isinstance(each, tuple | dict))
        return max(named, len(self.ids) * max(self.depth, USUAL_WORK))

    def for_ids(self, ids: Sequence[str]) -> Self:
        """A batch, cut down to some of its ids."""
        return self.model_copy(update={self.positional[0]: tuple(ids)}) if self.is_batch else self

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.depth > MAX_N:
            raise ValueError(f"offset + n must be at most {MAX_N}")
        if self.is_batch and len(self.ids) * self.depth > MAX_BATCH_ENTRIES:
            raise ValueError(f"a batch may ask for {MAX_BATCH_ENTRIES:,} entries at most")
        return self


class Filtered(ListQuery, kw_only=True):
    """Its filters apply before a list is cut."""

    only: Annotated[IdsOrAll, about("Only these ids")] = _UNSET
    exclude: Annotated[Ids, about("Not these ids")] = EMPTY
    fresh: Annotated[bool, about("Compute, even if a good list is cached")] = False
    # A client sets this for a page that goes on from a cached list, which must then stay as it is.
    continues: SkipJsonSchema[bool] = Field(default=False, init=False)


class Titled(ListQuery, kw_only=True):
    titles: Annotated[bool, about("Give each entry its title")] = False


class Boosted(ListQuery, kw_only=True):
    boost: Boost = EMPTY


class ItemList(Titled, Boosted, Filtered, kw_only=True):
    tags: Annotated[Tags, about("Only items with this tag, or with any of several")] = EMPTY
    all_tags: Annotated[Tags, about("Only items with every one of these tags")] = EMPTY
    exclude_tags: Annotated[Tags, about("No items with any of these tags")] = EMPTY
    max_per_tag: Annotated[
        int | None, Field(ge=1, le=MAX_N), about("At most so many items with any one tag")
    ] = None

    @property
    def names_items(self) -> bool:
        """Whether a filter says what is wanted, so that new items which pass it end the list."""
        return bool(self.only or self.tags or self.all_tags)


class Recommending(ItemList, kw_only=True):
    include_seen: Annotated[bool, about("Also items that the user has rated")] = False

    @property
    def recommends(self) -> bool:
        return True


class Least(Query, kw_only=True):
    least: Annotated[bool, about("From the most opposite")] = False


class ForUsers(Recommending):
    cached_as, heading = "recommend", "Recommended for"


class Recommend(ForUsers, OfUser, Returns[Ranking]):
    """What a user should see next. An unknown user gets popular items."""


class RecommendMany(ForUsers, OfUsers, Returns[list[Ranking]]):
    """What each of many users should see next, computed as one batch."""


class _OfHistory(_Owned):
    history: History


class RecommendFor(Recommending, _OfHistory, Returns[Ranking]):
    """Recommend for a cart or a visitor's history, and store nothing.

    It holds items, (item, rating) pairs or {item: rating}, from the earliest to the latest. An item
    without a rating counts as liked. Unknown items are ignored.
    """

    heading = "Recommended for these items"


class RecommendAgain(ItemList, OfUser, Returns[Ranking]):
    """A user's own items, by how likely they are to be wanted again."""

    heading, lists_own = "Again for", True


class RecommendUsers(Filtered, OfItem, Returns[Ranking]):
    """The users most likely to want an item that they do not have."""

    heading, target, needs_known_owner = "Likely to want", "user", True


class _OfCandidates(_Owned):
    items: Candidates


class RankItems(Titled, Boosted, _OfCandidates, OfUser, Returns[Ranking]):
    """All of these items, once each, best first for a user. Hidden ones come last."""

    heading = "Ranked for"
    n: Count = MAX_N

    @property
    def depth(self) -> int:
        return min(super().depth, len(self.items))

    @property
    def recommends(self) -> bool:
        return True


class Trending(ItemList, Returns[Ranking]):
    """What is used most lately, scored by its share of recent use."""

    cached_as, heading, score_label = "trending", "Trending", "share"


class Similar(Least, Filtered):
    heading, score_label, needs_known_owner = "Similar to", "similarity", True


class LikeUsers(Similar):
    cached_as, target = "similar_users", "user"


class SimilarUsers(LikeUsers, OfUser, Returns[Ranking]):
    """Who is like a user. With `least`, all users from the most opposite."""


class SimilarUsersMany(LikeUsers, OfUsers, Returns[list[Ranking]]):
    """Who is like each of many users."""


class LikeItems(Similar, ItemList):
    cached_as = "similar_items"

    @model_validator(mode="after")
    def _has_one_direction(self) -> Self:
        if self.least and self.boost:
            raise ValueError("boost cannot go with least")
        return self


class SimilarItems(LikeItems, OfItem, Returns[Ranking]):
    """What is like an item. With `least`, all items from the most opposite."""


class SimilarItemsMany(LikeItems, OfItems, Returns[list[Ranking]]):
    """What is like each of many items."""


class StoredRatings(ListQuery):
    score_label, lists_own, needs_known_owner = "rating", True, True


class UserRatings(StoredRatings, Titled, OfUser, Returns[Ranking]):
    """The items that a user rated, scored by their ratings, highest first."""

    heading = "Ratings by"


class ItemRatings(StoredRatings, OfItem, Returns[Ranking]):
    """The users who rated an item, scored by their ratings, highest first."""

    heading, target = "Ratings of", "user"


# Per kind of list that a recompute makes for every id: its query, whose it is, and what it holds.
PER_ID: dict[str, type[ListQuery]] = {
    str(each.cached_as): each for each in (RecommendMany, SimilarUsersMany, SimilarItemsMany)
}
SIDES = {kind: (cast(Side, each.owner), each.target) for kind, each in PER_ID.items()}
