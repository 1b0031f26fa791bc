"""A cluster on this machine: a scheduler in this process, a single-threaded worker a core, open to its owner alone."""

import json
import logging
import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceflow.engine import cluster_key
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
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_DASK_LOGS = ("distributed", "distributed.client", "distributed.gc", "bokeh", "tornado", "tornado.application")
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
        arguments = [_START_METHOD, str(self._count), *in_use, *self._modules]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "faceflow.engine.supervisor", *arguments],
            stdin=subprocess.PIPE,
            bufsize=0,
            env=os.environ | ONE_THREAD | ({"PYTHONPATH": path} if path else {}),
            # Ctrl-C is for the client, which then ends the workers.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def join(self, scheduler: str, folder: Path, config: dict[str, Any]) -> None:
        """Send the workers to the scheduler, whose key is in `folder`."""
        self._joined = True
        orders = {"scheduler": scheduler, "folder": folder, "config": config, "path": sys.path}
        line = json.dumps(orders, default=os.fspath).encode() + b"\n"
        threading.Thread(target=self._keep_alive, args=(line,), daemon=True).start()

    def replace_workers(self) -> None:
        self._send(b"\n")

    def _send(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(line)

    def _keep_alive(self, orders: bytes) -> None:
        while True:
            assert self._process.stdin
            self._send(orders)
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
    with closing(_Supervisor(workers, modules)) as supervisor:
        token = _started_early.set([supervisor])
        try:
            yield
        finally:
            _started_early.reset(token)


def _uninstalled_root() -> str:
    """The folder that holds this package, unless it is site-packages, which every process searches anyway."""
    root = Path(__file__).parents[2]
    return "" if root.name.endswith("-packages") else str(root)


@contextmanager
def local_cluster(
    workers: int | None, dashboard_port: int, *, profile: bool = False, lasting: bool = False
) -> Iterator["Client"]:
    """A `lasting` cluster is for the runs of other clients, and gives each of them fresh workers."""
    from dask.system import CPU_COUNT  # respects affinity and container limits

    count = workers or CPU_COUNT
    with ExitStack() as stack:
        early = _started_early.get()
        supervisor = early.pop() if early else _Supervisor(count)  # first, so that both sides import at once
        stack.callback(supervisor.close)

        import dask.config
        from distributed import Client

        from faceflow.engine.dashboard import PrivateCluster, PrivateScheduler
        from faceflow.engine.stuck_workers import FreshWorkers

        stack.enter_context(_dask_silenced())
        config = {} if profile else _NO_SAMPLING
        folder = stack.enter_context(cluster_key.folder_with_new_key())
        security = cluster_key.security(folder)
        options = {
            "protocol": "tls",
            "security": security,
            "host": "127.0.0.1",
            "port": 0,
            "dashboard_address": f"127.0.0.1:{dashboard_port}",
        }
        with warnings.catch_warnings(), dask.config.set(config):
            warnings.filterwarnings("ignore", "Port .* is already in use")
            cluster = stack.enter_context(
                PrivateCluster(  # type: ignore[no-untyped-call]
                    scheduler={"cls": PrivateScheduler, "options": options},
                    security=security,
                    name=LOCAL_NAME,
                )
            )
        stack.callback(supervisor.close)  # the scheduler closes faster without workers
        logging.getLogger("distributed.batched").setLevel(logging.WARNING)  # it would log a traceback as they go
        cluster_key.label(folder, cluster.scheduler_address)
        supervisor.join(cluster.scheduler_address, folder, config)
        client = stack.enter_context(Client(cluster))
        _wait_for_workers(cluster.scheduler, count)
        if lasting:
            cluster.scheduler.add_plugin(FreshWorkers(supervisor.replace_workers))
        yield client


@contextmanager
def _dask_silenced() -> Iterator[None]:
    """The client reports failures itself. The dashboard still gets the scheduler's log.

    Dask's `silence_logs` mutes the handlers of its loggers, which the user's own may share, and misses what passes on
    to the root logger.
    """
    before = [(logger, logger.handlers, logger.propagate) for logger in map(logging.getLogger, _DASK_LOGS)]
    for logger, _, _ in before:
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield
    finally:
        for logger, handlers, propagate in before:
            logger.handlers, logger.propagate = handlers, propagate


def _wait_for_workers(scheduler: Any, count: int) -> None:
    for _ in range(_START_SECONDS * 100):
        if len(scheduler.running) >= count:
            return
        threading.Event().wait(0.01)
    raise TimeoutError(f"Only {len(scheduler.running)} of {count} local workers started. Try fewer, with --workers.")
