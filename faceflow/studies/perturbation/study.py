"""The perturbation study's stages."""

from dataclasses import replace

import numpy as np

from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.errors import InputError
from faceflow.experiment.perturbation import WIDEST_WINDOW
from faceflow.experiment.settings import Experiment
from faceflow.faces.alignment import eye_distance
from faceflow.matching.grid import lattice
from faceflow.recognizers.base import Recognizer
from faceflow.studies.estimate import Estimate
from faceflow.studies.perturbation import variations
from faceflow.studies.perturbation.aggregation import aggregate
from faceflow.studies.perturbation.cases import choose_cases, draw_cases
from faceflow.studies.perturbation.matching import Search, match_all
from faceflow.studies.perturbation.probe_table import probe_table
from faceflow.studies.perturbation.projection import project
from faceflow.studies.perturbation.timing import unit_seconds
from faceflow.studies.statistics import check_settings, describe
from faceflow.studies.study import Stages, Study
from faceflow.studies.versions import code_version

MOST_KEPT_DISTANCES = 250_000_000
_TOTALS = ("faces", "comparisons", "tasks", "stored_bytes")


class PerturbationStudy(Study):
    name = "perturbation"

    def __init__(self, experiment: Experiment, sample: int | None = None) -> None:
        super().__init__(experiment, sample)
        check_settings(experiment.statistics, list(self.recognizers), self.manifest.groups.columns)
        self.searches = {
            choice.label: Search.chosen(experiment, choice, self.recognizers[choice.label].create())
            for choice in experiment.recognizers
        }
        if experiment.perturbation.tradeoff:
            variations.held_out_roles(self)
        variations.split_roles(self)
        pairs = self.counts()["probe"] * self.counts()["gallery"]
        kept = pairs * max(search.grid.pairs for search in self.searches.values()) * len(self.searches)
        if experiment.storage.every_perturbation and kept > MOST_KEPT_DISTANCES:
            raise InputError(
                f"[storage] every_perturbation would keep {kept:,} distances for each source of eyes, and the limit is "
                f"{MOST_KEPT_DISTANCES:,}. Turn it off, lower [perturbation] points, or use --sample."
            )

    @property
    def trains(self) -> bool:
        unassigned = not self.manifest.table["role"].astype(bool).any()
        return self.recognizers_train or (self.experiment.perturbation.tradeoff and unassigned)

    def _rows(self) -> list[tuple[Recognizer, Search]]:
        return [(self.recognizers[label].create(), search) for label, search in self.searches.items()]

    def estimate(self) -> Estimate:
        experiment = self.experiment
        rows = self._rows()
        once = project(self.counts(), *self.eye_conditions(), rows, experiment.storage)
        totals = {name: getattr(once, name) * (1 + experiment.statistics.splits) for name in _TOTALS}
        if experiment.perturbation.tradeoff:
            rows = [(recognizer, other) for recognizer, own in rows for other in variations.candidates(own)]
            counts = self.counts()
            trial = project(counts | {"probe": counts["probe"] + counts["train"]}, 1, 1, rows, experiment.storage)
            totals = {name: total + getattr(trial, name) for name, total in totals.items()}
        return replace(once, **totals)

    def read(self) -> None:
        super().read()
        variations.check_leaks(self)

    def locate(self) -> None:
        super().locate()
        for search in self.searches.values():
            if (pixels := search.grid.window_pixels) and pixels - 1 > WIDEST_WINDOW * (between := self._eye_distance()):
                raise InputError(
                    f"window_pixels = {pixels:g} is too wide for eyes that are {between:.0f} pixels apart. "
                    f"Give at most {WIDEST_WINDOW * between + 1:.0f}, or give window in eye distances."
                )

    def stages(self) -> Stages:
        return {
            **self.gallery_stages(),
            "match": self.match,
            "aggregate": self.aggregate,
            **({"splits": self.repeat_splits} if self.experiment.statistics.splits else {}),
            **({"tradeoff": self.trade_off} if self.experiment.perturbation.tradeoff else {}),
            "cases": self.draw_cases,
        }

    def repeat_splits(self) -> None:
        self.findings.summary["splits"] = variations.repeat_splits(self)

    def trade_off(self) -> None:
        self.findings.summary["tradeoff"] = variations.trade_off(self)

    def match(self) -> None:
        self._matched = match_all(self.split, self.searches)

    def aggregate(self) -> None:
        findings = self.findings
        dataset = findings.datasets["results"] = aggregate(self.split, self._matched, self.marks)
        findings.summary |= describe(dataset, self.experiment.statistics, self.experiment.seed)
        between = self._eye_distance()
        findings.summary["grids"] = {
            label: {
                "points": search.grid.points,
                "search": "adaptive" if search.adaptive else "exhaustive",
                "window": 2 * search.grid.reach(between) / between,
                "window_pixels": search.grid.window_pixels,
            }
            for label, search in self.searches.items()
        }
        findings.files["probes.csv"] = spreadsheet_csv(probe_table(dataset))

    def extrapolate(self) -> None:
        whole, split, results = self.whole_counts, self.split, self.findings.datasets["results"]
        rows = [
            row for row in self._matched if len(row.condition.probes.usable) and (row.gallery.failures == b"").any()
        ]
        calls = []
        for row in rows:
            first, eyes = row.condition.probes.usable[:1], row.condition.probes
            locator = self.sources.locator(row.condition.probe_source) if row.recognizer == rows[0].recognizer else None
            calls.append(
                Call(unit_seconds, (row.plan, locator, self.images.shots(split.probes[first], eyes.points[first])))
            )
        work = 0.0
        for position, unit in self.run.pool.map("estimate", calls):
            row = rows[position]
            faces = float(results["faces"].sel(recognizer=row.recognizer, eyes=row.condition.label).mean())
            work += whole["probe"] * (unit["locate"] + faces * (unit["face"] + whole["gallery"] * unit["comparison"]))
            work += (whole["probe"] + whole["gallery"]) * (2 * unit["decode"] + unit["face"])
        fixed = sum(self.run.stages[name].seconds for name in ("read", "train", "aggregate", "cases"))
        plain = project(self.counts(), *self.eye_conditions(), self._rows(), self.experiment.storage)
        times = self.estimate().faces / plain.faces  # more than 1 with splits or a trade-off
        self.findings.summary["sample"]["estimated_seconds"] = times * (fixed + work / self.run.pool.threads())

    def _eye_distance(self) -> float:
        """The probes' median, by which a window in pixels is shown."""
        eyes = self.split.conditions[0].probes
        return float(np.median(eye_distance(eyes.points[eyes.usable]))) if len(eyes.usable) else 1e6

    def draw_cases(self) -> None:
        table, images = self.manifest.table, self.images
        grids = self.findings.summary["grids"]
        plans = choose_cases(
            self.findings.datasets["results"],
            dict(zip(table["image"].to_numpy(object), images.urls, strict=True)),
            {label: model.create().crop for label, model in self.recognizers.items()},
            {label: lattice(grid["points"]) * grid["window"] / 2 for label, grid in grids.items()},
            self.split.training_failures(),
        )
        drawings = []
        for plan in plans:
            urls = [view["url"] for case in plan["cases"] for view in case["views"]]
            shown = np.flatnonzero(table["url"].isin(urls).to_numpy())
            key = fingerprint(code_version(), plan, np.sort(images.keys(shown)))
            drawings.append(Job(key, Call(draw_cases, (plan,)), images.subjects[shown].tolist()) if urls else None)
        drawn = iter(documents(self.run, "cases", [drawing for drawing in drawings if drawing]))
        self.findings.cases = [next(drawn) if d else plan["section"] for d, plan in zip(drawings, plans, strict=True)]
