"""The mapping from exceptions to HTTP responses, which have OpenAI's error schema."""

import re

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rolecall.errors import ModelError, RolecallError, StorageError
from rolecall.server.corrections import StaleRevisionError
from rolecall.server.store import RecordingNotFoundError, TranscriptNotReadyError, UnreadableStoreError

INTERNAL_ERROR_MESSAGE = "internal server error; see the server's log"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_DIRECTORY_PATTERN = re.compile(r"^(?:[A-Za-z]:)?[/\\][^:]*[/\\](?=[^:]*: )|(?<![^\s('\"])(?:[A-Za-z]:)?[/\\]\S*[/\\]")
"""The directory of the path that starts a message, which may contain spaces, or of any other absolute path."""
_COMMAND_LINE_PATTERN = re.compile(r"(?<![\w-])--[a-z]|`\w+ [^`]+`|`(?:force|output|model|library)`")


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorResponse(BaseModel):
    error: ErrorDetail


class ApiError(HTTPException):
    """An HTTP error with a machine-readable `code`, and the request field `param` that caused it."""

    def __init__(
        self,
        status_code: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(status_code, message, headers)
        self.code, self.param = code, param

    def to_response(self) -> JSONResponse:
        default_type = "server_error" if self.status_code >= 500 else "invalid_request_error"
        error_type = _ERROR_TYPES.get(self.status_code, default_type)
        message = self.detail.encode(errors="replace").decode()
        body = ErrorResponse(error=ErrorDetail(message=message, type=error_type, param=self.param, code=self.code))
        return JSONResponse(body.model_dump(), self.status_code, self.headers)


def remove_server_details(message: str) -> str:
    """Return a RolecallError's message without directories, and without remedies that need the command line."""
    cause, *remedies = _DIRECTORY_PATTERN.sub("", message).split("; ")
    cause = re.sub(r"(?<![\w-])--([a-z][a-z-]*)", lambda flag: f"`{flag[1].replace('-', '_')}`", cause)
    return "; ".join([cause, *(remedy for remedy in remedies if not _COMMAND_LINE_PATTERN.search(remedy))])


def register_error_handlers(app: FastAPI) -> None:
    for error_class in (HTTPException, RequestValidationError, ClientDisconnect, RolecallError, OSError, Exception):
        app.add_exception_handler(error_class, _handle_error)


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    return to_api_error(error).to_response()


def to_api_error(error: BaseException) -> ApiError:
    """Clients retry after a 5xx, so every error that the request itself caused must map to a 4xx."""
    match error:
        case ApiError():
            return error
        case HTTPException(__cause__=OSError() as cause):  # FastAPI reports any failure of its body parser as a 400
            return to_api_error(cause)
        case HTTPException():
            return ApiError(error.status_code, error.detail, headers=dict(error.headers or {}))
        case RequestValidationError():
            detail = error.errors()[0]
            param = ".".join(map(str, detail["loc"][1:])) or None
            message = detail["msg"].removeprefix("Value error, ")
            return ApiError(400, f"{param or 'the request'}: {message}", "invalid_value", param)
        case ClientDisconnect():
            return ApiError(400, "the client disconnected")
        case RecordingNotFoundError():
            return ApiError(404, str(error), "not_found")
        case TranscriptNotReadyError():
            return ApiError(409, str(error), "not_ready")
        case StaleRevisionError():
            return ApiError(409, str(error), "stale")
        case ModelError() | StorageError() | UnreadableStoreError():
            return ApiError(500, remove_server_details(str(error)))
        case RolecallError():
            return ApiError(400, remove_server_details(str(error)))
        case OSError():
            return ApiError(500, f"disk I/O failed on the server ({error.strerror}); free disk space and retry")
    return ApiError(500, INTERNAL_ERROR_MESSAGE)
