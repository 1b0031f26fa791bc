"""What pruning must leave alone: the cache while a run is going, and pinned runs."""

import json
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from faceflow.engine.store import FORMAT, Store

_MARK = re.compile(r"[0-9a-f]{32}\.json")
_BEAT_SECONDS = 60
SILENT_MINUTES = 15
"""After this long without a sign of life, a run on another machine counts as dead."""


@contextmanager
def live_run(store: Store, baseline: str | None = None) -> Iterator[None]:
    """Keep a mark under live/ fresh while a run is going, and pin its baseline."""
    path = f"live/{uuid.uuid4().hex}.json"
    process = {"format": FORMAT, "host": socket.gethostname(), "pid": os.getpid()}
    finished = threading.Event()

    def mark() -> None:
        store.put({path: json.dumps(process | {"time": time.time()}).encode()})

    def beat() -> None:
        while not finished.wait(_BEAT_SECONDS):
            with suppress(Exception):  # the run itself finds out if the store is down
                mark()

    mark()
    if baseline:
        pin(store, baseline)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        with suppress(Exception):  # a mark that stays behind expires
            store.filesystem.rm_file(f"{store.root}/{path}")  # not patiently: nothing depends on it


def marks(store: Store) -> dict[str, bool]:
    """For the path of each mark, whether its run is still going."""
    found = store.get([f"live/{name}" for name in store.names("live") if _MARK.fullmatch(name)])
    return {path: _is_alive(content) for path, content in found.items()}


def _is_alive(content: bytes) -> bool:
    try:
        mark = json.loads(content)
        if mark["host"] == socket.gethostname() and not psutil.pid_exists(mark["pid"]):
            return False
        return bool(time.time() - mark["time"] < 60 * SILENT_MINUTES)
    except (ValueError, KeyError, TypeError):
        return False


def pin(store: Store, run: str) -> None:
    store.put({f"pins/{run}": json.dumps({"format": FORMAT}).encode()})
