"""Each way to install gpucf runs the main job, away from the checkout and with no extras."""

import json
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import httpx
import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpucf.kernels.cpu import NumbaBackend
from tests.commands import environment
from tests.films import write_films
from tests.installing import ROOT, Environment, borrow, build, imported_by
from tests.services import free_port, stop, wait_until

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCES = {
    path.relative_to(ROOT).as_posix()
    for package in ("gpucf", "workers/gpucf_workers")
    for path in (ROOT / package).rglob("*")
    if path.suffix in (".py", ".typed", ".lua", ".html", ".js", ".css", ".svg")
}
KERNEL_CACHE = "gpucf/kernels/cpu/__pycache__"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Installs a source into a new virtual environment, and returns its `gpucf` command."""
    borrowed = tmp_path_factory.mktemp("borrowed")
    libraries = borrow(PROJECT["dependencies"], borrowed / "libraries")
    assert not {"gpucf", "pandas", "scipy"} & {path.name for path in libraries.iterdir()}
    tools = borrow(["pip", "hatchling"], borrowed / "tools")
    NumbaBackend(torch.device("cpu")).warm_up()

    def install(source):
        fresh = Environment(tmp_path_factory.mktemp("venv"), tools, libraries)
        fresh.install(source)
        for compiled in (ROOT / KERNEL_CACHE).glob("*.nb?"):  # Numba checks that they still fit
            shutil.copy(compiled, fresh.packages / KERNEL_CACHE)
        return fresh.folder / "bin/gpucf"

    return install


def run_main_job(program, folder, ratings):
    (folder / "workers.py").write_text("raise SystemExit('the workers.py of this folder ran')")
    place, port = {"cwd": folder, "env": environment(folder)}, free_port()

    def gpucf(*words):
        return json.loads(subprocess.check_output([program, *words, "--json"], **place))

    log = folder / "up.log"
    with log.open("w") as output:
        up = subprocess.Popen(
            [program, "up", "--workers=1", f"--port={port}"], stderr=output, **place
        )
    try:
        gpucf("load", ratings)
        gpucf("recompute")
        [before] = gpucf("recommend", "1")
        assert before["cached"]
        best = before["entries"][0]["id"]
        receipt = gpucf("rate", "1", best, "5")
        [after] = gpucf("recommend", "1")
        assert after["version"] == receipt["version"]
        assert len(after["entries"]) == 10
        assert best not in [entry["id"] for entry in after["entries"]]

        wait_until(lambda: "gpucf is ready" in log.read_text())
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
            assert "gpucf console" in http.get("/").text
            assert http.get("/assets/console.js").status_code == 200
            listed = http.get("/v1/default/recommend", params={"user": "1"}).json()["entries"]
            assert listed[0]["id"] == after["entries"][0]["id"]
    finally:
        stop(up)
        print(log.read_text())
    assert up.returncode == 0


def test_the_wheel_runs_the_main_job_on_real_ratings(built, install, real_data, tmp_path):
    ratings = real_data / "ml-latest-small-2016" / "ratings.csv"
    run_main_job(install(built["wheel"]), tmp_path, ratings.resolve())


@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_an_install_runs_the_main_job(kind, built, install, tmp_path):
    if kind == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    write_films(tmp_path)
    source = f"git+{ROOT.as_uri()}" if kind == "git" else built[kind]
    run_main_job(install(source), tmp_path, "ratings.csv")


def test_the_wheel_holds_the_packages_and_no_more(built):
    with zipfile.ZipFile(built["wheel"]) as wheel:
        names = set(wheel.namelist())
    about = f"gpucf-{PROJECT['version']}.dist-info"
    records = ("METADATA", "WHEEL", "RECORD", "entry_points.txt", "licenses/LICENSE")
    packaged = {name.removeprefix("workers/") for name in SOURCES}
    assert names == packaged | {f"{about}/{record}" for record in records}
    assert {"gpucf/py.typed", "gpucf_workers/py.typed"} <= names


def test_the_sdist_holds_the_sources_and_no_more(built):
    with tarfile.open(built["sdist"]) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    about = {".gitignore", "CHANGELOG.md", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}
    assert names == SOURCES | about


def test_the_imported_packages_are_the_declared_ones():
    sources = [(ROOT / name).read_text() for name in SOURCES if name.endswith(".py")]
    imported = {name.partition(".")[0] for source in sources for name in imported_by(source)}
    imported -= {*sys.stdlib_module_names, "gpucf", "gpucf_workers"}
    imported -= {"triton", "pandas"}  # one comes with CUDA torch; the other is for type checkers
    declared = {Requirement(line).name for line in PROJECT["dependencies"]}
    assert set(map(canonicalize_name, imported)) == declared
