"""The eye errors that are forced: three maps and four curves, each error scored once."""

from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.faces.alignment import as_complex, as_points, eye_distance

REACH = 8  # steps each way, which makes 17
STEPS = np.arange(-REACH, REACH + 1)
MAPS = {"eye1": (1, 0), "eye2": (0, 1), "both": (1, 1)}  # which eyes move
CURVES = ("shift_x", "shift_y", "scale", "rotation")


def affordable_stride(points: int) -> int:
    """For a recognizer whose perturbation grid has that many points an eye by default."""
    return 1 if points >= 25 else 2 if points >= 13 else 4


def scale_of(error: Array) -> Array:
    """The ratio of eye distances where each eye moves outwards by `error` eye distances."""
    return np.asarray(1 + 2 * error)


def angle_of(error: Array) -> Array:
    """The clockwise turn about the eyes' midpoint, in radians, that moves each eye by `error` eye distances."""
    return np.asarray(2 * np.arcsin(error))


@dataclass(frozen=True)
class ForcedErrors:
    """Moves are complex numbers in eye distances. The first is no move at all."""

    shifts: Array  # (n, eye) along the image's axes
    twists: Array  # (n, eye) along and across the line between the eyes
    maps: Array  # (map, y, x) indices into these; -1 where the cell is not measured
    curves: Array  # (curve, step) indices into these

    @classmethod
    def plan(cls, step: float, stride: int) -> "ForcedErrors":
        places: dict[tuple[complex, ...], int] = {(0, 0, 0, 0): 0}

        def place(*move: complex) -> int:
            return places.setdefault(move, len(places))

        errors = STEPS * step
        maps = np.full((len(MAPS), len(STEPS), len(STEPS)), -1)
        for cells, (first, second) in zip(maps, MAPS.values(), strict=True):
            moves = errors[::stride] + 1j * errors[::stride, None]
            cells[::stride, ::stride] = [[place(first * move, second * move, 0, 0) for move in row] for row in moves]
        curves = [[place(move, move, 0, 0) for move in line] for line in (errors, 1j * errors)]
        for factors in (scale_of(errors), np.exp(1j * angle_of(errors))):
            curves.append([place(0, 0, -move, move) for move in (factors - 1) / 2])
        moves = np.array(list(places), complex)
        return cls(moves[:, :2], moves[:, 2:], maps, np.array(curves))

    def __len__(self) -> int:
        return len(self.shifts)

    @property
    def sizes(self) -> Array:
        """(n,) how far each error moves the eye that it moves most."""
        return np.asarray(np.abs(self.shifts + self.twists).max(1).round(9))

    def in_pixels(self, points: Array) -> Array:
        """(n, eye, xy) offsets for a face with these points."""
        return as_points(self.shifts * eye_distance(points) + self.twists * as_complex(points[1] - points[0]))
