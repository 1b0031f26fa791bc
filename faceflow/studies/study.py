"""What every study has: checked input, a list of stages, and findings to publish."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.manifest import Manifest, read_manifest
from faceflow.datasets.protocol import assign_roles
from faceflow.engine.blocks import item_keys
from faceflow.engine.run import Run
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.studies.estimate import Estimate
from faceflow.studies.eyes import MARKED, SAME, EyeSources
from faceflow.studies.images import list_files, read_images, refuse_leaks
from faceflow.studies.models import Model
from faceflow.studies.split import Split

if TYPE_CHECKING:
    import xarray as xr

Stages = dict[str, Callable[[], None]]


@dataclass
class Findings:
    """What a run publishes, besides its report."""

    summary: dict[str, Any] = field(default_factory=dict)
    datasets: "dict[str, xr.Dataset]" = field(default_factory=dict)  # each becomes NAME.zarr
    files: dict[str, bytes] = field(default_factory=dict)
    cases: list[Any] = field(default_factory=list)
    subjects: Collection[str] = ()  # everyone whose data it rests on


def select_rows(manifest: Manifest, kept: Array) -> Manifest:
    """The rows where `kept` is true."""
    table, groups = (frame[kept].reset_index(drop=True) for frame in (manifest.table, manifest.groups))
    return replace(
        manifest, table=table, groups=groups, sources={name: at[kept] for name, at in manifest.sources.items()}
    )


class Study(ABC):
    """Making a study checks all that can be checked without work. Its stages may run more than once."""

    name: str
    run: Run  # set before the first stage

    def __init__(self, experiment: Experiment, sample: int | None = None) -> None:
        self.experiment, self.sample = experiment, sample
        self.findings = Findings()
        self.recognizers = {
            choice.label: Model.choose("recognizer", choice.name, choice.options, experiment.folder)
            for choice in experiment.recognizers
        }
        self.manifest = read_manifest(experiment.manifest, date_order=experiment.date_order)
        self.sources = EyeSources(experiment, self.manifest)
        problems = []
        try:
            self.roles = self.assign_roles()
        except InputError as error:
            problems.append(str(error))
        problems += [problem for model in self.plugins for problem in model.missing_files()]
        try:
            self._file_keys = list_files(self.manifest)
        except InputError as error:
            problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))
        if sample is not None:
            self._keep_a_sample(sample)

    @abstractmethod
    def stages(self) -> Stages:
        """In order, starting with `read`. Together they fill `findings`."""

    @abstractmethod
    def estimate(self) -> Estimate:
        """What the run will need, without doing any of it."""

    def needs(self) -> Estimate:
        """The estimate with the model files, which pass through the client and stay loaded on each worker."""
        own = self.estimate()
        files = sum(model.file_bytes() for model in self.plugins)
        return replace(
            own,
            worker_bytes=own.worker_bytes + 4 * files,
            client_bytes=own.client_bytes + 3 * files,
            stored_bytes=own.stored_bytes + files,
        )

    @property
    def plugins(self) -> list[Model]:
        """Its recognizers and eye locators."""
        return [*self.recognizers.values(), *self.sources.locators]

    @property
    def trains(self) -> bool:
        """Whether some subjects are needed for training."""
        return self.recognizers_train

    @property
    def recognizers_train(self) -> bool:
        return any(model.create().trains for model in self.recognizers.values())

    def assign_roles(self) -> Array:
        """For each row "train", "gallery", "probe", or "" where it is not used."""
        experiment = self.experiment
        return assign_roles(
            self.manifest,
            trains=self.trains,
            probes=experiment.probes,
            seed=experiment.seed,
            allow_overlap=experiment.allow_overlap,
            allow_duplicates=experiment.allow_duplicates,
        )

    def _keep_a_sample(self, count: int) -> None:
        """Keep `count` of the subjects with probes. Training stays whole, so the full run can reuse its model."""
        if count < 2:
            raise InputError(f"--sample needs at least 2 subjects, not {count}.")
        subjects = self.manifest.table["subject"].to_numpy(object)
        probed = np.unique(subjects[self.roles == "probe"])
        chosen = set(probed[np.argsort(item_keys([f"{self.experiment.seed} {name}" for name in probed]))[:count]])
        kept = (self.roles == "train") | np.array([subject in chosen for subject in subjects])
        self.whole_counts = self.counts()
        self.findings.summary["sample"] = {"subjects": len(chosen), "of_subjects": len(probed)}
        self.manifest = select_rows(self.manifest, kept)
        self.roles, self._file_keys = self.roles[kept], self._file_keys[kept]
        self.sources = EyeSources(self.experiment, self.manifest)

    def eye_conditions(self) -> tuple[int, int]:
        """How many result rows each committee will have, and how many galleries they will need."""
        has_marks = MARKED in self.manifest.sources
        probe_eyes = len(self.experiment.eyes or ()) or 1 + has_marks
        choices = self.experiment.gallery_eyes or (MARKED if has_marks else SAME,)
        return probe_eyes * len(choices), sum(probe_eyes if choice == SAME else 1 for choice in choices)

    def counts(self) -> dict[str, int]:
        return {role: int((self.roles == role).sum()) for role in ("train", "gallery", "probe")}

    def read(self) -> None:
        """Sets `images`, and `split` for the roles."""
        self.images = read_images(self.run, self.manifest, self._file_keys)
        self.check_leaks(self.roles)
        self.marks = self.images.marks(self.experiment.components.groups or None)
        self.sources.attach(self.run, self.images, self.marks)
        self.split = self.split_by(self.roles)
        synthetic = "synthetic" in self.manifest.groups and self.manifest.groups["synthetic"].str.lower()
        self.findings.subjects = set(self.images.subjects)
        self.findings.summary |= self.split.description()
        self.findings.summary["synthetic"] = synthetic is not False and bool(synthetic.isin(("yes", "true", "1")).any())

    def extrapolate(self) -> None:
        """The last stage of a sample: how long the whole would take."""
        sample, logs = self.findings.summary["sample"], self.run.stages.values()
        fixed = sum(log.seconds for log in logs if log.name in ("read", "train"))
        growing = sum(log.worker_seconds for log in logs if log.name not in ("read", "train", "cases"))
        growing *= sample["of_subjects"] / sample["subjects"] / self.run.pool.threads()
        sample["estimated_seconds"] = fixed + growing if growing else None

    def check_leaks(self, roles: Array) -> None:
        if not self.experiment.allow_duplicates:
            refuse_leaks(self.images, roles)

    def split_by(self, roles: Array) -> Split:
        return Split(self.run, self.experiment, self.images, self.sources, self.recognizers, roles)

    def gallery_stages(self) -> Stages:
        """The stages up to an enrolled gallery."""
        return {"read": self.read, "locate": self.locate, "train": self.train, "enrol": self.enrol}

    def locate(self) -> None:
        self.split.locate()
        self.findings.summary["counts"]["train_failed"] = len(self.split.training_failures())

    def train(self) -> None:
        self.split.train()

    def enrol(self) -> None:
        self.split.enrol()
