"""The participants' web page and its four requests."""

import logging
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi import Response as Reply
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from faceflow.human.records import Record
from faceflow.human.session import OutOfTurnError, Response, Session
from faceflow.human.study import LinkClosedError, Study
from faceflow.web import PRIVATE_HEADERS

LARGEST_REQUEST = 1024
ASSETS = {"study.js": "text/javascript", "study.css": "text/css"}
HEADERS = PRIVATE_HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'"
}


def build_app(study: Study) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    page = {file.name: file.read_bytes() for file in (files("faceflow.human") / "page").iterdir()}

    def find_session(token: str) -> Session:
        if participant := study.holder_of(token):
            study.check_link(participant)
            return Session(study, participant)
        raise HTTPException(404)

    Own = Annotated[Session, Depends(find_session)]

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Reply]]) -> Reply:
        if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > LARGEST_REQUEST:
            return Reply(status_code=413, headers=HEADERS)
        reply = await answer(request)
        reply.headers.update(HEADERS)
        return reply

    @app.exception_handler(404)
    def no_such_link(request: Request, error: Exception) -> Reply:
        return HTMLResponse(page["no-link.html"], 200 if request.url.path == "/" else 404)

    @cache
    def say_once(message: str) -> None:
        logging.getLogger(__name__).warning(message)

    @app.exception_handler(LinkClosedError)
    def link_closed(request: Request, error: LinkClosedError) -> Reply:
        """The header tells this from the 404 of a proxy whose server is restarting. The page shows the reason."""
        if error.reason == "ended":
            say_once(f"{study.records.url} or its run has been deleted, so every link is closed. Ctrl-C stops.")
        return HTMLResponse(page["study.html"], 404, {"Link-Closed": error.reason})

    @app.exception_handler(OutOfTurnError)
    def out_of_turn(request: Request, error: Exception) -> Reply:
        return JSONResponse({"detail": "This pair was already shown or answered, or is not yet due."}, 409)

    @app.exception_handler(OSError)
    def store_failed(request: Request, error: Exception) -> Reply:
        logging.getLogger(__name__).error("Cannot use %s: %s. The page will try again.", study.records.url, error)
        return Reply(status_code=503)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Reply:
        return JSONResponse({"detail": [fault["msg"] for fault in error.errors()]}, 422)

    @app.get("/static/{name}")
    def asset(name: str) -> Reply:
        if name not in ASSETS:
            raise HTTPException(404)
        return Reply(page[name], media_type=ASSETS[name])

    @app.get("/p/{token}", dependencies=[Depends(find_session)])
    def study_page() -> Reply:
        return HTMLResponse(page["study.html"])

    @app.get("/p/{token}/state")
    def state(session: Own) -> Record:
        return session.state()

    @app.post("/p/{token}/consent")
    def consent(session: Own, scripted: Annotated[bool, Body(embed=True)]) -> Record:
        session.consent(scripted)
        return {}

    @app.post("/p/{token}/trials/{index}/show")
    def show(session: Own, index: int, tab: Annotated[str | None, Body(embed=True, max_length=64)] = None) -> Record:
        return session.show(index, tab)

    @app.post("/p/{token}/trials/{index}/answer")
    def answer(session: Own, index: int, response: Response) -> Record:
        session.answer(index, response)
        return {}

    return app
