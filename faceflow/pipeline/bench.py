"""The stages up to enrolled galleries: read, locate, train, pool and enrol."""

from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from faceflow.datasets.leaks import refuse_leaks
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.run import Run
from faceflow.faces.disturbances import UNDISTURBED
from faceflow.pipeline.conditions import Condition
from faceflow.pipeline.enrolment import Enrolment, Gallery, enrol
from faceflow.pipeline.eyes import DETECTED, MARKED, EyeSources
from faceflow.pipeline.images import Images, name_images, read_images
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.located import Located
from faceflow.pipeline.pooling import pool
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
    left_out: list[Located]  # images that failed, of templates that did not

    @property
    def images(self) -> Images:
        return self.sources.images


def read(run: Run, inputs: Inputs) -> EyeSources:
    manifest = inputs.manifest
    images = read_images(run, manifest, inputs.file_keys) if inputs.reads_images else name_images(run, manifest)
    check_leaks(inputs, images)
    if not inputs.reads_images:
        return EyeSources(run, images, np.broadcast_to(np.nan, (len(images.urls), 2, 2)), {})
    return EyeSources(run, images, images.marks(inputs.experiment.components.groups or None), inputs.locators)


def check_leaks(inputs: Inputs, images: Images) -> None:
    if not inputs.experiment.allow_duplicates:
        refuse_leaks(inputs.manifest, images.digests, images.thumbnails, inputs.roles)


def prepare(run: Run, inputs: Inputs, sources: EyeSources) -> Bench:
    training, sides = run.stage("locate", _locate, inputs, sources)
    untrained = [(model, training, UNDISTURBED) for model in inputs.recognizers.values()]
    models = dict(zip(inputs.recognizers, run.stage("train", train, run, untrained), strict=True))

    distinct, is_needed = list(dict.fromkeys(chain(*sides))), any(map(inputs.has_ready_templates, models))
    pooled = run.stage("pool", pool, run, inputs, models, distinct) if is_needed else {}

    def ready(label: str, faces: Located) -> Located:
        return pooled[label, faces].templates if (label, faces) in pooled else faces

    wanted = {(label, faces): Enrolment(models[label], ready(label, faces)) for label in models for faces, _ in sides}
    galleries = run.stage("enrol", enrol, run, list(wanted.values()), inputs.experiment.storage.gallery_block)
    enrolled = dict(zip(wanted, galleries, strict=True))
    lanes = [
        Lane(label, condition, enrolled[label, faces], ready(label, probes))
        for label in models
        for condition, (faces, probes) in zip(inputs.conditions, sides, strict=True)
    ]
    return Bench(inputs, sources, training, lanes, [one.left_out for one in pooled.values()])


def _locate(inputs: Inputs, sources: EyeSources) -> tuple[Located, list[tuple[Located, Located]]]:
    """The training faces, and the images of each condition's gallery and probes. Conditions often share a side."""
    roles, conditions = inputs.roles, inputs.conditions
    rows = {"gallery": roles.images_of(roles.gallery), "probes": roles.images_of(roles.probes)}
    if not inputs.reads_images:
        nobody, entries, probes = (Located.nowhere(sources.images, own) for own in (roles.training[:0], *rows.values()))
        return nobody, [(entries, probes)]
    located = cache(lambda role, source: sources.locate(source, rows[role]))

    @cache
    def gallery(source: str, unmarked: str) -> Located:
        if unmarked and len(sources.unmarked(rows["gallery"])):
            return sources.marked_or(unmarked, rows["gallery"])
        return located("gallery", MARKED if unmarked else source)

    unmarked = next((one.probe_source for one in conditions if one.probe_source != MARKED), DETECTED)
    training = sources.marked_or(unmarked, roles.training if inputs.trains else roles.training[:0])
    return training, [
        (gallery(one.gallery_source, one.unmarked_source), located("probes", one.probe_source)) for one in conditions
    ]


def describe_inputs(inputs: Inputs, images: Images) -> dict[str, Any]:
    """What every summary says of its faces. By the least few digests, a set that has grown is known again."""
    roles, groups = inputs.roles, inputs.manifest.groups
    members = {role: own if role == "train" else roles.images_of(own) for role, own in roles.by_name.items() if role}
    tested = np.concatenate([members["gallery"], members["probe"]])
    ordered = {role: np.sort(images.digests[own]) for role, own in members.items()}
    digests = {role: fingerprint(own) for role, own in ordered.items()}
    least = sorted([*ordered["gallery"][:16], *ordered["probe"][:16]])[:16]
    pooling = {
        "images": int(np.count_nonzero(np.bincount(tested))),
        "templates": len(np.union1d(roles.gallery, roles.probes)),
    }
    return {
        **({"templates": pooling} if inputs.manifest.templates else {}),
        "counts": roles.counts | {"subjects": len(set(images.subjects[tested]))},
        "inputs": {"manifest": inputs.manifest.digest[:32], **digests},
        "conditions": [
            {"label": one.label, "probe_source": one.probe_source, "gallery_source": one.gallery_source}
            for one in inputs.conditions
        ],
        "scales": inputs.scales,
        "models": [{"kind": "recognizer", "label": label, **file.record()} for label, file in inputs.files.items()],
        "image_sketch": [digest[:12].decode() for digest in least],
        "synthetic": "synthetic" in groups and bool(groups["synthetic"].str.lower().isin(("yes", "true", "1")).any()),
    }
