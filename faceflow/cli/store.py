"""`faceflow verify` and `faceflow prune`: look after a store."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from faceflow.errors import InputError

if TYPE_CHECKING:
    from faceflow.engine.maintenance import Removal
    from faceflow.engine.store import Store

DAMAGED = INCOMPLETE = 1
StoreUrl = Annotated[str, typer.Argument(metavar="URL", help="The store: a run's --out.")]


def verify(url: StoreUrl) -> None:
    """Check a store's checksums. Exit status 1 if anything is damaged."""
    from faceflow.engine import verification
    from faceflow.engine.inventory import open_store

    findings = verification.verify(open_store(url))
    for problem in findings.damage:
        print(problem)
    print(
        f"Checked {findings.runs:,} runs and {findings.blocks:,} cache blocks: {len(findings.damage) or 'no'} faults."
    )
    if findings.unfinished:
        print(f"{findings.unfinished:,} more are unfinished. Nothing reads them, and `faceflow prune` drops them.")
    if findings.damage:
        print("Run the experiment again: it recomputes the damaged blocks that it needs, and publishes a sound run.")
        raise typer.Exit(DAMAGED)


def prune(
    url: StoreUrl,
    keep: Annotated[int, typer.Option(min=1, help="How many of each study's newest runs to keep.")] = 30,
    pin: Annotated[list[str] | None, typer.Option(metavar="RUN", help="Keep this run from now on.")] = None,
    unpin: Annotated[list[str] | None, typer.Option(metavar="RUN", help="Lift a pin.")] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="NAME", help="Instead, erase all that derives from this person.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would go, and delete nothing.")] = False,
) -> None:
    """Drop old runs and the cache that no run needs, or erase a person. Baselines are pinned, and kept."""
    from faceflow.engine import maintenance
    from faceflow.engine.inventory import open_store

    store = open_store(url)
    if pin or unpin:
        if subject is not None or dry_run:
            raise InputError("--pin and --unpin only change pins. Leave out --subject and --dry-run.")
        maintenance.set_pins(store, pin or (), unpin or ())
        print(f"Pinned runs: {', '.join(store.names('pins')) or 'none'}. Nothing was deleted.")
    elif subject is not None:
        _erase(store, subject, ask=not yes, dry_run=dry_run)
    else:
        removal = maintenance.plan_pruning(store, keep)
        _list(removal, each_block=False)
        if not dry_run:
            with _updating_index(removal):
                spared = len(removal.folders) - maintenance.remove(removal)
            print(f"Deleted, but for {spared:,} blocks that a new run may need." if spared else "Done.")


def _erase(store: "Store", subject: str, *, ask: bool, dry_run: bool) -> None:
    from faceflow.engine import maintenance

    removal = maintenance.plan_erasure(store, subject)
    doubts = [f"{run} stays, but {reason}." for run, reason in removal.doubts.items()]
    if not removal.folders:
        found = "can be traced to" if doubts else "derives from"
        nothing = f"Nothing in {store.url} {found} {subject!r}. Spell the subject as the manifest does."
        raise InputError("\n".join([nothing, *doubts]))
    _list(removal, each_block=True)
    for doubt in doubts:
        print(doubt)
    if dry_run:
        return
    if ask:
        typer.confirm("Delete all of this for good? (--yes does not ask)", abort=True)
    with _updating_index(removal) as outdated:
        maintenance.erase(removal)
    if outdated:
        print(f"The findings of the erased runs may still be in {' and '.join(outdated)}. Delete these by hand.")
    if doubts:
        print(
            f"Deleted what could be traced. The subject may still be in {', '.join(removal.doubts)}. "
            "If so, erase the name that they have there, or delete that folder and run `faceflow prune`."
        )
    if doubts or outdated:
        raise typer.Exit(INCOMPLETE)
    print("Erased. Take the subject out of the manifest too, or the next run will store them again.")


@contextmanager
def _updating_index(removal: "Removal") -> Iterator[list[str]]:
    """Runs leave the index before they go, in case of a kill. Gives, in the end, the files that may still list them."""
    from faceflow.engine import index_files
    from faceflow.studies.index import Index

    store, outdated = removal.inventory.store, list[str]()
    index = Index(store.url)
    if removal.runs:
        with suppress(OSError):  # deleting may be what makes room for it
            index.write(without=removal.runs)
    try:
        yield outdated
    finally:
        try:
            index.write()
        except OSError as error:
            print(f"The index of {store.url} was not brought up to date: {str(error).rstrip('.')}.")
            outdated += index_files.own_files(store) if removal.runs else ()


def _list(removal: "Removal", *, each_block: bool) -> None:
    for folder, reason in removal.folders.items():
        if each_block or not folder.startswith("cache/"):
            print(f"{folder}  ({reason})")
    counts = Counter(folder.split("/")[0] for folder in removal.folders)
    print(f"To delete: {counts['runs']:,} runs and {counts['cache']:,} cache blocks, {removal.size / 1e6:,.1f} MB.")
    for note in removal.notes:
        print(note)


def register(app: typer.Typer) -> None:
    app.command()(verify)
    app.command()(prune)
