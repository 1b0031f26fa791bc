"""Manifest, images and output on S3, with a scheduler and workers that are separate processes in other folders."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import faceflow
from faceflow import outages
from faceflow.engine import maintenance
from faceflow.engine.store import Store
from faceflow.engine.verification import verify
from tests.service.faults import assert_same_values, holding, stage
from tests.service.processes import FACEFLOW, running, until


@pytest.fixture(scope="module")
def remote_experiment(s3, experiment):
    bucket = s3.bucket()
    s3.files.put(f"{experiment.parent}/", f"{bucket}/data", recursive=True)
    return f"{bucket}/data/experiment.toml"


@pytest.fixture
def remote_store(s3, store):
    s3.files.put(f"{store}/", url := f"{s3.bucket()}/results", recursive=True)
    return url


@pytest.fixture
def minio(s3):
    if not s3.is_minio:
        pytest.skip("moto accepts any secret, and forgets its objects when killed")
    return s3


def test_a_life_on_s3(remote_experiment, remote_store, s3, pool, undisturbed, tmp_path):
    command = [*FACEFLOW, "run", remote_experiment, "--out", remote_store, "--scheduler", pool.address]
    with running(command, tmp_path / "client") as process:
        assert process.wait(300) == 0
    assert_same_values(remote_store, undisturbed)
    stored = s3.files.cat(s3.files.find(remote_store))
    for text in (*stored.values(), process.output().encode()):
        assert s3.secret.encode() not in text
        assert b"test-key-id" not in text

    chunk = min(path for path in stored if "/cache/match/" in path and "/c/" in path)
    s3.files.pipe_file(chunk, stored[chunk][:-1])
    assert len(verify(Store(remote_store)).damage) == 1
    again = faceflow.evaluate(remote_experiment, remote_store, pool.client)
    assert_same_values(again, undisturbed)
    assert (stage(again, "read")["computed"], stage(again, "match")["computed"]) == (0, 1)

    maintenance.remove(maintenance.plan_pruning(Store(remote_store), keep=1))
    assert Store(remote_store).names("runs") == [again.run]
    assert verify(Store(remote_store)).damage == []
    assert_same_values(remote_store, undisturbed)


def test_s3_down_for_a_while_in_mid_run(remote_experiment, remote_store, minio, pool, undisturbed, tmp_path):
    def is_waiting():
        """Whether boto's own retries have run out on a worker."""
        stacks = [frames for tasks in pool.client.call_stack().values() for frames in tasks.values()]
        return any("in patiently" in frames[-1] for frames in stacks if frames)

    with ThreadPoolExecutor(1) as thread:
        with holding(pool.client, tmp_path) as held:
            run = thread.submit(faceflow.evaluate, remote_experiment, remote_store, pool.client)
            held()
            minio.kill()
        try:
            until(is_waiting)
            time.sleep(1)
            assert not run.done()
        finally:
            minio.start()
        assert_same_values(run.result(), undisturbed)


def test_s3_down_for_too_long_is_a_plain_error_and_not_a_missing_file(remote_store, minio, monkeypatch):
    store = Store(remote_store)
    store.create()
    monkeypatch.setattr(outages, "PATIENCE", 0)
    minio.kill()
    try:
        with pytest.raises(ConnectionError, match="does not answer"):
            store.get(["format.json"])
    finally:
        minio.start()
    until(lambda: store.get(["format.json"]))


@pytest.mark.parametrize(
    ("settings", "out", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"}, "s3://some-bucket/out", "AWS settings"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "s3://some-bucket/out", "credentials"),
        ({"AWS_ENDPOINT_URL_S3": "no-scheme"}, "s3://some-bucket/out", "AWS_ENDPOINT_URL"),
        ({}, "s3://no-such-bucket/out", "bucket"),
        ({}, "s3://no bucket/out", "bucket"),
    ],
)
def test_wrong_settings_get_a_message(settings, out, message, experiment, minio, tmp_path):
    no_files = dict.fromkeys(("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"), str(tmp_path / "none"))
    with running([*FACEFLOW, "run", experiment, "--out", out], tmp_path, no_files | settings) as process:
        assert process.wait(120) == 2
        assert message in process.output()
        assert "a-wrong-secret" not in process.output()
