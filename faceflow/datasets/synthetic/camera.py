"""Pose a portrait in front of a camera, and carry its landmarks along exactly."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.datasets.landmarks import SCHEMES
from faceflow.datasets.synthetic.anatomy import Anatomy
from faceflow.datasets.synthetic.canvas import LEFT, TOP
from faceflow.datasets.synthetic.portrait import portrait
from faceflow.datasets.synthetic.traits import Identity, Sitting

VIEW = (3.6, 4.8)  # the least width and height in view, in eye distances
VIEW_CENTRE = 0.3  # below the eyes
FINEST = 128  # the most pixels between the eyes at which a portrait is painted; larger pictures enlarge it
GRAIN = 4  # grey levels either way
LABEL = "SYNTHETIC"


@dataclass(frozen=True)
class Photograph:
    image: Pixels  # (height, width, 3) BGR
    landmarks: Array  # (58, 2) in IMM's order
    groups: dict[str, str]

    @property
    def eyes(self) -> Array:
        """(2, 2): the centres of the eyes' outlines, the image's left one first."""
        return SCHEMES[58].five_points(self.landmarks)[:2]


def photograph(who: Identity, random: np.random.Generator, size: tuple[int, int]) -> Photograph:
    """One sitting of a subject, at (width, height). The scene does not depend on the size."""
    when = Sitting.draw(random)
    face = Anatomy(who, when)
    width, height = size
    scale = min(width / VIEW[0], height / VIEW[1]) * when.zoom
    # A point z = x + yj of the turned head appears at the pixel gain * z + origin.
    gain = scale * np.exp(1j * when.roll)
    origin = complex(width - 1, height - 1) / 2 + scale * (complex(*when.shift) - VIEW_CENTRE * 1j)

    columns = ((np.arange(width) - origin) / gain).astype(np.complex64)
    rows = (np.arange(height)[:, None] * 1j / gain).astype(np.complex64)
    x, y = columns.real + rows.real, columns.imag + rows.imag
    nearness, (turn_x, turn_y), painted = _nearness(x, y), when.turn.tolist(), min(scale, FINEST)
    source_x, source_y = (x - turn_x * nearness - LEFT) * painted, (y - turn_y * nearness - TOP) * painted
    front = portrait(who, when, face, painted)
    image = cv2.remap(front, source_x, source_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    grain = random.integers(0, 2 * GRAIN + 1, (height, width), np.uint8)
    image = cv2.addWeighted(image, 1, cv2.cvtColor(grain, cv2.COLOR_GRAY2BGR), 1, -GRAIN)
    _label(image)

    turned = frontal = face.landmarks()
    for _ in range(12):  # invert the remap; each round shrinks the error at least threefold
        turned = frontal + when.turn * _nearness(*turned.T)[:, None]
    points = gain * (turned[:, 0] + 1j * turned[:, 1]) + origin
    groups = {"lighting": when.lighting, "expression": when.expression, "glasses": "yes" if who.glasses else "no"}
    return Photograph(np.asarray(image, np.uint8), np.column_stack([points.real, points.imag]), groups)


def _nearness(x: Array, y: Array) -> Array:
    """How far each point stands out towards the camera: the head's dome, and the nose on it."""
    across, down = x * x, (y - 0.5) ** 2
    return np.asarray(1 / (1 + across * (0.6 + across) + 0.3 * down) + 0.5 / (1 + 14 * across + 8 * down))


def _label(image: Array) -> None:
    """Say in the picture itself, under the chin, that it shows nobody."""
    height, width = image.shape[:2]
    band = max(round(min(height, width * 4 / 3) / 18), 1)
    size = band / 36
    (length, rise), _ = cv2.getTextSize(LABEL, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    image[-band:] = 40
    corner = ((width - length) // 2, height - (band - rise) // 2 - 2)
    cv2.putText(image, LABEL, corner, cv2.FONT_HERSHEY_SIMPLEX, size, (235, 235, 235), 1, cv2.LINE_AA)
