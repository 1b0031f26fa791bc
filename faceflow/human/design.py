"""From the researcher's options to a study's settings and its pool of pairs."""

import secrets
from typing import Any

import numpy as np

from faceflow.datasets.tables import column_name
from faceflow.errors import InputError, suggestion
from faceflow.human.pairs import TooFewPairsError, Unit, draw_units
from faceflow.human.run import ComponentsRun
from faceflow.human.schedule import PAIRS_A_UNIT, scored_units, units_needed
from faceflow.human.settings import HumanSettings, checked_settings

ATTEMPTS = 5  # the search is greedy, so a set with just enough pictures can fail by chance


def given_options(run: ComponentsRun, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with the lists `cases` and `match` checked and put in the run's order."""
    given = {name: value for name, value in options.items() if value is not None}
    if "cases" in given:
        given["cases"] = _chosen("cases", [case.strip() for case in given["cases"]], run.cases)
    if "match" in given:
        columns = [column_name(name) for name in given["match"]]
        given["match"] = () if columns == ["none"] else _chosen("match", columns, list(run.groups))
    return given


def _chosen(option: str, names: list[str], known: list[str]) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            raise InputError(f"--{option}: the run has no {name!r}. {suggestion(name, known)}")
    return tuple(name for name in known if name in names)


def new_settings(run: ComponentsRun, given: dict[str, Any]) -> HumanSettings:
    defaults = {"cases": tuple(run.cases), "match": run.shared_columns(), "seed": secrets.randbits(64)}
    return checked_settings(defaults | given)


def random_stream(run: ComponentsRun, settings: HumanSettings, stream: int) -> np.random.Generator:
    """Seeded by all the run's stimuli too, so that even a seed of 0 does not let a browser work out the order."""
    return np.random.default_rng([int(run.fingerprint, 16), stream, settings.seed])


def draw_pool(run: ComponentsRun, settings: HumanSettings) -> list[Unit]:
    faces, random, found = run.faces(settings.match), random_stream(run, settings, 0), []
    for _ in range(ATTEMPTS):
        try:
            return draw_units(faces, units_needed(settings), random)
        except TooFewPairsError as error:
            found.append(error.units)
    raise _too_few_pairs(run, settings, min(found))  # the least, so that the advice holds for another seed


def _too_few_pairs(run: ComponentsRun, settings: HumanSettings, units: int) -> InputError:
    scored = (units - units_needed(settings) + scored_units(settings)) * PAIRS_A_UNIT
    most = max(0, scored // len(settings.cases) // 2 * 2)
    remedies = [f"use --pairs {most}"] if most else ["lower --practice"] * bool(units and settings.practice)
    remedies += ["name fewer columns with --match"] * bool(settings.match)
    remedies += ["run the components study on more test subjects, each with two pictures or more"]
    matched = f" matched on {', '.join(settings.match)}" if settings.match else ""
    return InputError(
        f"{run.url} has pictures for {units * PAIRS_A_UNIT} pairs{matched}, and {settings.pairs} pairs a case "
        f"with {settings.practice} for practice take {units_needed(settings) * PAIRS_A_UNIT}. "
        f"To go on, {', or '.join(remedies)}."
    )
