"""Time a recognizer on a worker, to estimate a whole run from a sample of it.

The sample's own stage times would not do: they are mostly start-up, and nothing where their blocks were reused.
"""

import time
from collections.abc import Callable

import numpy as np

from faceflow.faces.alignment import Face, eye_distance
from faceflow.matching.scanning import scan
from faceflow.studies.embedding import embed_each
from faceflow.studies.enrolment import PANE, Enrolled
from faceflow.studies.models import Model
from faceflow.studies.perturbation.scoring import Matching
from faceflow.studies.shots import Shots

_ENOUGH = 0.1  # seconds of work for one measurement


def _seconds_each(work: Callable[[int], object], most: int) -> float:
    """`work(n)` does n units. The first call only warms up."""
    work(count := 1)
    while True:
        started = time.perf_counter()
        work(count)
        if (seconds := time.perf_counter() - started) > _ENOUGH or count == most:
            return seconds / count
        count = min(4 * count, most)


def unit_seconds(plan: Matching, locator: Model | None, probe: Shots) -> dict[str, float]:
    """To decode an image, locate its eyes, embed a face, and compare two templates."""
    recognizer, (points,) = plan.model.open(), probe.points
    (image,), between = probe.images(recognizer.crop.colour), float(eye_distance(points))
    face, offsets = Face(image, points, recognizer.crop, plan.grid.reach(between)), plan.grid.offsets(between)
    pane = next(Enrolled.open(plan.gallery).panes())
    entries, faces = (
        pane.templates[np.arange(count) % len(pane.templates)] for count in (PANE, min(len(offsets), 128))
    )

    def compare(count: int) -> None:
        scan(recognizer.distances(faces, entries[:count]), np.ones(len(faces)), 0, plan.rules.k)

    def locate(_: int) -> None:
        if locator:
            locator.open().locate(*probe.images(locator.open().colour))

    return {
        "decode": _seconds_each(lambda _: list(probe.images(recognizer.crop.colour)), 1),
        "locate": _seconds_each(locate, 1),
        "face": _seconds_each(lambda count: list(embed_each(recognizer, [(face, offsets[:count])])), len(offsets)),
        "comparison": _seconds_each(compare, PANE) / len(faces),
    }
