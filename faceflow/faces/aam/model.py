"""Fit a trained model to a face, by cascaded regression on what its appearance modes leave unexplained."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.faces.aam import portrait
from faceflow.faces.aam.appearance import Mesh, describe, likeness
from faceflow.faces.aam.shapes import pose
from faceflow.faces.alignment import as_complex, as_points

FORMAT = 1
JUDGING_STAGE = 2  # the stage whose appearance tells a fit from a failure
DOUBT = 0.1  # a fit whose likeness passes by less than this starts again from each of RETRIES
AGREEMENT = 0.09  # eye distances: if most retries end this near the best one, it may also fall short by DOUBT
# Each eye's offset, in eye distances: neither moved, both together, and each alone.
RETRIES = 0.25 * np.array(
    [(0, 0), *((way * a, way * b) for way in (1, 1j, -1, -1j) for a, b in ((1, 1), (1, 0), (0, 1)))]
)


class Fit(NamedTuple):
    points: Array  # (points, 2) in the image
    likeness: float  # of the appearance under the points to the model's mean, from -1 to 1
    failed: bool


class Stage(NamedTuple):
    """One step of the cascade, at one scale."""

    level: Array  # (1,) of the pyramid
    appearance: Array  # (features,) the mean appearance
    regressor: Array  # (features, modes): from the appearance's residual to a step along each shape mode
    bias: Array  # (modes,)
    mesh: Mesh

    def step(self, features: Array, mean: Array, modes: Array, shapes: Array) -> Array:
        """The `shapes` (n, points) that had `features`, moved towards the face."""
        steps = (features - self.appearance) @ self.regressor + self.bias
        return np.asarray(shapes + pose(mean, shapes)[0] * (steps @ modes.view(np.float64)).view(np.complex128))


def look(mesh: Mesh, level: int, mean: Array, pyramid: Sequence[Pixels], owners: Array, shapes: Array) -> Array:
    return describe(mesh, mean, pyramid[level], owners, shapes / 2**level)


class AAM:
    """`model` is what `training.train` returned."""

    def __init__(self, model: Arrays) -> None:
        self.mean, self.modes = as_complex(model["mean"]), as_complex(model["modes"])
        self.least_likeness = float(model["least_likeness"][0])
        self.stages = []
        for number in range(int(model["stages"][0])):
            mesh = Mesh(*(np.ascontiguousarray(model[f"{name}_{number}"]) for name in Mesh._fields))
            mesh = mesh._replace(anchor_offsets=as_complex(mesh.anchor_offsets))
            self.stages.append(Stage._make([*(model[f"{name}_{number}"] for name in Stage._fields[:-1]), mesh]))

    def fit(self, image: Pixels, eyes: Array) -> Fit:
        """The landmarks of the face in a grey `image` whose `eyes` (2, 2) are roughly known."""
        pyramid = portrait.pyramid(portrait.cut(image, eyes)[None])
        shapes, scores = self.descend(pyramid, self.mean[None])
        if scores[0] < self.least_likeness + DOUBT:
            moved = portrait.EYES + RETRIES * portrait.EYE_DISTANCE
            shapes, scores = self.descend(pyramid, portrait.follow_eyes(self.mean, portrait.EYES, moved))
        best = int(scores.argmax())
        # A beard or glasses lower the likeness of a right fit too, but then the starts end in one place.
        agreed = np.median(np.abs(shapes - shapes[best]).mean(axis=1)) <= AGREEMENT * portrait.EYE_DISTANCE
        passed = scores[best] >= self.least_likeness - DOUBT * agreed
        return Fit(portrait.to_image(shapes[best], eyes), float(scores[best]), not passed)

    def descend(self, pyramid: Sequence[Pixels], shapes: Array) -> tuple[Array, Array]:
        """Where each of the starting `shapes` (n, points) in one portrait ends, and the likeness there."""
        owners = np.zeros(len(shapes), int)
        for stage in (self.stages[0], *self.stages):  # the coarsest twice, to come from further away
            features = look(stage.mesh, stage.level[0], self.mean, pyramid, owners, shapes)
            shapes = stage.step(features, self.mean, self.modes, shapes)
        judge = self.stages[JUDGING_STAGE]
        return shapes, likeness(look(judge.mesh, judge.level[0], self.mean, pyramid, owners, shapes), judge.appearance)


def pack(mean: Array, modes: Array, stages: Sequence[Stage], least_likeness: float) -> Arrays:
    """The model as real arrays, each of one dimension or more."""
    model = {"format": np.array([FORMAT]), "stages": np.array([len(stages)]), "mean": mean, "modes": modes}
    for number, stage in enumerate(stages):
        parts = stage._asdict() | stage.mesh._asdict()
        model |= {f"{name}_{number}": values for name, values in parts.items() if name != "mesh"}
    model["least_likeness"] = np.array([least_likeness])
    return {name: as_points(values) if np.iscomplexobj(values) else values for name, values in model.items()}
