"""Check every file of a store against the checksum that was recorded when it was written."""

from dataclasses import dataclass, field

from faceflow.engine import index_files
from faceflow.engine.fingerprints import digest
from faceflow.engine.inventory import Inventory, in_parallel, take_inventory
from faceflow.engine.publishing import PROVENANCE, SUMMARY
from faceflow.engine.store import RECORD, DamagedBlockError, Store, parse


@dataclass
class Audit:
    runs: int
    blocks: int
    unfinished: int
    """Runs and blocks that are still being written, or were interrupted. Nothing reads them."""
    damage: list[str] = field(default_factory=list)


def verify(store: Store) -> Audit:
    latest = store.get(["latest.json"]).get("latest.json")  # first, so that the inventory holds its run
    inventory = take_inventory(store)
    runs = inventory.published()
    needed = {block for run in runs for block in inventory.provenance.get(run, {}).get("blocks", ())}
    finished = {path for path in inventory.below("cache") if f"{path}/{RECORD}" in inventory.files[path]}
    blocks = sorted(finished | needed)
    unfinished = {*inventory.below("runs"), *inventory.below("cache")}.difference(runs, blocks)

    audit = Audit(len(runs), len(blocks), len(unfinished))
    audit.damage += [f"{path} is a link that leads nowhere" for path in inventory.broken_links]
    for run in runs:
        audit.damage += _run_damage(inventory, run)
    audit.damage += filter(None, in_parallel(lambda path: _block_damage(inventory, path), blocks))
    if latest is not None and latest not in store.get([f"runs/{parse(latest).get('run')}/{SUMMARY}"]).values():
        audit.damage.append("latest.json is not the summary of any run")
    audit.damage += [f"{name} is damaged" for name in index_files.damaged(store)]
    return audit


def _run_damage(inventory: Inventory, run: str) -> list[str]:
    if run not in inventory.provenance:
        return [f"{run}/{PROVENANCE} is missing or damaged"]
    checksums = {f"{run}/{name}": checksum for name, checksum in inventory.provenance[run]["files"].items()}

    def is_sound(path: str) -> bool:
        return checksums[path] in map(digest, inventory.store.get([path]).values())

    verdicts = zip(checksums, in_parallel(is_sound, list(checksums)), strict=True)
    return [f"{path} is missing or damaged" for path, sound in verdicts if not sound]


def _block_damage(inventory: Inventory, path: str) -> str:
    try:
        inventory.block(path).files()
    except DamagedBlockError as error:
        return str(error)
    return ""
