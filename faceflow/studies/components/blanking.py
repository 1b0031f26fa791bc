"""Any other recognizer: it gets its usual crop, of an image that is black outside the region."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Run
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import UNPERTURBED, Face
from faceflow.faces.regions import blank
from faceflow.studies.components.faces import Faces, Layout
from faceflow.studies.components.scoring import Scorer
from faceflow.studies.embedding import compare, embed_each
from faceflow.studies.eyes import Eyes
from faceflow.studies.images import Images
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots
from faceflow.studies.training import training_job


@dataclass(frozen=True)
class BlankedShots(Shots):
    landmarks: Array
    layout: Layout
    case: int

    def images(self, colour: bool = False) -> Iterator[Pixels]:
        for image, eyes, landmarks in zip(super().images(colour), self.points, self.landmarks, strict=True):
            yield blank(image, eyes, self.layout.outline(self.case, landmarks, eyes))


@dataclass(frozen=True)
class _BlankedImages(Images):
    """What the shared training stage takes for the images."""

    layout: Layout
    case: int

    def shots(self, rows: Array, points: Array | None = None) -> Shots:
        shots = super().shots(rows, points)
        return BlankedShots(**vars(shots), landmarks=self.landmarks[rows], layout=self.layout, case=self.case)

    def keys(self, rows: Array, *more: Array) -> Array:
        region = np.full(len(rows), fingerprint(self.layout, self.case), "S32")
        return super().keys(rows, *more, self.landmarks[rows], region)


@dataclass(frozen=True)
class Blanked(Scorer):
    layout: Layout
    models: tuple[Model, ...]  # one a case
    block_size = 64

    @classmethod
    def train(cls, run: Run, images: Images, layout: Layout, model: Model, faces: Faces) -> "Blanked":
        """A recognizer that trains does so for each case, on `faces` blanked in the same way."""
        model, cases = model.with_files(run), range(len(layout.regions))
        if not model.create().trains:
            return cls(layout, (model,) * len(cases))
        landmarks = np.full((len(images.urls), *faces.landmarks.shape[1:]), np.nan)
        landmarks[faces.rows] = faces.landmarks
        known = replace(images, landmarks=landmarks, landmark_counts=np.full(len(landmarks), landmarks.shape[1]))
        eyes = Eyes(faces.points, faces.failures, *np.zeros((2, len(faces.rows)), int))
        blanked = (_BlankedImages(**vars(known), layout=layout, case=case) for case in cases)
        jobs = (training_job(model, case, faces.rows, eyes) for case in blanked)
        blocks = run.compute("train", [replace(job, parents=[*job.parents, *layout.parents]) for job in jobs])
        return cls(layout, tuple(model.with_block(block) for block in blocks))

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.layout, self.models)

    @property
    def parents(self) -> Sequence[Block]:
        return [*self.layout.parents, *dict.fromkeys(block for model in self.models for block in model.blocks)]

    def embedding(self, images: Images, faces: Faces, cuts: Sequence[Array]) -> Call:
        return Call(self._embed, (images.shots(faces.rows, faces.points), faces.landmarks))

    def distances(self, case: int, probes: Array, gallery: Array) -> Array:
        return compare(self.models[case].open(), probes, gallery)

    def _embed(self, shots: Shots, landmarks: Array) -> Arrays:
        arrays = {}
        for case, model in enumerate(self.models):
            recognizer = model.open()
            blanked = BlankedShots(**vars(shots), landmarks=landmarks, layout=self.layout, case=case)
            pictures = zip(blanked.images(recognizer.crop.colour), shots.points, strict=True)
            made = list(
                embed_each(recognizer, ((Face(*picture, recognizer.crop), UNPERTURBED) for picture in pictures))
            )
            templates = [template for template in made if not isinstance(template, ImageError)]
            arrays[f"templates_{case}"] = np.concatenate(templates) if templates else np.zeros(0)
            arrays[f"embedded_{case}"] = np.array([not isinstance(template, ImageError) for template in made])
        return arrays
