"""The field's lists: labels, templates, CALFW, CPLFW, RFW and BFW, and the folds of a list that gives none."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from faceflow import InputError
from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.pair_files import columns
from faceflow.datasets.pairs import own_pair_list, read_pairs, training_rows

PEOPLE = 24
ROWS = [
    f"{'AB'[person % 2]}/p{person}/p{person}_{shot}.jpg,p{person}" for person in range(PEOPLE) for shot in (1, 2, 3)
]
TEMPLATES = np.array([f"{100 + row // 3}{int(row % 3 > 0)}" for row in range(len(ROWS))], object)  # shots 2 and 3 pool


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "faces.csv").write_text("\n".join(["image,subject", *ROWS]))
    return read_manifest(tmp_path / "faces.csv")


@pytest.fixture
def pooled(manifest):
    _, first, codes = np.unique(TEMPLATES, return_index=True, return_inverse=True)
    return replace(manifest, templates=SimpleNamespace(names=TEMPLATES, first=first[codes]))


@pytest.fixture
def read(tmp_path, manifest):
    def read(content, manifest=manifest):
        (tmp_path / "list.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_pairs(str(tmp_path / "list.txt"), manifest)

    return read


@pytest.fixture(params=["short", "long"])
def either_reader(request, monkeypatch):
    if request.param == "long":
        for name, size in {"HEAD_BYTES": 100, "_CHUNK_BYTES": 4000, "_CHUNK_ROWS": 150}.items():
            monkeypatch.setattr(columns, name, size)


MEETINGS = [(one, other) for one in range(20) for other in range(20)]
TRIPLES = "".join(f"{100 + one}0 {100 + other}1 {int(one == other)}\n" for one, other in MEETINGS)
TABLE = "gallery_template,probe_template,same\n" + TRIPLES.replace(" ", ",")


@pytest.mark.parametrize(
    "content",
    [
        TRIPLES,
        TRIPLES.replace(" ", "\t").replace("\n", "\r\n").strip(),
        ("\n" + TRIPLES.replace(" ", "  ") + "\n").encode("utf-8-sig"),
        TRIPLES.encode("utf-16"),
        TABLE,
        TABLE.replace(",", "; ").replace("; 1\n", ";TRUE\n").replace("\n1050", "\n;;\n1050").encode("utf-8-sig"),
        TABLE.replace("\n1050,1001", '\ngallery_template,probe_template,same\n"1050",1001'),
    ],
    ids=range(7),
)
def test_templates_resolve_to_their_first_rows(read, pooled, either_reader, content):
    pairs = read(content, pooled)
    assert pairs.images.tolist() == [[3 * one, 3 * other + 1] for one, other in MEETINGS]
    assert pairs.same.tolist() == [one == other for one, other in MEETINGS]
    assert (pairs.images.dtype, pairs.fold.dtype, pairs.notes) == (np.int32, np.int8, ())


def test_templates_listed_with_their_images_meet_once(read, pooled):
    rows = [f"{row},{shot}.jpg" for row in TABLE.splitlines()[1:] for shot in (1, 2)]
    pairs = read("\n".join(["gallery_template,probe_template,same,gallery_image", *rows]), pooled)
    assert pairs.images.tolist() == [[3 * one, 3 * other + 1] for one, other in MEETINGS]


def test_every_row_of_a_listed_template_is_kept_from_training(read, pooled):
    roles = np.where(np.isin(np.arange(len(ROWS)), [2, 70]), "train", "probe")
    with pytest.raises(InputError, match="training and in the test"):
        training_rows(replace(pooled, table=pooled.table.assign(role=roles)), read(TRIPLES, pooled))
    assert np.flatnonzero(training_rows(pooled, read(TRIPLES, pooled))).tolist() == [*range(60, 72)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TRIPLES.replace("1000 1021", "1000 01021"), r"row 3: .*no such template \('01021'\)"),
        (TRIPLES.replace("0 1", "0 9"), r"rows 1, 2, .* 20: .*no such template, in 400 rows in all"),
        (TRIPLES.replace("1000 1021 0", "1000 1021 2"), r"row 3: not a label \('2'\)"),
        (TRIPLES.replace("1000 1021 0", "1000 1021 0 5"), "line 3, saw 4"),
        (TRIPLES.replace("1000 1021 0", "1000 1021"), "row 3: not a label"),
        (TRIPLES.replace(" 1\n", " 0\n"), "0 pairs of one person"),
        (TABLE.replace(",1\n", ",x\n").replace(",0\n", ",1\n").replace("x", "0"), "most labels .* contradict"),
        (TABLE.replace("template", "image"), "does not pair templates"),
        (TABLE.replace("same", "fold").replace("1021,0", "1021,n/a", 1), r"row 4: not a fold \('n/a'\)"),
        ("", "is empty"),
    ],
    ids=range(10),
)
def test_a_bad_list_of_templates_is_refused(read, pooled, either_reader, content, message):
    with pytest.raises(InputError, match=message):
        read(content, pooled)


@pytest.mark.parametrize("content", [TRIPLES, TABLE], ids=["ijb", "table"])
def test_a_list_of_templates_asks_for_the_templates_table(read, content):
    with pytest.raises(InputError, match=r"\[templates\] column ="):
        read(content)


def test_lfw_rows_that_end_in_1_are_not_taken_for_labels(read):
    pairs = read("p1 2 1\n" * 120 + "p1 2 p2 1\n" * 10)
    assert (pairs.labelled, pairs.images[0].tolist()) == (False, [4, 3])


def test_a_list_beyond_the_limit_is_refused_unparsed(read, pooled, monkeypatch):
    for name, value in {"HEAD_BYTES": 100, "MAX_PAIRS": 399, "_read_long": None}.items():
        monkeypatch.setattr(columns, name, value)
    for content in (TRIPLES, TABLE):
        with pytest.raises(InputError, match="more than 399 pairs"):
            read(content, pooled)


@pytest.mark.parametrize("named", [True, False])
def test_no_person_is_genuine_in_two_folds(read, manifest, named):
    meetings = [(one, other, shot) for shot in (2, 3) for one, other in MEETINGS]
    rows = [f"p{one}_1.jpg,p{other}_{shot}.jpg,{int(one == other)}" for one, other, shot in meetings]
    faces = manifest if named else replace(manifest, table=manifest.table.assign(subject=manifest.table["image"]))
    pairs = read("\n".join(["gallery_image,probe_image,same", *rows]), faces)
    folds = pd.DataFrame({"fold": pairs.fold, "same": pairs.same, "probe": pairs.images[:, 1] // 3})
    assert (folds.groupby("probe")["fold"].nunique() == 1).all()
    assert folds.groupby("fold")["same"].agg(["sum", "size"]).to_numpy().tolist() == [[4, 80]] * 10
    assert not pairs.notes


def test_labels_override_subjects_and_a_contradiction_is_noted(read):
    rows = ["p0_1.jpg,p0_1.jpg,1,10", "p0_1.jpg,p1_1.jpg,1,9", "p2_1.jpg,p2_2.jpg,1,9", "p0_1.jpg,p3_1.jpg,0,10"]
    pairs = read("\n".join(["gallery_image,probe_image,same,fold", *rows]))
    assert (pairs.same.tolist(), pairs.fold.tolist()) == ([True, True, True, False], [1, 0, 0, 1])
    (note,) = pairs.notes
    assert "1 of 4 pairs" in note
    assert "row 3" in note


def two_lines(numbers):
    same = [f"p{person}_1.jpg {number}\np{person}_2.jpg {number}\n" for person, number in enumerate(numbers)]
    return "".join(same + [f"p{person}_1.jpg 0\np{person + 1}_2.jpg 0\n" for person in range(20)])


def test_calfw_gives_the_folds_and_cplfw_is_cut_by_kind(read):
    in_order = [fold for fold in range(10) for _ in range(2)]
    calfw, cplfw = read(two_lines([*range(1, 11)] * 2)), read(two_lines([1] * 20).replace(" ", "\t"))
    assert calfw.fold.tolist() == [*range(10)] * 2 + in_order
    assert cplfw.fold.tolist() == in_order * 2
    for pairs in (calfw, cplfw):
        assert pairs.same.tolist() == [True] * 20 + [False] * 20
        assert pairs.images[[1, 21]].tolist() == [[3, 4], [3, 7]]


def test_a_lost_line_is_refused(read):
    with pytest.raises(InputError, match="row 40: the pair's two lines have different numbers"):
        read(two_lines([1] * 20).replace("p3_2.jpg 1\n", ""))


def test_a_name_that_ends_several_images_needs_its_folder(read, manifest):
    numbered = manifest.table["url"].str.replace(r"p\d+_", "", regex=True)
    faces = replace(manifest, table=manifest.table.assign(url=numbered))
    listed = "gallery_image,probe_image\n" + "p0/1.jpg,p0\\2.jpg\np0/1.jpg,B/p1/2.jpg\n" * 2
    assert read(listed, faces).images.tolist() == [[0, 1], [0, 4]] * 2
    with pytest.raises(InputError, match=r"rows 2, 3, 4, 5: several images .*'1.jpg'"):
        read(listed.replace("p0/", ""), faces)


def test_bfw_gives_labels_folds_and_groups(read, manifest, either_reader):
    rows = [
        f"{fold},A/p0/p0_1.jpg,{'AB'[other]}/p{other}/p{other}_2.jpg,{1 - other},0,{other},asian_males,{att},M,{sex}"
        for fold in (10, 2, 1)
        for other, att, sex in ((0, "asian_males", "M"), (1, "black_females", "F"))
    ]
    pairs = read("\n".join(["Folds,p1,p2,label,id1,id2,att1,att2,g1,g2", *rows]))
    assert (pairs.fold.tolist(), pairs.same.tolist()) == ([2, 2, 1, 1, 0, 0], [True, False] * 3)
    groups = pairs.grouped(manifest).groups
    assert groups["subgroup"][:5].tolist() == ["asian_males", "asian_males", "", "", "black_females"]
    assert groups["gender"][:5].tolist() == ["M", "M", "", "", "F"]


@pytest.mark.parametrize("given", ["txts", "txts/*/*_pairs.txt"])
def test_rfw_s_lists_are_read_together_as_groups(tmp_path, given):
    """The same name stands in both groups, as a few do in RFW."""
    rows = [
        f"{race}/m.{who}/m.{who}_000{shot}.jpg,m.{who}"
        for race in ("African", "Asian")
        for who in "ab"
        for shot in "12"
    ]
    (tmp_path / "faces.csv").write_text("\n".join(["image,subject", *rows]))
    for race in ("African", "Asian"):
        (folder := tmp_path / "txts" / race).mkdir(parents=True)
        (folder / f"{race}_pairs.txt").write_text("m.a\t1\t2\nm.a\t1\tm.b\t2\n" * 10)
        (folder / f"{race}_people.txt").write_text("m.a\t2\n")
    manifest = read_manifest(tmp_path / "faces.csv")
    pairs = read_pairs(str(tmp_path / given), manifest)
    assert pairs.images.tolist() == [[0, 1], [0, 3]] * 10 + [[4, 5], [4, 7]] * 10
    assert pairs.fold.tolist() == [fold for fold in range(10) for _ in range(2)] * 2
    assert pairs.grouped(manifest).groups["list"].tolist() == [
        *["African"] * 2,
        "",
        "African",
        "Asian",
        "Asian",
        "",
        "Asian",
    ]


def test_a_manifest_names_one_list(tmp_path, either_reader):
    path = tmp_path / "faces.csv"
    path.write_text("\n".join(["image,subject,pair_list", *ROWS[:-2], f"{ROWS[-2]},a.txt", f"{ROWS[-1]},b.txt"]))
    assert own_pair_list(str(path)) == str(tmp_path / "a.txt")
    with pytest.raises(InputError, match="several lists"):
        read_pairs(str(tmp_path / "a.txt"), read_manifest(path))
