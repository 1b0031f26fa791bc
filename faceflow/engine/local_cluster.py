"""A cluster on this machine: a scheduler in this process, a single-threaded worker a core, all on loopback."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceflow.engine.tuning import ONE_THREAD

if TYPE_CHECKING:
    from distributed import Client

# Dask's sampling profiler and its watches on the GIL and the event loop cost several percent of a core.
_NO_SAMPLING = {
    "distributed.admin.tick.interval": "500ms",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
_START_SECONDS = 120
LOCAL_NAME = "faceflow-local"


class _Supervisor:
    """The handle of the process that runs the workers. If that is killed, another takes its place."""

    def __init__(self, count: int, modules: Sequence[str] = ()) -> None:
        self._count, self._modules = count, modules
        self._joined = False
        self._lock = threading.Lock()
        self._closed = False
        self._process = self._launch()

    def _launch(self) -> "subprocess.Popen[bytes]":
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), _uninstalled_root()]))
        in_use = sys.modules.keys() & {"s3fs"}  # then the workers will need it too
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "faceflow.engine.supervisor", str(self._count), *in_use, *self._modules],
            stdin=subprocess.PIPE,
            bufsize=0,
            env=os.environ | ONE_THREAD | ({"PYTHONPATH": path} if path else {}),
            # Ctrl-C is for the client, which then ends the workers.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def join(self, scheduler: str, config: dict[str, Any]) -> None:
        """Send the workers to the scheduler."""
        self._joined = True
        orders = {"scheduler": scheduler, "config": config, "path": [os.fspath(entry) for entry in sys.path]}
        threading.Thread(target=self._keep_alive, args=(orders,), daemon=True).start()

    def _keep_alive(self, orders: dict[str, Any]) -> None:
        while True:
            assert self._process.stdin
            with tempfile.TemporaryDirectory(prefix="faceflow-", ignore_cleanup_errors=True) as folder:
                with suppress(OSError, ValueError):
                    self._process.stdin.write(json.dumps(orders | {"folder": folder}).encode() + b"\n")
                self._process.wait()
            threading.Event().wait(0.5)
            with self._lock:
                if self._closed:
                    return
                self._process.stdin.close()
                self._process = self._launch()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        assert self._process.stdin
        self._process.stdin.close()
        if not self._joined:  # it has no workers, and may still be importing
            self._process.kill()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()


_started_early: ContextVar[list[_Supervisor] | None] = ContextVar("started_early", default=None)


@contextmanager
def head_start(workers: int, modules: Sequence[str]) -> Iterator[None]:
    """Let the workers of a local cluster that will open inside import `modules` now, while the client checks input."""
    with closing(_Supervisor(workers, modules if sys.platform == "linux" else ())) as supervisor:
        token = _started_early.set([supervisor])
        try:
            yield
        finally:
            _started_early.reset(token)


def _uninstalled_root() -> str:
    """The folder that holds this package, unless it is site-packages, which every process searches anyway."""
    root = Path(__file__).parents[2]
    return "" if root.name.endswith("-packages") else str(root)


def _load_dashboard_when_visited(scheduler: Any) -> None:
    """Importing bokeh takes over a second, and most runs are never watched."""
    import dask.config
    from tornado.web import Application, RequestHandler

    class FirstVisit(RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            if waiting in scheduler.http_application.applications:
                scheduler.http_application.applications.remove(waiting)
                own_pages = ["127.0.0.1", "localhost"]  # Dask's default lets any web page open the dashboard's socket
                origins = [f"{host}:{scheduler.http_server.port}" for host in own_pages]
                with dask.config.set(
                    {"distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin": origins}
                ):
                    connect(scheduler.http_application, scheduler.http_server, scheduler)
            self.redirect("/" + self.request.path.lstrip("/\\"))

    waiting = Application([(r".*", FirstVisit)])
    scheduler.http_application.add_application(waiting)


@contextmanager
def local_cluster(workers: int | None, dashboard_port: int, *, profile: bool = False) -> Iterator["Client"]:
    from dask.system import CPU_COUNT  # respects affinity and container limits

    count = workers or CPU_COUNT
    with ExitStack() as stack:
        early = _started_early.get()
        supervisor = early.pop() if early else _Supervisor(count)  # first, so that both sides import at once
        stack.callback(supervisor.close)

        import dask.config
        from distributed import Client, Scheduler, SpecCluster

        config = {} if profile else _NO_SAMPLING
        routes = ["distributed.http.scheduler.info", "distributed.http.health", "distributed.http.statics"]
        options = {
            "host": "127.0.0.1",
            "port": 0,
            "dashboard": False,
            "dashboard_address": f"127.0.0.1:{dashboard_port}",
        }
        with warnings.catch_warnings(), dask.config.set({"distributed.scheduler.http.routes": routes, **config}):
            warnings.filterwarnings("ignore", "Port .* is already in use")
            cluster = stack.enter_context(
                SpecCluster(
                    scheduler={"cls": Scheduler, "options": options}, name=LOCAL_NAME, silence_logs=logging.CRITICAL + 1
                )
            )
        stack.callback(supervisor.close)  # the scheduler closes faster without workers
        logging.getLogger("distributed.batched").setLevel(logging.WARNING)  # it would log a traceback as they go
        supervisor.join(cluster.scheduler_address, config)
        _load_dashboard_when_visited(cluster.scheduler)
        client = stack.enter_context(Client(cluster))
        _wait_for_workers(cluster.scheduler, count)
        yield client


def _wait_for_workers(scheduler: Any, count: int) -> None:
    for _ in range(_START_SECONDS * 100):
        if len(scheduler.running) >= count:
            return
        threading.Event().wait(0.01)
    raise TimeoutError(f"Only {len(scheduler.running)} of {count} local workers started. Try fewer, with --workers.")
