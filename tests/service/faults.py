"""Clusters of separate processes, faults scripted at a chosen write, and the comparison with an undisturbed run."""

import json
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import xarray as xr
from distributed import Client

import faceflow
from tests.service import processes
from tests.service.processes import running, until

EXPERIMENT = """
manifest = "faces.csv"
eyes = "marked"
[perturbation]
points = 5
[storage]
probe_block = 3
gallery_block = 4
[cluster]
dashboard_port = 0
"""


def assert_same_values(results, undisturbed):
    """What is published there, read back from the store, against the undisturbed run."""
    published = faceflow.open_results(results if isinstance(results, str | Path) else results.url)
    xr.testing.assert_allclose(published.arrays, faceflow.open_results(undisturbed.url).arrays, rtol=0, atol=1e-5)
    for row, expected in zip(published.summary["results"], undisturbed.summary["results"], strict=True):
        for key in ("probes", "failed", "faces", "rank1", "eer"):
            assert row[key] == pytest.approx(expected[key])
    return published


def stage(results, name):
    return next(item for item in results.summary["stages"] if item["name"] == name)


def finished_blocks(store, kind):
    return len(list(Path(store, "cache", kind).glob("*/done.json")))


def latest(store):
    return json.loads(Path(store, "latest.json").read_text())


@contextmanager
def separate_cluster(folder, workers, port=None):
    port = port or processes.free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def add_worker():
            place = folder / f"worker-{len(list(folder.glob('worker-*')))}"
            return stack.enter_context(running(processes.worker_command(address, "--no-nanny"), place))

        scheduler = stack.enter_context(running(processes.scheduler_command(port), folder / "scheduler"))
        until(lambda: processes.is_listening(port))
        for _ in range(workers):
            add_worker()
        client = stack.enter_context(Client(address, set_as_default=False, timeout=10))
        client.wait_for_workers(workers, timeout=180)
        yield SimpleNamespace(address=address, port=port, scheduler=scheduler, client=client, add_worker=add_worker)


@contextmanager
def holding(client, folder, after=2):
    """Each worker stops within its next match block once it has stored `after`: data written, record not yet.

    Yields a function that waits for a held worker and gives its process ID. They go on when the block ends.
    """

    def install():
        import os
        import time

        from faceflow.engine.store import Store

        put, stored = Store.put, []

        def held_put(store, files):
            if any("cache/match/" in path and path.endswith("done.json") for path in files):
                stored.append(files)
                if len(stored) > after:
                    Store.put = put
                    (folder / f"held-{os.getpid()}").touch()
                    while not (folder / "released").exists():
                        time.sleep(0.02)
            put(store, files)

        Store.put = held_put

    client.run(install)
    try:
        yield lambda: int(until(lambda: next(folder.glob("held-*"), None)).name.removeprefix("held-"))
    finally:
        (folder / "released").touch()


def filling_the_disk(part):
    """A function that makes a process's writes to paths holding `part` stop half way, until it is called again."""

    def toggle():
        import errno
        import os
        from pathlib import Path

        write = Path.write_bytes

        def write_half(path, content):
            if part not in path.as_posix():
                return write(path, content)
            write(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        write_half.original = write
        Path.write_bytes = getattr(write, "original", write_half)

    return toggle
