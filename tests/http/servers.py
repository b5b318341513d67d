"""`gpucf serve` as a process on a free loopback port."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.services import stop, wait_until

SERVE = [sys.executable, "-m", "gpucf", "serve"]


class Api(NamedTuple):
    url: str
    process: subprocess.Popen
    log: Path


def environment(**variables):
    """Only the GPUCF_* variables given, whatever the developer has set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GPUCF_")}
    return kept | {f"GPUCF_{name.upper()}": str(value) for name, value in variables.items()}


@contextmanager
def serving(url, most_files=None, **variables):
    limit = ["sh", "-c", f'ulimit -n {most_files} && exec "$@"', "sh"] if most_files else []
    with tempfile.NamedTemporaryFile() as output:
        log = Path(output.name)
        variables = environment(url=url, port=0, **variables)
        process = subprocess.Popen(limit + SERVE, env=variables, stdout=output, stderr=output)

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://[\d.]+:\d+", log.read_text())

        try:
            yield Api(wait_until(address)[0], process, log)
        finally:
            stop(process)
