"""The perturbation study's stages."""

import numpy as np

from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.faces.alignment import eye_distance
from faceflow.matching.grid import lattice
from faceflow.studies.perturbation.aggregation import aggregate
from faceflow.studies.perturbation.cases import choose_cases, draw_cases
from faceflow.studies.perturbation.matching import Search, match_all
from faceflow.studies.perturbation.probe_table import probe_table
from faceflow.studies.statistics import check_settings, describe
from faceflow.studies.study import Stages, Study
from faceflow.studies.versions import code_version

MOST_KEPT_DISTANCES = 250_000_000


class PerturbationStudy(Study):
    name = "perturbation"

    def __init__(self, experiment: Experiment, sample: int | None = None) -> None:
        super().__init__(experiment, sample)
        check_settings(experiment.statistics, list(self.recognizers), self.manifest.groups.columns)
        self.searches = {
            choice.label: Search.chosen(experiment, choice, self.recognizers[choice.label].create())
            for choice in experiment.recognizers
        }
        pairs = int((self.roles == "probe").sum()) * int((self.roles == "gallery").sum())
        kept = pairs * max(search.grid.pairs for search in self.searches.values()) * len(self.searches)
        if experiment.storage.every_perturbation and kept > MOST_KEPT_DISTANCES:
            raise InputError(
                f"[storage] every_perturbation would keep {kept:,} distances for each source of eyes, and the limit is "
                f"{MOST_KEPT_DISTANCES:,}. Turn it off, lower [perturbation] points, or use --sample."
            )

    def stages(self) -> Stages:
        return {
            "read": self.read,
            "locate": self.locate,
            "train": self.train,
            "enrol": self.enrol,
            "match": self.match,
            "aggregate": self.aggregate,
            "cases": self.draw_cases,
        }

    def match(self) -> None:
        self._matched = match_all(self.split, self.searches)

    def aggregate(self) -> None:
        findings = self.findings
        dataset = findings.datasets["results"] = aggregate(self.split, self._matched, self.marks)
        findings.summary |= describe(dataset, self.experiment.statistics, self.experiment.seed)
        findings.summary["grids"] = {
            label: {
                "points": search.grid.points,
                "search": "adaptive" if search.adaptive else "exhaustive",
                "window": 2 * search.grid.reach(self._eye_distance()) / self._eye_distance(),
                "window_pixels": search.grid.window_pixels,
            }
            for label, search in self.searches.items()
        }
        findings.files["probes.csv"] = spreadsheet_csv(probe_table(dataset))

    def _eye_distance(self) -> float:
        """The probes' median, by which a window in pixels is shown."""
        eyes = self.split.conditions[0].probes
        return float(np.median(eye_distance(eyes.points[eyes.usable]))) if len(eyes.usable) else 1.0

    def draw_cases(self) -> None:
        table, images = self.manifest.table, self.images
        grids = self.findings.summary["grids"]
        plans = choose_cases(
            self.findings.datasets["results"],
            dict(zip(table["image"].to_numpy(object), images.urls, strict=True)),
            {label: model.create().crop for label, model in self.recognizers.items()},
            {label: lattice(grid["points"]) * grid["window"] / 2 for label, grid in grids.items()},
        )
        drawings = []
        for plan in plans:
            urls = [view["url"] for case in plan["cases"] for view in case["views"]]
            shown = np.flatnonzero(table["url"].isin(urls).to_numpy())
            key = fingerprint(code_version(), plan, np.sort(images.keys(shown)))
            drawings.append(Job(key, Call(draw_cases, (plan,)), images.subjects[shown].tolist()) if urls else None)
        drawn = iter(documents(self.run, "cases", [drawing for drawing in drawings if drawing]))
        self.findings.cases = [next(drawn) if d else plan["section"] for d, plan in zip(drawings, plans, strict=True)]
