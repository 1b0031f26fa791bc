"""Which source of eyes the probes and the gallery use in each result row. It is settled before any image is read."""

from dataclasses import dataclass

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest
from faceflow.datasets.roles import Roles
from faceflow.errors import InputError, suggestion
from faceflow.experiment.settings import Experiment
from faceflow.faces.adaboost import FACE_CASCADE
from faceflow.faces.cascade import cascade_file
from faceflow.pipeline.eyes import ALIGNED, DETECTED, MARKED
from faceflow.pipeline.models import Model

SAME, YUNET = "same", "yunet"
_ENOUGH_MARKS = 0.9  # of the probes, for a marked row by default: each of the others would count as a miss in it


@dataclass(frozen=True)
class Condition:
    label: str  # the results' `eyes`
    probe_source: str
    gallery_source: str
    unmarked_source: str = ""  # where given, the gallery uses its marks, and this for any image without


def locators_of(experiment: Experiment, manifest: Manifest) -> dict[str, Model]:
    """By label. Every source that the experiment names must exist, and every locator that it defines be used."""
    locators = {DETECTED: Model.choose("locator", "adaboost", {}, experiment.folder)}
    named = [*(experiment.eyes or ()), *(name for name in experiment.gallery_eyes or () if name != SAME)]
    for choice in experiment.locators:
        if choice.label in (MARKED, SAME) or manifest.source(choice.label) is not None:
            raise InputError(f"The locator's label {choice.label!r} already names an eye source. Choose another.")
        locators[choice.label] = Model.choose("locator", choice.name, choice.options, experiment.folder)
    if DETECTED in (named if experiment.eyes else [DETECTED]) and locators[DETECTED].name == "adaboost":
        cascade_file(FACE_CASCADE)
    for name in named:
        if name in locators or name == ALIGNED or manifest.source(name) is not None:
            continue
        if name == YUNET:
            locators[name] = Model.choose("locator", name, {}, experiment.folder)
        else:
            known = list(dict.fromkeys([*manifest.sources, *locators, YUNET, ALIGNED]))
            hint = "Add eye columns or landmarks." if name == MARKED else suggestion(name, known)
            raise InputError(f"{manifest.url} gives no eye source {name!r}. {hint}")
    if experiment.study == "components" and ALIGNED in named and ALIGNED not in (*locators, *manifest.sources):
        raise InputError(f'The components study fits landmarks from real eyes, and "{ALIGNED}" has none. Remove it.')
    for choice in experiment.locators if experiment.eyes else ():
        if choice.label not in named:
            raise InputError(f"The locator {choice.label!r} is not used. Add it to eyes, or remove it from locators.")
    return locators


def with_manifests_eyes(experiment: Experiment, manifest: Manifest) -> Experiment:
    """A manifest whose column `aligned` says yes in every row makes that the default source."""
    if experiment.eyes or experiment.study == "components" or ALIGNED not in manifest.groups:
        return experiment
    crops = all(cell.lower() in ("yes", "true", "1") for cell in manifest.groups[ALIGNED].unique())
    return experiment.model_copy(update={"eyes": default_eyes(experiment, ALIGNED)}) if crops else experiment


def default_eyes(experiment: Experiment, *usual: str) -> tuple[str, ...]:
    """The experiment's `eyes`; or else a study's usual sources, and each locator that is not the gallery's alone."""
    own = [choice.label for choice in experiment.locators if choice.label not in (experiment.gallery_eyes or ())]
    return experiment.eyes or tuple(dict.fromkeys([*usual, *own]))


def usual_conditions(experiment: Experiment, marked: Array, roles: Roles) -> tuple[Condition, ...]:
    """Marked and detected eyes. `marked` says which of the manifest's rows have marks."""
    usual = (MARKED, DETECTED) if marked[roles.probes].mean() >= _ENOUGH_MARKS else (DETECTED,)
    return conditions_of(default_eyes(experiment, *usual), experiment.gallery_eyes, marked[roles.gallery])


def conditions_of(eyes: tuple[str, ...], gallery_eyes: tuple[str, ...] | None, marked: Array) -> tuple[Condition, ...]:
    """`marked` says which of the gallery's images have marks."""
    found: dict[tuple[str, str], Condition] = {}
    for name in eyes:
        if not gallery_eyes:
            fallback = {MARKED: DETECTED, ALIGNED: ""}.get(name, name)
            found[name, ""] = Condition(name, name, MARKED if fallback and marked.any() else name, fallback)
        for place, choice in enumerate(gallery_eyes or ()):
            source = name if choice == SAME else choice
            found.setdefault((name, source), Condition(f"{name}, gallery {source}" if place else name, name, source))
    return tuple(found.values())
