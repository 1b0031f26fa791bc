"""Dask cannot stop a running task, so one that hangs keeps its worker after the run has timed out or been killed."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from distributed import Client, SchedulerPlugin

_GRACE_SECONDS = 5


class FreshWorkers(SchedulerPlugin):
    """For a local cluster that lasts: replaces its workers whenever the clients that came after this have all left.

    All of them, since the scheduler may by then have forgotten one that hangs holding the GIL.
    """

    def __init__(self, replace_workers: Callable[[], None]) -> None:
        self._replace_workers = replace_workers
        self._runs: set[str] = set()

    def add_client(self, scheduler: Any, client: str) -> None:
        if not client.startswith("Client-worker-"):  # a task's own client hangs on with it
            self._runs.add(client)

    def remove_client(self, scheduler: Any, client: str) -> None:
        was_last = self._runs == {client}
        self._runs.discard(client)
        if was_last:
            scheduler.worker_plugins.clear()  # or the new workers would load that run's plug-ins
            self._replace_workers()


def restart_stuck_workers(client: Client) -> None:
    """For a scheduler that others may use too: have the nannies restart the workers that an earlier run left hanging.

    Such a worker has no task or data that anyone wants, and yet it stays busy or silent.
    """

    async def restart(dask_scheduler: Any) -> None:
        """Nested, so that it is sent by value and runs where faceflow is missing."""

        def is_unwanted(worker: Any) -> bool:
            return not worker.processing and not worker.has_what

        async def is_stuck(worker: Any) -> bool:
            deadline = time.monotonic() + _GRACE_SECONDS
            while is_unwanted(worker):
                try:
                    asking = dask_scheduler.rpc(worker.address).call_stack()
                    if not await asyncio.wait_for(asking, deadline - time.monotonic()):
                        return False
                except TimeoutError:
                    return is_unwanted(worker)
                except OSError:  # it has left
                    return False
                await asyncio.sleep(0.1)
            return False

        workers = [worker for worker in dask_scheduler.workers.values() if worker.nanny]
        verdicts = await asyncio.gather(*map(is_stuck, workers))
        if stuck := [worker.address for worker, verdict in zip(workers, verdicts, strict=True) if verdict]:
            await dask_scheduler.restart_workers(
                stuck, wait_for_workers=False, on_error="return", stimulus_id="faceflow-stuck-workers"
            )

    client.run_on_scheduler(restart)
