"""How a call of the client becomes a route."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import lru_cache
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Header, Path, Query, Request, Response, Security
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from gpucf.calls.arguments import is_plural
from gpucf.client import AsyncClient
from gpucf.http import parsing
from gpucf.http.bodies import Bodies
from gpucf.http.failures import Error
from gpucf.http.guard import MAY_WRITE
from gpucf.http.inputs import Nothing
from gpucf.http.replies import BYTES, Download, reply

_LARGEST_INLINE_BYTES = 1 << 14  # a larger body is parsed and checked in a thread
_BEARER = Security(HTTPBearer(description="Needed where the server was started with a token"))
_FILE: dict[str, Any] = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request is at fault. Nothing was applied."},
    "5XX": {"model": Error, "description": "The service cannot answer now."},
}


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST"]
    path: str  # after /v1/{namespace}/
    group: str
    summary: str
    takes: type[BaseModel]
    gives: Any
    call: Callable[[Any, Any], Awaitable[object]]  # given the client and a `takes`
    writes: bool = False
    once: bool = False  # whether it heeds Idempotency-Key
    status: int = 200
    uploads: bool = False  # its body is a file, and its call gets (`takes`, those bytes)
    is_global: bool = False  # its path follows /v1/ at once

    @property
    def route(self) -> str:
        return f"/v1/{'' if self.is_global else '{namespace}/'}{self.path}"


class _DirectRoute(APIRoute):
    """The handler gets the request, and its declared signature serves only the spec.

    FastAPI's own handling parses bodies on the event loop, and costs more than a cached read.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def add_endpoints(
    app: FastAPI, endpoints: list[Endpoint], client: AsyncClient, bodies: Bodies
) -> None:
    @lru_cache(maxsize=1024)
    def client_for(segment: str) -> AsyncClient:
        return client.in_namespace(parsing.path_segment(segment))

    for endpoint in endpoints:
        endpoint.takes.model_config["defer_build"] = False  # FastAPI warns of a deferred one
        handler: Any = _handler(endpoint, client_for, bodies)
        handler.__signature__ = _signature(endpoint)
        app.router.add_api_route(
            endpoint.route,
            handler,
            methods=[endpoint.method],
            operation_id=f"{endpoint.method.lower()}-{endpoint.path.replace('/', '-')}",
            summary=endpoint.summary,
            tags=[endpoint.group],
            status_code=endpoint.status,
            response_model=None if endpoint.gives is Download else endpoint.gives,
            responses=({200: _FILE} if endpoint.gives is Download else {}) | _ERRORS,
            response_class=Response if endpoint.gives is Download else JSONResponse,
            openapi_extra={"requestBody": _FILE} if endpoint.uploads else None,
            dependencies=[_BEARER],
            route_class_override=_DirectRoute,
        )


def _handler(
    endpoint: Endpoint, client_for: Callable[[str], AsyncClient], bodies: Bodies
) -> Callable[[Request], Awaitable[Response]]:
    repeatable = {name for name, field in endpoint.takes.model_fields.items() if is_plural(field)}

    def begin(client: object, given: object) -> Awaitable[object]:
        return endpoint.call(client, parsing.checked(endpoint.takes, given))

    async def handle(request: Request) -> Response:
        if endpoint.writes and not request.scope[MAY_WRITE]:
            raise HTTPException(403, "this token is read-only")
        client: Any = client_for(request.path_params.get("namespace", "default"))
        if endpoint.once and (name := request.headers.get("idempotency-key")) is not None:
            client = client.once(name)
        if endpoint.method == "GET":
            fields = parsing.query_fields(request.scope["query_string"], repeatable)
            result = await begin(client, fields)
        elif endpoint.uploads:
            fields = parsing.query_fields(request.scope["query_string"], repeatable)
            given, body = parsing.checked(endpoint.takes, fields), await bodies.read(request, BYTES)
            try:
                result = await endpoint.call(client, (given, body))
            finally:
                bodies.release(body)
        else:
            body = await bodies.read(request)
            try:
                if len(body) <= _LARGEST_INLINE_BYTES:
                    pending = begin(client, parsing.parse_json(body))
                else:
                    pending = await asyncio.to_thread(
                        lambda: begin(client, parsing.parse_json(body))
                    )
                result = await pending
            finally:  # not sooner, since what was parsed from it lives this long
                bodies.release(body)
        return reply(result, request.scope, endpoint.status)

    return handle


def _signature(endpoint: Endpoint) -> Signature:
    def parameter(name: str, kind: Any, source: Any, default: Any = Parameter.empty) -> Parameter:
        annotation = Annotated[kind, source]
        return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

    namespace = parameter("namespace", str, Path(examples=["default"]))
    parameters = [] if endpoint.is_global else [namespace]
    is_in_url = endpoint.method == "GET" or endpoint.uploads
    if not is_in_url and endpoint.takes is not Nothing:
        parameters.append(parameter("arguments", endpoint.takes, Body()))
    for name, field in endpoint.takes.model_fields.items() if is_in_url else ():
        if field.init is not False:
            kind = list[str] if is_plural(field) else field.rebuild_annotation()
            source = Query(description=field.description, examples=field.examples)
            default = Parameter.empty if field.is_required() else field.default
            parameters.append(parameter(name, kind, source, default))
    if endpoint.once:
        about = "Names the write. Repeating it within a day returns the first receipt."
        header = Header(alias="Idempotency-Key", description=about)
        parameters.append(parameter("once", str, header, None))
    return Signature(parameters)
