"""What cases.html shows: sections of labelled pictures, as plain JSON that workers return and stores cache."""

import base64
from collections.abc import Iterable, Sequence
from typing import NotRequired, TypedDict

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels

BLUE, ORANGE, GREEN = (86, 180, 233), (255, 160, 0), (0, 220, 150)
"""RGB colours that show on skin, and that people with colour blindness can tell apart."""
MOST_LISTED = 1000
_FRACTION_BITS = 4


class Picture(TypedDict):
    label: str
    detail: str  # a second, fainter line, such as the image's name
    jpeg: str  # base64
    width: int
    height: int


class PictureRow(TypedDict):
    label: str
    pictures: list[Picture]


class PictureSection(TypedDict):
    title: str
    caption: str
    rows: list[PictureRow]
    table: NotRequired[list[list[str]]]  # its first row holds the headers


def picture(pixels: Pixels, label: str, detail: str = "", height: int = 150) -> Picture:
    """Grey (h, w) or RGB (h, w, 3) pixels, to be shown `height` CSS pixels high. Small ones keep sharp pixels."""
    scale = height / pixels.shape[0]
    if scale >= 2:
        pixels = np.repeat(np.repeat(pixels, int(scale), 0), int(scale), 1)
    elif scale < 0.5:
        size = (max(1, round(2 * scale * pixels.shape[1])), 2 * height)
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1] if pixels.ndim == 3 else pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])
    width = max(1, round(height * pixels.shape[1] / pixels.shape[0]))
    return Picture(label=label, detail=detail, jpeg=base64.b64encode(jpeg.data).decode(), width=width, height=height)


def with_points(pixels: Pixels, points: Array, colour: tuple[int, int, int] = ORANGE, radius: float = 2) -> Pixels:
    """An RGB copy of grey or RGB pixels with a dot at each of the points (..., 2) that is not NaN."""
    drawn = np.repeat(pixels[..., None], 3, 2) if pixels.ndim == 2 else pixels.copy()
    points, unit = np.reshape(points, (-1, 2)), 1 << _FRACTION_BITS
    for x, y in points[(np.abs(points) < 1e6).all(1)] * unit:
        cv2.circle(drawn, (round(x), round(y)), round(radius * unit), colour, -1, cv2.LINE_AA, _FRACTION_BITS)
    return drawn


def failure_section(headers: Sequence[str], failures: Iterable[Sequence[str]], total: int) -> PictureSection:
    """The list of failed images: the first `MOST_LISTED` rows of `failures`, which has `total` in all."""
    rows = [list(row) for row, _ in zip(failures, range(MOST_LISTED), strict=False)]
    if not rows:
        return PictureSection(title="Failed images", caption="No image failed.", rows=[])
    shortened = f" These are the first {len(rows):,} of {total:,}." if total > len(rows) else ""
    caption = f"Images that could not be used, and why.{shortened}"
    return PictureSection(title="Failed images", caption=caption, rows=[], table=[list(headers), *rows])
