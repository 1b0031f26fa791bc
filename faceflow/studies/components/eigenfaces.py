"""The paper's recognizer: PCA on a region's own pixels, with as many eigenvectors as suit held-out subjects best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import Block
from faceflow.errors import InputError
from faceflow.metrics.verification import Scores
from faceflow.recognizers.eigenvectors import MOST_COMPONENTS
from faceflow.recognizers.pca import PCA
from faceflow.studies.components.faces import Faces, Layout
from faceflow.studies.components.scoring import Scorer
from faceflow.studies.images import Images

COUNTS_TRIED = 32


@dataclass(frozen=True)
class Sample:
    """Usable faces in order of content."""

    cuts: list[Array]  # for each case (faces, pixels)
    subjects: Array
    keys: Array

    @classmethod
    def of(cls, images: Images, faces: Faces, cuts: Sequence[Array], places: Array) -> "Sample":
        keys = faces.take(places).keys(images)
        places = places[order := np.argsort(keys)]
        return cls([cut[places] for cut in cuts], images.subjects[faces.rows[places]], keys[order])

    def of_case(self, case: int) -> tuple[Array, Array]:
        return self.cuts[case], np.unique(self.subjects, return_inverse=True)[1]


@dataclass(frozen=True)
class Eigenfaces(Scorer):
    distance: str
    models: tuple[Block, ...]  # one a case
    version: str
    block_size = 256

    @classmethod
    def train(
        cls, run: Run, layout: Layout, teaching: Sample, held_out: Sample, distance: str, components: int | None
    ) -> "Eigenfaces":
        method = fingerprint(layout, teaching.keys, held_out.keys, distance, components)
        subjects = {*teaching.subjects, *held_out.subjects}
        calls = (
            Call(learn, (cuts, *held_out.of_case(at), distance, components)) for at, cuts in enumerate(teaching.cuts)
        )
        jobs = [Job(fingerprint(method, case), call, subjects, layout.parents) for case, call in enumerate(calls)]
        models = tuple(run.compute("region-pca", jobs))
        return cls(distance, models, fingerprint(method, [model.content_digest() for model in models]))

    @property
    def fingerprint(self) -> str:
        return self.version

    @property
    def parents(self) -> Sequence[Block]:
        return self.models

    def embedding(self, images: Images, faces: Faces, cuts: Sequence[Array]) -> Call:
        return Call(self._embed, (cuts,))

    def distances(self, case: int, probes: Array, gallery: Array) -> Array:
        return PCA(self.distance).distances(probes, gallery)

    def curves(self, run: Run, test: Sample) -> list[Arrays]:
        """For each case the `counts` tried, the `chosen` one, and their `held_out` and `test` EERs."""
        jobs = [
            Job(
                fingerprint(self, test.keys, case),
                Call(self._curve, (case, *test.of_case(case))),
                {*test.subjects},
                [model],
            )
            for case, model in enumerate(self.models)
        ]
        return list(run.read(run.compute("region-curve", jobs)))

    def _embed(self, cuts: Sequence[Array]) -> Arrays:
        arrays = {}
        for case, (block, cut) in enumerate(zip(self.models, cuts, strict=True)):
            model = block.read()
            arrays[f"templates_{case}"] = templates(model, project(model, cut), int(model["chosen"]), self.distance)
            arrays[f"embedded_{case}"] = np.ones(len(cut), bool)
        return arrays

    def _curve(self, case: int, cuts: Array, subjects: Array) -> Arrays:
        model = self.models[case].read()
        test = _errors_by_count(model, cuts, subjects, self.distance)
        return {"test": test} | {name: model[name] for name in ("counts", "chosen", "held_out")}


def learn(cuts: Array, held_out: Array, subjects: Array, distance: str, components: int | None = None) -> Arrays:
    """The PCA of `cuts` (faces, pixels), and the count with the least EER among `held_out` (if tied, the most)."""
    inside = ~np.isnan(cuts)
    mean = np.nansum(cuts, axis=0, dtype=np.float64) / np.where(inside.any(axis=0), inside.sum(axis=0), np.nan)
    centred = np.nan_to_num(cuts - mean, copy=False)
    wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(squares > max(squares[-1] * 1e-9, 1e-6))[::-1][: min(len(cuts) - 1, MOST_COMPONENTS)]
    if not len(kept):
        raise InputError("A region is the same in every training image. Check the training images and their landmarks.")
    basis = centred.T @ (vectors[:, kept] / np.sqrt(squares[kept])) if wide else vectors[:, kept]
    fixed = [min(components, len(kept))] if components else []
    counts = np.unique([*np.rint(np.geomspace(1, len(kept), COUNTS_TRIED)), *fixed]).astype(int)
    model = {"basis": basis.astype(np.float32), "mean": mean, "variances": squares[kept] / (len(cuts) - 1)}
    model["counts"] = counts
    errors = _errors_by_count(model, held_out, subjects, distance)
    return model | {"held_out": errors, "chosen": np.array(fixed[0] if fixed else counts[::-1][errors[::-1].argmin()])}


def project(model: Arrays, cuts: Array) -> Array:
    """The mean face is subtracted, and the background set to zero, so that it adds nothing to any coefficient."""
    return np.asarray(np.nan_to_num(cuts - model["mean"]) @ model["basis"])


def templates(model: Arrays, coefficients: Array, count: int, distance: str) -> Array:
    kept, variances = coefficients[:, :count], model["variances"][:count]
    if distance.startswith("mahalanobis"):
        kept = kept / np.sqrt(variances)
    if distance.endswith("angle"):
        kept = kept / np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), 1e-30)
    return np.asarray(kept * variances**-0.25 if distance == "yambor-angle" else kept, np.float32)


def _errors_by_count(model: Arrays, cuts: Array, subjects: Array, distance: str) -> Array:
    """The EER among all pairs of `cuts` at each of the model's counts; NaN without both kinds of pair."""
    coefficients, same = project(model, cuts), subjects[:, None] == subjects
    genuine, impostor, errors = np.triu(same, 1), np.triu(~same, 1), []
    for count in model["counts"]:
        kept = templates(model, coefficients, count, distance)
        distances = PCA(distance).distances(kept, kept)
        point = Scores(distances[genuine], distances[impostor]).equal_error()
        errors.append(point.error if point else np.nan)
    return np.array(errors)
