"""Ways for a pretend GPU to be at fault."""

from importlib import import_module
from pkgutil import iter_modules

import pytest
import torch

from tests.pretend_cuda import tensors

gpu = pytest.importorskip("gpucf.kernels.gpu")

KERNELS = {
    name: module
    for module in (import_module(f"{gpu.__name__}.{m.name}") for m in iter_modules(gpu.__path__))
    for name, value in vars(module).items()
    if getattr(getattr(value, "fn", None), "__module__", None) == module.__name__
}


def do_nothing(*_, **__):
    pass


def fail(*_, **__):
    raise RuntimeError("PTX assembly aborted\nand much more")


def break_kernel(monkeypatch, name, fault, when=lambda constants: True):
    real = getattr(KERNELS[name], name)

    class Broken:
        def __getitem__(self, grid):
            return lambda *args, **options: (fault if when(options) else real[grid])(
                *args, **options
            )

    monkeypatch.setattr(KERNELS[name], name, Broken())


def break_card(monkeypatch):
    """As when torch was not built for it."""

    def refuse(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(tensors, "_run", refuse)


def make_it_a_t4(monkeypatch):
    card = torch.cuda.get_device_properties(0)
    for name, value in {"name": "Tesla T4", "major": 7, "minor": 5}.items():
        monkeypatch.setattr(card, name, value)
