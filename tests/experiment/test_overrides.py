import pytest

from faceflow import InputError, load_experiment
from faceflow.experiment.overrides import parse_overrides

FILE = """manifest = "faces.csv"
recognizers = ["pca", {name = "onnx", label = "deep", model = "old.onnx", points = 5}]
[perturbation]
window = 0.1
"""


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "lab").mkdir()
    (path := tmp_path / "lab" / "lab.toml").write_text(FILE)
    return path


def load(source, *assignments):
    return load_experiment(source, parse_overrides(assignments))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("13", 13),
        ("true", True),
        ("sface", "sface"),
        ('"13"', "13"),
        ("2027-01-02", "2027-01-02"),
        ("https://host/m.onnx?a=b", "https://host/m.onnx?a=b"),
        (r"C:\new\m.onnx", r"C:\new\m.onnx"),
        ("[marked, my eyes,'a,b']", ["marked", "my eyes", "a,b"]),
        ("{name=onnx, model = a/b.onnx, size=[1,2.5]}", {"name": "onnx", "model": "a/b.onnx", "size": [1, 2.5]}),
    ],
)
def test_a_value_is_toml_whose_text_needs_no_quotes(text, value):
    assert parse_overrides([f"key={text}"]) == [("key", value)]


@pytest.mark.parametrize(
    ("assignment", "old", "new"),
    [
        ("recognizers.deep.model=new.onnx", "old.onnx", "new.onnx"),
        ("recognizers.1.options.model=new.onnx", "old.onnx", "new.onnx"),
        ("recognizers.deep.perturbation.points=13", "points = 5", "points = 13"),
        ("recognizers.pca.distance=euclidean", '"pca"', '{name = "pca", distance = "euclidean"}'),
        ("recognizers.2=lda", "5}", '5}, "lda"'),
        ("recognizers.pca=", '"pca", ', ""),
        ("perturbation.window=", "window = 0.1", ""),
        ("locators.yunet.model=y.onnx", "[pert", 'locators = [{name = "yunet", model = "y.onnx"}]\n[pert'),
        ("gates.rules.0={rate=eer, at_most=0.1}", "[pert", '[[gates.rules]]\nrate = "eer"\nat_most = 0.1\n[pert'),
    ],
)
def test_an_override_is_an_edit_of_the_file(lab, assignment, old, new):
    overridden, from_settings = load(lab, assignment), load(load_experiment(lab), assignment)
    lab.write_text(FILE.replace(old, new))
    assert overridden == from_settings == load_experiment(lab)


def test_a_bare_manifest_takes_overrides_in_order(small_set):
    experiment = load(small_set, "recognizers.pca.label=a", "recognizers.a.points=5", "eyes=yunet", "seed=1", "seed=2")
    assert (experiment.recognizers[0].perturbation, experiment.eyes, experiment.seed) == ({"points": 5}, ("yunet",), 2)


def test_a_path_is_sought_in_the_working_folder_first(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("old.onnx", "new.csv", "dlib"):
        (tmp_path / name).touch()
    keys = "manifest=new.csv", "pairs=p.txt", "recognizers.0={name=onnx, model=old.onnx, label=old.onnx, preset=dlib}"
    experiment = load(lab, *keys)
    assert (experiment.manifest, experiment.pairs) == (str(tmp_path / "new.csv"), str(lab.parent / "p.txt"))
    given, kept = experiment.recognizers
    assert (given.label, given.options) == ("old.onnx", {"model": str(tmp_path / "old.onnx"), "preset": "dlib"})
    assert kept.options == {"model": "old.onnx"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sede=1", "Did you mean 'seed'"),
        ("perturbation.point=5", "Did you mean 'points'"),
        ("perturbation.windw=", "Did you mean 'window'"),
        ("recognizers.depe.model=x", "Did you mean 'deep'"),
        ("recognizers.7.model=x", "no entry '7'"),
        ("manifest.name=x", "manifest is one value"),
        ("seed", "KEY=VALUE"),
        ("perturbation..k=1", "empty"),
        ("eyes=[a", "neither a list"),
    ],
)
def test_a_mistake_is_named(lab, assignment, message):
    with pytest.raises(InputError, match=message):
        load(lab, assignment)
