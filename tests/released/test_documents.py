"""Every name, command and example in the documents of commit 07343ce still works."""

import inspect
import re
import shlex
import shutil
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pandas as pd
import pytest

import faceflow
from faceflow.datasets.synthetic import generate
from tests.commands import command, is_understood

# Each name with the parameters that were documented, or that flows/ used. Those after the * were given by keyword.
NAMES = {
    "faceflow:Experiment.model_validate": "",
    "faceflow:InputError": "",
    "faceflow:evaluate": "experiment out client * workers scheduler sample",
    "faceflow:load_experiment": "",
    "faceflow:open_results": "url",
    "faceflow.api:evaluate": "",
    "faceflow.datasets.importers:import_set": "* force",
    "faceflow.datasets.synthetic:generate": "folder subjects sittings seed size train landmarks displaced",
    "faceflow.datasets.synthetic:photographs": "subject sittings seed size",
    "faceflow.engine.cluster:connect": "* announce",
    "faceflow.errors:ImageError": "",
    "faceflow.faces.alignment:Crop": "width height template colour ellipse",
    "faceflow.faces.decoding:thumbnail": "",
    "faceflow.faces.locator:Location": "* faces guessed_eyes",
    "faceflow.faces.locator:Locator": "",
    "faceflow.locations:resolve": "",
    "faceflow.metrics.verification:Scores": "genuine impostor",
    "faceflow.orchestration.artifacts:result_rows": "summary",
    "faceflow.orchestration.artifacts:show_table": "",
    "faceflow.orchestration.failures:names_withheld": "",
    "faceflow.orchestration.flow:enforce_gates": "results",
    "faceflow.orchestration.flow:evaluate_flow": "experiment out workers scheduler retries retry_delay timeout",
    "faceflow.orchestration.flow:evaluate_in_flow": "experiment out * timeout",
    "faceflow.orchestration.flow:run_with_prefect": "experiment out * client",
    "faceflow.orchestration.server:prefect_api": "",
    "faceflow.recognizers.base:Matcher.score": "self probe gallery",
    "faceflow.recognizers.base:Recognizer": "",
    "faceflow.recognizers.distances:euclidean": "",
    "faceflow.report.build:draw": "",
    "faceflow.report.build:files": "",
    "faceflow.report.build:page_of": "summary",
    "faceflow.report.notebook:results_html": "summary",
    **{
        f"faceflow.report.studies.{study}:page": "summary history"
        for study in ("perturbation", "sensitivity", "components", "pairs", "human")
    },
    "faceflow.scores:evaluate_scores": "file out * name threshold mask target query",
    "faceflow.studies.comparison.runs:compare_runs": "",
    "faceflow.studies.results:history": "url",
    "faceflow.studies.statistics:describe": "",
}
MEMBERS = {
    "faceflow.recognizers.base:Recognizer": "crop embed distances trains train needs_landmarks training_offsets "
    "file_options load points batch version template_bytes model_bytes training_bytes",
    "faceflow.faces.locator:Locator": "locate colour file_options load version",
    "faceflow.studies.statistics": "schema",
}
COMMANDS = """
check lab.toml
compare results
compare old-results new-results --rate rank1 --rate eer --json
compare results --rows pca/detected/single pca/detected/nearest
demo --out URL --workers 2 --no-prefect
export results --format csv -o distances.csv
export results --format bob -o scores --recognizer pca --case 2
export results --format bee -o nearest.mtx --eyes marked --committee nearest
human report results --answers lab.csv --answers answers.csv --out report --name pilot
human serve results --participants 20 --pairs 40 --practice 8 --seconds 2 --cases 1,4 --match A,B --seed 1
human serve results --roster FILE --consent FILE --name pilot --host 127.0.0.1 --port 8765 --public-url URL
human withdraw URL P07 --name pilot
import bee target.xml --probe query.xml --train train.xml --images img -o faces.csv
import bob protocols/Default --images raw --group dev -o faces.csv
import csu coords.txt --images pgm --subjects all.srt --train a.srt --gallery b.srt --probe c.srt -o faces.csv
import folders photos/ -o faces.csv --force
import imm PATH/TO/imm -o examples/imm.csv
import muct MUCT_FOLDER -o faces.csv --split reference --probe-camera d
import muct PATH/TO/muct -o examples/muct-frontal.csv --split subjects --cameras a
prune URL --dry-run --keep 30
prune URL --pin RUN --unpin OTHER
prune URL --subject NAME --yes
run faces.csv --out results --workers 2 --prefect --sample 5
run lab.toml --out results --scheduler ADDRESS
scores scores-dev.csv --out results --name arcface
scores scores.mtx --out results --threshold 0.62 --mask MASK --target TARGET --query QUERY
serve experiment.toml --out results --cron "0 2 * * *" --timezone Europe/Paris --now --timeout 60 --port 4200
serve experiment.toml --out results --workers 2 --scheduler ADDRESS
verify URL
"""
# Every key of the tables of settings that the examples leave out.
OTHER_KEYS = """
manifest = "faces.csv"
committees = ["single", "nearest", "vote", "knn", "weighted"]
probes = "latest"
seed = 1
date_order = "day-first"
allow_overlap = true
allow_duplicates = true
folder = "."
perturbation = {window_pixels = 49, search = "exhaustive", k = 25, tradeoff = true}
recognizers = [{name = "pca", window = 0.1}, {name = "lda", perturbation = {points = 5}}]
storage = {matrix_pairs = 1000, candidates = 5, every_perturbation = true, probe_block = 4, gallery_block = 4}
statistics = {threshold = {pca = -0.35, lda = -0.6}}
gates = {rules = [{rate = "fmr", recognizer = "pca", eyes = "marked", at_most = 0.1}]}
cluster = {workers = 1, dashboard_port = 8787, wait = 600, performance_report = true}
"""
OTHER_COMPONENTS_KEYS = """
components = {hull = "mean", standardise = false}
statistics = {confidence = 0.9, resamples = 200}
recognizers = [{name = "pca", components = 5, distance = "cityblock"}]
gates = {rules = [{rate = "frr", case = 2, at_most = 0.5}]}
study = "components"
"""


def examples(language):
    """By their page and their number on it."""
    pages = Path(__file__).with_name("examples.md").read_text(encoding="utf-8").split("\n## ")[1:]
    return {
        f"{page.split()[0]}:{number}": text
        for page in pages
        for number, text in enumerate(re.findall(f"```{language}\n(.*?)```", page, re.DOTALL), start=1)
    }


PYTHON = examples("python")
TOML = examples("toml") | {"other keys": OTHER_KEYS, "other components keys": OTHER_COMPONENTS_KEYS}
NEEDS_MORE_THAN_FACES = re.compile(r"\.onnx|\.dat|\.npz|\.pem|s3://|dask_")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A folder with the manifests, the pair list and the plug-ins that the examples name."""
    folder = tmp_path_factory.mktemp("lab")
    faces = pd.read_csv(generate(folder, subjects=16, sittings=3, size=(120, 160), train=10), dtype=str)
    faces = faces.assign(gender=["f", "m"] * 24, age=range(20, 68))
    for name in ("faces", "lfw", "imm", "muct", "muct-frontal"):
        faces.to_csv(folder / f"{name}.csv", index=False)
    names = [f"synthetic-{number:04d}" for number in range(10, 14)]
    folds = [f"{one} 0 1\n{one} 0 {other} 1\n" for one, other in (names[:2], names[2:])]
    (folder / "pairs.txt").write_text("2 1\n" + "".join(folds))
    (folder / "booth.py").write_text(PYTHON["docs/eyes.md:1"])
    (folder / "vendor.py").write_text(PYTHON["docs/recognizers.md:1"])
    return folder


def run_example(name):
    exec(PYTHON[name], names := {})
    return SimpleNamespace(**names)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_where_it_was_and_takes_the_same_arguments(name):
    found = resolve_name(name)
    assert callable(found)
    if NAMES[name]:
        in_order, _, by_keyword = (part.split() for part in NAMES[name].partition("*"))
        signature = inspect.signature(found)
        assert list(signature.parameters)[: len(in_order)] == in_order
        signature.bind_partial(*in_order, **dict.fromkeys(by_keyword))


@pytest.mark.parametrize("name", MEMBERS)
def test_its_members_remain(name):
    assert set(MEMBERS[name].split()) <= set(dir(resolve_name(name)))


@pytest.mark.parametrize("line", COMMANDS.strip().splitlines())
def test_a_command_takes_its_options(line):
    assert is_understood(shlex.split(line))


@pytest.mark.parametrize("name", TOML)
def test_an_experiment_loads_and_is_valid(name, lab):
    text = TOML[name]
    if name.startswith("docs/components.md"):
        text = f'study = "components"\n{text}'
    if "manifest =" not in text:
        text = f'manifest = "faces.csv"\n{text}'
    (file := lab / "example.toml").write_text(text)
    assert isinstance(faceflow.load_experiment(file), faceflow.Experiment)
    if not NEEDS_MORE_THAN_FACES.search(text):
        assert "The experiment is valid" in command("check", file, "--workers", 1)


def test_an_experiment_is_varied_as_the_flows_did(lab):
    (file := lab / "base.toml").write_text(TOML["docs/experiment.md:1"])
    base = faceflow.load_experiment(file)
    table = base.model_dump(by_alias=True, exclude_unset=True)
    varied = faceflow.Experiment.model_validate(table | {"seed": 1})
    assert varied.model_copy(update={"seed": 0}) == base
    assert (base.study, base.gates.baseline, base.cluster.scheduler) == ("perturbation", None, None)


def test_the_examples_on_a_run(lab, tmp_path, monkeypatch, client):
    from faceflow.experiment.statistics import Statistics
    from faceflow.orchestration.artifacts import result_rows
    from faceflow.report.notebook import results_html
    from faceflow.studies.comparison.runs import compare_runs
    from faceflow.studies.statistics import describe

    monkeypatch.chdir(shutil.copytree(lab, tmp_path / "lab"))
    evaluate = faceflow.evaluate
    monkeypatch.setattr(faceflow, "evaluate", lambda *given, **options: evaluate(*given, **options, client=client))
    results = run_example("docs/experiment.md:1").results
    assert (len(results.table), len(results.probes)) == (5, 5 * 12)
    assert len(result_rows(results.summary)) == 5
    assert "<table" in results_html(results.summary)
    assert describe(results.arrays, Statistics(threshold=-0.3))["results"][0]["deployed"]["threshold"] == -0.3

    comparison = compare_runs(results, faceflow.open_results(f"{results.store_url}/runs/{results.summary['run']}"))
    assert comparison["common"] == 12
    assert comparison["rows"][0]["second"] == "pca/detected/single"
    assert comparison["rows"][0]["rates"][0].keys() >= {"rate", "first", "second", "p_value", "verdict"}

    Path("results").rename("out")
    assert run_example("docs/report.md:1").files.keys() >= {"report.html", "figures/cmc.pdf", "tables/rank1.tex"}


@pytest.mark.blank_plots
def test_the_examples_of_a_locator_and_a_matcher(lab, tmp_path, client):
    (lab / "vendor_sdk.py").write_text("def compare(a, b):\n    return -abs(a[::8, ::8] / 1 - b[::8, ::8]).mean()\n")
    head = 'manifest = "faces.csv"\nrecognizers = [{name = "vendor:Vendor", label = "vendor"}]\ncommittees = "single"\n'
    (file := lab / "own.toml").write_text(head + TOML["docs/eyes.md:3"])
    rows = faceflow.evaluate(file, tmp_path, client).summary["results"]
    assert [(row["eyes"], row["failed"]) for row in rows] == [("marked", 0), ("booth", 0)]
    assert rows[0]["rank1"] > 1 / 6


def test_the_example_of_generated_faces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(pd.read_csv(run_example("docs/demo.md:1").manifest)) == 600


def test_the_example_on_plain_arrays():
    scores = run_example("docs/statistics.md:1").scores
    point = scores.at_fmr(0.2)
    figures = (scores.equal_error().error, point.threshold, point.fmr, point.fnmr)
    assert figures == pytest.approx((0.3667, 0.3, 0.2, 0.6667), abs=1e-4)
