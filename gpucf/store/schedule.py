"""Periodic recomputes. Schedules live in Redis, and whichever worker comes first fires them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from gpucf.errors import InvalidInput, UnsupportedFormat
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send
from gpucf.store.submitting import BULK, new_job
from gpucf.validation import Checked, as_seconds, describe

_NAMES = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_RANGE_OF_ONE = re.compile(r"\b0*(\w+)-0*\1\b(?:/[1-9]\d*)?")

_SCRIPT = Script("room", "jobs", "schedules")


def _seconds(interval: object) -> object:
    return as_seconds(interval) if isinstance(interval, str | timedelta) else interval


def _for_croniter(cron: str) -> str:
    """Refuse or rewrite what croniter would read otherwise than a user of cron expects."""
    fields = cron.lower().split()
    if len(fields) == 1 and fields[0] in _NAMES:
        return fields[0]
    if len(fields) != 5:  # it takes a sixth for seconds, and a seventh for years
        raise ValueError(
            "it must have five fields (minute, hour, day, month and weekday), with no seconds "
            f"or year, or be one of {', '.join(_NAMES)}"
        )
    if any(field.startswith(("r", "h")) for field in fields):  # R is drawn anew at each reading
        raise ValueError("random (R) and hashed (H) fields are not supported, so give a number")
    return _RANGE_OF_ONE.sub(r"\1", " ".join(fields))  # it takes 3-3 for every value


class Schedule(Checked):
    """Either an interval in seconds, or a cron expression in UTC."""

    every: Annotated[float, BeforeValidator(_seconds), Field(ge=1, le=366 * 86_400)] | None = None
    cron: Annotated[str, Field(max_length=500)] | None = None

    def next_after(self, timestamp: float) -> float:
        if self.every is not None:
            return timestamp + self.every
        from croniter import croniter

        times = croniter(_for_croniter(self.cron or ""), datetime.fromtimestamp(timestamp, UTC))
        return float(times.get_next(float))

    @model_validator(mode="after")
    def _fires(self) -> Self:
        if (self.every is None) == (self.cron is None):
            raise ValueError("a schedule takes either `every` or `cron`")
        try:
            self.next_after(datetime.now(UTC).timestamp())
        except ValueError as error:
            raise ValueError(f"the cron expression {self.cron!r} cannot be used: {error}") from None
        return self


def parse(stored: bytes | None) -> tuple[Schedule | None, str | None]:
    """The schedule, or else a warning: another version may have stored what this one refuses."""
    try:
        return Schedule.model_validate_json(stored) if stored else None, None
    except ValidationError as error:
        return None, (
            f"the stored schedule does not run ({describe(error)}); replace it with "
            "`gpucf recompute --cron` or `--every`, or remove it with `--unschedule`"
        )


def store(namespace: Namespace, schedule: Schedule | None) -> Operation[None]:
    """Replace the namespace's schedule. None removes it."""
    options = yield from as_options(schedule)
    yield from _SCRIPT.call(
        "schedule", prefix=namespace.prefix, namespace=namespace.name, **options
    )


def as_options(schedule: Schedule | None) -> Operation[dict[str, Any]]:
    """What a script needs to store it."""
    if schedule is None:
        return {}
    now = int((yield from send("TIME"))[0])
    return {"schedule": schedule.model_dump_json(), "due": schedule.next_after(now)}


def fire_due() -> Operation[list[Namespace]]:
    """Enqueue the recomputes that are due and needed. Missed times are not made up for."""
    now, *due = yield from _SCRIPT.call("due")
    fired = []
    for name, stored, was_due in due:
        namespace = Namespace(name.decode())
        # What cannot be read stays due, since it may be for a newer gpucf's workers.
        if not (schedule := parse(stored)[0]):
            continue
        with suppress(InvalidInput, UnsupportedFormat):
            enqueued = yield from _SCRIPT.call(
                "fire",
                prefix=namespace.prefix,
                namespace=namespace.name,
                was_due=was_due.decode(),
                due=schedule.next_after(float(now)),
                job=new_job("recompute", BULK, namespace),
            )
            if enqueued:
                fired.append(namespace)
    return fired
