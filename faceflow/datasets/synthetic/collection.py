"""A whole set of generated faces: pictures, landmark files and their manifest."""

import os
from collections.abc import Iterator
from datetime import date, timedelta
from math import dist
from pathlib import Path

import cv2
import numpy as np

from faceflow.arrays import Array
from faceflow.datasets import GENERATED
from faceflow.datasets.landmarks import write_pts
from faceflow.datasets.synthetic.camera import Photograph, photograph
from faceflow.datasets.synthetic.traits import Identity

MANIFEST = "faces.csv"
SIZE = (180, 240)
SMALLEST = 16
FIRST_DAY = date(2020, 1, 6)


def photographs(subject: int, sittings: int, seed: int = 0, size: tuple[int, int] = SIZE) -> Iterator[Photograph]:
    """One subject's pictures, in memory. Each depends only on the seed, the subject and its place in the order."""
    if min(size) < SMALLEST:
        raise ValueError(f"A generated picture is at least {SMALLEST} pixels each way, not {size}.")
    who = Identity.draw(np.random.default_rng([seed, subject, 1, 0]))
    for sitting in range(sittings):
        yield photograph(who, np.random.default_rng([seed, subject, 2, sitting]), size)


def files(
    subjects: int,
    sittings: int,
    seed: int = 0,
    size: tuple[int, int] = SIZE,
    train: int | None = None,
    landmarks: bool = True,
    displaced: float = 0.0,
) -> Iterator[tuple[str, bytes]]:
    """The relative path and content of each file of a set, the manifest last. See `generate`."""
    if subjects < 1 or sittings < 1:
        raise ValueError("A generated set needs at least one subject and one sitting.")
    lines: list[str] = []
    for subject in range(subjects):
        calendar = np.random.default_rng([seed, subject, 3, 0])
        day = FIRST_DAY + timedelta(int(calendar.integers(60)))
        for sitting, picture in enumerate(photographs(subject, sittings, seed, size)):
            name = f"{GENERATED}{subject:04d}"
            row = {"image": f"images/{name}-{sitting:02d}.jpg", "subject": name}
            yield row["image"], cv2.imencode(".jpg", picture.image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
            if train is not None:
                row["role"] = "train" if subject < train else "probe" if sitting else "gallery"
            row |= _eye_columns("", picture.eyes)
            if displaced:
                angles = 2 * np.pi * np.random.default_rng([seed, subject, 4, sitting]).random(2)
                moves = displaced * dist(*picture.eyes) * np.column_stack([np.cos(angles), np.sin(angles)])
                row |= _eye_columns("displaced.", picture.eyes + moves)
            if landmarks:
                row["landmarks"] = f"landmarks/{name}-{sitting:02d}.pts"
                yield row["landmarks"], write_pts(picture.landmarks)
            row |= {"date": day.isoformat(), **picture.groups, "synthetic": "yes"}
            if not lines:
                lines.append(",".join(row))
            lines.append(",".join(row.values()))
            day += timedelta(int(calendar.integers(7, 240)))
    yield MANIFEST, "".join(f"{line}\n" for line in lines).encode()


def _eye_columns(prefix: str, eyes: Array) -> dict[str, str]:
    names = ("eye1_x", "eye1_y", "eye2_x", "eye2_y")
    return {prefix + name: f"{value:.4f}" for name, value in zip(names, eyes.flat, strict=True)}


def generate(
    folder: str | os.PathLike[str],
    subjects: int = 20,
    sittings: int = 3,
    seed: int = 0,
    size: tuple[int, int] = SIZE,
    train: int | None = None,
    landmarks: bool = True,
    displaced: float = 0.0,
) -> Path:
    """Write `subjects` x `sittings` JPEGs of `size` (width, height) to a local folder, and return their manifest.

    With `train`, the manifest has roles: that many subjects train, and each other one's first sitting is the gallery.
    Without `landmarks`, no .pts files are written. With `displaced`, an eye source of that name has each eye that
    many eye distances from its mark, in a random direction.
    """
    for name, content in files(subjects, sittings, seed, size, train, landmarks, displaced):
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Path(folder, MANIFEST)
