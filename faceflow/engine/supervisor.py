"""The process that keeps the local workers alive: `python -m faceflow.engine.supervisor COUNT [MODULE...]`.

It stands in for Dask's nannies. It imports the heavy libraries once, while the client still starts its scheduler, and
on Linux forks the workers from them. It never imports the user's script, which so needs no `__main__` guard. It reads
one line of JSON from the client. An empty line after that has it replace the workers. It ends with them when the pipe
closes, however the client ended.
"""

import asyncio
import gc
import json
import logging
import multiprocessing
import os
import shutil
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

from faceflow.engine import cluster_key

PRELOADED = ("distributed", "numpy", "cv2", "zarr", "numba", "faceflow.engine.readiness")


def _work(name: str, orders: dict[str, Any]) -> None:
    import dask.config
    from distributed import Worker

    class WorkerWithoutPages(Worker):
        def start_http_server(self, *arguments: Any, **options: Any) -> None:
            """Any user could read them."""

    def end_with_supervisor() -> None:
        if supervisor := multiprocessing.parent_process():
            supervisor.join()
            os._exit(0)

    async def serve() -> None:
        # Results go to the store, so there is nothing to spill: memory_limit=0 also keeps a worker from pausing.
        async with WorkerWithoutPages(
            orders["scheduler"],
            name=name,
            nthreads=1,
            memory_limit=0,
            host="127.0.0.1",
            security=cluster_key.security(Path(orders["folder"])),
            local_directory=orders["folder"],
        ) as worker:
            await worker.finished()

    threading.Thread(target=end_with_supervisor, daemon=True).start()
    dask.config.set(orders["config"])
    # The client reports failures. A worker's own log would print a task's arguments, which name people.
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
    asyncio.run(serve())


def _kill(worker: BaseProcess) -> None:
    """With the programs that a plug-in started, which may be what hangs."""
    with suppress(psutil.Error):
        programs = psutil.Process(worker.pid).children(recursive=True)
        worker.kill()
        for program in programs:
            with suppress(psutil.Error):
                program.kill()


def _keep_from_cleaners(folder: Path) -> None:
    """Systems delete the temporary files that have not been used for some days."""
    with suppress(OSError):
        for path in (folder, *folder.iterdir()):
            os.utime(path)


def supervise(count: int, more_modules: list[str]) -> None:
    for module in (*PRELOADED, *more_modules):
        import_module(module)
    gc.freeze()  # keeps the imported objects' pages shared between the workers
    line = sys.stdin.buffer.readline()
    if not line:
        return
    orders = json.loads(line)
    sys.path[:] = orders["path"]
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    workers: dict[int, BaseProcess] = {}

    def obey_client() -> None:
        while True:
            goes_on = os.read(0, 1)  # not sys.stdin, whose lock a forked worker would inherit as held
            for worker in list(workers.values()):
                _kill(worker)
            if not goes_on:
                break
        shutil.rmtree(orders["folder"], ignore_errors=True)
        os._exit(0)

    threading.Thread(target=obey_client, daemon=True).start()
    while True:
        for number in range(count):
            if number not in workers or not workers[number].is_alive():
                worker = context.Process(target=_work, args=(f"local-{number}", orders))
                worker.start()
                workers[number] = worker
        wait([worker.sentinel for worker in workers.values()], timeout=3600)
        _keep_from_cleaners(Path(orders["folder"]))
        threading.Event().wait(0.2)  # lets the scheduler free the name, and paces a worker that cannot start


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
