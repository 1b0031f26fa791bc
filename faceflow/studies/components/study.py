"""The facial-component study's stages."""

import json
from dataclasses import replace

import numpy as np

from faceflow import locations
from faceflow.arrays import Array, Arrays
from faceflow.datasets.landmarks import scheme_for
from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.store import Block
from faceflow.errors import ImageError, InputError
from faceflow.experiment.settings import Experiment
from faceflow.faces import regions
from faceflow.faces.aam import files
from faceflow.studies.cases import CaseSection, failure_section
from faceflow.studies.components import landmarks, pictures, scoring
from faceflow.studies.components.aggregation import aggregate
from faceflow.studies.components.blanking import Blanked
from faceflow.studies.components.eigenfaces import Eigenfaces, Sample
from faceflow.studies.components.faces import Faces, Layout, cut_regions, keep_mean_shape, mean_shape
from faceflow.studies.components.projection import project
from faceflow.studies.components.protocol import MOST_HELD_OUT_IMAGES, check_test_set, divide, some_subjects
from faceflow.studies.estimate import Estimate
from faceflow.studies.eyes import DETECTED, MARKED
from faceflow.studies.images import refuse_leaks
from faceflow.studies.study import Stages, Study


class ComponentsStudy(Study):
    name = "components"

    def __init__(self, experiment: Experiment, sample: int | None = None) -> None:
        super().__init__(experiment, sample)
        self.settings = settings = experiment.components
        url, subjects = self.manifest.url, self.manifest.table["subject"].to_numpy(object)
        self.protocol = divide(url, subjects, self.roles, experiment.seed)
        self.case_count = len(settings.cases) + len(settings.regions)
        check_test_set(url, subjects[self.protocol.test], self.case_count * len(self.recognizers))
        self.start = _start(experiment)
        self._saved = _read_model(settings.model) if settings.model else None
        has_marks = (self.manifest.table["landmarks"] != "").to_numpy()
        if settings.landmarks == MARKED and not has_marks[self.protocol.test].any():
            raise InputError(f'{url} gives its test images no landmarks. Add some, or set landmarks = "fitted".')
        if not self._saved and not has_marks[self.roles == "train"].any():
            raise InputError(
                f"{url} gives its training images no landmarks. Add a landmarks column (`faceflow import muct` and "
                '`imm` write one), or name an earlier run\'s model under [components]: model = "aam.npz".'
            )
        marks = self.manifest.table["landmarks"][has_marks & (self.roles == "train")].tolist()
        if points := len(self._saved["mean"]) if self._saved else landmarks.likely_points(marks):
            self._define_regions(points)  # so that `faceflow check` finds a misspelt group

    def _define_regions(self, points: int) -> None:
        self.scheme = scheme_for(points, self.settings.groups)
        self._regions = [regions.define(self.scheme, case, *regions.CASES[case]) for case in self.settings.cases]
        for name, region in self.settings.regions.items():
            self._regions.append(regions.define(self.scheme, name, region.groups, region.size))

    @property
    def trains(self) -> bool:
        """Even a fixed recognizer needs training subjects, to choose its threshold."""
        return True

    def estimate(self) -> Estimate:
        recognizers = [None if model.name == "pca" else model.create() for model in self.recognizers.values()]
        return project(self.settings, self.protocol, recognizers, self.experiment.storage.gallery_block)

    def stages(self) -> Stages:
        return {
            "read": self.read,
            "locate": self.locate,
            "fit": self.fit,
            "regions": self.cut,
            "train": self.train,
            "enrol": self.enrol,
            "match": self.match,
            "aggregate": self.aggregate,
            "cases": self.draw_cases,
        }

    def check_leaks(self, roles: Array) -> None:
        """Every test image meets every other, and any two of them differ in some bit of their places."""
        super().check_leaks(roles)
        test = self.protocol.test
        for bit in range(0 if self.experiment.allow_duplicates else len(test).bit_length()):
            sides = np.zeros(len(roles), "U16")
            sides[test] = np.where(np.arange(len(test)) >> bit & 1, "other test image", "test image")
            refuse_leaks(self.images, sides)

    def locate(self) -> None:
        """Training images use their marks where they have them, but held-out ones are treated like test images."""
        counts = self.images.landmark_counts[self.roles == "train"]
        if not self._saved and not counts.any():
            raise InputError(f"No training image with landmarks in {self.manifest.url} can be read. Check the images.")
        if not self._saved:
            self._define_regions(int(np.bincount(counts[counts > 0]).argmax()))
        self._marked = self._marks_of(np.concatenate(self.protocol))
        self._to_fit = np.arange(0)
        if self.settings.landmarks != MARKED:
            tested = np.arange(len(self._marked.rows)) >= len(self.protocol.teaching)
            self._to_fit = np.flatnonzero(tested | (self._marked.failures != b""))
            self._eyes = self.sources.locate(self.start, self._marked.rows[self._to_fit])

    def _marks_of(self, rows: Array) -> Faces:
        faces = landmarks.marked(self.images, self.scheme, rows, self.sources.locate(MARKED, rows))
        eyes = self.scheme.five_points(faces.landmarks[faces.usable])
        if (eyes[:, 0, 0] > eyes[:, 1, 0]).sum() > len(eyes) / 2:
            raise InputError("[components.groups] eye1 must be the eye on the image's left. Swap eye1 and eye2.")
        return faces

    def fit(self) -> None:
        """Sets `_located`: the teaching, held-out and test faces, in that order."""
        self._located, self._fits = self._marked, None
        self._fitted_by: list[Block] = []
        self.findings.summary["landmark_error"] = None
        if self.settings.landmarks == MARKED:
            return
        if self._saved:
            arrays, trained_on = files.split_origin(self._saved)
            model = self.run.keep("file", fingerprint(arrays), arrays, tags=trained_on)
        else:
            training = self._marks_of(np.flatnonzero(self.roles == "train"))
            model = landmarks.train_model(self.run, self.images, training.take(training.usable), self.experiment.seed)
            self.findings.files["aam.npz"] = files.to_bytes(
                model.read(), self.images.tags(training.rows[training.usable])
            )
        fits = landmarks.fit(self.run, self.images, self.scheme, model, self._marked.rows[self._to_fit], self._eyes)
        self._fitted_by = [model]
        source = np.arange(len(self._marked.rows))
        source[self._to_fit] = len(source) + np.arange(len(self._to_fit))
        self._located = Faces.join([self._marked, fits.faces]).take(source)
        test = np.arange(-len(self.protocol.test), 0)
        self._fits = (
            landmarks.Fits(fits.faces.take(test), fits.start[test], fits.likeness[test]),
            self._marked.take(test),
        )
        is_probe = self.roles[self.protocol.test] == "probe"
        summary = landmarks.error_summary(*self._fits, self.scheme, is_probe)
        self.findings.summary["landmark_error"] = summary | {"eyes": self.start}
        self.findings.summary["inputs"]["appearance model"] = model.content_digest()[:32]

    def cut(self) -> None:
        """Sets `layout` and `_sets`: the teaching, held-out and test faces, each with their regions."""
        places = np.split(np.arange(len(self._located.rows)), np.cumsum([*map(len, self.protocol)])[:-1])
        teaching = self._located.take(places[0])
        self._require(teaching, "training images", pairs=False)
        teaching = teaching.take(teaching.usable)
        mean, shared = mean_shape(teaching), self.settings.hull == "mean"
        try:
            sized = tuple(replace(region, size=region.size_for(mean)) for region in self._regions)
        except ImageError as error:
            raise InputError(f"The training images of {self.manifest.url} have {error}. Mark it.") from None
        parents = self._fitted_by + ([keep_mean_shape(self.run, self.images, teaching, mean)] if shared else [])
        self.layout = Layout(sized, mean if shared else None, self.settings.standardise, tuple(parents))
        self.faces, cuts = cut_regions(self.run, self.images, self.layout, self._located)
        self._sets = [(self.faces.take(part), [cut[part] for cut in cuts]) for part in places]
        self._require(self._sets[0][0], "training images", pairs=False)
        self._require(self._sets[1][0], "held-out training images", pairs=True)
        self._require(self._sets[2][0], "test images", pairs=True)

    def _require(self, faces: Faces, role: str, pairs: bool) -> None:
        images = np.unique(self.images.subjects[faces.rows[faces.usable]], return_counts=True)[1]
        if len(images) < 2 or (pairs and images.max() < 2):
            reasons = "; ".join(sorted({reason.decode() for reason in faces.failures} - {""}))
            raise InputError(
                f"Only {images.sum()} of the {len(faces.rows)} {role} of {self.manifest.url} can be used ({reasons}), "
                "which is too few. Mend them, or add more such subjects."
            )

    def train(self) -> None:
        teaching, held_out = (Sample.of(self.images, faces, cuts, faces.usable) for faces, cuts in self._sets[:2])
        self.scorers: dict[str, scoring.Scorer] = {}
        for label, model in self.recognizers.items():
            if model.name == "pca":
                options = {"distance": "euclidean", "components": None} | json.loads(model.options)
                self.scorers[label] = Eigenfaces.train(self.run, self.layout, teaching, held_out, **options)
            else:
                self.scorers[label] = Blanked.train(self.run, self.images, self.layout, model, self._sets[0][0])

    def enrol(self) -> None:
        scorers, most = list(self.scorers.values()), self.experiment.storage.gallery_block
        self._enrolled = [scoring.enrol(self.run, self.images, scorers, *own, most) for own in self._sets[1:]]

    def match(self) -> None:
        held_out, test = (scoring.match(self.run, templates, self.case_count) for templates in self._enrolled)
        self._tiles = dict(zip(self.scorers, zip(held_out, test, strict=True), strict=True))

    def aggregate(self) -> None:
        (teaching, _), (held_out, _), (test, cuts) = self._sets
        some = test.usable[some_subjects(self.images.subjects[test.rows[test.usable]], MOST_HELD_OUT_IMAGES)]
        sample = Sample.of(self.images, test, cuts, some)
        curves = {
            label: own.curves(self.run, sample) for label, own in self.scorers.items() if isinstance(own, Eigenfaces)
        }
        summary, self.findings.datasets = aggregate(
            self.run, self.experiment, self.images, self.layout, self._tiles, curves, held_out, test, cuts
        )
        sets = {"teaching": teaching, "held_out": held_out, "test": test}
        summary["protocol"] = {name: self._census(faces) for name, faces in sets.items()}
        self.findings.summary |= summary | {"curve_images": len(some)}

    def _census(self, faces: Faces) -> dict[str, object]:
        reasons, counts = np.unique(faces.failures[faces.failures != b""], return_counts=True)
        failures = dict(zip(np.char.decode(reasons).tolist(), counts.tolist(), strict=True)) if len(counts) else {}
        return {"images": len(faces.rows), "subjects": len({*self.images.subjects[faces.rows]}), "failures": failures}

    def draw_cases(self) -> None:
        test = self._sets[2][0]
        blanked = {label: own.models[0] for label, own in self.scorers.items() if isinstance(own, Blanked)}
        jobs = [pictures.fits_job(self.images, *self._fits)] if self._fits else []
        jobs.append(pictures.regions_job(self.images, test, self.layout, blanked))
        self.findings.cases = [*documents(self.run, "cases", jobs), self._failures()]

    def _failures(self) -> CaseSection:
        """Those of every set, and the test images that a recognizer refused."""
        faces = self.faces
        unscored = np.isnan(self.findings.datasets["results"]["distance"].values.diagonal(0, 2, 3)).any(axis=1)
        for label, refused in zip(self.scorers, unscored, strict=True):
            faces = faces.failing(np.flatnonzero(refused) - len(refused), np.array(f"{label} refused it".encode()))
        failed = faces.take(np.flatnonzero(faces.failures != b""))
        table, reasons = self.manifest.table.iloc[failed.rows], map(bytes.decode, failed.failures)
        listing = zip(table["image"], table["row"].astype(str), self.roles[failed.rows], reasons, strict=True)
        return failure_section(("Image", "Row", "Role", "Reason"), listing, len(table))


def _start(experiment: Experiment) -> str:
    """The source of the eyes from which fitting starts."""
    located = [name for name in experiment.eyes or (DETECTED,) if name != MARKED]
    if len(located) > 1 and experiment.components.landmarks != MARKED:
        raise InputError(f"The components study fits from one source of eyes, and eyes names {located}. Keep one.")
    return located[0] if located else MARKED


def _read_model(url: str) -> Arrays:
    try:
        return files.from_bytes(locations.read_bytes(url), url)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError):
        raise InputError(f"[components] model: {url} cannot be read. Name the aam.npz in a run's folder.") from None
