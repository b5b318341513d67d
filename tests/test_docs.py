"""The docs' code blocks run, and their links lead somewhere.

`<!-- not run -->` on the line before a block leaves it out.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from markdown_it import MarkdownIt

from tests.commands import PROGRAM, Up, is_gone
from tests.films import write_films
from tests.services import free_port, wait_until

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NOT_RUN = "<!-- not run -->"
COMMAND = re.compile(r"^(gpucf|curl) ", re.MULTILINE)
STARTS_SERVICE = re.compile(r"^gpucf up\b.*&", re.MULTILINE)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    found = tokens(page)
    return [
        block
        for before, block in pairwise(found)
        if block.type == "fence"
        and (block.info in ("python", "sh") or COMMAND.search(block.content))
        and before.content.strip() != NOT_RUN
    ]


@pytest.fixture(scope="module")
def running():
    """The data folder and HTTP port of a service, for pages that do not start their own."""
    port = free_port()
    with tempfile.TemporaryDirectory() as name, Up(Path(name), "--workers=1", "--port", port) as up:
        up.wait_until_ready()
        yield Path(name) / "data", port


def run_shell(script, stack):
    """What the script leaves in the background stops when `stack` closes."""
    log = Path("shell.log")
    with log.open("a") as output:
        shell = subprocess.Popen(
            ["bash", "-exo", "pipefail", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    stack.callback(stop_group, shell.pid)
    assert shell.wait(300) == 0, log.read_text()


def stop_group(group):
    members = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError):
            if os.getpgid(process.pid) == group:
                members.append(process)
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGTERM)
    wait_until(lambda: all(map(is_gone, members)))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    if any(STARTS_SERVICE.search(block.content) for block in blocks(page)):
        data, port = tmp_path / "data", free_port()
    else:
        data, port = request.getfixturevalue("running")
    for name in [name for name in os.environ if name.startswith("GPUCF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GPUCF_DATA_DIR", str(data))
    monkeypatch.setenv("PATH", str(Path(PROGRAM).parent), prepend=os.pathsep)
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    (tmp_path / ".curlrc").write_text('fail\nnoproxy = "*"\n')
    write_films(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    namespace = {}
    with ExitStack() as stack:
        for block in blocks(page):
            if block.info == "python":
                code = "\n" * (block.map[0] + 1) + block.content  # errors name the page's line
                exec(compile(code, str(page), "exec"), namespace)
            else:
                assert COMMAND.search(block.content), f"mark this {NOT_RUN}:\n{block.content}"
                run_shell(re.sub(r"(:|--port )8000\b", rf"\g<1>{port}", block.content), stack)


def anchors(page):
    found = tokens(page)
    headings = [found[at + 1].content for at, t in enumerate(found) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            if link := child.attrs.get("href") or child.attrs.get("src"):
                yield urlsplit(link)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for link in links(page):
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists(), link.path
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.path for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked
