"""Scale `soft`'s temperature by the distances among enrolled people. No probe has a say."""

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block
from faceflow.matching.grid import PAPER_WINDOW, Grid
from faceflow.pipeline.embedding import compare
from faceflow.pipeline.enrolment import Gallery
from faceflow.pipeline.models import Model
from faceflow.pipeline.panes import Enrolled
from faceflow.pipeline.versions import code_version

_PEOPLE = 100  # the first by a hash of their names: enrolling a few more changes few of them
_SHARE = 0.15  # of the distances' SD, at the paper's window. docs/validation.md says how it was chosen
_QUARTILES_APART = 1.349  # SDs of a normal distribution


def temperature(run: Run, gallery: Gallery, grid: Grid, among: Array | bool = True) -> float:
    """`among` marks the gallery's faces that count."""
    enrolled = np.flatnonzero(((gallery.faces.failures == b"") & among)[gallery.order])
    firsts = np.unique(gallery.subject_keys[enrolled], return_index=True)[1][:_PEOPLE]
    arguments = gallery.model, gallery.index, enrolled[firsts]
    job = Job(fingerprint(code_version(_measure), *arguments), Call(_measure, arguments), parents=[gallery.index])
    (block,) = run.read(run.compute("spread", [job]))
    return temperature_of(float(block["spread"]), grid.width(gallery.faces.points[gallery.order[enrolled]]))


def temperature_of(spread: float, window: float) -> float:
    """A wider window needs more of the prior. A whole power of root 2 seldom moves as the gallery grows."""
    exact = _SHARE * spread * window / PAPER_WINDOW
    return float(f"{2 ** (np.round(2 * np.log2(exact)) / 2):.3g}") if exact else 0.0


def spread_of(distances: Array) -> float:
    """An SD from the quartiles, which ignore a person enrolled twice."""
    distances = distances[np.isfinite(distances)].astype(np.float64)
    return float(np.ptp(np.quantile(distances, [0.25, 0.75]))) / _QUARTILES_APART if len(distances) else 0.0


def _measure(model: Model, index: Block, positions: Array) -> Arrays:
    people = Enrolled.open(index).at(positions).templates
    distances = compare(model.open(), people, people) if len(people) else np.zeros((0, 0))
    return {"spread": np.array(spread_of(distances[np.triu_indices(len(people), 1)]))}
