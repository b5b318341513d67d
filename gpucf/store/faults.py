"""What a link does when Redis refuses a command or does not answer."""

import re
import time

from redis import exceptions

from gpucf import errors
from gpucf.store.keys import Namespace
from gpucf.store.server import disk_fault
from gpucf.writes import check_format

_REFUSAL = re.compile(r"<<(\w+)\|(.*?)>>")
_PASSING = re.compile(r"(?:^|[ -])(?:BUSY|MASTERDOWN|NOREPLICAS|READONLY|UNBLOCKED) ")
_FIRST_CONTACT_S = 1.0  # a wrong address should fail fast; a server that was there may come back
_LONGEST_PAUSE_S = 0.5
_BUSY_S = 2.0  # a healthy server can be silent this long, in a script, a fork or an fsync
_SHORTEST_TRY_S, _LONGEST_TRY_S = 0.25, 30.0


class Silence(exceptions.TimeoutError):
    """The server took the connection, but neither reads nor answers."""

    def __init__(self, seconds: float) -> None:
        super().__init__("it does not answer")
        self.seconds = seconds


class NoPrimary(exceptions.ConnectionError):
    """The server that a Sentinel names is down or demoted, as during a failover."""


def error_named(name: str, message: str) -> errors.GpucfError:
    """The error of that class, for errors that have passed through Redis as text."""
    found = getattr(errors, name, None)
    if isinstance(found, type) and issubclass(found, errors.GpucfError):
        return found(message)
    return errors.JobFailed(f"{name}: {message}")


def is_passing(error: Exception) -> bool:
    """Whether Redis refuses only for now, as during a failover or a long script."""
    kinds = exceptions.BusyLoadingError | exceptions.ReadOnlyError | exceptions.MasterDownError
    return isinstance(error, kinds) or bool(_PASSING.search(str(error)))


def refuse_cluster(reply: object) -> None:
    """Given the reply to a command on keys of two slots."""
    kinds = exceptions.ClusterCrossSlotError | exceptions.ClusterDownError | exceptions.AskError
    if isinstance(reply, kinds):
        raise errors.UnsafeServer(
            "Redis runs in cluster mode, which gpucf does not support; use a server with "
            "cluster-enabled no, and Sentinel for failover"
        )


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
    if fault := disk_fault(str(error)):
        return fault
    return errors.Unavailable(f"Redis refused a command: {str(error).splitlines()[0]}")


class Patience:
    """Decides how long to wait, and whether to try again. Its messages never hold a password.

    `since` is when a call's tries began to fail, or None if they have not.
    """

    def __init__(self, address: str, retry_s: float, busy_s: float = 0) -> None:
        self.address = address
        self._retry_s = retry_s
        self._busy_s = max(busy_s, _BUSY_S)
        self._has_connected = False
        self._fault: tuple[str, float] | None = None  # and its start, until any call is answered

    def note_connection(self) -> None:
        self._has_connected = True

    def note_answer(self) -> None:
        self._fault = None

    def silence_s(self, since: float | None) -> float:
        """How long a try may hear nothing. It leaves time to try a new connection."""
        left_s = self.left_s(since)
        wanted_s = max(min(left_s / 2, _LONGEST_TRY_S), self._busy_s)
        return max(min(wanted_s, left_s), _SHORTEST_TRY_S)

    def left_s(self, since: float | None) -> float:
        return max(self._retry_s, self._busy_s) - (time.monotonic() - since if since else 0)

    def while_queued(self, queued_at: float, since: float | None) -> float | None:
        """A call's `since`, given that waiting behind calls that fail counts as failing."""
        if (fault := self._fault) is None:
            return since
        message, began = fault
        since = since or max(queued_at, began)
        if self.left_s(since) <= 0:
            raise errors.ServerUnreachable(message) from None
        return since

    def pause_after(self, error: Exception, since: float) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        (message, patience_s), earlier = self._judge(error), self._fault
        self._fault = message, earlier[1] if earlier else since
        waited = time.monotonic() - since
        if waited >= patience_s:
            raise errors.ServerUnreachable(message) from None
        return min(waited / 2, _LONGEST_PAUSE_S, patience_s - waited) + 0.005

    def _judge(self, error: Exception) -> tuple[str, float]:
        """What to say, and how long to keep trying."""
        cause, server = " ".join(str(error).split()).rstrip("."), f"Redis at {self.address}"
        if "max number of clients" in cause:
            advice = "raise its maxclients, or lower the clients' max_connections"
            return f"{server} has no connection to spare ({cause}); {advice}", self._retry_s
        if is_passing(error) or isinstance(error, NoPrimary):
            return f"{server} cannot serve now: {cause}", self._retry_s
        if isinstance(error, Silence):
            return f"cannot reach {server} ({cause}); it is stalled or cut off", self._retry_s
        if isinstance(error, exceptions.AuthenticationError | exceptions.ResponseError):
            return f"{server} refused the connection: {cause}", 0
        advice = "start it with `gpucf up`, or set --url or GPUCF_URL"
        patience_s = self._retry_s if self._has_connected else min(self._retry_s, _FIRST_CONTACT_S)
        return f"cannot reach {server} ({cause}); {advice}", patience_s
