"""Decide what to drop from a store, by age or by person, and drop it so that an interruption does no harm."""

import json
import shutil
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from faceflow.engine import claims
from faceflow.engine.inventory import Inventory, half_written, in_parallel, latest_run, take_inventory
from faceflow.engine.publishing import PROVENANCE, SUMMARY, kind_of
from faceflow.engine.run import is_per_item
from faceflow.engine.store import RECORD, Store, parse
from faceflow.engine.tracing import Trace
from faceflow.errors import InputError

_BLOCKS_BETWEEN_LOOKS = 100
_DRAWN_FROM_RESULTS = ("cases", "figure")  # these rest on a whole run, which their records cannot name


@dataclass
class Removal:
    inventory: Inventory
    folders: dict[str, str] = field(default_factory=dict)
    """The runs, blocks and participants' answers to delete, each with the reason."""
    notes: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """What an erasure leaves although it may hold the person, each with the reason."""

    @property
    def runs(self) -> set[str]:
        """The IDs of those that go."""
        return {folder.removeprefix("runs/") for folder in self.folders if folder.startswith("runs/")}

    @property
    def size(self) -> int:
        return sum(map(self.inventory.size, self.folders))


def set_pins(store: Store, add: Collection[str], remove: Collection[str]) -> None:
    if unknown := set(add).difference(store.names("runs")) | set(remove).difference(store.names("pins")):
        raise InputError(f"{store.url} has no run to pin, or no pin to lift, named {min(unknown)!r}. Check the ID.")
    for run in add:
        claims.pin(store, run)
    for run in remove:
        store.delete(f"pins/{run}")


def plan_pruning(store: Store, keep: int) -> Removal:
    """All but the newest `keep` runs of each kind, and the blocks on which no remaining run rests."""
    busy = _is_busy(store)  # asked on both sides of the inventory, since a run may end or begin during it
    inventory = take_inventory(store)
    busy = busy or _is_busy(store)
    published = inventory.published()
    by_kind = defaultdict(list)
    for run in published:
        summary = inventory.summary(run)
        copy = summary and run != f"runs/{summary.get('run')}"  # one that the user renamed stays, and displaces none
        copy = copy or (store.is_local and Path(store.root, run).is_symlink())  # as does one that they moved away
        by_kind[run if copy else (kind_of(summary), "sample" in summary)].append(run)  # nor do trials
    kept = {inventory.latest, *(run for runs in by_kind.values() for run in runs[-keep:])}
    kept |= {f"runs/{run}" for run in store.names("pins")}
    kept |= {answers.replace("human/", "runs/", 1) for answers in inventory.below("human")}

    removal = Removal(inventory, {run: "old" for run in published if run not in kept})
    remaining = [run for run in published if run in kept]
    if busy:
        removal.notes.append("A run is going, so the cache is left as it is.")
    elif inventory.broken_links:
        removal.notes.append(f"{inventory.broken_links[0]} is a broken link, so the cache is left as it is.")
    elif unreadable := [run for run in remaining if run not in inventory.provenance]:
        removal.notes.append(f"{unreadable[0]}/{PROVENANCE} is damaged, so the cache is left as it is.")
    else:
        needed = inventory.with_ancestors(block for run in remaining for block in inventory.provenance[run]["blocks"])
        removal.folders |= dict.fromkeys(sorted(set(inventory.below("runs")) - set(published) - kept), "unfinished")
        removal.folders |= {block: "unreferenced" for block in inventory.below("cache") if block not in needed}
    return removal


def plan_erasure(store: Store, subject: str) -> Removal:
    """All that derives from a person, pinned or not, and all that is too damaged or unfinished to tell."""
    _refuse_if_busy(store)
    inventory = take_inventory(store)
    if inventory.broken_links:
        raise InputError(
            f"{store.url}/{inventory.broken_links[0]} is a link that leads nowhere, and the subject may be behind it. "
            "Mount its disk, or delete the link."
        )
    trace = Trace(inventory, subject)
    runs, own = _holding(inventory, trace)
    removal = Removal(inventory, doubts={run: why for run, why in sorted(trace.doubts.items()) if run not in runs})
    if not own and not runs:
        return removal

    pins = store.names("pins")
    for run in inventory.below("runs"):
        if run in runs or run not in inventory.provenance:
            reason = "derived from the subject" if run in runs else "origin unknown"
            removal.folders[run] = reason + (", pinned" if run.removeprefix("runs/") in pins else "")
            if (answers := run.replace("runs/", "human/", 1)) in inventory.files:
                removal.folders[answers] = "participants' answers, which cannot be computed again"
    derived = inventory.with_descendants(own)
    removal.folders |= dict.fromkeys(sorted(_untraced(inventory, trace, runs) - derived), "origin unknown")
    # The person's own blocks go last, rosters last of all: while one is left, an interrupted erasure can be repeated.
    order = sorted(derived, key=lambda block: (block in own, block in trace.rosters, block))
    removal.folders |= dict.fromkeys(order, "derived from the subject")
    if names := trace.other_names(subject):
        removal.notes.append(f"This covers the same name or images as {', '.join(names)}.")
    if any(block.startswith(("cache/aam/", "cache/file/")) for block in own):
        removal.notes.append("They helped to train an aam.npz. Delete any copy of it that you keep elsewhere.")
    return removal


def _holding(inventory: Inventory, trace: Trace) -> tuple[set[str], set[str]]:
    """The runs that derive from the person, and the blocks that were made from their images."""
    records, provenance = inventory.records, inventory.provenance
    runs = {run for run, its in provenance.items() if run in trace.holders or trace.names.intersection(its["subjects"])}
    others = {block for block in _used(inventory, but=runs) if not is_per_item(block)}
    own = trace.holders & records.keys() - others
    for block, record in records.items():
        if (trace.names if block in others else trace.names | trace.aliases).intersection(record["subjects"]):
            own.add(block)
    own |= trace.saved_models(own)
    shaping = inventory.with_descendants(block for block in own if not is_per_item(block))
    return runs | {run for run, its in provenance.items() if shaping.intersection(its["blocks"])}, own


def _untraced(inventory: Inventory, trace: Trace, erased: set[str]) -> set[str]:
    """The blocks of which it cannot be told whom they derive from."""
    records, in_use = inventory.records, _used(inventory, but=erased)
    named = {*inventory.below("cache"), *chain.from_iterable(record["parents"] for record in records.values())}
    doubtful = named - records.keys() | set(inventory.below("cache/roster")) - trace.rosters.keys()
    doubtful |= {block for kind in _DRAWN_FROM_RESULTS for block in inventory.below(f"cache/{kind}")} - in_use
    vouched = {block for block in inventory.with_ancestors(in_use) if not is_per_item(block)}
    # A name that no run has any more may be an earlier one of the person's.
    doubtful |= {block for block in records.keys() - vouched if not trace.known.issuperset(records[block]["subjects"])}
    return inventory.with_descendants(doubtful) & inventory.files.keys()


def _used(inventory: Inventory, but: set[str]) -> set[str]:
    return {block for run, its in inventory.provenance.items() if run not in but for block in its["blocks"]}


def erase(removal: Removal) -> None:
    inventory, gone = removal.inventory, removal.folders.keys()
    _refuse_if_busy(inventory.store)
    for run, its in inventory.provenance.items():  # a run that stays may have shared a block with the person
        if run not in gone and (shared := gone & its["blocks"]):
            blocks = (inventory.with_ancestors(shared) & inventory.records.keys() | {*its["blocks"]}) - gone
            inventory.store.put({f"{run}/{PROVENANCE}": json.dumps(its | {"blocks": sorted(blocks)}).encode()})
    if inventory.store.is_local:
        for folder in gone:
            _delete_behind_links(inventory, folder)
    if remove(removal) < len(removal.folders):
        raise InputError("A run began, so the erasure is not complete. Repeat it when that run has ended.")


def remove(removal: Removal) -> int:
    """Delete the folders and count them. If a run has begun since the plan, the rest of the cache is spared."""
    inventory, store = removal.inventory, removal.inventory.store
    blocks = [folder for folder in removal.folders if folder.startswith("cache/")]
    others = sorted(removal.folders.keys() - blocks)  # answers before their run, through which they are found
    if (latest := inventory.latest) in others and latest_run(store) == latest:
        _replace_latest(store, [run for run in inventory.published() if run not in others])
        latest = latest_run(store)
    if store.is_local and (left_over := half_written(store)) and not _is_busy(store):
        _delete_files(store, left_over)
    for folder in others:
        _delete(inventory, [folder], first=SUMMARY, last=PROVENANCE)
    for start in range(0, len(blocks), _BLOCKS_BETWEEN_LOOKS):
        if _is_busy(store) or latest_run(store) != latest:
            return len(others) + start
        _delete(inventory, blocks[start : start + _BLOCKS_BETWEEN_LOOKS], last=RECORD)
    stale = [path for path, alive in claims.marks(store).items() if not alive]
    _delete_files(store, stale + [f"pins/{run}" for run in store.names("pins") if f"runs/{run}" in others])
    return len(removal.folders)


def _is_busy(store: Store) -> bool:
    return any(claims.marks(store).values())


def _refuse_if_busy(store: Store) -> None:
    if _is_busy(store):
        raise InputError(
            f"A run is writing to {store.url}, and would store the subject again. Wait for it, or stop it. "
            f"One that was killed on another machine counts as going for {claims.SILENT_MINUTES} minutes."
        )


def _replace_latest(store: Store, remaining: list[str]) -> None:
    for run in reversed(remaining):
        summary = parse(text := b"".join(store.get([f"{run}/{SUMMARY}"]).values()))
        if run == f"runs/{summary.get('run')}" and "sample" not in summary:
            store.put({"latest.json": text})
            return
    store.delete("latest.json")


def _delete(inventory: Inventory, folders: list[str], first: str = "", last: str = "") -> None:
    """`first` unpublishes a folder. `last` tells whose it is, so that an interrupted erasure finds it again."""
    paths = {path for folder in folders for path in inventory.files[folder]}
    early, late = (paths & {f"{folder}/{name}" for folder in folders} for name in (first, last))
    for group in (early, paths - early - late, late):
        _delete_files(inventory.store, group)
    for folder in (folder for folder in folders if folder.startswith("human/")):  # answers may have come in since
        _delete_files(inventory.store, {} if inventory.store.is_local else inventory.store.sizes(folder))
    if inventory.store.is_local:
        for folder in folders:
            place = Path(inventory.store.root, folder)
            shutil.rmtree(place.resolve(), ignore_errors=True)
            if place.is_symlink():
                place.unlink()


def _delete_behind_links(inventory: Inventory, folder: str) -> None:
    """What faceflow wrote, where a link now stands for it. Any other link in the folder goes without its target."""
    root = inventory.store.root
    links = [path for path in inventory.files[folder] if Path(root, path).is_symlink()]
    written = (inventory.provenance.get(folder) or inventory.records.get(folder, {})).get("files", ())
    for link in links:
        if folder.startswith("human/") and Path(root, link, "study.json").is_file():
            shutil.rmtree(Path(root, link).resolve())
        for name in written:
            if f"{folder}/{name}/".startswith(f"{link}/") and name != SUMMARY:
                Path(root, folder, name).resolve().unlink(missing_ok=True)


def _delete_files(store: Store, paths: Collection[str]) -> None:
    list(in_parallel(store.delete, list(paths)))
