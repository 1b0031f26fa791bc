"""Train the appearance model and fit it, on the workers."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.datasets.landmarks import Scheme
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Run
from faceflow.engine.store import Block, DamagedBlockError
from faceflow.faces.aam import portrait, training
from faceflow.faces.aam.model import AAM
from faceflow.faces.alignment import eye_distance
from faceflow.pipeline.located import Located
from faceflow.pipeline.shots import Shots
from faceflow.pipeline.versions import code_version

FAILED_FIT = b"the appearance model found no fit"


@dataclass(frozen=True)
class Fits:
    faces: Located  # a failed fit keeps its landmarks, to be measured and shown
    start: Array  # (n, points, 2) the mean shape at the located eyes
    likeness: Array
    marks: Located | None = None  # the same faces as they were marked

    def errors(self, landmarks: Array) -> Array:
        """(n, points) in marked eye distances; NaN where either point is unknown."""
        assert self.marks is not None
        scale = np.where(self.marks.failures == b"", eye_distance(self.marks.points), np.nan)
        return np.asarray(np.linalg.norm(landmarks - self.marks.landmarks, axis=2) / scale[:, None])


def train_model(run: Run, faces: Located, seed: int) -> Block:
    """From marked `faces`: all of them or, beyond the model's limit, those that a hash of their content chooses."""
    faces = faces.take(np.argsort(faces.keys())[: training.MOST_FACES])
    keys, marks = faces.keys(), portrait.to_portrait(faces.landmarks, faces.points)
    training.check(marks)
    cutting = [Call(_portraits, (faces.take(part).shots(),)) for part in partition(keys, 128, 128)]
    job = faces.job(fingerprint(code_version(_train), keys, seed), Call(_train, (marks, seed), cutting))
    return run.compute("aam", [job])[0]


def fit(run: Run, scheme: Scheme, model: Block, eyes: Located) -> Fits:
    found: Arrays = {name: np.full((len(eyes), scheme.points, 2), np.nan) for name in ("landmarks", "start")}
    found |= {"likeness": np.full(len(eyes), np.nan), "failed": np.zeros(len(eyes), bool)}
    eyes, stored = replace(eyes, parents=(model,)), (model, model.content_digest())
    if len(usable := eyes.usable):
        for name, values in eyes.take(usable).each(run, "fit", _fit, stored, (128, 1024)).items():
            found[name][usable] = values
    faces = replace(eyes, points=scheme.five_points(found["landmarks"]), landmarks=found["landmarks"])
    return Fits(faces.failing(found["failed"], FAILED_FIT), found["start"], found["likeness"])


def mean_by_face(errors: Array) -> Array:
    """(n,) over each face's known points; NaN where it has none."""
    known = (~np.isnan(errors)).sum(axis=1)
    return np.asarray(np.nansum(errors, axis=1) / np.where(known, known, np.nan))


def error_summary(fits: Fits, scheme: Scheme, is_probe: Array) -> dict[str, Any]:
    """The `landmark_error` of a summary. It covers every fit of a marked image, the failed ones too."""

    def mean(errors: Array) -> float | None:
        means = mean_by_face(errors)
        return None if np.isnan(means).all() else float(np.nanmean(means))

    errors = fits.errors(fits.faces.landmarks)
    means = mean_by_face(errors)
    means = means[~np.isnan(means)]
    spread = {"median": np.median(means), "sd": means.std(), "max": means.max()} if len(means) else {}
    return {
        "mean": mean(errors),
        **{name: float(spread[name]) if spread else None for name in ("median", "sd", "max")},
        "probes": mean(errors[is_probe]),
        "start": mean(fits.errors(fits.start)),
        "groups": {group: mean(errors[:, list(members)]) for group, members in scheme.groups.items()},
        "measured": len(means),
        "fits": int((~np.isnan(fits.likeness)).sum()),
        "failed": int((fits.faces.failures == FAILED_FIT).sum()),
    }


def _portraits(shots: Shots) -> Array:
    return np.array([portrait.cut(*face) for face in zip(shots.images(), shots.points, strict=True)])


def _train(portraits: list[Array], marks: Array, seed: int) -> Arrays:
    return training.train(np.concatenate(portraits), marks, seed)


@lru_cache(maxsize=2)
def _opened(model: Block, digest: str) -> AAM:
    arrays = model.read()
    if model.content_digest() != digest:
        raise DamagedBlockError(f"{model.path} was replaced during the run")
    return AAM(arrays)


def _fit(model: tuple[Block, str], shots: Shots) -> Arrays:
    aam = _opened(*model)
    fits = [aam.fit(*face) for face in zip(shots.images(), shots.points, strict=True)]
    arrays = dict(zip(("landmarks", "likeness", "failed"), map(np.array, zip(*fits, strict=True)), strict=True))
    return arrays | {"start": portrait.to_image(aam.mean, shots.points)}
