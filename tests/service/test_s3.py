"""Manifest, images and output on S3, with a scheduler and workers that are separate processes in other folders."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import s3fs
from typer.testing import CliRunner

import faceflow
from faceflow import outages
from faceflow.cli import build_app
from faceflow.engine.store import Store
from faceflow.engine.verification import verify
from faceflow.locations import read_bytes
from faceflow.studies.index import Index
from tests.service.faults import assert_same_values, holding, stage
from tests.service.processes import FACEFLOW, REPOSITORY, running, until
from tests.service.test_index import add_run, linked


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


@pytest.fixture(scope="module")
def users(s3):
    """One for each shipped policy. moto knows no permissions, so there all are the owner."""
    policies = {file.stem: json.loads(file.read_text()) for file in (REPOSITORY / "deploy/s3").glob("*.json")}
    return {role: s3.user(policy) if s3.is_minio else {} for role, policy in policies.items()}


@contextmanager
def acting_as(user, where=lambda function, *arguments: function(*arguments)):
    def log_in(settings):
        os.environ.update(settings)
        s3fs.S3FileSystem.clear_instance_cache()

    owner = {name: os.environ[name] for name in user}
    where(log_in, user)
    try:
        yield
    finally:
        where(log_in, owner)


def command(*arguments):
    result = CliRunner().invoke(build_app(), [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_life_on_s3_with_the_least_permissions(experiment, store, s3, users, pool, undisturbed, tmp_path):
    s3.files.mkdir("lab")
    s3.files.put(f"{experiment.parent}/", "s3://lab/data", recursive=True)
    s3.files.put(f"{store}/", url := "s3://lab/results", recursive=True)
    remote_experiment = "s3://lab/data/experiment.toml"
    with acting_as(users["worker"], pool.client.run):
        run = [*FACEFLOW, "run", remote_experiment, "--out", url, "--scheduler", pool.address]
        with running(run, tmp_path / "client", users["client"]) as process:
            assert process.wait(300) == 0
        first = assert_same_values(url, undisturbed)
        stored = s3.files.cat(s3.files.find(url))
        keys = [s3.secret, "test-key-id", *users["client"].values(), *users["worker"].values()]
        assert not any(key.encode() in text for key in keys for text in (*stored.values(), process.output().encode()))
        assert Store(url).names("live") == []

        chunk = min(path for path in stored if "/cache/match/" in path and "/c/" in path)
        s3.files.pipe_file(chunk, stored[chunk][:-1])
        assert len(verify(Store(url)).damage) == 1
        with acting_as(users["client"]):
            again = faceflow.evaluate(remote_experiment, url, pool.client)
    assert (stage(again, "read")["computed"], stage(again, "match")["computed"]) == (0, 1)

    with acting_as(users["reader"]):
        assert_same_values(again, undisturbed)
        assert first.run in command("compare", url)
        assert (
            [entry.run for entry in Index(url).entries()]
            == linked(read_bytes(f"{url}/index.html"))
            == [again.run, first.run]
        )
        command("export", url, "--format", "csv", "-o", tmp_path / "distances.csv")
    with acting_as(users["prune"]):
        for option in ("--pin", "--unpin"):
            command("prune", url, option, first.run)
        command("prune", url, "--keep", 1)
        assert Store(url).names("runs") == linked(read_bytes(f"{url}/index.html")) == [again.run]
        assert "no faults" in command("verify", url)
        assert_same_values(url, undisturbed)
        subject = str(again.arrays["probe_subject"].values[0])
        assert "Erased." in command("prune", url, "--subject", subject, "--yes")
        assert Store(url).names("runs") == linked(read_bytes(f"{url}/index.html")) == []

    if s3.is_minio:
        refused = {
            "reader": lambda: read_bytes(remote_experiment),
            "worker": lambda: Store(url).put({"latest.json": b""}),
            "client": lambda: Store(url).delete("format.json"),
            "prune": lambda: Store(url).put({"cache/match/x": b""}),
        }
        for role, request in refused.items():
            with acting_as(users[role]), pytest.raises(PermissionError, match="Object with 403 AccessDenied"):
                request()


def test_roles_whose_policies_do_not_know_the_index_yet(minio):
    store = Store(f"{minio.bucket()}/results")
    runs = [add_run(store), add_run(store), add_run(store, subjects=["ann"])]
    Index(store.url).write()

    def earlier(role):
        text = (REPOSITORY / f"deploy/s3/{role}.json").read_text()
        return minio.user(json.loads(re.sub(r".*index.*", "", text).replace(":lab", f":{store.root.split('/')[0]}")))

    with acting_as(earlier("reader")):
        assert [entry.run for entry in Index(store.url).entries()] == runs[::-1]
    with acting_as(earlier("prune")):
        assert "was not brought up to date" in command("prune", store.url, "--keep", 2)
        erased = CliRunner().invoke(build_app(), ["prune", store.url, "--subject", "ann", "--yes"])
    assert (erased.exit_code, "may still be in index.html" in erased.output) == (1, True)
    assert store.names("runs") == linked(read_bytes(Index(store.url).write())) == [runs[1]]


def test_a_key_that_is_disabled_in_mid_run_stops_it(remote_experiment, remote_store, minio, pool, tmp_path):
    everything = {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::*"}
    user = minio.user({"Version": "2012-10-17", "Statement": [everything]})
    with acting_as(user, pool.client.run), ThreadPoolExecutor(1) as thread:
        with holding(pool.client, tmp_path, after=0) as held:
            run = thread.submit(faceflow.evaluate, remote_experiment, remote_store, pool.client)
            held()
            minio.disable(user)
        with pytest.raises(PermissionError, match=r"403.*disabled"):
            run.result()


def test_s3_down_for_a_while_in_mid_run(
    remote_experiment, remote_store, minio, pool, undisturbed, tmp_path, capsys, monkeypatch
):
    def hurry():
        outages.QUIET = 2

    monkeypatch.setattr(outages, "_REMINDER", 0)
    pool.client.run(hurry)
    with ThreadPoolExecutor(1) as thread:
        with holding(pool.client, tmp_path) as held:
            run = thread.submit(faceflow.evaluate, remote_experiment, remote_store, pool.client)
            held()
            minio.kill()
        try:
            until(lambda: "Waiting for the storage" in capsys.readouterr().err)  # as the workers told the client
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
