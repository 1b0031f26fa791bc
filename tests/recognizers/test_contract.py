"""What every recognizer must do."""

import numpy as np
import pytest

from faceflow.errors import InputError
from faceflow.faces.alignment import UNPERTURBED
from faceflow.plugins import finding
from faceflow.recognizers.pca import DISTANCES
from tests.recognizers.networks import network
from tests.recognizers.sittings import EXAMPLES, as_file, cut, dlib_model, generated, training_set

OWN = "tests.recognizers.own_recognizers"
CASES = {
    **{f"pca {distance}": ("pca", {"distance": distance}) for distance in DISTANCES},
    "lda": ("lda", {}),
    "ebgm": ("ebgm", {}),
    "onnx": ("onnx", {"model": "net.onnx", "preset": "arcface", "batch": 5}),
    "onnx euclidean": ("onnx", {"model": "net.onnx", "preset": "sface", "distance": "euclidean"}),
    "sface": ("sface", {"model": "net.onnx"}),
    "entry point": ("thumbnails", {}),
    "scores only": (f"{OWN}:Vendor", {}),
    "dlib": ("dlib_recognizer:Dlib", {"model": "dlib.dat"}),
}


@pytest.fixture(scope="module", autouse=True)
def installed_plugin(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (record := site / "thumbnails-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: thumbnails\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[faceflow.recognizers]\nthumbnails = {OWN}:Thumbnails\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.syspath_prepend(EXAMPLES)
        yield


class Case:
    def __init__(self, name, options):
        self.name, self.options = name, options
        files = {"net.onnx": network, "dlib.dat": lambda: dlib_model().read_bytes()}
        self.model = {"model": as_file(files[options["model"]]())} if "model" in options else {}
        self.model |= self.train()
        self.recognizer = self.loaded(self.model)
        _, gallery, probes = generated()
        count = 6 if "Dlib" in name else len(gallery)
        self.probe_crops = cut(self.recognizer, probes[:count])
        self.probes = self.recognizer.embed(self.probe_crops)
        self.gallery = self.recognizer.embed(cut(self.recognizer, gallery[:count]))
        self.distances = self.recognizer.distances(self.probes, self.gallery)

    def train(self):
        recognizer = finding.create("recognizer", self.name, self.options)
        return recognizer.train(training_set(recognizer, generated()[0])) if recognizer.trains else {}

    def loaded(self, model):
        recognizer = finding.create("recognizer", self.name, self.options)
        recognizer.load(model)
        return recognizer

    def assert_same(self, distances, rows=slice(None), columns=slice(None), tolerance=1e-5):
        scale = max(1, np.abs(self.distances).max())
        np.testing.assert_allclose(distances, self.distances[rows, columns], rtol=0, atol=tolerance * scale)


@pytest.fixture(scope="module", params=CASES)
def case(request, installed_plugin):
    return Case(*CASES[request.param])


def test_every_built_in_recognizer_is_here():
    embedding = {name for name in finding.BUILT_IN["recognizer"] if finding.find("recognizer", name).reads_images}
    assert embedding <= {name for name, _ in CASES.values()}


def test_distances_are_a_finite_float32_matrix(case):
    distances = case.recognizer.distances(case.probes[:2], case.gallery)
    assert (distances.shape, distances.dtype) == ((2, len(case.gallery)), np.float32)
    assert np.isfinite(case.distances).all()


def test_mates_are_nearer_than_others(case):
    mates = np.diag(case.distances)
    nearer = (case.distances < mates[:, None]).sum() / (case.distances.size - len(mates))
    assert nearer < 0.3  # chance gives 0.5


def test_a_face_is_nearest_to_itself(case):
    own = case.recognizer.distances(case.gallery, case.gallery)
    np.testing.assert_array_equal(own.argmin(1), np.arange(len(own)))


def test_nothing_depends_on_the_batch(case):
    alone = np.concatenate([case.recognizer.embed(crop[None]) for crop in case.probe_crops[3::-1]])
    case.assert_same(case.recognizer.distances(alone, case.gallery), slice(3, None, -1))
    case.assert_same(case.recognizer.distances(case.probes[2:3], case.gallery[4:5]), slice(2, 3), slice(4, 5))


def test_training_repeats_and_the_model_survives_storage(case, tmp_path):
    np.savez(tmp_path / "model.npz", **case.model | case.train())
    with np.load(tmp_path / "model.npz", allow_pickle=False) as stored:
        model = dict(stored)
    for array in model.values():
        assert array.dtype.kind in "biuf"
        array.flags.writeable = False
    fresh = case.loaded(model)
    case.assert_same(fresh.distances(fresh.embed(case.probe_crops[:2]), case.gallery), slice(2))


def test_inputs_are_left_alone(case):
    crops, gallery = case.probe_crops[:2].copy(), case.gallery.copy()
    case.recognizer.distances(case.recognizer.embed(crops), gallery)
    np.testing.assert_array_equal(crops, case.probe_crops[:2])
    np.testing.assert_array_equal(gallery, case.gallery)


def test_faces_and_their_crops_give_the_same_templates(case):
    recognizer = case.recognizer
    first, second = (sitting.face(recognizer.crop) for sitting in generated()[2][:2])
    offsets = np.random.default_rng(0).uniform(-4, 4, (6, 2, 2))
    fused = recognizer.embed_faces([(first, offsets), (second, UNPERTURBED)])
    plain = recognizer.embed(np.concatenate([first.crops(offsets), second.crops()]))
    distances = recognizer.distances(plain, case.gallery)
    np.testing.assert_allclose(recognizer.distances(fused, case.gallery), distances, atol=0.005 * abs(distances).max())


@pytest.mark.parametrize("level", [0, 255])
def test_a_flat_picture_gives_finite_distances(case, level):
    flat = case.recognizer.embed(np.full((1, *case.recognizer.crop.shape), level, np.uint8))
    assert np.isfinite(case.recognizer.distances(flat, np.concatenate([case.gallery, flat]))).all()


def test_scores_by_dot_is_claimed_only_where_it_is_true(case):
    by_dot = case.probes.ndim == 2 and np.allclose(-case.probes @ case.gallery.T, case.distances, atol=1e-5)
    assert case.recognizer.scores_by_dot == by_dot


def test_sizes_stay_within_their_projections(case):
    images = len(generated()[0])
    assert case.probes[0].nbytes <= case.recognizer.template_bytes(images)
    learnt = sum(array.nbytes for name, array in case.model.items() if name not in case.recognizer.file_options)
    assert learnt <= 1.01 * case.recognizer.model_bytes(images)


def test_an_unknown_option_is_bad_input(case):
    with pytest.raises(InputError, match="no option 'colur'"):
        finding.create("recognizer", case.name, {**case.options, "colur": 1})
