"""The stages up to enrolled galleries: read, locate, train and enrol."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from faceflow.datasets.leaks import refuse_leaks
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.run import Run
from faceflow.faces.disturbances import UNDISTURBED
from faceflow.pipeline.conditions import Condition
from faceflow.pipeline.enrolment import GALLERY_BLOCKS, Enrolment, Gallery, enrol
from faceflow.pipeline.eyes import DETECTED, MARKED, EyeSources
from faceflow.pipeline.images import Images, read_images
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.located import Located
from faceflow.pipeline.training import train


class Lane(NamedTuple):
    """One recognizer with one source of eyes, ready to search."""

    recognizer: str
    condition: Condition
    gallery: Gallery
    probes: Located


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    sources: EyeSources
    training: Located
    lanes: list[Lane]  # through the conditions within each recognizer

    @property
    def images(self) -> Images:
        return self.sources.images


def read(run: Run, inputs: Inputs) -> EyeSources:
    images = read_images(run, inputs.manifest, inputs.file_keys)
    check_leaks(inputs, images)
    return EyeSources(run, images, images.marks(inputs.experiment.components.groups or None), inputs.locators)


def check_leaks(inputs: Inputs, images: Images) -> None:
    if not inputs.experiment.allow_duplicates:
        refuse_leaks(inputs.manifest, images.digests, images.thumbnails, inputs.roles)


def prepare(run: Run, inputs: Inputs, sources: EyeSources) -> Bench:
    training, sides = run.stage("locate", _locate, inputs, sources)
    untrained = [(model, training, UNDISTURBED) for model in inputs.recognizers.values()]
    models = dict(zip(inputs.recognizers, run.stage("train", train, run, untrained), strict=True))

    block = inputs.experiment.storage.gallery_block
    wanted = {(label, faces): Enrolment(model, faces) for label, model in models.items() for faces, _ in sides}
    galleries = run.stage("enrol", enrol, run, list(wanted.values()), (block, block) if block else GALLERY_BLOCKS)
    enrolled = dict(zip(wanted, galleries, strict=True))
    lanes = [
        Lane(label, condition, enrolled[label, faces], probes)
        for label in models
        for condition, (faces, probes) in zip(inputs.conditions, sides, strict=True)
    ]
    return Bench(inputs, sources, training, lanes)


def _locate(inputs: Inputs, sources: EyeSources) -> tuple[Located, list[tuple[Located, Located]]]:
    """The training faces, and each condition's gallery and probes. Conditions often share a side."""
    roles, conditions = inputs.roles, inputs.conditions
    located = cache(lambda role, source: sources.locate(source, getattr(roles, role)))

    @cache
    def gallery(source: str, unmarked: str) -> Located:
        if unmarked and len(sources.unmarked(roles.gallery)):
            return sources.marked_or(unmarked, roles.gallery)
        return located("gallery", MARKED if unmarked else source)

    unmarked = next((one.probe_source for one in conditions if one.probe_source != MARKED), DETECTED)
    training = sources.marked_or(unmarked, roles.training if inputs.trains else roles.training[:0])
    return training, [
        (gallery(one.gallery_source, one.unmarked_source), located("probes", one.probe_source)) for one in conditions
    ]


def describe_inputs(inputs: Inputs, images: Images) -> dict[str, Any]:
    """What every summary says of its faces. By the least few digests, a set that has grown is known again."""
    roles, groups = inputs.roles, inputs.manifest.groups
    tested = np.concatenate([roles.gallery, roles.probes])
    digests = {role: fingerprint(np.sort(images.digests[own])) for role, own in roles.by_name.items() if role}
    return {
        "counts": roles.counts | {"subjects": len(set(images.subjects[tested]))},
        "inputs": {"manifest": inputs.manifest.digest[:32], **digests},
        "conditions": [
            {"label": one.label, "probe_source": one.probe_source, "gallery_source": one.gallery_source}
            for one in inputs.conditions
        ],
        "scales": {label: model.create().scale for label, model in inputs.recognizers.items()},
        "image_sketch": [digest[:12].decode() for digest in np.sort(images.digests[tested])[:16]],
        "synthetic": "synthetic" in groups and bool(groups["synthetic"].str.lower().isin(("yes", "true", "1")).any()),
    }
