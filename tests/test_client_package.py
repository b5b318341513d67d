"""gpucf-client, in environments that hold only what it declares."""

import os
import signal
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.installing import ROOT, Environment, borrow, build, imported_by
from tests.sentinel import HOST, Replicated, make_certificate

FOLDER = ROOT / "deploy/client"
PROJECT = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]
FULL_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED = PROJECT["dependencies"]
EXTRAS = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
APP = ROOT / "tests/client_app.py"
RATINGS = "user,item,rating,date\na,x,4,2024-03-01\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(FOLDER, tmp_path_factory.mktemp("dist"))["wheel"]


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    """Makes an environment that borrows some libraries."""
    tools = borrow(["pip", "hatchling"], tmp_path_factory.mktemp("tools") / "tools")

    def create(*borrowed):
        libraries = borrow(borrowed, tmp_path_factory.mktemp("borrowed") / "libraries")
        return Environment(tmp_path_factory.mktemp("venv"), tools, libraries)

    return create


@pytest.fixture(scope="module")
def plain(create, wheel):
    fresh = create(*NEEDED)
    fresh.install(wheel)
    return fresh


@pytest.fixture(scope="module", params=["plain", "oldest plain", "oldest extras"])
def app(request, create, wheel):
    """Runs a function of client_app.py, and returns the lines that it printed."""
    wanted = NEEDED + EXTRAS if "extras" in request.param else NEEDED
    if "oldest" not in request.param:
        fresh = create(*wanted)
    elif os.environ.get("GPUCF_TEST_OLDEST") and sys.version_info < (3, 12):
        fresh = create()
        pins = [line.replace(">=", "==") for line in wanted]
        # Not `Environment.pip`, which would take what its tools hold for installed.
        pip = [sys.executable, "-I", "-m", "pip", "--python", fresh.python, "install", "-q"]
        subprocess.run([*pip, "--no-compile", "--only-binary=:all:", *pins], check=True)
    else:
        pytest.skip("set GPUCF_TEST_OLDEST=1, on Python 3.11, to download the oldest libraries")
    fresh.install(wheel)

    def app(*words):
        ran = fresh.run("-W", "error::DeprecationWarning", APP, *words)
        assert (ran.returncode, ran.stderr) == (0, "")
        return ran.stdout.splitlines()

    app.has_extras = "extras" in request.param
    return app


@pytest.fixture(scope="module")
def answer_in_full(service):
    lines = subprocess.check_output([sys.executable, APP, "day", service.url], text=True)
    assert "Crème" in lines
    return lines.splitlines()[0]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    tls = make_certificate(tmp_path_factory.mktemp("tls"))
    with Replicated(password="secret", sentinel_password="other", tls=tls) as servers:
        yield servers, tls[1]


def test_both_clients_answer_as_in_the_full_package(app, service, answer_in_full):
    assert app("day", service.url) == [answer_in_full] * 2


def test_every_module_and_model_loads(app):
    assert {"Settings", "Schedule"} < set(app("models"))


def test_a_file_loads_or_the_error_names_the_extra(app, server, tmp_path):
    (path := tmp_path / "ratings.csv").write_text(RATINGS)
    blocking, later = app("load", server.url, path)
    assert blocking == later
    assert ("accepted" if app.has_extras else "`files` extra") in blocking


def test_the_extras_are_enough_to_load_a_file(create, wheel, server, tmp_path):
    (path := tmp_path / "ratings.csv").write_text(RATINGS)
    fresh = create(*NEEDED, *EXTRAS)
    fresh.install(wheel)
    assert fresh.run(APP, "load", server.url, path).stdout.split() == ["accepted"] * 2


def test_each_kind_of_url_is_served_or_refused_with_its_cause(app, secured):
    servers, authority = secured
    direct = f"rediss://:secret@{HOST}:{servers.primary.port}"
    misnamed = f"{direct.replace(HOST, 'localhost')}?ssl_ca_certs={authority}"
    outcomes = {
        servers.url: "accepted",
        servers.url.replace(HOST, "localhost"): "Hostname mismatch",
        f"{direct}/2?ssl_ca_certs={authority}": "accepted",
        f"{direct}?ssl_cert_reqs=none": "accepted",
        direct: "certificate verify failed",
        misnamed: "Hostname mismatch",
        f"{misnamed}&ssl_check_hostname=no": "accepted",
        f"unix://:secret@{servers.primary.socket}?db=1": "accepted",
        f"unix://:wrong@{servers.primary.socket}": "refused the connection",
    }
    lines = app("write", *outcomes)
    for outcome, blocking, later in zip(outcomes.values(), lines[::2], lines[1::2], strict=True):
        assert outcome in blocking
        assert outcome in later


def test_both_sides_of_a_fork_can_write(app, server):
    assert app("fork", server.url) == ["0 81"]


def test_a_stalled_server_is_given_up(app, server):
    server.process.send_signal(signal.SIGSTOP)
    assert "does not answer" in app("stall", server.url)[0]


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_has_gpucfs_version_licence_and_files(wheel):
    held = contents(wheel)
    about = f"gpucf_client-{FULL_PROJECT['version']}.dist-info"
    assert held[f"{about}/licenses/LICENSE"] == (ROOT / "LICENSE").read_bytes()
    sources = {name for name in held if not name.startswith(about)}
    assert all(held[name] == (ROOT / name).read_bytes() for name in sources)
    assert "gpucf/py.typed" in sources
    for folder in {name.split("/")[1] for name in sources}:
        for path in (ROOT / "gpucf" / folder).rglob("*.*"):
            assert "__pycache__" in path.parts or path.relative_to(ROOT).as_posix() in sources


def test_its_modules_import_only_each_other_and_what_it_declares(wheel):
    held = contents(wheel)
    own = {name.split("/")[1].removesuffix(".py") for name in held if name.startswith("gpucf/")}
    libraries = set()
    for name in filter(lambda name: name.endswith(".py"), held):
        for top, *rest in (imported.split(".") for imported in imported_by(held[name])):
            libraries.add(top)
            if top == "gpucf" and rest and name not in ("gpucf/__init__.py", "gpucf/__main__.py"):
                assert rest[0] in own, name
    libraries -= {*sys.stdlib_module_names, "gpucf", "pandas"}  # pandas is for type checkers
    libraries -= {"pydantic_core"}  # pydantic names the one release that fits it
    assert set(map(canonicalize_name, libraries)) == {
        Requirement(line).name for line in NEEDED + EXTRAS
    }


def test_it_allows_what_the_full_package_is_tested_with():
    for requirement in map(Requirement, NEEDED + EXTRAS):
        assert metadata.version(requirement.name) in requirement.specifier


@pytest.mark.parametrize("kind", ["folder", "git"])
def test_each_way_to_install_it(kind, create):
    if kind == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    git = f"git+{ROOT.as_uri()}#subdirectory=deploy/client"
    fresh = create(*NEEDED)
    fresh.install(git if kind == "git" else FOLDER)
    ran = fresh.run("-c", "from gpucf import *; print(Client().namespace, 'tune' in dir())")
    assert ran.stdout == "default False\n"


@pytest.mark.parametrize(
    "words",
    [
        ["-c", "from gpucf import Recommender"],
        ["-c", "import gpucf; gpucf.evaluate"],
        ["-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); from gpucf import tune"],
        ["-m", "gpucf", "status"],
    ],
)
def test_what_needs_the_full_package_says_so(plain, words):
    ran = plain.run(*words)
    assert ran.returncode == 1
    assert "needs the full gpucf package" in ran.stderr.splitlines()[-1]


def test_help_shows_the_clients(plain):
    shown = plain.run("-c", "import gpucf; help(gpucf)").stdout
    assert "class AsyncClient" in shown
    assert "class Recommender" not in shown


_TYPED_APP = """
from typing import assert_type
from gpucf import AsyncClient, Client, Job, Prediction, Ranking

assert_type(Client().recommend("a", n=3)[0].score, float)
assert_type(Client().cached.recommend("a"), Ranking | None)
assert_type(Client().submit.predict("a", "x"), Job[Prediction])
assert_type(Client().settings().cache.size, int)
Client().recommend("a", n="many")  # type: ignore[arg-type]

async def main() -> None:
    assert_type(await AsyncClient().recommend("a"), Ranking)
"""


def test_mypy_sees_the_types(plain, tmp_path):
    mypy = [sys.executable, "-I", "-m", "mypy", "--strict", "--python-executable", plain.python]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([*mypy, "-c", _TYPED_APP], cwd=tmp_path, env=env, check=True)


def test_the_documented_way_from_either_package_to_the_other(create, wheel):
    """With both installed, they share files, so both must go before one comes back."""
    fresh = create(*FULL_PROJECT["dependencies"])
    names = "import gpucf; print('Recommender' in dir(gpucf), gpucf.Client().namespace)"
    for source in (ROOT, wheel):
        fresh.install("--no-compile", source)
    assert fresh.run("-c", names).stdout == "True default\n"
    fresh.pip("uninstall", "-y", "gpucf", "gpucf-client")
    fresh.install("--no-compile", wheel)
    assert fresh.run("-c", names).stdout == "False default\n"
