"""The outlines of one face in one sitting. The picture and the landmarks both come from these, so they agree."""

from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.synthetic.traits import Identity, Sitting

WIDEST, CROWN = 0.25, -1.5  # the heights of the head's widest part and of its top
SIDES = (-1, 1)


@dataclass(frozen=True)
class Lens:
    """The area between two arcs that meet at both ends: an eye, an eyebrow, a pair of lips."""

    x: float
    y: float
    half_width: float
    above: float
    below: float
    tilt: float = 0.0  # how far the right end lies below the middle, and the left end above it
    droop: float = 0.0  # how far both ends lie below the middle
    taper: float = 1.0  # 0.5 makes an ellipse; more makes the ends pointed

    def edges(self, along: Array) -> tuple[Array, Array]:
        """The y of the upper and of the lower arc, for `along` from -1 at the left end to 1 at the right."""
        middle = self.y + (self.tilt + self.droop * along) * along
        bulge = np.maximum(1 - along * along, 0) ** self.taper
        return middle - self.above * bulge, middle + self.below * bulge

    def outline(self, start: int) -> Array:
        """(8, 2): from the left (-1) or right (1) end over the top, and back underneath."""
        along = start * np.array([1, 0.5, 0, -0.5, -1, -0.5, 0, 0.5])
        return np.column_stack([self.x + along * self.half_width, np.where(np.arange(8) < 5, *self.edges(along))])


def oval(x: float, y: float, half_width: float, half_height: float) -> Lens:
    return Lens(x, y, half_width, half_height, half_height, taper=0.5)


class Anatomy:
    """The head seen from the front, in eye distances."""

    def __init__(self, who: Identity, when: Sitting) -> None:
        self.who = who
        self.chin = who.chin + when.gape / 2
        lid, thickness = who.eye_height * when.eyes_open, who.brow_thickness / 2
        self.eyes = [Lens(side / 2, 0.01, who.eye_width, lid, 0.7 * lid, side * who.eye_tilt) for side in SIDES]
        height = -who.brow_height - when.brow_lift
        self.brows = [
            Lens(side * 0.53, height, who.brow_width, thickness, thickness, side * who.brow_tilt, who.brow_arch, 0.4)
            for side in SIDES
        ]
        self.mouth = Lens(
            x=0,
            y=who.nose_length + who.mouth_drop + when.gape / 4,
            half_width=who.mouth_width * (1 + 0.14 * when.smile),
            above=0.8 * who.lips + when.gape / 2,
            below=1.15 * who.lips + when.gape / 2,
            droop=-0.08 * when.smile,
            taper=0.9,
        )

    def head(self, x: Array, y: Array) -> Array:
        """(len(y), len(x)): 0 in the middle of the head, rising to 1 at its outline."""
        down = np.abs(y - WIDEST) / np.where(y > WIDEST, self.chin - WIDEST, WIDEST - CROWN).astype(np.float32)
        return np.asarray(np.abs(x / self.who.half_width) ** self.who.squareness + down[:, None] ** 2.3)

    def landmarks(self) -> Array:
        """(58, 2) in IMM's order: jaw, the eyes and eyebrows (the image's right one first), mouth, nose."""
        who = self.who
        angles = np.linspace(-1.27, 1.27, 13)
        jaw_y = np.cos(angles)
        jaw_x = np.sign(angles) * who.half_width * np.maximum(1 - jaw_y**2.3, 0) ** (1 / who.squareness)
        jaw = np.column_stack([jaw_x, WIDEST + (self.chin - WIDEST) * jaw_y])
        wing = np.array([(0.45, 0.08), (0.55, 0.5), (0.95, 0.74), (1, 0.92), (0.55, 1.02)])
        nose = np.vstack([wing * (-1, 1), (0, 1.05), wing[::-1]]) * (who.nose_width, who.nose_length)
        eyes = [self.eyes[1].outline(1), self.eyes[0].outline(-1)]
        brows = [self.brows[1].outline(-1)[:5], self.brows[0].outline(1)[:5]]
        return np.vstack([jaw, *eyes, *brows, self.mouth.outline(-1), nose])
