"""The workers, started only when there is work for them and fed a bounded number of tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from faceflow.engine.stalls import PATIENT, Patience
from faceflow.plugins.faults import in_hand

if TYPE_CHECKING:
    from distributed import Client, Future

    from faceflow.engine.task_counts import TaskCounts

_LEAST_WINDOW = 256


@dataclass(frozen=True)
class Call:
    """`function(*arguments)`; or, with `inputs`, `function(their results, *arguments)` once they have all run."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    inputs: Sequence["Call"] = ()

    def run_here(self) -> Any:
        return _invoke(self, *(call.run_here() for call in self.inputs))


def _invoke(call: Call, *inputs: Any) -> Any:
    return call.function(list(inputs), *call.arguments) if inputs else call.function(*call.arguments)


class Pool(ExitStack):
    def __init__(self, connect: Callable[[], AbstractContextManager["Client"]], patience: Patience = PATIENT) -> None:
        super().__init__()
        self._connect, self._patience = connect, patience
        self._client: Client | None = None

    @property
    def started(self) -> bool:
        return self._client is not None

    @property
    def client(self) -> "Client":
        if self._client is None:
            self._client = self.enter_context(self._connect())
        return self._client

    @cached_property
    def _counts(self) -> "TaskCounts":
        from faceflow.engine.task_counts import TaskCounts

        return self.enter_context(closing(TaskCounts(self.client)))

    def threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def map(self, name: str, calls: Iterable[Call], heavy: bool = False, total: int = 0) -> Iterator[tuple[int, Any]]:
        """Each call's position and result, as they finish. Leaving early cancels the rest.

        Few `heavy` calls wait at a time, since their arguments take megabytes. Dask's dashboard shows a bar
        with this `name`, and needs the `total` of calls that are made only as they are asked for.
        """
        from distributed import KilledWorker, as_completed

        waiting = enumerate(calls)
        running: dict[Future[Any], tuple[int, Call]] = {}
        isolated: set[int] = set()
        finishing = as_completed(loop=self.client.loop)

        def submit(count: int) -> None:
            for position, call in islice(waiting, max(count, 0)):
                running[future := self._submit(name, call, -position)] = position, call
                finishing.add(future)

        try:
            # Enough to keep every worker busy and to make an adaptive cluster grow.
            least, each = (8, 2) if heavy else (_LEAST_WINDOW, 4)
            window = max(least, each * self.threads())
            self._counts.expect(name, len(calls) if isinstance(calls, Sized) else total)
            submit(window)
            for done, future in enumerate(self._patience.finished(self.client, finishing), 1):
                position, call = running.pop(future)
                try:
                    result = self._patience.result(self.client, future)
                except KilledWorker as error:
                    if position in isolated:
                        raise
                    # Once more, ahead of the rest, where a crash spares the worker and can be traced.
                    isolated.add(position)
                    future.release()
                    again = self._submit(name, call, 1, isolate=True, isolate_inputs=error.task != future.key)
                    running[again] = position, call
                    finishing.add(again)
                    continue
                yield position, result
                future.release()
                if done % least == 0:
                    window = max(least, each * self.threads())
                submit(window - len(running))
        finally:
            for future in running:
                future.release()

    def _submit(
        self, name: str, call: Call, priority: int, isolate: bool = False, isolate_inputs: bool = False
    ) -> "Future[Any]":
        inputs = [self._submit(f"{name}-part", part, priority, isolate_inputs) for part in call.inputs]
        task = _Task(Call(call.function, call.arguments), isolate)
        future: Future[Any] = self.client.submit(task, *inputs, key=self._counts.key(name), priority=priority)
        return future


class InProcess(Pool):
    """Does the work itself."""

    def __init__(self) -> None:
        ExitStack.__init__(self)
        self._client = None

    def threads(self) -> int:
        return 1

    def map(self, name: str, calls: Iterable[Call], heavy: bool = False, total: int = 0) -> Iterator[tuple[int, Any]]:
        return enumerate(map(Call.run_here, calls))


class _Task:
    """Keeps a call's arguments from Dask, which would search each list in them for tasks and keys."""

    def __init__(self, call: Call, isolate: bool) -> None:
        self._call, self._isolate = call, isolate

    def __call__(self, *inputs: Any) -> Any:
        from faceflow.engine.readiness import refuse_if_unfit

        refuse_if_unfit()  # a worker with other code must not store its values under this run's fingerprints
        in_hand.image = ""  # a task that failed may have left one
        if self._isolate:
            from faceflow.engine.isolation import run_isolated

            return run_isolated(partial(_invoke, self._call, *inputs))
        return _invoke(self._call, *inputs)
