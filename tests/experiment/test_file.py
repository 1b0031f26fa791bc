import json

import pytest

from faceflow import InputError, load_experiment


def load(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "lab.toml").write_bytes(f'manifest = "sets/faces.csv"\n{text}\n'.encode(encoding))
    return load_experiment(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_start_at_the_file(tmp_path, encoding):
    experiment = load(tmp_path, 'eyes = "détecteur"\r', encoding)
    assert (experiment.manifest, experiment.eyes) == (str(tmp_path / "sets" / "faces.csv"), ("détecteur",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('recogniser = ["pca"]', "Did you mean 'recognizers'"),
        ("[perturbation]\npoint = 5", "Did you mean 'points'"),
        ("[perturbation]\npoints = 40", "40 is no density"),
        ("[perturbation]\npoints = 1000001", "Choose from"),
        ("[perturbation]\nwindow = 0.1\nwindow_pixels = 9", "not both"),
        ('recognizers = [{name = "pca", points = 7}]', "7 is no density"),
        ('recognizers = ["pca", "pca"]', "Give each a label"),
        ("recognizers = []", "recognizers"),
        ('committees = ["vote"]\n[perturbation]\nsearch = "adaptive"', "vote need the whole grid"),
        ("eyes = marked", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(tmp_path, text)
    assert "lab.toml" in str(refusal.value)


def test_a_windows_path_is_read_or_refused(tmp_path):
    assert load(tmp_path, r"pairs = 'lists\fold.txt'").pairs == str(tmp_path / "lists" / "fold.txt")
    with pytest.raises(InputError, match="forward slashes"):
        load(tmp_path, r'pairs = "lists\fold.txt"')


def test_a_recognizer_overrides_the_grid(tmp_path):
    tables = '[{name = "pca", search = "adaptive"}, {name = "lda", perturbation = {window_pixels = 9}}]'
    experiment = load(tmp_path, f"recognizers = {tables}\n[perturbation]\npoints = 13\nwindow = 0.1")
    pca, lda = experiment.recognizers
    assert experiment.committees_of(pca) == ("single", "nearest") and len(experiment.committees_of(lda)) == 5
    assert (experiment.perturbation_of(lda).points, experiment.perturbation_of(lda).window) == (13, None)


def test_published_settings_hold_no_folder_or_secret(tmp_path):
    vendor = '{name = "vendor:Matcher", auth = {pwd = ["hunter2"]}, level = 3}'
    models = ("https://me:hunter2@host/m.onnx?sig=hunter2", "../hunter2/m.onnx")
    tables = [vendor, *(f'{{name = "onnx", label = "{n}", model = "{model}"}}' for n, model in enumerate(models))]
    shown = json.dumps(load(tmp_path, f"recognizers = [{', '.join(tables)}]").public())
    assert "hunter2" not in shown and tmp_path.name not in shown
    assert shown.count("m.onnx") == 2 and '"level": 3' in shown


def test_a_relative_folder_starts_at_the_file(tmp_path):
    assert load(tmp_path, 'folder = "data"').manifest == str(tmp_path / "data" / "sets" / "faces.csv")
