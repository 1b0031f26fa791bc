"""How a run cut its faces, so that any of them can be shown again without the run's models or code.

The file holds no picture: only the manifest's folder, and each image's hash and points.
"""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.faces.alignment import Crop
from faceflow.faces.captures import Capture
from faceflow.locations import parent
from faceflow.pipeline.bench import Bench
from faceflow.pipeline.crops import crop_from
from faceflow.redaction import without_logins

CUTS = "cuts.npz"


class Shooting(NamedTuple):
    """How the probes of one place along the results' `recognizer` and `eyes` were photographed."""

    lane: int  # of the bench
    capture: Capture | None = None
    relocated: Array | None = None  # (probes, 5, 2) as a locator found them in the degraded pictures
    winning: Mapping[str, Array] = {}  # by committee: (probes, eye, xy), where the results do not hold them


def cuts_record(bench: Bench, shootings: Sequence[Shooting] = ()) -> bytes:
    """`shootings` go through `eyes` within each recognizer. Without any, they are the bench's lanes."""
    inputs, arrays, names = bench.inputs, dict[str, Array](), dict[int, str]()
    crops = {label: crop for label, crop in bench.crops.items() if not inputs.has_ready_templates(label)}

    def kept(array: Array) -> str:
        """Its name in the file. Lanes often share their points."""
        arrays[name := names.setdefault(id(array), str(len(names)))] = array
        return name

    def described(shooting: Shooting) -> dict[str, object] | None:
        lane, capture = bench.lanes[shooting.lane], shooting.capture
        if lane.recognizer not in crops:
            return None
        return {
            "crop": asdict(crops[lane.recognizer]),
            "hardened": bool(lane.gallery.model.harden),
            "points": {"probe": kept(lane.probes.points), "gallery": kept(lane.gallery.faces.points)},
            "capture": capture and {"levels": capture.levels, "seed": capture.seed, "own": [*dict(capture.plugins)]},
            "relocated": None if shooting.relocated is None else kept(shooting.relocated),
            "winning": {committee: kept(points) for committee, points in shooting.winning.items()},
        }

    places = [*map(described, shootings or map(Shooting, range(len(bench.lanes))))]
    if crops:
        images, probes, gallery = bench.images, bench.lanes[0].probes.rows, bench.lanes[0].gallery.faces.rows
        arrays |= {"probe digests": images.digests[probes], "gallery digests": images.digests[gallery]}
        if shootings:  # a capture's cover follows them
            arrays |= {"landmarks": images.landmarks[probes], "landmark counts": images.landmark_counts[probes]}
    about = {"folder": without_logins(parent(inputs.manifest.url)) if crops else "", "places": places}
    return _packed(arrays | {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)})


def _packed(arrays: Arrays) -> bytes:
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays)
    return packed.getvalue()


class Cut(NamedTuple):
    """One place's part of the record."""

    crop: Crop
    points: Mapping[str, Array]  # by role
    hardened: bool = False
    capture: Capture | None = None
    own_axes: Sequence[str] = ()  # of the capture: those that only a lab's own code can apply
    relocated: Array | None = None
    winning: Mapping[str, Array] = {}


class Cuts:
    """The record, read back. Each array is unpacked when it is first needed."""

    def __init__(self, content: bytes) -> None:
        self._content, self._arrays = content, dict[str, Array]()
        about = json.loads(self._array("about").tobytes())
        self.folder: str = about["folder"]
        self._places = about["places"]

    def _array(self, name: str) -> Array:
        if name not in self._arrays:
            with np.load(io.BytesIO(self._content), allow_pickle=False) as packed:
                self._arrays[name] = packed[name]
        return self._arrays[name]

    def digest(self, role: str, index: int) -> str:
        return bytes(self._array(f"{role} digests")[index]).decode()

    def landmarks(self, probe: int) -> Array:
        return self._array("landmarks")[probe, : self._array("landmark counts")[probe]]

    def at(self, place: int) -> Cut | None:
        """None where the recognizer's templates were pooled or came from a file."""
        if not (own := self._places[place]):
            return None
        capture = own["capture"]
        return Cut(
            crop_from(own["crop"]),
            {role: self._array(name) for role, name in own["points"].items()},
            own["hardened"],
            capture and Capture(tuple(map(tuple, capture["levels"])), capture["seed"]),
            capture["own"] if capture else (),
            own["relocated"] and self._array(own["relocated"]),
            {committee: self._array(name) for committee, name in own["winning"].items()},
        )
