"""On a worker: each probe's rank at each forced error."""

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import Face, mask
from faceflow.recognizers.base import Recognizer
from faceflow.studies.embedding import compare, embed_each
from faceflow.studies.enrolment import Enrolled
from faceflow.studies.models import Model
from faceflow.studies.sensitivity.offsets import ForcedErrors
from faceflow.studies.shots import Shots, as_reasons


def rank_probes(model: Model, gallery: Block, shots: Shots, mates: Array, step: float, stride: int) -> Arrays:
    """`rank` (0 for none) and `mate_distance` as (probe, error), and why a probe fails even without an error.

    `mates` (probe, 2) is the range of gallery positions that each probe's subject has.
    """
    recognizer, enrolled, errors = model.open(), Enrolled.open(gallery), ForcedErrors.plan(step, stride)
    ranks = np.zeros((len(shots), len(errors)), np.int32)
    distances, failures = np.full(ranks.shape, np.nan, np.float32), [""] * len(shots)
    for probe, (image, points) in enumerate(zip(shots.images(recognizer.crop.colour), shots.points, strict=True)):
        offsets = errors.in_pixels(points)
        face = Face(image, points, recognizer.crop, np.abs(offsets).max())
        parts = list(embed_each(recognizer, [(face, offsets)]))
        accepted = np.ones(len(offsets), bool)
        if isinstance(parts[0], ImageError):  # refusing a badly cut face is a miss at that error alone
            parts = list(embed_each(recognizer, ((face, offset[None]) for offset in offsets)))
            accepted = np.array([not isinstance(part, ImageError) for part in parts])
            failures[probe] = "" if accepted[0] else str(parts[0])
        if templates := [part for part in parts if not isinstance(part, ImageError)]:
            found = _ranks(recognizer, np.concatenate(templates), enrolled, *mates[probe])
            ranks[probe, accepted], distances[probe, accepted] = found
    return {"rank": ranks, "mate_distance": distances, "failures": as_reasons(failures)}


def _ranks(recognizer: Recognizer, templates: Array, enrolled: Enrolled, start: int, stop: int) -> tuple[Array, Array]:
    """The mate's rank by subject, with ties against it, and its distance: for each template of one probe."""
    own = enrolled.between(start, stop)
    if own is None:
        return np.zeros(len(templates)), np.full(len(templates), np.nan)
    mate = np.fmin.reduce(compare(recognizer, templates, own.templates), axis=1)
    rank = np.ones(len(templates), np.int64)
    for pane in enrolled.panes():
        closer = compare(recognizer, templates, pane.templates) <= mate[:, None]
        closer[:, pane.subjects == own.subjects[0]] = False
        firsts = np.flatnonzero(np.diff(pane.subjects, prepend=-1))
        if len(firsts) < len(pane.subjects):
            closer = np.logical_or.reduceat(closer, firsts, axis=1)
        rank += np.count_nonzero(closer, axis=1)
    return np.where(np.isnan(mate), 0, rank), mate


def cut_examples(model: Model, shots: Shots, step: float, shown: Array) -> Arrays:
    """The recognizer's crops of one face at the errors `shown` of the full plan, on grey."""
    crop, points = model.open().crop, shots.points[0]
    offsets = ForcedErrors.plan(step, 1).in_pixels(points)[shown]
    crops = Face(next(shots.images(crop.colour)), points, crop, np.abs(offsets).max()).crops(offsets)
    crops[:, ~mask(crop)] = 128
    return {"crops": crops}
