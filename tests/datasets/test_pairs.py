import pytest

from faceflow import InputError
from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.pairs import read_pairs, training_rows

IMAGES = [f"{name}/{name}_{number:04}.jpg,{name}" for name in ("Zoë_A", "007", "Cy_2", "Di") for number in (1, 2, 10)]
PAIRS = "2\t1\nZoë_A\t1\t10\nZoë_A\t2\t007\t1\n007\t1\t2\nCy_2\t2\t007\t10\n"


@pytest.fixture
def read(tmp_path):
    def read(content, header="image,subject", images=IMAGES):
        (tmp_path / "faces.csv").write_bytes("\n".join([header, *images]).encode())
        (tmp_path / "pairs.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        manifest = read_manifest(tmp_path / "faces.csv")
        return manifest, read_pairs(str(tmp_path / "pairs.txt"), manifest)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PAIRS,
        PAIRS.replace("\n", "\t\t\r\n").encode("utf-16"),
        PAIRS.replace("\t", "  ").strip().encode("cp1252"),
        PAIRS.replace("\t", ";").replace("\n", ";\n;;;\n").encode("utf-8-sig"),
        PAIRS.replace("\t", ",").replace("Zoë_A", '"Zoe\u0308_A"'),
        "# view 2\n" + PAIRS.replace("\t1\t", " 1\t"),
    ],
)
def test_every_way_of_saving_gives_the_same_pairs(read, content):
    _, pairs = read(content)
    assert pairs.images.tolist() == [[0, 2], [1, 3], [3, 4], [7, 5]]
    assert pairs.same.tolist() == [True, False, True, False]
    assert pairs.fold.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("header", ["20\n", "", "name,imagenum1,imagenum2,\n"])
def test_a_list_without_folds_is_cut_into_ten(read, header):
    _, pairs = read(header + "Di 1 2\n" * 20 + "Di 1 007 2\n" * 20)
    assert pairs.fold.tolist() == [fold for fold in range(10) for _ in range(2)] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PAIRS.replace("\t10", "\t3"), r"rows 2, 5: .*no image .*\('Zoë_A 3', '007 3'\)"),
        (PAIRS.replace("007\t1\t2", "007\t1\t1"), "row 4: an image is paired with itself"),
        (PAIRS.replace("007\t1\t2", "007\t1"), "row 4: not a pair"),
        (PAIRS[: PAIRS.index("Cy_2")], "promises 2 pairs of each kind, but it holds 2 .* and 1"),
        ("2 1\nDi 1 2\nDi 2 10\nDi 1 007 1\nDi 2 007 1", "rows 2 to 3: fold 1"),
        ("", "at least 10 of each kind"),
    ],
)
def test_a_bad_list_is_refused(read, content, message):
    with pytest.raises(InputError, match=f"pairs.txt.*{message}"):
        read(content)


def test_subjects_in_no_pair_train(read):
    assert training_rows(*read(PAIRS)).tolist() == [False] * 9 + [True] * 3
    with pytest.raises(InputError, match="no training images"):
        training_rows(*read(PAIRS, images=IMAGES[:9]))


def test_a_training_subject_in_a_pair_is_refused(read):
    images = [f"{image},{'train' if index in (6, 9) else 'probe'}" for index, image in enumerate(IMAGES)]
    with pytest.raises(InputError, match=r"rows 8, 9: .*'Cy_2'"):
        training_rows(*read(PAIRS, "image,subject,role", images))
    assert training_rows(*read(PAIRS, "image,subject,role", images), allow_overlap=True).sum() == 2
