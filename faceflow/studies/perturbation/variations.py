"""The study again, on other subjects or with other grids: repeated splits, and accuracy against cost."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.protocol import assign_roles
from faceflow.errors import InputError
from faceflow.experiment.settings import ADAPTIVE_COMMITTEES
from faceflow.matching.grid import PAPER_POINTS, PAPER_WINDOW, Grid
from faceflow.studies.eyes import MARKED
from faceflow.studies.perturbation.aggregation import aggregate
from faceflow.studies.perturbation.matching import Search, match_all
from faceflow.studies.split import Split
from faceflow.studies.statistics import across_splits, describe
from faceflow.studies.study import select_rows

if TYPE_CHECKING:
    from faceflow.studies.perturbation.study import PerturbationStudy

# Points an eye, and the window as a share of the paper's.
_CANDIDATES = ((1, 1), (5, 0.25), (5, 0.5), (13, 0.5), (13, 1), (25, 0.75), (25, 1), (41, 0.5), (41, 1), (41, 1.5))
_TOLERANCE = 0.01  # of rank 1: the cheapest setting within this of the best is recommended


def fresh_roles(study: "PerturbationStudy", among: Array, seed: int, trains: bool) -> Array:
    """Roles for the rows `among` as if the manifest had no role column."""
    part = select_rows(study.manifest, among)
    experiment, roles = study.experiment, np.full(len(among), "", object)
    roles[among] = assign_roles(
        replace(part, table=part.table.assign(role="")),
        trains=trains,
        probes=experiment.probes,
        seed=seed,
        allow_duplicates=experiment.allow_duplicates,
    )
    return roles


def held_out_roles(study: "PerturbationStudy") -> Array:
    """The training subjects, split again, so that no test subject has a say in the recommendation."""
    subjects = study.manifest.table["subject"]
    untested = ~subjects.isin(subjects[np.isin(study.roles, ("gallery", "probe"))]).to_numpy()
    try:
        return fresh_roles(study, untested, study.experiment.seed + 1, study.recognizers_train)
    except InputError as error:
        raise InputError(
            "[perturbation] tradeoff chooses a setting on subjects that are not tested, and there are too few. "
            "Give the role train to some more subjects with two or more images each."
        ) from error


def split_roles(study: "PerturbationStudy") -> list[Array]:
    """About half of the subjects are tested in each, also where nothing trains: else every split would be the same."""
    everyone, seeds = np.ones(len(study.roles), bool), range(1, study.experiment.statistics.splits + 1)
    return [fresh_roles(study, everyone, study.experiment.seed + seed, trains=True) for seed in seeds]


def check_leaks(study: "PerturbationStudy") -> None:
    others = {"[statistics] splits": split_roles(study)}
    others["[perturbation] tradeoff"] = [held_out_roles(study)] if study.experiment.perturbation.tradeoff else []
    for setting, divisions in others.items():
        try:
            for roles in divisions:
                study.check_leaks(roles)
        except InputError as error:
            raise InputError(f"{setting} gives the images new roles, and then: {error}") from error


def repeat_splits(study: "PerturbationStudy") -> Any:
    return across_splits([_measure(study, _prepared(study, roles), study.searches) for roles in split_roles(study)])


def candidates(own: Search) -> list[Search]:
    """The settings that a trade-off compares: none denser than the recognizer's own, and adaptive search."""
    grids = [Grid(points, share * PAPER_WINDOW) for points, share in _CANDIDATES if points <= own.grid.points]
    searches = [Search(grid, False, ADAPTIVE_COMMITTEES, own.k) for grid in grids]
    return [*searches, Search(Grid(PAPER_POINTS), True, ADAPTIVE_COMMITTEES, own.k)]


def trade_off(study: "PerturbationStudy") -> dict[str, Any]:
    """For each recognizer, `nearest` over several grids with the first eyes that are not marks."""
    eyes = next((c for c in study.split.conditions if c.probe_source != MARKED), study.split.conditions[0])
    held_out = _prepared(study, held_out_roles(study), eyes.probe_source)
    tested = _prepared(study, study.roles, eyes.probe_source)
    found = []
    for label, own in study.searches.items():
        settings = []
        for candidate in candidates(own):
            search, grid, adaptive = {label: candidate}, candidate.grid, candidate.adaptive
            trial, test = (_measure(study, split, search)[-1] for split in (held_out, tested))
            name = "adaptive" if adaptive else f"{grid.points} points, window {grid.window:.3f}"
            settings.append(
                {
                    "label": "single" if grid.points == 1 else name,
                    "points": grid.points,
                    "window": grid.window,
                    "search": "adaptive" if adaptive else "exhaustive",
                    "faces_per_probe": test["faces"] / max(test["probes"] - test["failed"], 1),
                    "held_out_faces_per_probe": trial["faces"] / max(trial["probes"] - trial["failed"], 1),
                    "held_out_rank1": trial["rank1"] or 0.0,
                    "rank1": test["rank1"],
                    "eer": test["eer"],
                }
            )
        best = max(setting["held_out_rank1"] for setting in settings)
        good = [index for index, setting in enumerate(settings) if setting["held_out_rank1"] >= best - _TOLERANCE]
        costs = [(setting["held_out_faces_per_probe"], -setting["held_out_rank1"]) for setting in settings]
        recommended = min(good, key=costs.__getitem__)
        described = {"recognizer": label, "eyes": eyes.label, "held_out_probes": len(held_out.probes)}
        found.append(described | {"recommended": recommended, "settings": settings})
    return {"recognizers": found}


def _prepared(study: "PerturbationStudy", roles: Array, only_eyes: str | None = None) -> Split:
    split = study.split_by(roles)
    if only_eyes:
        first_gallery = study.experiment.gallery_eyes and study.experiment.gallery_eyes[:1]
        split.experiment = study.experiment.model_copy(update={"eyes": (only_eyes,), "gallery_eyes": first_gallery})
    split.locate()
    split.train()
    split.enrol()
    return split


def _measure(study: "PerturbationStudy", split: Split, searches: dict[str, Search]) -> Any:
    """The result rows."""
    quick = study.experiment.statistics.model_copy(update={"resamples": 100, "breakdowns": ()})
    return describe(aggregate(split, match_all(split, searches), study.marks), quick, study.experiment.seed)["results"]
