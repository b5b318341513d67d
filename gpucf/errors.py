"""Every error that gpucf raises on purpose. Messages are one line and name the cause."""


class GpucfError(Exception):
    """The root of all gpucf errors."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())  # a quoted value may span lines


class InvalidInput(GpucfError, ValueError):
    """A rating, id, argument, setting or file is malformed or past a limit. Nothing was applied."""


class NotFound(GpucfError, LookupError):
    """What was asked for does not exist."""


class UnknownId(NotFound):
    """A user or item has no ratings."""


class UnknownNamespace(NotFound):
    """Nothing was ever written to the namespace, or it was dropped."""


class UnknownJob(NotFound):
    """The job never existed in this namespace, or its result has expired."""


class Unavailable(GpucfError):
    """The service cannot do the work now. The same call may succeed later."""


class ServerUnreachable(Unavailable):
    """Redis does not answer, or refuses the credentials."""


class Overloaded(Unavailable):
    """The queue is too long or Redis is full. Nothing was written."""


class ResultTimeout(Unavailable, TimeoutError):
    """A job gave no result in time. It stays queued."""


class UnsafeServer(GpucfError):
    """Redis is too old, or set up in a way that can lose ratings."""


class UnsupportedFormat(GpucfError):
    """Stored data was written by a newer gpucf."""


class JobFailed(GpucfError):
    """A job failed for a reason other than its input."""
