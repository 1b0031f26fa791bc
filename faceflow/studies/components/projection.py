"""Project a components study's work, memory and storage from the manifest's counts."""

from collections.abc import Sequence
from math import prod

from faceflow.engine.blocks import expected_blocks
from faceflow.experiment.components import Components
from faceflow.faces.aam.portrait import PORTRAIT
from faceflow.faces.aam.training import MOST_FACES, MOST_STARTS, STARTS_A_FACE
from faceflow.faces.regions import CASES
from faceflow.recognizers.base import Recognizer
from faceflow.studies.components.blanking import Blanked
from faceflow.studies.components.eigenfaces import Eigenfaces
from faceflow.studies.components.protocol import MOST_HELD_OUT_IMAGES, Protocol
from faceflow.studies.components.rates import MOST_RESAMPLED_PAIRS
from faceflow.studies.components.scoring import block_size
from faceflow.studies.estimate import MB, ROW_BYTES, Estimate, training_bytes

_UNSIZED = (44, 48)  # no region of a face is larger at the default resolution
_LANDMARK_BYTES = 1300  # of 76 points
_AAM_BYTES, _START_BYTES = 10 * MB, 45_000  # a model, and what training holds for each of its starts


def project(
    settings: Components, protocol: Protocol, recognizers: Sequence[Recognizer | None], most: int | None
) -> Estimate:
    """None among `recognizers` is PCA on the regions. `most` overrides the size of a block."""
    teaching, held_out, test = map(len, protocol)
    sizes = [CASES[case][1] for case in settings.cases] + [own.size or _UNSIZED for own in settings.regions.values()]
    images, pixels, widest, cases = teaching + held_out + test, sum(map(prod, sizes)), max(map(prod, sizes)), len(sizes)
    fits = settings.landmarks == "fitted"
    marked = min(teaching + held_out, MOST_FACES) * (fits and not settings.model)
    starts = min(2 * STARTS_A_FACE * marked, MOST_STARTS)
    tasks = expected_blocks(images, 64, 4096) + (1 + fits) * expected_blocks(images, 128, 1024) + 6
    tasks += fits * expected_blocks(held_out + test, 16, 512)
    worker = max(
        5 * marked * prod(PORTRAIT.shape) + starts * _START_BYTES,
        7 * test**2 + 100 * min(max(test, held_out) ** 2 // 2, MOST_RESAMPLED_PAIRS),
        training_bytes(filter(None, recognizers), teaching),
    )
    stored = 2 * MB + 2 * _AAM_BYTES * fits + images * (3 * pixels + 4 * _LANDMARK_BYTES)
    for recognizer in recognizers:
        if recognizer:
            template, model = recognizer.template_bytes(teaching), recognizer.model_bytes(teaching)
        else:
            rank = min(teaching, widest)
            template, model = 4 * rank, 4 * rank * widest
            worker = max(worker, 24 * teaching * widest + 32 * rank**2, 40 * min(test, MOST_HELD_OUT_IMAGES) ** 2)
        for count in (held_out, test):
            size = most or block_size((Blanked if recognizer else Eigenfaces).block_size, count)
            blocks = expected_blocks(count, size, size)
            tasks += blocks * (blocks + 3) // 2
            stored += cases * count * (template + 2 * (count + min(size, count))) + 2000 * blocks**2
            worker = max(worker, 4 * cases * (model + min(size, count) * template))
        tasks += 3 * cases
        stored += cases * (model + 4 * test**2 + 150_000)
    rows = cases * len(recognizers)
    return Estimate(
        faces=rows * (held_out + test),
        comparisons=rows * (held_out * (held_out - 1) + test * (test - 1)) // 2,
        tasks=tasks,
        worker_bytes=worker,
        client_bytes=images * (ROW_BYTES + 12 * pixels + 8 * _LANDMARK_BYTES) + 12 * rows * test**2,
        stored_bytes=stored,
        remedy='Use fewer regions or recognizers in one run, or set probes = "latest".',
    )
