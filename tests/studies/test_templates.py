"""Pooled templates, and embeddings in and out, against plain NumPy."""

import shutil

import cv2
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faceflow
from faceflow.matching.listed import grouped
from faceflow.studies.catalogue import plan_of
from tests.service.test_maintenance import command

POOLING = {"column": "Template ID", "media": "media_id", "weight": "score"}
pytestmark = pytest.mark.usefixtures("no_plots")


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def ijb_templates(table, vectors):
    """Weight by score, average within a medium, sum over the media, normalise."""
    weighted = pd.DataFrame(vectors * table["score"].to_numpy()[:, None]).dropna()
    sums = weighted.groupby([table["template_id"], table["media_id"]]).mean().groupby(level=0).sum()
    return dict(zip(sums.index, unit(sums.to_numpy()), strict=True))


class Lab:
    """12 subjects with 3 templates of 4 images in 2 media, in shuffled rows. No image exists."""

    def __init__(self, folder, client):
        random, rows = np.random.default_rng(0), np.random.default_rng(1).permutation(144)
        self.folder, self.client = folder, client
        columns = {"image": [f"{row}.jpg" for row in rows], "subject": [f"s{row // 12}" for row in rows]}
        columns |= {"template_id": (rows // 4).astype(str), "media_id": rows % 4 // 3, "score": random.random(144)}
        self.table = pd.DataFrame(columns | {"role": np.where(rows % 12 < 4, "gallery", "probe")})
        self.vectors = (random.normal(size=(12, 16))[rows // 12] + 2 * random.normal(size=(144, 16))).astype("f4")

    def experiment(self, **more):
        self.table.to_csv(self.folder / "faces.csv", index=False)
        np.save(self.folder / "x.npy", self.vectors)
        recognizers = {"name": "embeddings", "file": "x.npy"} | more.pop("options", {})
        return {"manifest": "faces.csv", "folder": self.folder, "recognizers": recognizers} | more

    def run(self, sample=None, **more):
        return faceflow.evaluate(self.experiment(**more), self.folder / "store", self.client, sample=sample)


@pytest.fixture
def lab(tmp_path, client):
    return Lab(tmp_path, client)


def assert_cosines(arrays, templates):
    probes, gallery = (np.array([templates[name] for name in arrays[role].values]) for role in ("probe", "gallery"))
    np.testing.assert_allclose(arrays["distance"].squeeze(), -probes @ gallery.T, atol=1e-5)


def test_embeddings_go_in_and_come_out_by_the_manifests_rows(lab):
    lab.vectors = np.asfortranarray(lab.vectors.astype(">f8"))
    first, second = np.flatnonzero(lab.table["role"] == "probe")[:2]
    lab.vectors[first], lab.vectors[second] = np.nan, 0
    results = lab.run()
    assert results.table[["eyes", "committee", "probes", "failed"]].values.tolist() == [["given", "single", 96, 2]]
    lab.vectors[second] = np.nan
    assert_cosines(results.arrays, dict(zip(lab.table["image"], unit(lab.vectors), strict=True)))
    command("export", results.url, "--format", "embeddings", "-o", lab.folder / "out.npy")
    np.testing.assert_allclose(np.load(lab.folder / "out.npy"), unit(lab.vectors), atol=1e-6)
    assert pd.read_csv(lab.folder / "out.npy.csv")["name"].tolist() == lab.table["image"].tolist()
    trial = lab.run(sample=2)
    assert_cosines(trial.arrays, dict(zip(lab.table["image"], unit(lab.vectors), strict=True)))
    command("export", trial.url, "--format", "embeddings", "-o", lab.folder / "out.npy")
    assert np.load(lab.folder / "out.npy").shape == lab.vectors.shape


def test_templates_are_counted_named_and_exported(lab):
    lab.vectors[5] = np.nan
    results, templates = lab.run(templates=POOLING), ijb_templates(lab.table, lab.vectors)
    assert_cosines(results.arrays, templates)
    assert (results.table["probes"].item(), results.summary["counts"]["pooled_failed"]) == (24, 1)
    assert "lack 1 of their images" in results.summary["notes"][0]
    assert set(results.probes["probe"]) == set(lab.table["template_id"][lab.table["role"] == "probe"])
    command("export", results.url, "--format", "embeddings", "-o", lab.folder / "out.npy")
    names = pd.read_csv(lab.folder / "out.npy.csv", dtype=str)["name"]
    np.testing.assert_allclose(np.load(lab.folder / "out.npy"), [templates[name] for name in names], atol=1e-6)


def test_a_subjects_images_pool_on_each_side_and_an_empty_cell_stays_alone(lab):
    assert lab.run(templates={"column": "subject"}).arrays["distance"].shape[-2:] == (12, 12)
    lab.table.loc[lab.table["role"] == "probe", "template_id"] = ""
    arrays = lab.run(templates={"column": "template_id"}, options={"distance": "euclidean"}).arrays
    means = pd.DataFrame(lab.vectors).groupby(lab.table["template_id"]).mean().loc[arrays["gallery"].values].to_numpy()
    expected = np.linalg.norm(lab.vectors[lab.table["role"] == "probe"][:, None] - means, axis=2)
    np.testing.assert_allclose(arrays["distance"].squeeze(), expected, rtol=1e-5)


@pytest.mark.parametrize("sample", [None, 6])
def test_an_ijb_list_of_templates(lab, sample):
    lab.table = lab.table.drop(columns="role")
    pairs = [(one, other) for one in range(0, 36, 3) for other in range(36) if other % 3]
    (lab.folder / "pairs.txt").write_text("".join(f"{a} {b} {int(a // 3 == b // 3)}\n" for a, b in pairs))
    lab.vectors[lab.table["template_id"].isin(["0", "4"])] = np.nan
    arrays, templates = (
        lab.run(sample, templates=POOLING, pairs="pairs.txt").arrays,
        ijb_templates(lab.table, lab.vectors),
    )
    sides = arrays["gallery"].values[arrays["pair_entry"]], arrays["probe"].values[arrays["pair_probe"]]
    expected = [
        -templates[a] @ templates[b] if {a, b} <= templates.keys() else np.nan for a, b in zip(*sides, strict=True)
    ]
    assert len(expected) == (144 if sample else 288)
    np.testing.assert_allclose(arrays["pair_distance"].squeeze(), expected, atol=1e-6)


def test_new_embeddings_under_the_same_name_are_used_and_recorded(lab):
    before = lab.run().summary["models"]
    lab.vectors = lab.vectors[::-1]
    after = lab.run()
    assert_cosines(after.arrays, dict(zip(lab.table["image"], unit(lab.vectors), strict=True)))
    assert before[0]["sha256"] != after.summary["models"][0]["sha256"]
    assert "Erased." in command("prune", lab.folder / "store", "--subject", "s3", "--yes").output
    assert not list((lab.folder / "store").glob("cache/enrol/*"))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"templates": {"column": "template"}}, "no column 'template'.*template_id"),
        ({"templates": {"media": "media_id"}}, "name the column"),
        ({"templates": {"column": "media_id"}}, "one media_id has several subjects"),
        ({"templates": {"column": "template_id", "weight": "subject"}}, "the subject is no weight"),
        ({"templates": POOLING, "recognizers": "ebgm"}, "pools vectors"),
        ({"templates": POOLING, "study": "sensitivity"}, "cannot use .templates. column"),
        ({"study": "sensitivity"}, "cannot use embeddings from a file"),
        ({"committees": ["single", "nearest"]}, "cannot be perturbed"),
        ({"options": {"file": "faces.csv"}}, "not a whole .npy file"),
        ({"options": {"file": "y.npy"}}, "does not exist"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(lab, more, message):
    with pytest.raises(faceflow.InputError, match=message):
        plan_of(faceflow.load_experiment(lab.experiment(**more)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda vectors: vectors[1:], "143 embeddings, and .* 144 rows"),
        (lambda vectors: vectors[:, 0], "of the shape .144,."),
        (lambda vectors: vectors.astype(str), "holds str"),
        (lambda vectors: vectors.astype(object), "not a whole .npy file"),
    ],
)
def test_a_wrong_file_is_refused(lab, change, message):
    lab.vectors = change(lab.vectors)
    with pytest.raises(faceflow.InputError, match=message):
        plan_of(faceflow.load_experiment(lab.experiment()))


def test_one_name_on_both_sides_is_a_leak(lab):
    gallery = lab.table[lab.table["role"] == "gallery"].iloc[0]
    probe = lab.table.index[(lab.table["role"] == "probe") & (lab.table["subject"] == gallery["subject"])][0]
    lab.table.loc[probe, "image"] = gallery["image"]
    with pytest.raises(faceflow.InputError, match="two roles"):
        lab.run()


def test_listed_templates_that_share_a_file_are_a_leak(lab):
    lab.table = lab.table.drop(columns="role")
    one, other = (lab.table.index[lab.table["template_id"] == name][-1] for name in ("3", "4"))
    lab.table.loc[other, "image"] = lab.table["image"][one]
    rows = [f"{first},{first + step}" for first in (0, 3, 6, 9) for step in (1, 5)]
    (lab.folder / "pairs.csv").write_text("\n".join(["gallery_template,probe_template", *rows]))
    with pytest.raises(faceflow.InputError, match="row 4: the pair's two templates hold the same file"):
        lab.run(templates=POOLING, pairs="pairs.csv")


def test_muct_in_ijb_style_templates_with_flip_agrees_with_a_plain_script(real_data, real_models, client, tmp_path):
    marks = pd.read_csv(real_data / "muct/muct76-opencv.csv", index_col="name").filter(regex=r"^i00[0-5].[ad]", axis=0)
    table, crops = pd.DataFrame({"image": marks.index + ".png", "subject": marks.index.str[1:4]}), []
    for name, (x, y) in marks[["x67", "y67"]].astype(int).iterrows():
        photo = cv2.imread(str(real_data / f"muct/jpg/{name}.jpg"))
        crops.append(cv2.resize(photo[y - 130 : y + 120, x - 125 : x + 125], (150, 150), interpolation=cv2.INTER_AREA))
        cv2.imwrite(str(tmp_path / f"{name}.png"), crops[-1])
    cameras = marks.index.str[5]
    table = table.assign(template_id=table["subject"] + cameras, role=np.where(cameras == "a", "gallery", "probe"))
    table = table.assign(media_id=marks.index.str[4] == "q", score=np.random.default_rng(0).random(len(table)))
    table.to_csv(tmp_path / "faces.csv", index=False)
    model = shutil.copy(real_models / "dlib_resnet.onnx", tmp_path)
    recognizer = {"name": "onnx", "model": model, "preset": "dlib", "flip": True, "distance": "cosine"}
    experiment = {
        "manifest": tmp_path / "faces.csv",
        "eyes": "aligned",
        "recognizers": recognizer,
        "templates": POOLING,
    }
    results = faceflow.evaluate(experiment, tmp_path / "store", client)

    session = onnxruntime.InferenceSession(model)
    pixels = ((np.array(crops)[..., ::-1] - [122.782, 117.001, 104.298]) / 256).transpose(0, 3, 1, 2).astype("f4")
    vectors = sum(session.run(None, {session.get_inputs()[0].name: one})[0] for one in (pixels, pixels[..., ::-1]))
    assert_cosines(results.arrays, ijb_templates(table, vectors))


def test_exported_embeddings_give_the_same_distances_as_a_recognizer(small_set, client, tmp_path):
    experiment = {"manifest": small_set, "eyes": "marked", "perturbation": {"points": 5}}
    first = faceflow.evaluate(experiment, tmp_path / "store", client)
    command("export", first.url, "--format", "embeddings", "-o", tmp_path / "pca.npy")
    both = {"recognizers": ["pca", {"name": "embeddings", "file": tmp_path / "pca.npy"}]}
    arrays = faceflow.evaluate(experiment | both, tmp_path / "store", client).arrays.sel(committee="single")
    names, exported = pd.read_csv(small_set)["image"], np.load(tmp_path / "pca.npy")
    assert_cosines(arrays.sel(recognizer="pca"), dict(zip(names, exported, strict=True)))
    assert_cosines(
        arrays.sel(recognizer="embeddings"), dict(zip(names, unit(exported), strict=True))
    )  # PCA's are rounded
    shutil.rmtree(tmp_path / "store/cache/enrol")
    with pytest.raises(faceflow.InputError, match="Run the experiment again"):
        command("export", first.url, "--format", "embeddings", "-o", tmp_path / "again.npy")


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 6)))
def test_grouping_is_a_stable_sort(keys):
    order, starts = grouped(np.array(keys, np.int32), 7)
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert starts.tolist() == np.searchsorted(sorted(keys), range(8)).tolist()
