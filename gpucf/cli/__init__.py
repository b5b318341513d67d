"""The `gpucf` command. Its modules import heavy libraries only inside the commands."""

import atexit
import gc
import sys

_OBJECTS_BEFORE_COLLECTING, _THRESHOLDS = 300_000, gc.get_threshold()


def main() -> None:
    """As the whole of a process."""
    # Imports create many objects and no garbage. Collecting takes a fifth of a short command.
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING, *_THRESHOLDS[1:])
    gc.callbacks.append(_collect_as_usual)
    atexit.register(gc.freeze)
    from gpucf.cli.menu import program

    program(*sys.argv[1:2])(prog_name="gpucf")


def _collect_as_usual(*_: object) -> None:
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.remove(_collect_as_usual)
