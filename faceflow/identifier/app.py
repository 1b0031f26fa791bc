"""`Identifier`: a result row of a run, as an application uses it."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import Any, Self

from numpy.typing import ArrayLike

from faceflow.arrays import Array
from faceflow.errors import InputError
from faceflow.identifier import folder
from faceflow.identifier.entries import Entries
from faceflow.identifier.photos import ImageLike, Photo
from faceflow.identifier.system import System, finds_eyes
from faceflow.identifier.witness import check_witness, witness_of


@dataclass(frozen=True)
class Decision:
    """It is true if it is `accepted`: the distance is at or below the threshold."""

    distance: float
    accepted: bool

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Candidate(Decision):
    """With the distance of the subject's nearest entry."""

    subject: str


class Identifier:
    """Make one with `from_run` or `load`. Any number of threads may use it, also while others enrol and remove.

    An image is a path or URL, a file's bytes, or a uint8 array: (height, width) grey or (height, width, 3) RGB.
    `points` stand in for the locator: (x, y) of two eyes, or of the eyes, nose tip and mouth corners.
    An image that cannot be read, or shows no face, raises `UnusableImageError`, and other bad input `InputError`.
    """

    def __init__(
        self,
        row: str,
        threshold: float | None,
        search_threshold: float | None,
        system: System,
        subjects: Sequence[str],
        templates: Sequence[Array],
    ) -> None:
        self.row = row
        self.threshold = threshold  # a distance. None, where the run could measure none, accepts nobody
        self.search_threshold = search_threshold  # likewise. `identify` goes by the stricter of the two
        self._system, self._entries = system, Entries.of(subjects, templates, system.geometry)
        self._changing, self._saving = threading.Lock(), threading.Lock()

    @classmethod
    def from_run(
        cls, url: str | os.PathLike[str], row: str | None = None, *, options: Mapping[str, Any] | None = None
    ) -> Self:
        """A row of a store's latest run, or of URL/runs/ID, with its gallery and threshold.

        A robustness run gives its clean row, and a pair list a gallery of its first images. With `[templates]` the
        gallery is pooled, but each image that is passed later is a template of its own.
        `options` gives those of a user's plug-in that hold text. It may be a secret, so it is never stored.
        """
        from faceflow.identifier.runs import take_row  # brings pandas and xarray, which nothing else here needs

        return cls(*take_row(url, row, options or {}))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, options: Mapping[str, Any] | None = None) -> Self:
        """What `save` wrote, with `options` as for `from_run`. A damaged folder and a changed model are refused."""
        with folder.reading(path) as (saved, arrays):
            own = [{name: arrays[f"{at} {name}"].copy() for name in names} for at, names in enumerate(saved["arrays"])]
            system = System(saved["system"], own, options or {})
            check_witness(system, arrays["witness"])
            return cls(
                saved["row"],
                saved["threshold"],
                saved.get("search_threshold"),
                system,
                saved["subjects"],
                [arrays["templates"]],
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all but a plug-in's code and text options to a private folder. An older save there is replaced."""
        with self._saving:  # so that the last save to end has the latest gallery
            models, (subjects, templates) = self._system.models, self._entries.present()
            arrays = {f"{at} {name}": array for at, model in enumerate(models) for name, array in model.arrays.items()}
            saved = {
                "row": self.row,
                "threshold": None if self.threshold is None else float(self.threshold),
                "search_threshold": None if self.search_threshold is None else float(self.search_threshold),
                "system": self._system.about,
                "arrays": [list(model.arrays) for model in models],
                "subjects": subjects.tolist(),
            }
            folder.write(path, saved, {"templates": templates, "witness": witness_of(self._system), **arrays})

    @property
    def subjects(self) -> list[str]:
        """Everyone who is enrolled."""
        return self._entries.names()

    @property
    def needs_points(self) -> bool:
        """Whether the row's eyes came from the manifest, so that every image needs `points`."""
        return not finds_eyes(self._system.about["sides"]["probe"])

    def enrol(self, subject: str, image: ImageLike, *, points: ArrayLike | None = None) -> None:
        """Add an entry, beside any that the subject has."""
        _check_subject(subject)
        template = self._system.entry(self._system.located(Photo.of(image), points, "gallery"))
        with self._changing:
            self._entries = self._entries.adding(str(subject), template)

    def remove(self, subject: str) -> None:
        """Drop all of the subject's entries."""
        _check_subject(subject)
        with self._changing:
            if len(fewer := self._entries.without(subject)) == len(self._entries):
                raise InputError(f"Nobody is enrolled as {subject!r}.")
            self._entries = fewer

    def identify(self, image: ImageLike, *, points: ArrayLike | None = None, candidates: int = 10) -> list[Candidate]:
        """So many subjects, the nearest first. The first is a match only if it is `accepted`."""
        if not isinstance(candidates, Integral) or candidates < 1:
            raise InputError(f"candidates must be a whole number from 1, not {candidates!r}.")
        face, entries = self._system.located(Photo.of(image), points, "probe"), self._entries
        found = self._system.nearest(face, entries, int(candidates), entries.panes)
        limits = self.threshold, self.search_threshold
        return [Candidate(distance, _within(distance, *limits), subject) for subject, distance in found.items()]

    def verify(
        self, first: ImageLike, second: ImageLike, *, points: Sequence[ArrayLike | None] = (None, None)
    ) -> Decision:
        """Whether two images show one person. As in a pair list, the first is the entry and the second the probe."""
        if points is None or len(points) != 2:
            raise InputError("points must be a pair: those of the first image, and those of the second.")
        system, entries = self._system, self._entries
        entry = system.entry(system.located(Photo.of(first, "The first image"), points[0], "gallery"))[None]
        face = system.located(Photo.of(second, "The second image"), points[1], "probe")
        found = system.nearest(face, Entries.of([""], [entry], None), 1, lambda: chain(entries.panes(), [entry]))
        return Decision(found[""], _within(found[""], self.threshold))

    def embed(self, image: ImageLike, *, points: ArrayLike | None = None) -> Array:
        """The template of the unperturbed face, as a probe has it."""
        return self._system.template(self._system.located(Photo.of(image), points, "probe"))

    def __repr__(self) -> str:
        return f"Identifier of {self.row}, with {len(self._entries):,} entries and the threshold {self.threshold}"


def _within(distance: float, *thresholds: float | None) -> bool:
    return all(threshold is not None and distance <= threshold for threshold in thresholds)


def _check_subject(subject: object) -> None:
    if not isinstance(subject, str) or not subject.strip():
        raise InputError(f"A subject is a name, as text that is not empty, and {subject!r:.60} is none.")
