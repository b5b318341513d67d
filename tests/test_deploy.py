"""The files in deploy/ pass their own tools' checks, and their commands run as local processes."""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx
import kubernetes_validate
import pytest
import redis
import yaml

from gpucf import Client
from tests.commands import PROGRAM, environment
from tests.services import free_port, stop, wait_until

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
PASSWORD, TOKEN = secrets.token_hex(32), secrets.token_hex(32)
GPU_FILES = ("compose.yaml", "compose.gpu.yaml")


def tool(name):
    return shutil.which(name) or pytest.skip(f"this test needs {name} on PATH")


def instructions(word):
    return re.findall(rf"^{word} (.*)", DOCKERFILE, re.MULTILINE)


def compose(*files, **variables):
    command = [tool("docker-compose"), "--env-file", os.devnull]
    command += [f"--file={DEPLOY / file}" for file in files]
    env = {"REDIS_PASSWORD": PASSWORD, "GPUCF_TOKEN": TOKEN} | variables
    printed = subprocess.check_output([*command, "config", "--format=json"], env=env)
    return json.loads(printed)["services"]


def kustomize(flavour):
    printed = subprocess.check_output(
        [tool("kubectl"), "kustomize", DEPLOY / "kubernetes" / flavour]
    )
    return list(yaml.safe_load_all(printed))


def pods(resources):
    return {
        resource["metadata"]["name"].removeprefix("gpucf-"): resource["spec"]["template"]["spec"]
        for resource in resources
        if "template" in resource["spec"]
    }


def test_the_dockerfile_passes_its_linter():
    command = [tool("dockerfile-utils"), "lint", DEPLOY / "Dockerfile"]
    assert subprocess.check_output(command, text=True) == ""
    assert re.fullmatch(r"[1-9]\d*:\d+", instructions("USER")[-1])  # runAsNonRoot needs a number


def test_the_build_context_holds_what_the_image_needs(tmp_path):
    context = tmp_path / "context"
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copy(ROOT / name, context / name)
    assert all((context / copy.split()[0]).exists() for copy in instructions("COPY"))
    subprocess.run([sys.executable, "-m", "build", "-nw", "-o", tmp_path, context], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"gpucf/store/lua/log.lua", "gpucf_workers/worker.py"} <= set(wheel.namelist())


@pytest.mark.parametrize("secret", ["REDIS_PASSWORD", "GPUCF_TOKEN"])
def test_compose_has_no_default_secret(secret, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        compose("compose.yaml", **{secret: ""})
    assert secret in capfd.readouterr().err


def test_compose_publishes_only_the_api_and_only_on_loopback():
    services = compose(*GPU_FILES).items()
    published = [(name, port["host_ip"]) for name, s in services for port in s.get("ports", ())]
    assert published == [("api", "127.0.0.1")]


def test_the_compose_override_puts_the_workers_on_a_gpu():
    services = compose(*GPU_FILES)
    for worker in (services["worker"], services["query-worker"]):
        assert f" AS {worker['build']['args']['DEVICE']}\n" in DOCKERFILE
        assert worker["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == [
            "gpu"
        ]
        assert worker["environment"]["GPUCF_DEVICE"] == "cuda"
    assert services["query-worker"]["environment"]["GPUCF_QUEUE"] == "interactive"


@pytest.mark.parametrize(("flavour", "gpus"), [("cpu", None), ("gpu", 1)])
def test_the_manifests_fit_the_schema(flavour, gpus):
    resources = kustomize(flavour)
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    assert all(pod["enableServiceLinks"] is False for pod in pods(resources).values())
    [worker] = pods(resources)["worker"]["containers"]
    assert worker["resources"]["limits"].get("nvidia.com/gpu") == gpus


def test_the_images_are_tagged_with_the_version():
    """Under an unchanged tag, applying a new release would roll nothing out."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    manifests = "".join(path.read_text() for path in DEPLOY.glob("kubernetes/*/*.yaml"))
    used = set(re.findall(r"image: (gpucf\S*)", manifests))
    built = set(re.findall(r"docker build .*-t (\S+)", (ROOT / "docs/deploy.md").read_text()))
    assert used == built == {f"gpucf:{version}-cpu", f"gpucf:{version}-cuda"}


class Container(NamedTuple):
    command: list[str]
    variables: dict[str, str]
    probes: list  # commands, or paths to GET


def compose_containers():
    [entry_point] = map(json.loads, instructions("ENTRYPOINT"))
    return {
        name: Container(
            (entry_point if "build" in service else []) + service["command"],
            service["environment"],
            [service["healthcheck"]["test"][1:]],
        )
        for name, service in compose("compose.yaml").items()
    }


def kubernetes_containers():
    return {name: _container(*pod["containers"]) for name, pod in pods(kustomize("cpu")).items()}


def _container(spec):
    secret, variables = {"redis-password": PASSWORD, "token": TOKEN}, {}

    def expand(text):  # only earlier variables are known, as in a pod
        return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)

    for variable in spec["env"]:
        if "value" in variable:
            variables[variable["name"]] = expand(variable["value"])
        elif not (source := variable["valueFrom"]["secretKeyRef"]).get("optional"):
            variables[variable["name"]] = secret[source["key"]]
    [entry_point] = map(json.loads, instructions("ENTRYPOINT"))
    command = spec.get("command", entry_point) + spec.get("args", [])
    probes = [probe for key, probe in spec.items() if key.endswith("Probe")]
    commands = [probe["exec"]["command"] for probe in probes if "exec" in probe]
    paths = [probe["httpGet"]["path"] for probe in probes if "httpGet" in probe]
    return Container(list(map(expand, command)), variables, commands + paths)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The image's variables, once the step that fills its kernel cache has run."""
    folder = tmp_path_factory.mktemp("image")
    words = shlex.split(instructions("ENV")[-1].replace("/var/cache/gpucf", str(folder)))
    variables = dict(word.split("=", 1) for word in words)
    variables["PATH"] = os.pathsep.join([str(Path(PROGRAM).parent), os.environ["PATH"]])
    warm_up = json.loads(instructions("RUN")[-1])
    subprocess.run(warm_up, env=environment(folder, **variables), check=True)
    assert list(Path(variables["NUMBA_CACHE_DIR"]).rglob("*.nbc"))
    return variables


class Host:
    """Runs containers' commands on loopback, with only hosts, ports and paths changed."""

    def __init__(self, folder, image, stack):
        self.redis_port, api_port = free_port(), free_port()
        self.http = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{api_port}", trust_env=False, timeout=60)
        )
        self._folder, self._image, self._stack = folder, image, stack
        self._changes = {
            r"@(gpucf-)?redis:6379": f"@127.0.0.1:{self.redis_port}",
            r"^0\.0\.0\.0$": "127.0.0.1",
            r"^8000$|(?<=:)8000\b": str(api_port),
            r"^/data$": str(folder),
            r"^/opt/gpucf": str(DEPLOY),
        }

    def start(self, container):
        process = self._launch(container.command, container)
        self._stack.callback(stop, process)
        return process

    def passes(self, container):
        try:
            return all(
                self.http.get(probe).is_success
                if isinstance(probe, str)
                else self._launch(probe, container).wait(60) == 0
                for probe in container.probes
            )
        except httpx.ConnectError:
            return False

    def _launch(self, command, container):
        program, *arguments = map(self._local, command)
        if program == "redis-server":
            arguments += ["--bind", "127.0.0.1", "--port", str(self.redis_port)]
        elif program == "redis-cli":
            arguments[:0] = ["-p", str(self.redis_port)]
        variables = {name: self._local(value) for name, value in container.variables.items()}
        env = environment(self._folder, **self._image, **variables)
        return subprocess.Popen([program, *arguments], cwd=self._folder, env=env)

    def _local(self, text):
        for pattern, replacement in self._changes.items():
            text = re.sub(pattern, replacement, text)
        return text


@pytest.mark.parametrize("read", [compose_containers, kubernetes_containers])
def test_the_commands_run_as_local_processes(read, tmp_path, request):
    tool("redis-server"), tool("redis-cli")
    containers = read()
    store, api, worker = containers["redis"], containers["api"], containers["worker"]
    with ExitStack() as stack:
        host = Host(tmp_path, request.getfixturevalue("image"), stack)
        server = host.start(store)
        wait_until(lambda: host.passes(store))
        assert not host.passes(store._replace(variables={}))
        assert not host.passes(worker)
        processes = [host.start(containers[name]) for name in ("api", "worker", "query-worker")]
        client = stack.enter_context(Client(f"redis://:{PASSWORD}@127.0.0.1:{host.redis_port}"))

        def ready_queues():
            assert all(process.poll() is None for process in processes)
            return sorted(len(w.queues) for w in client.status().workers if w.state != "starting")

        wait_until(lambda: ready_queues() == [1, 2], 300)
        wait_until(lambda: host.passes(api))
        assert host.passes(worker)
        with redis.Redis("127.0.0.1", host.redis_port, password=PASSWORD) as connection:
            found = connection.config_get("*")
        assert (found["appendfsync"], found["maxmemory-policy"]) == ("always", "noeviction")

        def recommended():
            reply = host.http.get("/v1/default/recommend", params={"user": "bob"})
            return [entry["id"] for entry in reply.raise_for_status().json()["entries"]]

        assert host.http.get("/v1/default/status").status_code == 401
        host.http.headers["Authorization"] = f"Bearer {TOKEN}"
        pairs = [("ann", "Up"), ("ann", "Heat"), ("bob", "Up")]
        ratings = [{"user": user, "item": item, "rating": 5} for user, item in pairs]
        host.http.post("/v1/default/ratings", json=ratings).raise_for_status()
        client.recompute().result()
        assert recommended() == ["Heat"]

        client.rate("bob", "Heat", 4)
        server.kill()
        server.wait()
        assert not host.passes(api)
        host.start(store)
        assert recommended() == []

        stop(*processes)
        assert [process.returncode for process in processes] == [0, 0, 0]
        assert client.status().workers == []
