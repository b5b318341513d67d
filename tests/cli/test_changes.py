import json

import pytest

from gpucf.cli import tending
from gpucf.files import read_ratings
from tests.commands import Commands
from tests.services import work_off


def stored(commands):
    lines = commands("export", "ratings", "--format", "jsonl").splitlines()
    return sorted(tuple(json.loads(line).values())[:3] for line in lines)


def test_writes_need_no_worker(workerless):
    workerless("rate", "a", "x", "-2.5")
    workerless("rate", "-7", "x", "-.5", "--namespace", "default")
    workerless("rate", "--", "-b", "--y", 1)
    for command in ("rate c x 3", "rate a z 1", "rate a w 1", "increment a n", "increment a n 2"):
        workerless(*command.split())
    for command in ("delete-user c", "delete-item z"):
        workerless(*command.split())
    assert workerless.json("unrate", "a", "w")["version"] == 11
    expected = [("-7", "x", -0.5), ("-b", "--y", 1), ("a", "n", 1), ("a", "n", 2), ("a", "x", -2.5)]
    assert stored(workerless) == expected


def test_a_visitor_joins_an_account(workerless):
    workerless("rate", "visitor", "x", 4)
    assert workerless.json("merge-users", "visitor", "ann")["version"] == 2
    assert stored(workerless) == [("ann", "x", 4)]


def test_events_and_times_are_recorded_and_an_export_loads_back_the_same(workerless, tmp_path):
    workerless("configure", "--set", "events.purchase=3", "--set", "retention=9000d")
    workerless("record", "@ann", "=1+1", "purchase", "-2", "--timestamp", "2024-01-31T09:30")
    workerless("rate", "@ann", "tea", "dislike", "--timestamp", 1_700_000_000)
    assert "left out" in workerless("increment", "bob", "tea", "--timestamp", "1990-01-01")
    exported = workerless("export", "ratings")
    assert "'@ann" in exported
    assert "-2,2024-01-31T09:30:00Z" in exported
    workerless("load", "-", "--namespace", "copy", input=exported)
    assert workerless("export", "ratings", "--namespace", "copy") == exported


def test_hiding_and_showing(gpucf, example):
    gpucf("load", *example)
    gpucf("hide-item", "Star Wars")
    assert "Star Wars" not in gpucf("recommend", "Bob")
    gpucf("show-item", "Star Wars")
    assert "Star Wars" in gpucf("recommend", "Bob")


def test_load_says_what_it_understood(workerless, example):
    said = workerless("load", *example)
    for part in ("14 ratings by 3 users of 5 items", "scale: 1 to 5", "feedback: explicit"):
        assert part in said
    said = workerless("load", "-", "--replace", input="user,item\na,x\nb,y\n")
    assert "feedback: implicit" in said
    assert stored(workerless) == [("a", "x", 1), ("b", "y", 1)]
    stars = example[0].with_name("stars.csv")
    stars.write_text("user,item,rating\na,y,4\n")
    assert "set feedback" in workerless.error("load", stars)
    assert "scale: 0 to 9, as set" in workerless("load", *example, "--set", "scale=0,9")
    assert len(stored(workerless)) == 16


def test_items_load_alone(workerless, lone, tmp_path):
    path = tmp_path / "items.csv"
    path.write_bytes("a;b\nAmélie;7\n".encode("cp1252"))
    workerless("load", "--items", path, "--encoding", "cp1252", "--columns", "item=b,title=a")
    assert lone.items([7])[0].title == "Amélie"


def test_a_refused_load_changes_nothing(workerless, lone, example, tmp_path):
    bad = tmp_path / "bad.csv"
    bad.write_text("user,item,rating\na,x,4\nb,x,good\n")
    change = ("--set", "predict.k=3")
    assert "line 3" in workerless.error("load", bad, *change)
    assert "outside the scale" in workerless.error("load", *example, "--set", "scale=1,4")
    assert "missing.csv" in workerless.error("load", *example, "--items", "missing.csv", *change)
    assert "predict.kk" in workerless.error("load", *example, "--set", "predict.kk=3")
    assert lone.status().version == 0


@pytest.mark.parametrize("scale", [[1, 3], [1, 5]])
def test_settings_stay_when_the_server_refuses_the_ratings(
    workerless, lone, example, monkeypatch, scale
):
    lone.configure(scale=scale)
    words = ("load", *example, "--set", "scale=0,10", "--set", "predict.k=3")

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(type(lone), "rate_many", interrupt)
        assert workerless.error(*words) == "gpucf: interrupted"
    assert lone.settings().chosen() == {"scale": scale}
    workerless(*words)
    assert lone.settings().chosen() == {"scale": [0, 10], "predict": {"k": 3}}


def test_exported_ratings_load_back(gpucf, client, tmp_path):
    rows = [("007", "=1+1", 0.0), ("NA", "a,b", -1.25), ("7.0", "é", 3.0)]
    client.rate_many(rows)
    for name in ("ratings.parquet", "ratings.jsonl"):
        gpucf("export", "ratings", tmp_path / name)
        assert sorted(read_ratings(tmp_path / name).ratings) == sorted(rows)


def test_exported_lists_are_current(workerless, example):
    workerless("load", *example)
    assert "Bob,1,Star Wars," in workerless("export", "recommendations")
    workerless("rate", "Bob", "Star Wars", 5)
    assert workerless("export", "recommendations") == "id,rank,target,score,popular,title\n"
    assert "Alice,1,Bob," in workerless("export", "similar-users")


def test_configure(workerless, lone, tmp_path):
    path = tmp_path / "settings.json"
    path.write_text('{"predict": {"k": 5, "method": "item"}}')
    shown = workerless("configure", "--settings", path, "--set", "predict.k=7")
    assert "predict.k = 7  (set)\n" in shown
    assert "predict.negatives = false\n" in shown
    workerless("configure", "--set", "predict.k=null")
    assert lone.settings().chosen() == {"predict": {"method": "item"}}
    assert "unknown key" in workerless.error("configure", "--set", "settings=1")
    assert workerless.json("configure")["predict"]["method"] == "item"
    assert lone.status().version == 2
    path.write_text('{"predict": {"method": null}}')  # as `tune` restores a default
    workerless("configure", "--settings", path)
    assert lone.settings().predict.method == "baseline"
    assert "RATING" in workerless.error("rate", "Bob", "Up")


def test_schedules(workerless, lone, example):
    workerless("load", *example)
    assert "every 0:15:00" in workerless("recompute", "--every", "15m")
    assert lone.status().schedule.every == 900
    workerless("recompute", "--cron", "0 3 * * *")
    assert "cron 0 3 * * *" in workerless.run("status").stdout
    workerless("recompute", "--unschedule")
    assert lone.status().schedule is None


def test_a_recompute_stays_queued_without_a_worker(workerless, server, lone, example, monkeypatch):
    monkeypatch.setattr(tending, "_NO_WORKER_S", 0.1)
    workerless("load", *example)
    job = workerless.json("recompute", "--no-wait")["job"]
    assert "no worker is running" in workerless.error("recompute")
    work_off(server.url)
    assert lone.job(job).result(0).users == 3


def test_status(gpucf, workerless, example):
    gpucf("load", *example)
    gpucf("recompute")
    shown = gpucf("status")
    for part in ("persistence: none", "warning: ", "3 users and 5 items", "back end", "\nhealthy"):
        assert part in shown
    workerless("rate", "a", "x", 1)
    result = workerless.run("status", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["lag"] == 1
    assert "no worker serves" in result.stderr


def test_no_password_is_shown(server, tmp_path):
    server.redis.config_set("requirepass", "right-secret")
    for url in (
        f"unix://:wrong-secret@{server.socket}",
        f"unix://{tmp_path}/absent.sock?password=wrong-secret",
        "nonsense://:wrong-secret@",
    ):
        for words in (
            ["status"],
            ["recommend", "--all"],
            ["status", url],
            ["status", f"--uri={url}"],
        ):
            assert "secret" not in Commands(GPUCF_URL=url).error(*words)
    assert "secret" not in Commands(GPUCF_URL=url)("status", "--help")
