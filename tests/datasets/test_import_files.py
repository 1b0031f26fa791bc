import json
import random
import re
import shlex

import fsspec
import openpyxl
import pandas as pd
import pytest

from faceflow import InputError
from faceflow.datasets.importers import Options, import_set
from faceflow.datasets.importers.doubts import doubt_folders
from faceflow.datasets.importers.finding import list_files
from faceflow.datasets.importers.patterns import NamePattern
from faceflow.datasets.landmarks import read_landmarks, scheme_for


@pytest.fixture
def imported(tmp_path):
    def imported(paths, name="files", people=None, force=False, accept=False, **options):
        for path in paths:
            (tmp_path / "set" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / path).touch()
        if people:
            (tmp_path / "people.csv").write_text(people)
            options["join"] = str(tmp_path / "people.csv")
        places = str(tmp_path / "set"), str(tmp_path / "faces.csv")
        done = import_set(name, *places, Options(**options), force=force, accept=accept)
        return pd.read_csv(tmp_path / "faces.csv", dtype=str, keep_default_na=False), " ".join(done.notes)

    return imported


def test_fields_become_columns_and_the_rest_is_reported(imported):
    paths = ["Gallery/007_2024-01-15.JPG", "Gallery/007_2024-01-15.tem", "probes/a/b/007_2024-03-02.jpg"]
    paths += ["probes/7_2024-03-02.jpg", "probes/group.jpg", "probes/7_2024-03-03.png", "notes.txt"]
    table, notes = imported(paths, pattern="{role}/**/{Subject}_{date}.jpg")
    assert table.drop(columns="image").to_dict("list") == {
        "subject": ["007", "7", "007"],
        "role": ["gallery", "probe", "probe"],
        "landmarks": ["set/Gallery/007_2024-01-15.tem", "", ""],
        "date": ["2024-01-15", "2024-03-02", "2024-03-02"],
    }
    assert "2 of 5: 'probes/7_2024-03-03.png', 'probes/group.jpg'" in notes and "1 (.txt)" in notes


def test_psychomorph_marks_give_the_pupils_and_the_mouth(tmp_path):
    points = [f"{point}.5\t{2 * point}" for point in range(189)]
    joining_lines = ["2", "0", "2", "0 0", "0", "3", "44 45 46"]
    (tmp_path / "a.tem").write_text("\r\n".join(["189", *points, *joining_lines]))
    five = scheme_for(189).five_points(read_landmarks(str(tmp_path / "a.tem"), (500, 500)))
    assert five[[0, 1, 3, 4]].tolist() == [[0.5, 0], [1.5, 2], [87.5, 174], [93.5, 186]]
    (tmp_path / "a.tem").write_text("\n".join(["189", *points[1:], *joining_lines]))
    with pytest.raises(InputError, match="states 189 points but holds 188"):
        read_landmarks(str(tmp_path / "a.tem"), (500, 500))


@pytest.mark.parametrize(
    ("pattern", "names", "subjects"),
    [
        ("{subject}_{n}.jpg", "Ann_1 Ann_Lee_1 Bo_de_Wit_2 Bo_de_Wit_3", "Ann Ann_Lee Bo_de_Wit Bo_de_Wit"),
        ("{subject}_*", "person_01_1 person_01_2 person_02_1", "person_01 person_01 person_02"),
        ("{subject}_*.*", "001_neutral_front 001_smile_left 002_smile_left", "001 001 002"),
        ("{subject}_{mood}.jpg", "mary_jane_sad bo_sad", "mary_jane bo"),
        ("{day}_{subject}_{n}.jpg", "mon_mary_jane_1 mon_bo_1", "mary_jane bo"),
        ("{subject}/{subject}_*.jpg", "a_b/a_b_c_d e/e_f e/g_h", "a_b e"),
        ("{subject:short}_*.jpg", "ann_smile_1 bo_smile_1", "ann bo"),
        ("{subject:long}_*.jpg", "ann_smile_1 bo_smile_1", "ann_smile bo_smile"),
        ("i{subject:3}{light:1}?-*.jpg", "i000qa-fn i001rb-mg", "000 001"),
        ("{subject:d}{side}.jpg", "1l 2r", "1 2"),
        ("[{subject}]+(*).jpg", "[a]+(1) b+1", "a"),
    ],
)
def test_subjects_of_names(pattern, names, subjects):
    found = NamePattern(pattern).match([f"{name}.jpg" for name in names.split()], [])
    assert [cells["subject"] for cells in found.values()] == subjects.split()


def test_names_that_read_as_well_in_two_ways_are_refused():
    with pytest.raises(InputError, match=r"subject 'ann_smile' or as subject 'ann'.*\{subject:short\}"):
        NamePattern("{subject}_*.jpg").match(["ann_smile_1.jpg", "bo_smile_1.jpg"], [])


def test_a_pattern_fits_what_its_regular_expression_fits():
    pieces = {"a": "a", "_": "_", "/": "/", "?": "[^/]", "_*_": "_[^/]*_", "a**a": "a.*a", "/**/": "/(.*/)?"}
    choose, fits = random.Random(0), 0
    for _ in range(150):
        before, after = (choose.choices(list(pieces), k=choose.randrange(3)) for _ in range(2))
        pattern = NamePattern("".join(["a", *before, "{subject:long}", *after, "a.jpg"]))
        expression = "".join(["a", *map(pieces.get, before), "[^/]+", *map(pieces.get, after), r"a\.jpg"])
        for _ in range(20):
            path = "a" + "".join(choose.choices("aa_/", k=choose.randrange(1, 8))) + "a.jpg"
            try:
                fitted = bool(pattern.match([path], []))
            except InputError:
                fitted = True  # in several ways
            assert fitted == bool(re.fullmatch(expression, path)), (pattern.pattern, path)
            fits += fitted
    assert fits > 200


def test_many_wildcards_do_not_backtrack():
    assert NamePattern("*a" * 25 + "{subject}b.jpg").match(["a" * 200 + ".jpg"], []) == {}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (None, "needs a pattern"),
        ("{name}_*.jpg", r"has no \{subject\}"),
        ("{subject_*.jpg", "brace"),
        ("{subject:x}.jpg", "After the colon"),
        ("{subject}_{image}.jpg", "means something else"),
        ("{subject}_*.jpg", r"No image .* as in 'day/a_1.jpg'"),
        ("{role}/{subject}_*.jpg", "not 'day'"),
        ("{subject}/*", "2 images of 1 subject"),
    ],
)
def test_bad_patterns(imported, pattern, message):
    with pytest.raises(InputError, match=message):
        imported(["day/a_1.jpg", "day/b_1.jpg"], pattern=pattern)


def test_a_table_of_people_adds_columns(imported):
    people = "Our people\nSubject;Age;Role\n1;31;student\n02;NA;staff\n2;40;staff\nann lee;25;staff\n9;60;staff\n"
    names = ["001-a.jpg", "001-b.jpg", "002-a.jpg", "02-a.jpg", "Ann_Lee-a.jpg"]
    table, notes = imported(names, people=people, pattern="{subject}-*.jpg")
    assert table["subject"].tolist() == ["001", "001", "002", "02", "Ann_Lee"]
    assert table["age"].tolist() == ["31", "31", "", "NA", "25"]
    assert "people_role" in table and "no row for 1 of 4 values of subject: '002'" in notes


def test_a_workbook_with_another_heading(imported, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Face ID", "sex"], [1, "f"], [2.0, "m"]):
        book.active.append(row)
    book.save(tmp_path / "people.xlsx")
    options = {"pattern": "{subject}.jpg", "join": str(tmp_path / "people.xlsx")}
    with pytest.raises(InputError, match=r"it has 'face_id', 'sex'.*--key"):
        imported(["001.jpg", "002.jpg"], **options)
    assert imported([], key="Face ID", **options)[0]["sex"].tolist() == ["f", "m"]


def test_joins_by_other_fields(imported):
    table, _ = imported(["a_1.jpg", "a_2.jpg", "b_1.jpg"], people="n,subject\n1,x\n2,y\n", pattern="*_{n}.jpg")
    assert table["subject"].tolist() == ["x", "y", "x"]
    people = "subject,n,date\na,1,2020\na,2,2021\nb,1,2022\n"
    assert imported([], people=people, pattern="{subject}_{n}", force=True)[0]["date"].tolist() == [
        "2020",
        "2021",
        "2022",
    ]
    for text, message in ((people, "rows 2, 3: one subject has several rows"), ("subject,n\nz,1", "has no subject of")):
        with pytest.raises(InputError, match=message):
            imported([], people=text, pattern="{subject}_*")


def test_folders_that_are_sittings_are_questioned(imported, tmp_path):
    paths = [f"{sitting}/{person}_{sitting[0]}.jpg" for sitting in ("neutral", "smiling") for person in range(209, 233)]
    with pytest.raises(InputError, match=r"(?s)48 images of 2 subjects.*gives 24 subjects.*--accept") as refusal:
        imported(paths, "folders")
    assert not (tmp_path / "faces.csv").exists()
    *_, source, _, pattern, _, out = shlex.split(str(refusal.value).splitlines()[1])
    assert (source, pattern, out) == (str(tmp_path / "set"), "{sitting}/{subject}_*.jpg", str(tmp_path / "faces.csv"))
    assert imported([], pattern=pattern)[0]["subject"].nunique() == 24
    with pytest.raises(InputError, match="--accept"):  # overwriting is no answer to the question
        imported([], "folders", force=True)
    assert imported([], "folders", force=True, accept=True)[0]["subject"].nunique() == 2
    assert len(imported(["neutral/300_n.jpg"], "folders", force=True)[0]) == 49  # it is asked once


@pytest.mark.parametrize(
    ("form", "folders", "each", "advice"),
    [
        ("{f}/x{f}y{n}.jpg", 2, 102, "204 images of 2 subjects"),
        ("set{f}/{n:03}_0{f}.jpg", 10, 102, "gives 102 subjects"),
        ("session{f}/{n}.png", 6, 30, '"{sitting}/{subject}.png"'),
        ("v{f}/p{n}/1.jpg", 2, 30, '"{sitting}/{subject}/**"'),
        ("s{f}/{n}.pgm", 40, 10, None),
        ("p{f}/frame_{n:04}.jpg", 10, 100, None),
        ("p{f}/{n:04}_p{f}.jpg", 10, 100, None),
        ("Ann_{f}/Ann_{f}_{n:04}.jpg", 10, 100, None),
    ],
)
def test_which_layouts_are_doubted(form, folders, each, advice):
    doubt = doubt_folders("set", [form.format(f=f, n=n) for f in range(folders) for n in range(each)], False)
    assert advice in doubt if advice else doubt == ""


def test_one_crowded_folder_among_singletons_is_plausible():
    paths = [f"Bush/Bush_{n:04}.jpg" for n in range(530)] + [f"P{n}/P{n}_0001.jpg" for n in range(40)]
    assert doubt_folders("lfw", paths, False) == ""


@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_stores_and_unpacked_images_are_no_subjects(tmp_path, protocol):
    faces = ["a/1.jpg", "b/runs/1.jpg", "format.json"]
    others = ["results/format.json", "results/runs/1/plot.png", "results/export/1.png", "runs/1/plot.png"]
    others += ["lfw-images/.faceflow-import", "lfw-images/00000.jpg"]
    files = {f"{tmp_path.as_posix()}/{path}": json.dumps({"format": 1}).encode() for path in faces + others}
    fsspec.filesystem(protocol, **{"auto_mkdir": True} if protocol == "file" else {}).pipe(files)
    assert list_files(str(tmp_path) if protocol == "file" else f"memory://{tmp_path.as_posix()}") == faces
