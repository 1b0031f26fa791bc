"""After kill -9 of any part, the same command gives an undisturbed run's values and reuses the finished blocks."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import faceflow
from faceflow.engine.store import Store
from faceflow.engine.verification import verify
from tests.service.faults import assert_same_values, finished_blocks, holding, separate_cluster, stage
from tests.service.processes import FACEFLOW, running, until

CLIENT_WRITES = {
    "format": "/format.json",
    "mark": "/live/",
    "access check": "/access-",
    "block data": "/cache/gallery/[^/]+/(?!done)",
    "completion record": "/cache/gallery/.*/done.json",
    "provenance": "/provenance.json",
    "result array": "/results.zarr/rank/",
    "report": "/report.html",
    "summary": "/summary.json",
    "latest": "/latest.json",
}


def run_command(experiment, store, cluster):
    return ["run", experiment, "--out", store, "--scheduler", cluster.address]


@pytest.mark.parametrize("write", CLIENT_WRITES)
def test_the_client_killed_in_a_write(write, experiment, store, pool, undisturbed, tmp_path):
    victim = [sys.executable, Path(__file__).with_name("victim.py"), CLIENT_WRITES[write]]
    with running([*victim, *run_command(experiment, store, pool)], tmp_path) as process:
        assert process.wait(300) == -signal.SIGKILL
    assert not (store / "latest.json").exists()
    assert not verify(Store(store)).damage
    finished = {kind: finished_blocks(store, kind) for kind in ("train", "match")}

    resumed = faceflow.evaluate(experiment, store, pool.client)
    assert_same_values(store, undisturbed)
    assert {kind: stage(resumed, kind)["reused"] for kind in finished} == finished


def test_a_kill_in_publication_leaves_the_previous_run_as_the_latest(experiment, finished_store, undisturbed, tmp_path):
    victim = [sys.executable, Path(__file__).with_name("victim.py"), CLIENT_WRITES["latest"]]
    with running([*victim, "run", experiment, "--out", finished_store, "--workers", 1], tmp_path) as process:
        assert process.wait(300) == -signal.SIGKILL
    assert assert_same_values(finished_store, undisturbed).run == undisturbed.run


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_client_stopped_while_workers_match(stop, experiment, store, pool, undisturbed, tmp_path):
    command = [*FACEFLOW, *run_command(experiment, store, pool)]
    with holding(pool.client, tmp_path) as held, running(command, tmp_path) as process:
        held()
        process.send_signal(stop)
        assert process.wait(60) != 0
        assert "Traceback" not in process.output()
    resumed = faceflow.evaluate(experiment, store, pool.client)
    assert_same_values(store, undisturbed)
    assert stage(resumed, "match")["reused"] >= 2
    assert stage(resumed, "match")["computed"] >= 1


def test_every_worker_killed_and_a_new_one_joining_then_the_scheduler_killed(experiment, store, undisturbed, tmp_path):
    with separate_cluster(tmp_path / "first", workers=1) as cluster:
        command = [*FACEFLOW, *run_command(experiment, store, cluster)]
        with holding(cluster.client, tmp_path) as held, running(command, tmp_path) as process:
            os.kill(held(), signal.SIGKILL)
            until(lambda: not cluster.client.nthreads())
            cluster.add_worker()
            assert process.wait(300) == 0
        assert_same_values(store, undisturbed)

        second = tmp_path / "second-store"
        command = [*FACEFLOW, *run_command(experiment, second, cluster)]
        with holding(cluster.client, tmp_path / "first") as held, running(command, tmp_path) as process:
            held()
            cluster.client.close()
            cluster.scheduler.kill()
            assert process.wait(120) == 1
            assert "scheduler was lost" in process.output()
            assert "Traceback" not in process.output()
            finished = finished_blocks(second, "match")

    with separate_cluster(tmp_path / "again", 1, cluster.port), running(command, tmp_path) as process:
        assert process.wait(300) == 0
    assert stage(assert_same_values(second, undisturbed), "match")["reused"] >= finished == 2


def test_a_worker_with_other_code_that_joins_in_mid_run_stores_nothing(experiment, store, tmp_path, monkeypatch):
    other = shutil.copytree(Path(faceflow.__file__).parent, tmp_path / "other/faceflow")
    (other / "newer.py").touch()
    with separate_cluster(tmp_path, workers=1) as cluster:
        command = [*FACEFLOW, *run_command(experiment, store, cluster)]
        with holding(cluster.client, tmp_path) as held, running(command, tmp_path) as process:
            os.kill(held(), signal.SIGKILL)
            monkeypatch.setenv("PYTHONPATH", str(other.parent))
            cluster.add_worker()
            assert process.wait(300) == 2
            assert "differs from this client: faceflow's code" in process.output()
    assert finished_blocks(store, "match") == 2
