"""Facial regions: the convex hull of some landmark groups, cut out or left alone in a blanked image.

Outlines are complex and in the eyes' frame, where eye 1 is at 0 and eye 2 at 1.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.datasets.landmarks import Scheme
from faceflow.datasets.profiles import eye_pair
from faceflow.errors import ImageError, InputError, suggestion
from faceflow.faces.alignment import Crop, Face, as_complex, as_points
from faceflow.faces.disturbances import Disturbance

MARGIN = 0.05  # eye distances
DENSITY = 18  # pixels an eye distance in the four cases, near enough
FARTHEST = 6  # eye distances: a landmark beyond this from the eyes is a mistake
GREY, CONTRAST = 128, 45  # a stimulus's background, and its grey levels to a standard deviation
CASES = {
    1: (("eyes", "nose", "mouth"), (28, 28)),
    2: (("eyebrows", "eyes", "nose", "mouth"), (28, 32)),
    3: (("eyes", "nose", "mouth", "chin"), (28, 42)),
    4: (("eyebrows", "eyes", "nose", "mouth", "chin"), (28, 42)),
}
_GROWTH = MARGIN * np.exp(2j * np.pi * np.arange(16) / 16)
_SUPERSAMPLING = 4


@dataclass(frozen=True)
class Region:
    name: int | str  # one of CASES, or a user's name
    groups: tuple[str, ...]
    members: tuple[tuple[int, ...], ...]  # the points of each group
    size: tuple[int, int] | None = None  # width and height

    @property
    def label(self) -> str:
        return self.name if isinstance(self.name, str) else f"Case {self.name}"

    def outline(self, shape: Array) -> Array:
        """The grown hull's corners, from all of a face's landmarks in the eyes' frame. Missing points are left out."""
        parts = [shape[list(members)] for members in self.members]
        for group, points in zip(self.groups, parts, strict=True):
            if np.isnan(points).all():
                raise ImageError(f"no landmark in the group {group}")
        points = np.concatenate(parts)
        grown = (points[~np.isnan(points), None] + _GROWTH).ravel()
        corners = cv2.convexHull(as_points(grown).astype(np.float32), returnPoints=False)
        return np.asarray(grown[np.asarray(corners, np.intp).ravel()])

    def size_for(self, mean_shape: Array) -> tuple[int, int]:
        width, height = np.clip(np.rint(np.ptp(as_points(self.outline(mean_shape)), axis=0) * DENSITY), 4, 64)
        return self.size or (int(width), int(height))


@dataclass(frozen=True, eq=False)
class Layout:
    """The regions under study, each with its size. With a `mean_shape`, every face takes its hulls from that."""

    regions: tuple[Region, ...]
    mean_shape: Array | None
    standardise: bool

    @property
    def sizes(self) -> list[tuple[int, int]]:
        return [region.size for region in self.regions if region.size]

    def outline(self, case: int, landmarks: Array, eyes: Array) -> Array:
        shape = in_eyes_frame(landmarks, eyes) if self.mean_shape is None else self.mean_shape
        return self.regions[case].outline(shape)

    def cut(self, image: Pixels, landmarks: Array, eyes: Array) -> list[Array]:
        """Each region's (pixels,), NaN outside its hull."""
        cuts = [
            cut(image, eyes, self.outline(case, landmarks, eyes), size).ravel() for case, size in enumerate(self.sizes)
        ]
        return [*map(standardise, cuts)] if self.standardise else cuts

    def stimuli(self, cuts: Sequence[Array]) -> Pixels:
        """(cases, faces, height, width): each case's `cuts` (faces, pixels) as a picture, centred on grey."""
        most_width, most_height = np.max(self.sizes, axis=0)
        pictures = np.full((len(cuts), len(cuts[0]), most_height, most_width), GREY, np.uint8)
        for shown, own, (width, height) in zip(pictures, cuts, self.sizes, strict=True):
            levels = GREY + CONTRAST * own.astype(np.float32) if self.standardise else own
            top, left = (most_height - height) // 2, (most_width - width) // 2
            levels = np.rint(np.nan_to_num(levels, nan=GREY)).clip(0, 255)
            shown[:, top : top + height, left : left + width] = levels.reshape(-1, height, width)
        return pictures


@dataclass(frozen=True, eq=False)
class Blanking(Disturbance):
    """The picture is black outside one region."""

    layout: Layout
    case: int

    def picture(self, image: Pixels, points: Array, landmarks: Array) -> Pixels:
        return blank(image, points, self.layout.outline(self.case, landmarks, points))


def define(scheme: Scheme, name: int | str, groups: Sequence[str], size: tuple[int, int] | None = None) -> Region:
    """The region of those groups of `scheme`. "eyes" stands for both eyes."""
    known: Mapping[str, tuple[int, ...]] = {"eyes": scheme.groups["eye1"] + scheme.groups["eye2"], **scheme.groups}
    for group in groups:
        if group not in known:
            raise InputError(
                f"{f'Case {name}' if name in CASES else f'The region {name!r}'} needs the landmark group {group!r}, "
                f"which the {scheme.points}-point scheme lacks. Define it under [components.groups]. "
                f"{suggestion(group, known)}"
            )
    return Region(name, tuple(groups), tuple(known[group] for group in groups), size)


def in_eyes_frame(landmarks: Array, eyes: Array) -> Array:
    """(points,) complex from (points, 2) in the image."""
    first, second = as_complex(eye_pair(eyes))
    if not abs(second - first) >= 2:
        raise ImageError("the landmarks give no two eyes")
    shape = (as_complex(landmarks) - first) / (second - first)
    if (np.abs(shape) > FARTHEST).any():
        raise ImageError("a landmark lies far from the face")
    return np.asarray(shape)


def in_image(shape: Array, eyes: Array) -> Array:
    first, second = as_complex(eye_pair(eyes))
    return as_points(first + shape * (second - first))


def cut(image: Pixels, eyes: Array, outline: Array, size: tuple[int, int]) -> Array:
    """(height, width) float32: the outline's bounding box in a grey image, area-resized; NaN outside the outline."""
    corners = as_points(outline)
    low, extent, fine = corners.min(axis=0), np.ptp(corners, axis=0), np.array(size) * _SUPERSAMPLING
    scale = fine / extent
    x, y = -low * scale[0] - 0.5
    stretch = scale[0] / scale[1]  # a Face is cut by a similarity, and the box's height is resized on top of that
    face = Face(image, eyes, Crop(int(fine[0]), math.ceil(fine[1] * stretch), ((x, y), (x + scale[0], y))))
    warp = face.warps()[0] @ np.array([(1, 0, 0), (0, stretch, (stretch - 1) / 2), (0, 0, 1)])
    grey = cv2.warpAffine(face.image, warp, fine.tolist(), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    inside = _fill(grey.shape, (corners - low) * scale - 0.5)
    total, share = (
        cv2.resize(part.astype(np.float32), size, interpolation=cv2.INTER_AREA) for part in (grey * inside, inside)
    )
    return np.asarray(np.where(share >= 0.5, total / np.maximum(share, 0.5), np.nan), np.float32)


def blank(image: Pixels, eyes: Array, outline: Array) -> Pixels:
    """A grey or colour image, black outside the outline."""
    return np.asarray(cv2.copyTo(image, _fill(image.shape[:2], in_image(outline, eyes))))


def standardise(regions: Array) -> Array:
    """(..., pixels) with mean 0 and SD 1 over the pixels that are not NaN. A flat region becomes 0."""
    inside = ~np.isnan(regions)
    count = np.maximum(inside.sum(axis=-1, keepdims=True), 1)
    centred = regions - np.nansum(regions, axis=-1, keepdims=True) / count
    spread = np.sqrt(np.nansum(np.square(centred), axis=-1, keepdims=True) / count)
    return np.asarray(centred / np.maximum(spread, 1e-2), np.float32)


def _fill(shape: tuple[int, ...], corners: Array) -> Pixels:
    inside = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(inside, np.rint(corners * 16).astype(np.int32), (1,), shift=4)
    return inside
