"""The pairs study's stages."""

from dataclasses import replace

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.leaks import are_same_picture
from faceflow.datasets.pairs import read_pairs, training_rows
from faceflow.datasets.problems import Problems
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.engine.fingerprints import fingerprint
from faceflow.errors import InputError
from faceflow.experiment.settings import Experiment
from faceflow.matching.scanning import DISTANCE_COMMITTEES
from faceflow.studies.estimate import Estimate
from faceflow.studies.pairs.cases import case_sections
from faceflow.studies.pairs.dataset import as_dataset, pair_table
from faceflow.studies.pairs.matching import match_pairs
from faceflow.studies.pairs.measurement import describe, measure
from faceflow.studies.perturbation.matching import Search
from faceflow.studies.perturbation.projection import project
from faceflow.studies.split import Split
from faceflow.studies.statistics import check_settings
from faceflow.studies.study import Stages, Study


class PairsStudy(Study):
    """The first image of a pair is enrolled, and the second is the probe whose eyes are perturbed."""

    name = "pairs"

    def __init__(self, experiment: Experiment, sample: int | None = None) -> None:
        _refuse_other_settings(experiment, sample)
        super().__init__(experiment)
        check_settings(experiment.statistics, list(self.recognizers), ())
        self.searches = {}
        for choice in experiment.recognizers:
            search = Search.chosen(experiment, choice, self.recognizers[choice.label].create())
            committees = tuple(name for name in search.committees if name in DISTANCE_COMMITTEES)
            if not committees:
                raise InputError("vote and knn only rank, and pairs need distances. Use single, nearest or weighted.")
            self.searches[choice.label] = replace(search, committees=committees)

    def assign_roles(self) -> Array:
        """Every listed image is a "probe" here; `split_by` tells the two sides apart."""
        assert self.experiment.pairs
        self.pairs = read_pairs(self.experiment.pairs, self.manifest)
        roles = np.full(len(self.manifest.table), "", "U7")
        roles[self.pairs.images.ravel()] = "probe"
        if self.trains:
            roles[training_rows(self.manifest, self.pairs, allow_overlap=self.experiment.allow_overlap)] = "train"
        return roles

    def split_by(self, roles: Array) -> Split:
        split = super().split_by(roles)
        split.gallery, split.probes = map(np.unique, self.pairs.images.T)
        return split

    def check_leaks(self, roles: Array) -> None:
        super().check_leaks(roles)
        if not self.experiment.allow_duplicates:
            twice = are_same_picture(self.images.digests, self.images.thumbnails, self.pairs.images)
            problems = Problems(self.pairs.url)
            remedy = "Replace the pair, or set allow_duplicates = true in the experiment file."
            problems.add(self.pairs.row[twice], "the pair's two images are the same picture", remedy)
            problems.refuse()

    def counts(self) -> dict[str, int]:
        gallery, probes = map(np.unique, self.pairs.images.T)
        return super().counts() | {"gallery": len(gallery), "probe": len(probes)}

    def estimate(self) -> Estimate:
        """As a search that keeps no matrix, but with only the listed comparisons."""
        experiment, counts, pairs = self.experiment, self.counts(), len(self.pairs.same)
        conditions, galleries = self.eye_conditions()
        rows = [(self.recognizers[label].create(), search) for label, search in self.searches.items()]
        storage = experiment.storage.model_copy(update={"matrix_pairs": 0, "candidates": 1})
        whole = project(counts, conditions, galleries, rows, storage)
        lines = pairs * conditions * sum(len(search.committees) for _, search in rows)
        line_bytes = 80 + 2 * int(self.manifest.table["image"].str.len().max())  # of pairs.csv
        return replace(
            whole,
            comparisons=whole.faces // counts["probe"] * pairs,
            client_bytes=whole.client_bytes + 1000 * pairs + 4 * lines * line_bytes,
            stored_bytes=whole.stored_bytes + lines * line_bytes - 16 * whole.faces,  # no grid is stored
            remedy="Split the pair list, or use fewer recognizers or training images.",
        )

    def stages(self) -> Stages:
        return self.gallery_stages() | {"match": self.match, "aggregate": self.aggregate, "cases": self.draw_cases}

    def match(self) -> None:
        self._scored = match_pairs(self.split, self.searches, self.pairs.images)

    def aggregate(self) -> None:
        findings, pairs = self.findings, self.pairs
        committees = {label: search.committees for label, search in self.searches.items()}
        dataset = findings.datasets["results"] = as_dataset(self.split, pairs, committees, self._scored)
        self._rows = list(measure(dataset, self.experiment.statistics, self.experiment.seed))
        findings.summary["results"] = describe(self._rows)
        findings.summary["counts"] |= {"pairs": len(pairs.same), "folds": int(pairs.fold.max()) + 1}
        findings.summary["inputs"] |= {"pairs": fingerprint(self.images.digests[pairs.images], pairs.fold)}
        findings.summary["grids"] = {label: {"points": search.grid.points} for label, search in self.searches.items()}
        findings.files["pairs.csv"] = spreadsheet_csv(pair_table(dataset, self._rows))

    def draw_cases(self) -> None:
        self.findings.cases = case_sections(self.split, self.findings.datasets["results"], self._rows)


def _refuse_other_settings(experiment: Experiment, sample: int | None) -> None:
    unused = {
        f'study = "{experiment.study}"': experiment.study != "perturbation",
        "--sample": sample is not None,
        'probes = "latest"': experiment.probes != "all",
        "[statistics] splits": experiment.statistics.splits,
        "[statistics] breakdowns": experiment.statistics.breakdowns,
        'search = "adaptive", which needs a whole gallery': any(
            experiment.perturbation_of(choice).search == "adaptive" for choice in experiment.recognizers
        ),
        "[perturbation] tradeoff": experiment.perturbation.tradeoff,
        "[storage] every_perturbation": experiment.storage.every_perturbation,
    }
    if given := [name for name, is_set in unused.items() if is_set]:
        raise InputError(f"{experiment.pairs}: a pair list cannot be combined with {' or '.join(given)}. Remove one.")
