"""EBGM behind the recognizers' interface."""

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.errors import InputError
from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Recognizer, ScaleName, TrainingSet
from faceflow.recognizers.ebgm.gabor import pyramid, wavelets
from faceflow.recognizers.ebgm.graph import choose_landmarks, neighbours, place_landmarks, read_jets
from faceflow.recognizers.ebgm.similarity import JET_SIZE, TILE, graph_distances, unpack
from faceflow.recognizers.options import whole_number


class EBGM(Recognizer):
    """`landmarks` is how many of the scheme's points the graph uses, and `bunch` how many marked faces find them."""

    crop = Crop(128, 128, template=((52, 64), (76, 64)))
    trains = True
    needs_landmarks = True

    def __init__(self, landmarks: int = 25, bunch: int = 70) -> None:
        self.landmarks = whole_number("landmarks", landmarks, 2, 200)
        self.bunch = whole_number("bunch", bunch, 1, TILE)

    @property
    def score_scale(self) -> ScaleName:
        return "similarity"

    @property
    def has_vectors(self) -> bool:
        return False  # jets are magnitudes and phases, at points of their own

    def train(self, faces: TrainingSet) -> Arrays:
        """The mean `shape` (points, 2), and the `bunch` (points, faces, 2, 40) of each point's jets."""
        if faces.landmarks is None or not np.isfinite(faces.landmarks).any():
            raise InputError("EBGM needs training images with landmarks. Fill the manifest's 'landmarks' column.")
        eyes = np.broadcast_to(self.crop.template, (len(faces.crops), 2, 2))
        marks = np.concatenate([eyes, faces.landmarks], 1)
        marks = marks[:, np.isfinite(marks).all(-1).any(0)]
        marks = marks[:, choose_landmarks(np.nanmean(marks, 0), self.landmarks)]
        order = _subjects_in_turn(faces.subjects)
        members = [np.resize(order[marked], self.bunch) for marked in np.isfinite(marks[order]).all(-1).T]
        jets = {
            face: read_jets(pyramid(faces.crops[face]), wavelets(), np.nan_to_num(marks[face]))
            for face in np.unique(members)
        }
        bunch = np.array([[jets[face][point] for face in row] for point, row in enumerate(members)])
        return {"shape": np.nanmean(marks, 0), "bunch": bunch}

    def load(self, model: Arrays) -> None:
        self._shape = np.array(model["shape"], np.float64, order="C")
        self._edges = neighbours(self._shape)
        tiles = np.zeros((len(self._shape), JET_SIZE, TILE), np.float32)
        for jets, tile in zip(model["bunch"], tiles, strict=True):
            unpack(np.array(jets, order="C"), tile)
        self._bunch = tiles.reshape(len(tiles), -1)

    def locate(self, crop: Pixels) -> Array:
        """The graph's landmarks (points, 2) in one crop, the eyes first."""
        return place_landmarks(pyramid(crop), wavelets(), self._shape, self._bunch)

    def embed(self, crops: Pixels) -> Array:
        """(n, nodes, 2, 40) uint8: the jets at the landmarks, then at the midpoints of the edges."""
        return np.array([self._graph(crop) for crop in crops])

    def distances(self, probes: Array, gallery: Array) -> Array:
        return graph_distances(np.ascontiguousarray(probes), np.ascontiguousarray(gallery))

    def template_bytes(self, training_images: int) -> int:
        return 4 * self.landmarks * JET_SIZE  # a planar graph has under three edges a point

    def model_bytes(self, training_images: int) -> int:
        return self.landmarks * (self.bunch + 4 * TILE) * JET_SIZE  # as stored, and unpacked

    def _graph(self, crop: Pixels) -> Pixels:
        images = pyramid(crop)
        if self._is_built_in("locate"):  # the same, without a second pyramid
            points = place_landmarks(images, wavelets(), self._shape, self._bunch)
        else:
            points = self.locate(crop)
        return read_jets(images, wavelets(), np.concatenate([points, points[self._edges].mean(1)]))


def _subjects_in_turn(subjects: Array) -> Array:
    """An order of the faces that takes one of each subject, then a second of each, and so on."""
    shuffled = np.random.default_rng(0).permutation(len(subjects))
    grouped = shuffled[np.argsort(subjects[shuffled], kind="stable")]
    turn = np.arange(len(grouped)) - np.searchsorted(subjects[grouped], subjects[grouped])
    return np.asarray(grouped[np.lexsort((shuffled, turn))])
