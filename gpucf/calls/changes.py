"""The writes that name a few ids, and their list. `proposals.py` says what each one writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Generic, ParamSpec, Protocol, TypeVar, cast

from pydantic import AliasChoices, Field

from gpucf.calls.arguments import Item, Items, User, Value, When, about
from gpucf.calls.declaring import Call, as_method
from gpucf.limits import MAX_STOCK_CHANGE

if TYPE_CHECKING:
    from gpucf.admission import Proposal

P = ParamSpec("P")
ReceiptT = TypeVar("ReceiptT")

Amount = Annotated[Value, about("A negative one takes away")]
Stock = Annotated[Items, Field(max_length=MAX_STOCK_CHANGE)]


class Change(Call):
    @abstractmethod
    def describe(self) -> str:
        """What it has done, for a person."""


class _OfPair(Change):
    user: User
    item: Item


class Rate(_OfPair):
    """Set a rating or a total, unless a `timestamp` says that the stored one is later."""

    value: Annotated[
        Value,
        Field(validation_alias=AliasChoices("rating", "value")),
        about("A number, like or dislike", 4.5),
    ]
    timestamp: When = None

    def describe(self) -> str:
        unless = "" if self.timestamp is None else ", unless a later rating is stored"
        return f"user {self.user} rated item {self.item} with {self.value:g}{unless}"


class Record(_OfPair):
    """Add an event, such as a view or a purchase."""

    event: Annotated[str, about("Such as view or purchase", "purchase")]
    amount: Amount = 1.0
    timestamp: When = None

    def describe(self) -> str:
        return f"recorded {self.event} ({self.amount:g}) of item {self.item} by user {self.user}"


class Increment(_OfPair):
    """Add to a count of clicks, purchases or plays, which starts at 0."""

    by: Amount = 1.0
    timestamp: When = None

    def describe(self) -> str:
        return f"added {self.by:g} to the count of item {self.item} for user {self.user}"


class Unrate(_OfPair):
    """Remove a pair's rating and events, if it has any."""

    def describe(self) -> str:
        return f"user {self.user} now has no rating of item {self.item}"


class DeleteUser(Change):
    """Remove all of a user's ratings and events. A new one brings the user back."""

    user: User

    def describe(self) -> str:
        return f"deleted user {self.user}"


class DeleteItem(Change):
    """Remove all of an item's ratings and events. A new one brings the item back."""

    item: Item

    def describe(self) -> str:
        return f"deleted item {self.item}"


class MergeUsers(Change):
    """Move all of a visitor's ratings and events to an account. The visitor is then unknown."""

    source: Annotated[User, about("The user whose history moves, if they have any", "visitor-7")]
    into: Annotated[User, about("The user who gets it, who may be new", "1")]

    def describe(self) -> str:
        return f"merged user {self.source} into user {self.into}"


class HideItem(Change):
    """Keep an item out of every list. Its ratings still count."""

    item: Item

    def describe(self) -> str:
        return f"item {self.item} is hidden"


class ShowItem(Change):
    """Let a hidden item into lists again."""

    item: Item

    def describe(self) -> str:
        return f"item {self.item} is shown"


class HideItems(Change):
    """Keep these items out of every list, in one write."""

    ids: Stock

    def describe(self) -> str:
        return f"hidden items: {len(set(self.ids)):,}"


class ShowItems(Change):
    """Let these items into lists again, in one write."""

    ids: Stock

    def describe(self) -> str:
        return f"shown items: {len(set(self.ids)):,}"


class Writer(ABC, Generic[ReceiptT]):
    @abstractmethod
    def _write(self, build: Callable[[], "Proposal"]) -> ReceiptT:
        """Building a write may read a file, so the subclass chooses the thread for it."""

    @abstractmethod
    def _change(self, check: Callable[[], Change]) -> ReceiptT: ...


class _Method(Protocol[P]):
    def __get__(self, on: Writer[ReceiptT], owner: Any) -> Callable[P, ReceiptT]: ...


def _makes(declaration: Callable[P, Change]) -> _Method[P]:
    given = cast(type[Change], declaration).given

    def change(self: Writer[Any], /, *values: object, **named: object) -> object:
        return self._change(lambda: given(values, named))

    return cast(_Method[P], as_method(declaration, change))


class Changes(Writer[ReceiptT]):
    rate = _makes(Rate)
    record = _makes(Record)
    increment = _makes(Increment)
    unrate = _makes(Unrate)
    delete_user = _makes(DeleteUser)
    delete_item = _makes(DeleteItem)
    merge_users = _makes(MergeUsers)
    hide_item = _makes(HideItem)
    show_item = _makes(ShowItem)
    hide_items = _makes(HideItems)
    show_items = _makes(ShowItems)
