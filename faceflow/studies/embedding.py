"""Embed the faces of a block, so that a face which the recognizer refuses fails alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from faceflow.arrays import Array
from faceflow.errors import ImageError, InputError
from faceflow.faces.alignment import UNPERTURBED, Face, eye_distance
from faceflow.matching.grid import Grid
from faceflow.plugins.faults import PluginError, calling, image_of, in_hand, made_from
from faceflow.recognizers.base import Recognizer
from faceflow.studies.shots import Shots

_GROUP_BYTES = 2**25  # of decoded images that wait for a full batch


def grid_faces(grid: Grid, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Face, Array]]:
    """Each probe's face, and the eye offsets of the whole grid."""
    for image, points in zip(probes.images(recognizer.crop.colour), probes.points, strict=True):
        between = float(eye_distance(points))
        face = Face(image, points, recognizer.crop, grid.reach(between))
        yield made_from(in_hand.image, face), grid.offsets(between)


def embed_each(
    recognizer: Recognizer, faces: Iterable[tuple[Face, Array]], forgiving: bool = False
) -> Iterator[Array | ImageError]:
    """For each face and its eye offsets (n, eye, xy): n templates, or why there are none.

    If `forgiving`, the unperturbed face stands in for any perturbation that the recognizer refuses.
    """
    for group in _groups(faces, 1 if in_hand.trail else 4 * recognizer.batch):  # a crash must point at one image
        for (face, offsets), templates in zip(group, _embed_group(recognizer, group), strict=True):
            refused = forgiving and isinstance(templates, ImageError)
            yield made_from(image_of(face), _one_by_one(recognizer, face, offsets) if refused else templates)


def compare(recognizer: Recognizer, probes: Array, gallery: Array) -> Array:
    """The recognizer's distances (probes, gallery), whose shape the kernels trust."""
    with calling(recognizer, "distances", image_of(probes)):
        distances = np.asarray(recognizer.distances(probes, gallery), np.float32)
    if distances.shape != (expected := (len(probes), len(gallery))):
        raise InputError(f"{type(recognizer).__name__}.distances gave the shape {distances.shape}, not {expected}.")
    return distances


def _groups(faces: Iterable[tuple[Face, Array]], enough: int) -> Iterator[list[tuple[Face, Array]]]:
    group, crops, size = [], 0, 0
    for face, offsets in faces:
        group.append((made_from(image_of(face), face), offsets))
        crops, size = crops + len(offsets), size + face.image.nbytes
        if crops >= enough or size > _GROUP_BYTES:
            yield group
            group, crops, size = [], 0, 0
    if group:
        yield group


def _embed_group(recognizer: Recognizer, group: list[tuple[Face, Array]]) -> list[Array | ImageError]:
    try:
        with calling(recognizer, "embed", image_of(group[0][0]) if len(group) == 1 else ""):
            templates = np.asarray(recognizer.embed_faces(group))
    except PluginError:
        for one in group if len(group) > 1 else ():
            _embed_group(recognizer, [one])  # to name the image, if one alone is to blame
        raise
    except ImageError as error:
        return [error] if len(group) == 1 else [_embed_group(recognizer, [one])[0] for one in group]
    ends = np.cumsum([len(offsets) for _, offsets in group])
    if len(templates) != ends[-1]:
        raise InputError(f"{type(recognizer).__name__}.embed gave {len(templates)} templates for {ends[-1]} crops.")
    refused = ImageError("the recognizer gave no template")
    return [part if np.isfinite(part).all() else refused for part in np.split(templates, ends[:-1])]


def _one_by_one(recognizer: Recognizer, face: Face, offsets: Array) -> Array | ImageError:
    (unperturbed,) = _embed_group(recognizer, [(face, UNPERTURBED)])
    if isinstance(unperturbed, ImageError):
        return unperturbed
    each = _embed_group(recognizer, [(face, offset[None]) for offset in offsets])
    return np.concatenate([unperturbed if isinstance(template, ImageError) else template for template in each])
