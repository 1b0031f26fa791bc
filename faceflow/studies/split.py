"""One division of the images into training, gallery and probes, and the stages that prepare it for matching."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from faceflow.arrays import Array
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.run import Run
from faceflow.studies.enrolment import Gallery, enrol
from faceflow.studies.eyes import DETECTED, MARKED, SAME, Eyes, EyeSources
from faceflow.studies.images import Images
from faceflow.studies.models import Model
from faceflow.studies.training import train

if TYPE_CHECKING:
    from faceflow.experiment.settings import Experiment

_ENOUGH_MARKS = 0.9  # of the probes, for a marked row by default: each of the others would count as a miss in it


@dataclass(frozen=True)
class Condition:
    """Whose eyes the probes and the gallery use. `label` is the results' `eyes`."""

    label: str
    probe_source: str
    gallery_source: str
    probes: Eyes
    gallery: Eyes


class Split:
    """Call `locate`, `train` and `enrol` in that order. Recognizers go by their labels."""

    def __init__(
        self,
        run: Run,
        experiment: "Experiment",
        images: Images,
        sources: EyeSources,
        models: dict[str, Model],
        roles: Array,
    ) -> None:
        self.run, self.experiment, self.images, self.sources = run, experiment, images, sources
        self.models = dict(models)
        self.training, self.gallery, self.probes = (np.flatnonzero(roles == r) for r in ("train", "gallery", "probe"))
        self._untrained = models
        self.conditions: list[Condition] = []
        self.galleries: dict[tuple[str, str], Gallery] = {}  # by recognizer and condition

    def locate(self) -> None:
        sources, experiment = self.sources, self.experiment
        has_marks = sources.is_marked(self.probes).mean() >= _ENOUGH_MARKS
        names = experiment.eyes or ((MARKED, DETECTED) if has_marks else (DETECTED,))
        trains = any(model.create().trains for model in self.models.values())
        unmarked = next((name for name in names if name != MARKED), DETECTED)
        self.training_eyes = sources.marked_or(unmarked, self.training if trains else self.training[:0])
        marked = sources.is_marked(self.gallery)
        located: dict[str, Eyes] = {}
        conditions: dict[tuple[str, str], Condition] = {}
        for name in names:
            probes = sources.locate(name, self.probes)
            for choice in experiment.gallery_eyes or (None,):
                source = name if choice == SAME else choice or (MARKED if marked.any() else name)
                if choice is None and not marked.all():
                    gallery = sources.marked_or(name, self.gallery)
                else:
                    gallery = located[source] = located.get(source) or sources.locate(source, self.gallery)
                is_first = choice is None or choice == (experiment.gallery_eyes or ())[0]
                label = name if is_first else f"{name}, gallery {source}"
                conditions.setdefault((name, source), Condition(label, name, source, probes, gallery))
        self.conditions = list(conditions.values())

    def train(self) -> None:
        trained = train(self.run, list(self._untrained.values()), self.images, self.training, self.training_eyes)
        self.models = dict(zip(self._untrained, trained, strict=True))

    def enrol(self) -> None:
        block = self.experiment.storage.gallery_block
        for label, model in self.models.items():
            enrolled: dict[int, Gallery] = {}  # conditions often share their gallery's eyes
            for condition in self.conditions:
                eyes = condition.gallery
                if id(eyes) not in enrolled:
                    enrolled[id(eyes)] = enrol(self.run, model, self.images, self.gallery, eyes, block)
                self.galleries[label, condition.label] = enrolled[id(eyes)]

    def training_failures(self) -> dict[str, str]:
        """Why each training image that was left out was, by its name."""
        failed = np.flatnonzero(self.training_eyes.failures != b"")
        names = self.images.manifest.table["image"].iloc[self.training[failed]]
        return dict(zip(names, (reason.decode() for reason in self.training_eyes.failures[failed]), strict=True))

    def description(self) -> dict[str, dict[str, int] | dict[str, str] | list[str]]:
        """The `counts` and `inputs` of a summary, and the least few digests, by which a grown set is known again."""
        rows = {"train": self.training, "gallery": self.gallery, "probe": self.probes}
        tested = {*self.images.subjects[self.gallery], *self.images.subjects[self.probes]}
        inputs = {role: fingerprint(np.sort(self.images.digests[own])) for role, own in rows.items()}
        digests = self.images.digests[np.concatenate([self.gallery, self.probes])]
        return {
            "image_sketch": [digest[:12].decode() for digest in np.sort(digests)[:16]],
            "counts": {role: len(own) for role, own in rows.items()} | {"subjects": len(tested)},
            "inputs": {"manifest": self.images.manifest.digest[:32], **inputs},
        }
