"""The queries that answer with something other than ranked lists."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from gpucf import results
from gpucf.calls import arguments
from gpucf.calls.arguments import Count, Item, Offset, Pairs, User
from gpucf.calls.declaring import LARGEST_INTERACTIVE, USUAL_WORK, Query, Returns
from gpucf.calls.rankings import Least
from gpucf.results import Explanation, Pair, Prediction, Side, Similarity

_PREDICTION_WORK = USUAL_WORK // 10


class Predict(Query, Returns[Prediction]):
    """How a user would rate an item. Unknown ids give a flagged fallback."""

    user: User
    item: Item

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(self.user, self.item)]

    @property
    def work(self) -> int:
        return _PREDICTION_WORK


class PredictMany(Query, Returns[list[Prediction]]):
    """Predict the rating of each (user, item) pair."""

    pairs: Pairs

    @property
    def work(self) -> int:
        return _PREDICTION_WORK * len(self.pairs)


class Explain(Query, Returns[Explanation]):
    """The neighbours or rated items behind a recommendation's score or a prediction."""

    user: User
    item: Item
    about: Annotated[
        Literal["score", "prediction"], arguments.about("A recommendation's score, or a prediction")
    ] = "score"

    @property
    def recommends(self) -> bool:
        return self.about == "score"


class UserSimilarity(Query, Returns[Similarity]):
    """How alike two users are."""

    side: ClassVar[Side] = "user"
    a: User
    b: User


class ItemSimilarity(Query, Returns[Similarity]):
    """How alike two items are."""

    side: ClassVar[Side] = "item"
    a: Item
    b: Item


class SimilarPairs(Least):
    side: ClassVar[Side]
    n: Count = 10

    @property
    def work(self) -> int:
        return LARGEST_INTERACTIVE + 1


class SimilarUserPairs(SimilarPairs, Returns[list[Pair]]):
    """The most similar pairs of users in the whole matrix, or the most opposite."""

    side = "user"


class SimilarItemPairs(SimilarPairs, Returns[list[Pair]]):
    """The most similar pairs of items in the whole matrix, or the most opposite."""

    side = "item"


class Items(Query, Returns[list[results.Item]]):
    """Items' titles and tags, and whether they are hidden."""

    ids: arguments.Items

    @property
    def work(self) -> int:
        return len(self.ids)


class SearchItems(Query, Returns[list[results.Item]]):
    """The items whose title or id holds every word of a text, the closest first."""

    text: arguments.Words
    n: Count = 10


class HiddenItems(Query, Returns[list[str]]):
    """The ids of all hidden items, in order."""


class AllItems(Query, Returns[list[results.Item]]):
    """Every item that is rated, described or hidden, in the order of their ids."""

    n: Annotated[int | None, Field(ge=1), arguments.about("How many, if not all")] = None
    offset: Offset = 0

    @property
    def work(self) -> int:
        return LARGEST_INTERACTIVE + 1


class UserHistory(Query, Returns[results.History]):
    """A user's interactions with their times and events, newest first, and their total."""

    user: User
    n: Count = 10
    offset: Offset = 0

    @property
    def work(self) -> int:
        return max(self.n, USUAL_WORK)
