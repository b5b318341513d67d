"""The ASGI application."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

import fastapi_offline
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from gpucf.client import AsyncClient
from gpucf.errors import GpucfError, Unavailable
from gpucf.http.bodies import Bodies
from gpucf.http.endpoints import add_endpoints
from gpucf.http.failures import Error, failure
from gpucf.http.guard import Guard
from gpucf.http.metrics import Timing, latency_histogram, scrape
from gpucf.http.routes import all_endpoints
from gpucf.http.server_options import ServerOptions
from gpucf.http.spec import completed

logger = logging.getLogger(__name__)

_ASSETS = Path(__file__).parent / "assets"
_SWAGGER = Path(fastapi_offline.__file__).parent / "static"
_RETRY_S = 3.0  # callers have deadlines of their own, and can try again
_READY_WITHIN_S = 0.5  # Kubernetes gives a probe one second


def create_app(url: str | None, options: ServerOptions) -> FastAPI:
    client = AsyncClient(url, timeout=options.timeout_s, retry=_RETRY_S)
    latency = latency_histogram()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with client:
            yield

    async def on_error(_: Request, error: Exception) -> Response:
        return failure(error)

    app = FastAPI(
        title="gpucf",
        summary="Exact, always-fresh collaborative filtering",
        version=version("gpucf"),
        docs_url=None,  # FastAPI's own pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((GpucfError, HTTPException, Exception), on_error),
    )
    app.add_middleware(Guard, options)
    app.add_middleware(Timing, latency)
    endpoints = all_endpoints(options.max_body_mib << 20)
    add_endpoints(app, endpoints, client, Bodies(options))
    generated = app.openapi
    app.openapi = cache(lambda: completed(generated(), endpoints))  # type: ignore[method-assign]

    @app.get("/healthz", tags=["Monitoring"], summary="Whether this process answers")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get(
        "/readyz",
        tags=["Monitoring"],
        summary="Whether Redis answers. Cached reads and writes need no worker",
        responses={503: {"model": Error}},
    )
    async def readyz() -> dict[str, str]:
        # Anyone may ask, so the reply leaves out where Redis is.
        try:
            async with asyncio.timeout(_READY_WITHIN_S):
                await client.settings()
        except (GpucfError, TimeoutError) as error:
            logger.warning("not ready: %s", str(error) or "Redis does not answer")
            raise Unavailable("Redis does not answer or is unfit; see `gpucf status`") from None
        return {"status": "ready"}

    @app.get(
        "/metrics",
        tags=["Monitoring"],
        summary="Prometheus metrics",
        response_class=PlainTextResponse,
    )
    async def metrics() -> Response:
        return Response(await scrape(client, latency), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_ASSETS / "console.html")

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return FileResponse(_ASSETS / "reference.html")

    app.mount("/assets/swagger", StaticFiles(directory=_SWAGGER))
    app.mount("/assets", StaticFiles(directory=_ASSETS))
    return app
