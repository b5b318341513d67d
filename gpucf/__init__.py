"""Exact, always-fresh collaborative filtering on GPU or CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
_MODULES = ("errors", "results", "settings", "client", "engine.recommender", "evaluation")


def __getattr__(name: str) -> object:
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
