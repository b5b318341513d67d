"""A whole namespace to a file and back."""

import asyncio
import io
import json
import random
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from gpucf import AsyncClient, InvalidInput, Recommender, UnknownNamespace, UnsupportedFormat
from gpucf.archive import read_archive, write_archive
from gpucf.client import backups
from gpucf.results import Choice
from gpucf.store import log
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.submitting import QUEUES
from gpucf.writes import ItemTable
from gpucf_workers.replica import Replica
from tests.oracle import EXAMPLE
from tests.timeline import fads
from tests.workers.lanes import Lanes
from tests.workers.lists import ROWS, assert_published

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
NOW = datetime.now(UTC)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backup.gpucf"


@pytest.fixture
def worker(server):
    return Lanes(server, QUEUES)


def contents(model):
    items = [(*item, item.hidden) for item in model.all_items()]
    return sorted(model.interactions().rows(), key=repr), items, model.settings.chosen()


def replayed(server, name="default"):
    """What a worker that starts now would hold."""
    replica = Replica(Link(server.url), Recommender()._model.backend, Namespace(name))
    replica.catch_up()
    return Recommender.of_model(replica.model)


def write_at_random(client, rng):
    user, other, item = f"u{rng.randrange(6)}", f"u{rng.randrange(6)}", f"i{rng.randrange(6)}"
    when = rng.choice([None, NOW - timedelta(days=rng.randrange(8), hours=1)])
    rows = [(user, f"i{n}", 1, NOW - timedelta(days=n, hours=1), "view") for n in range(4)]
    rng.choice(
        [
            lambda: client.rate(user, item, rng.randrange(1, 5), when),
            lambda: client.record(user, item, "purchase", 2, when),
            lambda: client.rate_many(rows, items=[(item, "Loaded")]),
        ]
        * 4
        + [
            lambda: client.unrate(user, item),
            lambda: client.delete_user(user),
            lambda: client.delete_item(item),
            lambda: client.merge_users(user, other),
            lambda: client.hide_item(item),
            lambda: client.show_item(item),
            lambda: client.describe_items([(item, rng.choice(["", None, user]), [other])]),
            lambda: client.configure(retention=rng.choice([None, "3d", "6d"])),
        ]
    )()


@pytest.mark.parametrize("seed", range(3))
def test_a_backup_holds_what_a_worker_does(server, lone, worker, path, seed):
    rng = random.Random(seed)
    lone.configure(feedback="implicit")
    for round_ in range(6):
        for _ in range(25):
            write_at_random(lone, rng)
        if round_ == 2:
            lone.recompute()
            worker.work_off()
        assert lone.save(path).version == lone.status().version
        assert contents(Recommender.load(path)) == contents(replayed(server))
        if round_ == 3:
            lone.restore(path)


def test_a_restore_leaves_nothing_of_what_was_there(server, lone, worker, path):
    source = lone.in_namespace("source")
    source.rate_many(ROWS, items=[("i1", "One", ["odd"])], settings={"predict.k": 7})
    source.hide_item("i2")
    source.schedule(cron="0 4 * * *")
    source.save(path)
    lone.rate_many(EXAMPLE, items=[("i1", "Old", ["x"]), ("i3", "Old")], settings={"scale": (0, 9)})
    lone.hide_items(["i3", "Batman"])
    lone.schedule(every="1h")
    lone.recompute()
    worker.work_off()

    with pytest.raises(InvalidInput, match=r"version 2, with 14 ratings.*--replace"):
        lone.restore(path, replace=False)
    receipt = lone.restore(path)
    assert receipt.version == 3
    assert "replaced version 2: 14 ratings by 3 users of 5 items" in receipt.report[1]
    assert lone.cached.recommend("Bob") is None
    assert lone.items(["i1", "i3"]) == [("i1", "One", ("odd",)), ("i3", None, ())]
    assert (lone.hidden_items(), lone.settings()) == (["i2"], source.settings())
    assert lone.status().schedule.cron == "0 4 * * *"

    items, _ = lone.submit.all_items(), lone.show_item("i2")
    assert contents(replayed(server))[:1] == contents(replayed(server, "source"))[:1]
    lone.recompute()
    worker.work_off()  # it has followed the log from before the restore
    assert items.result(0) == replayed(server).all_items() == replayed(server, "source").all_items()
    assert not any(item.hidden for item in items.result(0))
    assert_published(lone, ROWS, 4)

    Recommender(EXAMPLE).save(path)
    lone.restore(path)
    assert (lone.status().schedule, server.redis.zscore("gpucf:due", "default")) == (None, None)


def test_many_titles_are_replaced_too(lone, path):
    model = Recommender(EXAMPLE)
    model.describe_items([(f"new{n}", "New") for n in range(2500)])
    model.save(path)
    lone.describe_items([(f"old{n}", "Old") for n in range(2500)] + [("new1", "Old", ["old"])])
    lone.restore(path)
    assert lone.items(["old1", "new1"]) == [("old1", None, ()), ("new1", "New", ())]


def test_a_backup_keeps_its_schedule_choice_and_tables_through_the_library(lone, worker, path):
    lone.rate_many(fads(1500), settings={"recommend.ease_share": 1})
    lone.schedule(every="15m")
    lone.recompute()
    worker.work_off()
    lone.save(path)
    assert read_archive(path).whole.tables.keys() == {"ease", "nearby"}
    Recommender.load(path).save(path)
    copy = lone.in_namespace("copy")
    copy.restore(path, replace=False)
    found, users = copy.status(), lone.interactions().users
    assert found.schedule.every == 900
    assert found.choice == lone.status().choice.model_copy(update={"version": 0})
    lists = copy.submit.recommend_many(users)
    worker.work_off()
    assert [each.ids for each in lists.result(0)] == [
        each.ids for each in lone.cached.recommend_many(users)
    ]

    lone.record_many([(user, "new", "view") for user in users])
    lone.save(path)
    assert not read_archive(path).whole.tables  # they would pass for current


def test_a_deleted_user_is_not_in_the_file_and_only_its_owner_reads_it(lone, path):
    with pytest.raises(UnknownNamespace):
        lone.save(path)
    assert not list(path.parent.iterdir())
    lone.replace_all([*EXAMPLE, ("forget-me", "Batman", 1)])
    lone.delete_user("forget-me")
    path.write_text("an older one")
    path.chmod(0o644)
    lone.save(path)
    assert b"forget-me" not in path.read_bytes()
    assert (path.stat().st_mode & 0o777, list(path.parent.iterdir())) == (0o600, [path])


@pytest.mark.parametrize("upheaval", ["writes", "compaction", "restore"])
def test_a_backup_is_one_version_whatever_happens_between_its_reads(
    server, lone, worker, path, upheaval
):
    """At each version, the one title and the one hidden item name the one rating's value."""

    def advance():
        number = lone.status().version + 1
        model = Recommender([("u", "i", number)])
        model.describe_items([("i", str(number))])
        if upheaval == "restore":
            model.save(path)
            return lone.restore(path)
        receipt = lone.replace_all([("u", "i", number)], items=[("i", str(number))])
        if upheaval == "compaction":
            link.run(log.trim_overdue(at_once=True))
        return receipt

    def interrupted(operation, before):
        replies, step = None, 0
        try:
            while True:
                commands = operation.send(replies)
                if (step := step + 1) == before:
                    advance()
                replies = yield commands
        except StopIteration:
            return step

    link, before = Link(server.url), 0
    advance()
    while True:
        file, before = io.BytesIO(), before + 1
        if link.run(interrupted(backups.save(Namespace("default"), file), before)) < before:
            break
        version, _, whole, _ = read_archive(file)
        assert (whole.interactions.values[0], whole.items[0].title) == (version, str(version))
    assert before > 8


def test_format_1_is_backed_up_untouched_and_restored(server, lone, path):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    for line in (FORMAT_1 / "redis.jsonl").read_text().splitlines():
        server.redis.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    lone.save(path)
    assert server.redis.hget("gpucf:ns:default:meta", "format") == b"1"
    for name, file in (("namespace", path), ("model", FORMAT_1 / "model.gpucf")):
        lone.in_namespace(name).restore(file)
        model = replayed(server, name)
        assert sorted(map(list, model.ratings())) == expected["ratings"]
        assert (model.hidden_items(), model.settings.recommend.method) == (["Titanic"], "item")
    assert contents(replayed(server, "namespace")) == contents(replayed(server))
    assert lone.in_namespace("namespace").status().feedback == lone.status().feedback


def rezipped(path, compression=zipfile.ZIP_STORED, **changes):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in parts.items():
            archive.writestr(name, changes.get(name.partition(".")[0], bytes)(data))


def rewritten(path, rows=None, schedule=None, **changes):
    saved = read_archive(path)
    changes["interactions"] = replace(saved.whole.interactions, **rows or {})
    write_archive(saved._replace(whole=replace(saved.whole, **changes), schedule=schedule), path)


ZEROS, FAR = np.zeros(14, np.int32), np.full(14, 99, np.int32)
DAMAGE = {
    "No such file": lambda path: path.unlink(),
    "not a zip": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "CRC": lambda path: path.write_bytes(path.read_bytes().replace(b"Alice", b"Alica")),
    "model.json": lambda path: zipfile.ZipFile(path, "w").close(),
    "20 times": lambda path: rezipped(path, zipfile.ZIP_DEFLATED, items=lambda _: bytes(1 << 22)),
    "another method": lambda path: rezipped(path, zipfile.ZIP_BZIP2),
    "more rows": lambda path: rezipped(
        path, ratings=lambda data: data.replace(b'["f4",56,14]', b'["b1",1,1e9]')
    ),
    "not listed": lambda path: rewritten(path, {"item_codes": FAR}),
    "type or length": lambda path: rewritten(path, {"user_codes": ZEROS[1:]}),
    "finite": lambda path: rewritten(path, {"values": np.full(14, np.nan, np.float32)}),
    "distinct": lambda path: rewritten(path, {"users": ["a", "a", "b"]}),
    "gpucf model": lambda path: rewritten(path, {"times": np.full(14, 2**62)}),
    "is not listed": lambda path: rewritten(
        path, tables={"ease": ItemTable(["a"], ZEROS, FAR, np.ones(14, np.float32))}
    ),
    "unknown key": lambda path: rewritten(path, choice=Choice({"x": 1}, True, 1, 0, 0, 1, 1)),
    "cron": lambda path: rewritten(path, schedule={"cron": "never"}),
}


def test_a_bad_file_changes_nothing(server, lone, path):
    lone.rate_many(ROWS)
    before = {key: server.redis.dump(key) for key in server.redis.keys("*")}
    model = Recommender(EXAMPLE)
    for cause, damage in DAMAGE.items():
        model.save(path)
        damage(path)
        with pytest.raises(InvalidInput, match=cause):
            lone.restore(path)
    model.save(path)
    rezipped(path, model=lambda _: b'{"format": 99}')
    with pytest.raises(UnsupportedFormat):
        lone.restore(path)
    assert {key: server.redis.dump(key) for key in server.redis.keys("*")} == before


@pytest.mark.parametrize("file", [5, None, b"backup", io.StringIO()])
def test_what_is_no_path_or_binary_file_is_refused(client, file):
    client.rate_many(EXAMPLE)
    for call in (client.save, client.restore, Recommender(EXAMPLE).save, Recommender.load):
        with pytest.raises(InvalidInput, match="expected a path"):
            call(file)


def test_the_async_client_has_it_all(server, path):
    async def main():
        async with AsyncClient(server.url) as client:
            await client.configure(feedback="implicit")  # and no ratings
            await client.save(path)
            await client.in_namespace("copy").restore(path)
            await client.drop_namespace()
            copy = client.in_namespace("copy")
            return await client.namespaces(), await copy.settings(), await copy.interactions()

    names, settings, rows = asyncio.run(main())
    assert (names, settings.feedback, len(rows)) == (["copy"], "implicit", 0)
