"""Enrol a gallery in blocks of whole subjects, and stream it past the probes on a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.blocks import item_keys, partition
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.listing import read_ahead
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import UNPERTURBED, Face
from faceflow.locations import is_url
from faceflow.studies.embedding import embed_each
from faceflow.studies.eyes import Eyes
from faceflow.studies.images import Images
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots, as_reasons

PANE = 2048  # entries scored at a time


@dataclass(frozen=True)
class Gallery:
    """The client's view. An entry's *position* is its place in the store, which is by subject and content."""

    index: Block  # lists the template blocks; this is what a task takes
    order: Array  # for each position, its place among the gallery's rows
    subject_keys: Array  # by position, and so sorted
    failures: Array  # for each of the gallery's rows: why it is not enrolled, or b""
    template_bytes: int

    def mates(self, subjects: Array) -> Array:
        """(n, 2) the range of positions that each subject has."""
        keys = item_keys(subjects)
        return np.stack([self.subject_keys.searchsorted(keys), self.subject_keys.searchsorted(keys, "right")], 1)


def enrol(run: Run, model: Model, images: Images, rows: Array, eyes: Eyes, block: int | None = None) -> Gallery:
    usable = eyes.usable
    keys, subject_keys = images.keys(rows[usable], eyes.points[usable]), item_keys(images.subjects[rows[usable]])
    parts = partition(keys, block or 64, block or PANE, together=subject_keys)
    method, jobs = fingerprint(model), []
    for part in parts:
        own = rows[usable[part]]
        call = Call(_enrol, (model, images.shots(own, eyes.points[usable[part]]), subject_keys[part]))
        jobs.append(Job(fingerprint(method, keys[part]), call, images.subjects[own].tolist(), model.blocks))
    blocks = run.compute("enrol", jobs)
    order = np.concatenate([np.zeros(0, int), *parts])
    notes = [stored.notes() for stored in blocks]
    reasons = np.concatenate([as_reasons([]), *(note["failures"] for note in notes)])
    failures = eyes.failures.astype(np.result_type(eyes.failures, reasons))
    failures[usable[order]] = reasons
    listing = {"starts": np.cumsum([0, *map(len, parts)]), "blocks": np.array([job.key for job in jobs], "S32")}
    index = run.keep("gallery", fingerprint(method, listing), listing, blocks)
    size = max((int(note["template_bytes"]) for note in notes), default=0)
    return Gallery(index, usable[order], subject_keys[order], failures, size)


def _enrol(model: Model, shots: Shots, subject_keys: Array) -> Arrays:
    recognizer = model.open()
    pictures = zip(shots.images(recognizer.crop.colour), shots.points, strict=True)
    embedded = list(embed_each(recognizer, ((Face(*picture, recognizer.crop), UNPERTURBED) for picture in pictures)))
    templates = [template for template in embedded if not isinstance(template, ImageError)]
    failures = as_reasons([str(error) if isinstance(error, ImageError) else "" for error in embedded])
    return {
        "templates": np.concatenate(templates) if templates else np.zeros(0),
        "failures": failures,
        "subjects": np.searchsorted(subject_keys, subject_keys),
        "template_bytes": np.array(templates[0].nbytes if templates else 0),
    }


@dataclass(frozen=True, eq=False)
class Pane:
    """Some enrolled entries, in order of position. A subject is known by its first position."""

    templates: Array
    entries: Array
    subjects: Array

    def select(self, which: Array) -> "Pane":
        return Pane(self.templates[which], self.entries[which], self.subjects[which])


class Enrolled:
    """A worker's view of a gallery. It holds a few panes at a time, so a small gallery is read once."""

    def __init__(self, index: Block) -> None:
        self._index = index
        listing = index.read()
        self._starts, self._keys = listing["starts"], listing["blocks"]
        self.size = int(self._starts[-1])
        self._pane = lru_cache(maxsize=2)(self._read)

    @staticmethod
    @lru_cache(maxsize=2)
    def open(index: Block) -> "Enrolled":
        return Enrolled(index)

    @cached_property
    def _spans(self) -> Sequence[tuple[int, int]]:
        """The ranges of blocks that make the panes."""
        cuts = [0]
        for block in range(1, len(self._keys)):
            if self._starts[block + 1] - self._starts[cuts[-1]] > PANE:
                cuts.append(block)
        return list(pairwise([*cuts, len(self._keys)])) if self.size else []

    def panes(self, share: int = 0, shares: int = 1) -> Iterator[Pane]:
        """All of the gallery in order, or one of some equal shares of it."""
        count = len(self._spans)
        spans = self._spans[count * share // shares : count * (share + 1) // shares]
        panes = read_ahead(lambda span: self._pane(*span), spans, 3 if is_url(self._index.store) and spans[2:] else 0)
        return (pane for pane in panes if len(pane.entries))

    def holding(self, positions: Array) -> Iterator[Pane]:
        """Only the stored blocks that have one of these positions."""
        for block in np.unique(np.searchsorted(self._starts, positions, "right") - 1).tolist():
            yield self._read(block, block + 1)

    def between(self, start: int, stop: int) -> Pane | None:
        """The entries at those positions, which are one subject's."""
        if start == stop:
            return None
        (pane,) = [self._pane(*self._spans[0])] if len(self._spans) == 1 else self.holding(np.array([start]))
        inside = np.flatnonzero((pane.entries >= start) & (pane.entries < stop))
        return pane.select(inside) if len(inside) else None

    def _read(self, first: int, last: int) -> Pane:
        parts = []
        for key, start in zip(self._keys[first:last], self._starts[first:last], strict=True):
            stored = Block(self._index.store, "enrol", key.decode()).read()
            if len(kept := np.flatnonzero(stored["failures"] == b"")):
                parts.append((stored["templates"], start + kept, start + stored["subjects"][kept]))
        return Pane(*(np.concatenate(arrays) for arrays in zip(*parts or [(np.zeros(0, int),) * 3], strict=True)))
