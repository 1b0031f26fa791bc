"""Project a perturbation study's work, memory and storage from the manifest's counts."""

from math import ceil

from faceflow.engine.blocks import expected_blocks
from faceflow.experiment.storage import Storage
from faceflow.matching import binning
from faceflow.recognizers.base import Recognizer
from faceflow.studies.enrolment import PANE
from faceflow.studies.estimate import MB, ROW_BYTES, Estimate, training_bytes
from faceflow.studies.perturbation.matching import Search

_READ_BYTES = 250  # stored for each image by the read stage
_HISTOGRAM_BYTES = 28  # for each bin that a block's impostors fill


def project(
    counts: dict[str, int], conditions: int, galleries: int, rows: list[tuple[Recognizer, Search]], storage: Storage
) -> Estimate:
    """`counts` holds the images of each role. Of the `conditions`, `galleries` have gallery eyes of their own."""
    train, gallery, probes = counts["train"], counts["gallery"], counts["probe"]
    images, keeps_matrix = train + gallery + probes, storage.keeps_matrix(probes, gallery)
    faces = comparisons = results = 0
    tasks = expected_blocks(images, 64, 4096) + expected_blocks(probes, 16, 512) * (conditions - 1)
    worker, stored = training_bytes((recognizer for recognizer, _ in rows), train), images * _READ_BYTES + 2 * MB
    for recognizer, search in rows:
        template, model = recognizer.template_bytes(train), recognizer.model_bytes(train)
        least, most = search.block_sizes(template, storage.probe_block)
        blocks = expected_blocks(probes, least, most)
        block, pane = min(most, 2 * ceil(probes / blocks)), min(max(storage.gallery_block or 0, PANE), gallery)
        faces += conditions * probes * search.faces
        comparisons += conditions * probes * search.faces * gallery
        tasks += conditions * blocks + galleries * expected_blocks(gallery, 64, PANE) + recognizer.trains
        each = len(search.committees) * (8 * min(storage.candidates, gallery) + 60 + 4 * gallery * keeps_matrix)
        each += 4 * search.grid.pairs * gallery * storage.every_perturbation
        bins = 0 if keeps_matrix else min(3 * gallery * ceil(probes / blocks), 30_000)
        results += conditions * probes * each
        stored += model + galleries * gallery * (template + 16)
        stored += conditions * (probes * (each + 16 * search.grid.pairs) + blocks * (bins * _HISTOGRAM_BYTES + 6000))
        held = block * (search.faces * template + 6 * each + 100 * search.grid.pairs) + 3 * 8 * binning.BINS
        worker = max(worker, 4 * model + held + pane * (8 * template + 8 * search.faces))
    results += conditions * gallery * (20 + 2 * len(rows))
    return Estimate(
        faces,
        comparisons,
        tasks,
        worker,
        client_bytes=images * ROW_BYTES + 5 * results + 600 * probes * conditions * len(rows),
        stored_bytes=stored + results + 10 * gallery + 700 * probes * conditions * len(rows),
        remedy="Lower [storage] matrix_pairs, candidates or probe_block, or give fewer rows the role train.",
    )
