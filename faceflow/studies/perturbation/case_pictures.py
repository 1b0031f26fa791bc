"""Cut the pictures that a plan of cases asks for. This runs on a worker."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

import numpy as np

from faceflow.arrays import Pixels
from faceflow.errors import ImageError
from faceflow.faces.alignment import Crop, Face, eye_distance
from faceflow.faces.decoding import decode
from faceflow.locations import read_bytes
from faceflow.studies.cases import CaseRow, CaseSection, Picture, picture, with_points

Points = list[list[float]]


class Dots(TypedDict):
    points: Points
    colour: list[int]
    radius: float


class View(TypedDict):
    """An image, cut at `eyes`. An `upright` one is not turned to level them."""

    label: str
    name: str
    url: str
    eyes: Points
    crop: dict[str, Any]
    upright: NotRequired[bool]
    dots: NotRequired[list[Dots]]


class Case(TypedDict):
    label: str
    views: list[View]


class Plan(TypedDict):
    """`section` is complete but for the pictures of `cases`."""

    section: CaseSection
    cases: list[Case]


def draw_cases(plan: Plan) -> CaseSection:
    @lru_cache(maxsize=3)
    def image(url: str, colour: bool) -> Pixels:
        return decode(read_bytes(url), colour)

    section = plan["section"].copy()
    section["rows"] = [
        CaseRow(label=case["label"], pictures=[_picture(view, image) for view in case["views"]])
        for case in plan["cases"]
    ]
    return section


def _picture(view: View, image: Callable[[str, bool], Pixels]) -> Picture:
    crop = Crop(**{key: _hashable(value) for key, value in view["crop"].items()})
    try:
        pixels = image(view["url"], crop.colour)
    except (ImageError, FileNotFoundError):
        return picture(np.full(crop.shape, 230, np.uint8), view["label"], f"{view['name']} can no longer be read")
    eyes = np.array(view["eyes"])
    if view.get("upright"):
        eyes = eyes.mean(0) + np.array([[-0.5, 0], [0.5, 0]]) * eye_distance(eyes)
    face = Face(pixels, eyes, crop)
    cut = face.crops()[0]
    for dots in view.get("dots", []):
        red, green, blue = dots["colour"]
        cut = with_points(cut, face.to_crop(np.array(dots["points"])), (red, green, blue), dots["radius"])
    return picture(cut, view["label"], view["name"])


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
