import subprocess
import sys
from datetime import datetime
from pathlib import Path

import fsspec
import numpy as np
import pytest

from faceflow import InputError
from faceflow.datasets.importers import Options, import_set
from faceflow.datasets.landmarks import read_landmarks
from faceflow.datasets.manifest import read_manifest


@pytest.fixture
def source(tmp_path):
    return tmp_path / "set"


@pytest.fixture
def imported(tmp_path, source):
    """Lay out files (names alone, or names with content), import them, and read the manifest back."""

    def imported(name, images=(), texts=None, at="", force=False, **options):
        for path, content in {**dict.fromkeys(images, ""), **(texts or {})}.items():
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).write_bytes(content.encode() if isinstance(content, str) else content)
        before = sorted(source.rglob("*"))
        import_set(name, str(source / at), str(tmp_path / "out" / "faces.csv"), Options(**options), force=force)
        assert sorted(source.rglob("*")) == before
        return read_manifest(tmp_path / "out" / "faces.csv")

    return imported


def rows(manifest):
    table = manifest.table
    assert all(Path(url).is_file() for url in table["url"])
    return [(row.image.removeprefix("../set/"), row.subject, row.role) for row in table.itertuples()]


def test_folders_skips_clutter_and_keeps_names(imported):
    clutter = ["007/.DS_Store", "007/._1.PGM", "007/Thumbs.db", "007/1_thumb.jpg", "007/thumbnails/1.jpg", "README"]
    clutter += [".git/a.png", "__MACOSX/007/1.jpg", "cover.jpg"]
    manifest = imported("folders", ["=1+1/é [1].jpg", "007/1.PGM", "007/1.pts", "7/day 2/1.png", *clutter])
    assert rows(manifest) == [("007/1.PGM", "007", ""), ("7/day 2/1.png", "7", ""), ("=1+1/é [1].jpg", "=1+1", "")]
    assert [Path(url).name for url in manifest.table["landmarks"]] == ["1.pts", "", ""]
    assert manifest.groups["folder"].tolist() == ["", "day 2", ""]


def test_folders_named_after_roles(imported):
    manifest = imported("folders", ["Gallery/a/1.jpg", "probes/a/2.jpg", "train/b/1.jpg"])
    assert [row[1:] for row in rows(manifest)] == [("a", "gallery"), ("a", "probe"), ("b", "train")]


@pytest.mark.parametrize(
    ("images", "message"),
    [(["lfw/a/1.jpg", "lfw/b/1.jpg"], "only the subject 'lfw'"), (["train/a/1.jpg", "test/b/1.jpg"], "no subjects")],
)
def test_folders_at_the_wrong_level_are_refused(imported, images, message):
    with pytest.raises(InputError, match=message):
        imported("folders", images)


def test_folders_in_a_store():
    fsspec.filesystem("memory").pipe({f"/lab/set/{path}": b"" for path in ("a/1.jpg", "b/1.jpg", "b/.hidden.jpg")})
    import_set("folders", "memory://lab/set/", "memory://lab/faces.csv")
    assert read_manifest("memory://lab/faces.csv").table["image"].tolist() == ["set/a/1.jpg", "set/b/1.jpg"]


def test_a_changed_manifest_is_replaced_only_by_force(imported):
    first = imported("folders", ["a/1.jpg", "b/1.jpg"])
    assert imported("folders").digest == first.digest
    with pytest.raises(InputError, match=r"faces\.csv exists.*--force"):
        imported("folders", ["c/1.jpg"])
    assert read_manifest(first.url).digest == first.digest
    assert len(imported("folders", force=True).table) == 3


def muct(cameras):
    """Subject 000 is a test subject and 001 trains. Point n lies at (n + 1, 2n), but point 0 is missing."""
    names = [f"i{subject}{light}{camera}-fn" for subject in ("000", "001") for light in "qrs" for camera in "ade"]
    header = "name,tag," + ",".join(f"x{point:02},y{point:02}" for point in range(76))
    points = "0,0," + ",".join(f"{point + 1},{2 * point}" for point in range(1, 76))
    lines = [f"{name},0000,{points}" for name in [*names[:-1], "i001se-f2", "ir000qa-fn"]]
    images = [f"jpg/{name}.jpg" for name in names if name[5] in cameras]
    return images, {"muct-landmarks/muct76-opencv.csv": "\n".join([header, *lines])}


def test_muct_takes_the_images_held_and_writes_their_landmarks(imported):
    manifest = imported("muct", *muct("ae"))
    assert len(rows(manifest)) == 12
    assert manifest.sources["marked"][0].tolist() == [[32, 62], [37, 72]]
    points = read_landmarks(manifest.table["landmarks"][0], (480, 640))
    np.testing.assert_equal(points[[0, 75]], [[np.nan, np.nan], [76, 150]])


@pytest.mark.parametrize(
    ("options", "train", "probes"),
    [
        ({"split": "reference"}, 6, ["sa"]),
        ({"split": "reference", "probe_camera": "d"}, 6, ["sd"]),
        ({"split": "subjects", "cameras": "a"}, 3, ["ra", "sa"]),
    ],
)
def test_muct_splits(imported, options, train, probes):
    found = [(image[8:10], role) for image, _, role in rows(imported("muct", *muct("ad"), **options))]
    assert found[:-train] == [("qa", "gallery"), *((shot, "probe") for shot in probes)]
    assert {role for _, role in found[-train:]} == {"train"}


def test_muct_split_never_shrinks_silently(imported):
    with pytest.raises(InputError, match=r"lacks 3 images.*camera d"):
        imported("muct", *muct("a"), split="reference")


def test_muct_reference_split_is_the_documented_one(real_data, tmp_path):
    import_set("muct", str(real_data / "muct"), str(tmp_path / "muct.csv"), Options(split="reference"))
    ours, reference = read_manifest(tmp_path / "muct.csv"), read_manifest(real_data / "muct" / "marked.csv")
    assert ours.table[["url", "subject", "role"]].equals(reference.table[["url", "subject", "role"]])
    assert ours.groups.equals(reference.groups)
    np.testing.assert_equal(ours.sources, reference.sources)


def test_imm(imported):
    manifest = imported("imm", ["data/08-1f.jpg", "data/08-1f.asf", "data/08-5f.jpg", "data/08-5f.asf", "report.png"])
    assert rows(manifest) == [("data/08-1f.jpg", "08", ""), ("data/08-5f.jpg", "08", "")]
    assert manifest.groups.to_dict("list") == {"sex": ["f", "f"], "shot": ["neutral", "side light"]}
    with pytest.raises(InputError, match=r"no \.asf file for 09-1m\.jpg"):
        imported("imm", ["09-1m.jpg"])


CSU_IMAGES = [f"pgm/{name}.pgm" for name in ("ann1", "ann2", "bo1", "cy1")]
CSU = {
    "coords.txt": "ann1 70 41 30 40 50 60\r\nann2 31.5 40 71 41\r\n\r\nbo1\t32\t40\t72\t41\r\ncy1 33 40 73 41",
    "all.srt": "ann2.sfi ann1.sfi\r\nbo1.sfi\r\ncy1.sfi",
}


def test_csu_with_subjects_alone(imported):
    manifest = imported("csu", CSU_IMAGES, CSU, at="coords.txt")
    assert [row[1:] for row in rows(manifest)] == [("ann1", ""), ("ann1", ""), ("bo1", ""), ("cy1", "")]
    assert manifest.sources["marked"][:2].tolist() == [[[30, 40], [70, 41]], [[31.5, 40], [71, 41]]]


def test_csu_lists_give_the_roles(imported):
    lists = {"train.srt": "cy1.sfi", "gallery.srt": "ann1.sfi\nbo1.sfi\n", "probes.srt": "ann2.sfi\n"}
    with pytest.raises(InputError, match="no list joins a probe"):
        imported("csu", CSU_IMAGES, {"coords.txt": CSU["coords.txt"], **lists})
    expected = [("cy1", "train"), ("ann1", "gallery"), ("bo1", "gallery"), ("ann1", "probe")]
    assert [row[1:] for row in rows(imported("csu", texts=CSU))] == expected


def test_csu_feret_names_hold_subject_and_date(imported):
    manifest = imported("csu", ["00012fa010_930831.pgm"], {"coords.3368": "00012fa010_930831 100 170 160 171\n"})
    assert manifest.table[["subject", "date"]].to_numpy().tolist() == [["00012", datetime(1993, 8, 31)]]


@pytest.mark.parametrize(
    ("line", "message"),
    [("bo1 1 2 3", "too few fields"), ("bo1 1 2 3 4", "already has other eyes"), ("di1 1 2 3 4", "no list says whose")],
)
def test_csu_names_the_bad_row(imported, line, message):
    with pytest.raises(InputError, match=f"coords.txt, row 6: .*{message}"):
        imported("csu", CSU_IMAGES, CSU | {"coords.txt": f"{CSU['coords.txt']}\n{line}"})


def test_bob_swaps_the_eyes_and_finds_the_suffix(imported):
    header = "PATH,SUBJECT_ID,TEMPLATE_ID,LEYE_X,LEYE_Y,REYE_X,REYE_Y,ROLE\n"
    lists = {
        "p/train/for_background_model.csv": header + "s2/1,002,3,,,,,actor\n",
        "p/eval/for_enrolling.csv": header + "s1/1,001,1,70,41,30,40,actor\n",
        "p/eval/for_probing.csv": header + "s1\\2.png,001,2,71,41,31,40,extra\n",
    }
    images = ["raw/s1/1.png", "raw/s1/2.png", "raw/s1/2.jpg", "raw/s2/1.png"]
    with pytest.raises(InputError, match=r"row 2: no image has this name.*--images"):
        imported("bob", images, lists, at="p", group="eval")
    manifest = imported("bob", group="eval")
    expected = [("raw/s2/1.png", "002", "train"), ("raw/s1/1.png", "001", "gallery"), ("raw/s1/2.png", "001", "probe")]
    assert rows(manifest) == expected
    assert manifest.sources["marked"][1].tolist() == [[30, 40], [70, 41]]
    assert manifest.groups["bob_role"].tolist() == ["actor", "actor", "extra"]
    for rest, message in (("", "no rows"), ("s1/1,001,2,71,,31,40,extra", "row 2: only some of the four")):
        with pytest.raises(InputError, match=f"for_probing.csv.*{message}"):
            imported("bob", texts={"p/eval/for_probing.csv": header + rest}, group="eval")


def sigset(*signatures):
    body = "".join(
        f'<biometric-signature name="{name}">\n<presentation {attributes}/></biometric-signature>\n'
        for name, attributes in signatures
    )
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<biometric-signature-set xmlns="urn:sigset">\n'
    return f"{head}{body}</biometric-signature-set>"


def test_bee_target_and_query(imported, source):
    target = sigset(("&lt;é&gt;", 'file-name="a.jpg" Pose="front" First_Eye="(30,40)" Second_Eye="(70.5,41)"'))
    query = sigset(("&lt;é&gt;", 'file-name="D:\\lab\\img\\b.jpg"'))
    texts = {"t.xml": target.encode("utf-16"), "q.xml": query}
    manifest = imported("bee", ["img/a.jpg", "img/b.jpg"], texts, at="t.xml", probe=str(source / "q.xml"))
    assert rows(manifest) == [("img/a.jpg", "<é>", "gallery"), ("img/b.jpg", "<é>", "probe")]
    assert manifest.groups.to_dict("list") == {"pose": ["front", ""]}
    assert manifest.sources["marked"][0].tolist() == [[30, 40], [70.5, 41]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sigset(("a", 'file-name="a.jpg"'))[:-9], "row 5: .*Mend the XML"),
        (sigset(("", 'file-name="a.jpg"')), "row 4: the signature has no name"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "entities"),
        ("<html/>", "no presentation"),
    ],
)
def test_bee_refusals(imported, content, message):
    with pytest.raises(InputError, match=message):
        imported("bee", ["a.jpg"], {"set.xml": content})


def test_the_command(source, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "faceflow", "import", *arguments, "-o", "faces.csv"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    for path in ("a/1.jpg", "b/1.jpg", "b/2.heic"):
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).touch()
    refused = run("folder", "set")
    assert (refused.returncode, refused.stderr) == (2, "Error: Unknown format 'folder'. Did you mean 'folders'?\n")
    done = run("folders", "set")
    assert "1 (.heic)" in done.stdout and "2 images of 2 subjects" in done.stdout
    assert (tmp_path / "faces.csv").read_text() == "image,subject\nset/a/1.jpg,a\nset/b/1.jpg,b\n"
