"""What a link does when Redis refuses a command or does not answer."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions

from gpucf import errors
from gpucf.formats import check_format
from gpucf.store.keys import Namespace
from gpucf.store.server_info import disk_fault

# Every cluster node refuses keys of two slots. INFO, HELLO and CLUSTER may be denied or missing.
CLUSTER_PROBE = ("EXISTS", "gpucf:a", "gpucf:b")
_CLUSTER = re.compile(r"same slot|slot not served|cluster is down|in cluster mode", re.IGNORECASE)
_TIMEOUTS = exceptions.TimeoutError, TimeoutError
_REFUSAL = re.compile(r"<<(\w+)\|(.*?)>>")
_PASSING = re.compile(r"(?:^|[ -])(?:BUSY|MASTERDOWN|NOREPLICAS|READONLY|UNBLOCKED) ")
_FIRST_CONTACT_S = 1.0  # a wrong address should fail fast; a server that was there may come back
_LONGEST_PAUSE_S = 0.5
_BUSY_S = 2.0  # a healthy server can be silent this long, in a script, a fork or an fsync
_LONGEST_SILENCE_S = 30.0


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


def translated(error: exceptions.ResponseError) -> errors.GpucfError:
    if refusal := _REFUSAL.search(str(error)):
        name, detail = refusal.groups()
        if name == "UnsupportedFormat":
            check_format(int(detail))
        if name == "UnknownNamespace":
            namespace = Namespace.of_prefix(detail).name
            detail = (
                f"nothing was ever written to the namespace {namespace!r}, or it was dropped; "
                "load ratings first"
            )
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
        self.busy_s = max(busy_s, _BUSY_S)
        self.has_connected = False
        # Until any call is answered: the message, since when, and how long such a try takes.
        self.fault: tuple[str, float, float] | None = None
        self._address, self._retry_s, self._total_s = address, retry_s, max(retry_s, self.busy_s)

    @contextmanager
    def greeting(self, connection: object) -> Iterator[None]:
        """Around the first commands on a new socket."""
        self.has_connected = True
        try:
            yield
        except exceptions.ConnectionError as error:
            # On a Unix socket, the first write can fail before Redis's reason is read.
            if hasattr(connection, "path") and type(error) is exceptions.ConnectionError:
                raise type(error)("it hung up, as it does at its max number of clients") from None
            raise

    def queue_s(self, since: float | None) -> float:
        return min(max(self._left_s(since), _LONGEST_PAUSE_S), _LONGEST_SILENCE_S)

    def silence_s(self, since: float | None) -> float:
        """How long to wait for a reply. It leaves time to try a new connection, if there is any."""
        left_s = self._left_s(since)
        share_s = left_s / 2 if left_s >= 2 * self.busy_s else left_s
        return max(min(share_s, _LONGEST_SILENCE_S), self.busy_s)

    def after_queueing(self, queued_at: float, since: float | None) -> float | None:
        """A call's `since`, given that waiting behind calls that fail counts as failing."""
        if fault := self.fault:
            message, began, try_s = fault
            since = since or max(queued_at, began)
            if self._left_s(since) < 0.9 * try_s:  # too little for another
                raise errors.ServerUnreachable(message) from None
        return since

    def start_of(self, error: Exception, tried_at: float) -> float:
        silent_s = self.silence_s(None) if isinstance(error, _TIMEOUTS) else 0
        return max(tried_at, time.monotonic() - silent_s)

    def pause_after(self, error: Exception, since: float) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        (message, patience_s), earlier = self._judge(error), self.fault
        try_s = self.busy_s if isinstance(error, _TIMEOUTS) else 0
        self.fault = message, earlier[1] if earlier else since, try_s
        waited = time.monotonic() - since
        if waited >= patience_s:
            raise errors.ServerUnreachable(message) from None
        return 0 if try_s else min(waited / 2, _LONGEST_PAUSE_S, patience_s - waited) + 0.005

    def _left_s(self, since: float | None) -> float:
        return self._total_s - (time.monotonic() - since) if since else self._total_s

    def _judge(self, error: Exception) -> tuple[str, float]:
        """What to say, and how long to keep trying."""
        cause, server = " ".join(str(error).split()).rstrip("."), f"Redis at {self._address}"
        if "unknown command" in cause:  # Redis quotes the arguments, which may hold a password
            cause = re.split(",? with args", cause)[0]
        if _CLUSTER.search(cause):
            raise errors.UnsafeServer(
                "Redis runs in cluster mode, which gpucf does not support; use a server with "
                "cluster-enabled no, and Sentinel for failover"
            ) from None
        if "max number of clients" in cause:
            advice = "raise its maxclients, or lower the clients' max_connections"
            return f"{server} has no connection to spare ({cause}); {advice}", self._retry_s
        if is_passing(error):
            return f"{server} cannot serve now: {cause}", self._retry_s
        if isinstance(error, exceptions.AuthenticationError | exceptions.ResponseError):
            return f"{server} refused the connection: {cause}", 0
        advice = "start it with `gpucf up`, or set --url or GPUCF_URL"
        if isinstance(error, _TIMEOUTS):
            cause, advice = "it does not answer", "it is stalled or cut off"
        patience_s = self._retry_s if self.has_connected else min(self._retry_s, _FIRST_CONTACT_S)
        return f"cannot reach {server} ({cause}); {advice}", patience_s
