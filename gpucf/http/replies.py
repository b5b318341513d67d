"""Results as JSON, and their shapes for the spec. Replies are never validated on the way out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel, Field, create_model
from pydantic_core import to_json
from starlette.responses import Response, StreamingResponse
from starlette.types import Scope

from gpucf import results
from gpucf.calls import documents
from gpucf.client import AsyncJob, JobReceipt
from gpucf.http import links
from gpucf.http.failures import Error
from gpucf.store import status
from gpucf.store.waiting import JobStatus

_PIECE_BYTES = 1 << 18
JSON, BYTES = "application/json", "application/octet-stream"


@cache
def shape(result: Any) -> Any:
    """The type of the document that a result of that type becomes."""
    if result is results.Ranking:
        return documents.Ranking
    if get_origin(result) is list:
        return list[shape(*get_args(result))]  # type: ignore[misc]
    if not hasattr(result, "_fields"):
        return result
    fields: dict[str, Any] = {n: (shape(t), ...) for n, t in results.attributes(result).items()}
    return create_model(result.__name__, **fields)


class Job(BaseModel):
    id: str
    url: str = Field(description="Where to poll it: a path from the root")


class Receipt(BaseModel):
    version: int
    job: Job


class Restored(Receipt):
    report: list[str] = Field(description="What was restored, and what it replaced")


@dataclass
class Reported:
    """A receipt whose report is to be sent too."""

    receipt: JobReceipt[AsyncJob[results.Receipt]]


class Download(Response):
    media_type = BYTES


@dataclass
class Progress:
    """`result` is what the call itself returns, once the job has finished."""

    id: str
    status: JobStatus
    error: Error | None = None
    result: Any = None


class Worker(status.WorkerStatus):
    metrics: str = Field(exclude=True)  # they are at /metrics


class Status(status.Status):
    workers: list[Worker]  # type: ignore[assignment]


def reply(result: object, scope: Scope, status_code: int) -> Response:
    if result is None:
        return Response(status_code=204)
    if isinstance(result, Download):
        return result
    if isinstance(result, AsyncJob):
        headers = {"Location": links.job_from_request(scope, result.id)}
        return Response(to_json(_job(result, scope)), status_code, headers, JSON)
    if isinstance(result, JobReceipt):
        result = Receipt(version=result.version, job=_job(result.job, scope))
    elif isinstance(result, Reported):
        made, job = result.receipt, _job(result.receipt.job, scope)
        result = Restored(version=made.version, job=job, report=list(made.report))
    elif isinstance(result, list):
        return StreamingResponse(_pieces(b"", result, b""), media_type=JSON)
    elif isinstance(result, Progress):
        head = {"id": result.id, "status": result.status, "error": result.error}
        if isinstance(result.result, list):
            opening = to_json(head).removesuffix(b"}") + b',"result":'
            return StreamingResponse(_pieces(opening, result.result, b"}"), media_type=JSON)
        result = head | {"result": _plain(result.result)}
    return Response(to_json(_plain(result)), status_code, media_type=JSON)


def _job(job: AsyncJob[Any], scope: Scope) -> Job:
    return Job(id=job.id, url=links.job_from_root(scope, job.id))


def _pieces(opening: bytes, values: list[Any], closing: bytes) -> Iterator[bytes]:
    """A batch may be huge. Starlette draws each piece in a thread, as the reader takes them."""
    piece = bytearray(opening + b"[")
    for at, value in enumerate(values):
        piece += (b"," if at else b"") + to_json(_plain(value))
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece) + b"]" + closing


def _plain(result: Any) -> object:
    if isinstance(result, status.Status):
        return Status.model_validate(result.model_dump())
    return documents.document(result)
