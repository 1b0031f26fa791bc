"""The components study from a manifest to its pages, on generated faces."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from faceflow import evaluate, open_results
from faceflow.console import show_results
from faceflow.datasets.importers import Options, import_set
from faceflow.datasets.landmarks import read_landmarks, scheme_for, write_pts
from faceflow.engine.maintenance import plan_erasure
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.experiment.file import load_experiment
from faceflow.faces import regions
from faceflow.faces.alignment import CSU_CROP, Face
from faceflow.studies.catalogue import plan_of
from faceflow.studies.components import protocol
from tests.browser import chromium_page
from tests.recognizers.networks import network

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGINS = """
import numpy as np
from faceflow.errors import ImageError
from faceflow.recognizers.base import Matcher

class Lopsided(Matcher):
    def embed(self, crops):
        if any(crop.max() == 255 and len(np.unique(crop[40:50, 20:110])) == 1 for crop in crops):
            raise ImageError("overexposed")
        return crops

    def score(self, probe, gallery):
        return -float(np.abs(probe - 0.9 * gallery).mean())

class OneRow(Lopsided):
    def distances(self, probes, gallery):
        return np.zeros(len(gallery))
"""


def experiment(manifest, landmarks="marked", components=(), **more):
    settings = {"landmarks": landmarks, **dict(components)}
    return {"manifest": str(manifest), "study": "components", "components": settings, **more}


def computed(results):
    return {stage["name"]: stage["computed"] for stage in results.summary["stages"] if stage["computed"]}


def marks_of(folder, name):
    table = pd.read_csv(folder / "faces.csv", dtype=str).set_index("image")
    eyes = table.loc[name, ["eye1_x", "eye1_y", "eye2_x", "eye2_y"]].to_numpy(float).reshape(2, 2)
    return read_landmarks(str(folder / table.loc[name, "landmarks"]), (0, 0)), eyes


class Copy:
    """The small set, to be changed."""

    def __init__(self, manifest, folder):
        self.folder = Path(shutil.copytree(manifest.parent, folder))
        self.table = pd.read_csv(manifest, dtype=str)
        self.tested = self.table.index[self.table["role"] != "train"]

    def path(self, row, column="image"):
        return self.folder / self.table.loc[row, column]

    def save(self):
        self.table.to_csv(self.folder / "changed.csv", index=False)
        return self.folder / "changed.csv"


@pytest.fixture
def copy(small_set, tmp_path):
    return Copy(small_set, tmp_path / "faces")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("components")


@pytest.fixture(scope="module")
def marked(small_set, store, client):
    return evaluate(experiment(small_set), store, client)


@pytest.fixture(scope="module")
def fitted(small_set, store, client):
    return evaluate(experiment(small_set, "fitted"), store, client)


def test_the_scale_is_that_of_the_pca_on_regions(marked):
    row = marked.summary["components"][0]
    assert marked.summary["scales"] == {"pca": "distance"}
    assert row["own_threshold"] == row["threshold"] > 0


def test_the_terminal_names_the_regions_by_their_parts(marked, capsys):
    show_results(marked)
    for text in (capsys.readouterr().out, repr(marked).partition("\n")[2]):
        header, first, *_ = map(str.split, text.splitlines())
        assert header[:3] == ["recognizer", "case", "region"] and " ".join(first[:7]) == "pca 1 eyes + nose + mouth"


def plain_eer(distances, same):
    thresholds = np.unique(distances)[:, None]
    far, frr = (distances[~same] <= thresholds).mean(1), (distances[same] > thresholds).mean(1)
    closest = np.abs(far - frr).round(12).argmin()
    return (far[closest] + frr[closest]) / 2


def all_pairs(matrix, subjects):
    first, second = np.triu_indices(len(subjects), 1)
    return matrix[first, second], subjects[first] == subjects[second]


def test_agrees_with_a_plain_script(marked, small_set):
    table = pd.read_csv(small_set, dtype=str)
    subjects, region = table["subject"].to_numpy(object), regions.define(scheme_for(58), 2, *regions.CASES[2])
    faces = []
    for name in table["image"]:
        landmarks, eyes = marks_of(small_set.parent, name)
        outline = region.outline(regions.in_eyes_frame(landmarks, eyes))
        cut = regions.cut(cv2.imread(str(small_set.parent / name), 0), eyes, outline, (28, 32)).ravel()
        faces.append((cut - np.nanmean(cut)) / np.nanstd(cut))
    faces = np.ma.masked_invalid(faces)
    teaching, held_out, test = protocol.divide("", subjects, table["role"].to_numpy(), 0)
    assert not set(subjects[teaching]) & set(subjects[held_out])
    centred = (faces - faces[teaching].mean(axis=0)).filled(0)
    coefficients = centred @ np.linalg.svd(centred[teaching], full_matrices=False)[2].T

    def distances(rows, count):
        return np.linalg.norm(coefficients[rows, None, :count] - coefficients[rows, :count], axis=2)

    row, curve = marked.summary["components"][1], marked.summary["component_curves"][1]
    errors = [plain_eer(*all_pairs(distances(held_out, count), subjects[held_out])) for count in curve["eigenvectors"]]
    assert curve["held_out_eer"] == pytest.approx(errors)
    assert row["held_out_eer"] == pytest.approx(min(errors))
    stored = marked.arrays["distance"].sel(recognizer="pca", case="2").values
    np.testing.assert_allclose(stored, distances(test, row["eigenvectors"]), atol=0.02)
    pairs, same = all_pairs(stored, subjects[test])
    accepted = pairs < marked.arrays["threshold"].sel(recognizer="pca", case="2").item()
    assert (row["case"], row["eer"]) == (2, pytest.approx(plain_eer(pairs, same)))
    assert row["accuracy"] == pytest.approx((accepted[same].mean() + 1 - accepted[~same].mean()) / 2)
    assert row["eer_interval"][0] < row["eer"] < row["eer_interval"][1]
    change = marked.summary["case_differences"][0]
    assert change["value"] == pytest.approx(row["eer"] - marked.summary["components"][0]["eer"])


def test_differences_are_those_of_the_stored_distances(marked):
    stored = open_results(marked.url).measured()
    bootstrap, (first, second) = stored.bootstrap, (stored.measure(row).estimates for row in stored.rows[:2])
    for row in marked.summary["case_differences"][:2]:
        expected = bootstrap.difference(first[row["rate"]], second[row["rate"]])
        assert [row["p_value"], *row["interval"]] == pytest.approx([expected.p_value, *expected.interval])


@pytest.mark.blank_plots
def test_test_images_choose_nothing_and_a_rerun_reuses_the_rest(marked, copy, small_set, store, client):
    evaluate(experiment(small_set), store, client)  # other tests' runs may have added to the trend
    assert computed(evaluate(experiment(small_set), store, client)) == {}
    copy.table.loc[copy.tested, "subject"] = np.roll(copy.table.loc[copy.tested, "subject"], 1)
    mislabelled = evaluate(experiment(copy.save()), store, client)
    assert "train" not in computed(mislabelled)
    assert Path(mislabelled.url, "figures", "trend.svg").exists()
    chosen = ["eigenvectors", "threshold"]
    pd.testing.assert_frame_equal(mislabelled.table[chosen], marked.table[chosen])
    assert (mislabelled.table["eer"] != marked.table["eer"]).any()


def test_fitted_landmarks_are_measured_against_the_marks(fitted, small_set):
    errors = []
    for name, points in zip(fitted.arrays["image"].values, fitted.arrays["landmarks"].values, strict=True):
        landmarks, eyes = marks_of(small_set.parent, name)
        errors.append(np.linalg.norm(points - landmarks, axis=1).mean() / np.linalg.norm(eyes[1] - eyes[0]))
    reported = fitted.summary["landmark_error"]
    assert reported["mean"] == pytest.approx(np.nanmean(errors))
    assert 0 < reported["mean"] < reported["start"] / 2


@pytest.mark.blank_plots
def test_a_saved_model_serves_a_set_without_landmarks(fitted, copy, tmp_path, client):
    copy.table = copy.table[["image", "subject", "role"]]
    with pytest.raises(InputError, match=r"no landmarks.*model = "):
        evaluate(experiment(copy.save(), "fitted"), tmp_path / "out", client)
    saved = {"model": f"{fitted.url}/aam.npz", "cases": [4]}
    results = evaluate(experiment(copy.save(), "fitted", saved), fitted.store_url, client)
    np.testing.assert_array_equal(results.arrays["landmarks"], fitted.arrays["landmarks"])
    assert results.summary["landmark_error"]["mean"] is None
    assert results.summary["components"][0]["eer"] < 0.4


def test_failed_images_are_counted_and_listed(fitted, copy, client):
    broken, noisy = copy.tested[:2]
    copy.path(broken).write_bytes(b"no picture")
    cv2.imwrite(str(copy.path(noisy)), np.random.default_rng(0).integers(0, 256, (240, 180), np.uint8))
    results = evaluate(experiment(copy.save(), "fitted", {"cases": [1]}, eyes="marked"), fitted.store_url, client)
    (row,), arrays = results.summary["components"], results.arrays
    assert np.flatnonzero(arrays["failed"]).tolist() == [0, 1]
    assert np.isnan(arrays["distance"][0, 0, :2]).all()
    assert (row["failed"], row["genuine_pairs"], results.summary["landmark_error"]["failed"]) == (2, 33, 1)
    assert row["frr"] == pytest.approx((33 * row["fnmr"] + 3) / 36)
    page = Path(results.url, "cases.html").read_text(encoding="utf-8")
    assert copy.table.loc[broken, "image"] in page
    assert "the appearance model found no fit" in page


def test_another_scheme_with_the_users_own_regions(copy, tmp_path, client):
    for row in copy.table.index:
        path = copy.path(row, "landmarks")
        path.write_bytes(write_pts(read_landmarks(str(path), (0, 0))[[21, 25, 13, 17, 39, 43, 45]]))
    groups = {"eye1": [0, 1], "eye2": [2, 3], "lips": [4, 5, 6]}
    own = {"<b>=lips": ["lips"], "all": {"groups": ["eyes", "lips"], "size": [20, 24]}}
    for settings, message in (
        ({}, "7 points follow no known scheme"),
        ({"groups": groups}, "Case 1 needs the landmark group 'nose'"),
        ({"groups": groups | {"eye1": [2, 3], "eye2": [0, 1]}, "cases": [], "regions": own}, "Swap eye1 and eye2"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(experiment(copy.save(), "marked", settings), tmp_path / "out", client)
    settings = {"groups": groups, "cases": [], "regions": own, "hull": "mean", "standardise": False}
    results = evaluate(experiment(copy.save(), "fitted", settings, eyes="marked"), tmp_path / "out", client)
    assert results.table["case"].tolist() == ["<b>=lips", "all"]
    shown = results.dataset("stimuli")["stimulus"].sel(case="all").values
    assert shown.shape == (36, 24, 20)
    assert (shown[:, -1, [0, -1]] == 128).all()  # beside the lips, in every face
    assert "<b>=lips" not in Path(results.url, "report.html").read_text(encoding="utf-8")


def test_other_recognizers_see_blanked_crops_whatever_the_blocks(copy, store, client):
    (copy.folder / "components_plugins.py").write_text(PLUGINS)
    cv2.imwrite(str(copy.path(copy.tested[-1])), np.full((240, 180), 255, np.uint8))
    recognizers = ["pca", "lda", {"name": "components_plugins:Lopsided", "label": "mine"}]
    settings = experiment(copy.save(), "marked", {"cases": [1, 4]}, recognizers=recognizers, folder=str(copy.folder))
    results = evaluate(settings, store, client)
    in_small_blocks = evaluate(settings | {"storage": {"gallery_block": 16}}, store, client)
    np.testing.assert_allclose(in_small_blocks.arrays["distance"], results.arrays["distance"], atol=1e-5)
    assert computed(in_small_blocks)["match"] >= 3 * 6

    crops = []
    for name in results.arrays["image"].values[:2]:
        landmarks, eyes = marks_of(copy.folder, name)
        outline = regions.define(scheme_for(58), 1, *regions.CASES[1]).outline(regions.in_eyes_frame(landmarks, eyes))
        crops += [Face(regions.blank(cv2.imread(str(copy.folder / name), 0), eyes, outline), eyes, CSU_CROP).crops()]
    either_way = [pytest.approx(np.abs(one - 0.9 * other).mean()) for one, other in (crops, crops[::-1])]
    assert results.arrays["distance"].sel(recognizer="mine", case="1")[0, 1].item() in either_way
    assert results.table["failed"].tolist() == [0, 0, 0, 0, 1, 1]
    assert results.table["threshold"].notna().all()
    assert "mine refused it" in Path(results.url, "cases.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("landmarks", "hull"), [("fitted", "own"), ("marked", "mean")])
@pytest.mark.blank_plots
def test_erasing_a_training_subject_reaches_the_regions_they_shaped(landmarks, hull, copy, tmp_path, client):
    (tmp_path / "net.onnx").write_bytes(network())
    fixed = {"name": "onnx", "model": str(tmp_path / "net.onnx"), "preset": "arcface"}
    settings = experiment(copy.save(), landmarks, {"cases": [1], "hull": hull}, recognizers=[fixed], eyes="marked")
    assert evaluate(settings, tmp_path / "out", client).table["eer"].notna().all()
    subjects = copy.table["subject"].to_numpy(object)
    teacher = subjects[protocol.divide("", subjects, copy.table["role"].to_numpy(), 0).teaching[0]]
    removal = plan_erasure(Store(tmp_path / "out"), teacher)
    stages = ("cache/regions/", "cache/enrol/", "cache/match/")
    shaped = {block for block in removal.inventory.files if block.startswith(stages)}
    assert len(shaped) >= 6
    assert shaped <= removal.folders.keys()


def test_a_misspelt_group_is_found_before_any_work(small_set):
    with pytest.raises(InputError, match="Did you mean 'eyebrows'"):
        plan_of(load_experiment(experiment(small_set, components={"regions": {"upper": ["eyebrow"]}})))


def test_stored_arrays_open_with_xarray_and_fit_the_projection(small_set, tmp_path, client):
    results = evaluate(experiment(small_set), tmp_path, client)
    arrays, stimuli = (xr.open_zarr(f"{results.url}/{name}.zarr") for name in ("results", "stimuli"))
    assert arrays["distance"].shape == (1, 4, 36, 36)
    assert arrays["image_group"].dims == ("group", "image")
    pictures = stimuli["stimulus"].values
    assert (pictures.shape, pictures.dtype) == ((4, 36, 42, 28), np.uint8)
    assert (pictures[0, :, :7] == 128).all()
    assert pictures[0, :, 7:35].std() > 30
    stored = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert stored <= plan_of(load_experiment(experiment(small_set))).cost.stored_bytes <= 2 * stored


def test_pages_show_faces_only_among_the_cases(fitted):
    names = fitted.arrays["image"].values
    with chromium_page() as page:
        page.goto(Path(fitted.url, "report.html").as_uri())
        assert "Adding the eyebrows" in page.inner_text("body")
        assert not any(name in page.content() + json.dumps(fitted.summary) for name in names)
        page.goto(Path(fitted.url, "cases.html").as_uri())
        assert page.locator("img").count() == 2 * 5 + 4 * 5
        assert not page.errors


def test_bad_input_is_refused(copy, tmp_path, client):
    def refused(message, landmarks="marked", components=(), **more):
        with pytest.raises(InputError, match=message):
            evaluate(experiment(copy.save(), landmarks, components, **more), tmp_path / "out", client)

    refused("nothing to study", components={"cases": []})
    refused("needs a name in words", components={"regions": {"2": ["nose"]}})
    refused("cannot be read", "fitted", {"model": str(tmp_path / "none.npz")})
    refused("not an appearance model", "fitted", {"model": str(copy.path(0))})
    (copy.folder / "faulty_plugins.py").write_text(PLUGINS)
    refused("gave the shape", components={"cases": [1]}, recognizers=["faulty_plugins:OneRow"], folder=str(copy.folder))
    for row in copy.tested:
        copy.path(row, "landmarks").write_bytes(write_pts(np.random.default_rng(row).uniform(20, 150, (68, 2))))
    refused(r"Only 0 of the 36 test images.*another scheme than the 58-point one")
    probes = copy.table.index[copy.table["role"] == "probe"]
    shutil.copy(copy.path(probes[0]), copy.path(probes[1]))
    refused("the same picture")
    copy.table = copy.table[(copy.table["role"] != "train") | (copy.table.index < 9)]
    refused("3 training subjects")


@pytest.mark.blank_plots
def test_muct_gives_the_reference_figures(real_data, tmp_path, client):
    frontal = Options(split="subjects", cameras="a")
    import_set("muct", str(real_data / "muct"), str(tmp_path / "muct-frontal.csv"), frontal)
    results = evaluate(shutil.copy(EXAMPLES / "muct-components-marked.toml", tmp_path), tmp_path / "out", client)
    assert (results.table["eer"] <= np.array([0.252, 0.198, 0.217, 0.188]) + 0.02).all()
