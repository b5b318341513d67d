"""Run `gpucf` as a user does: in this process, or as a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
from typer.testing import CliRunner

from gpucf.cli.menu import program
from tests.services import stop, wait_until

PROGRAM = str(Path(sys.executable).with_name("gpucf"))


class Commands:
    """Calling it runs a command that must succeed, and returns what it printed."""

    def __init__(self, **environment):
        self.environment = environment

    def __call__(self, *words, input=None):
        result = self.run(*words, input=input)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def error(self, *words):
        """The one line with which the command must fail."""
        result = self.run(*words)
        assert result.exit_code != 0
        assert result.stdout == ""
        [line] = result.stderr.splitlines()
        assert line.startswith("gpucf: ")
        return line

    def run(self, *words, input=None):
        words = list(map(str, words))
        app = program(*words[:1])
        return CliRunner().invoke(app, words, input, self.environment, catch_exceptions=False)


def environment(folder, **variables):
    """This process's, with no variable that could lead to a real service."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GPUCF_")}
    return kept | {"GPUCF_DATA_DIR": str(folder / "data")} | variables


def run_process(folder, *words, **variables):
    command = [PROGRAM, *map(str, words)]
    env = environment(folder, **variables)
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)


class Up:
    """`gpucf up`, started in `folder` and keeping its data under it."""

    def __init__(self, folder, *words, **variables):
        self._log = folder / "up.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [PROGRAM, "up", *map(str, words)],
                cwd=folder,
                env=environment(folder, **variables),
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        stop(self.process)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log
            return "gpucf is ready" in self.log

        wait_until(is_ready, 300)  # a first start compiles the kernels

    def children(self):
        return psutil.Process(self.process.pid).children()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
