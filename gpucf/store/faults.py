"""What a link does when Redis refuses a command or does not answer."""

import re
import time
from collections.abc import Mapping
from typing import Any

from redis import exceptions

from gpucf import errors
from gpucf.store.keys import Namespace
from gpucf.writes import check_format

_REFUSAL = re.compile(r"<<(\w+)\|(.*?)>>")
_FIRST_CONTACT_S = 1.0  # a wrong address should fail fast; a server that was there may come back
_LONGEST_PAUSE_S = 0.5


def error_named(name: str, message: str) -> errors.GpucfError:
    """The error of that class, for errors that have passed through Redis as text."""
    found = getattr(errors, name, None)
    if isinstance(found, type) and issubclass(found, errors.GpucfError):
        return found(message)
    return errors.JobFailed(f"{name}: {message}")


def translated(error: exceptions.ResponseError) -> errors.GpucfError:
    if refusal := _REFUSAL.search(str(error)):
        name, detail = refusal.groups()
        if name == "UnsupportedFormat":
            check_format(int(detail))
        if name == "UnknownNamespace":
            namespace = Namespace.of_prefix(detail).name
            detail = f"nothing was ever written to the namespace {namespace!r}; load ratings first"
        return error_named(name, detail)
    if isinstance(error, exceptions.OutOfMemoryError) or "OOM command" in str(error):
        return errors.Overloaded("Redis is full, and nothing was written; raise its maxmemory")
    return errors.Unavailable(f"Redis refused a command: {str(error).splitlines()[0]}")


class Patience:
    """Decides whether to try again. Its messages hold the address, and never the password."""

    def __init__(self, connection: Mapping[str, Any], retry_s: float) -> None:
        host, port = connection.get("host", "localhost"), connection.get("port", 6379)
        self.address = str(connection.get("path") or f"{host}:{port}")
        self.has_connected = False
        self._retry_s = retry_s

    def pause_after(self, error: Exception, started: float) -> float:
        """How long to wait before the next try of what began at `started`."""
        if isinstance(error, exceptions.AuthenticationError | exceptions.ResponseError):
            cause = f"Redis at {self.address} refused the connection: {error}"
            raise errors.ServerUnreachable(cause) from None
        is_there = self.has_connected or isinstance(error, exceptions.BusyLoadingError)
        waited = time.monotonic() - started
        if waited >= (self._retry_s if is_there else min(self._retry_s, _FIRST_CONTACT_S)):
            raise errors.ServerUnreachable(
                f"cannot reach Redis at {self.address} ({str(error).rstrip('.')}); "
                "start it with `gpucf up`, or set --url or GPUCF_URL"
            ) from None
        return min(waited / 2, _LONGEST_PAUSE_S) + 0.005
