"""An experiment's input, checked as far as can be done without work."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.crowd import Crowd, piece_rows, read_crowd
from faceflow.datasets.embeddings import EmbeddingFile
from faceflow.datasets.manifest import Manifest, read_manifest
from faceflow.datasets.protocol import assign_roles
from faceflow.datasets.roles import Roles
from faceflow.datasets.templates import with_templates
from faceflow.engine.blocks import item_keys
from faceflow.errors import InputError, suggestion
from faceflow.experiment.axes import AXES, READY, find_axis
from faceflow.experiment.settings import Choice, Experiment
from faceflow.locations import resolve
from faceflow.pipeline.conditions import Condition, locators_of, usual_conditions, with_manifests_eyes
from faceflow.pipeline.images import survey_files
from faceflow.pipeline.models import Model
from faceflow.pipeline.sizing import Largest
from faceflow.recognizers.base import ScaleName
from faceflow.recognizers.copies import most_conditions

GIVEN = "given"  # the eyes of a run that reads no images
FACE_SETTINGS = (
    *("recognizers", "eyes", "locators", "date_order", "allow_overlap", "allow_duplicates", "components.groups"),
    *("statistics.breakdowns", "storage.probe_block", "storage.gallery_block"),
)
"""What every study heeds that reads a manifest."""

Casting = Callable[[Experiment, Manifest, bool], Roles]  # the last says whether a recognizer trains
Choosing = Callable[[Experiment, Array, Roles], tuple[Condition, ...]]  # the array says which rows have marks


class Sample(NamedTuple):
    """A `--sample`, and the whole that it stands for."""

    subjects: int
    of_subjects: int
    whole: Roles


@dataclass(frozen=True, eq=False)
class Inputs:
    experiment: Experiment
    manifest: Manifest
    file_keys: Array  # for each row; it changes with the row's files
    recognizers: dict[str, Model]  # by label
    locators: dict[str, Model]
    roles: Roles
    conditions: tuple[Condition, ...]
    files: dict[str, EmbeddingFile]  # of the recognizers that read no images
    crowd: Crowd | None = None  # the whole gallery of a long manifest, of which `manifest` is then the core
    trial: Sample | None = None
    largest: Largest = Largest()  # noqa: RUF009 (a tuple)

    @property
    def gallery_size(self) -> int:
        return len(self.roles.gallery) if self.crowd is None else self.crowd.entries

    @property
    def keeps_matrix(self) -> bool:
        return self.crowd is None and self.experiment.storage.keeps_matrix(len(self.roles.probes), self.gallery_size)

    @property
    def scales(self) -> dict[str, ScaleName]:
        return {label: model.create().score_scale for label, model in self.recognizers.items()}

    @property
    def reads_images(self) -> bool:
        return len(self.files) < len(self.recognizers)

    def has_ready_templates(self, recognizer: str) -> bool:
        """Whether its templates are pooled or come from a file, so that no face can be perturbed."""
        return bool(self.manifest.templates) or recognizer in self.files

    @property
    def plugins(self) -> list[Model]:
        return [*self.recognizers.values(), *self.locators.values()]

    @property
    def trains(self) -> bool:
        return any(model.create().trains for model in self.recognizers.values())

    @property
    def hardens(self) -> bool:
        return any(model.harden for model in self.recognizers.values())

    @property
    def subjects(self) -> Array:
        return np.asarray(self.manifest.table["subject"].to_numpy(object))


def usual_roles(experiment: Experiment, manifest: Manifest, trains: bool, probes: str = "") -> Roles:
    allowed = {"allow_overlap": experiment.allow_overlap, "allow_duplicates": experiment.allow_duplicates}
    names = assign_roles(manifest, trains=trains, probes=probes or experiment.probes, seed=experiment.seed, **allowed)
    return Roles.of(names, templates=manifest.templates)


def read_inputs(
    experiment: Experiment,
    sample: int | None,
    cast: Casting = usual_roles,
    choose: Choosing = usual_conditions,
    long: bool = False,
) -> Inputs:
    """Faults in the roles, the models' files and the images are all named at once. A `long` manifest is not held."""
    recognizers = _recognizers(experiment)
    reads_images, problems = any(model.plugin.reads_images for model in recognizers.values()), []
    files = {
        label: EmbeddingFile(resolve(model.create().file.replace("\\", "/"), model.folder))
        for label, model in recognizers.items()
        if not model.plugin.reads_images
    }
    manifest, crowd = _manifest(experiment, reads_images, files, long)
    manifest, experiment = with_templates(manifest, experiment.templates), with_manifests_eyes(experiment, manifest)
    locators = locators_of(experiment, manifest) if reads_images else {}
    learns = any(model.create().trains for model in recognizers.values())
    if experiment.pairs and any(model.harden for model in recognizers.values()):
        learns |= bool((manifest.table["role"] == "train").any())
    try:
        roles = cast(experiment, manifest, learns)
    except InputError as error:
        problems.append(str(error))
    problems += [problem for model in (*recognizers.values(), *locators.values()) for problem in model.missing_files()]
    try:
        file_keys, largest = (
            survey_files(manifest) if reads_images else (np.zeros(len(manifest.table), bool), Largest())
        )
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))  # recognizers may share a model
    conditions = choose(experiment, manifest.marked, roles) if reads_images else (Condition(GIVEN, GIVEN, GIVEN),)
    manifest = roles.pairs.grouped(manifest) if roles.pairs else manifest
    inputs = Inputs(
        experiment, manifest, file_keys, recognizers, locators, roles, conditions, files, crowd, largest=largest
    )
    experiment.statistics.check_scales(inputs.scales)
    return inputs if sample is None else _sampled(inputs, sample)


def _manifest(
    experiment: Experiment, points: bool, files: dict[str, EmbeddingFile], long: bool
) -> tuple[Manifest, Crowd | None]:
    url, crowd = experiment.manifest, None
    if long:
        most = piece_rows(sum(4 * file.length for file in files.values()))
        manifest, crowd = read_crowd(url, experiment.date_order, points, most)
    else:
        manifest = read_manifest(url, date_order=experiment.date_order, points=points)
    for file in files.values():
        file.check_rows(manifest.url, len(manifest.table) if crowd is None else crowd.rows)
    return manifest, crowd


def _recognizers(experiment: Experiment) -> dict[str, Model]:
    models = {}
    for choice in experiment.recognizers:
        model = Model.choose("recognizer", choice.name, choice.options, experiment.folder)
        models[choice.label] = replace(model, flip=choice.flip, harden=_expected(choice))
        if experiment.templates.column and not model.create().has_vectors:
            raise InputError(f"[templates] pools vectors, which {choice.label} does not make. Remove either.")
    return models


def _expected(choice: Choice) -> str:
    """The checked conditions of `harden`, as `Model` holds them."""
    if not isinstance(table := choice.harden, dict):
        return "[]" if table else ""
    is_one = not any(isinstance(value, dict | bool) and name not in AXES for name, value in table.items())
    conditions = []
    try:
        for name, given in {"": table}.items() if is_one and table else table.items():
            if given is True and name not in READY:
                raise ValueError(f"no ready condition is called {name!r}. {suggestion(name, READY)}")
            if not isinstance(levels := READY[name] if given is True else given, dict) or not levels:
                raise ValueError(
                    "give either one condition's levels, {resolution = 14}, or only named conditions, "
                    f"{{cctv = {{resolution = 14}}, night = true}}. {name!r} is neither."
                )
            conditions.append({axis: find_axis(axis, AXES).checked(level) for axis, level in levels.items()})
        if len(conditions) > (most := most_conditions(choice.flip)):
            raise ValueError(f"it takes at most {most} conditions{' with flip' * choice.flip}, not {len(conditions)}.")
    except ValueError as error:
        raise InputError(f"harden of the recognizer {choice.label!r}: {error}") from None
    return json.dumps(sorted(conditions, key=lambda levels: sorted(levels.items())), sort_keys=True)


def sample_of(subjects: Array, count: int, seed: int) -> tuple[set[str], int]:
    """So many of the `subjects`, by a hash of seed and name, and how many there are."""
    if count < 2:
        raise InputError(f"--sample needs at least 2 subjects, not {count}.")
    names = np.unique(subjects)
    return set(names[np.argsort(item_keys([f"{seed} {name}" for name in names]))[:count]]), len(names)


def _sampled(inputs: Inputs, count: int) -> Inputs:
    """Keep `count` of the subjects with probes. Training stays whole, so the full run can reuse its model."""
    subjects = inputs.subjects
    chosen, probed = sample_of(subjects[inputs.roles.probes], count, inputs.experiment.seed)
    kept, roles = inputs.roles.testing_only(np.array([subject in chosen for subject in subjects]))
    trial = Sample(len(chosen), probed, inputs.roles)
    return replace(
        inputs, manifest=inputs.manifest.select(kept), file_keys=inputs.file_keys[kept], roles=roles, trial=trial
    )
