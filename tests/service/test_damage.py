"""Damaged data is computed again, never read as a number. Stores are shared safely, and refused if too new."""

import json
from contextlib import ExitStack

import pytest

import faceflow
from faceflow.engine.store import Store
from faceflow.engine.verification import verify
from faceflow.studies.results import history
from tests.service.faults import assert_same_values, filling_the_disk, finished_blocks, holding, stage
from tests.service.processes import FACEFLOW, running, until


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "flipped": flip_a_bit,
}


@pytest.mark.parametrize("part", ["*/c/**/0", "done.json"], ids=["chunk", "record"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_block_of_every_kind(damage, part, experiment, finished_store, client, undisturbed):
    kinds = [kind for kind in (finished_store / "cache").iterdir() if kind.name != "figure"]
    files = [min(found) for kind in kinds if (found := list(filter(lambda f: f.is_file(), kind.glob(f"*/{part}"))))]
    assert {"read", "train", "match"} <= {file.relative_to(finished_store).parts[1] for file in files}
    for file in files:
        DAMAGE[damage](file)
    assert len(verify(Store(finished_store)).damage) == len(files)

    again = faceflow.evaluate(experiment, finished_store, client)
    assert_same_values(again, undisturbed)
    assert stage(again, "match")["computed"] == 1
    assert verify(Store(finished_store)).damage == []


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_result_is_refused_and_reported(damage, finished_store):
    (chunk,) = [file for file in finished_store.glob("runs/*/results.zarr/distance/c/**/0") if file.is_file()]
    DAMAGE[damage](chunk)
    with pytest.raises(faceflow.InputError, match="is damaged"):
        faceflow.open_results(finished_store).dataset("results")
    assert verify(Store(finished_store)).damage == [f"{chunk.relative_to(finished_store)} is missing or damaged"]


def test_a_block_damaged_between_two_stages(experiment, store, client, undisturbed):
    def run_stage(name, step):
        if name == "aggregate":
            flip_a_bit(min(file for file in store.glob("cache/match/*/*/c/**/0") if file.is_file()))
        step()

    assert_same_values(faceflow.evaluate(experiment, store, client, run_stage=run_stage), undisturbed)


@pytest.mark.parametrize("place", ["cache/match", "results.zarr"])
def test_a_full_disk(place, experiment, store, client, undisturbed):
    toggle = filling_the_disk(place)
    apply = toggle if place == "results.zarr" else lambda: client.run(toggle)
    apply()
    try:
        with pytest.raises(OSError, match=f"No space left on device.*{place}"):
            faceflow.evaluate(experiment, store, client)
        until(lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()))
    finally:
        apply()
    assert not (store / "latest.json").exists()
    assert not list(store.rglob("*.partial"))
    finished = finished_blocks(store, "match")

    resumed = faceflow.evaluate(experiment, store, client)
    assert_same_values(store, undisturbed)
    assert (stage(resumed, "train")["computed"], stage(resumed, "match")["reused"]) == (0, finished)


def test_two_runs_at_once_on_one_store(experiment, store, client, undisturbed, tmp_path):
    """One stops with blocks half written. The other runs meanwhile, and they finish in either order."""
    command = [*FACEFLOW, "run", experiment, "--out", store]
    with ExitStack() as stack:
        with holding(client, tmp_path) as held:
            first = stack.enter_context(running([*command, "--scheduler", client.scheduler.address], tmp_path))
            held()
            before = finished_blocks(store, "match")
            second = stack.enter_context(running([*command, "--workers", 1], tmp_path))
            until(lambda: finished_blocks(store, "match") > before + 2)
        assert (first.wait(300), second.wait(300)) == (0, 0)
    runs = history(store)
    assert len(runs) == 2
    for summary in runs:
        assert_same_values(store / "runs" / summary["run"], undisturbed)
    assert verify(Store(store)).damage == []


@pytest.mark.parametrize("command", ["run", "verify", "prune"])
def test_a_store_of_a_newer_format_is_refused_and_untouched(command, experiment, finished_store, tmp_path):
    (finished_store / "format.json").write_text(json.dumps({"format": 7}))
    before = sorted(finished_store.rglob("*"))
    arguments = [experiment, "--out"] if command == "run" else []
    with running([*FACEFLOW, command, *arguments, finished_store], tmp_path) as process:
        assert process.wait(120) == 2
        assert "format 7" in process.output()
    assert sorted(finished_store.rglob("*")) == before
