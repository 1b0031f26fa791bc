"""Everything that a store holds, and what rests on what."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISLNK
from typing import Any, TypeVar

from faceflow.engine import index_files
from faceflow.engine.publishing import PROVENANCE, RUN_ID, SUMMARY
from faceflow.engine.store import Block, DamagedBlockError, Store, parse
from faceflow.errors import InputError
from faceflow.locations import afresh

T = TypeVar("T")
R = TypeVar("R")

_BLOCK_FILE = re.compile(
    r"cache/[^/]+/([0-9a-f]{16}-)?[0-9a-f]{32}/(done\.json|small\.npz|[^/]+/(zarr\.json|c(/0)+))(\.\w+\.partial)?"
)
_OUR_FOLDER = re.compile(rf"(runs|human)(/{RUN_ID.pattern})?|cache(/[a-z-]+(/[0-9a-f-]{{32,}})?)?")


@dataclass
class Inventory:
    store: Store
    latest: str
    """The run (runs/ID) that latest.json named just before the rest was listed."""
    files: dict[str, dict[str, int]]
    """For each block (cache/STAGE/KEY), run (runs/ID) and set of answers (human/ID): its files' paths and sizes."""
    records: dict[str, dict[str, Any]]
    """Of the blocks with a sound completion record."""
    provenance: dict[str, dict[str, Any]]
    """Of the runs in which it can be read."""
    broken_links: list[str] = field(default_factory=list)
    """Symbolic links that stand for a part of the store, and lead nowhere."""

    def below(self, top: str) -> list[str]:
        return sorted(folder for folder in self.files if folder.startswith(f"{top}/"))

    def published(self) -> list[str]:
        """The runs with a summary, oldest first."""
        return [run for run in self.below("runs") if f"{run}/{SUMMARY}" in self.files[run]]

    def summary(self, run: str) -> dict[str, Any]:
        return parse(b"".join(self.store.get([f"{run}/{SUMMARY}"]).values()))

    def block(self, path: str) -> Block:
        return Block(self.store.url, *path.split("/")[1:])

    def size(self, folder: str) -> int:
        return sum(self.files[folder].values())

    def with_ancestors(self, blocks: Iterable[str]) -> set[str]:
        return _reachable(blocks, {path: record["parents"] for path, record in self.records.items()})

    def with_descendants(self, blocks: Iterable[str]) -> set[str]:
        children = defaultdict(list)
        for path, record in self.records.items():
            for parent in record["parents"]:
                children[parent].append(path)
        return _reachable(blocks, children)


def open_store(url: str) -> Store:
    """A store that exists. Nothing is checked, and above all nothing deleted, in a folder that is not one."""
    store = Store(url)
    if not store.check_format():
        raise InputError(f"{store.url} is not a faceflow store. Give the folder or URL that was a run's --out.")
    return store


def take_inventory(store: Store) -> Inventory:
    files: dict[str, dict[str, int]] = defaultdict(dict)
    latest = latest_run(store)
    store.filesystem.invalidate_cache()
    broken: list[str] = []
    for top, depth in (("cache", 3), ("runs", 2), ("human", 2)):
        for path, size in _walk(store.root, top, depth, broken) if store.is_local else store.sizes(top).items():
            if len(parts := path.split("/")) > depth:
                files["/".join(parts[:depth])][path] = size
    inventory = Inventory(store, latest, dict(files), {}, {}, broken)
    blocks = inventory.below("cache")
    records = in_parallel(_record, [inventory.block(path) for path in blocks])
    inventory.records = {path: record for path, record in zip(blocks, records, strict=True) if record}
    for path, content in store.get([f"{run}/{PROVENANCE}" for run in inventory.below("runs")]).items():
        if {"blocks", "subjects", "files"} <= (provenance := parse(content)).keys():
            inventory.provenance[path.rpartition("/")[0]] = provenance
    inventory.files = {folder: own for folder, own in files.items() if _is_ours(inventory, folder)}
    return inventory


def _walk(root: str, path: str, depth: int, broken: list[str]) -> Iterator[tuple[str, int]]:
    """Links are followed down to the folders of runs and blocks, `depth` deep. Inside those a link counts as a file."""
    here, is_inside = Path(root, path), path.count("/") >= depth
    try:
        is_link = S_ISLNK((status := afresh(Path.lstat, here)).st_mode)
        if S_ISDIR(status.st_mode) or (is_link and not is_inside and here.is_dir()):
            for child in here.iterdir():
                yield from _walk(root, f"{path}/{child.name}", depth, broken)
        elif is_inside:
            yield path, status.st_size
        elif is_link and not here.exists() and _OUR_FOLDER.fullmatch(path):
            broken.append(path)
    except FileNotFoundError:  # a run that is going renames its files
        return
    except PermissionError:
        if _OUR_FOLDER.fullmatch(path):
            raise


def _is_ours(inventory: Inventory, folder: str) -> bool:
    """The store may be a project's folder, whose own runs/ and cache/ must never pass for unfinished work."""
    top, _, name = folder.partition("/")
    if top == "cache":
        return folder in inventory.records or any(map(_BLOCK_FILE.fullmatch, inventory.files[folder]))
    run = f"runs/{name}"
    return run == inventory.latest or run in inventory.provenance or bool(RUN_ID.fullmatch(name))


def half_written(store: Store) -> list[str]:
    """What writers have not yet put in place at the top of a local store. A killed one's may tell of any run."""
    names = ("latest.json", index_files.PAGE, index_files.ENTRIES)
    return [path.name for name in names for path in Path(store.root).glob(f"{name}.{8 * '[0-9a-f]'}.partial")]


def latest_run(store: Store) -> str:
    return f"runs/{parse(store.get(['latest.json']).get('latest.json', b'')).get('run')}"


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    with ThreadPoolExecutor(8) as threads:
        for start in range(0, len(items), 1024):
            yield from threads.map(function, items[start : start + 1024])


def _record(block: Block) -> dict[str, Any] | None:
    try:
        return block.record()
    except DamagedBlockError:
        return None


def _reachable(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    reached = set(waiting := list(starts))
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached
