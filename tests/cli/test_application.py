import json
import logging
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from typer.main import get_command

from gpucf.cli.logs import Logs
from gpucf.cli.menu import program
from gpucf.cli.terminal import table
from gpucf_workers.worker import Worker
from gpucf_workers.worker_options import WorkerOptions
from tests.commands import PROGRAM, environment, run_process

COMMANDS = get_command(program()).commands
MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("recomend 1", "Did you mean"),
        ("rate a", "ITEM"),
        ("rate a b good", "not a number"),
        ("rate a b nan", "finite"),
        ("rate -a b 1", "put -- before"),
        ("recommend 1 --bogus", "--bogus"),
        ("recommend 1 -n", "-n needs a value"),
        ("recommend 1 -n 0", "greater than or equal to 1"),
        ("recommend", "or give --all"),
        ("recommend 1 --all", "or give --all"),
        ("recommend 1 --ratings absent.csv", "absent.csv"),
        ("recommend 1 --items absent.csv", "--items goes with --ratings"),
        ("recommend 1 --cached --set recommend.k=3", "--cached cannot"),
        ("recommend 1 --json -o -", "standard output"),
        ("recommend 1 --ratings absent.csv --set k", "KEY=VALUE"),
        ("similar-users 1 --least --cached", "never cached"),
        ("recommend-for --rated a", "ITEM=RATING"),
        ("predict a", "give a user and items"),
        ("load --replace --items absent.csv", "name a ratings file"),
        ("recompute --every soon", "interval"),
        ("recompute --every 1m --unschedule", "only one"),
        ("worker --memory lots", "4GB"),
        ("status", "start it with `gpucf up`"),
    ],
)
def test_bad_input_gets_one_line(offline, command, cause):
    assert cause in offline.error(*command.split())


def test_help_and_version(offline):
    assert "recommend-for" in offline()
    assert offline("--version") == f"gpucf {metadata.version('gpucf')}\n"


def test_each_option_has_one_variable():
    variables = {}
    for name, command in COMMANDS.items():
        for option in command.params:
            variables.setdefault(option.opts[0], set()).add(option.envvar)
            if name in ("up", "worker", "serve"):
                assert re.fullmatch(r"GPUCF_\w+", option.envvar or ""), (name, option.opts)
    named = {option: found for option, found in variables.items() if found != {None}}
    assert all(len(found) == 1 for found in named.values()), named
    assert len(set.union(*named.values())) == len(named)
    assert {"--url", "--namespace", "--data-dir", "--device", "--log-format"} <= named.keys()
    listed = re.findall(r"^\| `(--[\w-]+)` \| `(GPUCF_\w+)` \|", MANUAL.read_text(), re.MULTILINE)
    assert sorted(listed) == sorted((option, *found) for option, found in named.items())


def test_the_manual_names_every_command():
    assert [name for name in COMMANDS if not re.search(f"`{name}[` ]", MANUAL.read_text())] == []


def test_a_worker_takes_every_option(offline, monkeypatch):
    started = []
    monkeypatch.setattr(Logs, "set_up", lambda _: None)
    monkeypatch.setattr(Worker, "__init__", lambda _, url, options: started.append(options))
    monkeypatch.setattr(Worker, "work", lambda _: None)
    limits = "--memory 4GB --lease 2 --job-timeout 3 --result-ttl 4 --failure-ttl 5"
    offline("worker", *f"{limits} --name w --queue bulk --threads 1".split())
    [options] = started
    assert options.model_fields_set == WorkerOptions.model_fields.keys()
    assert (options.memory_bytes, options.lease_s, options.failure_ttl_s) == (4e9, 2, 5)
    assert WorkerOptions.of(memory="512MiB").memory_bytes == 512 << 20
    assert WorkerOptions.of(memory="2g").memory_bytes == 2e9


def imported(folder, *words, **variables):
    result = run_process(folder, *words, PYTHONPROFILEIMPORTTIME="1", **variables)
    assert result.returncode == 0, result.stderr[-500:]
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_commands_load_only_what_they_need(tmp_path, gpucf, example):
    gpucf("load", *example)
    gpucf("recompute")
    assert not imported(tmp_path, "--help") & {"torch", "numpy", "redis"}
    for words in (["recommend", "Bob"], ["rate", "Bob", "Batman", 1]):
        found = imported(tmp_path, *words, **gpucf.environment)
        assert "redis" in found
        assert not found & {"torch", "pyarrow", "rich"}
    cached = imported(tmp_path, "similar-items", "Batman", "--cached", **gpucf.environment)
    assert not cached & {"numpy", "gpucf.client"}
    assert not imported(tmp_path, "recommend", "Bob", "--ratings", *example) & {"numba", "redis"}


def test_a_closed_pipe_ends_quietly(tmp_path, gpucf):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = environment(tmp_path, **gpucf.environment)
    with subprocess.Popen([PROGRAM, "configure", "--json"], env=env, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_columns_line_up():
    lines = table(["id", "unused", "n"], [["日本", "", "5"], ["a", "", "-10.5"]])
    assert lines == ["id        n", "日本      5", "a     -10.5"]


def test_json_logs_hold_uvicorns_records_and_no_password(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    Logs("json").set_up()
    logging.getLogger("uvicorn.error").info("at %s", "redis://:secret@host")
    logging.getLogger("gpucf").debug("too fine")
    logging.getLogger("gpucf_workers.worker").error("failed", exc_info=ValueError("why"))
    logging.captureWarnings(False)
    first, second = map(json.loads, capsys.readouterr().err.splitlines())
    assert (first["level"], first["message"]) == ("info", "at redis://***@host")
    assert second["exception"] == "ValueError: why"


def test_only_commands_that_take_items_have_flags_for_them(offline):
    for command in ("load", "demo", "recommend", "evaluate", "tune"):
        text = offline(command, "--help")
        assert "--columns" in text
        assert ("--item-columns" in text) == (command not in ("evaluate", "tune"))
