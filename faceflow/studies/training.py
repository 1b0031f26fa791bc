"""Train a recognizer: the workers cut the crops, and one of them fits the model."""

from math import prod

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.blocks import partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.errors import InputError
from faceflow.faces.alignment import Face, eye_distance
from faceflow.plugins.faults import calling
from faceflow.recognizers.base import Recognizer, TrainingSet
from faceflow.studies.eyes import Eyes
from faceflow.studies.images import Images
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots

MOST_CROP_BYTES = 2**31
MOST_COPIES = 30_000  # in all; beyond this each image gives a seeded choice of its perturbed copies


def _copies(recognizer: Recognizer, images: int) -> int:
    return min(len(recognizer.training_offsets), max(MOST_COPIES // max(images, 1), 1))


def crop_bytes(recognizer: Recognizer, images: int) -> int:
    """The size of the training set in memory. More than can be trained on is refused."""
    each = _copies(recognizer, images) * prod(recognizer.crop.shape)
    if images * each > MOST_CROP_BYTES:
        raise InputError(
            f"{type(recognizer).__name__} can train on at most {MOST_CROP_BYTES // each:,} images, "
            f"and there are {images:,}. Give fewer rows the role train."
        )
    return images * each


def training_job(model: Model, images: Images, rows: Array, eyes: Eyes) -> Job:
    """`eyes` are those of `rows`. Images that failed are left out."""
    recognizer, usable = model.create(), eyes.usable
    landmarks = np.zeros((len(rows), 0, 2))
    if recognizer.needs_landmarks:
        counts = images.landmark_counts[rows]
        if not counts[usable].any():
            raise InputError(
                f"The recognizer {model.name!r} trains on landmarks, and no training image in {images.manifest.url} "
                "has any. Add a landmarks column."
            )
        count = np.bincount(counts[usable][counts[usable] > 0]).argmax()
        usable, landmarks = usable[counts[usable] == count], images.landmarks[rows, :count]
    if not len(usable):
        reasons = "; ".join(sorted({reason.decode() for reason in eyes.failures}))
        raise InputError(f"No training image in {images.manifest.url} can be used: {reasons}.")
    crop_bytes(recognizer, len(usable))
    rows, points, landmarks = rows[usable], eyes.points[usable], landmarks[usable]
    keys = images.keys(rows, points, landmarks)
    parts = partition(keys, 64, 512)
    order = np.concatenate(parts)
    subjects = np.unique(images.subjects[rows[order]], return_inverse=True)[1]
    copies = _copies(recognizer, len(rows))
    cutting = [Call(_cut, (model, images.shots(rows[part], points[part]), landmarks[part], copies)) for part in parts]
    key = fingerprint(model, keys[order])
    return Job(
        key, Call(_fit, (model, np.repeat(subjects, copies)), cutting), images.subjects[rows].tolist(), model.blocks
    )


def train(run: Run, models: list[Model], images: Images, rows: Array, eyes: Eyes) -> list[Model]:
    """The models ready for use: with their files in the store and, side by side, trained if they train."""
    models = [model.with_files(run) for model in models]
    learners = [model for model in models if model.create().trains]
    blocks = run.compute("train", [training_job(model, images, rows, eyes) for model in learners])
    trained = dict(zip(learners, blocks, strict=True))
    return [model.with_block(trained[model]) if model in trained else model for model in models]


def _cut(model: Model, shots: Shots, landmarks: Array, copies: int) -> tuple[Array, Array]:
    recognizer = model.create()
    crops, shapes = [], []
    images = shots.images(recognizer.crop.colour)
    for image, digest, points, shape in zip(images, shots.digests, shots.points, landmarks, strict=True):
        others = 1 + np.random.default_rng(int(digest, 16)).permutation(len(recognizer.training_offsets) - 1)
        offsets = recognizer.training_offsets[[0, *np.sort(others[: copies - 1])]] * eye_distance(points)
        face = Face(image, points, recognizer.crop, np.abs(offsets).max())
        crops.append(face.crops(offsets))
        shapes += [face.to_crop(shape)] * len(offsets)
    return np.concatenate(crops), np.array(shapes)


def _fit(parts: list[tuple[Array, Array]], model: Model, subjects: Array) -> Arrays:
    recognizer = model.create()
    crops, landmarks = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    with calling(recognizer, "train", image=""):
        trained = recognizer.train(TrainingSet(crops, subjects, landmarks if recognizer.needs_landmarks else None))
        arrays = {name: np.asarray(array) for name, array in trained.items()}
    for name in (name for name, array in arrays.items() if array.dtype.kind not in "biufc"):
        raise InputError(
            f"The recognizer {model.name!r} must return numeric arrays from train, and {name!r} is not one."
        )
    return arrays
