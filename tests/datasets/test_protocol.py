import pytest

from faceflow import InputError
from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.protocol import assign_roles


@pytest.fixture
def roles(tmp_path):
    def roles(header, rows, **options):
        (tmp_path / "faces.csv").write_text("\n".join([header, *rows]))
        return assign_roles(read_manifest(tmp_path / "faces.csv"), **options).tolist()

    return roles


def people(numbers):
    return [f"{number}-{shot}.jpg,s{number}" for number in numbers for shot in (1, 2)]


def test_half_the_subjects_train_and_new_ones_move_no_old_ones(roles):
    before = roles("image,subject", people(range(400)), trains=True)
    assert set(zip(before[::2], before[1::2], strict=True)) == {("train", "train"), ("gallery", "probe")}
    assert 0.42 < before.count("train") / 800 < 0.58
    assert roles("image,subject", people([*range(400, 500), *range(400)]), trains=True)[200:] == before
    assert roles("image,subject", people(range(400)), trains=True, seed=1) != before


def test_the_first_image_by_date_then_name_is_enrolled(roles):
    rows = ["a.jpg,x,2024-05-01", "c.jpg,x,2023-01-01", "b.jpg,x,2023-01-01", "e.jpg,y,", "d.jpg,y,", "f.jpg,z,"]
    header = "image,subject,date"
    assert roles(header, rows, trains=False) == ["probe", "probe", "gallery", "probe", "gallery", "gallery"]
    assert roles(header, rows, trains=False, probes="latest") == ["probe", "", "gallery", "probe", "gallery", "gallery"]


def test_a_study_without_probes_needs_none(roles):
    assert roles("image,subject", people([1]), trains=False, probes="none") == ["gallery", ""]


def test_overlap_names_every_row_and_has_an_override(roles):
    rows = ["1.jpg,a,train", "2.jpg,b,gallery", "3.jpg,a,gallery", "4.jpg,a,probe", "5.jpg,c,train"]
    with pytest.raises(InputError, match=r"rows 2, 4, 5: .*\('a'\).*allow_overlap"):
        roles("image,subject,role", rows, trains=True)
    given = [row.split(",")[2] for row in rows]
    assert roles("image,subject,role", rows, trains=True, allow_overlap=True) == given
    assert roles("image,subject,role", rows, trains=False) == ["", "gallery", "gallery", "probe", ""]


def test_a_repeated_row_is_refused_but_a_group_photograph_is_not(roles):
    rows = ["both.jpg,a,gallery", "both.jpg,b,gallery", "1.jpg,a,probe", "./1.jpg,a,probe"]
    with pytest.raises(InputError, match=r"rows 4, 5: .*listed again"):
        roles("image,subject,role", rows, trains=False)
    assert roles("image,subject,role", rows, trains=False, allow_duplicates=True).count("probe") == 2


@pytest.mark.parametrize(
    ("header", "rows", "trains", "message"),
    [
        ("image,subject,role", ["1.jpg,a,gallery", "2.jpg,a,probe"], True, "no training images"),
        ("image,subject,role", ["1.jpg,a,probe"], False, "no gallery images"),
        ("image,subject", ["1.jpg,a", "2.jpg,b"], False, "no probes.*two or more images"),
    ],
)
def test_a_missing_role_is_refused(roles, header, rows, trains, message):
    with pytest.raises(InputError, match=message):
        roles(header, rows, trains=trains)
