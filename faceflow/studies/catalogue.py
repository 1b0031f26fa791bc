"""The studies, by name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from faceflow.datasets.pairs import own_pair_list
from faceflow.experiment.settings import Experiment

if TYPE_CHECKING:
    from faceflow.studies.study import Study

_STUDIES = {
    "perturbation": "faceflow.studies.perturbation.study:PerturbationStudy",
    "components": "faceflow.studies.components.study:ComponentsStudy",
    "sensitivity": "faceflow.studies.sensitivity.study:SensitivityStudy",
    "pairs": "faceflow.studies.pairs.study:PairsStudy",
}


def study_for(experiment: Experiment, sample: int | None = None) -> "Study":
    """The experiment's study, with its input checked."""
    experiment = experiment.model_copy(update={"pairs": experiment.pairs or own_pair_list(experiment.manifest)})
    if experiment.gates.rules:
        from faceflow.studies.gates import check_rules

        check_rules(experiment)
    name = "pairs" if experiment.pairs else experiment.study
    study: Study = resolve_name(_STUDIES[name])(experiment, sample)
    return study
