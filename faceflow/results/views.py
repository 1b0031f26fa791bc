"""Sheets of examples for cases.html: described on the client, and cut from their images wherever there is time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from faceflow.arrays import Array, Pixels
from faceflow.engine.fingerprints import digest
from faceflow.errors import ImageError
from faceflow.faces.alignment import Crop, Face, eye_distance
from faceflow.faces.captures import Capture, Scene
from faceflow.faces.decoding import decode
from faceflow.locations import read_bytes
from faceflow.results.pictures import Picture, PictureRow, PictureSection, picture, with_points


class Dots(NamedTuple):
    points: Array
    colour: tuple[int, int, int]
    radius: float = 2


@dataclass(frozen=True)
class View:
    """An image, by its name, cut at `points`. An `upright` one is not turned to level the eyes."""

    label: str
    name: str
    points: Array
    crop: Crop
    move: ArrayLike = ((0, 0), (0, 0))  # of the eyes, in pixels
    dots: Sequence[Dots] = ()
    upright: bool = False
    named: bool = True
    height: int = 150
    capture: Capture | None = None  # degrades the image first; the points move with it
    landmarks: Array = field(default_factory=lambda: np.zeros((0, 2)))  # which a capture's cover follows
    relocated: Array | None = None  # the points that a locator found in the degraded picture
    eyes: Array | None = None  # in the place of `move`: where a committee put the eyes of the picture that it cut


class Example(NamedTuple):
    label: str
    views: list[View]


class Sheet(NamedTuple):
    title: str
    caption: str
    examples: list[Example]
    among: str = ""  # all that the examples were chosen from, such as "63 missed probes"


Original = Callable[[bool], tuple[Pixels, bytes]]
"""Gives an image, in colour or not, and the digest of its file."""


def draw_sheet(sheet: Sheet, urls: Mapping[str, str]) -> PictureSection:
    @lru_cache(maxsize=1)
    def image(name: str, colour: bool) -> tuple[Pixels, bytes]:
        return decode(content := read_bytes(urls[name]), colour), digest(content).encode()

    def draw(view: View) -> Picture:
        try:
            return picture(cut(view, partial(image, view.name)), view.label, view.name * view.named, view.height)
        except (ImageError, FileNotFoundError):
            return picture(np.full(view.crop.shape, 230, np.uint8), view.label, f"{view.name} can no longer be read")

    rows = [PictureRow(label=label, pictures=[*map(draw, views)]) for label, views in sheet.examples]
    sample = f" Shown: {len(rows):,} of the {sheet.among}." if sheet.among else ""
    return PictureSection(title=sheet.title, caption=sheet.caption + sample, rows=rows)


def degraded(view: View, photograph: Original) -> Scene:
    """The whole picture under the view's capture."""
    assert view.capture
    rgb, known = photograph(True)
    return view.capture.apply(Scene.of(rgb, view.points, view.landmarks, known))


def cut(view: View, photograph: Original) -> Pixels:
    """The crop as a recognizer gets it, with any dots."""
    if view.capture is None:
        pixels, points = photograph(view.crop.colour)[0], view.points
    else:
        scene = degraded(view, photograph)
        pixels = scene.image if view.crop.colour else np.asarray(cv2.cvtColor(scene.image, cv2.COLOR_RGB2GRAY), "u1")
        points = view.capture.misplace(scene, scene.points if view.relocated is None else view.relocated)
    move = np.array([view.move if view.eyes is None else view.eyes - points[:2]], float)
    if view.upright:
        points = points[:2].mean(0) + np.array([[-0.5, 0], [0.5, 0]]) * eye_distance(points)
    face = Face(pixels, points, view.crop, np.abs(move).max())
    crop: Pixels = face.crops(move)[0]
    for at, colour, radius in view.dots:
        crop = with_points(crop, face.to_crop(at), colour, radius)
    return crop
