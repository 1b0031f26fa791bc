"""The local scheduler's web pages. They show errors, which name images, so they answer only under a secret path."""

import secrets
from typing import Any

import dask.config
from distributed import Scheduler, SpecCluster
from distributed.http import statics
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, ErrorHandler, RequestHandler

_ROUTES = ["distributed.http.scheduler.info", "distributed.http.health", "distributed.http.statics"]


class PrivateScheduler(Scheduler):
    """A path rather than a cookie, which a browser would also send to other users' ports on this host."""

    def __init__(self, **options: Any) -> None:
        self.secret_path = f"/{secrets.token_hex(16)}"
        with dask.config.set({"distributed.scheduler.http.routes": _ROUTES}):
            super().__init__(dashboard=False, http_prefix=self.secret_path, **options)
        self.http_application.add_application(Application([(r".*", _FirstVisit, {"scheduler": self})]))

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        super().start_http_server(*arguments, **options)  # type: ignore[no-untyped-call]
        self.http_server.request_callback = _Guard(self.http_application, self.secret_path)


class PrivateCluster(SpecCluster):
    @property
    def dashboard_link(self) -> str:
        scheduler: Any = self.scheduler
        return f"http://127.0.0.1:{scheduler.http_server.port}{scheduler.secret_path}/status"


class _Guard(Router):
    """Stands before every route, since Dask adds some outside its prefix, and these give the prefix away."""

    def __init__(self, pages: Application, secret_path: str) -> None:
        self._pages, self._start = pages, f"{secret_path}/".encode()
        # Some pages look for Dask's style sheets and icons at the root.
        routes: list[Any] = [*statics.routes, (r".*", _Refusal, {"status_code": 403})]
        self._outside = Application(routes, log_function=lambda request: None)

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate:
        admitted = secrets.compare_digest(request.path.encode()[: len(self._start)], self._start)
        return (self._pages if admitted else self._outside).find_handler(request, **options)


class _Refusal(ErrorHandler):
    def write_error(self, status_code: int, **details: Any) -> None:
        self.finish("Open the whole link that faceflow printed after 'Dask dashboard'.")


class _FirstVisit(RequestHandler):
    """Loads the dashboard. Importing bokeh takes over a second, and most runs are never watched."""

    def initialize(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        from distributed.dashboard.scheduler import connect

        scheduler, pages = self._scheduler, self._scheduler.http_application
        if self.application in pages.applications:
            pages.applications.remove(self.application)
            own_pages = ["127.0.0.1", "localhost"]  # Dask's default lets any web page open the dashboard's socket
            origins = [f"{host}:{scheduler.http_server.port}" for host in own_pages]
            with dask.config.set({"distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin": origins}):
                connect(pages, scheduler.http_server, scheduler, prefix=scheduler.secret_path)
        self.redirect(self.request.path)
