"""What a run will need, projected before any work, and whether this machine has it.

What a plug-in does with a whole picture is not counted.
"""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faceflow.engine.blocks import expected_blocks
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.faces.disturbances import Disturbance
from faceflow.pipeline.copying import COPY_BLOCKS, MOST_DEVIATION_BYTES
from faceflow.pipeline.enrolment import GALLERY_BLOCKS
from faceflow.pipeline.eyes import LOCATE_BLOCKS
from faceflow.pipeline.hardening import MOST_EXAMPLES
from faceflow.pipeline.images import READ_BLOCKS
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.models import Model
from faceflow.pipeline.panes import PANE
from faceflow.pipeline.searching import picture_bytes, probe_blocks
from faceflow.pipeline.training import crop_bytes
from faceflow.recognizers.base import Recognizer

MB = 2**20
WORKER_BASE, CLIENT_BASE = 400 * MB, 400 * MB  # the libraries, and a figure being drawn
ROW_BYTES = 1700  # of the client's memory for each row of the manifest
COMPARISON_BYTES = 55  # of the client's memory while it measures one row of a whole matrix
RESAMPLE_BYTES = 50 * MB  # and for that row's resamples
_READ_BYTES, _ROSTER_BYTES = 300, 20  # stored for each image: in all by the read stage, and by its roster alone
_HELD_PIXEL = 6  # bytes: the last picture and its face, which are held while the next is decoded
_ALTERED_PIXEL = 10  # and the copies that a capture or blanking makes, where the picture cannot be reduced first
_MOST_BINS, _BIN_BYTES = 30_000, 28  # that a block of probes fills with its impostors


@dataclass(frozen=True)
class Cost:
    """Memory is what the work adds to a process's base. `remedy` names the settings that lower it."""

    faces: int = 0
    comparisons: int = 0
    tasks: int = 0
    worker_bytes: int = 0
    client_bytes: int = 0
    stored_bytes: int = 0
    remedy: str = "Use --sample or fewer recognizers, or give fewer rows the role train."

    def __add__(self, other: "Cost") -> "Cost":
        """A worker does one thing at a time, while the client keeps what it has gathered."""
        summed = ("faces", "comparisons", "tasks", "client_bytes", "stored_bytes")
        totals = {name: getattr(self, name) + getattr(other, name) for name in summed}
        return replace(self, worker_bytes=max(self.worker_bytes, other.worker_bytes), **totals)

    def with_files(self, models: Iterable[Model]) -> "Cost":
        """Model files pass through the client, and stay loaded on each worker."""
        files = sum(model.file_bytes() for model in models)
        return self + Cost(worker_bytes=self.worker_bytes + 4 * files, client_bytes=3 * files, stored_bytes=files)

    def with_pictures(self, inputs: Inputs) -> "Cost":
        """A worker decodes one picture at a time, and in colour at least for the cases of most studies."""
        pixels, decoding = inputs.largest
        alters = inputs.hardens or inputs.experiment.kind in ("robustness", "components")
        each = _HELD_PIXEL + alters * _ALTERED_PIXEL
        return replace(self, worker_bytes=self.worker_bytes + decoding + pixels * each)

    @property
    def worker_peak(self) -> int:
        return WORKER_BASE + self.worker_bytes

    @property
    def client_peak(self) -> int:
        return CLIENT_BASE + self.client_bytes

    def refuse_if_too_large(self, local_workers: int, store: Store | None = None) -> None:
        """`local_workers` share this machine with the client. A store counts only while it is empty."""
        from distributed.system import MEMORY_LIMIT  # respects a container's limit

        if (needed := self.client_peak + local_workers * self.worker_peak) > MEMORY_LIMIT:
            fitting = (MEMORY_LIMIT - self.client_peak) // self.worker_peak
            raise InputError(
                f"This plan needs {size(needed)} of memory, and the machine has {size(MEMORY_LIMIT)}. "
                + (f"It fits with --workers {fitting}." if fitting >= 1 else self.remedy)
            )
        if store and store.is_local and not store.names("cache"):
            folder = next(path for path in (Path(store.root), *Path(store.root).parents) if path.exists())
            if self.stored_bytes > 2 * (free := shutil.disk_usage(folder).free):  # a projection may be twice the truth
                raise InputError(
                    f"This plan stores up to {size(self.stored_bytes)}, and {folder} has {size(free)} free. "
                    f"Choose another --out. {self.remedy}"
                )


def training_bytes(recognizers: Iterable[Recognizer], images: int) -> int:
    """The most that training adds to a worker. It holds the crops as they arrive, joined, and normalised."""
    return max(
        (3 * crop_bytes(one, images) + one.training_bytes(images) for one in recognizers if one.trains), default=0
    )


def bench_cost(inputs: Inputs) -> Cost:
    """Of reading, locating, training and enrolling."""
    counts, conditions = inputs.roles.counts, inputs.conditions
    images, recognizers = (
        int(np.count_nonzero(inputs.roles.names != "")),
        [model.create() for model in inputs.recognizers.values()],
    )
    lacks_marks = not inputs.manifest.marked[inputs.roles.gallery].all()
    galleries = len({(one.gallery_source, one.unmarked_source * lacks_marks) for one in conditions})
    located = len({one.probe_source for one in conditions} & inputs.locators.keys())
    tasks = expected_blocks(images, *READ_BLOCKS) + located * expected_blocks(counts["probe"], *LOCATE_BLOCKS)
    stored = images * (_READ_BYTES if inputs.reads_images else _ROSTER_BYTES) + 10 * counts["gallery"] + 2 * MB
    for label, recognizer in zip(inputs.recognizers, recognizers, strict=True):
        tasks += galleries * expected_blocks(counts["gallery"], *GALLERY_BLOCKS) + recognizer.trains
        stored += recognizer.model_bytes(counts["train"])
        stored += galleries * counts["gallery"] * (template_bytes(inputs, label) + 20)
    held, total = len(inputs.roles.names) * ROW_BYTES, Cost()
    for label, model in inputs.recognizers.items():
        if model.harden:
            entries = len(inputs.roles.images_of(inputs.roles.gallery))
            total += sum([hardening_cost(model, template_bytes(inputs, label), entries, entries)] * galleries, Cost())
    for label in filter(inputs.has_ready_templates, inputs.recognizers):
        sides, each = len(conditions), template_bytes(inputs, label)
        held += 2 * sides * (counts["gallery"] + counts["probe"]) * each
        stored += sides * images * each * (label not in inputs.files)
    return Cost(0, 0, tasks, training_bytes(recognizers, counts["train"]), held, stored) + total


def hardening_cost(model: Model, template: int, entries: int, examples: int) -> Cost:
    """What hardening adds to the enrolment of so many images, whose templates have so many bytes."""
    examples, copies = min(examples, MOST_EXAMPLES), len(model.copies)
    deviations = examples * max(min(copies * template, MOST_DEVIATION_BYTES), template)
    side = min(template // 4, deviations // max(template, 1))  # of the matrix that is decomposed
    return Cost(
        faces=entries * copies,
        tasks=1 + sum(expected_blocks(count, *COPY_BLOCKS) for count in (examples, max(entries - examples, 0))),
        worker_bytes=3 * deviations + 32 * side**2,
        stored_bytes=deviations + entries * (template + 40),
    )


def template_bytes(inputs: Inputs, label: str) -> int:
    if label in inputs.files:
        return 4 * inputs.files[label].length
    return int(inputs.recognizers[label].create().template_bytes(inputs.roles.counts["train"]))


class Load(NamedTuple):
    """One recognizer's search under each condition. Sizes are in bytes."""

    recognizer: str
    disturbance: Disturbance
    kept: int  # for each probe, in the results
    cached: int = 0  # for each probe, in its block alone
    held: int = 0  # by the reducer, whatever its probes
    binned: bool = False  # whether a block holds its impostors' bins


def search_cost(inputs: Inputs, loads: Sequence[Load]) -> Cost:
    counts, storage, conditions = inputs.roles.counts, inputs.experiment.storage, len(inputs.conditions)
    probes, gallery, pairs = counts["probe"], counts["gallery"], inputs.roles.pairs
    comparisons = len(pairs.same) if pairs else probes * gallery
    pane, total = min(max(storage.gallery_block or 0, PANE), gallery), Cost()
    for label, disturbance, kept, cached, held, binned in loads:
        recognizer, faces = inputs.recognizers[label].create(), disturbance.most_embedded
        template, model = template_bytes(inputs, label), recognizer.model_bytes(counts["train"])
        cached += template * recognizer.has_vectors
        picture = picture_bytes(disturbance, recognizer.crop, inputs.largest.pixels)
        least, most = probe_blocks(disturbance, template, storage.probe_block, picture)
        blocks = expected_blocks(probes, least, most)
        held += min(most, 2 * ceil(probes / blocks)) * (faces * template + 6 * kept + 100 * disturbance.size + picture)
        bins = binned * min(3 * gallery * ceil(probes / blocks), _MOST_BINS)
        total += Cost(
            faces=conditions * probes * faces,
            comparisons=conditions * comparisons * faces,
            tasks=conditions * blocks,
            worker_bytes=4 * model + held + pane * (8 * template + 8 * faces),
            client_bytes=conditions * probes * (5 * kept + 600),
            stored_bytes=conditions * (probes * (2 * kept + cached + 700) + blocks * (bins * _BIN_BYTES + 6000)),
        )
    return total


def size(count: int) -> str:
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / MB:,.0f} MB"
