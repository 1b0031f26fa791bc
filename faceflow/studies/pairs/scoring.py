"""A worker's part: embed a block of probes once, and score each against its listed partners alone."""

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import Face
from faceflow.matching.grid import Grid
from faceflow.matching.scanning import DISTANCE_COMMITTEES, scan
from faceflow.studies.cases import CaseRow, picture
from faceflow.studies.embedding import compare, embed_each, grid_faces
from faceflow.studies.enrolment import Enrolled
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots, as_reasons


def score_pairs(model: Model, gallery: Block, grid: Grid, probes: Shots, pairs: Array) -> Arrays:
    """`pairs` is (n, 2): a place among `probes`, and the position of an enrolled entry."""
    recognizer, weights = model.open(), grid.weights()
    embedded = list(embed_each(recognizer, grid_faces(grid, recognizer, probes), forgiving=True))
    failures = as_reasons([str(error) if isinstance(error, ImageError) else "" for error in embedded])
    distance = np.full((len(pairs), len(DISTANCE_COMMITTEES)), np.nan, np.float32)
    for pane in Enrolled.open(gallery).holding(pairs[:, 1]):
        here = np.flatnonzero(np.isin(pairs[:, 1], pane.entries))
        for probe in np.unique(pairs[here, 0]).tolist():
            if not isinstance(templates := embedded[probe], ImageError):
                own = here[pairs[here, 0] == probe]
                partners = pane.templates[np.searchsorted(pane.entries, pairs[own, 1])]
                distance[own] = scan(compare(recognizer, templates, partners), weights, grid.centre, 1).standings.T
    return {"distance": distance, "failures": failures, "faces": np.where(failures == b"", grid.pairs, 0)}


def draw_pairs(model: Model, shots: Shots, names: list[str], labels: list[str]) -> list[CaseRow]:
    """A row for each two of `shots`: the crops that the recognizer compared."""
    crop = model.create().crop
    crops = [Face(*shot, crop).crops()[0] for shot in zip(shots.images(crop.colour), shots.points, strict=True)]
    return [
        CaseRow(
            label=label,
            pictures=[picture(crops[at], side, names[at]) for at, side in enumerate(("enrolled", "probe"), 2 * row)],
        )
        for row, label in enumerate(labels)
    ]
