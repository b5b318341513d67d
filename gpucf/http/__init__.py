"""The HTTP API and the console."""

from gpucf.http.app import create_app
from gpucf.http.options import ServerOptions
from gpucf.http.server import serve

__all__ = ["ServerOptions", "create_app", "serve"]
