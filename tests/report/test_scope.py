"""A report joins only runs that can be compared, and speaks only of what was done."""

from pathlib import Path

import pandas as pd
import pytest

from faceflow import evaluate
from faceflow.datasets.synthetic import generate
from faceflow.report import build
from tests.report.summaries import COMMITTEES, study, summary_of


@pytest.fixture(scope="module")
def run():
    summary = summary_of(study({"pca": [3, 4]}, 10, eyes=("marked",)))

    def run(name, gallery="g", probe="p", **more):
        return summary | {"run": name, "inputs": {"manifest": name, "gallery": gallery, "probe": probe}} | more

    return run


def joined(current, *history):
    page = build.page_of(current, [*history, current])
    return [row[1].text for table in page.tables if table.name == "runs" for row in table.shown()]


@pytest.mark.parametrize(
    "other",
    [
        {"synthetic": True},
        {"gallery": "another", "probe": "another"},
        {"gallery": "another", "probe": "another", "image_sketch": ["c"]},
        {"settings": {"scores": "distances"}},
    ],
)
def test_the_trend_leaves_out_other_data(run, other):
    assert joined(run("now", image_sketch=["a", "b"]), run("before"), run("other", **other)) == ["before", "now"]
    assert joined(run("other", **other), run("before")) == []


def test_the_trend_follows_a_set_that_grows(run):
    history = [run("1", "g1", "p1"), run("2", "g1", "p2", image_sketch=["a", "c"])]
    assert joined(run("3", "g3", "p3", image_sketch=["a", "b"]), *history) == ["1", "2", "3"]


def with_points(committees=COMMITTEES, **points):
    gaps = {name: [3] * 2 * len(committees) for name in points}
    grids = {name: {"points": count, "search": "exhaustive", "window": 0.18} for name, count in points.items()}
    return summary_of(study(gaps, 20, committees=committees), grids=grids)


def committees_shown(page, recognizer):
    cells = [" ".join(map(str, row)) for table in page.tables for row in table.rows]
    panels = [panel for figure in page.figures for panel in figure.panels]
    lines = [f"{panel.title} {series.label}" for panel in panels for series in panel.series]
    return {name for name in COMMITTEES for text in cells + lines if recognizer in text and name in text}


@pytest.mark.parametrize("committees", [COMMITTEES, ("nearest",)])
def test_one_point_is_no_perturbation(committees):
    page = build.page_of(with_points(committees, deep=1))
    assert "perturb" not in " ".join([page.title, *page.finding]).lower()
    assert page.finding[0].startswith("With Haar-cascade eyes, deep ranks the right person first")
    assert committees_shown(page, "deep") == {"single"}


def test_one_point_beside_a_grid():
    page = build.page_of(with_points(pca=41, deep=1))
    (remedy,) = [text for text in page.finding if "perturbing" in text.lower()]
    assert remedy.startswith("With pca, perturbing")
    assert "deep" not in remedy
    assert (committees_shown(page, "deep"), committees_shown(page, "pca")) == ({"single"}, set(COMMITTEES))


def test_real_runs_of_one_point_on_a_growing_set_and_on_another(small_set, client, tmp_path):
    def report(manifest):
        recognizer = {"name": "pca", "points": 1, "components": 2}
        settings = {"manifest": manifest, "recognizers": recognizer, "eyes": "marked", "statistics": {"resamples": 100}}
        return Path(evaluate(settings, tmp_path / "out", client).url)

    fewer = generate(tmp_path / "fewer", subjects=18, sittings=3, train=12)
    other = generate(tmp_path / "other", subjects=18, sittings=3, train=12, seed=1)
    runs = [report(manifest) for manifest in (fewer, other, small_set)]
    assert pd.read_csv(runs[2] / "tables/runs.csv")["Latest ID"].tolist() == [runs[0].name, runs[2].name]
    cases = (runs[2] / "cases.html").read_text("utf-8")
    assert "Missed probes" in cases
    assert "perturb" not in cases.lower()
