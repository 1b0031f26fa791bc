"""Where the eyes are, by each source: marks, a user's detector in the manifest, or a locator run on the workers."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.datasets.landmarks import in_order
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.errors import ImageError, InputError, suggestion
from faceflow.faces.alignment import eye_distance
from faceflow.faces.locator import Location
from faceflow.faces.marked_face import is_another_face, marked_face
from faceflow.plugins.faults import calling
from faceflow.studies.images import Images
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots

if TYPE_CHECKING:
    from faceflow.datasets.manifest import Manifest
    from faceflow.experiment.settings import Experiment

MARKED, DETECTED, SAME = "marked", "detected", "same"
_LEAST_EYE_DISTANCE = 2.0  # pixels


@dataclass(frozen=True)
class Eyes:
    """Of some rows."""

    points: Array  # (n, 5, 2); NaN where unknown
    failures: Array  # why the face cannot be used, or b""
    faces: Array  # how many a locator saw
    guessed: Array  # how many eyes it guessed

    @property
    def usable(self) -> Array:
        return np.flatnonzero(self.failures == b"")


class EyeSources:
    """Checks the experiment's sources on creation; `locate` needs `attach` first."""

    def __init__(self, experiment: "Experiment", manifest: "Manifest") -> None:
        self._columns = manifest.sources
        self._locators = {DETECTED: Model.choose("locator", "adaboost", {}, experiment.folder)}
        for choice in experiment.locators:
            if choice.label in (MARKED, SAME) or self._column(choice.label) is not None:
                raise InputError(f"The locator's label {choice.label!r} already names an eye source. Choose another.")
            self._locators[choice.label] = Model.choose("locator", choice.name, choice.options, experiment.folder)
        known = [*self._columns, *self._locators]
        for name in [*(experiment.eyes or ()), *(name for name in experiment.gallery_eyes or () if name != SAME)]:
            if name not in self._locators and self._column(name) is None:
                hint = "Add eye columns or landmarks." if name == MARKED else suggestion(name, known)
                raise InputError(f"{manifest.url} gives no eye source {name!r}. {hint}")

    def _column(self, name: str) -> Array | None:
        from faceflow.datasets.tables import column_name

        return self._columns.get(column_name(name))

    @property
    def locators(self) -> list[Model]:
        return list(self._locators.values())

    def locator(self, source: str) -> Model | None:
        return self._locators.get(source)

    def attach(self, run: Run, images: Images, marks: Array) -> None:
        self._run, self._images = run, images
        self._columns = self._columns | {MARKED: marks}

    def locate(self, source: str, rows: Array) -> Eyes:
        images = self._images
        points = np.full((len(rows), 5, 2), np.nan)
        faces, guessed = np.zeros(len(rows), np.int16), np.zeros(len(rows), np.int8)
        failures, marks = images.failures[rows], self._usable_marks(rows) if source != MARKED else points[:, :2]
        if source in self._locators:
            readable = np.flatnonzero(failures == b"")
            if len(readable):
                found = self._detect(source, rows[readable], marks[readable])
                points[readable], faces[readable], guessed[readable] = found["points"], found["faces"], found["guessed"]
            absent = "no face found"
        else:
            given = self._column(source)
            assert given is not None
            points[:, : given.shape[1]] = given[rows]
            absent = "no marked eyes" if source == MARKED else "no face found"
        eyes = points[:, :2]
        for wrong, reason in (
            (np.isnan(eyes).any((1, 2)), absent),
            (((eyes < -0.5) | (eyes > images.sizes[rows][:, None] - 0.5)).any((1, 2)), "an eye lies outside the image"),
            (eye_distance(eyes) < _LEAST_EYE_DISTANCE, "the eyes coincide"),
            (is_another_face(eyes, marks), "the face found is not the marked one"),
        ):
            if wrong.any():
                failures = np.where(wrong & (failures == b""), reason.encode(), failures)
        return Eyes(points, failures, faces, guessed)

    def is_marked(self, rows: Array) -> Array:
        marks = self._columns.get(MARKED)
        return np.zeros(len(rows), bool) if marks is None else np.asarray(~np.isnan(marks[rows, :2]).any((1, 2)))

    def marked_or(self, source: str, rows: Array) -> Eyes:
        """Marks where there are any, and elsewhere that source (or, if it is the marks, the detector)."""
        marked, unmarked = self.locate(MARKED, rows), ~self.is_marked(rows)
        if not unmarked.any():
            return marked
        rest = self.locate(DETECTED if source == MARKED else source, rows[unmarked])
        merged = {}
        for name in (field.name for field in fields(Eyes)):
            merged[name] = getattr(marked, name).astype(np.result_type(getattr(marked, name), getattr(rest, name)))
            merged[name][unmarked] = getattr(rest, name)
        return Eyes(**merged)

    def _usable_marks(self, rows: Array) -> Array:
        """(n, 2, 2) the marked eyes, which say which face is meant; NaN where there are none or they are faulty."""
        marked = self.locate(MARKED, rows)
        return np.where((marked.failures == b"")[:, None, None], marked.points[:, :2], np.nan)

    def _detect(self, source: str, rows: Array, marks: Array) -> Arrays:
        if not self._locators[source].parts:
            self._locators[source] = self._locators[source].with_files(self._run)
        model, images = self._locators[source], self._images

        def job(key: str, part: Array) -> Job:
            shots = images.shots(rows[part], marks[part])
            return Job(key, Call(_locate, (model, shots)), images.subjects[rows[part]].tolist())

        self._run.used.update(block.path for block in model.blocks)
        return self._run.per_item("locate", fingerprint(model), images.keys(rows, marks), job, (16, 512))


def _locate(model: Model, shots: Shots) -> Arrays:
    locator = model.open()

    def locate(image: Pixels) -> Location | None:
        try:
            with calling(locator, "locate"):
                found = locator.locate(image)
        except ImageError:
            return None
        return None if found is None else _checked(found, model.name)

    points = np.full((len(shots), 5, 2), np.nan)
    faces, guessed, ordered = (np.zeros(len(shots), kind) for kind in (np.int16, np.int8, bool))
    for row, (image, marks) in enumerate(zip(shots.images(locator.colour), shots.points, strict=True)):
        if found := marked_face(locate, image, marks):
            points[row, : len(found.points)] = found.points
            faces[row], guessed[row], ordered[row] = found.faces, found.guessed_eyes, found.ordered
    return {"points": in_order(points, ordered), "faces": faces, "guessed": guessed}


def _checked(found: object, locator: str) -> Location:
    """With arrays for points, where the locator gave lists."""
    if not isinstance(found, Location) or np.shape(found.points) not in ((2, 2), (5, 2)):
        raise InputError(
            f"The locator {locator!r} must return None, or Location(points) with two or five (x, y) points."
        )
    others = tuple(_checked(other, locator) for other in found.others)
    return replace(found, points=np.asarray(found.points, float), others=others)
