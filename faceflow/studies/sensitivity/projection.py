"""Project a sensitivity study's work, memory and storage from the manifest's counts."""

from math import prod

from faceflow.engine.blocks import expected_blocks
from faceflow.experiment.settings import Experiment
from faceflow.recognizers.base import Recognizer
from faceflow.studies.enrolment import PANE
from faceflow.studies.estimate import MB, ROW_BYTES, Estimate, training_bytes
from faceflow.studies.sensitivity.offsets import ForcedErrors

BLOCK_SIZES = (8, 128)  # probes
_RANK_BYTES = 4 * (3 * 17 * 17 + 4 * 17)  # of a probe in results.zarr, before compression


def project(counts: dict[str, int], rows: list[tuple[Recognizer, int]], experiment: Experiment) -> Estimate:
    """`counts` holds the images of each role, and `rows` each recognizer with its stride."""
    train, probes, images = counts["train"], counts["probe"], sum(counts.values())
    gallery = probes if experiment.sensitivity.ideal else counts["gallery"]
    conditions = len(experiment.eyes or [None]) * len(experiment.gallery_eyes or [None])
    smallest, largest = (experiment.storage.probe_block or size for size in BLOCK_SIZES)
    blocks = expected_blocks(probes, smallest, largest) + expected_blocks(gallery, 64, PANE)
    pane = min(max(experiment.storage.gallery_block or 0, PANE), gallery)
    worker = training_bytes((recognizer for recognizer, _ in rows), train)
    faces, most_errors, stored = 0, 0, 250 * images + (1 + len(rows) * conditions) * MB
    for recognizer, stride in rows:
        errors = len(ForcedErrors.plan(experiment.sensitivity.step, stride))
        template, model = recognizer.template_bytes(train), recognizer.model_bytes(train)
        faces, most_errors = faces + conditions * probes * errors, max(most_errors, errors)
        stored += model + 25 * prod(recognizer.crop.shape)
        stored += conditions * (gallery * (template + 16) + probes * (8 * errors + _RANK_BYTES // 4) + 2000 * blocks)
        held = errors * (3 * template + 24 * min(largest, probes))
        worker = max(worker, 4 * model + held + pane * (8 * template + 8 * errors))
    return Estimate(
        faces,
        comparisons=faces * gallery,
        tasks=expected_blocks(images, 64, 4096) + len(rows) * (conditions * blocks + 2),
        worker_bytes=worker,
        client_bytes=images * ROW_BYTES + probes * (28 * most_errors + 4 * _RANK_BYTES * len(rows) * conditions),
        stored_bytes=stored,
        remedy="Use --sample or fewer recognizers, or give fewer rows the role train.",
    )
