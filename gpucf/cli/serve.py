"""`gpucf serve`."""

from typing import Annotated, Any

from gpucf.cli.configured import Configured
from gpucf.cli.logs import Logs
from gpucf.cli.options import Server
from gpucf.http.server_options import ServerOptions

Given = Annotated[dict[str, Any], Configured(ServerOptions, "The HTTP server")]


def serve(given: Given, server: Server, logs: Logs) -> None:
    """Serve the HTTP API and the console."""
    from gpucf.http.app import create_app
    from gpucf.http.server import serve

    logs.set_up()
    options = ServerOptions.of(**given)
    serve(create_app(server.address, options), options)
