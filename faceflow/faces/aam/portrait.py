"""The picture in which the model works: a face with room around it, its eyes level and at a fixed place."""

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.datasets.profiles import eye_pair
from faceflow.faces.alignment import Crop, Face, as_complex, as_points

EYE_DISTANCE = 56
PORTRAIT = Crop(217, 225, template=((80, 80), (80 + EYE_DISTANCE, 80)))
MIDDLE = (PORTRAIT.width - 1) / 2
EYES = as_complex(np.array(PORTRAIT.template))


def cut(image: Pixels, eyes: Array) -> Pixels:
    """The portrait of a grey image. The image's edge is repeated, since a black border would pass for an outline."""
    face = Face(image, eyes, PORTRAIT)
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (PORTRAIT.width, PORTRAIT.height)
    return np.asarray(cv2.warpAffine(face.image, face.warps()[0], size, flags=flags, borderMode=cv2.BORDER_REPLICATE))


def pyramid(portraits: Pixels) -> tuple[Pixels, Pixels]:
    """(n, height, width) as they are, and at half the size."""
    return portraits, np.stack([cv2.pyrDown(portrait) for portrait in portraits])


def follow_eyes(shapes: Array, old: Array, new: Array) -> Array:
    """Complex `shapes` under the similarity that carries the eyes `old` (..., 2) to `new` (..., 2)."""
    return np.asarray((shapes - old[..., :1]) * np.diff(new) / np.diff(old) + new[..., :1])


def to_portrait(points: Array, eyes: Array) -> Array:
    """(..., points) complex, from `points` (..., points, 2) and `eyes` (..., 2 or more, 2) in the image."""
    return follow_eyes(as_complex(points), as_complex(eye_pair(eyes)), EYES)


def to_image(shape: Array, eyes: Array) -> Array:
    return as_points(follow_eyes(shape, EYES, as_complex(eye_pair(eyes))))
