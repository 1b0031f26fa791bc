"""Exporting to other tools' files, and reading theirs."""

import csv
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr

from faceflow.datasets.score_files import bob, matrix, read_scores
from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.experiment.storage import Storage
from faceflow.results.all_pairs import AllPairs
from faceflow.studies.scores import dataset as score_dataset
from faceflow.studies.statistics import describe
from tests.studies.made_up_results import export, random_results, results_of, without_matrix

ODD_NAMES = ["007", "7", "NA", "1e3", "=1+1", "<script>&", 'a "b", c', "Zoë 李", "two\nlines", "100%"]
HEADER = ",".join(bob.COLUMNS)
SMALL = f"{HEADER}\np1,a,g1,a,0.9\np1,a,g2,b,0.25\np2,b,g1,a,0.5\np2,b,g2,b,0.4\np3,a,g1,a,nan\np3,a,g2,b,\n"


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def row_of(path, threshold=None, **options):
    dataset = score_dataset.results_of(read_scores(str(path), **options), "pca", Storage(), threshold)
    return describe(dataset, Statistics(threshold=threshold))["results"][0]


def figures(row):
    """Without what only a run on images knows."""
    return {key: value for key, value in row.items() if key not in ("eyes", "failures")}


@pytest.fixture
def odd():
    distance = np.random.default_rng(0).random((10, 10)) - 0.4 * np.eye(10)
    distance[3], distance[:, 5] = np.nan, np.nan
    distance[0, 1], distance[2, 1] = np.inf, 1e-30
    return results_of(distance, ODD_NAMES, ODD_NAMES).assign_coords(probe=[f"{name}.jpg" for name in ODD_NAMES])


def test_csv_keeps_names_and_distances_exactly(odd, tmp_path):
    export(odd, "csv", str(tmp_path / "new" / "out[1].csv"))
    header, *rows = rows_of(tmp_path / "new" / "out[1].csv")
    assert header == ["recognizer", "eyes", "committee", "probe", "gallery", "distance"]
    assert [row[:5] for row in rows[::10]] == [["pca", "marked", "single", f"{n}.jpg", "entry0.jpg"] for n in ODD_NAMES]
    np.testing.assert_array_equal(np.array([row[5] or "nan" for row in rows], np.float32), odd.distance.values.ravel())
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["out[1].csv"]


def test_bee_files_have_the_published_layout(odd, tmp_path):
    export(odd, "bee", str(tmp_path / "out.mtx"))
    start = b"2\nout.target.xml\nout.query.xml\nM%b 10 10 " + struct.pack("<I", 0x12345678) + b"\n"
    assert (tmp_path / "out.mtx").read_bytes() == b"D" + start % b"F" + odd.distance.values.astype("<f4").tobytes()
    assert (tmp_path / "out.mask").read_bytes() == b"S" + start % b"B" + bytes(
        (0x7F + 0x80 * np.eye(10, dtype="u1")).flat
    )
    signatures = ElementTree.parse(tmp_path / "out.query.xml").getroot()
    assert [(one.get("name"), one[0].get("file-name")) for one in signatures] == [(n, f"{n}.jpg") for n in ODD_NAMES]


@pytest.mark.parametrize(("format_name", "file"), [("bob", "out.csv"), ("bee", "out.mtx")])
def test_an_export_read_back_gives_the_same_statistics(odd, tmp_path, format_name, file):
    export(odd, format_name, str(tmp_path / file))
    assert read_scores(str(tmp_path / file)).probes.subjects == ODD_NAMES
    read, expected = row_of(tmp_path / file), describe(odd, Statistics())["results"][0]
    assert read.pop("eer_threshold") == pytest.approx(expected.pop("eer_threshold"))
    for key in ("working", "search"):  # text is read as float64, and the run's distances were float32
        assert read[key].pop("threshold") == pytest.approx(expected[key].pop("threshold"))
    assert figures(read) == figures(expected)


def test_many_rows_go_to_a_folder_and_can_be_chosen(tmp_path):
    dataset = random_results(4, apart=(1, 2, 3, 4), eyes=("marked", "../a b"), committees=("single", "vote"))
    dataset["ran"][0, 0, 1] = False
    exported = export(dataset, "bob", str(tmp_path / "all"))
    names = ["pca-___a_b-single.csv", "pca-___a_b-vote.csv", "pca-marked-single.csv"]
    assert sorted(path.name for path in (tmp_path / "all").iterdir()) == names
    assert "only rank" in exported.notes[0]
    export(dataset, "bob", str(tmp_path / "one.csv"), {"committee": "vote"})
    assert (tmp_path / "one.csv").read_bytes() == (tmp_path / "all" / names[1]).read_bytes()
    with pytest.raises(InputError, match="Did you mean 'single'"):
        export(dataset, "csv", str(tmp_path / "x.csv"), {"committee": "singel"})
    with pytest.raises(InputError, match="need a folder"):
        export(dataset, "bob", str(tmp_path / "one.csv"))
    with pytest.raises(InputError, match="cannot be written"):
        export(dataset, "csv", str(tmp_path / "one.csv" / "x.csv"))


def test_a_large_run_exports_its_candidates(tmp_path):
    dataset = random_results(8)
    assert "3 best candidates" in export(without_matrix(dataset), "csv", str(tmp_path / "out.csv")).notes[0]
    exported = np.array([row[5] for row in rows_of(tmp_path / "out.csv")[1:]], np.float32).reshape(8, 3)
    np.testing.assert_array_equal(exported, np.sort(dataset.distance.values[0, 0, 0])[:, :3])


def test_a_components_run_exports_each_pair_once(tmp_path):
    distance = np.array([[[[0, 1, 2], [1, 0, 3], [2, 3, 0]]]], np.float32)
    dataset = xr.Dataset(
        {"distance": (("recognizer", "case", "image", "other"), distance), "subject": ("image", list("aab"))},
        {"recognizer": ["pca"], "case": ["2"], "image": list("xyz")},
    )
    export(dataset, "csv", "memory://exported/out.csv", layout=AllPairs)
    export(dataset, "csv", str(tmp_path), layout=AllPairs)
    expected = ["recognizer,case,probe,gallery,distance", "pca,2,x,y,1", "pca,2,x,z,2", "pca,2,y,z,3"]
    assert (tmp_path / "distances.csv").read_text().splitlines() == expected
    export(dataset, "bee", "memory://exported/out.mtx", layout=AllPairs)
    row = row_of("memory://exported/out.mtx")
    assert (row["genuine"], row["impostors"], row["eer"], row["failed"], row["rank1"]) == (1, 2, 0, 0, None)


@pytest.mark.parametrize(
    "text",
    [
        SMALL,
        "Scores;;\r\n" + SMALL.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        SMALL + "p1,a,g1,a,.9\n\n",
    ],
    ids=["plain", "spreadsheet", "repeat"],
)
@pytest.mark.parametrize("streamed_from", [0, bob.STREAMED_FROM])
def test_a_small_bob_file(tmp_path, monkeypatch, text, streamed_from):
    monkeypatch.setattr(bob, "STREAMED_FROM", streamed_from)
    (tmp_path / "scores.csv").write_bytes(text.encode("utf-8-sig"))
    row = row_of(tmp_path / "scores.csv")
    assert (row["probes"], row["failed"], row["hits"], row["eer"], row["eer_threshold"]) == (3, 1, 1, 0.5, -0.45)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no scores"),
        (SMALL.replace("score\n", "value\n"), "no column 'score'"),
        (SMALL.replace("0.25", "high"), "row 3: the score is not a number"),
        (SMALL.replace("0.25", '"1,250"'), "row 3: .* thousands"),
        (SMALL.replace("0.9", "0,9"), "row 2.* more cells"),
        (SMALL + "p1,a,g1,a,0.8\n", "row 8: an earlier row gives this pair another score"),
        (SMALL + "p1,b,g3,c,0.8\n", "row 8: a probe_template_id had another subject"),
        (SMALL + "p4,,g1,a,0.8\n", "row 8: .* is empty"),
    ],
)
@pytest.mark.parametrize("streamed_from", [0, bob.STREAMED_FROM])
def test_a_bad_bob_file_is_refused_by_row(tmp_path, monkeypatch, text, message, streamed_from):
    monkeypatch.setattr(bob, "STREAMED_FROM", streamed_from)
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scores(str(tmp_path / "scores.csv"))


def test_an_all_against_all_matrix_from_a_big_endian_machine(tmp_path):
    signature = '<biometric-signature name="{}"><presentation file-name="{}.jpg"/></biometric-signature>'
    sigset = "".join(signature.format(subject, place) for place, subject in enumerate("aabbb"))
    (tmp_path / "all.xml").write_text(f"<biometric-signature-set>{sigset}</biometric-signature-set>")
    similarity = np.array([[9, 5, 1, 6, 0], [5, 9, 2, 3, 0], [1, 2, 9, 7, 0], [6, 3, 7, 9, 0], [0] * 5], ">f4")
    similarity[4] = similarity[:, 4] = np.finfo(np.float32).min
    header = b"S2\nC:\\sets\\all.xml\n.\nMF 5 5 " + struct.pack(">I", 0x12345678) + b"\n"
    (tmp_path / "all.mtx").write_bytes(header + similarity.tobytes())
    row = row_of(tmp_path / "all.mtx")
    assert (row["genuine"], row["impostors"], row["hits"], row["failed"], row["gallery_failed"]) == (4, 8, 3, 1, 1)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("out.mtx", lambda content: content[:-1], "Copy the whole file"),
        ("out.mtx", lambda content: content.replace(b"MF", b"MB"), "not a BEE matrix"),
        ("out.mtx", lambda content: content.replace(b"out.query", b"gone"), "--query"),
        ("out.mask", lambda content: content[:-1] + b"\x7f", "row 4, column 4: the mask and the sigsets disagree"),
        ("out.query.xml", lambda content: content.replace(b'<presentation file-name="probe0.jpg"/>', b""), "lists 3"),
    ],
)
def test_bad_bee_files_are_refused(tmp_path, file, damage, message):
    export(random_results(4), "bee", str(tmp_path / "out.mtx"))
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        row_of(tmp_path / "out.mtx")


def test_a_file_too_large_to_keep_gives_the_same_rates(tmp_path, monkeypatch):
    export(random_results(110, probes_each=2, strangers=10), "bee", str(tmp_path / "out.mtx"))
    whole = row_of(tmp_path / "out.mtx", threshold=-2.0)
    monkeypatch.setattr("faceflow.experiment.storage.MATRIX_PAIRS", 0)
    monkeypatch.setattr(matrix, "BLOCK_CELLS", 5000)
    binned = row_of(tmp_path / "out.mtx", threshold=-2.0)
    assert binned["deployed"]["fmr_interval"] == pytest.approx(whole["deployed"]["fmr_interval"], rel=0.03)
    for points in zip(binned["fnmr_at_fmr"][:2], whole["fnmr_at_fmr"][:2], strict=True):
        estimated, exact = (point.pop("held_out")["false_matches"] for point in points)
        assert estimated == pytest.approx(exact, abs=2)  # bins do not say how many impostors each fold has

    def rates(value):
        if isinstance(value, list):
            return list(map(rates, value))
        return {k: rates(v) for k, v in value.items() if "interval" not in k} if isinstance(value, dict) else value

    assert rates(binned) == rates(whole)
