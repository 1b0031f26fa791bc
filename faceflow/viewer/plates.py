"""A run's faces as its recognizers were given them."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import NamedTuple

import cv2
import numpy as np

from faceflow.arrays import Array
from faceflow.engine.fingerprints import digest
from faceflow.engine.publishing import kind_of
from faceflow.engine.store import Block, DamagedBlockError
from faceflow.errors import ImageError
from faceflow.faces.decoding import decode
from faceflow.pipeline.eyes import ALIGNED
from faceflow.plugins import BUILT_IN
from faceflow.results.cutting import CUTS, Cut, Cuts
from faceflow.results.pictures import picture
from faceflow.results.result_set import Role, Row
from faceflow.results.views import Original, View, cut, degraded
from faceflow.viewer.photos import Album, NoPictureError
from faceflow.viewer.stored import StoredRun, is_inside

_READERS = 4
_OF_ONE_CROP = ("pca", "lda", "ebgm")  # no option changes their crops, which the eyes alone place


class Wanted(NamedTuple):
    role: Role
    place: int
    label: str
    score: str = ""
    whole: bool = False  # the photograph, and not the crop


class Plate(NamedTuple):
    """A picture with its caption. Without a `source`, the `note` stands in its place."""

    label: str
    details: list[str]
    note: str = ""
    source: str = ""
    width: int = 0
    height: int = 0


class Darkroom:
    """Makes the pictures of one result row."""

    def __init__(self, run: StoredRun, row: Row, album: Album) -> None:
        self._run, self._row, self._album = run, row, album
        self._cuts = Cuts(run.files[CUTS]) if CUTS in run.files else None
        place = row.index[0] * run.arrays.sizes["eyes"] + row.index[1]
        self._cut = self._cuts.at(place) if self._cuts else self._earlier_cut()

    @cached_property
    def obstacle(self) -> str:
        """Why this row has no pictures at all, or nothing."""
        summary = self._run.summary
        if kind_of(summary) == "scores":
            return "This run measured a file of scores, so it has no pictures."
        if "templates" in summary:
            return "Each template of this run pools several images, so no one picture is what the recognizer compared."
        if self._recognizer == "embeddings" or (self._cuts and not self._cut):
            return "This recognizer's embeddings came from a file, so the run cut no pictures for it."
        return ""

    @property
    def notes(self) -> list[str]:
        """What a reader must know of the pictures."""
        if self.obstacle:
            return [self.obstacle]
        committee, notes = self._row.key["committee"], []
        if not self._cuts:
            notes.append(
                "This run is of an earlier release. Each file is checked to be one of the images that the run read."
                if self._cut
                else "This run is of an earlier release, which did not record how faces were cut. These are the whole, "
                "clean photographs, and not the recognizer's crops. Run the experiment again to see those."
            )
        if self._cut and committee != "single":
            notes.append(
                f"The committee {committee} scores many alignments of the probe. "
                + (
                    "The one shown is unperturbed."
                    if self._winning is None or committee == "mean"
                    else "The one shown came closest to the best match; other scores may rest on other alignments."
                )
            )
        if self._cut and self._cut.hardened:
            notes.append("This recognizer is hardened: it enrolled each gallery face with degraded copies of it.")
        return notes

    def plates(self, wanted: Sequence[Wanted], height: int) -> list[Plate]:
        with ThreadPoolExecutor(_READERS) as readers:
            return list(readers.map(lambda one: self._plate(one, height), wanted))

    def _plate(self, wanted: Wanted, height: int) -> Plate:
        run, (role, place, label, score, whole) = self._run, wanted
        failure = run.failure(role, self._row, place)
        details = [score, f"Subject {run.subjects(role)[place]}", run.names(role)[place]] * (not whole)
        plate = Plate(label, [*filter(None, details)], f"Failed: {failure}." if failure and not whole else "")
        if self.obstacle:
            return plate
        try:
            photograph, view = self._photograph(role, place), self._view(role, place)
            if view is None or whole or failure:
                pixels = degraded(view, photograph).image if view and view.capture else photograph(True)[0]
                small = picture(pixels, label, height=height)
                plate = plate._replace(note=plate.note and f"{plate.note} This is the whole picture.")
                source = f"data:image/jpeg;base64,{small['jpeg']}"
            else:
                pixels = cut(view, photograph)
                _, png = cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)
                source = f"data:image/png;base64,{base64.b64encode(png.data).decode()}"
        except NoPictureError as error:
            return plate._replace(note=f"{plate.note} {error}".strip())
        except ImageError as error:
            return plate._replace(note=plate.note or f"The file cannot be shown: {error}.")
        return plate._replace(source=source, width=round(height * pixels.shape[1] / pixels.shape[0]), height=height)

    def _photograph(self, role: Role, place: int) -> Original:
        def is_known(found: str) -> bool:
            return found == self._cuts.digest(role, place) if self._cuts else found.encode() in self._read_digests

        if not self._cuts and not len(self._read_digests):
            raise NoPictureError("The cache no longer holds the hashes by which this run's images are known.")
        name, subject = self._run.names(role)[place], self._run.subjects(role)[place]
        content = self._album.read(name, subject, self._cuts.folder if self._cuts else "", is_known)
        return cache(lambda colour: (decode(content, colour), digest(content).encode()))

    def _view(self, role: Role, place: int) -> View | None:
        """None where the face's points are not known."""
        if not (own := self._cut) or np.isnan((points := own.points[role][place])[:2]).any():
            return None
        if role == "gallery":
            return View("", "", points, own.crop)
        eyes = None if self._winning is None or np.isnan(self._winning[place]).any() else self._winning[place]
        if not own.capture or not self._cuts:
            return View("", "", points, own.crop, eyes=eyes)
        if own.own_axes:
            axes = " and ".join(own.own_axes)
            raise NoPictureError(f"Only your own code can apply {axes}, and the viewer runs none.")
        relocated, marks = None if own.relocated is None else own.relocated[place], self._cuts.landmarks(place)
        return View("", "", points, own.crop, capture=own.capture, landmarks=marks, relocated=relocated, eyes=eyes)

    @cached_property
    def _winning(self) -> Array | None:
        """(probes, eye, xy) of the alignment behind each best match, where a committee chose one."""
        committee = self._row.key["committee"]
        if committee != "single" and "winning_points" in self._run.arrays:
            return self._run.read("winning_points", self._row)
        return self._cut.winning.get(committee) if self._cut else None

    @property
    def _recognizer(self) -> str:
        """Its name, as against its label."""
        chosen = self._run.summary.get("settings", {}).get("recognizers") or ()
        return next((one["name"] for one in chosen if one["label"] == self._row.key["recognizer"]), "")

    def _earlier_cut(self) -> Cut | None:
        """As far as the results of a run without the record tell."""
        run, row = self._run, self._row
        if self._recognizer not in _OF_ONE_CROP or "probe_points" not in run.arrays:
            return None
        if ALIGNED in (run.read("probe_eyes", row).item(), run.read("gallery_eyes", row).item()):
            return None
        points = {role: run.read(f"{role}_points", row).astype(float) for role in ("probe", "gallery")}
        return Cut(resolve_name(BUILT_IN["recognizer"][self._recognizer]).crop, points)

    @cached_property
    def _read_digests(self) -> Array:
        """Of all the images of a run without the record."""
        digests = [np.zeros(0, "S32")]
        for path in self._run.blocks:
            if path.startswith("cache/read/") and is_inside(path):
                with suppress(DamagedBlockError):
                    block = Block(self._run.store.url, "read", path.removeprefix("cache/read/"))
                    digests.append(block.notes()["digests"])
        return np.concatenate(digests)
