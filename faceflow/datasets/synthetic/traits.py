"""What is drawn by chance: a subject's lasting traits, and the conditions of one sitting.

Lengths are in eye distances, with the eyes near (-0.5, 0) and (0.5, 0) and y pointing down. Colours are BGR in 0..1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from faceflow.arrays import Array

_DARK_SKIN, _LIGHT_SKIN = np.array([0.24, 0.33, 0.50]), np.array([0.66, 0.74, 0.92])
_HAIR = np.array([[0.08, 0.08, 0.09], [0.09, 0.13, 0.20], [0.14, 0.22, 0.34], [0.26, 0.42, 0.54], [0.44, 0.44, 0.45]])
_IRISES = np.array([[0.08, 0.12, 0.20], [0.10, 0.18, 0.30], [0.36, 0.28, 0.20], [0.18, 0.26, 0.20]])


def _blobs(random: np.random.Generator, count: int, radii: tuple[float, float], strength: float) -> Array:
    """(count, 5) Gaussian patches scattered over the face, as x, y, x radius, y radius, height."""
    places = random.uniform((-1, -0.9), (1, 1.8), (count, 2))
    return np.column_stack([places, random.uniform(*radii, (count, 2)), random.normal(0, strength, count)])


@dataclass(frozen=True)
class Identity:
    skin: Array
    hair: Array
    iris: Array
    half_width: float
    chin: float
    squareness: float
    hairline: float
    parting: float
    hair_length: float
    eye_width: float
    eye_height: float
    eye_tilt: float
    brow_height: float
    brow_width: float
    brow_thickness: float
    brow_arch: float
    brow_tilt: float
    nose_length: float
    nose_width: float
    nose_height: float
    mouth_drop: float
    mouth_width: float
    lips: float
    beard: float
    glasses: bool
    complexion: Array  # blobs of darker and lighter skin
    bones: Array  # blobs of relief

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        between = random.uniform
        bones = _blobs(random, 10, (0.14, 0.3), 0.022)
        return cls(
            skin=_DARK_SKIN + (_LIGHT_SKIN - _DARK_SKIN) * between(),
            hair=_HAIR[random.integers(len(_HAIR))] * between(0.8, 1.1),
            iris=_IRISES[random.integers(len(_IRISES))],
            half_width=between(1.02, 1.18),
            chin=between(1.72, 1.98),
            squareness=between(1.8, 2.5),
            hairline=between(-1.25, -0.8),
            parting=between(-0.2, 0.2),
            hair_length=between(-0.1, 0.3) if between() < 0.6 else between(1.0, 2.2),
            eye_width=between(0.2, 0.245),
            eye_height=between(0.07, 0.1),
            eye_tilt=between(-0.025, 0.015),
            brow_height=between(0.24, 0.35),
            brow_width=between(0.27, 0.35),
            brow_thickness=between(0.05, 0.11),
            brow_arch=between(0.03, 0.1),
            brow_tilt=between(-0.03, 0.04),
            nose_length=between(0.62, 0.78),
            nose_width=between(0.23, 0.32),
            nose_height=between(0.16, 0.26),
            mouth_drop=between(0.34, 0.44),
            mouth_width=between(0.35, 0.46),
            lips=between(0.06, 0.11),
            beard=between(0.3, 0.7) if between() < 0.2 else 0.0,
            glasses=bool(between() < 0.15),
            complexion=np.vstack([_blobs(random, 24, (0.08, 0.25), 0.055), _blobs(random, 60, (0.03, 0.08), 0.075)]),
            bones=np.vstack([bones, bones * (-1, 1, 1, 1, 1)]),
        )


@dataclass(frozen=True)
class Sitting:
    expression: str
    smile: float
    gape: float
    brow_lift: float
    eyes_open: float
    gaze: float
    lighting: str
    light: Array  # unit vector towards the lamp
    exposure: Array
    turn: Array  # how far the nearest parts of the face move in x and y as the head turns and nods
    roll: float  # radians
    zoom: float
    shift: Array
    wall: Array
    shirt: Array
    blemishes: Array  # blobs that last one sitting

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        between = random.uniform
        expression = ("neutral", "neutral", "smiling", "surprised")[random.integers(4)]
        smiling, surprised = expression == "smiling", expression == "surprised"
        side = int(random.integers(-1, 2))
        light = np.array([0.25 * side + between(-0.15, 0.15), between(-0.55, -0.2), 1])
        return cls(
            expression=expression,
            smile=between(0.5, 1) if smiling else between(-0.2, 0.2),
            gape=between(0.03, 0.09) if smiling or surprised else 0.0,
            brow_lift=between(0.03, 0.06) if surprised else between(-0.015, 0.015),
            eyes_open=between(0.9, 1.1) + 0.15 * (surprised - smiling),
            gaze=between(-0.08, 0.08),
            lighting=("left", "front", "right")[side + 1],
            light=light / np.linalg.norm(light),
            exposure=between(0.88, 1.1) * between(0.96, 1.04, 3),
            turn=between(-1, 1, 2) * (0.18, 0.12),
            roll=between(-0.1, 0.1),
            zoom=between(0.92, 1.08),
            shift=between(-0.16, 0.16, 2),
            wall=between(0.45, 0.8) * between(0.88, 1.12, 3),
            shirt=between(0.12, 0.6, 3),
            blemishes=_blobs(random, 16, (0.06, 0.3), 0.03),
        )
