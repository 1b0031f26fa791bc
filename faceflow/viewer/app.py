"""The viewer's addresses, and the guard before them."""

import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse

from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.redaction import without_secrets
from faceflow.report.index import Entry, index_html
from faceflow.report.tables import Link
from faceflow.studies.index import Index
from faceflow.viewer.comparing import ComparisonPage
from faceflow.viewer.pages import RunPages, address, html, run_path
from faceflow.viewer.photos import Album
from faceflow.viewer.stored import NotThereError, Shelf
from faceflow.web import PRIVATE_HEADERS

_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = PRIVATE_HEADERS | {"Content-Security-Policy": _POLICY, "Cross-Origin-Resource-Policy": "same-origin"}
_SERVED = re.compile(r"(figures/|tables/)?[^/]+\.(html|csv|tex|svg|pdf|png)|summary\.json")
_DOWNLOADS = {".csv": "text/csv", ".tex": "text/x-tex", ".json": "application/json", ".pdf": "application/pdf"}
_DOWNLOADS |= {".svg": "image/svg+xml", ".png": "image/png"}


def build_app(store: Store, album: Album, token: str) -> FastAPI:
    """Every address starts with /TOKEN/. A cookie would do no better, and go to other users' ports on this host."""
    app, routes = FastAPI(openapi_url=None, redirect_slashes=False), APIRouter(prefix=f"/{token}")
    index, shelf, run_pages = Index(store.url), Shelf(store), RunPages(album)
    comparison = ComparisonPage(shelf)

    @app.middleware("http")
    async def admit(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            return PlainTextResponse("Open the whole link that faceflow view printed.", 403)
        return await answer(request)

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False)

    @app.middleware("http")
    async def keep_private(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        reply = await answer(request)
        reply.headers.update(_HEADERS)
        return reply

    def refusal(status: int, title: str) -> Callable[[Request, Exception], Response]:
        def page(request: Request, error: Exception) -> Response:
            text = without_secrets(getattr(error, "detail", None) or str(error))
            return HTMLResponse(html("message", title, links=[Link("All runs", f"/{token}/")], text=text), status)

        return page

    app.add_exception_handler(404, refusal(404, "No such page"))
    app.add_exception_handler(NotThereError, refusal(404, "No such page"))
    app.add_exception_handler(InputError, refusal(400, "This cannot be shown"))
    app.add_exception_handler(OSError, refusal(503, "The store cannot be read"))

    @routes.get("")
    def without_slash() -> Response:
        return RedirectResponse(f"/{token}/")

    @routes.get("/")
    @routes.get("/index.html")
    def front() -> Response:
        return HTMLResponse(index_html(index.entries(), [Link("Compare two runs", "compare")], _links_of))

    @routes.get("/compare")
    def compare(request: Request) -> Response:
        return HTMLResponse(comparison.of(index.entries(), request.query_params))

    @routes.get("/runs/{run}/probes")
    def probes(run: str, request: Request) -> Response:
        return HTMLResponse(run_pages.many(shelf.run(run), request.query_params))

    @routes.get("/runs/{run}/probe")
    def probe(run: str, request: Request) -> Response:
        return HTMLResponse(run_pages.one(shelf.run(run), request.query_params))

    @routes.get("/runs/{run}/{name:path}")
    def published(run: str, name: str) -> Response:
        files, suffix = shelf.run(run).files, PurePosixPath(name).suffix
        if not _SERVED.fullmatch(name) or name not in files:
            raise NotThereError(f"The run has no page or download {name}.")
        if suffix == ".html":
            return HTMLResponse(files[name])
        return Response(files[name], media_type=_DOWNLOADS[suffix], headers={"Content-Disposition": "attachment"})

    app.include_router(routes)
    return app


def _links_of(entry: Entry) -> list[Link]:
    links = [Link("Report", entry.report)]
    if entry.kind and entry.kind != "components":
        tests = "Pairs" if entry.kind == "pairs" else "Probes"
        links += [Link(tests, run_path(entry.run, "probes"))]
        links += [Link("Misses in pictures", run_path(entry.run, "probes?outcome=missed&show=pictures"))] * (
            entry.kind != "scores"
        )
    if entry.previous:
        links.append(
            Link("Compare with the run before", address("compare", {}, first=entry.previous, second=entry.run))
        )
    return links
