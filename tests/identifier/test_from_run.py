"""An Identifier gives the distances of the run that it is taken from."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from faceflow import Identifier, InputError
from faceflow.report.build import page_of
from faceflow.results.rates import label
from tests.commands import command
from tests.identifier.conftest import RECOGNIZERS


def distances(app, lab, image):
    found = {
        one.subject: one.distance for one in app.identify(image, points=lab.eyes(image) if app.needs_points else None)
    }
    return [found[subject] for subject in lab.gallery.subject]


def stored(results, row, image):
    key = dict(zip(("recognizer", "eyes", "committee"), row.split("/"), strict=True))
    return results.arrays.distance.sel(key).sel(probe=image).values


@pytest.mark.parametrize("committee", ["single", "nearest", "weighted", "soft", "mean"])
@pytest.mark.parametrize("recognizer", ["pca", "flip", "hard"])
def test_distances_and_threshold_are_the_runs(lab, measured, recognizer, committee):
    app = Identifier.from_run(measured.url, f"{recognizer}/{committee}")
    (row,) = (row for row in measured.summary["results"] if label(row) == app.row)
    lane = measured.arrays.sel(recognizer=recognizer, eyes="marked")
    threshold, margin = row["working"]["threshold"], float(lane["probe_margin"].mean() + lane["gallery_margin"])
    assert (app.row, app.threshold) == (f"{recognizer}/marked/{committee}", pytest.approx(threshold - margin))
    assert margin > 0 if recognizer == "hard" else margin == 0
    for image in lab.probes.image[:2]:
        np.testing.assert_allclose(distances(app, lab, image), stored(measured, app.row, image), 1e-5, 1e-5)


@pytest.mark.parametrize("row", ["pca/nearest", "flip/single", "hard/mean"])
def test_enrolling_and_verifying_make_the_runs_entry(lab, measured, row):
    app, probe = Identifier.from_run(measured.url, row), lab.probes.image.iloc[0]
    expected, (image, subject) = stored(measured, app.row, probe), lab.gallery[["image", "subject"]].iloc[1]
    decision = app.verify(image, probe, points=(lab.eyes(image), lab.eyes(probe)))
    assert decision.distance == pytest.approx(expected[1], 1e-5, 1e-5)
    assert bool(decision) == decision.accepted == (decision.distance <= app.threshold)
    app.remove(subject)
    assert subject not in [*app.subjects, *(one.subject for one in app.identify(probe, points=lab.eyes(probe)))]
    app.enrol(subject, image, points=lab.eyes(image)[::-1])
    np.testing.assert_allclose(distances(app, lab, probe), expected, 1e-5, 1e-5)


def test_a_search_goes_by_the_stricter_threshold_and_keeps_it_when_saved(lab, measured, tmp_path):
    Identifier.from_run(measured.url, "pca/single").save(tmp_path / "gate")
    app = Identifier.load(tmp_path / "gate")
    (row,) = (row for row in measured.summary["results"] if label(row) == app.row)
    assert app.search_threshold == row["search"]["threshold"] < app.threshold

    def accepted():
        probes = lab.faces.query("role != 'train'")[["image", "subject"]].to_numpy()
        found = ((own, one) for image, own in probes for one in app.identify(image, points=lab.eyes(image)))
        return [one.subject == own for own, one in found if one.accepted]

    app.search_threshold -= 1e-4  # it lies right beside the nearest impostor, which rounding may move
    assert len(accepted()) >= len(lab.gallery) and all(accepted())
    app.search_threshold = np.inf
    assert not all(accepted())
    app.threshold = -2
    assert not accepted()


def test_the_row_with_a_locator_is_the_sensible_one_and_a_deployed_threshold_counts(lab, detected):
    app, image = Identifier.from_run(detected.url), lab.probes.image.iloc[0]
    assert (app.row, app.threshold, app.search_threshold) == ("pca/detected/single", -0.99, -0.99)
    np.testing.assert_allclose(distances(app, lab, image), stored(detected, app.row, image), atol=1e-5)
    assert [one.accepted for one in app.identify(lab.gallery.image.iloc[0], candidates=2)] == [True, False]


def test_an_adaptive_search_is_the_runs(lab):
    results = lab.run(eyes="marked", perturbation={"search": "adaptive"})
    app = Identifier.from_run(results.url, "nearest")
    for image in lab.probes.image[:2]:
        np.testing.assert_allclose(distances(app, lab, image), stored(results, app.row, image), atol=1e-5)


def test_a_pair_list_of_aligned_crops_with_a_matcher(lab):
    pairs = [(first, second) for first in lab.gallery.image[:3] for second in lab.probes.image[:3]]
    lines = [f"{first},{second},{at % 2 + 1}" for at, (first, second) in enumerate(pairs)]
    (lab.folder / "pairs.csv").write_text("\n".join(["gallery_image,probe_image,fold", *lines]))
    results = lab.run(pairs="pairs.csv", recognizers="own_recognizers:Vendor", eyes="aligned", committees="single")
    app = Identifier.from_run(results.url)
    assert app.threshold is not None and sorted(app.subjects) == list(lab.gallery.subject[:3])
    assert app.search_threshold is None and not app.identify(pairs[0][0])[0].accepted
    app.search_threshold = app.threshold
    assert app.identify(pairs[0][0])[0].accepted
    np.testing.assert_allclose(
        [app.verify(*pair).distance for pair in pairs], results.arrays.pair_distance.squeeze(), 1e-5
    )


def test_a_robustness_report_gives_the_hardened_identifiers_threshold(lab):
    results = lab.run(
        study="robustness", recognizers=RECOGNIZERS[2:], eyes="marked", robustness={"axes": {"jpeg": [10]}}
    )
    (table,) = (one for one in page_of(results.summary).tables if one.name == "new-people")
    ((*_, cosine, replaced, _),) = table.rows
    assert -Identifier.from_run(results.url).threshold == cosine > replaced


def test_the_margin_leaves_a_deployed_threshold_alone(lab):
    results = lab.run(recognizers=RECOGNIZERS[2:], eyes="marked", committees="single", statistics={"cosine": 0.4})
    app, (row,) = Identifier.from_run(results.url), results.summary["results"]
    assert row["working"]["new_people"]["threshold"] < app.threshold == app.search_threshold == -0.4


def test_a_few_generated_entries_mark_the_run(lab):
    real = lab.faces.subject.isin(lab.gallery.subject[1:]) | (lab.faces.role == "train")
    faces = lab.faces.drop(columns="synthetic").assign(subject=lambda own: own.subject.mask(real, "r" + own.subject))
    for kept, expected in ((real, False), (real | (faces.role == "gallery"), True)):
        faces[kept].to_csv(lab.folder / "mixed.csv", index=False)
        assert lab.run(manifest="mixed.csv", eyes="marked", committees="single").summary["synthetic"] is expected


def test_a_robustness_run_gives_its_clean_row(lab):
    results, image = (
        lab.run(study="robustness", eyes="marked", robustness={"axes": {"jpeg": [10]}}),
        lab.probes.image.iloc[0],
    )
    (clean,) = (row for row in results.summary["results"] if row["condition"] == "clean")
    for name in (None, "pca/marked/single", label(clean)):
        app = Identifier.from_run(results.url, name)
        assert (app.row, app.threshold) == ("pca/marked/single", clean["working"]["threshold"])
        assert app.search_threshold == clean["search"]["threshold"] < app.threshold
    np.testing.assert_allclose(distances(app, lab, image), results.arrays.distance[0, 0, 0, 0], atol=1e-5)
    with pytest.raises(InputError, match="no result row"):
        Identifier.from_run(results.url, "pca/jpeg=10")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (None, "may be any of pca/marked/single, .*hard/marked/mean. Name one"),
        ("flip", "may be any of flip/marked/single, flip/marked/nearest"),
        ("pca/vote", "vote only ranks.*Choose among pca/marked/single"),
        ("pca/marked/singel", "Did you mean 'pca/marked/single'"),
    ],
)
def test_a_row_that_will_not_do(measured, row, message):
    with pytest.raises(InputError, match=message):
        Identifier.from_run(measured.url, row)


def test_embeddings_from_a_file_cannot_be_deployed(lab):
    np.save(lab.folder / "x.npy", np.random.default_rng(0).normal(size=(len(lab.faces), 8)))
    with pytest.raises(InputError, match="come from a file"):
        Identifier.from_run(lab.run(recognizers={"name": "embeddings", "file": "x.npy"}).url)


def test_a_store_that_lacks_something(detected, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="another version of faceflow"):
        patch.setattr("faceflow.identifier.runs.built_in_code", lambda model: "later")
        Identifier.from_run(detected.url)
    run = shutil.copytree(detected.url, tmp_path / "runs" / detected.run)
    with pytest.raises(InputError, match="no longer holds pca/detected/single"):
        Identifier.from_run(run)
    (run / "systems.npz").write_bytes((run / "systems.npz").read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged systems"):
        Identifier.from_run(run)


def test_runs_of_the_first_release_are_refused(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released" / "store.tar.xz") as archive:
        archive.extractall(
            tmp_path, (one for one in archive if one.name.endswith(("summary.json", "runs.json"))), filter="data"
        )
    runs = json.loads((tmp_path / "runs.json").read_text())
    for name, message in {"matrix": "earlier release", "components": "components study", "scores": "of scores"}.items():
        with pytest.raises(InputError, match=message):
            Identifier.from_run(tmp_path / "store" / "runs" / runs[name])


def test_the_command_answers_the_other_images_and_takes_a_saved_folder(lab, detected, tmp_path):
    known, stranger, (subject, *_) = lab.gallery.image.iloc[0], lab.faces.image.iloc[0], lab.gallery.subject
    lines = command("identify", detected.url, known, tmp_path / "absent.jpg", stranger, status=2).splitlines()
    assert lines[0].startswith(f"{known}: {subject} (") and lines[1].startswith(f"{stranger}: no match (nearest: ")
    Identifier.from_run(detected.url).save(tmp_path / "gate")
    bad, good = json.loads(command("identify", tmp_path / "gate", __file__, known, "--json", status=2))
    assert bad["candidates"] == [] and "not an image" in bad["error"] and good["error"] is None
    assert good["candidates"][0] == {"subject": subject, "distance": pytest.approx(-1, abs=1e-3), "accepted": True}
    assert subject in command("identify", tmp_path / "gate", known, "--row", "pca")
    for url, message in ((tmp_path / "gate", "no result row"), (detected.url, "has no locator")):
        with pytest.raises(InputError, match=message):
            command("identify", url, known, "--row", "marked")
