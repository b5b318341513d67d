"""The `gpucf` command. Its modules import heavy libraries only inside the commands.

Declared queries and writes get their commands by themselves. Any other is a plain function.
"""

from gpucf.cli import (
    asking,
    backing_up,
    changing,
    demo,
    doctor,
    processes,
    quality,
    serve,
    transfer,
    upkeep,
)
from gpucf.cli.application import add, app, run_program

__all__ = ["add", "app", "main"]

add("Run the service", demo.demo, processes.up, processes.worker, serve.serve)
add("Look after it", upkeep.status, doctor.doctor, upkeep.recompute, changing.configure)
add("Load and export", transfer.load, transfer.export)
add(
    "Whole namespaces",
    backing_up.backup,
    backing_up.restore,
    backing_up.namespaces,
    backing_up.drop_namespace,
)
add("Ask", *asking.commands())
add("Change", *changing.commands())
add("Measure quality", quality.evaluate, quality.tune)


def main() -> None:
    run_program()
