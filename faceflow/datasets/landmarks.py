"""Landmark schemes, and the .pts, .asf and .tem files that hold a face's points."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.profiles import is_profile
from faceflow.datasets.text import read_lines
from faceflow.errors import InputError
from faceflow.locations import without_query

MAX_FILE_BYTES = 2**20
_STEEP = 3**0.5  # the slope of 60 degrees
_IN_LINE = 0.15  # of the way from the eyes to the mouth: a profile's pair that is closer may have crossed over

Indices = tuple[int, ...]


@dataclass(frozen=True)
class Scheme:
    """Which points make each facial part. eye1 is on the left of an upright face's picture; indices start at 0."""

    points: int
    groups: Mapping[str, Indices]
    anchors: tuple[Indices, ...] = field(default=(), compare=False)
    """The points whose means are the two eye centres, the tip of the nose and the two corners of the mouth."""

    def five_points(self, landmarks: Array) -> Array:
        """(..., 5, 2) from (..., points, 2): eyes, nose tip, mouth corners, in the scheme's order. NaN if unknown."""
        five = np.full((*landmarks.shape[:-2], 5, 2), np.nan)
        for index, members in enumerate(self.anchors or (self.groups["eye1"], self.groups["eye2"])):
            five[..., index, :] = landmarks[..., list(members), :].mean(axis=-2)
        return five


def in_order(points: Array, ordered: Array | bool = False) -> Array:
    """(n, 2 or 5, 2) with the left eye and mouth corner first, as one sees them once the face is set upright.

    The mouth, or else the nose, shows which way is up. Eyes alone do not: unless they are known to be `ordered`, they
    are taken for an upright face's, or, where one stands above the other, left as they are. So is a profile's pair
    that nearly coincides.
    """
    points, down = points.copy(), np.full((len(points), 2), np.nan)
    if points.shape[1] == 5:
        mouth = points[:, 3:].mean(axis=1)
        down = np.where(np.isnan(mouth), points[:, 2], mouth) - points[:, :2].mean(axis=1)
    down[np.isnan(down).any(axis=1) & (eye_direction(points) != 0) & np.logical_not(ordered)] = (0, 1)
    doubt = np.where(is_profile(points), _IN_LINE * np.square(down).sum(axis=1), 0)
    for first in range(0, points.shape[1], 3):  # the eyes, then the corners of the mouth
        across = points[:, first + 1] - points[:, first]
        swapped = across[:, 0] * down[:, 1] + doubt < across[:, 1] * down[:, 0]
        points[swapped, first : first + 2] = points[swapped, first : first + 2][:, ::-1]
    return points


def eye_direction(points: Array) -> Array:
    """(n,) 1 where eye 2 lies to the right of eye 1, -1 to the left, and 0 if unknown, steep or in profile."""
    x, y = (points[:, 1] - points[:, 0]).T
    return np.where((np.abs(y) <= np.abs(x) * _STEEP) & ~is_profile(points), np.sign(x), 0)


def _span(first: int, last: int) -> Indices:
    return tuple(range(first, last + 1))


def _scheme(
    points: int, nose_and_mouth: tuple[Indices, ...], pupils: tuple[Indices, ...] = (), **groups: Indices
) -> Scheme:
    return Scheme(points, groups, (*(pupils or (groups["eye1"], groups["eye2"])), *nose_and_mouth))


SCHEMES = {
    58: _scheme(  # IMM
        58,
        ((52,), (39,), (43,)),
        eye1=_span(21, 28),
        eye2=_span(13, 20),
        eyebrows=_span(29, 38),
        nose=_span(47, 57),
        mouth=_span(39, 46),
        jaw=_span(0, 12),
        chin=_span(4, 8),
    ),
    68: _scheme(  # iBUG
        68,
        ((30,), (48,), (54,)),
        eye1=_span(36, 41),
        eye2=_span(42, 47),
        eyebrows=_span(17, 26),
        nose=_span(27, 35),
        mouth=_span(48, 67),
        jaw=_span(0, 16),
        chin=_span(6, 10),
    ),
    76: _scheme(  # MUCT
        76,
        ((67,), (48,), (54,)),
        pupils=((31,), (36,)),
        eye1=_span(27, 31) + _span(68, 71),
        eye2=_span(32, 36) + _span(72, 75),
        eyebrows=_span(15, 26),
        nose=(*_span(37, 47), 67),
        mouth=_span(48, 66),
        jaw=_span(0, 14),
        chin=_span(5, 9),
    ),
    189: _scheme(  # Psychomorph's and WebMorph's FRL. It has no point on the tip of the nose, but one on either side.
        189,
        ((54, 60), (87,), (93,)),
        pupils=((0,), (1,)),
        eye1=(0, *_span(2, 9), *_span(18, 22), *_span(28, 30)),
        eye2=(1, *_span(10, 17), *_span(23, 27), *_span(31, 33)),
        eyebrows=_span(71, 86),
        nose=_span(50, 70) + _span(179, 182),
        mouth=_span(87, 108),
        jaw=_span(109, 114) + _span(125, 133) + _span(185, 188),
        chin=_span(127, 131),
        rest=(*_span(34, 49), *_span(115, 124), *_span(134, 178), 183, 184),
    ),
}


def scheme_for(points: int, groups: Mapping[str, Iterable[int]] | None = None) -> Scheme:
    """The scheme with that many points. `groups` add to a known scheme's, or define an unknown one."""
    own = {name: tuple(members) for name, members in (groups or {}).items()}
    for name, members in own.items():
        if not members or not all(0 <= member < points for member in members):
            raise InputError(f"The landmark group {name!r} must list points from 0 to {points - 1}.")
    known = SCHEMES.get(points)
    if known and not own.keys() & {"eye1", "eye2"}:
        return Scheme(points, {**known.groups, **own}, known.anchors)
    merged = {**(known.groups if known else {}), **own}
    if not merged.keys() >= {"eye1", "eye2"}:
        raise InputError(
            f"Landmark files with {points} points follow no known scheme ({', '.join(map(str, SCHEMES))} points). "
            "Give the scheme's groups in the experiment file, with eye1 and eye2 among them."
        )
    return Scheme(points, merged)


def read_landmarks(url: str, size: tuple[int, int]) -> Array:
    """(n, 2) pixels from a .pts, .asf or .tem file, NaN where missing. `size` is the image's (width, height)."""
    lines = read_lines(url, MAX_FILE_BYTES)
    if without_query(url).lower().endswith(".asf"):
        return _read_asf(url, lines) * np.asarray(size, dtype=np.float64)
    if without_query(url).lower().endswith(".tem"):
        return _read_tem(url, lines)
    if without_query(url).lower().endswith(".pts") or any(text.lower().startswith("n_points") for _, text in lines[:3]):
        return _read_pts(url, lines)
    raise InputError(f"{url} is not a .pts, .asf or .tem file. Convert the landmarks to one of these.")


def _read_pts(url: str, lines: list[tuple[int, str]]) -> Array:
    head = re.compile(r"(version|n_points|image_size_[xy])\s*:?\s*(\S+?)\s*\{?", re.IGNORECASE)
    stated = {match[1].lower(): match[2] for _, text in lines if (match := head.fullmatch(text))}
    body = [(number, text.strip("{} \t")) for number, text in lines if text.strip("{} \t") and not head.fullmatch(text)]
    points = _rows_of_points(url, body, stated.get("n_points", ""), first=0)
    if not lines[-1][1].endswith("}"):
        raise InputError(f"{url}, row {lines[-1][0]}: the closing brace is missing. Restore the whole file.")
    points[(points == 0).all(axis=1) | (points == -1).all(axis=1)] = np.nan  # how tools write an unseen point
    return points - 1


def _read_asf(url: str, lines: list[tuple[int, str]]) -> Array:
    body = [(number, text) for number, text in lines[1:] if re.match(r"\d+\s+\d+\s+[-+.,\d]", text)]
    points = _rows_of_points(url, body, lines[0][1] if lines else "", first=2)
    if np.nanmax(np.abs(points), initial=0) > 2:
        raise InputError(f"{url} holds pixels. In an .asf file, x and y are fractions of the width and height.")
    return points


def _read_tem(url: str, lines: list[tuple[int, str]]) -> Array:
    """The count, the points, and then the lines that join them, which start with a count of their own."""
    body = list(takewhile(lambda line: not line[1].isdigit(), lines[1:]))
    return _rows_of_points(url, body, lines[0][1] if lines else "", first=0)


def _rows_of_points(url: str, body: list[tuple[int, str]], count: str, first: int) -> Array:
    """The x and y that stand in each row from the field `first` on."""
    if not (count.isascii() and count.isdigit() and len(count) < 9 and int(count)):
        raise InputError(f"{url} does not state its number of points. Restore the file's header.")
    points = np.empty((len(body), 2))
    for index, (number, text) in enumerate(body):
        fields = text.replace(";", " ").split() if re.search(r"[\s;]", text) else text.split(",")
        try:
            x, y = (float(cell.rstrip(",").replace(",", ".")) for cell in fields[first : first + 2])
            if np.inf in (abs(x), abs(y)) or (first and len(fields) < 5):
                raise ValueError
        except ValueError:
            raise InputError(f"{url}, row {number}: {text[:80]!r} is not a point. Give x and y as numbers.") from None
        points[index] = (x, y) if x == x and y == y else np.nan
    if len(points) != int(count):
        raise InputError(f"{url} states {count} points but holds {len(points)}. Restore the whole file.")
    return points


def write_pts(points: Array) -> bytes:
    """A .pts file of (n, 2) pixels. Its coordinates start at 1, and a missing point is written as 0 0."""
    shifted = np.where(np.isnan(points).any(axis=1, keepdims=True), 0, points + 1)
    rows = "".join(f"{x:.4f} {y:.4f}\n" for x, y in shifted.tolist())
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n".encode()
