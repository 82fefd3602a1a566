"""Build the application: its routes, its page, and how errors are told."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from reelseek.database.damage import explain_failure
from reelseek.errors import DamagedIndexError, ReelseekError, UsageError
from reelseek.search.service import SearchService
from reelseek.sources.entries import printable
from reelseek.storage.clients import redact
from reelseek.tracks.search import SearchOptions
from reelseek.web.access import Access, Guard
from reelseek.web.answers import Error
from reelseek.web.queues import BusyError, WorkQueues
from reelseek.web.searching import search_routes
from reelseek.web.view import UnknownVideoError
from reelseek.web.watching import media_routes

STATUSES = {
    UsageError: 400,
    ClientDisconnect: 400,
    UnknownVideoError: 404,
    BusyError: 429,
    OSError: 502,
    DamagedIndexError: 502,
    ReelseekError: 409,
}
_ERRORS: Any = {"4XX": {"model": Error, "description": "The request cannot be answered; `error` says why."}}


def create_app(service: SearchService, access: Access, grounding: SearchOptions) -> FastAPI:
    """Build it. `grounding` holds the server's `ground` and `ground_top`, for the searches that ask for them."""
    queues = WorkQueues()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        queues.close()

    # FastAPI's own viewers of the OpenAPI document load their scripts from other sites.
    app = FastAPI(title="Reelseek", version=version("reelseek"), docs_url=None, redoc_url=None, lifespan=lifespan)
    described = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # the guard does the checking
    for routes in (search_routes(service, queues, grounding), media_routes(service, queues)):
        app.include_router(routes, prefix="/api", responses=_ERRORS, dependencies=described)

    @app.post("/api/session", responses=_ERRORS, dependencies=described)
    async def session() -> dict[str, str | None]:
        """Check the token, and return the `key` that stands for it in the address of a video's `media`."""
        return {"key": access.media_key}

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for kind in (*STATUSES, HTTPException, RequestValidationError, ValueError, RuntimeError):
        app.add_exception_handler(kind, partial(_error_response, service.folder))
    app.add_middleware(Guard, access=access)
    return app


def _error_response(folder: str, _: Request, error: BaseException) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = UsageError(f"{'.'.join(map(str, first['loc'][1:] or first['loc']))}: {first['msg']}")
    if not isinstance(error, ReelseekError | ClientDisconnect):
        error = explain_failure(folder, error)
    if not (status := next((status for kind, status in STATUSES.items() if isinstance(error, kind)), None)):
        raise error
    message = printable(redact(str(error)))
    return JSONResponse({"error": message}, status, {"Retry-After": "1"} if status == 429 else None)
