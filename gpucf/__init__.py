"""Exact, always-fresh collaborative filtering on GPU or CPU."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpucf.calls.overview import Summary
    from gpucf.client import AsyncClient, AsyncJob, Client, Job, JobReceipt
    from gpucf.engine.recommender import Recommender
    from gpucf.errors import (
        GpucfError,
        InvalidInput,
        JobFailed,
        NotFound,
        Overloaded,
        ResultTimeout,
        ServerUnreachable,
        Unavailable,
        UnknownId,
        UnknownJob,
        UnknownNamespace,
        UnsafeServer,
        UnsupportedFormat,
    )
    from gpucf.evaluation import evaluate, tune
    from gpucf.results import (
        Choice,
        Contribution,
        Entry,
        Explanation,
        Generation,
        History,
        Interaction,
        Item,
        Pair,
        Prediction,
        Ranking,
        RankingTable,
        Receipt,
        Similarity,
    )
    from gpucf.settings import Settings

__all__ = [
    "AsyncClient",
    "AsyncJob",
    "Choice",
    "Client",
    "Contribution",
    "Entry",
    "Explanation",
    "Generation",
    "GpucfError",
    "History",
    "Interaction",
    "InvalidInput",
    "Item",
    "Job",
    "JobFailed",
    "JobReceipt",
    "NotFound",
    "Overloaded",
    "Pair",
    "Prediction",
    "Ranking",
    "RankingTable",
    "Receipt",
    "Recommender",
    "ResultTimeout",
    "ServerUnreachable",
    "Settings",
    "Similarity",
    "Summary",
    "Unavailable",
    "UnknownId",
    "UnknownJob",
    "UnknownNamespace",
    "UnsafeServer",
    "UnsupportedFormat",
    "evaluate",
    "tune",
]

# Names load on first use, cheapest module first, so that apps never pay for torch.
_MODULES = (
    "errors",
    "results",
    "settings",
    "calls.overview",
    "client",
    "engine.recommender",
    "evaluation",
)
_NOT_IN_THE_CLIENT = ("Recommender", "evaluate", "tune")


def _is_client_only() -> bool:
    """Whether this is gpucf-client. Run from a checkout, that has the engine but not its torch."""
    return not all(name in sys.modules or find_spec(name) for name in ("gpucf.engine", "torch"))


def _full_package_needed(what: str) -> str:
    return (
        f"{what} needs the full gpucf package, and this environment has only the clients; run "
        "`pip uninstall gpucf-client`, and then `pip install .` in gpucf's repository"
    )


if not TYPE_CHECKING and _is_client_only():  # `import *` and `help` load every listed name
    __all__ = [name for name in __all__ if name not in _NOT_IN_THE_CLIENT]


def __getattr__(name: str) -> object:
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                globals()[name] = found
                return found
    if name in _NOT_IN_THE_CLIENT:  # `from gpucf import` would drop an AttributeError's message
        raise ImportError(_full_package_needed(f"gpucf.{name}"))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
