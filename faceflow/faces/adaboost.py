"""Eyes from Adaboost cascades (Viola and Jones): a face, then an eye in each of two regions of its box.

Every constant here was chosen on MUCT's training subjects and ORL's first ten.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.faces import cascade
from faceflow.faces.alignment import Crop, Face, as_complex, as_points
from faceflow.faces.locator import Location, Locator
from faceflow.faces.reduction import Reduced
from faceflow.faces.sightings import TURNS, Sighting, location, merged, turned_back

FACE_CASCADE = "frontalface_alt2"
PORTRAIT = 0.15  # the smallest face of the first search
MOST_GAIN = 8
CONVINCING_HITS = 10  # a face with this many ends the searching,
CENTRAL = 0.5  # unless its centrality is less: it may then be a bystander's

BOX = 200  # the face box's side in the picture that the eye cascades search
USUAL_EYES = np.array([(0.313, 0.398), (0.687, 0.398)]) * BOX
EYE_REGION, EYE_SIZES, EYE_SPREAD, EYE_HITS = 76, (28, 60), 8, 3
LEVEL = math.radians(6)
# For each eye, the cascades to try in turn, with the pupil's place in a hit's box. They name the subject's sides.
EYE_CASCADES = (
    (("righteye_2splits", (0.484, 0.669)), ("eye_tree_eyeglasses", (0.53, 0.508))),
    (("lefteye_2splits", (0.453, 0.672)), ("eye_tree_eyeglasses", (0.503, 0.508))),
)
_BOX_CROP = Crop(BOX, BOX, template=tuple((x, y) for x, y in USUAL_EYES.tolist()))


class _Search(NamedTuple):
    smallest_face: float  # as a share of the square root of the image's area
    tilt: float = 0.0  # degrees
    border: float = 0.15  # as a share of the shorter side: room for the box of a tightly cropped or cut face
    hits: tuple[int, ...] = (3, 4, 5)  # overlapping hits that make a face with no, one or both eyes missing


class Adaboost(Locator):
    """`smallest_face` is the side of the smallest face box sought, as a share of the root of the image's area."""

    version = cv2.__version__

    def __init__(self, smallest_face: float = 0.04) -> None:
        if isinstance(smallest_face, str) or not 0.005 <= smallest_face <= PORTRAIT:
            raise ValueError(f"smallest_face must be a number from 0.005 to {PORTRAIT}.")
        self._searches = (  # from the cheapest and likeliest on
            _Search(PORTRAIT),
            _Search(PORTRAIT, tilt=-25),
            _Search(PORTRAIT, tilt=25),
            _Search(0.4, border=0.4),
            _Search(smallest_face, border=0.04, hits=(5, 8, 12)),  # many more windows, so more hits by chance
        )

    def locate(self, image: Pixels) -> Location | None:
        faces: list[Sighting] = []
        for search in self._searches:
            settled = [face for face in faces if face.strength >= CONVINCING_HITS]
            if any(face.centrality(image.shape) >= CENTRAL for face in settled):
                break
            faces = merged(faces, [face for face in _sightings(image, search) if not any(map(face.overlaps, settled))])
        for search in self._searches:
            if any(map(_is_upright, faces)) or (search is self._searches[-1] and any(map(_is_face, faces))):
                break
            for turn in TURNS:
                faces = merged(faces, filter(_is_confirmed, _sightings(image, search, turn)))
        sure = sorted(filter(_is_face, faces), key=lambda face: -face.prominence(image.shape))
        doubtful = sorted((face for face in faces if not _is_face(face)), key=lambda face: -face.strength)
        return location(sure + doubtful, max(len(sure), 1))


def _is_face(face: Sighting) -> bool:
    """Chance seldom gives many hits, or both eyes."""
    return face.strength >= CONVINCING_HITS or not face.guessed_eyes


def _is_confirmed(face: Sighting) -> bool:
    return _is_face(face) and face.guessed_eyes < 2


def _is_upright(face: Sighting) -> bool:
    """Whether it is surely the right way up as it was seen. The face cascade also fires, weakly, on a turned face."""
    return face.strength >= CONVINCING_HITS * (1 + face.guessed_eyes)


def _sightings(image: Pixels, search: _Search, turn: int = 0) -> Iterator[Sighting]:
    turned = np.ascontiguousarray(np.rot90(image, turn))
    for box, side, hits in _faces(turned, search):
        eyes, guessed = _eyes(turned, box[:2])
        if hits >= search.hits[guessed]:
            eyes = np.clip(turned_back(eyes, turn, image.shape), 0, np.array(image.shape[::-1]) - 1)
            yield Sighting(eyes, turned_back(box[2], turn, image.shape), side, hits, guessed)


def _faces(image: Pixels, search: _Search) -> Iterator[tuple[Array, float, int]]:
    """Of each face box, in the original: the eyes' usual places and its centre (3, 2), its side, and its hits."""
    copy = Reduced(image, cascade.WINDOW / search.smallest_face / math.sqrt(image.size))
    height, width = copy.image.shape
    border = round(search.border * min(height, width))
    back = cv2.getRotationMatrix2D((width / 2, height / 2), search.tilt, 1)
    back[:, 2] -= back[:, :2] @ (border, border)
    size, flags = (width + 2 * border, height + 2 * border), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    searched = cv2.warpAffine(_stretched(copy.image), back, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    boxes, counts = cascade.grouped(cascade.hits(FACE_CASCADE, searched), search.hits[0])
    boxes = cascade.clipped(boxes, searched)
    for side, hits, x, y in sorted(((b[2], n, b[0], b[1]) for b, n in zip(boxes, counts, strict=True)), reverse=True):
        usual = np.vstack([USUAL_EYES, (BOX / 2, BOX / 2)]) * side / BOX + (x, y) - 0.5
        yield copy.to_original(usual @ back[:, :2].T + back[:, 2]), side * copy.step.mean(), int(hits)


def _eyes(image: Pixels, usual: Array) -> tuple[Array, int]:
    """The eyes (2, 2) near their `usual` places, and how many were not found and so stay there."""
    points, guessed = _eyes_in_box(image, usual)
    if not guessed and abs(np.angle(as_complex(points[1] - points[0]) / as_complex(usual[1] - usual[0]))) > LEVEL:
        again, missed = _eyes_in_box(image, points)  # the eye cascades are most exact on a level face
        return points if missed else again, 0
    return points, guessed


def _eyes_in_box(image: Pixels, usual: Array) -> tuple[Array, int]:
    box = Face(image, usual, _BOX_CROP).crops()[0]
    found = [_eye(box, side) for side in (0, 1)]
    moves = np.array([(0, 0) if eye is None else eye - place for eye, place in zip(found, USUAL_EYES, strict=True)])
    to_image = as_complex(usual[1] - usual[0]) / as_complex(USUAL_EYES[1] - USUAL_EYES[0])
    return usual + as_points(as_complex(moves) * to_image), sum(eye is None for eye in found)


def _eye(box: Pixels, side: int) -> Array | None:
    """The mean of the densest cluster of hits, which is finer than any one hit."""
    left, top = (USUAL_EYES[side] - EYE_REGION / 2).astype(int)
    region = _stretched(box[top : top + EYE_REGION, left : left + EYE_REGION])
    for name, pupil in EYE_CASCADES[side]:
        hits = np.array(sorted(cascade.clipped(cascade.hits(name, region, EYE_SIZES), region).tolist()))
        if len(hits) >= EYE_HITS:
            pupils = hits[:, :2] + hits[:, 2:] * pupil
            near = np.linalg.norm(pupils[:, None] - pupils, axis=2) < EYE_SPREAD
            return np.asarray(pupils[near[near.sum(1).argmax()]].mean(0) + np.array([left, top]))
    return None


def _stretched(image: Pixels) -> Pixels:
    """With more contrast, because OpenCV's cascades skip faint windows: dim pictures and dark skin would fail."""
    darkest, brightest = np.percentile(image[::2, ::2], (0, 99))
    gain = min(255 / max(brightest - darkest, 1), MOST_GAIN)
    return np.asarray(cv2.addWeighted(image, gain, image, 0, -gain * darkest), np.uint8)
