"""Harden galleries: learn a whitening from the copies of some images, and whiten the mean of each entry's copies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.blocks import item_keys
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block
from faceflow.pipeline.copying import Copied, copy
from faceflow.pipeline.enrolment import Enrolment, Gallery, as_galleries, divide, enrol
from faceflow.pipeline.located import Located
from faceflow.pipeline.models import Model
from faceflow.pipeline.versions import code_version
from faceflow.recognizers.whitening import Whitening

MOST_EXAMPLES = 512  # images from which a whitening is learnt


class Hardening(NamedTuple):
    """An enrolment, and the faces that its model learns from if that is still to be hardened."""

    enrolment: Enrolment
    examples: Located | None

    @property
    def lesson(self) -> Enrolment:
        """The examples, chosen by a hash of their content, so that few of them change as a gallery grows."""
        assert self.examples is not None
        faces = self.examples.take(self.examples.usable)
        return self.enrolment._replace(faces=faces.take(np.argsort(faces.keys(), kind="stable")[:MOST_EXAMPLES]))


class Familiar(NamedTuple):
    """The subjects that a whitening was learnt from, and its `Whitening.margin`."""

    subjects: frozenset[str]
    margin: float

    def margins(self, faces: Located) -> Array:
        return np.array([self.margin * (subject in self.subjects) for subject in faces.subjects], np.float32)


def enrol_hardened(run: Run, wanted: Sequence[Hardening], block: int | None = None) -> list[Gallery]:
    """`enrol`, for hardened models too. Such a gallery's model holds its own whitening."""
    plain = iter(enrol(run, [enrolment for enrolment, examples in wanted if examples is None], block))
    pairs = [(one.enrolment, one.lesson) for one in wanted if one.examples is not None]
    hardened = iter(_harden(run, *zip(*pairs, strict=True), block=block) if pairs else ())
    return [next(plain if examples is None else hardened) for _, examples in wanted]


def _harden(run: Run, wanted: Sequence[Enrolment], lessons: Sequence[Enrolment], *, block: int | None) -> list[Gallery]:
    whitenings = run.compute("whitening", list(map(_lesson, lessons, copy(run, lessons, True, block))))
    ready = [one._replace(model=one.model.with_block(own)) for one, own in zip(wanted, whitenings, strict=True)]
    return enrol_whitened(run, ready, block)


def enrol_whitened(run: Run, wanted: Sequence[Enrolment], block: int | None) -> list[Gallery]:
    """For models whose last block is their whitening."""
    plain = [one._replace(model=replace(one.model, parts=one.model.parts[:-1])) for one in wanted]
    planned, jobs = [], []
    for enrolment, means in zip(wanted, copy(run, plain, False, block), strict=True):
        model, faces, _ = enrolment
        method, division = (code_version(_whiten), enrolment.method()), divide(run, enrolment, block)
        parts, _, keys, subject_keys = division
        for part in parts:
            call = Call(_whiten, (model, means.take(part), subject_keys[part]))
            jobs.append(faces.take(part).job(fingerprint(method, keys[part]), call, model.blocks))
        planned.append((enrolment, division))
    return as_galleries(run, planned, jobs)


def familiar_to(run: Run, hardened: Mapping[Hardening, Model], block: int | None) -> dict[Hardening, Familiar]:
    """For each, given the model that it has made."""
    lessons, jobs = [one.lesson for one in hardened], []
    for (_, faces, _), copied, model in zip(lessons, copy(run, lessons, True, block), hardened.values(), strict=True):
        arguments = model.blocks[-1], item_keys(faces.subjects), _seed(faces)
        key = fingerprint(code_version(_margin), *arguments)
        jobs.append(faces.job(key, Call(_margin, (copied, *arguments)), model.blocks))
    return {
        one: Familiar(frozenset(lesson.faces.subjects.tolist()), float(found["margin"]))
        for one, lesson, found in zip(hardened, lessons, run.read(run.compute("margin", jobs)), strict=True)
    }


def _seed(examples: Located) -> int:
    return int(fingerprint(examples.keys()), 16)


def _lesson(examples: Enrolment, copied: Copied) -> Job:
    seed = _seed(examples.faces)
    key = fingerprint(code_version(_learn), examples.method(), seed)
    return examples.faces.job(key, Call(_learn, (copied, seed)), examples.model.blocks)


def _learn(copied: Copied, seed: int) -> Arrays:
    _, means, deviations = copied.read("means", "deviations")
    if not means.size:
        return Whitening().arrays()
    return Whitening.learn(means, deviations.reshape(-1, means.shape[1]), seed).arrays()


def _margin(copied: Copied, learnt: Block, subject_keys: Array, seed: int) -> Arrays:
    (failures, means, deviations), (whitening, _) = copied.read("means", "deviations"), Whitening.among(learnt.read())
    assert whitening
    return {"margin": np.array(whitening.margin(means, deviations, subject_keys[failures == b""], seed))}


def _whiten(model: Model, copied: Copied, subject_keys: Array) -> Arrays:
    failures, means = copied.read("means")
    templates = model.open().whitening.apply(means) if means.size else np.zeros(0)
    return {
        "templates": templates,
        "failures": failures,
        "subjects": np.searchsorted(subject_keys, subject_keys),
        "template_bytes": np.array(templates[:1].nbytes),
    }
