"""Periodic recomputes. Schedules live in Redis, and whichever worker comes first fires them."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from gpucf.errors import InvalidInput, UnsupportedFormat
from gpucf.store.jobs import BULK, new_job
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, send
from gpucf.store.runs import RUNS_SCRIPT
from gpucf.validation import Checked, as_seconds


def _seconds(interval: object) -> object:
    return as_seconds(interval) if isinstance(interval, str | timedelta) else interval


class Schedule(Checked):
    """Either an interval in seconds, or a cron expression in UTC."""

    every: Annotated[float, BeforeValidator(_seconds), Field(ge=1, le=366 * 86_400)] | None = None
    cron: Annotated[str, Field(max_length=500)] | None = None

    def next_after(self, timestamp: float) -> float:
        if self.every is not None:
            return timestamp + self.every
        from croniter import croniter

        return float(croniter(self.cron, datetime.fromtimestamp(timestamp, UTC)).get_next(float))

    @model_validator(mode="after")
    def _fires(self) -> Self:
        if (self.every is None) == (self.cron is None):
            raise ValueError("a schedule takes either `every` or `cron`")
        try:
            self.next_after(datetime.now(UTC).timestamp())
        except ValueError as error:
            raise ValueError(
                f"{self.cron!r} is not a cron expression that fires: {error}"
            ) from None
        return self


def store(namespace: Namespace, schedule: Schedule | None) -> Operation[None]:
    """Replace the namespace's schedule. None removes it."""
    now = int((yield from send("TIME"))[0])
    yield from RUNS_SCRIPT.call(
        "schedule",
        prefix=namespace.prefix,
        namespace=namespace.name,
        schedule=schedule.model_dump_json() if schedule else None,
        due=schedule.next_after(now) if schedule else None,
    )


def fire_due() -> Operation[list[Namespace]]:
    """Enqueue the recomputes that are due and needed. Missed times are not made up for."""
    now, *due = yield from RUNS_SCRIPT.call("due")
    fired = []
    for name, stored, was_due in due:
        namespace = Namespace(name.decode())
        with suppress(InvalidInput, UnsupportedFormat):  # left for a newer gpucf's workers
            enqueued = yield from RUNS_SCRIPT.call(
                "fire",
                prefix=namespace.prefix,
                namespace=namespace.name,
                was_due=was_due.decode(),
                due=Schedule.of(**json.loads(stored)).next_after(float(now)),
                job=new_job("recompute", BULK, namespace),
            )
            if enqueued:
                fired.append(namespace)
    return fired
