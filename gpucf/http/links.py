"""The URLs in replies, which must also hold behind a proxy that strips a prefix from the path."""

import re

from starlette.datastructures import Headers
from starlette.types import Scope

_PREFIX = re.compile(r"(?:/[\w.~%:@+=-]+)+", re.ASCII)  # never //host, which would lead elsewhere


def job_from_root(scope: Scope, job_id: str) -> str:
    """A path that can be appended to the server's address."""
    return f"{_prefix(scope)}/v1/{scope['path_params']['namespace']}/job?id={job_id}"


def job_from_request(scope: Scope, job_id: str) -> str:
    """A reference relative to the request's URL, which needs no word from the proxy."""
    depth = scope["path"].count("/") - "/v1/namespace/job".count("/")
    return f"{'../' * depth}job?id={job_id}"


def routed_path(scope: Scope) -> str:
    """As it was sent, so that a namespace may hold an encoded slash.

    A caller that appends a job's path to an address with the prefix sends the prefix twice.
    """
    path: str = scope["raw_path"].decode("latin-1")
    if not path.startswith("/v1/") and path.startswith(f"{(prefix := _prefix(scope))}/v1/"):
        return path.removeprefix(prefix)
    return path


def _prefix(scope: Scope) -> str:
    prefix = Headers(scope=scope).get("x-forwarded-prefix", "").rstrip("/")
    return prefix if _PREFIX.fullmatch(prefix) else ""
