"""One face under every capture, for cases.html."""

from functools import reduce

import numpy as np

from faceflow.experiment.axes import CLEAN
from faceflow.faces.alignment import eye_distance
from faceflow.pipeline.bench import Bench, Lane
from faceflow.pipeline.capturing import Captures
from faceflow.pipeline.eyes import MARKED
from faceflow.report.names import SOURCES
from faceflow.report.rows import grouped
from faceflow.report.wording import listed
from faceflow.results.views import Example, Sheet, View

_HEIGHT = 88  # CSS pixels, so that a row holds an axis's levels


def sheets(bench: Bench, captures: Captures) -> list[Sheet]:
    """One for each crop, of the card's source of eyes."""
    condition = min(bench.inputs.conditions, key=lambda one: one.probe_source == MARKED)
    lanes = {lane.recognizer: lane for lane in bench.lanes if lane.condition == condition}
    if (place := _typical(list(lanes.values()))) is None:
        return []
    rows = {
        axis.name + f" ({axis.unit.replace('of the', 'share of the')})" * bool(axis.unit): {
            level if isinstance(level, str) else f"{level:g}": captures.at(axis.name, level) for level in axis.levels
        }
        for axis in captures.axes.values()
    } | ({"Named conditions": captures.named} if captures.named else {})
    found = []
    for crop, labels in grouped((crop, label) for label, crop in bench.crops.items()).items():
        face = lanes[labels[0]].probes.take(np.array([place]))
        name, points, (row,) = face.names[0], face.points[0], face.rows
        landmarks = bench.images.landmarks[row, : bench.images.landmark_counts[row]]
        examples = [
            Example(
                title,
                [
                    View(label, name, points, crop, named=False, height=_HEIGHT, capture=capture, landmarks=landmarks)
                    for label, capture in [(CLEAN, None), *own.items()]
                ],
            )
            for title, own in rows.items()
        ]
        source = condition.probe_source
        caption = (
            f"The probe {name} under each simulated capture, cut to {crop.width} x {crop.height} pixels at the "
            f"{SOURCES.get(source, source)} points of the clean picture. These turn with the picture, and so undo a "
            "roll. A locator that runs again may cut it elsewhere."
        )
        found.append(
            Sheet(f"Poor captures, as {listed(labels)} {'get' if labels[1:] else 'gets'} them", caption, examples)
        )
    return found


def _typical(lanes: list[Lane]) -> int | None:
    """The place of the probe of median size, among those that every recognizer can use."""
    usable = reduce(np.intersect1d, (lane.probes.usable for lane in lanes))
    by_size = usable[np.argsort(eye_distance(lanes[0].probes.points[usable]), kind="stable")]
    return int(by_size[len(by_size) // 2]) if len(by_size) else None
