"""Which pairs a participant sees, in which case and in which order."""

from collections.abc import Collection, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from faceflow.human.pairs import Faces, Pair, TooFewPairsError, Unit, draw_units
from faceflow.human.settings import HumanSettings

PAIRS_A_UNIT = 4


class Trial(NamedTuple):
    case: str
    left: int
    right: int
    same: bool
    practice: bool


def scored_units(settings: HumanSettings) -> int:
    return ceil(settings.pairs * len(settings.cases) / PAIRS_A_UNIT)


def units_needed(settings: HumanSettings) -> int:
    return scored_units(settings) + ceil(settings.practice / PAIRS_A_UNIT)


def without_subjects(
    pool: Sequence[Unit], faces: Faces, subjects: Collection[str], random: np.random.Generator
) -> list[Unit]:
    """The pool with every unit that shows one of `subjects` replaced, so that the halves stay equal and matched."""
    shows = [any(faces.subject[picture] in subjects for picture in unit.pictures) for unit in pool]
    if not any(shows):
        return list(pool)
    kept = [unit for unit, shown in zip(pool, shows, strict=True) if not shown]
    try:
        spares = iter(draw_units(faces, sum(shows), random, kept, subjects))
    except TooFewPairsError:
        return draw_units(faces, len(pool), random, without=subjects)
    return [next(spares) if shown else unit for unit, shown in zip(pool, shows, strict=True)]


def case_order(participant: int, cases: int) -> list[int]:
    """A row of a Williams square: over the rows, each case takes each place, and follows each other, equally often."""
    zigzag = [(step + 1) // 2 if step % 2 else -(step // 2) for step in range(cases)]
    row = [(case + participant) % cases for case in zigzag]
    return row[::-1] if cases % 2 and (participant // cases) % 2 else row


def schedule(
    participant: int, units: Sequence[Unit], settings: HumanSettings, random: np.random.Generator
) -> list[Trial]:
    """The trials of the participant of this number (from 0): practice, then a block for each case.

    The scored pairs are dealt into one list a case. The lists move on by a case from one participant to the next,
    so that no one sees a pair twice, and no case keeps the easier pairs.
    """
    cases, split = settings.cases, scored_units(settings)
    practice = _couples(units[split:])
    unscored = [(pair, same) for couple in practice for pair, same in zip(couple, (True, False), strict=True)]
    unscored = [unscored[index] for index in random.permutation(len(unscored))[: settings.practice]]
    practice_cases = random.permutation(np.arange(len(unscored)) % len(cases))
    trials = [
        _trial(cases[case], pair, same, True, random)
        for case, (pair, same) in zip(practice_cases, unscored, strict=True)
    ]
    couples = _couples(units[:split])
    shift = participant + participant // len(cases)  # the second term pairs every order with every rotation
    for case in case_order(participant, len(cases)):
        block = [
            _trial(cases[case], pair, same, False, random)
            for couple in couples[(case + shift) % len(cases) :: len(cases)][: settings.pairs // 2]
            for pair, same in zip(couple, (True, False), strict=True)
        ]
        trials.extend(block[index] for index in random.permutation(len(block)))
    return trials


def _couples(units: Sequence[Unit]) -> list[tuple[Pair, Pair]]:
    """Each same-person pair with the different-person pair that matches it."""
    return [couple for unit in units for couple in zip(unit.same, unit.different, strict=True)]


def _trial(case: str, pair: Pair, same: bool, practice: bool, random: np.random.Generator) -> Trial:
    left, right = pair if random.random() < 0.5 else pair[::-1]
    return Trial(case, left, right, same, practice)
