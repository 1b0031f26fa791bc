"""`scores`, `export` and `compare` as a user runs them."""

import json

import pytest
from typer.testing import CliRunner

import faceflow
from faceflow.cli import build_app
from faceflow.datasets.score_files import is_score_file
from tests.studies.made_up_results import export, random_results, with_misses

pytestmark = pytest.mark.blank_plots


def command(*arguments, status=0):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status
    return result.stdout


def test_two_systems_score_files_are_reported_and_compared(tmp_path):
    out = tmp_path / "out"
    export(with_misses([]), "bob", str(tmp_path / "good.csv"))
    export(with_misses(range(8)), "bee", str(tmp_path / "bad.mtx"))
    assert "100.0%" in command("scores", tmp_path / "good.csv", "--out", out, "--threshold", -0.5, "--name", "<b>")
    good = faceflow.open_results(out)
    assert good.summary["results"][0]["deployed"]["threshold"] == 0.5
    with pytest.raises(faceflow.InputError, match="no score file's run before"):
        command("compare", out)
    command("scores", tmp_path / "bad.mtx", "--out", out)
    report = (out / "runs" / faceflow.open_results(out).run / "report.html").read_text(encoding="utf-8")
    assert "80.0" in report
    assert ".jpg" not in report
    assert "7.jpg: 1 to 40" in command("compare", out, status=3)
    (row,) = json.loads(command("compare", out, good.url, "--json"))["rows"]
    assert (len(row["gained"]), row["rates"][0]["verdict"]) == (8, "better")
    command("export", good.url, "--format", "bob", "-o", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text().replace(".0\n", "\n") == (tmp_path / "good.csv").read_text()


def test_a_verification_list_gets_no_ranks(tmp_path):
    dataset = random_results(30)
    dataset["compared"] = abs(dataset.probe.copy(data=range(30)) - dataset.gallery.copy(data=range(30))) < 2
    export(dataset, "bob", str(tmp_path / "list.csv"))
    command("scores", tmp_path / "list.csv", "--out", tmp_path / "out")
    (row,) = faceflow.open_results(tmp_path / "out").summary["results"]
    assert (row["rank1"], row["genuine"], row["impostors"], row["failed"]) == (None, 30, 58, 0)


def test_a_run_is_gated_exported_and_compared(small_set, client, tmp_path):
    experiment = {"manifest": small_set, "eyes": ["marked"], "perturbation": {"points": 1}, "committees": ["single"]}
    first = faceflow.evaluate(experiment, tmp_path, client)
    rules = [{"rate": "eer", "max_drop": 0}, {"rate": "fnmr@1e-6", "at_most": 1}]
    second = faceflow.evaluate(experiment | {"gates": {"baseline": first.run, "rules": rules}}, tmp_path, client)
    assert [gate["passed"] for gate in second.summary["gates"]] == [True, False]
    assert "No regression" in command("compare", tmp_path)
    command("export", tmp_path, "--format", "bee", "-o", tmp_path / "out.mtx")
    assert is_score_file(str(tmp_path / "out.mtx"))
    assert not is_score_file(str(small_set))
    command("scores", tmp_path / "out.mtx", "--out", tmp_path / "again")
    (row,), (again,) = second.summary["results"], faceflow.open_results(tmp_path / "again").summary["results"]
    for point in filter(lambda point: point["threshold"] is not None, again["fnmr_at_fmr"]):
        point["own_threshold"] *= -1  # the matrix holds distances, and the run's scores were cosines
    same = ("rank1", "rank1_interval", "eer", "eer_interval", "fnmr_at_fmr")
    assert [again[key] for key in same] == [row[key] for key in same]


def test_a_trial_does_not_pass_for_the_whole_run(small_set, client, tmp_path):
    experiment = {"manifest": small_set, "eyes": ["marked"], "committees": ["single"]}
    whole = faceflow.evaluate(experiment, tmp_path, client)
    trial = faceflow.evaluate(experiment, tmp_path, client, sample=4)
    assert "trial on 4 of 12 subjects" in command("compare", trial.url)
    assert "trial on 4 of 12 subjects" in command("export", trial.url, "-o", tmp_path / "trial.csv")
    assert "trial on" not in command("export", whole.url, "-o", tmp_path / "whole.csv")


def test_a_components_run_is_compared_on_its_own_rates(small_set, client, tmp_path):
    experiment = {"manifest": small_set, "study": "components", "components": {"landmarks": "marked"}}
    run = faceflow.evaluate(experiment, tmp_path, client)
    compared = json.loads(command("compare", tmp_path, tmp_path, "--json", "--rate", "accuracy", "--rate", "eer"))
    rates = [[change["first"] for change in row["rates"]] for row in compared["rows"]]
    assert rates == [[row["accuracy"], row["eer"]] for row in run.summary["components"]]
    command("export", tmp_path, "--format", "bob", "--case", 2, "-o", tmp_path / "two.csv")
    command("scores", tmp_path / "two.csv", "--out", tmp_path / "again")
    assert faceflow.open_results(tmp_path / "again").summary["results"][0]["eer"] == rates[1][1]
