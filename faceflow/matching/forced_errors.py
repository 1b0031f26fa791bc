"""The eye errors that the sensitivity study forces: three maps and four curves, each error scored once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.profiles import eye_pair
from faceflow.faces.alignment import as_complex, as_points, eye_distance
from faceflow.faces.disturbances import Disturbance

REACH = 8  # steps each way, which makes 17
PARTS = 8  # the most into which a gap between two errors is cut at a time
STEPS = np.arange(-REACH, REACH + 1)
MAPS = {"eye1": (1, 0), "eye2": (0, 1), "both": (1, 1)}  # which eyes move
CURVES = ("shift_x", "shift_y", "scale", "rotation")
_COMPASS = np.array([1, -1, 1j, -1j, *(np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / np.sqrt(2))])


def scale_of(error: Array) -> Array:
    """The ratio of eye distances where each eye moves outwards by `error` eye distances."""
    return np.asarray(1 + 2 * error)


def angle_of(error: Array) -> Array:
    """The clockwise turn about the eyes' midpoint, in radians, that moves each eye by `error` eye distances."""
    return np.asarray(2 * np.arcsin(error))


@dataclass(frozen=True, eq=False)
class ForcedErrors(Disturbance):
    """Moves are complex numbers in eye distances. The first is no move at all."""

    shifts: Array  # (n, eye) along the image's axes
    twists: Array  # (n, eye) along and across the line between the eyes
    members: dict[str, Array]  # for each map and curve, indices into these

    @classmethod
    def of(cls, errors: Mapping[str, Array]) -> "ForcedErrors":
        """A map's errors are complex, and a curve's are real. `members` has their shapes."""
        places: dict[tuple[complex, ...], int] = {(0, 0, 0, 0): 0}
        members = {}
        for kind, own in errors.items():
            moves = map(tuple, _moves(kind, own.ravel()).tolist())
            members[kind] = np.array([places.setdefault(move, len(places)) for move in moves], int).reshape(own.shape)
        shifts, twists = np.split(np.array(list(places), complex), 2, axis=1)
        return cls(shifts, twists, members)

    @classmethod
    def lattice(cls, step: float, stride: int) -> "ForcedErrors":
        """The curves at every step, and the maps (y, x) at every `stride`th."""
        errors = STEPS * step
        cells = errors[::stride] + 1j * errors[::stride, None]
        return cls.of(dict.fromkeys(MAPS, cells) | dict.fromkeys(CURVES, errors))

    @classmethod
    def between(cls, gaps: Mapping[str, tuple[float, float]], finest: float) -> "ForcedErrors":
        """Each kind's gap between two sizes, cut evenly: both ways along a curve, and eight ways on a map."""
        parts = {kind: min(math.ceil((high - low) / finest - 1e-6), PARTS) for kind, (low, high) in gaps.items()}
        sizes = {kind: np.linspace(*gap, parts[kind] + 1)[1:-1, None].round(9) for kind, gap in gaps.items()}
        return cls.of({kind: own * (_COMPASS if kind in MAPS else _COMPASS[:2].real) for kind, own in sizes.items()})

    @property
    def size(self) -> int:
        return len(self.shifts)

    @property
    def lengths(self) -> Array:
        """(n,) how far each error moves the eye that it moves most."""
        return np.asarray(np.abs(self.shifts + self.twists).max(1).round(9))

    def moves(self, points: Array) -> Array:
        first, second = eye_pair(points)
        return as_points(self.shifts * eye_distance(points) + self.twists * as_complex(second - first))


def _moves(kind: str, errors: Array) -> Array:
    """(n, 4): each eye's shift, then each eye's twist."""
    if kind in ("scale", "rotation"):
        factors = scale_of(errors) if kind == "scale" else np.exp(1j * angle_of(errors))
        return np.outer((factors - 1) / 2, (0, 0, -1, 1))
    return np.outer(errors * (1j if kind == "shift_y" else 1), (*MAPS.get(kind, (1, 1)), 0, 0))
