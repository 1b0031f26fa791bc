import csv
import io
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceflow import evaluate
from faceflow.errors import InputError
from faceflow.matching.forced_errors import CURVES, ForcedErrors
from faceflow.metrics.tolerance import largest_tolerated
from faceflow.pipeline.panes import Enrolled
from faceflow.results.forced_errors import ForcedSearches
from tests.browser import chromium_page
from tests.studies.made_up_results import compare

pytestmark = pytest.mark.blank_plots
PLUGINS = '''
import numpy as np
from faceflow.errors import ImageError
from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Matcher, Recognizer

CROP = Crop(24, 28, template=((6, 9), (18, 9)), reduce_above=None)

class Pixels(Recognizer):
    crop = CROP

    def embed(self, crops):
        return crops.reshape(len(crops), -1).astype(np.float32)

    def distances(self, probes, gallery):
        return np.abs(probes[:, None] - gallery).sum(2)

class Vendor(Matcher):
    crop = CROP

    def score(self, probe, gallery):
        return -np.abs(probe.astype(int) - gallery).sum()

class Fussy(Pixels):
    """Refuses a crop unless both pupils are near their places."""

    def embed(self, crops):
        if (crops[:, 8:11, [6, 18]].min(1).max(1) > crops[:, 12:16].mean((1, 2))).any():
            raise ImageError("no eyes seen")
        return super().embed(crops)

class Patchy(Pixels):
    def distances(self, probes, gallery):
        distances = super().distances(probes, gallery)
        return np.where(distances % 3 == 0, np.nan, distances)


class Blind(Pixels):
    def distances(self, probes, gallery):
        return probes.sum(1, keepdims=True).repeat(len(gallery), 1)
'''


def read_rows(manifest):
    with Path(manifest).open() as file:
        return [
            row | {"image": str(Path(manifest).parent / row["image"]), "landmarks": ""} for row in csv.DictReader(file)
        ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sensitivity")
    (folder / "sensitivity_plugins.py").write_text(PLUGINS)
    return folder


@pytest.fixture
def study(folder, small_set, client, tmp_path, request):
    if request.node.get_closest_marker("real_plots"):  # the store may hold blank ones
        shutil.rmtree(folder / "out/cache/figure", ignore_errors=True)

    def run(recognizers, rows=None, sample=None, **keys):
        rows = rows or read_rows(small_set)
        with (tmp_path / "faces.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        names = [
            {"name": f"sensitivity_plugins:{name}", "label": name} if name.istitle() else name for name in recognizers
        ]
        experiment = {
            "manifest": tmp_path / "faces.csv",
            "study": "sensitivity",
            "folder": folder,
            "recognizers": names,
        }
        return evaluate(experiment | keys, folder / "out", client, sample=sample)

    return run


def eyes_of(row):
    return np.array([complex(float(row[f"eye{n}_x"]), float(row[f"eye{n}_y"])) for n in "12"])


def plain_crop(row, eyes):
    a = (eyes[1] - eyes[0]) / 12
    b = eyes[0] - a * (6 + 9j)
    warp = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
    image = cv2.imread(row["image"], cv2.IMREAD_GRAYSCALE)
    return cv2.warpAffine(image, warp, (24, 28), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP).astype(int)


def test_ranks_equal_a_plain_loop_with_several_entries_a_subject(study, small_set):
    rows = read_rows(small_set)
    for row in rows[37:55:3]:
        row["role"] = "gallery"
    arrays = study(["Pixels"], rows, sensitivity={"stride": 1}, storage={"gallery_block": 3}).arrays.isel(
        recognizer=0, eyes=0
    )
    gallery = [(row["subject"], plain_crop(row, eyes_of(row))) for row in rows if row["role"] == "gallery"]

    def plain_ranks(move):
        for row in (row for row in rows if row["role"] == "probe"):
            crop, best = plain_crop(row, move(eyes_of(row))), {}
            for subject, entry in gallery:
                best[subject] = min(best.get(subject, np.inf), np.abs(crop - entry).sum())
            yield sum(distance <= best[row["subject"]] for distance in best.values())

    for name, moved in {"eye1": (1, 0), "eye2": (0, 1), "both": (1, 1)}.items():
        for x, y in [(0, 0), (0.16, -0.06), (-0.02, 0.14)]:
            move = np.array(moved) * (x + 1j * y)
            expected = np.array([*plain_ranks(lambda e, move=move: e + move * abs(e[1] - e[0]))])
            cell = arrays.sel(map=name, x=x, y=y)
            np.testing.assert_array_equal(cell.map_rank, expected)
            assert cell.map_rank1 == np.mean(expected == 1)
    for name, factor in {"scale": 1.2, "rotation": np.exp(2j * np.arcsin(0.1))}.items():
        expected = [*plain_ranks(lambda e, factor=factor: e.mean() + (e - e.mean()) * factor)]
        np.testing.assert_array_equal(arrays.curve_rank.sel(curve=name, error=0.1), expected)
    np.testing.assert_array_equal(arrays.curve_rank1.sel(curve="shift_y"), arrays.map_rank1.sel(map="both", x=0))


def test_pca_starts_from_the_single_alignment_and_a_rerun_computes_nothing(study, small_set, client, tmp_path):
    results = study(["pca"])
    (row,), (details,) = results.summary["results"], results.summary["sensitivity"]["rows"]
    single = {"manifest": small_set, "eyes": "marked", "committees": "single", "perturbation": {"points": 1}}
    assert row["rank1"] == evaluate(single, tmp_path / "single", client).summary["results"][0]["rank1"]
    assert (row["eyes"], np.shape(details["maps"]["both"])) == ("marked", (17, 17))
    assert 1 + 929 + 7 * 8 < row["faces"] / 24 <= 1 + 929 + 2 * (1 + 7 * 36)  # plain, the lattice, finer errors
    assert details["maps"]["both"][0][0] < row["rank1"] - 0.3
    distances = details["curves"]["rotation"]["mate_distance"]
    assert distances[0] > distances[8] < distances[16]
    again = study(["pca"]).summary
    assert sum(stage["computed"] for stage in again["stages"]) == 0
    assert again["sensitivity"] == results.summary["sensitivity"]


def test_the_tolerated_error_is_what_a_finer_step_measures(study):
    coarse, fine = (
        study(["pca"], sensitivity={"step": step, "stride": 2, "tolerance": 0.05}).summary["sensitivity"]["rows"][0]
        for step in (0.04, 0.005)
    )
    within_reach = [kind for kind in CURVES if not fine["tolerated"][kind]["at_least"]]
    assert len(within_reach) >= 2
    for kind in within_reach:
        expected = largest_tolerated(np.array(fine["curves"][kind]["rank1"]), np.abs(np.arange(-8, 9)) * 0.005, 0.05)
        assert [coarse["tolerated"][kind][key] for key in ("error", "estimate")] == pytest.approx(expected)


def test_a_large_gallery_is_read_once_for_a_block_of_probes(study, folder, monkeypatch):
    settings = {"sensitivity": {"stride": 8, "tolerance": 0.999}, "storage": {"gallery_block": 1, "probe_block": 24}}
    expected, panes, read = study(["Pixels"], **settings).arrays["curve_rank"], [], Enrolled.panes

    def counting(self):
        panes.extend(own := list(read(self)))
        return iter(own)

    monkeypatch.setattr(
        "faceflow.engine.pool.Pool.map", lambda _, __, calls, total=0: enumerate(one.run_here() for one in calls)
    )
    monkeypatch.setattr("faceflow.pipeline.panes.PANE", 2)
    monkeypatch.setattr(Enrolled, "panes", counting)
    shutil.rmtree(folder / "out" / "cache" / "match")
    Enrolled.open.cache_clear()
    np.testing.assert_array_equal(study(["Pixels"], **settings).arrays["curve_rank"], expected)
    assert len(panes) == 2 * 6  # of two entries each: for the plain search, and for the lattice


@pytest.mark.real_plots
def test_ideal_data_needs_no_probes_and_may_list_the_gallery_again(study, small_set):
    gallery = [row for row in read_rows(small_set) if row["role"] == "gallery"]
    for rows in (gallery, gallery + [row | {"role": "probe"} for row in gallery]):
        summary = study(["Pixels"], rows, eyes=["marked", "detected"], sensitivity={"ideal": True}).summary
        assert [(row["probes"], row["rank1"]) for row in summary["results"]] == [(12, 1), (12, 1)]
        assert [row["curves"]["scale"]["mate_distance"][8] for row in summary["sensitivity"]["rows"]] == [0, 0]
    assert study(["Pixels"], gallery, sample=5, sensitivity={"ideal": True}).summary["results"][0]["probes"] == 5


@pytest.mark.real_plots
def test_slow_recognizers_get_thinner_maps_with_the_same_values(study):
    results = study(["Pixels", "Vendor"], sensitivity={"tolerance": 0.999})  # so that nothing is refined
    assert [row["faces"] // 24 for row in results.summary["results"]] == [1 + 321, 1 + 161]
    fine, coarse = results.arrays.map_rank1.values[:, 0]
    assert np.isfinite(coarse).sum() == 3 * 25
    np.testing.assert_array_equal(coarse[:, ::4, ::4], fine[:, ::4, ::4])
    np.testing.assert_array_equal(*results.arrays.curve_rank.values)


def test_a_refused_crop_is_a_miss_at_that_error_alone(study):
    results = study(["Pixels", "Fussy"])
    willing, fussy = results.arrays.curve_rank.values[:, 0]
    assert (fussy[:, :, 8] == willing[:, :, 8]).all()
    assert (fussy == 0).any()
    assert ((fussy == 0) | (fussy == willing)).all()
    assert [row["failed"] for row in results.summary["results"]] == [0, 0]


def test_a_run_that_kept_ranks_alone_equals_the_same_run_with_its_failed_comparisons(study):
    results = study(["Patchy"], sensitivity={"stride": 8})
    ranks_alone = results.arrays[["curve_rank", "failed", "mated"]]
    assert results.summary["results"][0]["failure_rate"] > 0.1
    for runs in ((ranks_alone, results.arrays), (results.arrays, ranks_alone)):
        (row,) = compare(*runs, ForcedSearches)["rows"]
        expected = dict.fromkeys(("rank1", "rank1_under_error", "failure_rate"), 0)
        assert {change["rate"]: change["difference"] for change in row["rates"]} == expected


def test_failed_probes_are_misses_and_unmated_ones_are_left_out(study, small_set, tmp_path):
    rows = read_rows(small_set)[36:]
    (tmp_path / "empty.jpg").write_bytes(b"")
    rows[1]["image"] = str(tmp_path / "empty.jpg")
    rows[2]["subject"] = "=stranger"
    rows[3]["eye1_x"] = "-50"
    results = study(["Pixels"], rows, gates={"rules": [{"rate": "rank1", "at_least": 0.99}]})
    (row,), ranks = results.summary["results"], results.arrays.curve_rank.values[0, 0]
    assert (row["probes"], row["mated"], row["failed"]) == (24, 23, 1)
    assert not ranks[:4].any()
    assert ranks[4:].all()
    assert row["rank1"] == (ranks[:, 0, 8] == 1).sum() / 23
    assert [gate["passed"] for gate in results.summary["gates"]] == [False]
    cases = Path(results.url, "cases.html").read_text()
    assert "empty.jpg" in cases
    assert "an eye lies outside the image" in cases
    listed = list(csv.DictReader(io.StringIO(Path(results.url, "probes.csv").read_text("utf-8-sig"))))
    assert [bool(line["failure"]) for line in listed] == [True] + [False] * 23


def test_probes_without_any_mate_are_refused(study, small_set):
    rows = [row | {"subject": row["subject"] + row["role"]} for row in read_rows(small_set)]
    with pytest.raises(InputError, match="has its subject in the gallery"):
        study(["Pixels"], rows)


@pytest.mark.real_plots
def test_a_run_in_which_every_probe_fails_still_reports(study, small_set):
    rows = [row | {"eye1_x": "-50"} if row["role"] == "probe" else row for row in read_rows(small_set)]
    (row,) = study(["Pixels"], rows).summary["results"]
    assert (row["failed"], row["rank1"], row["tolerated_error"]) == (24, 0, None)


@pytest.mark.real_plots
def test_the_report_states_the_finding_and_names_nobody(study):
    results = study(["Pixels", "Blind"])
    assert results.summary["results"][1]["rank1"] == 0  # ties count against the probe
    report = Path(results.url, "report.html")
    assert "synthetic-00" not in report.read_text() + json.dumps(results.summary, allow_nan=False)
    with chromium_page() as page:
        page.goto(report.as_uri())
        text = page.inner_text("body")
        assert not page.errors
    for expected in ("Pixels tolerates an eye error of", "Blind identifies too few", "Sensitivity maps of Pixels"):
        assert expected in text


@pytest.mark.real_plots
def test_the_report_has_a_trend_and_says_when_no_step_was_tolerated(study):
    study(["pca"])
    results = study(["pca"], sensitivity={"step": 0.04, "stride": 8, "tolerance": 0.01})
    assert results.summary["sensitivity"]["rows"][0]["tolerated"]["any"]["error"] == 0
    assert "Even the least error that was measured" in Path(results.url, "report.html").read_text("utf-8")
    assert Path(results.url, "figures/trend.svg").exists()


def test_every_kind_of_error_moves_each_eye_by_its_size():
    errors = ForcedErrors.lattice(0.02, 1)
    offsets = errors.moves(np.array([(10.0, 20.0), (70.0, 100.0)]))
    moved = np.linalg.norm(offsets[[errors.members[curve] for curve in CURVES]], axis=-1)
    np.testing.assert_allclose(moved, np.broadcast_to(np.abs(np.arange(-16, 17, 2))[:, None], moved.shape), atol=1e-9)
    assert len(np.unique(offsets.round(6), axis=0)) == errors.size == 897


def test_tolerated_error_by_hand():
    sizes = np.array([0.04, 0.02, 0, 0.02, 0.04])
    assert largest_tolerated(np.array([0.5, 0.89, 0.9, 0.9, 0.85]), sizes, 0.02) == pytest.approx(
        [0.02, 0.02 + 0.02 / 39]
    )
    assert largest_tolerated(np.array([0.9, 0.82, 0.9, 0.95, 0.9]), sizes, 0.02) == pytest.approx([0, 0.005])
    assert largest_tolerated(np.array([0.88, 0.88, 0.9, 0.88, 0.88]), sizes, 0.02) == pytest.approx([0.04, 0.04])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 6), st.integers(40, 50)), max_size=12), st.integers(0, 5))
def test_tolerated_error_against_its_definition(cells, allowed):
    sizes, hits = np.array([(0, 48), *cells]).T
    expected = max(size for size in sizes if (hits[sizes <= size] >= 48 - allowed).all())
    measured, estimate = largest_tolerated(hits / 50, sizes / 1, allowed / 50)
    assert measured == expected <= estimate <= min(sizes[sizes > expected], default=expected)


def test_muct(real_data, client, tmp_path):
    experiment = {"manifest": real_data / "muct/marked.csv", "study": "sensitivity", "sensitivity": {"stride": 8}}
    (row,) = evaluate(experiment, tmp_path, client).summary["sensitivity"]["rows"]
    assert row["rank1"] == pytest.approx(169 / 200, abs=0.01)  # the CSU system's figure
    assert row["tolerated"]["any"]["estimate"] == pytest.approx(0.005, abs=0.0005)  # as step = 0.0025 gives
    assert max(row["curves"]["rotation"]["rank1"][::16]) < 0.1
