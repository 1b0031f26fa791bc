"""`faceflow packs`, against a script that shares no code with it."""

import pickle
import tempfile
from contextlib import nullcontext

import cv2
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from faceflow import InputError, open_results
from tests.commands import command


def muct_pack(muct, subjects, pixels):
    """Crops of 150 pixels with the eyes at dlib's places, made hard by a detour through so few `pixels`."""
    faces = pd.read_csv(muct / "marked.csv").query("role != 'train'")
    crops = []
    for _, own in list(faces.groupby("subject"))[subjects]:
        for face in own.iloc[[0, -1]].itertuples():
            eyes = np.float32([[face.eye1_x, face.eye1_y], [face.eye2_x, face.eye2_y]])
            matrix, _ = cv2.estimateAffinePartial2D(eyes, np.float32([[47.5, 46.6], [100.5, 46.6]]))
            crop = cv2.warpAffine(cv2.imread(str(muct / face.image)), matrix, (150, 150))
            small = cv2.resize(crop, (pixels, pixels), interpolation=cv2.INTER_AREA)
            crops.append(cv2.imencode(".jpg", cv2.resize(small, (150, 150)))[1].tobytes())
    people = len(crops) // 2
    pairs = [(2 * one, 2 * ((one + step) % people) + 1) for one in range(people) for step in (0, 1, 2)] + [(0, 0)]
    return [crops[at] for pair in pairs for at in pair], [one // 2 == other // 2 for one, other in pairs]


def plain_verdicts(pack, model, flip):
    """Each pair's cosine, whether it was judged rightly, and the folds, as InsightFace's protocol has them."""
    files, same = pack[0], np.array(pack[1])
    session, vectors = onnxruntime.InferenceSession(model), {}
    for file in set(files):
        rgb = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        views = (np.stack([rgb, rgb[:, ::-1]][: 1 + flip]) - [122.782, 117.001, 104.298]) / 256
        total = session.run(None, {session.get_inputs()[0].name: np.float32(views.transpose(0, 3, 1, 2))})[0].sum(0)
        vectors[file] = total / np.linalg.norm(total)
    cosine = np.array([vectors[one] @ vectors[other] for one, other in zip(files[::2], files[1::2], strict=True)])
    right, folds = np.empty(len(same), bool), np.array_split(np.arange(len(same)), 10)
    for held in folds:
        known, truth = np.delete(cosine, held), np.delete(same, held)
        steps = np.unique(known)[::-1]
        best = max((steps[1:] + steps[:-1]) / 2, key=lambda threshold: ((known >= threshold) == truth).sum())
        right[held] = (cosine[held] >= best) == same[held]
    return cosine, right, folds


def test_packs_give_the_accuracy_of_a_plain_script_to_the_pair(
    real_data, real_models, client, no_plots, tmp_path, monkeypatch
):
    (scratch := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr("faceflow.engine.cluster.connect", lambda *_, **__: nullcontext(client))
    model, muct = real_models / "dlib_resnet.onnx", real_data / "muct"
    packs = {"small": muct_pack(muct, slice(0, 14), 13), "tiny": muct_pack(muct, slice(14, 24), 9)}
    for name, pack in packs.items():
        (tmp_path / f"{name}.bin").write_bytes(pickle.dumps(pack))
    options = ("--model", model, "--preset", "dlib")
    shown = command("packs", *(tmp_path / f"{name}.bin" for name in packs), "--out", tmp_path / "out", *options)

    table, cells, means = pd.read_csv(tmp_path / "out/packs.csv"), [], []
    for name, pack in packs.items():
        cosine, right, folds = plain_verdicts(pack, model, flip=True)
        made = pd.read_csv(f"{open_results(tmp_path / 'out' / name).url}/pairs.csv")
        assert made["right"].tolist() == right.tolist()
        assert not right.all()
        np.testing.assert_allclose(-made["distance"], cosine, atol=1e-5)
        accuracies = [right[held].mean() for held in folds]
        means.append(mean := np.mean(accuracies))
        assert table.loc[0, [f"{name}_accuracy", f"{name}_sd"]].tolist() == pytest.approx([mean, np.std(accuracies)])
        stepped = ((2 - 2 * cosine)[:, None] < np.arange(0, 4, 0.01)) == np.array(pack[1])[:, None]
        by_steps = [stepped[held, np.delete(stepped, held, 0).sum(0).argmax()].mean() for held in folds]
        assert table.loc[0, f"{name}_stepped"] == pytest.approx(np.mean(by_steps))
        cells.append(f"{100 * mean:.2f} ± {100 * np.std(accuracies):.2f}")
    assert shown.splitlines()[1].split() == f"dlib_resnet {' '.join(cells)} {100 * np.mean(means):.2f}".split()
    assert not list(scratch.glob("packs-*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name a model"),
        (("--recognizer", "sface", "--set", "pairs=other.txt"), "cannot change pairs"),
        (("--recognizer", "sface", "--unpack", "out/faces"), "erasing a person would miss"),
        (("a.bin", "--recognizer", "sface"), "same name"),
        (("--recognizer", "sface"), "a.bin does not exist"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        command("packs", "a.bin", "--out", "out", *arguments)
    assert not list(tmp_path.iterdir())
