"""A picture is the very crop that the recognizer got, or else the page says why there is none."""

import io
import json
import re
import shutil
import zlib

import numpy as np
import pytest

from faceflow.results.rates import label
from tests.commands import command
from tests.viewer.lab import PLAIN, Seen, viewer


def assert_as_seen(lab, page, scored=True):
    """Each crop was embedded, and the probe's and the last one's give the score that the page prints."""
    crops, seen = [shot for shot in page.shots if shot.is_crop], lab.seen()
    assert len(crops) >= 2 and all(zlib.crc32(shot.pixels.tobytes()) in seen for shot in crops), page.url
    if scored:
        match = next(shot for shot in crops if shot.caption.startswith(("Best match", "Enrolled")))
        one, other = (shot.pixels.ravel() / np.linalg.norm(shot.pixels.ravel()) for shot in (crops[0], match))
        assert float(re.search(r"Cosine (\S+)", match.caption)[1]) == pytest.approx(one @ other, abs=6e-5), page.url


@pytest.mark.parametrize("name", ["search", "captures", "pairs"])
def test_pictures_are_the_crops_that_the_recognizer_got(lab, web, name):
    probes = {}
    for row in (row for row in lab[name].summary["results"] if row.get("condition") != "foggy"):
        for number in (5, 18):
            page = Seen(web, f"runs/{lab[name].run}/probe", row=label(row), number=number)
            assert_as_seen(lab, page, row["committee"] != "vote")
            probes.setdefault(row["committee"], set()).add(page.shots[0].pixels.tobytes())
    assert name == "pairs" or probes["nearest"] - probes["single"]


def test_a_crop_may_be_set_in_load_or_hold_numpys_numbers(lab, tmp_path):
    recognizers = [{"name": f"spy:{name}", "label": name} for name in ("Late", "Arrayed")]
    results = lab.evaluate(PLAIN | {"recognizers": recognizers}, tmp_path)
    for row in results.summary["results"]:
        page = Seen(viewer(tmp_path), f"runs/{results.run}/probe", row=label(row), number=5)
        assert_as_seen(lab, page)
        assert page.shots[0].pixels.shape == (22, 20)


def test_the_list_shows_the_same_pictures(lab, web):
    page = Seen(web, f"runs/{lab['search'].run}/probes", row="grey/shaky/nearest", least=2, most=3, show="pictures")
    assert_as_seen(lab, page)
    assert [shot.caption.split()[0] for shot in page.shots[:6]] == ["Probe", "Its", "Best"] * 2


def test_a_failed_probe_shows_its_photograph_its_reason_and_its_mate(lab, web):
    probe, mate = Seen(web, f"runs/{lab['search'].run}/probe", row="grey/shaky/single", number=1).shots
    assert "Failed: no face found." in probe.caption and not probe.is_crop and not probe.pixels.any()
    assert "synthetic-0000-00.jpg" in mate.caption and mate.is_crop


def test_a_labs_own_disturbance_is_not_run(lab, web):
    probe, mate, *_ = Seen(web, f"runs/{lab['captures'].run}/probe", condition="foggy/clean", number=5).shots
    assert probe.pixels is None and "Only your own code can apply fog" in probe.caption
    assert mate.is_crop and "Cosine" in mate.caption


def test_moved_images_need_a_manifest_and_changed_ones_are_never_shown(lab, tmp_path):
    first = shutil.copytree(lab.folder, tmp_path / "first", ignore=shutil.ignore_patterns("store", "__pycache__"))
    keys = {"folder": str(first)} | PLAIN
    address, store = f"runs/{lab.evaluate(keys, tmp_path / 'store').run}/probe?number=5", tmp_path / "store"
    before = Seen(viewer(store), address).shots
    (first / "images").rename(tmp_path / "elsewhere")
    lost = Seen(viewer(store), address).shots
    assert lost[0].pixels is None and "--manifest" in lost[0].caption and lost[1].caption.startswith(before[1].caption)

    moved = lab.faces.assign(image=lab.faces["image"].str.replace("images/", "elsewhere/"))
    moved.to_csv(manifest := tmp_path / "moved.csv", index=False)
    np.testing.assert_array_equal(Seen(viewer(store, manifest), address).shots[0].pixels, before[0].pixels)
    shutil.copy(tmp_path / moved.at[8, "image"], tmp_path / moved.at[7, "image"])
    probe, mate, *_ = Seen(viewer(store, manifest), address).shots
    assert probe.pixels is None and "has changed since the run" in probe.caption and mate.is_crop


def test_a_long_manifests_entries_are_pictured(lab, tmp_path, monkeypatch):
    for name, value in {"tables.MAX_ROWS": 20, "tables.HEADER_WITHIN": 10_000, "crowd.SAMPLED": 3}.items():
        monkeypatch.setattr(f"faceflow.datasets.{name}", value)
    faces = lab.faces.assign(role=np.where(lab.faces.index.isin([7, 8]), "probe", "gallery"))
    faces.to_csv(lab.folder / "long.csv", index=False)
    keys = {"manifest": "long.csv"} | PLAIN
    results = lab.evaluate(keys | {"storage": {"candidates": 4, "matrix_pairs": 0}}, tmp_path)
    assert results.summary["counts"]["unlisted"] > 0
    for manifests in ([], [lab.folder / "long.csv"]):
        page = Seen(viewer(tmp_path, *manifests), f"runs/{results.run}/probe", number=2)
        assert_as_seen(lab, page)
        assert sum(shot.is_crop for shot in page.shots) == 6


def test_the_record_holds_no_login_and_goes_with_an_erased_subject(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("faceflow.results.cutting.parent", lambda _: "https://user:secret@127.0.0.1:1/faces")
    results = lab.evaluate(PLAIN, tmp_path)
    with np.load(io.BytesIO((tmp_path / f"runs/{results.run}/cuts.npz").read_bytes())) as record:
        assert json.loads(record["about"].tobytes())["folder"] == "https://127.0.0.1:1/faces"
    monkeypatch.setattr("faceflow.viewer.photos.read_bytes", pytest.fail)  # a store alone leads to no host
    page = Seen(client := viewer(tmp_path), f"runs/{results.run}/probe", number=5)
    assert "--manifest" in page.shots[0].caption
    command("prune", tmp_path, "--subject", "synthetic-0005", "--yes")
    assert not list(tmp_path.rglob("cuts.npz")) and client.get(page.url).status_code == 404
