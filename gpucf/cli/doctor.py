"""`doctor`: whether this machine computes rightly and how fast, and how the service is."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpucf.cli.options import Compute, Service
from gpucf.cli.terminal import one_line, progress, say
from gpucf.errors import GpucfError, InvalidInput, ServerUnreachable, Unavailable

if TYPE_CHECKING:
    import torch

_PACKAGES = ("gpucf", "torch", "triton", "numba", "numpy", "redis", "rq")
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "TRITON_INTERPRET")
_WAIT_S = 1.0


def doctor(service: Service, compute: Compute) -> None:
    """Check this machine and the service, for a bug report. Fails if it finds a problem."""
    problems: list[str] = []
    for section in (_machine(), _back_ends(compute, problems), _service(service, problems)):
        for line in section:  # at once, in case a later step crashes
            say(one_line(line))
        say()
    if problems:
        raise Unavailable(f"found problems: {'; '.join(problems)}")
    say("no problems found")


def _machine() -> Iterator[str]:
    import platform

    import torch

    from gpucf_workers.memory import host_bytes
    from gpucf_workers.placement import usable_cores

    yield ", ".join(f"{package} {_version(package)}" for package in _PACKAGES)
    yield f"Python {platform.python_version()} on {platform.platform()}"
    yield f"CPU: {usable_cores()} cores, {host_bytes() / 1e9:,.0f} GB"
    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    yield f"GPUs: {count}, and torch is built for {built_for}"
    yield from (f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ)


def _back_ends(compute: Compute, problems: list[str]) -> Iterator[str]:
    """Numba comes first, since the others are timed against it."""
    from gpucf.kernels import timing
    from gpucf.kernels.choose import checked, place
    from gpucf.kernels.transfer import CPU

    cpu_s, gpus = None, _gpus(compute)
    yield from map(_card, gpus)
    yield f"time for the {timing.K} nearest users, of one and of all {timing.USERS:,}:"
    on_gpus = [(gpu, name) for gpu in gpus for name in ("triton", "torch")]
    for device, name in [(CPU, "numba"), *on_gpus]:
        label = f"{name} on {device}"
        try:
            with progress(f"checking {label}"):
                backend = checked(device, name).build(None)
                is_interpreted = name == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
                took = None if is_interpreted else timing.time_neighbours(backend)
                backend.release()
        except (InvalidInput, RuntimeError) as error:
            problems.append(f"{label} fails")
            yield f"{label}: FAILS: {error}"
            continue
        line = f"{label}: right answers"
        if took:
            line += f", {took.one_s * 1000:.2f} ms and {took.all_s:.3f} s"
            line += f", {cpu_s / took.all_s:.1f} times the CPU's speed" if cpu_s else ""
            cpu_s = took.all_s if device == CPU else cpu_s
        yield line
    try:
        placed = place(compute.device, compute.backend)
        yield f"a worker here would use {placed.backend} on {placed.device}"
    except InvalidInput as error:
        problems.append("a worker would not start")
        yield f"a worker here would not start: {error}"


def _service(service: Service, problems: list[str]) -> Iterator[str]:
    """It names no address, namespace or host, since the report may be made public."""
    from gpucf.client import Client

    try:
        with Client(service.address, service.namespace, timeout=_WAIT_S, retry=_WAIT_S) as client:
            status = client.status()
    except GpucfError as error:
        if isinstance(error, ServerUnreachable) and not service.url:
            yield "server: `gpucf up` is not running, and no --url names another"
        else:
            problems.append(str(error))
            yield f"server: FAILS: {type(error).__name__}"
        return
    server = status.server
    yield (
        f"server: {server.software or 'unknown'}, persistence {server.persistence or 'unknown'}, "
        f"eviction {server.eviction_policy or 'unknown'}"
    )
    for worker in status.workers:
        using = f", {worker.backend} on {worker.device}" if worker.device else ""
        yield f"worker: {worker.state}{using}" + (f": {worker.fallback}" if worker.fallback else "")
    yield from (f"warning: {warning}" for warning in server.warnings())
    problems += status.problems


def _gpus(compute: Compute) -> list["torch.device"]:
    import torch

    from gpucf.kernels.choose import find_device

    device = find_device(compute.device, compute.backend)
    if device.type == "cpu":
        return []
    indices = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return [torch.device("cuda", index) for index in indices]


def _card(device: "torch.device") -> str:
    import torch

    try:
        card = torch.cuda.get_device_properties(device)
    except RuntimeError as error:  # this starts CUDA
        return f"{device}: {error}"
    return f"{device}: {card.name}, sm_{card.major}{card.minor}, {card.total_memory / 1e9:,.0f} GB"


def _version(package: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
