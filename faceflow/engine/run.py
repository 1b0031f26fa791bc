"""One run's use of a store and a pool: reuse the blocks that are sound, and compute the others."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby
from typing import Any, ParamSpec, TypeVar

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.blocks import concatenate, partition
from faceflow.engine.fingerprints import fingerprint, subject_tag
from faceflow.engine.listing import read_ahead
from faceflow.engine.pool import Call, InProcess, Pool
from faceflow.engine.store import Block, DamagedBlockError, Store

P = ParamSpec("P")
R = TypeVar("R")
Progress = Callable[[str, int, int], None]
RunStage = Callable[[str, Callable[[], None]], object]
Lineage = tuple[Iterable[str], Iterable[str]]  # the subjects' tags and the parents' paths

_MOST_CHECKED_HERE = 2**29  # bytes; beyond this the workers check the blocks that are reused


@dataclass(frozen=True)
class Job:
    """A call that returns arrays, and the fingerprint under which they are stored."""

    key: str
    call: Call
    subjects: Collection[str] = ()  # the people whose images it reads
    parents: Sequence[Block] = ()  # the blocks that it derives from
    together: str = ""  # jobs that share this go to one worker, which then reads their common input once


@dataclass
class StageLog:
    name: str
    seconds: float = 0.0
    computed: int = 0
    reused: int = 0
    worker_seconds: float = 0.0


@dataclass
class Run:
    store: Store
    pool: Pool
    progress: Progress = lambda *_: None
    wrap: RunStage = lambda _, step: step()
    stages: dict[str, StageLog] = field(default_factory=dict)
    log: StageLog = field(default_factory=lambda: StageLog(""))  # of the present stage
    used: set[str] = field(default_factory=set)  # the paths of the blocks that the results rest on
    checksums: dict[Any, list[tuple[str, str, str]]] = field(default_factory=dict)  # of the files that each model read
    scope: str = ""  # names the piece of a larger run that this is. It looks for earlier work only in that piece
    is_wary: bool = False  # whether it has met a damaged block

    def stage(self, name: str, step: Callable[P, R], *arguments: P.args, **keywords: P.kwargs) -> R:
        """Do a step under a name, and give its result. Inside another stage, the step is part of that one.

        A stage that runs again adds to its log, and is not wrapped a second time.
        """
        if self.log.name:
            return step(*arguments, **keywords)
        outcome: list[R | DamagedBlockError] = []

        def logged() -> None:
            self.log, started = self.stages.setdefault(name, StageLog(name)), time.perf_counter()
            try:
                outcome.append(step(*arguments, **keywords))
            except DamagedBlockError as error:  # the run mends it, so whatever wraps the stage sees no failure
                outcome.append(error)
                self.is_wary = True
            finally:
                self.log.seconds += time.perf_counter() - started
                self.log = StageLog("")

        (Run.wrap if name in self.stages else self.wrap)(name, logged)
        if isinstance(result := outcome[-1], DamagedBlockError):
            raise result
        return result

    def compute(self, kind: str, jobs: Sequence[Job], light: bool = False, trusting: bool = False) -> list[Block]:
        """The jobs' blocks, all stored under cache/KIND and sound. `light` jobs do not start the pool.

        With `trusting`, a stored block's bulk is checked only as it is used, until the run has met damage.
        """
        blocks = [Block(self.store.url, kind, job.key) for job in jobs]
        distinct = dict(zip(blocks, jobs, strict=True))
        sound = self._sound(kind, list(distinct), trusting and not self.is_wary)
        missing = {block: job for block, job in distinct.items() if block not in sound}
        log, done = self.log, 0
        log.reused += len(sound)
        self.used.update(block.path for block in distinct)
        if missing:
            pool = InProcess() if light and not self.pool.started else self.pool
            tasks = self._tasks(missing)
            calls = (_storing_all(task, missing) for task in tasks)
            finished = pool.map(self.task_name(kind), calls, total=len(tasks))
            self.progress(log.name, 0, len(missing))
            for _, seconds in finished:
                log.computed += len(seconds)
                log.worker_seconds += sum(seconds)
                self.progress(log.name, done := done + len(seconds), len(missing))
        return blocks

    def task_name(self, kind: str) -> str:
        """As Dask's dashboard shows it. Dask expects tasks of one name to take equally long, so the kind is in it."""
        return kind if self.log.name in ("", kind) else f"{self.log.name}-{kind}"

    def _tasks(self, jobs: dict[Block, Job]) -> list[list[Block]]:
        """Jobs that belong together are one task, unless that would leave workers idle."""
        alone, groups = [], defaultdict(list)
        for block, job in _largest_first(jobs):
            if job.together:
                groups[job.together].append(block)
            else:
                alone.append([block])
        shares = max(self.pool.threads() // len(groups), 1) if groups else 1
        return alone + [own[share::shares] for own in groups.values() for share in range(min(shares, len(own)))]

    def missing(self, kind: str, keys: Sequence[str]) -> list[int]:
        """The places of the keys that have no sound block."""
        blocks = [Block(self.store.url, kind, key) for key in keys]
        sound = self._sound(kind, blocks)
        return [at for at, block in enumerate(blocks) if block not in sound]

    def keep(
        self, kind: str, key: str, arrays: Arrays, parents: Sequence[Block] = (), tags: Collection[str] = ()
    ) -> Block:
        """Store arrays that the client holds, for workers that share no disk with it. `tags` say whose they are."""
        block = Block(self.store.url, kind, key)
        if not block.is_sound() or (tags and not block.record()["subjects"]):
            block.write(arrays, tags, [parent.path for parent in parents])
        self.used.add(block.path)
        return block

    def read(self, blocks: Sequence[Block], skip: Collection[str] = ()) -> Iterator[Arrays]:
        """The blocks' arrays in order, a few in memory at a time."""
        return self._each(lambda block: block.read(skip), blocks)

    def read_sound(self, blocks: Sequence[Block]) -> Iterator[tuple[Block, Arrays]]:
        """The same for those of the blocks that are not damaged."""
        read = zip(blocks, self._each(_read_if_sound, blocks), strict=True)
        return ((block, arrays) for block, arrays in read if arrays is not None)

    def per_item(
        self,
        kind: str,
        method: str,
        keys: Array,
        job: Callable[[str, Array], Job],
        sizes: tuple[int, int],
        together: Array | None = None,
    ) -> Arrays:
        """Arrays with a row for each of `keys`, where only the items that no earlier block holds are computed.

        `method` is the fingerprint of what is done to an item, and `job(key, indices)` does it to some of them.
        Items that share a key in `together` go to one job.
        """
        if self.scope:
            method, sizes = fingerprint(method, self.scope), (sizes[1], sizes[1])
        prefix = f"{method[:16]}-"
        stored = [
            Block(self.store.url, kind, key) for key in self.store.names(f"cache/{kind}") if key.startswith(prefix)
        ]
        wanted, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        open_items = np.ones(len(wanted), bool)
        parts: list[Arrays] = []

        def take(block: Block, arrays: Arrays) -> bool:
            held = arrays.pop("item")
            places = np.minimum(np.searchsorted(wanted, held), len(wanted) - 1)
            useful = (wanted[places] == held) & open_items[places]
            if useful.any():
                open_items[places[useful]] = False
                parts.append({name: array[useful] for name, array in arrays.items()} | {"place": places[useful]})
                self.used.add(block.path)
            return bool(useful.any())

        self.log.reused += sum(take(*sound) for sound in self.read_sound(stored))
        jobs, missing = [], first[open_items]
        for part in partition(keys[missing], *sizes, None if together is None else together[missing]):
            made = job(prefix + fingerprint(keys[missing[part]]), missing[part])
            jobs.append(Job(made.key, Call(_with_items, (made.call, keys[missing[part]])), made.subjects, made.parents))
        blocks = self.compute(kind, jobs)
        for block, arrays in zip(blocks, self.read(blocks), strict=True):
            take(block, arrays)
        joined = concatenate(parts)
        parts.clear()
        order = np.argsort(joined.pop("place"))[inverse]
        return {name: joined.pop(name)[order] for name in list(joined)}

    def _sound(self, kind: str, blocks: list[Block], trusting: bool = False) -> set[Block]:
        if blocks and not self.scope:  # a piece's blocks are few among very many
            present = set(self.store.names(f"cache/{kind}"))
            blocks = [block for block in blocks if block.key in present]
        if not trusting and len(blocks) > 64 and _size(blocks[0]) * len(blocks) > _MOST_CHECKED_HERE:
            checks = self.pool.map(self.task_name("verify"), [Call(Block.is_sound, (block,)) for block in blocks])
            return {blocks[position] for position, sound in checks if sound}
        return set(compress(blocks, self._each(_size if trusting else Block.is_sound, blocks)))

    def _each(self, function: Callable[[Block], Any], blocks: Sequence[Block]) -> Iterator[Any]:
        return read_ahead(function, blocks, 0 if self.store.is_local else 16)


def is_per_item(path: str) -> bool:
    """Whether `Run.per_item` made the block. A run takes some of its rows, and owes nothing to the others."""
    return "-" in path.rpartition("/")[2]


def _largest_first(jobs: dict[Block, Job]) -> Iterator[tuple[Block, Job]]:
    """A large block that starts last keeps a whole pool waiting. Jobs of one model or gallery stay side by side."""
    for _, alike in groupby(jobs.items(), lambda item: (item[1].together, [*item[1].parents])):
        yield from sorted(alike, key=lambda item: 0 if item[1].together else -len(item[1].subjects))


def _size(block: Block) -> int:
    try:
        return int(block.record()["bytes"])
    except DamagedBlockError:
        return 0


def _read_if_sound(block: Block) -> Arrays | None:
    try:
        return block.read()
    except DamagedBlockError:
        return None


def _with_items(call: Call, keys: Array) -> Arrays:
    return {**call.run_here(), "item": keys}


def _storing_all(blocks: list[Block], jobs: dict[Block, Job]) -> Call:
    calls = [_storing(block, jobs[block]) for block in blocks]
    return Call(_in_turn, (calls,)) if jobs[blocks[0]].together else calls[0]


def _storing(block: Block, job: Job) -> Call:
    lineage = ([subject_tag(subject) for subject in set(job.subjects)], [parent.path for parent in job.parents])
    bare = Call(job.call.function, job.call.arguments)
    if job.call.inputs:
        return Call(_store_combined, (bare, block, lineage), job.call.inputs)
    return Call(_store, (bare, block, lineage))


def _store(call: Call, block: Block, lineage: Lineage) -> list[float]:
    started = time.perf_counter()
    block.write(call.run_here(), *lineage)
    return [time.perf_counter() - started]


def _store_combined(inputs: list[Any], call: Call, block: Block, lineage: Lineage) -> list[float]:
    return _store(Call(call.function, (inputs, *call.arguments)), block, lineage)


def _in_turn(calls: list[Call]) -> list[float]:
    return [seconds for call in calls for seconds in call.run_here()]
