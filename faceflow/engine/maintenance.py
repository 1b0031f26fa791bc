"""Decide what to drop from a store, by age or by person, and drop it so that an interruption does no harm."""

import shutil
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

from faceflow.engine import claims
from faceflow.engine.fingerprints import subject_tag
from faceflow.engine.inventory import Inventory, in_parallel, latest_run, take_inventory
from faceflow.engine.publishing import PROVENANCE, SUMMARY, kind_of
from faceflow.engine.store import RECORD, Store, parse
from faceflow.errors import InputError

_BLOCKS_BETWEEN_LOOKS = 100
_DRAWN_FROM_RESULTS = ("cases", "figure")  # these rest on a whole run, which their records cannot name


@dataclass
class Removal:
    inventory: Inventory
    folders: dict[str, str] = field(default_factory=dict)
    """The runs, blocks and participants' answers to delete, each with the reason."""
    notes: list[str] = field(default_factory=list)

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
        summary = parse(_summary(store, run))
        copy = summary and run != f"runs/{summary.get('run')}"  # one that the user renamed stays, and displaces none
        by_kind[run if copy else (kind_of(summary), "sample" in summary)].append(run)  # nor do trials
    kept = {inventory.latest, *(run for runs in by_kind.values() for run in runs[-keep:])}
    kept |= {f"runs/{run}" for run in store.names("pins")}
    kept |= {answers.replace("human/", "runs/", 1) for answers in inventory.below("human")}

    removal = Removal(inventory, {run: "old" for run in published if run not in kept})
    remaining = [run for run in published if run in kept]
    if busy:
        removal.notes.append("A run is going, so the cache is left as it is.")
    elif unreadable := [run for run in remaining if run not in inventory.provenance]:
        removal.notes.append(f"{unreadable[0]}/{PROVENANCE} is damaged, so the cache is left as it is.")
    else:
        needed = inventory.with_ancestors(block for run in remaining for block in inventory.provenance[run]["blocks"])
        removal.folders |= dict.fromkeys(sorted(set(inventory.below("runs")) - set(published) - kept), "unfinished")
        removal.folders |= {block: "unreferenced" for block in inventory.below("cache") if block not in needed}
    return removal


def plan_erasure(store: Store, subject: str) -> Removal:
    """All that derives from a person, pinned or not, and all of which that cannot be ruled out."""
    _refuse_if_busy(store)
    inventory, tag = take_inventory(store), subject_tag(subject)
    records, provenance = inventory.records, inventory.provenance
    own = {path for path, record in records.items() if tag in record["subjects"]}
    derived = inventory.with_descendants(own)
    runs = {run for run, its in provenance.items() if tag in its["subjects"] or derived.intersection(its["blocks"])}
    removal = Removal(inventory)
    if not derived and not runs:
        return removal

    untraced = {*inventory.below("cache"), *chain.from_iterable(record["parents"] for record in records.values())}
    doubtful = inventory.with_descendants(untraced - records.keys()) & inventory.files.keys()
    pins = store.names("pins")
    for run in inventory.below("runs"):
        if run in runs or run not in provenance:
            reason = "derived from the subject" if run in runs else "origin unknown"
            removal.folders[run] = reason + (", pinned" if run.removeprefix("runs/") in pins else "")
            if (answers := run.replace("runs/", "human/", 1)) in inventory.files:
                removal.folders[answers] = "participants' answers, which cannot be computed again"
    in_use = {block for run, its in provenance.items() if run not in runs for block in its["blocks"]}
    doubtful |= {block for kind in _DRAWN_FROM_RESULTS for block in inventory.below(f"cache/{kind}")} - in_use
    removal.folders |= dict.fromkeys(sorted(doubtful - derived), "origin unknown")
    # The person's own blocks go last: while one is left, an erasure that was interrupted can be repeated.
    removal.folders |= dict.fromkeys([*sorted(derived - own), *sorted(own)], "derived from the subject")
    return removal


def erase(removal: Removal) -> None:
    _refuse_if_busy(removal.inventory.store)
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


def _summary(store: Store, run: str) -> bytes:
    return b"".join(store.get([f"{run}/{SUMMARY}"]).values())


def _replace_latest(store: Store, remaining: list[str]) -> None:
    for run in reversed(remaining):
        summary = parse(text := _summary(store, run))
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
    if inventory.store.is_local:
        for folder in folders:
            shutil.rmtree(f"{inventory.store.root}/{folder}", ignore_errors=True)


def _delete_files(store: Store, paths: Collection[str]) -> None:
    list(in_parallel(store.delete, list(paths)))
