"""Every study's page has the same sections on groups, failed comparisons and the trend."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from faceflow import evaluate
from faceflow.report import build
from faceflow.results.rates import rows_of
from tests.report.test_figures import assert_stands_alone
from tests.studies.pair_lists import lfw_lines

STUDIES = {
    "perturbation": {"perturbation": {"points": 5}, "eyes": "marked", "gallery_eyes": ["marked", "detected"]},
    "sensitivity": {"study": "sensitivity", "sensitivity": {"stride": 4}},
    "pairs": {"pairs": "pairs.txt", "perturbation": {"points": 5}, "eyes": "marked"},
    "components": {"study": "components", "components": {"landmarks": "marked"}},
}
PLOTTED = {"perturbation": "rank1", "sensitivity": "rank1", "pairs": "fnmr", "components": "fnmr"}


@pytest.fixture(scope="module")
def stored(small_set, client, tmp_path_factory):
    """Each study's summary.json, of faces from two sites."""
    folder = shutil.copytree(Path(small_set).parent, tmp_path_factory.mktemp("sites") / "set")
    faces = pd.read_csv(folder / "faces.csv", dtype=str)
    faces["site"] = [("north", "south")[int(subject[-1]) % 2] for subject in faces["subject"]]
    faces.to_csv(folder / "faces.csv", index=False)
    (folder / "pairs.txt").write_text("\n".join(lfw_lines()))
    shared = {"manifest": str(folder / "faces.csv"), "statistics": {"resamples": 100, "breakdowns": ["site"]}}
    texts = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "figures", lambda *_: [])
        patch.setattr(build, "pages", lambda *_: {})
        for name, settings in STUDIES.items():
            pairs = {"pairs": str(folder / "pairs.txt")} if "pairs" in settings else {}
            results = evaluate(shared | settings | pairs, folder.parent / name, client)
            texts[name] = Path(results.url, "summary.json").read_text("utf-8")
    return texts


@pytest.fixture(params=STUDIES)
def summary(request, stored):
    return json.loads(stored[request.param])


def named(parts, name):
    return next(part for part in parts if part.name == name)


def test_groups_are_plotted_by_rank_1_or_else_by_fnmr(summary):
    page, rate = build.page_of(summary), PLOTTED[summary["study"]]
    by_site = [one["groups"] for one in summary["breakdowns"] if one["by"] == "site"]
    (panel,) = named(page.figures, "by-group").panels
    assert [name.split()[0] for name in panel.y.names] == ["north", "south"]
    assert panel.x.label == {"rank1": "Rank 1", "fnmr": "False non-match rate"}[rate]
    assert panel.series[0].x == [group[rate] for group in by_site[0]]
    table = named(page.tables, "by-group")
    counted = {"pairs": "Pairs", "components": "Images"}.get(summary["study"], "Probes")
    assert table.columns[table.keys].header == counted
    assert [row[table.keys] for row in table.rows] == [group["probes"] for groups in by_site for group in groups]


def test_labels_stand_alone(summary):
    assert_stands_alone(build.page_of(summary))


def test_the_trend_joins_an_earlier_run(summary):
    earlier = json.loads(json.dumps(summary)) | {"run": "earlier"}
    rows_of(earlier)[0]["eer"] = 0.456
    page = build.page_of(summary, [earlier])
    panel = next(panel for panel in named(page.figures, "trend").panels if panel.y.label == "EER")
    assert panel.series[0].y == [0.456, rows_of(summary)[0]["eer"]]
    assert [row[-1] for row in named(page.tables, "runs").rows] == [None, "only the results"]


def test_failed_comparisons_are_told(summary):
    assert "failed-comparisons" not in [table.name for table in build.page_of(summary).tables]
    counts = dict.fromkeys(("failed_genuine", "unscored_comparisons", "failed_comparisons"), 6)
    rows_of(summary)[0].update(counts, genuine_failure_rate=0.25, failure_rate=0.02)
    page = build.page_of(summary)
    assert "6 genuine (25 %) comparisons failed" in " ".join(page.finding)
    assert [row[-6:] for row in named(page.tables, "failed-comparisons").rows] == [[6, 0.25, 0, 0, 6, 0.02]]


def test_a_run_records_the_sources_behind_each_label(stored):
    summary = json.loads(stored["perturbation"])
    both = {"label": "marked, gallery detected", "probe_source": "marked", "gallery_source": "detected"}
    assert summary["conditions"][1] == both
    assert "marked eyes (gallery: Haar-cascade)" in str(build.page_of(summary).chart)


def test_finer_errors_and_rank_1_under_error_are_told_only_where_they_were_measured(stored):
    summary = json.loads(stored["sensitivity"])
    page = build.page_of(summary)
    shown = dict(zip((column.header for column in page.tables[0].columns), page.tables[0].rows[0], strict=True))
    assert shown["Rank 1 under error"].value == summary["results"][0].pop("rank1_under_error")
    assert "finer than the step" in str(page)
    assert not any(
        words in str(build.page_of(summary)) for words in ("finer than the step", "under error", "under forced")
    )


@pytest.mark.parametrize("name", ["pairs", "components"])
def test_a_change_needs_its_interval_as_well_as_its_p_value(stored, name):
    summary = json.loads(stored[name]) | {"breakdowns": []}  # a gap between groups could be chance too
    changes = summary.get("case_differences") or [one["accuracy"] for one in summary["differences"]]
    summary["results"][:1] = [row | {"accuracy": 0.5} for row in summary["results"][:1]]
    for low, is_doubted in ((0.01, False), (-0.01, True)):
        for change in changes:
            change.update(value=0.1, p_value=0.01, interval=[low, 0.2])
        assert ("could be chance" in " ".join(build.page_of(summary).finding)) == is_doubted
