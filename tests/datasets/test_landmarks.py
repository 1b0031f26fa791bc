import numpy as np
import pytest

from faceflow import InputError
from faceflow.datasets.landmarks import SCHEMES, read_landmarks, scheme_for, write_pts

PTS = "version: 1\nn_points:  3\n{\n11.5 21\n31 41.25\n0 0\n}\n"
ASF = "#\n# points\n2\n\n0 \t4 \t0.25 \t0.5 \t0 \t0 \t1\n0 \t4 \t0.75 \t0.125 \t1 \t0 \t1\n\n# host image\n01-1m.jpg"
POINTS = [[10.5, 20], [30, 40.25], [np.nan, np.nan]]


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_landmarks(str(tmp_path / name), (200, 80))

    return read


@pytest.mark.parametrize(
    "content",
    [
        PTS,
        PTS.replace("\n", "\r\n").encode("utf-16"),
        PTS.replace(".", ",").replace(" ", "\t").strip(),
        PTS.replace("11.5 21", "11.5,21").replace("31 41", "31, 41").replace("0 0", "nan nan"),
        PTS.replace("3\n{", "3 {").upper(),
        write_pts(np.array(POINTS)),
    ],
)
def test_pts_coordinates_start_at_one(read, content):
    np.testing.assert_equal(read("face.PTS", content), POINTS)


def test_asf_holds_fractions_of_the_size(read):
    assert read("face.asf", ASF).tolist() == [[50, 40], [150, 10]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pts", "", "number of points"),
        ("a.pts", PTS[:-7], "states 3 points but holds 2"),
        ("a.pts", PTS[:-3], "row 6: the closing brace"),
        ("a.pts", PTS.replace("41.25", "high"), "row 5: '31 high' is not a point"),
        ("a.asf", ASF[: ASF.index("0.125") + 3], "row 6"),
        ("a.asf", ASF.replace("0.75", "150"), "fractions"),
        ("a.json", "[]", r"is not a \.pts, \.asf or \.tem file"),
    ],
)
def test_a_damaged_file_is_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize("points", SCHEMES)
def test_a_scheme_puts_each_point_in_one_part(points):
    groups = dict(scheme_for(points).groups)
    assert set(groups.pop("chin")) < set(groups["jaw"])
    assert sorted(point for members in groups.values() for point in members) == list(range(points))


def test_another_scheme_is_given_by_its_groups():
    with pytest.raises(InputError, match="no known scheme"):
        scheme_for(4)
    with pytest.raises(InputError, match="from 0 to 3"):
        scheme_for(4, {"eye1": [0], "eye2": [4]})
    five = scheme_for(4, {"eye1": [0, 1], "eye2": [2, 3]}).five_points(np.arange(8.0).reshape(1, 4, 2))
    np.testing.assert_equal(five, [[[1, 2], [5, 6]] + [[np.nan] * 2] * 3])


def test_imm_five_points_make_a_face(real_data):
    shapes = np.array([read_landmarks(str(path), (640, 480)) for path in (real_data / "imm").glob("*-1?.asf")])
    x, y = scheme_for(58).five_points(shapes).T
    assert len(shapes) == 40
    assert ((x[0] < x[2]) & (x[2] < x[1]) & (x[3] < x[2]) & (x[2] < x[4]) & (y[0] < y[2]) & (y[2] < y[3])).all()
