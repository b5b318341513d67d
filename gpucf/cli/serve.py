"""`gpucf serve`."""

from dataclasses import asdict, dataclass
from typing import Annotated

from gpucf.cli.logs import Logs
from gpucf.cli.options import Server, option


@dataclass(frozen=True)
class Http:
    host: Annotated[
        str,
        option(
            "The address to listen on. Any but loopback needs a token.",
            envvar="GPUCF_HOST",
            metavar="ADDRESS",
        ),
    ] = "127.0.0.1"
    port: Annotated[int, option("0 picks a free one.", envvar="GPUCF_PORT", metavar="N")] = 8000
    token: Annotated[
        str | None,
        option(
            "Lets callers read and write. Prefer the variable: `ps` shows arguments.",
            envvar="GPUCF_TOKEN",
            metavar="SECRET",
        ),
    ] = None
    read_token: Annotated[
        str | None, option("Lets callers only read.", envvar="GPUCF_READ_TOKEN", metavar="SECRET")
    ] = None
    max_body_mib: Annotated[
        int, option("The largest body taken.", envvar="GPUCF_MAX_BODY_MIB", metavar="N")
    ] = 16
    timeout_s: Annotated[
        float,
        option("How long a query waits for a worker.", envvar="GPUCF_TIMEOUT_S", metavar="SECONDS"),
    ] = 30.0
    read_timeout_s: Annotated[
        float,
        option(
            "How long a caller may stall, in sending or in reading.",
            envvar="GPUCF_READ_TIMEOUT_S",
            metavar="SECONDS",
        ),
    ] = 30.0


def serve(listening: Http, server: Server, logs: Logs) -> None:
    """Serve the HTTP API and the console."""
    from gpucf import http

    logs.set_up()
    options = http.ServerOptions.of(**asdict(listening))
    http.serve(http.create_app(server.address, options), options)
