"""Flows against a real Prefect server, with `faceflow serve` as the one that brings it up."""

import base64
import json
import os
import re
import shutil
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from prefect import flow
from prefect.logging.handlers import APILogWorker
from prefect.settings import temporary_settings

import faceflow
from faceflow.orchestration import artifacts
from faceflow.orchestration.failures import GateError, RunError
from faceflow.orchestration.flow import evaluate_flow, evaluate_in_flow, run_with_prefect
from faceflow.orchestration.markdown import escaped
from faceflow.orchestration.server import api_is_configured
from faceflow.report.build import page_of
from flows.nightly import nightly
from flows.sweep import sweep
from tests.browser import chromium_page
from tests.service.faults import EXPERIMENT, assert_same_values, latest, stage
from tests.service.processes import FACEFLOW, REPOSITORY, all_gone, family, listening_hosts, running, until

MARKED_UP = "1. <b>Gate</b> *A* [b](/c) ![d](/e.png) `f` g|h &amp; www.lab.test ann@lab.test http://lab.test/i #"
HANGS_ONCE = """
import ctypes, os, pathlib
from faceflow.recognizers.base import Recognizer

class Hangs(Recognizer):
    def embed(self, crops):
        if not (marker := pathlib.Path(__file__).with_name("hung")).exists():
            marker.touch()
            ctypes.PyDLL(None).sleep(600)  # holding the GIL
        return crops.reshape(len(crops), -1)[:, ::50].astype("float32")
"""


@pytest.fixture(scope="module")
def served(experiment, undisturbed, tmp_path_factory):
    """`faceflow serve`, due every 20 seconds (cron's sixth field). It must stop cleanly at the end."""
    folder = tmp_path_factory.mktemp("serve")
    shutil.copytree(f"{undisturbed.store_url}/cache/figure", folder / "store/cache/figure")
    command = [
        *FACEFLOW,
        "serve",
        experiment,
        "--out",
        "store",
        "--cron",
        "* * * * * */20",
        "--workers",
        1,
        "--port",
        0,
    ]
    with running(command, folder, {"PREFECT_HOME": str(folder / "prefect")}) as process:
        until(lambda: "Serving" in process.output() or process.poll() is not None, 300)
        address = re.search(r"Prefect UI: (\S+)", process.output())[1]
        login = (folder / "prefect/faceflow-login").read_text().strip()
        with httpx.Client(base_url=f"{address}/api", auth=tuple(login.split(":")), timeout=60, trust_env=False) as api:

            def post(path, **options):
                """The server answers 503 while its SQLite file is locked, and Prefect's own client asks again too."""
                answers = (api.post(path, **options) for _ in range(50))
                return next(answer for answer in answers if answer.status_code != 503).raise_for_status()

            def ask(kind, **filters):
                return post(f"/{kind}/filter", json=filters).json()

            scheduled = until(lambda: ask("flow_runs", flow_runs={"state": {"type": {"any_": ["COMPLETED"]}}}), 400)[0]
            post(f"/deployments/{scheduled['deployment_id']}/pause_deployment")
            yield SimpleNamespace(**locals())
        members = family(process.pid)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
        until(lambda: all_gone(members), 60)
        assert "Traceback" not in process.output()


@pytest.fixture
def reporting(served, tmp_path):
    """Flows in this process report to the served API."""
    settings = {"api.url": f"{served.address}/api", "api.auth_string": served.login}
    with temporary_settings(settings | {"results.local_storage_path": tmp_path / "saved-by-prefect"}):
        yield served
        APILogWorker.drain_all(timeout=30)


def of_run(served, kind, run):
    return served.ask(kind, flow_runs={"id": {"any_": [str(run)]}})


def shown(served, run):
    """The data of a run's artifacts, by key."""
    return {item["key"]: item["data"] for item in of_run(served, "artifacts", run)}


def newest_run(served):
    return served.ask("flow_runs", sort="START_TIME_DESC", flow_runs={"deployment_id": {"is_null_": True}})[0]


def test_the_schedule_fires_a_run_with_a_task_a_stage_and_artifacts(served, undisturbed):
    results = assert_same_values(served.folder / "store", undisturbed)
    assert served.scheduled["auto_scheduled"]
    stages = {item["name"] for item in results.summary["stages"]} | {"publish"}
    until(lambda: {task["name"] for task in of_run(served, "task_runs", served.scheduled["id"])} == stages, 60)
    bars = [item for item in of_run(served, "artifacts", served.scheduled["id"]) if item["type"] == "progress"]
    assert {bar["data"] for bar in bars} == {100}
    assert all(bar["description"].startswith("Progress bar of") for bar in bars)
    by_key = shown(served, served.scheduled["id"])
    assert str(round(results.summary["results"][0]["rank1"], 4)) in by_key["faceflow-results"]
    assert base64.b64decode(by_key["faceflow-cmc"].split(",")[1]).startswith(b"\x89PNG")


def test_serve_prints_a_runs_progress_and_then_its_headline_and_report(served):
    until(lambda: "Report: " in served.process.output(), 60)
    output = served.process.output()
    assert re.search(r"^match: (\d+)/\1 blocks in ", output, re.MULTILINE)
    report = Path(re.search(r"Report: (\S+)", output)[1])
    assert report.exists()
    headline = page_of(faceflow.open_results(report.parent).summary).finding[0]
    assert " ".join(headline.split()) in " ".join(output.split())


def test_a_run_that_falls_due_during_another_is_dropped(served):
    soon = {"state": {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}}
    create = f"/deployments/{served.scheduled['deployment_id']}/create_flow_run"
    until(lambda: not served.ask("flow_runs", flow_runs={"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}))
    runs = [served.post(create, json=soon).json()["id"] for _ in range(2)]

    def states():
        return sorted(served.api.get(f"/flow_runs/{run}").json().get("state_type", "") for run in runs)

    until(lambda: set(states()) <= {"CANCELLED", "COMPLETED", "FAILED", "CRASHED"}, 300)
    assert states() == ["CANCELLED", "COMPLETED"]


def test_the_run_after_one_that_hung_until_its_timeout_has_working_workers(served, experiment, store, tmp_path):
    (tmp_path / "hangs_once.py").write_text(HANGS_ONCE)
    text = EXPERIMENT.replace('"faces.csv"', repr(str(experiment.with_name("faces.csv"))))
    (plan := tmp_path / "hangs.toml").write_text(f'recognizers = ["hangs_once:Hangs"]{text}')

    def outcome(timeout):
        parameters = {"experiment": str(plan), "out": str(store), "timeout": timeout}
        order = {"parameters": parameters, "state": {"type": "SCHEDULED"}}
        run = served.post(f"/deployments/{served.scheduled['deployment_id']}/create_flow_run", json=order).json()["id"]
        ended = {"id": {"any_": [run]}, "state": {"type": {"any_": ["CANCELLED", "COMPLETED", "FAILED", "CRASHED"]}}}
        return until(lambda: served.ask("flow_runs", flow_runs=ended), 400)[0]["state_name"]

    assert outcome(timeout=25) == "TimedOut"
    assert (tmp_path / "hung").exists()
    assert outcome(timeout=200) == "Completed"


def test_it_is_private(served):
    assert set(listening_hosts(family(served.process.pid))) == {"127.0.0.1"}
    assert served.api.post("/flow_runs/filter", auth=None).status_code == 401
    foreign = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in served.api.options("/flow_runs/filter", headers=foreign).headers
    assert served.login not in served.process.output()
    assert (served.folder / "prefect/faceflow-login").stat().st_mode & 0o077 == 0


def test_the_prefect_ui_shows_the_finding_as_text_and_the_dask_dashboard_loads(reporting):
    served, results = reporting, faceflow.open_results(reporting.folder / "store")
    summary = results.summary | {"settings": results.summary["settings"] | {"title": MARKED_UP}}
    flow(name="shows")(lambda: artifacts.show_results(summary, results.url))()
    (report,) = [item for item in of_run(served, "artifacts", newest_run(served)["id"]) if item["type"] == "markdown"]
    with chromium_page() as page:
        page.set_default_timeout(120_000)
        requested = []
        page.on("request", lambda request: requested.append(httpx.URL(request.url).host))
        page.goto(served.address)
        page.fill("input[type=password]", served.login)
        page.keyboard.press("Enter")
        page.wait_for_selector("input[type=password]", state="detached")
        page.goto(f"{served.address}/runs/flow-run/{served.scheduled['id']}")
        page.wait_for_selector(f"text={served.scheduled['name']}")
        page.goto(f"{served.address}/artifacts/artifact/{report['id']}")
        (body := page.get_by_test_id("markdown-display")).locator("img").wait_for()
        assert body.locator("img").evaluate("async picture => (await picture.decode(), picture.naturalWidth)") > 100
        assert body.locator("h1").inner_text().replace("\N{WORD JOINER}", "") == MARKED_UP
        assert body.locator("a, b, em").count() == 0
        assert [body.locator("h3").inner_text()] == page_of(summary).finding[:1]
        store = results.store_url
        places = [f"{results.url}/report.html", f"faceflow view {store}", f"{store}/index.html"]
        assert [text.strip() for text in body.locator("pre").all_inner_texts()] == places
        assert all(Path(place).exists() for place in places[::2])
        page.goto(re.search(r"Dask dashboard: (\S+)", served.process.output())[1])
        page.wait_for_selector("canvas")
    assert set(requested) <= {"127.0.0.1", ""}


def test_a_transient_fault_is_retried_and_the_finished_work_reused(
    reporting, experiment, store, client, undisturbed, monkeypatch
):
    from faceflow.engine import publishing

    def fail_once(*arguments):
        monkeypatch.undo()
        raise ConnectionError("gone")

    monkeypatch.setattr(publishing, "publish", fail_once)
    results = run_with_prefect(experiment, store, client=client, retry_delay=0)
    assert stage(assert_same_values(results, undisturbed), "match")["computed"] == 0
    assert newest_run(reporting)["state_type"] == "COMPLETED"


def test_bad_input_is_not_retried_and_prefect_learns_no_name(reporting, tmp_path, capsys):
    (tmp_path / "faces.csv").write_text("image,subject\nann-smith-1.jpg,Ann Smith\nann-smith-2.jpg,Ann Smith\n")
    (tmp_path / "e.toml").write_text('manifest = "faces.csv"\n[cluster]\nclass = "a.B"\noptions = {token = "hunter2"}')
    with pytest.raises(RunError, match="Bad input"):
        evaluate_flow(str(tmp_path / "e.toml"), str(tmp_path / "out"), retry_delay=600)
    assert "faces.csv" in capsys.readouterr().err
    runs = [newest_run(reporting)]
    with pytest.raises(faceflow.InputError, match=r"faces\.csv") as caught:
        run_with_prefect(faceflow.load_experiment(tmp_path / "e.toml"), tmp_path / "out", retry_delay=600)
    assert "smith" in str(caught.value).lower()
    runs.append(newest_run(reporting))
    with pytest.raises(faceflow.InputError, match=r"faces\.csv"):
        run_with_prefect({"manifest": str(tmp_path / "faces.csv")}, tmp_path / "out")

    for run in runs:
        logs = until(lambda run=run: finished_logs(reporting, run["id"]), 60)
        assert run["state_type"] == "FAILED"
        assert not re.search("smith|hunter2", f"{run}{logs}", re.IGNORECASE)
    saved = b"".join(base64.b64decode(file.read_bytes()) for file in (tmp_path / "saved-by-prefect").glob("*"))
    assert b"mith" not in saved


def finished_logs(served, run):
    logs = served.ask("logs", logs={"flow_run_id": {"any_": [run]}})
    return logs if any("Encountered exception" in log["message"] for log in logs) else None


def test_a_broken_gate_fails_the_run_after_publication(reporting, experiment, finished_store, client, tmp_path):
    text = EXPERIMENT.replace('"faces.csv"', repr(str(experiment.with_name("faces.csv"))))
    (gated := tmp_path / "gated.toml").write_text(text + '[[gates.rules]]\nrate = "rank1"\nat_most = 0.01\n')
    with pytest.raises(GateError):
        evaluate_flow(str(gated), str(finished_store), scheduler=client.scheduler.address)
    assert not latest(finished_store)["gates"][0]["passed"]
    assert run_with_prefect(gated, finished_store, client=client).run == latest(finished_store)["run"]
    assert newest_run(reporting)["state_type"] == "FAILED"
    report, summary = shown(reporting, newest_run(reporting)["id"])["faceflow-report"], latest(finished_store)
    assert escaped(summary["gates"][0]["message"]) in report
    assert escaped(page_of(summary).finding[0]) in report


def test_a_run_that_times_out_leaves_no_worker(reporting, experiment, store):
    before, during = set(family(os.getpid())), set()

    def stall(stage, done, total):
        if done:
            during.update(set(family(os.getpid())) - before)
            until(lambda: False)

    with pytest.raises(TimeoutError):
        run_with_prefect(experiment, store, workers=1, timeout=15, progress=stall)
    assert during
    assert newest_run(reporting)["state_name"] == "TimedOut"
    until(lambda: all_gone(during), 30)


def test_nightly_picks_up_new_images_and_compares(reporting, experiment, client, tmp_path):
    rows = pd.read_csv(experiment.with_name("faces.csv"), dtype=str).to_dict("records")
    (plan := tmp_path / "nightly.toml").write_text(
        f'manifest = "unused.csv"\ncommittees = ["single"]\n[cluster]\nscheduler = "{client.scheduler.address}"'
    )

    def night(arrivals):
        for row in arrivals:
            (folder := tmp_path / "images" / row["role"] / row["subject"]).mkdir(parents=True, exist_ok=True)
            shutil.copy(experiment.parent / row["image"], folder)
        changes = nightly(str(plan), str(tmp_path / "out"), str(tmp_path / "images"))
        return changes, faceflow.open_results(tmp_path / "out")

    changes, first = night(rows[:-1])
    assert changes == []
    changes, second = night(rows[-1:])
    assert second.summary["counts"]["probe"] == first.summary["counts"]["probe"] + 1
    assert stage(second, "match")["computed"] <= 2
    assert changes
    assert all(change["now"] == change["baseline"] for change in changes)  # the common probes have not changed


def test_a_sweep_runs_each_combination_on_one_cache(
    reporting, experiment, finished_store, client, undisturbed, tmp_path
):
    text = EXPERIMENT.replace('"faces.csv"', repr(str(experiment.with_name("faces.csv"))))
    (plan := tmp_path / "sweep.toml").write_text(f'{text}scheduler = "{client.scheduler.address}"')
    table = sweep(str(plan), str(finished_store), {"perturbation.points": [5, 13]})
    runs = {row["perturbation.points"]: faceflow.open_results(finished_store / "runs" / row["run"]) for row in table}
    assert_same_values(runs[5], undisturbed)
    assert max(row["faces"] for row in runs[13].summary["results"]) == 24 * 13**2
    assert stage(runs[13], "train")["computed"] == 0
    (findings,) = reporting.ask("artifacts", artifacts={"key": {"any_": ["faceflow-sweep-findings"]}})
    for points, results in runs.items():
        section = findings["data"].split(f"## perturbation.points = {points}\n")[1].split("\n## ")[0]
        assert f"{results.url}/report.html" in section
        assert "\n### " in section


def test_a_flow_that_logs_its_prints_tells_prefect_no_name_and_no_secret(reporting, tmp_path, capsys):
    (tmp_path / "faces.csv").write_text("image,subject\nann-smith-1.jpg,Ann Smith\nann-smith-2.jpg,Ann Smith\n")
    url = "https://ann:hunter2@lab.test/a.onnx?sig=hunter2"

    @flow(log_prints=True)
    def own():
        artifacts.show_table("own", [{"model": url, "models": [url], "rate": 1 / 3}], f"*With* {url}")
        evaluate_in_flow(tmp_path / "faces.csv", tmp_path / "out")

    with pytest.raises(RunError):
        own()
    assert "smith" in capsys.readouterr().err.lower()
    run = newest_run(reporting)["id"]
    logs = until(lambda: finished_logs(reporting, run), 60)
    (table,) = [item for item in of_run(reporting, "artifacts", run) if item["type"] == "table"]
    assert not re.search("smith|hunter2", f"{logs}{table}", re.IGNORECASE)
    bare = "https:\N{WORD JOINER}//lab.test/a.onnx"
    assert json.loads(table["data"]) == [{"model": bare, "models": [bare], "rate": 0.3333}]
    assert table["description"] == rf"\*With\* {bare}"


def test_prefect_yaml_deploys(served, tmp_path):
    shutil.copytree(REPOSITORY / "flows", tmp_path / "flows")
    shutil.copy(REPOSITORY / "prefect.yaml", tmp_path)
    served.api.post("/work_pools/", json={"name": "faceflow", "type": "process"}).raise_for_status()
    settings = {"PREFECT_API_URL": f"{served.address}/api", "PREFECT_API_AUTH_STRING": served.login}
    settings |= {"PREFECT_HOME": str(tmp_path), "FACEFLOW_EXPERIMENT": "e.toml", "FACEFLOW_OUT": "out"}
    with running([sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"], tmp_path, settings) as process:
        assert process.wait(300) == 0
    deployed = {item["name"]: item for item in served.ask("deployments")}
    assert deployed["nightly"]["parameters"] == {"experiment": "e.toml", "out": "out"}
    assert deployed["nightly"]["global_concurrency_limit"]["limit"] == 1
    assert deployed["sweep"]["parameters"]["settings"] == {"perturbation.points": [1, 5, 13, 25, 41]}


def test_run_with_an_embedded_server_is_quiet(experiment, finished_store, undisturbed, tmp_path):
    assert not api_is_configured()
    command = [*FACEFLOW, "run", experiment, "--out", finished_store, "--prefect", "--workers", 1]
    with running(command, tmp_path, {"PREFECT_HOME": str(tmp_path / "prefect")}) as process:
        assert process.wait(400) == 0
        assert "| INFO" not in process.output()
    assert (tmp_path / "prefect/prefect.db").exists()
    assert assert_same_values(finished_store, undisturbed).run != undisturbed.run


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cron": "nightly"}, "not a schedule"),
        ({"cron": "0 2 30 2 *"}, "never falls due"),
        ({"out": f"{__file__}/store"}, "Cannot write to"),
        ({"timezone": "Mars"}, "is unknown"),
        ({"out": "s3://key:hunter2@bucket/out"}, "URL of s3://bucket/out"),
    ],
)
def test_serve_refuses_bad_options_before_it_starts_anything(options, message, experiment, tmp_path):
    from faceflow.orchestration.serving import serve

    with pytest.raises(faceflow.InputError, match=message):
        serve(str(experiment), **{"out": str(tmp_path), "cron": "0 2 * * *"} | options)
