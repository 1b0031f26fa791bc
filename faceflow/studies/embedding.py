"""Embed the faces of a block, so that a face which the recognizer refuses fails alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from faceflow.arrays import Array
from faceflow.errors import ImageError, InputError
from faceflow.faces.alignment import Face, eye_distance
from faceflow.matching.grid import Grid
from faceflow.recognizers.base import Recognizer
from faceflow.studies.shots import Shots

_GROUP_BYTES = 2**25  # of decoded images that wait for a full batch


def grid_faces(grid: Grid, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Face, Array]]:
    """Each probe's face, and the eye offsets of the whole grid."""
    for image, points in zip(probes.images(recognizer.crop.colour), probes.points, strict=True):
        between = float(eye_distance(points))
        yield Face(image, points, recognizer.crop, grid.reach(between)), grid.offsets(between)


def embed_each(recognizer: Recognizer, faces: Iterable[tuple[Face, Array]]) -> Iterator[Array | ImageError]:
    """For each face and its eye offsets (n, eye, xy): n templates, or why there are none."""
    group, crops, size = [], 0, 0
    for face, offsets in faces:
        group.append((face, offsets))
        crops, size = crops + len(offsets), size + face.image.nbytes
        if crops >= 4 * recognizer.batch or size > _GROUP_BYTES:
            yield from _embed_group(recognizer, group)
            group, crops, size = [], 0, 0
    if group:
        yield from _embed_group(recognizer, group)


def _embed_group(recognizer: Recognizer, group: list[tuple[Face, Array]]) -> list[Array | ImageError]:
    try:
        templates = np.asarray(recognizer.embed_faces(group))
    except ImageError as error:
        return [error] if len(group) == 1 else [_embed_group(recognizer, [one])[0] for one in group]
    ends = np.cumsum([len(offsets) for _, offsets in group])
    if len(templates) != ends[-1]:
        raise InputError(f"{type(recognizer).__name__}.embed gave {len(templates)} templates for {ends[-1]} crops.")
    refused = ImageError("the recognizer gave no template")
    return [part if np.isfinite(part).all() else refused for part in np.split(templates, ends[:-1])]
