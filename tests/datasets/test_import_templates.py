"""The importers whose sets compare templates: IJB's and bob's."""

import pandas as pd
import pytest

from faceflow import InputError
from faceflow.datasets.importers import bob, import_set
from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.pairs import read_pairs
from faceflow.datasets.templates import with_templates
from faceflow.experiment.templates import Templates

POINTS = "30.5 40 30.5 40 -3 55 35 70 60 70.25"
IJB = {
    "meta/ijbc_face_tid_mid.txt": "9.jpg 7 1\n10.jpg 3 2\n2.jpg 7 1\n4.jpg 12 5\n5.jpg 20 6\n",
    "meta/ijbc_name_5pts_score.txt": "".join(f"{name}.jpg {POINTS} 0.{name}\n" for name in (9, 10, 2, 4, 5)),
    "meta/ijbc_template_pair_label.txt": "7 3 0\n7 12 1\n3 20 0\n20 12 1\n",
}


@pytest.fixture
def imported(tmp_path):
    def imported(name, files):
        for path, text in files.items():
            (tmp_path / "set" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / path).write_text(text)
        done = import_set(name, str(tmp_path / "set"), str(tmp_path / "faces.csv"), force=True)
        return pd.read_csv(tmp_path / "faces.csv", dtype=str), done.settings

    return imported


def test_ijb_keeps_its_order_and_finds_its_subjects_without_images(imported):
    table, settings = imported("ijb", IJB)
    assert table["image"].tolist() == [f"set/loose_crop/{name}.jpg" for name in (9, 10, 2, 4, 5)]
    assert pd.factorize(table["subject"])[0].tolist() == [0, 1, 0, 0, 0]
    assert table.loc[0, "eye1_x":"mouth2_y"].astype(float).tolist() == list(map(float, POINTS.split()))
    first = table.loc[0, ["template_id", "media_id", "score", "pair_list"]].tolist()
    assert first == ["7", "1", "0.9", "set/meta/ijbc_template_pair_label.txt"]
    assert settings[:3] == ["templates.column=template_id", "templates.media=media_id", "templates.weight=score"]
    assert "embeddings" in settings[3]
    members = "meta/ijbc_face_tid_mid.txt"
    assert imported("ijb", {members: "\r\n".join(IJB[members].splitlines()[::-1])})[0].equals(table)


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("face_tid_mid", "6.jpg 7", "row 6: a field is missing"),
        ("face_tid_mid", "6.jpg 7 1 1", "line 6, saw 4"),
        ("face_tid_mid", "6.jpg 7 1", "row 6: ijbc_name_5pts_score.txt lacks this image"),
        ("name_5pts_score", f"6.jpg {POINTS} high", "row 6: .*no number"),
        ("template_pair_label", "7 99 0", "row 5: .*no such template"),
        ("template_pair_label", "7 3 2", "row 5: not a label"),
    ],
)
def test_ijb_names_the_bad_row(imported, name, line, message):
    path = f"meta/ijbc_{name}.txt"
    with pytest.raises(InputError, match=f"{name}.txt.*{message}"):
        imported("ijb", IJB | {path: f"{IJB[path]}{line}\n"})


def test_bob_keeps_its_templates_apart_and_pairs_them(imported, tmp_path, monkeypatch):
    header = "path,subject_id,template_id\n"
    files = {f"{name}.png": "" for name in "abcde"} | {
        "dev/for_enrolling.csv": header + "a,ann,1\nb,ann,1\nc,bo,2\n",
        "dev/for_probing.csv": header + "d,bo,1\ne,ann,2\n",
        "dev/for_matching.csv": "enroll_template_id,probe_template_id\n1,2\n2,2\n",
    }
    table, settings = imported("bob", files)
    assert table["template_id"].tolist() == ["gallery-1", "gallery-1", "gallery-2", "probe-1", "probe-2"]
    assert settings == ["templates.column=template_id"]
    assert (tmp_path / "faces-pairs.csv").read_text().splitlines() == [
        "gallery_image,probe_image,gallery_template,probe_template",
        "set/a.png,set/e.png,gallery-1,probe-2",
        "set/b.png,set/e.png,gallery-1,probe-2",
        "set/c.png,set/e.png,gallery-2,probe-2",
    ]
    monkeypatch.setattr(bob, "MAX_IMAGE_PAIRS", 2)
    imported("bob", {})
    pairs = (tmp_path / "faces-pairs.csv").read_text()
    assert pairs == "gallery_template,probe_template\ngallery-1,probe-2\ngallery-2,probe-2\n"


def test_bobs_list_counts_each_pair_of_templates_once(imported, tmp_path):
    listed = [(one, other) for one in range(6) for other in (one, (one + 1) % 6)]
    header = "path,subject_id,template_id\n"
    files = {f"{person}{shot}.png": "" for person in range(6) for shot in "abc"} | {
        "dev/for_enrolling.csv": header + "".join(f"{at}{shot},{at},g{at}\n" for at in range(6) for shot in "ab"),
        "dev/for_probing.csv": header + "".join(f"{at}c,{at},p{at}\n" for at in range(6)),
        "dev/for_matching.csv": "enroll_template_id,probe_template_id\n" + "".join(f"g{a},p{b}\n" for a, b in listed),
    }
    imported("bob", files)
    manifest, url = read_manifest(tmp_path / "faces.csv"), str(tmp_path / "faces-pairs.csv")
    assert len(read_pairs(url, manifest).same) == 2 * len(listed)
    pooled = with_templates(manifest, Templates(column="template_id"))
    assert pooled.names[read_pairs(url, pooled).images].tolist() == [[f"g{a}", f"p{b}"] for a, b in listed]


def test_missing_cells_pool_nothing_and_a_date_can_be_the_medium(tmp_path):
    (tmp_path / "faces.csv").write_text(
        "image,subject,id,medium,date\nboth.jpg,a,,1,\nboth.jpg,b,,1,\n2.jpg,a,NA,1,\n3.jpg,a,NA,1,\n"
        "4.jpg,Nan,Nan,NA,2024-01-02\n5.jpg,Nan,Nan,NA,2024-01-02\n6.jpg,Nan,Nan,2,\n7.jpg,Nan,Nan,2,\n"
    )
    manifest = read_manifest(tmp_path / "faces.csv")
    for column, media in {"medium": [4, 5, 6, 6], "date": [4, 4, 6, 7]}.items():
        pooled = with_templates(manifest, Templates(column="id", media=column)).templates
        assert (pooled.first.tolist(), pooled.media.tolist()) == ([0, 1, 2, 3, 4, 4, 4, 4], [0, 1, 2, 3, *media])
