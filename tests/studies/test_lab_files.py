"""Whole runs on files as labs really hold them."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from faceflow import InputError, evaluate
from faceflow.datasets.importers import import_set
from faceflow.faces.decoding import decode
from tests.image_kinds import KINDS, LOSSLESS

pytestmark = pytest.mark.blank_plots
QUICK = {"perturbation": {"points": 5}, "statistics": {"resamples": 100}, "committees": ["single", "nearest"]}


@pytest.fixture
def faces(small_set, tmp_path):
    """A copy of the small set's images, and its manifest as a table."""
    shutil.copytree(Path(small_set).parent, tmp_path, dirs_exist_ok=True)
    return pd.read_csv(small_set, dtype=str).drop(columns="landmarks")


@pytest.fixture
def run(tmp_path, client):
    def run(table, **settings):
        table.to_csv(tmp_path / "faces.csv", index=False)
        return evaluate(
            {"manifest": str(tmp_path / "faces.csv"), "eyes": "marked"} | QUICK | settings, tmp_path / "out", client
        )

    return run


def test_every_kind_of_image_gives_the_ranks_of_its_plain_copy(faces, run, tmp_path):
    """Kinds are dealt from the last row up, so each is among the 36 test images."""
    mixed, plain = faces.copy(), faces.copy()
    for row, kind in zip(faces.index[::-1], list(KINDS) * 3, strict=False):
        grey = decode((tmp_path / faces["image"][row]).read_bytes())
        mixed.loc[row, "image"], plain.loc[row, "image"] = f"images/{row} [顔 é] {kind}", f"images/{row}.png"
        (tmp_path / mixed["image"][row]).write_bytes(KINDS[kind](grey))
        (tmp_path / plain["image"][row]).write_bytes(LOSSLESS["grey.png"](grey))
    ours, reference = run(mixed).arrays, run(plain).arrays
    assert len(KINDS) <= 36 and (reference["rank"] > 0).all()
    np.testing.assert_array_equal(ours["rank"], reference["rank"])
    np.testing.assert_allclose(ours["distance"], reference["distance"], atol=0.03)


def test_sizes_edges_and_damage_touch_only_their_own_image(faces, run, tmp_path):
    before = run(faces).arrays
    probes = faces.index[faces["role"] == "probe"]
    eyes = faces.filter(like="eye").astype(float)
    paths = [tmp_path / faces["image"][row] for row in probes[:5]]
    large, cut = (decode(path.read_bytes()) for path in paths[:2])
    paths[0].write_bytes(LOSSLESS["grey.png"](cv2.resize(large, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)))
    eyes.loc[probes[0]] = (eyes.loc[probes[0]] + 0.5) * 6 - 0.5
    paths[1].write_bytes(LOSSLESS["grey.png"](cut[:, : int(eyes["eye2_x"][probes[1]]) + 12]))
    paths[2].write_bytes(paths[2].read_bytes()[:-500])
    eyes.loc[probes[3], "eye2_x"] = 5000
    eyes.loc[probes[4]] = 90
    faces[eyes.columns] = eyes

    results = run(faces)
    after = results.arrays
    reasons = [after.attrs["failures"][code] for code in after["probe_failure"].values.ravel()]
    assert reasons[:2] == ["", ""] and not any(reasons[5:])
    assert all(word in reason for word, reason in zip(("truncated", "outside", "coincide"), reasons[2:], strict=False))
    assert results.table[["probes", "failed"]].to_numpy().tolist() == [[24, 3]] * 2
    np.testing.assert_allclose(after["distance"][..., 0, :], before["distance"][..., 0, :], atol=0.05)
    np.testing.assert_array_equal(after["rank"][..., 5:], before["rank"][..., 5:])


def test_a_probe_saved_again_from_the_gallery_stops_the_run(faces, run, tmp_path):
    gallery, probe = (faces.index[faces["role"] == role][0] for role in ("gallery", "probe"))
    (tmp_path / faces["image"][probe]).write_bytes(
        KINDS["lossy.webp"](decode((tmp_path / faces["image"][gallery]).read_bytes()))
    )
    with pytest.raises(InputError, match=f"rows {gallery + 2}, {probe + 2}: the same picture"):
        run(faces)


def test_files_saved_on_windows_give_the_same_run(faces, run, tmp_path, client):
    clean = run(faces)
    faces["image"] = faces["image"].str.replace("/", "\\")
    faces["date"] = pd.to_datetime(faces["date"]).dt.strftime("%d/%m/%Y")
    faces = faces.astype(dict.fromkeys(faces.filter(like="eye"), float)).rename(columns=str.title)
    table = faces.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "Gesichter ä.csv").write_bytes(f"Aufnahmen für 2024;;\r\n\r\n{table}".encode("cp1252"))
    lines = ['manifest = "Gesichter ä.csv"', 'eyes = ["marked"]', 'committees = ["single", "nearest"]']
    lines += ['date_order = "day-first"', "[perturbation]", "points = 5", "[statistics]", "resamples = 100"]
    (tmp_path / "Versuch.toml").write_bytes("\r\n".join(lines).encode("utf-16"))
    saved = evaluate(tmp_path / "Versuch.toml", tmp_path / "out", client)
    for key in ("results", "time_lapse", "breakdowns"):
        assert saved.summary[key] == clean.summary[key]


def test_orl_goes_from_its_folders_to_a_report(real_data, tmp_path, client):
    import_set("folders", str(real_data / "orl"), str(tmp_path / "orl.csv"))
    results = evaluate({"manifest": str(tmp_path / "orl.csv")} | QUICK, tmp_path / "out", client)
    failed = np.concatenate([results.arrays[f"{side}_failure"].values.ravel() for side in ("probe", "gallery")])
    assert np.mean(failed > 0) < 0.05
    assert results.table["rank1"].max() > 0.4  # chance is 1 in about 20
    assert Path(results.url, "report.html").stat().st_size > 10_000
