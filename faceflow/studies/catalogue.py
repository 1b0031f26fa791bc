"""The studies by name, and the checks that every plan passes."""

from collections.abc import Collection, Iterator
from typing import Protocol

from faceflow.datasets.pairs import LIST_COLUMN, own_pair_list
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.experiment.table import Settings
from faceflow.results.gates import check_rules
from faceflow.results.group_gates import with_gated_breakdowns
from faceflow.results.groupings import check_statistics
from faceflow.results.quality import quality_columns
from faceflow.studies.components import study as components
from faceflow.studies.pairs import study as pairs
from faceflow.studies.perturbation import study as perturbation
from faceflow.studies.plan import Plan
from faceflow.studies.remedies.recommending import recommending
from faceflow.studies.robustness import study as robustness
from faceflow.studies.scores import study as scores
from faceflow.studies.sensitivity import study as sensitivity


class Recipe(Protocol):
    """A study's module."""

    @property
    def USES(self) -> Collection[str]:
        """The settings that it heeds beyond `_ALWAYS`: keys, whole tables, or "table.key"."""

    def plan(self, experiment: Experiment, sample: int | None) -> Plan: ...


RECIPES: dict[str, Recipe] = {
    "perturbation": perturbation,
    "robustness": robustness,
    "sensitivity": sensitivity,
    "components": components,
    "pairs": pairs,
    "scores": scores,
}
_ALWAYS: tuple[str, ...] = ("title", "manifest", "study", "folder", "seed", "gates", "cluster")
_ALWAYS += ("statistics.confidence", "statistics.resamples")


def plan_of(experiment: Experiment, sample: int | None = None) -> Plan:
    if experiment.study != "scores" and not experiment.pairs and (listed := own_pair_list(experiment.manifest)):
        if experiment.study not in ("perturbation", "robustness"):
            raise InputError(f"The {experiment.study} study cannot use the manifest's column {LIST_COLUMN}. Remove it.")
        experiment = experiment.model_copy(update={"pairs": listed})
    _refuse_unused(experiment)
    recipe, experiment = RECIPES[experiment.kind], with_gated_breakdowns(experiment)
    plan = recommending(recipe.plan, experiment, sample) if experiment.recommend else recipe.plan(experiment, sample)
    if "templates" not in recipe.USES and plan.inputs and plan.inputs.files:
        raise InputError(f"The {experiment.kind} study changes the faces, so it cannot use embeddings from a file.")
    check_statistics(experiment.statistics, plan.rows, plan.columns)
    if plan.inputs:
        quality_columns(plan.inputs)
    check_rules(plan.experiment, plan.rows, plan.inputs)
    return plan


def _refuse_unused(experiment: Experiment) -> None:
    default = Experiment(manifest=experiment.manifest)
    given = list(_changed(experiment, default))
    for own in map(experiment.perturbation_of, experiment.recognizers):
        given += [f"perturbation.{key}" for key in _changed(own, default.perturbation)]
    heeded = {*_ALWAYS, *RECIPES[experiment.kind].USES}
    asked = {*(experiment.committees or ()), *(name for own in experiment.recognizers for name in own.committees or ())}
    given += ["committees"] * bool(asked)
    if asked == {"single"}:  # which is true of a study that perturbs nothing
        heeded.add("committees")
    if experiment.kind in ("perturbation", "robustness", "pairs"):
        heeded.add("recommend")
    if unused := [key for key in dict.fromkeys(given) if heeded.isdisjoint((key, key.partition(".")[0]))]:
        names = " or ".join("[{}] {}".format(*key.split(".")) if "." in key else key for key in unused)
        raise InputError(f"The {experiment.kind} study cannot use {names}. Remove {'them' if unused[1:] else 'it'}.")


def _changed(section: Settings, default: Settings) -> Iterator[str]:
    for name, value in section:
        if isinstance(value, Settings) and getattr(default, name) is not None:
            yield from (f"{name}.{key}" for key in _changed(value, getattr(default, name)))
        elif value != getattr(default, name):
            yield name
