"""Where output goes: a file that is whole or absent, or standard output."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gpucf.errors import InvalidInput


@contextmanager
def opened(destination: str, is_private: bool = False) -> Iterator[IO[bytes]]:
    """Only its owner can read a private file. Any other keeps the mode of the one it replaces."""
    try:
        with _opened(destination, is_private) as file:
            yield file
    except OSError as error:
        # A closed pipe is no fault, and an error with no number did not come from writing.
        if isinstance(error, BrokenPipeError) or error.errno is None:
            raise
        raise InvalidInput(f"cannot write {destination!r}: {error.strerror}") from None


@contextmanager
def _opened(destination: str, is_private: bool) -> Iterator[IO[bytes]]:
    """A file takes its name only once it is whole. Pipes and devices are written in place."""
    path = Path(destination)
    if destination in ("-", "/dev/stdout"):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
    else:
        path = path.resolve()  # write through a link
        partial = path.with_name(f".gpucf-{uuid.uuid4().hex}.partial")
        try:
            mode = 0o600 if is_private else 0o666
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if path.exists() and not is_private:
                    shutil.copymode(path, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
