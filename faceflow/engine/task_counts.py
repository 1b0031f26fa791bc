"""Make the progress bars of Dask's dashboard count whole stages.

A bar counts the tasks that the scheduler holds. A pool submits a few at a time, and lets go of each as it finishes, so
its bar would stay at none done of some hundreds. To keep the tasks would keep their arguments and results, and repeat
them when a worker is lost. The scheduler is told the numbers instead.
"""

import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any

from distributed import Client, SchedulerPlugin

_TOPIC = "faceflow-tasks"


class TaskCounts:
    """Names a pool's tasks, and has them counted until it is closed."""

    def __init__(self, client: Client) -> None:
        self._client, self._token, self._serials = client, uuid.uuid4().hex, count()
        client.register_plugin(_Counting(client.id, self._token))

    def key(self, name: str) -> str:
        return f"{name}-{self._token}-{next(self._serials)}"

    def expect(self, name: str, total: int) -> None:
        self._client.log_event(_TOPIC, {"token": self._token, "name": name, "total": total})

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be lost
            log = self._client.scheduler.log_event  # type: ignore[union-attr]
            self._client.sync(log, topic=_TOPIC, msg={"token": self._token}, callback_timeout=2)


class _Counting(SchedulerPlugin):
    """Adds the tasks still to come to `TaskPrefix.states` as waiting, and those done and forgotten as released.

    Only the dashboard and Prometheus read these sums. Scheduling and scaling go by the tasks and their groups.
    """

    def __init__(self, client: str, token: str) -> None:
        self.name, self._client, self._token = f"{_TOPIC}-{token}", client, token
        self._unsent: dict[str, int] = {}  # by name
        self._finished: dict[Any, bool] = {}  # of each task that the scheduler holds
        self._added: Counter[tuple[Any, str]] = Counter()  # by prefix and state

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self._scheduler = scheduler

    def log_event(self, topic: str, message: Any) -> None:
        if topic == _TOPIC and message["token"] == self._token:
            if "name" in message:
                self._unsent[message["name"]] = message["total"]
            else:
                self._end()

    def update_graph(self, scheduler: Any, *, keys: Iterable[Any], **details: Any) -> None:
        for key in keys:
            name, is_own, _ = str(key).partition(f"-{self._token}-")
            if is_own:
                self._finished[key], prefix = False, scheduler.tasks[key].prefix
                self._unsent[name] = unsent = max(self._unsent.get(name, 0) - 1, 0)
                self._add(prefix, "waiting", unsent - self._added[prefix, "waiting"])

    def transition(self, key: Any, start: str, finish: str, *arguments: Any, **details: Any) -> None:
        if finish == "memory" and key in self._finished:
            self._finished[key] = True
        elif finish == "forgotten" and self._finished.pop(key, False):
            self._add(self._scheduler.tasks[key].prefix, "released", 1)

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:  # it was killed
            self._end()

    def _add(self, prefix: Any, state: str, tasks: int) -> None:
        prefix.states[state] += tasks
        self._added[prefix, state] += tasks

    def _end(self) -> None:
        for (prefix, state), tasks in self._added.items():
            prefix.states[state] -= tasks
        self._scheduler.remove_plugin(self.name)
