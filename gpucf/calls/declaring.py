"""What a declaration is, and how it becomes a method."""

import re
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from typing import (
    Any,
    ClassVar,
    Generic,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)

from pydantic import Field
from pydantic.fields import FieldInfo

from gpucf.validation import Checked

ResultT = TypeVar("ResultT", covariant=True)

USUAL_WORK = 100  # of one list
LARGEST_INTERACTIVE = 100_000


@dataclass_transform(field_specifiers=(Field,))
class Call(Checked):
    """Its name, docstring and fields are the method's. The fields of later bases come first.

    As with a dataclass, those of a class that says `kw_only=True` can only be given by name.
    """

    name: ClassVar[str]
    positional: ClassVar[tuple[str, ...]]
    _named_only: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__()

    @classmethod
    def __pydantic_init_subclass__(cls, kw_only: bool = False, **_: Any) -> None:
        cls.name = re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()
        inherited = (base._named_only for base in cls.__bases__ if issubclass(base, Call))
        cls._named_only = frozenset(cls.__annotations__ if kw_only else ()).union(*inherited)
        cls.positional = tuple(name for name in cls.arguments() if name not in cls._named_only)

    @classmethod
    def arguments(cls) -> dict[str, FieldInfo]:
        """The fields that a caller gives."""
        return {name: field for name, field in cls.model_fields.items() if field.init is not False}

    @classmethod
    def summary(cls) -> str:
        return str(cls.__doc__).partition("\n")[0]

    @classmethod
    def given(cls, values: tuple[object, ...], named: dict[str, object]) -> Self:
        """From a method's arguments."""
        if len(values) > len(cls.positional):
            raise TypeError(f"{cls.name}() takes at most {len(cls.positional)} positional values")
        return cls.of(**dict(zip(cls.positional, values, strict=False)), **named)


class Returns(Generic[ResultT]):
    """A base that names a query's result, for type checkers and for the API's spec."""

    __slots__ = ()


class Query(Call):
    """A question. It is checked where it is asked, and again by the worker."""

    @classmethod
    def result_type(cls) -> Any:
        bases = cls.__orig_bases__  # type: ignore[attr-defined]
        return next(get_args(base)[0] for base in bases if get_origin(base) is Returns)

    @property
    def work(self) -> int:
        """Roughly, in entries of lists."""
        return USUAL_WORK

    @property
    def is_bulk(self) -> bool:
        """Whether it would hold others up, and so goes to the bulk queue."""
        return self.work > LARGEST_INTERACTIVE

    @property
    def recommends(self) -> bool:
        """Whether it needs the tables of the recommending method."""
        return False


def as_method(declaration: Any, method: Callable[..., object]) -> Any:
    """Dress a function of (self, *values, **named) as the call, for `help` and editors."""
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for name, field in declaration.arguments().items():
        is_positional = name in declaration.positional
        kind = Parameter.POSITIONAL_OR_KEYWORD if is_positional else Parameter.KEYWORD_ONLY
        default = Parameter.empty if field.is_required() else field.get_default()
        parameters.append(Parameter(name, kind, default=default))
    vars(method).update(
        __signature__=Signature(sorted(parameters, key=lambda each: each.kind)),
        declaration=declaration,
    )
    method.__name__ = method.__qualname__ = declaration.name
    method.__doc__ = declaration.__doc__
    return method


def declared_in(methods: type) -> Iterator[Any]:
    """The declarations behind a class's methods, in their order."""
    for owner in reversed(methods.__mro__):
        yield from (m.declaration for m in vars(owner).values() if hasattr(m, "declaration"))
