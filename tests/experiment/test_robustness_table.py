"""The `[robustness]` table, the captures that it asks for, and a lab's own disturbance."""

import pickle
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from faceflow.engine.fingerprints import fingerprint
from faceflow.errors import InputError
from faceflow.experiment.axes import AXES, READY
from faceflow.experiment.file import load_experiment
from faceflow.experiment.overrides import parse_overrides
from faceflow.experiment.settings import Experiment
from faceflow.faces.alignment import CSU_CROP
from faceflow.faces.captures import Capture, Scene
from faceflow.pipeline.capturing import captures_of
from faceflow.plugins.faults import PluginError, holding

FOG = """
import numpy as np
from faceflow.faces.degradation import Degradation

class Fog(Degradation):
    unit, levels = "of the light", (0.25, 0.5)

    def __init__(self, white=200, key=""):
        self.white = white

    def apply(self, image, points, level, random):
        return (1 - level) * image + level * self.white

class Paint(Degradation):
    levels = ("spots", "nose")

    def apply(self, image, points, level, random):
        x, y = points[2].astype(int) if level == "nose" else random.integers(100, size=(2, 9))
        image[y, x] = 255
        return image
"""
SCENE = Scene.of(
    np.full((400, 300, 3), 100, np.uint8), np.array([(88, 99), (152, 99), (120, 136), (94, 172), (146, 172)])
)


def experiment(text="", *overrides, folder=""):
    values = {"manifest": "faces.csv", "folder": str(folder), "robustness": tomllib.loads(text)}
    return load_experiment(values, parse_overrides(overrides))


def chosen(*given, **more):
    captures = captures_of(experiment(*given, **more))
    return {name: axis.levels for name, axis in captures.axes.items()}, list(captures.named)


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "foglab.py").write_text(FOG)
    return tmp_path


@pytest.mark.parametrize(
    ("text", "axes", "named"),
    [
        ("", {name: axis.levels for name, axis in AXES.items()}, list(READY)),
        ('axes = "jpeg"', {"jpeg": AXES["jpeg"].levels}, []),
        ('axes = ["blur", "cover"]', {"blur": AXES["blur"].levels, "cover": AXES["cover"].levels}, []),
        (
            'axes = {jpeg = 30, cover = "mask", roll = [5, -5]}',
            {"jpeg": (30,), "cover": ("mask",), "roll": (5, -5)},
            [],
        ),
        ('axes = {colour = true}\nconditions = "night"', {"colour": AXES["colour"].levels}, ["night"]),
        ('conditions = ["night", "mask"]\nlocated = "clean"', {}, ["night", "mask"]),
        ("conditions = {cctv = {resolution = 14, jpeg = 60}, night = true}", {}, ["cctv", "night"]),
    ],
)
def test_each_way_to_choose_survives_a_dump(text, axes, named):
    assert chosen(text) == (axes, named)
    first = experiment(text)
    for manner in ({}, {"exclude_unset": True}, {"mode": "json"}):
        assert Experiment.model_validate(first.model_dump(by_alias=True, **manner)) == first


def test_set_changes_one_axis_or_condition():
    jpeg = "robustness.axes.jpeg=[30]"
    assert chosen("", jpeg) == chosen('axes = "jpeg"', jpeg) == ({"jpeg": (30,)}, [])
    assert chosen('axes = ["colour"]', jpeg)[0] == {"colour": AXES["colour"].levels, "jpeg": (30,)}
    assert chosen('conditions = ["night"]', "robustness.conditions.far.resolution=9") == ({}, ["night", "far"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('axes = ["color"]', "unknown axis 'color'. Did you mean 'colour'?"),
        ("conditions = {a = {jpg = 3}}", "Did you mean 'jpeg'?"),
        ('axes = {cover = "masks"}', "Did you mean 'mask'?"),
        ('conditions = ["nite"]', "Did you mean 'night'?"),
        ("axes = {jpeg = 30.5}", "a whole number from 1 to 100 (JPEG quality), and not 30.5"),
        ("axes = {blur = [3]}", "from 0 to 1 (eye distances), and not 3"),
        ("axes = {noise = [nan]}", "and not nan"),
        ("axes = {noise = false}", "and not False"),
        ("axes = {noise = []}", "noise has no levels"),
        ("axes = {noise = [4, 4.0]}", "noise=4 is given 2 times"),
        ('axes = ["blur", "blur"]', "'blur' 2 times"),
        ("axes = [4]", "a table or a list of names"),
        ('located = ["clean", "clean"]', "'clean' 2 times"),
        ("conditions = {a = {noise = [4, 8]}}", "and not [4, 8]"),
        ("conditions = {noise = 4}", "noise needs a level for each of its axes"),
        ("conditions = {clean = {noise = 4}}", "always measured"),
        ('conditions = {"a=b" = {noise = 4}}', 'without "="'),
        ('conditions = {"a/b" = {noise = 4}}', 'without "="'),
        ('disturbances = {name = "a:B", label = "blur"}', "is a built-in axis"),
        ('disturbances = ["a:B", "a:B"]', "'a:B' 2 times"),
        pytest.param(f"axes = {{noise = {[*range(250)]}, roll = {[*range(-125, 126)]}}}", "limit of 500", id="many"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        experiment(text)


def test_any_axes_combine_and_are_checked():
    captures = captures_of(experiment('axes = "blur"', "seed=3"))
    assert captures.combining({"jpeg": 60, "noise": 4}) == Capture((("noise", 4), ("jpeg", 60)), 3)
    for levels, message in (({"nois": 4}, "Did you mean 'noise'"), ({"jpeg": 0}, "from 1 to 100")):
        with pytest.raises(InputError, match=message):
            captures.combining(levels)


def test_a_declared_disturbance_is_an_axis_that_acts_before_the_optics(lab):
    declared = experiment(
        'disturbances = [{name = "foglab:Fog", label = "fog", white = 180, key = "s3cret"}]', folder=lab
    )
    captures = captures_of(declared)
    assert list(captures.axes) == [*AXES, "fog"]
    assert (captures.axes["fog"].unit, captures.axes["fog"].ladders()) == ("of the light", [[0, 0.25, 0.5]])
    both = pickle.loads(pickle.dumps(captures.combining({"contrast": 0.5, "fog": 0.5})))
    assert np.unique(both.apply(SCENE, CSU_CROP).image).tolist() == [134]
    assert captures.at("fog", 0).apply(SCENE) is SCENE
    assert Experiment.model_validate(declared.model_dump(by_alias=True)) == declared


def test_a_disturbance_may_just_be_named_and_gets_points_and_seeded_randomness(lab):
    captures = captures_of(experiment('conditions = {a = {"foglab:Paint" = "nose"}}', folder=lab))
    assert np.argwhere(captures.named["a"].apply(SCENE).image[..., 0] == 255).tolist() == [[136, 120]]
    spots = captures.at("foglab:Paint", "spots")
    np.testing.assert_array_equal(spots.apply(SCENE).image, spots.apply(SCENE).image)
    assert SCENE.image.max() == 100
    with pytest.raises(InputError, match="Did you mean 'spots'"):
        chosen('axes = {"foglab:Paint" = "spot"}', folder=lab)


def test_a_disturbances_code_and_options_name_its_own_captures_alone(lab):
    def names(white):
        text = f'disturbances = {{name = "foglab:Fog", label = "fog", white = {white}}}'
        captures = captures_of(experiment(text, folder=lab))
        return fingerprint(captures.at("fog", 0.5)), fingerprint(captures.at("blur", 0.1))

    found = [names(1), names(1), names(2)]
    (lab / "foglab.py").write_text(FOG.replace("(1 - level)", "(1 - level / 2)"))
    assert [len(set(own)) for own in zip(*found, names(1), strict=True)] == [3, 1]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("1 / 0", r"ZeroDivisionError.*foglab.py, line 12"),
        ("None", "not NoneType"),
        ("image[1:]", r"shape \(399, 300, 3\)"),
        ("image * np.nan", "NaN"),
        ("image / 255", "from 0 to 1"),
    ],
)
def test_a_disturbances_fault_is_named(lab, result, message):
    (lab / "foglab.py").write_text(FOG.replace("(1 - level) * image + level * self.white", result))
    fog = captures_of(experiment('axes = "foglab:Fog"', folder=lab)).at("foglab:Fog", 0.5)
    with holding("ann.jpg"), pytest.raises(PluginError, match=f"foglab:Fog failed in apply on ann.jpg.*{message}"):
        fog.apply(SCENE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(0.25, 0.5)", "()", "needs default levels"),
        ("(0.25, 0.5)", '(0.25, "thick")', "and not 'thick'"),
        ("Fog(Degradation)", "Fog", "must be a subclass of faceflow.faces.degradation.Degradation"),
    ],
)
def test_a_disturbance_that_is_no_axis_is_refused(lab, old, new, message):
    (lab / "foglab.py").write_text(FOG.replace(old, new))
    with pytest.raises(InputError, match=message):
        chosen('axes = "foglab:Fog"', folder=lab)


def test_the_docs_give_the_levels_and_a_disturbance_that_works(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "robustness.md").read_text("utf-8")
    rows = {cells[0]: cells[1:] for line in page.splitlines() if len(cells := line.strip("|` ").split("` | ", 1)) > 1}
    for axis in AXES.values():
        limits = "" if axis.harmless is None else " {} to {}".format(*axis.limits)
        assert rows[axis.name][0].endswith(f"|{limits} | {', '.join(map(str, axis.levels))}")
    assert {name: tomllib.loads(f"own = {{{rows[name][0]}}}")["own"] for name in READY} == READY
    _, first, code, second = re.findall(r"```\w+\n(?:\[robustness]\n)?(.*?)```", page, re.DOTALL)
    (tmp_path / "mylab.py").write_text(code)
    assert chosen(first)[1] == ["cctv", "night"]
    harbour = captures_of(experiment(second, folder=tmp_path)).named["harbour"]
    assert harbour.apply(SCENE).image.mean() == pytest.approx(150, abs=3)


def test_set_reaches_a_disturbance_by_its_label_and_reports_hide_its_options():
    text = 'disturbances = ["a:Rain", {name = "a:Fog", label = "fog"}]'
    changed = experiment(text, "robustness.disturbances.fog.key=s3cret", "robustness.disturbances.a:Rain.drops=3")
    assert [one.options for one in changed.robustness.disturbances] == [{"drops": 3}, {"key": "s3cret"}]
    assert "s3cret" not in str(changed.public())
