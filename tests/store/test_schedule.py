import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from gpucf import Client, InvalidInput
from gpucf.store import schedule
from gpucf.store.link import Link
from tests.oracle import EXAMPLE
from tests.services import DURABLE, Server, wait_until, work_off


def fall_due(server):
    server.redis.zadd("gpucf:due", dict.fromkeys(server.redis.zrange("gpucf:due", 0, -1), 1.5))


def fire(server):
    return [namespace.name for namespace in Link(server.url).run(schedule.fire_due())]


def test_of_many_workers_that_see_it_due_one_fires(server, lone):
    lone.rate_many(EXAMPLE)
    lone.schedule(every="1h")
    assert fire(server) == []
    fall_due(server)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(fire, [server] * 8)) == [[]] * 7 + [["default"]]
    assert lone.status().next_recompute > datetime.now(UTC) + timedelta(minutes=50)


def test_it_neither_overlaps_itself_nor_runs_with_nothing_changed(server, lone):
    def fires():
        fall_due(server)
        return bool(fire(server))

    lone.schedule(every=3600)
    assert not fires()
    lone.rate_many(EXAMPLE)
    assert fires()
    lone.rate("Bob", "Up", 3)
    assert not fires()
    work_off(server.url)
    assert not fires()
    lone.rate("Bob", "Up", 4)
    assert fires()
    work_off(server.url)
    lone.rate("Bob", "Up", 5)
    lone.unschedule()
    assert not server.redis.exists("gpucf:due", "gpucf:schedules")


def test_running_workers_fire_it(client):
    client.rate_many(EXAMPLE)
    client.schedule(every=1)
    assert wait_until(lambda: client.status().last_recompute).version == 1
    client.unschedule()


def test_it_survives_a_restart_and_being_set_again():
    with Server(*DURABLE) as server, Client(server.url) as client:
        client.rate_many(EXAMPLE)
        client.schedule(every="1d")
        fall_due(server)
        server.kill()
        server.start()
        client.schedule(every=timedelta(days=1))
        assert fire(server) == ["default"]


def test_cron_is_in_utc(lone):
    lone.schedule(cron="30 3 * * 1")
    due = lone.status().next_recompute
    assert (due.weekday(), due.hour, due.minute, due.tzinfo) == (0, 3, 30, UTC)
    assert timedelta() < due - datetime.now(UTC) <= timedelta(days=7)


@pytest.mark.parametrize(
    "wanted",
    [
        {},
        {"every": "soon"},
        {"every": 0},
        {"cron": "0 0 31 2 *"},
        {"every": 5, "cron": "* * * * *"},
    ],
)
def test_a_bad_schedule_is_refused(lone, wanted):
    with pytest.raises(InvalidInput):
        lone.schedule(**wanted)


def test_schedules_of_a_newer_gpucf_do_not_hold_up_the_others(server, lone):
    for name in "abc":
        lone.in_namespace(name).rate_many(EXAMPLE)
        lone.in_namespace(name).schedule(every="1h")
    server.redis.hset("gpucf:schedules", "a", '{"zone": "CET"}')
    server.redis.hset("gpucf:ns:b:meta", "format", 99)
    fall_due(server)
    assert fire(server) == ["c"]


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 0 3 * * *", "five fields"),
        ("0 0 1 1 * 0 2099", "five fields"),
        ("0 3 * *", "five fields"),
        ("", "five fields"),
        ("@reboot", "@daily"),
        ("R 3 * * *", "random"),
        ("0 r(1-5)/2 * * *", "random"),
        ("H 3 * * *", "hashed"),
        ("0 24 * * *", "out of range"),
    ],
)
def test_a_refused_cron_expression_has_a_cause(cron, cause):
    with pytest.raises(InvalidInput, match=cause):
        schedule.Schedule.of(cron=cron)


@pytest.mark.parametrize(
    ("cron", "first", "second"),
    [
        (" @Daily\n", "01-02 00:00", "01-03 00:00"),
        ("0 3-3 * * *", "01-01 03:00", "01-02 03:00"),
        ("0 03-3/2 * * THU-thu", "01-03 03:00", "01-10 03:00"),
        ("1-10/9 0 * * *", "01-01 00:01", "01-01 00:10"),
        ("0 0 L * *", "01-31 00:00", "02-28 00:00"),
        ("0 0 ? * fri#2", "01-11 00:00", "02-08 00:00"),
    ],
)
def test_when_cron_fires(cron, first, second):
    at = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
    for expected in (first, second):
        at = schedule.Schedule.of(cron=cron).next_after(at)
        assert f"{datetime.fromtimestamp(at, UTC):%m-%d %H:%M}" == expected


@pytest.mark.parametrize("cron", ["0 0 3 * * *", "0 0 1 1 * 0 2020", "R * * * *"])
def test_a_stored_schedule_that_is_not_valid_is_only_a_warning(server, lone, cron):
    lone.rate_many(EXAMPLE)
    lone.schedule(every="1h")
    server.redis.hset("gpucf:schedules", "default", json.dumps({"every": None, "cron": cron}))
    fall_due(server)
    assert fire(server) == []
    status = lone.status()
    assert (status.schedule, status.next_recompute) == (None, None)
    assert cron in status.warnings[0]
    assert "--unschedule" in status.warnings[0]
    lone.schedule(cron="@daily")
    assert lone.status().schedule_warning is None
