"""What users can set. docs/settings.md lists the keys, and docs/formulas.md what they do."""

import json
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator

from gpucf.errors import InvalidInput
from gpucf.limits import MAX_EASE_ITEMS, MAX_EVENT_NAMES, MAX_K, MAX_N, MAX_RATING, MAX_WORTH
from gpucf.validation import Checked, IdText, as_seconds

Feedback = Literal["explicit", "implicit"]
Centre = Literal["mean", "none", "binary", "liking"]
Weighting = Literal["none", "idf", "bm25"]
CachedKind = Literal["recommend", "similar_users", "similar_items"]
Scale = tuple[float, float]
Neighbours = Annotated[int, Field(ge=1, le=MAX_K)]
NonNegative = Annotated[float, Field(ge=0, le=MAX_RATING)]
Share = Annotated[float, Field(ge=0, le=1000)]
Power = Annotated[float, Field(ge=0, le=4)]
Worth = Annotated[float, Field(ge=-MAX_WORTH, le=MAX_WORTH)]

_LONGEST_INTERVAL_S = 1000 * 366 * 86_400


class SimilaritySettings(Checked):
    """How two rows are compared. An unset `centre` or `shrink` follows from query and data."""

    centre: Centre | None = None
    shrink: NonNegative | None = None
    weighting: Weighting = "none"


class PredictSettings(SimilaritySettings):
    method: Literal["average", "weighted", "user", "item", "baseline"] = "baseline"
    k: Neighbours = 30
    negatives: bool = False
    damping: NonNegative = 0.25
    bias_regularisation: NonNegative = 5.0


@lru_cache(maxsize=4096)
def plain_name(event: str) -> str:
    """`VIEW` is `view`, and `Add to cart` is `add_to_cart`."""
    return re.sub(r"[\s_-]", "", event.casefold())


def _interval(given: object) -> str:
    """A bare number or an `m` could be misread by far, and events that are dropped are gone."""
    if isinstance(given, timedelta):
        given = f"{given.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(given, str) and "m" not in given:
        with suppress(ValueError):
            if 0 < as_seconds(given) <= _LONGEST_INTERVAL_S:
                return given
    raise ValueError(f"expected days, hours or seconds, such as 400d, not {reprlib.repr(given)}")


# The ways of recommending, each in gpucf/engine/methods, and the defaults that differ among them.
METHOD_DEFAULTS: dict[str, dict[str, Any]] = {
    "auto": {"power": None, "weighting": "idf", "norm_power": 0.9},
    "user": {"power": 3.0, "weighting": "idf", "norm_power": 0.9},
    "item": {"weighting": "idf", "norm_power": 0.75},
    "nearby": {},
    "ease": {},
}


def _by_method(key: str, otherwise: Any) -> Any:
    return Field(
        default_factory=lambda given: METHOD_DEFAULTS[given.get("method", "auto")].get(
            key, otherwise
        )
    )


def _half_life(given: object) -> object:
    if isinstance(given, str | timedelta):
        return _interval(given)
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 < given <= 1:
        raise ValueError(f"expected a time such as 14d, or a share of the events, not {given!r}")
    return given


class _Method(Checked):
    """A base of its own, so that the method is validated before the defaults that follow it."""

    method: Annotated[str, Field(json_schema_extra={"enum": [*METHOD_DEFAULTS]})] = "auto"

    @property
    def is_automatic(self) -> bool:
        return self.method == "auto"

    @field_validator("method")
    @classmethod
    def _is_listed(cls, method: str) -> str:
        if method not in METHOD_DEFAULTS:
            raise ValueError(
                f"expected one of {', '.join(METHOD_DEFAULTS)}, not {reprlib.repr(method)}"
            )
        return method


class RecommendSettings(SimilaritySettings, _Method):
    """docs/quality.md says what these defaults reach."""

    k: Neighbours = 300
    power: Annotated[float, Field(gt=0, le=8)] | None = _by_method("power", 1.0)
    weighting: Weighting = _by_method("weighting", "none")
    norm_power: Annotated[float, Field(ge=0, le=2)] = _by_method("norm_power", 1.0)
    weight: Literal["liking", "rating"] = "liking"
    neutral: Annotated[float, Field(ge=0, le=1)] | None = None
    regularisation: Annotated[float, Field(gt=0, le=MAX_RATING)] = 200.0
    ease_items: Annotated[int, Field(ge=1, le=MAX_EASE_ITEMS)] = 15_000
    # `auto` chooses those of these that are left unset.
    user_share: Share | None = None
    nearby_share: Share | None = None
    ease_share: Share | None = None
    trend: Power | None = None
    half_life: Annotated[float | str, BeforeValidator(_half_life)] | None = None
    popularity: Annotated[float, Field(ge=-1, le=1)] | None = None
    recency: Power | None = None


def _kinds(given: object) -> object:
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    if isinstance(names, list | tuple | set | frozenset):
        return tuple(sorted(set(map(str, names))))
    return names


class CacheSettings(Checked):
    kinds: Annotated[tuple[CachedKind, ...], Field(min_length=1), BeforeValidator(_kinds)] = tuple(
        sorted(get_args(CachedKind))
    )
    size: Annotated[int, Field(ge=1, le=MAX_N)] = 100
    max_age_s: NonNegative = 3600.0


class Settings(Checked):
    feedback: Feedback | None = None
    scale: Scale | None = None
    events: Annotated[dict[IdText, Worth], Field(max_length=MAX_EVENT_NAMES)] = Field(
        default_factory=dict
    )
    retention: Annotated[str, BeforeValidator(_interval)] | None = None
    similar_users: SimilaritySettings = Field(default_factory=SimilaritySettings)
    similar_items: SimilaritySettings = Field(default_factory=SimilaritySettings)
    predict: PredictSettings = Field(default_factory=PredictSettings)
    recommend: RecommendSettings = Field(default_factory=RecommendSettings)
    cache: CacheSettings = Field(default_factory=CacheSettings)

    @field_validator("scale")
    @classmethod
    def _ascends(cls, scale: Scale | None) -> Scale | None:
        if scale is not None and not -MAX_RATING <= scale[0] < scale[1] <= MAX_RATING:
            raise ValueError(f"expected (lowest, highest), not {scale}")
        return scale

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a JSON file of settings, such as `gpucf tune` writes."""
        return cls().updated(read_changes(path))

    def chosen(self) -> dict[str, Any]:
        """Only the keys that were set, so that the rest go on following the defaults."""
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes` merged in. Keys may be dotted; None restores a default."""
        merged = self.chosen()
        for key, value in changes.items():
            group, dot, name = str(key).partition(".")
            change = {name: value} if dot else value
            if isinstance(change, Mapping) and isinstance(merged.get(group, {}), dict):
                kept = merged.get(group, {})
                if group == "events":  # a name replaces its other spellings
                    renamed = {plain_name(str(event)) for event in change}
                    kept = {k: v for k, v in kept.items() if plain_name(str(k)) not in renamed}
                change = self._without_none({**kept, **change}, group)
            merged[group] = change
        return self.of(**self._without_none(merged))

    def _without_none(self, values: dict[str, Any], group: str | None = None) -> dict[str, Any]:
        """Unknown keys stay, so that validation reports them."""
        owner = self if group is None else getattr(self, group, None)
        known = type(owner).model_fields if isinstance(owner, Checked) else {}
        if isinstance(owner, dict):  # it has no fixed keys
            known = values
        return {key: v for key, v in values.items() if v is not None or key not in known}


SettingsSource = Settings | Mapping[str, Any] | str | Path | None


def merge(current: Settings, source: SettingsSource, changes: Mapping[str, Any]) -> Settings:
    """Apply a settings object, mapping or file, and then `changes`."""
    return current.updated(combined(changes_in(source), changes))


def combined(first: Mapping[str, Any], then: Mapping[str, Any]) -> dict[str, Any]:
    """One set of changes that does what those two do in turn."""
    changes = dict(first)
    for key, value in then.items():
        is_group = isinstance(value, Mapping) and key in first
        dotted = (
            {f"{key}.{name}": inner for name, inner in value.items()} if is_group else {key: value}
        )
        # Changes apply in order, so the later ones go last.
        changes = {k: v for k, v in changes.items() if k not in dotted} | dotted
    return changes


def changes_in(source: SettingsSource) -> Mapping[str, Any]:
    if isinstance(source, str | Path):
        return read_changes(source)
    if isinstance(source, Settings):
        return source.chosen()
    if source is not None and not isinstance(source, Mapping):
        raise InvalidInput(f"settings must be a mapping or a file, not {type(source).__name__}")
    return source or {}


def read_changes(path: str | Path) -> dict[str, Any]:
    """A settings file as it stands, so that a null in it restores a default."""
    try:
        stored = json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidInput(f"cannot read settings from {path}: {error}") from None
    if not isinstance(stored, dict):
        raise InvalidInput(f"{path} must hold a JSON object of settings")
    return stored
