import csv
import json
import pickle
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from defusedxml import ElementTree
from hypothesis import given, settings
from hypothesis import strategies as st

from faceflow.report import build
from faceflow.report.figures import Axis, Figure, Heatmap, Panel, Series
from faceflow.report.scales import ruler
from faceflow.report.tables import Link
from tests.report.summaries import HOSTILE, study, summary_of, with_eye_data, write_report
from tests.studies.made_up_results import results_of


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def texts_of(svg):
    return {text.text: text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def test_every_analysis_has_its_files(full_report):
    figures = "cmc cmc-by-eyes tradeoff roc det open-set extremity by-localisation-error by-time-lapse by-group trend"
    tables = (
        "rank1 rank-changes ranks rank1-differences error-differences tradeoff verification deployed restored "
        "thresholds open-set extremity localisation by-localisation-error by-time-lapse by-group failures splits "
        "runs gates stages held-out open-set-held-out searching"
    )
    figures, tables = (
        f"{figures} fnmr-by-group fmr-by-group cmc-by-committee roc-by-committee comparison",
        f"{tables} group-summaries group-tests",
    )
    expected = {f"{name}.{kind}" for name in figures.split() for kind in ("svg", "pdf")} | {"cmc.png", "comparison.png"}
    assert {path.name for path in (full_report / "figures").iterdir()} == expected
    expected = {f"{name}.{kind}" for name in tables.split() for kind in ("csv", "tex")}
    assert {path.name for path in (full_report / "tables").iterdir()} == expected


def test_csv_holds_the_summarys_values_unrounded(full_summary, full_report):
    lines = {(line["Recognizer"], line["Eyes"]): line for line in read_csv(full_report / "tables/rank1.csv")}
    for row in full_summary["results"]:
        line = lines[row["recognizer"], row["eyes"]]
        found = [float(line[row["committee"] + part]) for part in ("", " low", " high")]
        assert found == [row["rank1"], *row["rank1_interval"]]
    thresholds = [float(line["EER threshold"]) for line in read_csv(full_report / "tables/verification.csv")]
    assert thresholds == [row["eer_threshold"] for row in full_summary["results"] if row["eer"] is not None]


def test_names_stay_text_in_figures_and_spreadsheets(hostile_report):
    texts = texts_of((hostile_report / "figures/cmc-by-eyes.svg").read_bytes())
    assert {HOSTILE[0], f"{HOSTILE[1]} eyes, nearest alignment"} <= texts.keys()
    assert "'=1+1" in {line["Group"] for line in read_csv(hostile_report / "tables/by-group.csv")}
    latex = (hostile_report / "tables/by-group.tex").read_text(encoding="utf-8")
    assert r"\_\$a\textasciicircum{}\$ \& 5\%" in latex
    assert r"{}[a]\textbackslash{}input\{b\}\#\textasciitilde{}" in latex


def test_pdf_embeds_no_type_3_font(full_report):
    pdf = (full_report / "figures/cmc.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


@pytest.mark.parametrize(
    ("dataset", "headline"),
    [
        (lambda: study({"pca": [3, 3, 3, 3]}, subjects=1), "leaves rank 1 at 100.0"),
        (lambda: with_eye_data(results_of(np.full((3, 3), np.nan), list("abc"), list("abc"))), "every probe failed"),
        (lambda: results_of(np.eye(2), list("ab"), list("cd")), "has no rate that can be measured"),
    ],
    ids=["one probe", "all failed", "no mates"],
)
def test_degenerate_runs_get_a_report(dataset, headline, tmp_path):
    summary = summary_of(dataset())
    html = (
        write_report(tmp_path, summary, [summary | {"run": "earlier", "inputs": {"manifest": "another"}}])
        / "report.html"
    ).read_text("utf-8")
    assert headline in html
    assert not any(word in html for word in (">None", " None", ">nan", " nan"))


@pytest.mark.parametrize("changed_before", [False, True])
def test_an_unchanged_rerun_has_nothing_new_to_draw(full_summary, changed_before):
    history = [full_summary | {"run": "earlier", "inputs": {"manifest": "another"}}] * changed_before
    again = full_summary | {"run": "later", "started": "2028-01-01T00:00:00Z", "stages": []}
    first, second = build.figures(full_summary, history), build.figures(again, [*history, full_summary])
    assert (second[-1].name == "trend") == changed_before
    assert [json.dumps(figure.data, allow_nan=False) for figure in first] == [json.dumps(f.data) for f in second]
    assert pickle.loads(pickle.dumps(second)) == second


def test_the_trend_skips_trials_and_other_studies_and_names_what_changed():
    summary = summary_of(study({"pca": [3, 4]}, 10, eyes=("marked",)))
    earlier = summary_of(study({"pca": [1, 2]}, 10, eyes=("marked",)), run="earlier", inputs={"manifest": "another"})
    others = [earlier | {"sample": {"subjects": 2}}, {"run": "parts", "study": "components"}]
    page = build.page_of(summary, [earlier, *others, summary])
    assert page.figures[-1].panels[0].series[0].y == [run["results"][0]["rank1"] for run in (earlier, summary)]
    assert [(row[1], row[-1]) for row in next(table for table in page.tables if table.name == "runs").rows] == [
        (Link("earlier", "../earlier/report.html"), None),
        (summary["run"], "the manifest changed"),
    ]


def test_pages_are_made_without_matplotlib(full_summary):
    script = """
import json, sys
from faceflow.report import build
summary = json.load(sys.stdin)
drawn = {"svg": b'<g id="figure_1"></g></svg>', "pdf": b""}
build.pages(summary, [], {figure.name: drawn for figure in build.figures(summary, [])}, [])
sys.exit("matplotlib" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], input=json.dumps(full_summary), text=True).returncode == 0


def test_drawing_is_repeatable_whatever_the_users_matplotlib_settings():
    heatmap = Heatmap([0, 1], [0, 1], [[0.2, None], [0.8, 0.9]], Axis("Rate", percent=True), outline=0.5)
    dots = Series([0.5, 0.7], [0, 1], "\u9854", "dots", intervals=[(0.4, 0.6), None])
    figure = Figure("f", "F", [Panel(Axis(), Axis(), heatmap=heatmap), Panel(Axis(), Axis(names=["a", "b"]), [dots])])
    plain = build.draw(figure)
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight"}):
        assert build.draw(figure) == plain
    assert {"Rate (%)", "\u9854"} <= texts_of(plain["svg"]).keys()


def test_a_point_is_drawn_where_the_ticks_say():
    line = Series([1e-3, 0.1], [0.05, 0.5])
    panel = Panel(Axis("x", True, "log", (1e-4, 1)), Axis("y", True, "probit", (0.02, 0.8), reverse=True), [line])
    svg = build.draw(Figure("f", "F", [panel]))["svg"]
    path = next(p for p in ElementTree.fromstring(svg).iterfind(".//{*}path") if line.ink in p.get("style", ""))
    x0, y0, x1, y1 = (float(word) for word in path.get("d").split() if word not in "ML")
    ticks = texts_of(svg)
    assert [x0, x1] == pytest.approx([float(ticks[label].get("x")) for label in ("0.1", "10")], abs=0.01)
    assert [y0, y1] == pytest.approx([float(ticks[label].get("y")) for label in ("5", "50")], abs=3)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**6).map(lambda n: n / 10**6), max_size=4), st.sampled_from(["linear", "log"]))
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(values, scale):
    axis = Axis(percent=True, scale=scale)
    found = ruler(axis, values)
    assert all(found.limits[0] < value < found.limits[1] for value in values if value)
    assert 2 <= len(set(found.labels)) == len(found.ticks) <= 8
