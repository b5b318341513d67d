"""Errors as JSON, and the status that each one gets."""

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from gpucf import errors

_STATUSES: dict[type, int] = {
    errors.InvalidInput: 422,
    errors.NotFound: 404,
    errors.ResultTimeout: 504,
    errors.Unavailable: 503,
    errors.UnsafeServer: 503,
    Exception: 500,
}
# Callers match on these, and the phrases of Python's HTTPStatus change with its version.
_NAMES = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    408: "RequestTimeout",
    413: "RequestEntityTooLarge",
    415: "UnsupportedMediaType",
}


class Error(BaseModel):
    """`error` is the name of gpucf's exception, or else of the HTTP status."""

    error: str
    message: str

    @classmethod
    def of(cls, error: Exception) -> "Error":
        if isinstance(error, errors.GpucfError):
            return cls(error=type(error).__name__, message=str(error))
        if isinstance(error, HTTPException):
            return cls(error=_NAMES.get(error.status_code, "HttpError"), message=error.detail)
        return cls(error="InternalServerError", message="the server failed; its log has the cause")


def failure(error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
    else:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        headers = {"Retry-After": "1"} if status == 503 else None
    return JSONResponse(Error.of(error).model_dump(), status, headers)
