"""The dimming study: search the gallery with probes that have lost most of their light.

An example of a recipe, whose place is faceflow/studies/dimming.py. docs/architecture.md has the other steps.
"""

from dataclasses import dataclass
from functools import partial

from faceflow.arrays import Array, Pixels
from faceflow.engine.run import Run
from faceflow.experiment.settings import Experiment
from faceflow.faces.disturbances import Disturbance
from faceflow.pipeline.bench import prepare, read
from faceflow.pipeline.inputs import FACE_SETTINGS, Inputs, read_inputs
from faceflow.results.gathering import gather
from faceflow.studies.plan import Findings, Plan
from faceflow.studies.searches import Perturbing, Perturbings, conclude, identification_cost, identify, result_rows
from faceflow.studies.statistics import describe

USES = (*FACE_SETTINGS, "gallery_eyes", "statistics.threshold", "storage")  # any other setting is refused


@dataclass(frozen=True)
class Dimming(Disturbance):
    """Its fields and this module's source enter the fingerprints of the blocks that it shapes."""

    divisor: int

    def picture(self, image: Pixels, points: Array, landmarks: Array) -> Pixels:
        return image // self.divisor


def plan(experiment: Experiment, sample: int | None) -> Plan:
    """Checks the input and does no work. `check` prints its cost, and gates are checked against its rows."""
    inputs = read_inputs(experiment, sample)
    dimmed = dict.fromkeys(inputs.recognizers, Perturbing(Dimming(64), ("single",)))
    cost = identification_cost(inputs, dimmed)
    return Plan.of(inputs, result_rows(inputs, dimmed), cost, partial(_perform, inputs, dimmed))


def _perform(inputs: Inputs, dimmed: Perturbings, run: Run) -> Findings:
    bench = prepare(run, inputs, run.stage("read", read, run, inputs))
    found = run.stage("match", identify, run, bench, dimmed)
    dataset = run.stage("aggregate", gather, bench, found)
    summary = dict(describe(dataset, inputs.experiment.statistics, inputs.experiment.seed))
    return conclude(run, bench, Findings(summary, {"results": dataset}), [], found)
