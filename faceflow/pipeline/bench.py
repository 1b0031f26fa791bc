"""The stages up to enrolled galleries: read, locate, train, pool and enrol."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets import GENERATED
from faceflow.datasets.leaks import refuse_leaks
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.run import Run
from faceflow.faces.alignment import Crop
from faceflow.faces.disturbances import UNDISTURBED
from faceflow.pipeline.conditions import Condition
from faceflow.pipeline.crops import crops_of
from faceflow.pipeline.enrolment import Enrolment, Gallery
from faceflow.pipeline.eyes import DETECTED, MARKED, EyeSources
from faceflow.pipeline.hardening import MOST_EXAMPLES, Familiar, Hardening, enrol_hardened, familiar_to
from faceflow.pipeline.images import Images, name_images, read_images
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.located import Located
from faceflow.pipeline.pooling import pool
from faceflow.pipeline.training import train

SKETCHED = 16  # images
_FEW_EXAMPLES = 10


class Lane(NamedTuple):
    """One recognizer with one source of eyes, ready to search."""

    recognizer: str
    condition: Condition
    gallery: Gallery
    probes: Located
    familiar: Familiar | None  # where it is hardened


class Unlisted(NamedTuple):
    """The entries of a long manifest that a bench leaves out."""

    entries: int
    failed: list[int]  # for each lane
    content: str  # the digest of the whole gallery
    sketch: list[str]  # of the whole gallery and the probes


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    sources: EyeSources
    training: Located
    lanes: list[Lane]  # through the conditions within each recognizer
    left_out: list[Located]  # images that failed, of templates that did not
    crops: dict[str, Crop]  # by recognizer
    unlisted: Unlisted | None = None

    @property
    def images(self) -> Images:
        return self.sources.images


def read(run: Run, inputs: Inputs) -> EyeSources:
    sources = look_at(run, inputs)
    check_leaks(inputs, sources.images)
    return sources


def look_at(run: Run, inputs: Inputs) -> EyeSources:
    manifest = inputs.manifest
    images = read_images(run, manifest, inputs.file_keys) if inputs.reads_images else name_images(run, manifest)
    if not inputs.reads_images:
        return EyeSources(run, images, np.broadcast_to(np.nan, (len(images.urls), 2, 2)), {})
    return EyeSources(run, images, images.marks(inputs.experiment.components.groups or None), inputs.locators)


def check_leaks(inputs: Inputs, images: Images) -> None:
    if not inputs.experiment.allow_duplicates:
        refuse_leaks(inputs.manifest, images.digests, images.thumbnails, inputs.roles)


def prepare(run: Run, inputs: Inputs, sources: EyeSources) -> Bench:
    training, sides = run.stage("locate", _locate, inputs, sources)
    examples = {
        faces: run.stage("locate", _examples, inputs, sources, condition, faces)
        for condition, (faces, _) in zip(inputs.conditions, sides, strict=True)
        if inputs.hardens
    }
    untrained = [(model, training, UNDISTURBED) for model in inputs.recognizers.values()]
    models = dict(zip(inputs.recognizers, run.stage("train", train, run, untrained), strict=True))

    wanted = {}
    for label, model in models.items():
        for faces, probes in sides:
            wanted[label, faces, probes] = Hardening(Enrolment(model, faces), examples[faces] if model.harden else None)
    ready = {key: own for key, own in wanted.items() if inputs.has_ready_templates(key[0])}
    pooled = run.stage("pool", pool, run, inputs, ready) if ready else {}
    final = wanted | {key: Hardening(Enrolment(own.model, own.gallery.templates), None) for key, own in pooled.items()}
    distinct, block = list(dict.fromkeys(final.values())), inputs.experiment.storage.gallery_block
    enrolled, lanes = dict(zip(distinct, run.stage("enrol", enrol_hardened, run, distinct, block), strict=True)), []
    hardened = {own: enrolled[final[key]].model for key, own in wanted.items() if own.examples is not None}
    familiar = run.stage("enrol", familiar_to, run, hardened, block) if hardened else {}
    for label in models:
        for condition, (faces, probes) in zip(inputs.conditions, sides, strict=True):
            key = label, faces, probes
            probes = pooled[key].probes.templates if key in pooled else probes
            lanes.append(Lane(label, condition, enrolled[final[key]], probes, familiar.get(wanted[key])))
    left_out = dict.fromkeys(side.left_out for own in pooled.values() for side in (own.gallery, own.probes))
    return Bench(inputs, sources, training, lanes, list(left_out), run.stage("enrol", crops_of, run, models))


def _examples(inputs: Inputs, sources: EyeSources, condition: Condition, gallery: Located) -> Located:
    """What hardening learns from: the gallery. Of a pair list's, only pictures that never probe, and training ones."""
    roles, digests = inputs.roles, sources.images.digests
    if not roles.pairs:
        return gallery.take(unprobed(inputs, gallery)) if inputs.crowd is not None else gallery
    own = gallery.take(~np.isin(digests[gallery.rows], digests[roles.images_of(roles.probes)]))
    rows = np.flatnonzero(inputs.manifest.table["role"] == "train")
    rows = np.setdiff1d(rows, np.union1d(gallery.rows, roles.images_of(roles.probes)))
    if not len(rows := np.sort(rows[np.argsort(digests[rows])[:MOST_EXAMPLES]])):
        return own
    source = condition.unmarked_source or (DETECTED if condition.gallery_source == MARKED else "")
    more = sources.marked_or(source, rows) if source else sources.locate(condition.gallery_source, rows)
    places = np.concatenate([np.arange(len(more)), np.zeros(len(own), int)])
    return more.take(places).replacing(len(more) + np.arange(len(own)), own)


def _locate(inputs: Inputs, sources: EyeSources) -> tuple[Located, list[tuple[Located, Located]]]:
    """The training faces, and the images of each condition's gallery and probes. Conditions often share a side."""
    roles, conditions = inputs.roles, inputs.conditions
    rows, galleries = roles.images_of(roles.probes), gallery_faces(inputs, sources)
    if not inputs.reads_images:
        nobody, probes = (Located.nowhere(sources.images, own) for own in (rows[:0], rows))
        return nobody, [(galleries[0], probes)]
    located = cache(lambda source: sources.locate(source, rows))
    unmarked = next((one.probe_source for one in conditions if one.probe_source != MARKED), DETECTED)
    training = sources.marked_or(unmarked, roles.training if inputs.trains else roles.training[:0])
    return training, [(faces, located(one.probe_source)) for faces, one in zip(galleries, conditions, strict=True)]


def gallery_faces(inputs: Inputs, sources: EyeSources) -> list[Located]:
    """For each condition."""
    rows = inputs.roles.images_of(inputs.roles.gallery)
    if not inputs.reads_images:
        return [Located.nowhere(sources.images, rows)]
    located = cache(lambda source: sources.locate(source, rows))

    @cache
    def gallery(source: str, unmarked: str) -> Located:
        if unmarked and len(sources.unmarked(rows)):
            return sources.marked_or(unmarked, rows)
        return located(MARKED if unmarked else source)

    return [gallery(one.gallery_source, one.unmarked_source) for one in inputs.conditions]


def unprobed(inputs: Inputs, gallery: Located) -> Array:
    """Which of its faces may be learnt from: those that would be there whoever probed."""
    places = inputs.manifest.table["place"].to_numpy()[gallery.rows]
    return np.ones(len(places), bool) if inputs.crowd is None else np.isin(places, inputs.crowd.sampled)


def _hardening_notes(inputs: Inputs, images: Images) -> list[str]:
    roles, digests = inputs.roles, images.digests
    if not inputs.hardens or not (roles.pairs or inputs.experiment.study == "components"):
        return []
    spare = np.setdiff1d(digests[roles.images_of(roles.gallery)], digests[roles.images_of(roles.probes)])
    trained = np.count_nonzero(inputs.manifest.table["role"] == "train") if roles.pairs else len(roles.training)
    if (count := trained + len(spare) * bool(roles.pairs)) >= _FEW_EXAMPLES:
        return []
    return [
        f"Hardening learns nothing from a probe, which leaves it {count} of the images, so it can do little here. "
        "Give the role train to images of some other people."
    ]


def sketch_of(ordered: Array) -> list[str]:
    """The least few of some sorted digests, by which a set that has grown is known again."""
    return [digest[:12].decode() for digest in ordered[:SKETCHED]]


def describe_inputs(inputs: Inputs, images: Images) -> dict[str, Any]:
    """What every summary says of its faces."""
    roles = inputs.roles
    members = {role: own if role == "train" else roles.images_of(own) for role, own in roles.by_name.items() if role}
    tested = np.concatenate([members["gallery"], members["probe"]])
    ordered = {role: np.sort(images.digests[own]) for role, own in members.items()}
    digests = {role: fingerprint(own) for role, own in ordered.items()}
    counts, files = roles.counts | {"subjects": len(set(images.subjects[tested]))}, inputs.files
    if (crowd := inputs.crowd) is not None:  # its file is not read again for a checksum
        unlisted = crowd.subjects - len(set(images.subjects[roles.gallery]))
        counts, files = counts | {"gallery": crowd.entries, "subjects": counts["subjects"] + unlisted}, {}
    pooling = {
        "images": int(np.count_nonzero(np.bincount(tested))),
        "templates": len(np.union1d(roles.gallery, roles.probes)),
    }
    return {
        **({"templates": pooling} if inputs.manifest.templates else {}),
        "counts": counts,
        "inputs": {"manifest": inputs.manifest.digest[:32], **digests},
        "conditions": [
            {"label": one.label, "probe_source": one.probe_source, "gallery_source": one.gallery_source}
            for one in inputs.conditions
        ],
        "notes": _hardening_notes(inputs, images),
        "scales": inputs.scales,
        "models": [{"kind": "recognizer", "label": label, **file.record()} for label, file in files.items()],
        "image_sketch": sorted([*sketch_of(ordered["gallery"]), *sketch_of(ordered["probe"])])[:SKETCHED],
        "synthetic": _is_synthetic(inputs, images.subjects),
    }


def _is_synthetic(inputs: Inputs, subjects: Array) -> bool:
    if "synthetic" in (groups := inputs.manifest.groups):
        return bool(groups["synthetic"].str.lower().isin(("yes", "true", "1")).any())
    return any(subject.startswith(GENERATED) for subject in subjects)
