"""Logs on standard error, readable or as JSON lines, for gpucf and the libraries under it."""

import json
import logging
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from gpucf.cli.terminal import one_line

_PANEL = "Logs"


class _Readable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        lines = [f"{time} {record.levelname:<7} {record.getMessage().rstrip()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        return "\n".join(map(one_line, lines))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": one_line(record.getMessage().rstrip()),
        }
        if record.exc_info:
            lines = self.formatException(record.exc_info).splitlines()
            fields["exception"] = "\n".join(map(one_line, lines))
        return json.dumps(fields)


@dataclass(frozen=True)
class Logs:
    log_format: Annotated[
        Literal["text", "json"],
        typer.Option(
            envvar="GPUCF_LOG_FORMAT", help="Readable, or JSON lines.", rich_help_panel=_PANEL
        ),
    ] = "text"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(
            envvar="GPUCF_LOG_LEVEL", help="The least that is logged.", rich_help_panel=_PANEL
        ),
    ] = "info"

    def set_up(self) -> None:
        """Give uvicorn `log_config=None`, and its records come here too."""
        handler = logging.StreamHandler()
        handler.setFormatter(_JsonLines() if self.log_format == "json" else _Readable())
        level = logging.getLevelNamesMapping()[self.log_level.upper()]
        # Numba's debug records would bury ours.
        logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
        for name in ("gpucf", "gpucf_workers", "uvicorn"):
            logging.getLogger(name).setLevel(level)
        logging.captureWarnings(True)
        sys.excepthook = lambda *error: logging.critical("unexpected error", exc_info=error)
