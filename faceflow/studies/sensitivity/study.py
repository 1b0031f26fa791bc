"""The stages of the sensitivity study."""

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.protocol import assign_roles
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.errors import InputError
from faceflow.faces.alignment import eye_distance
from faceflow.studies.estimate import Estimate
from faceflow.studies.eyes import DETECTED, MARKED, SAME
from faceflow.studies.sensitivity import outputs
from faceflow.studies.sensitivity.offsets import STEPS, ForcedErrors, affordable_stride
from faceflow.studies.sensitivity.projection import BLOCK_SIZES, project
from faceflow.studies.sensitivity.ranking import cut_examples, rank_probes
from faceflow.studies.sensitivity.tolerance import measure
from faceflow.studies.split import Condition, Split
from faceflow.studies.study import Stages, Study


class SensitivityStudy(Study):
    name = "sensitivity"

    def stages(self) -> Stages:
        return self.gallery_stages() | {"match": self.match, "aggregate": self.aggregate, "cases": self.draw_cases}

    def assign_roles(self) -> Array:
        """In ideal-data mode the gallery's rows are called probes here, and `split_by` enrols them too."""
        experiment = self.experiment
        if not experiment.sensitivity.ideal:
            roles = super().assign_roles()
            subjects = self.manifest.table["subject"]
            if not subjects[roles == "probe"].isin(subjects[roles == "gallery"]).any():
                raise InputError(
                    f"No probe in {self.manifest.url} has its subject in the gallery, so rank 1 cannot be measured. "
                    "Add such probes, or set ideal = true under [sensitivity]."
                )
            return roles
        roles = assign_roles(
            self.manifest,
            trains=self.trains,
            probes="none",
            seed=experiment.seed,
            allow_overlap=experiment.allow_overlap,
            allow_duplicates=experiment.allow_duplicates,
        )
        return np.where(roles == "gallery", "probe", roles)

    def split_by(self, roles: Array) -> Split:
        """Errors are forced on the best eyes at hand, unless the experiment names sources."""
        experiment, ideal = self.experiment, self.experiment.sensitivity.ideal
        best = MARKED if self.sources.is_marked(np.flatnonzero(roles == "probe")).any() else DETECTED
        sources = {
            "eyes": experiment.eyes or (best,),
            "gallery_eyes": experiment.gallery_eyes or (SAME,) * ideal or None,
        }
        split = Split(
            self.run, experiment.model_copy(update=sources), self.images, self.sources, self.recognizers, roles
        )
        if ideal:
            split.gallery = split.probes
        return split

    def stride_of(self, recognizer: str) -> int:
        return self.experiment.sensitivity.stride or affordable_stride(self.recognizers[recognizer].create().points)

    def estimate(self) -> Estimate:
        rows = [(model.create(), self.stride_of(label)) for label, model in self.recognizers.items()]
        return project(self.counts(), rows, self.experiment)

    def match(self) -> None:
        split = self.split
        self._mated = np.isin(self.images.subjects[split.probes], self.images.subjects[split.gallery])
        self._rows = [self._match(label, condition) for label in split.models for condition in split.conditions]

    def _match(self, recognizer: str, condition: Condition) -> outputs.Row:
        """Probes without a mate in the gallery have no rank, so they are not scored."""
        model, gallery = self.split.models[recognizer], self.split.galleries[recognizer, condition.label]
        step, stride = self.experiment.sensitivity.step, self.stride_of(recognizer)
        errors, images = ForcedErrors.plan(step, stride), self.images
        scored = condition.probes.usable[self._mated[condition.probes.usable]]
        rows, points = self.split.probes[scored], condition.probes.points[scored]
        mates = gallery.mates(images.subjects[rows])

        def job(key: str, part: Array) -> Job:
            arguments = (model, gallery.index, images.shots(rows[part], points[part]), mates[part], step, stride)
            subjects = images.subjects[rows[part]].tolist()
            return Job(key, Call(rank_probes, arguments), subjects, [*model.blocks, gallery.index])

        rank = np.zeros((len(self._mated), len(errors)), np.int32)
        distance, failures = np.full(rank.shape, np.nan, np.float32), condition.probes.failures
        if len(rows):
            method, block = fingerprint(model, gallery.index.key, step, stride), self.experiment.storage.probe_block
            found = self.run.per_item(
                "sensitivity", method, images.keys(rows, points), job, (block, block) if block else BLOCK_SIZES
            )
            rank[scored], distance[scored] = found["rank"], found["mate_distance"]
            failures = failures.astype(np.result_type(failures, found["failures"]))
            failures[scored] = found["failures"]
        subjects = images.subjects[self.split.probes][self._mated]
        summary = {
            "recognizer": recognizer,
            "eyes": condition.label,
            "probes": len(failures),
            "mated": len(subjects),
            "failed": int((failures != b"").sum()),
            "failure_rate": float((failures != b"").mean()),
            "gallery_failed": int((gallery.failures != b"").sum()),
            "faces": len(rows) * len(errors),
            "stride": stride,
            "eye_distance": float(np.median(eye_distance(points))) if len(rows) else None,
            **measure(rank[self._mated] == 1, distance[self._mated], subjects, errors, self.experiment),
        }
        return outputs.Row(summary, errors, rank, failures, gallery.failures)

    def aggregate(self) -> None:
        settings, table = self.experiment.sensitivity, self.manifest.table
        rows, errors = [row.summary for row in self._rows], (STEPS * settings.step).round(9)
        self.findings.summary["results"] = [outputs.result_row(row) for row in rows]
        self.findings.summary["sensitivity"] = {
            "errors": errors.tolist(),
            "tolerance": settings.tolerance,
            "ideal": settings.ideal,
            "rows": rows,
        }
        probes = table.iloc[self.split.probes].assign(mated=self._mated)
        self.findings.datasets["results"] = outputs.dataset(self._rows, errors, probes)
        self.findings.files["probes.csv"] = outputs.probes_csv(self._rows, probes)

    def draw_cases(self) -> None:
        """What each recognizer is shown of one probe, and the images that failed."""
        split, images, step = self.split, self.images, self.experiment.sensitivity.step
        names = self.manifest.table["image"].to_numpy(object)
        condition, shown = split.conditions[0], outputs.shown_errors(step).ravel()
        self.findings.cases = []
        if len(usable := condition.probes.usable):
            chosen = usable[[images.digests[split.probes[usable]].argmin()]]
            row, points = split.probes[chosen], condition.probes.points[chosen]
            jobs = [
                Job(
                    fingerprint(model, images.keys(row, points), step),
                    Call(cut_examples, (model, images.shots(row, points), step, shown)),
                    images.subjects[row].tolist(),
                    model.blocks,
                )
                for model in split.models.values()
            ]
            for label, arrays in zip(split.models, self.run.read(self.run.compute("examples", jobs)), strict=True):
                self.findings.cases.append(outputs.example_section(label, names[row[0]], arrays["crops"], step))
        self.findings.cases.append(outputs.failures(self._rows, names[split.probes], names[split.gallery]))
