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
_PASSING = re.compile(r"(?:^|[ -])(?:BUSY|MASTERDOWN|MISCONF|NOREPLICAS|READONLY) ")
_FIRST_CONTACT_S = 1.0  # a wrong address should fail fast; a server that was there may come back
_LONGEST_PAUSE_S = 0.5


def error_named(name: str, message: str) -> errors.GpucfError:
    """The error of that class, for errors that have passed through Redis as text."""
    found = getattr(errors, name, None)
    if isinstance(found, type) and issubclass(found, errors.GpucfError):
        return found(message)
    return errors.JobFailed(f"{name}: {message}")


def is_passing(error: Exception) -> bool:
    """Whether Redis refuses only for now, as during a failover, a long script or a disk fault."""
    kinds = exceptions.BusyLoadingError | exceptions.ReadOnlyError | exceptions.MasterDownError
    return isinstance(error, kinds) or bool(_PASSING.search(str(error)))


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
        cause = " ".join(str(error).split()).rstrip(".")
        if "unknown command" in cause:  # Redis quotes the arguments of AUTH
            cause = "it does not know the command AUTH"
        patience_s = self._retry_s
        if is_passing(error):
            message = f"Redis at {self.address} cannot serve now: {cause}"
        elif isinstance(error, exceptions.AuthenticationError | exceptions.ResponseError):
            message, patience_s = f"Redis at {self.address} refused the connection: {cause}", 0
        else:
            message = (
                f"cannot reach Redis at {self.address} ({cause}); "
                "start it with `gpucf up`, or set --url or GPUCF_URL"
            )
            if not self.has_connected:
                patience_s = min(patience_s, _FIRST_CONTACT_S)
        waited = time.monotonic() - started
        if waited >= patience_s:
            raise errors.ServerUnreachable(message) from None
        return min(waited / 2, _LONGEST_PAUSE_S) + 0.005
