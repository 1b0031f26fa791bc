"""Where each face's landmarks come from: its marks, or an appearance model trained and fitted on the workers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.datasets.landmarks import Scheme, read_landmarks
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block, DamagedBlockError
from faceflow.errors import InputError
from faceflow.faces.aam import portrait, training
from faceflow.faces.aam.model import AAM
from faceflow.faces.alignment import eye_distance
from faceflow.studies.components.faces import Faces
from faceflow.studies.eyes import Eyes
from faceflow.studies.images import Images
from faceflow.studies.shots import Shots
from faceflow.studies.versions import code_version

FAILED_FIT = b"the appearance model found no fit"


@dataclass(frozen=True)
class Fits:
    faces: Faces  # a failed fit keeps its landmarks, to be measured and shown
    start: Array  # (n, points, 2) the mean shape at the located eyes
    likeness: Array


def likely_points(urls: Sequence[str]) -> int:
    """The number of points on which a few of the landmark files agree, or 0. Only a run reads them all."""
    with suppress(InputError, OSError):
        counts = {len(read_landmarks(url, (1, 1))) for url in urls[:: len(urls) // 5 + 1]}
        return counts.pop() if len(counts) == 1 else 0
    return 0


def marked(images: Images, scheme: Scheme, rows: Array, eyes: Eyes) -> Faces:
    """`eyes` are the marked ones of `rows`."""
    counts, landmarks = images.landmark_counts[rows], np.full((len(rows), scheme.points, 2), np.nan)
    if (right := counts == scheme.points).any():
        landmarks[right] = images.landmarks[rows[right], : scheme.points]
    lacking = np.where(
        counts == 0, b"no landmarks", f"landmarks of another scheme than the {scheme.points}-point one".encode()
    )
    faces = Faces(rows, eyes.points, landmarks, images.failures[rows])
    return faces.failing(np.arange(len(rows)), np.where(right, eyes.failures, lacking))


def train_model(run: Run, images: Images, faces: Faces, seed: int) -> Block:
    """From marked `faces`: all of them or, beyond the model's limit, those that a hash of their content chooses."""
    keys = faces.keys(images)
    order = np.argsort(keys)[: training.MOST_FACES]
    faces, keys = faces.take(order), keys[order]
    marks = portrait.to_portrait(faces.landmarks, faces.points)
    training.check(marks)
    cutting = [
        Call(_portraits, (images.shots(faces.rows[part], faces.points[part]),)) for part in partition(keys, 128, 128)
    ]
    call = Call(_train, (marks, seed), cutting)
    return run.compute(
        "aam", [Job(fingerprint(code_version(), keys, seed), call, images.subjects[faces.rows].tolist())]
    )[0]


def fit(run: Run, images: Images, scheme: Scheme, model: Block, rows: Array, eyes: Eyes) -> Fits:
    """`eyes` are the located ones of `rows`."""
    places, digest = eyes.usable, model.content_digest()
    found: Arrays = {name: np.full((len(rows), scheme.points, 2), np.nan) for name in ("landmarks", "start")}
    found |= {"likeness": np.full(len(rows), np.nan), "failed": np.zeros(len(rows), bool)}

    def job(key: str, part: Array) -> Job:
        own = places[part]
        call = Call(_fit, (model, digest, images.shots(rows[own], eyes.points[own])))
        return Job(key, call, images.subjects[rows[own]].tolist(), [model])

    if len(places):
        keys = images.keys(rows[places], eyes.points[places])
        for name, values in run.per_item("fit", fingerprint(code_version(), digest), keys, job, (128, 1024)).items():
            found[name][places] = values
    faces = Faces(rows, scheme.five_points(found["landmarks"]), found["landmarks"], eyes.failures)
    return Fits(faces.failing(np.flatnonzero(found["failed"]), np.array(FAILED_FIT)), found["start"], found["likeness"])


def point_errors(landmarks: Array, marks: Faces) -> Array:
    """(n, points) in marked eye distances; NaN where either point is unknown."""
    scale = np.where(marks.failures == b"", eye_distance(marks.points), np.nan)
    return np.asarray(np.linalg.norm(landmarks - marks.landmarks, axis=2) / scale[:, None])


def mean_by_face(errors: Array) -> Array:
    """(n,) over each face's known points; NaN where it has none."""
    known = (~np.isnan(errors)).sum(axis=1)
    return np.asarray(np.nansum(errors, axis=1) / np.where(known, known, np.nan))


def error_summary(fits: Fits, marks: Faces, scheme: Scheme, is_probe: Array) -> dict[str, Any]:
    """The `landmark_error` of a summary. It covers every fit of a marked image, the failed ones too."""

    def mean(errors: Array) -> float | None:
        means = mean_by_face(errors)
        return None if np.isnan(means).all() else float(np.nanmean(means))

    errors = point_errors(fits.faces.landmarks, marks)
    means = mean_by_face(errors)
    means = means[~np.isnan(means)]
    spread = {"median": np.median(means), "sd": means.std(), "max": means.max()} if len(means) else {}
    return {
        "mean": mean(errors),
        **{name: float(spread[name]) if spread else None for name in ("median", "sd", "max")},
        "probes": mean(errors[is_probe]),
        "start": mean(point_errors(fits.start, marks)),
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


def _fit(model: Block, digest: str, shots: Shots) -> Arrays:
    aam = _opened(model, digest)
    fits = [aam.fit(*face) for face in zip(shots.images(), shots.points, strict=True)]
    arrays = dict(zip(("landmarks", "likeness", "failed"), map(np.array, zip(*fits, strict=True)), strict=True))
    return arrays | {"start": portrait.to_image(aam.mean, shots.points)}
