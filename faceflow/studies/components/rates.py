"""Each result row's threshold and rates, measured on a worker, and the paired differences between cases."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Bootstrap, Estimate
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.failures import Attempts
from faceflow.metrics.histogram import condense
from faceflow.studies.components.scoring import Tiles

MOST_RESAMPLED_PAIRS = 4_000_000  # beyond this the impostors are binned, and only the genuine pairs are resampled
RATES = ("eer", "accuracy", "fmr", "fnmr", "frr")
_ROWS = 256


def bootstrap_of(subjects: Array, settings: Statistics, seed: int) -> Bootstrap:
    """`subjects` (images,) are numbered from 0."""
    return Bootstrap(int(subjects.max()) + 1, resamples=settings.resamples, confidence=settings.confidence, seed=seed)


def measure(
    case: int, held_out: tuple[Tiles, Array], test: tuple[Tiles, Array], settings: Statistics, seed: int
) -> Arrays:
    """Each set is its distances and its subjects' numbers. What cannot be measured is NaN, or absent."""
    choosing = Comparisons.of_all_pairs(Bootstrap(1, resamples=1), _matrix(held_out[0], case), held_out[1])
    chosen = choosing.scores.equal_error()
    last_accepted = np.float32(chosen.threshold if chosen else np.nan)
    if chosen and float(last_accepted) > chosen.threshold:  # it was rounded up, perhaps onto a rejected distance
        last_accepted = np.nextafter(last_accepted, np.float32(-np.inf))
    distance, subjects = _matrix(test[0], case), test[1]
    pairs, estimates = resampled(distance, subjects, bootstrap_of(subjects, settings, seed), float(last_accepted))
    measured = {
        "roc": np.array(pairs.scores.roc()),
        "threshold": np.nextafter(np.array(last_accepted), np.float32(np.inf))[None],  # accept below
        "held_out_eer": np.array(chosen.error if chosen else np.nan),
        "pairs": np.array([len(pairs.scores.genuine), pairs.scores.impostors]),
        **Attempts.of_all_pairs(distance, subjects)._asdict(),
    }
    for name, estimate in estimates.items():
        measured[name] = np.array([np.full_like(estimate.draws, estimate.value), estimate.draws, estimate.unseen])
        if estimate.by_subject is not None:
            measured[f"{name}_by_subject"] = estimate.by_subject
    return measured


def resampled(
    distance: Array, subjects: Array, bootstrap: Bootstrap, last_accepted: float
) -> tuple[Comparisons, dict[str, Estimate]]:
    """All pairs of `distance` (images, images), and those of RATES that they give. `last_accepted` may be NaN."""
    pairs = _comparisons(distance, subjects, bootstrap, last_accepted)
    eer, fnmr = pairs.eer(), pairs.fnmr(last_accepted)
    if eer is None or fnmr is None or np.isnan(last_accepted):
        return pairs, {"eer": eer} if eer else {}
    exact = np.full_like(fnmr.draws, pairs.scores.fmr(last_accepted))
    fmr = pairs.fmr(last_accepted) or Estimate(float(exact[0]), exact, 0 * exact)  # binned impostors are not resampled
    # A subject's FNMR moves twice as far as the accuracy that it gives, which leaves room for their false matches.
    accuracy = fnmr._replace(value=1 - (fmr.value + fnmr.value) / 2, draws=1 - (fmr.draws + fnmr.draws) / 2)
    first, second = np.nonzero(np.triu(subjects[:, None] == subjects, 1))
    frr = bootstrap.rate(~(distance[first, second] <= np.float64(last_accepted)), subjects[first])
    assert frr is not None
    return pairs, {"eer": eer, "accuracy": accuracy, "fmr": fmr, "fnmr": fnmr, "frr": frr}


def _matrix(tiles: Tiles, case: int) -> Array:
    matrix = np.empty((tiles.size, tiles.size), np.float32)
    tiles.fill(matrix[None], (block.read() for block in tiles.blocks), slice(case, case + 1))
    return matrix


def _comparisons(distance: Array, subjects: Array, bootstrap: Bootstrap, threshold: float) -> Comparisons:
    if distance.size <= 2 * MOST_RESAMPLED_PAIRS:
        return Comparisons.of_all_pairs(bootstrap, distance, subjects)

    def impostors() -> Iterator[Array]:
        for start in range(0, len(subjects), _ROWS):
            rows = slice(start, start + _ROWS)
            yield distance[rows][np.triu(subjects[rows, None] != subjects, start + 1)]

    first, second = np.nonzero(np.triu(subjects[:, None] == subjects, 1))
    genuine = distance[first, second]
    return Comparisons(bootstrap, genuine, subjects[first], condense(genuine, impostors, thresholds=[threshold]))


def _estimate(measured: Arrays, rate: str) -> Estimate | None:
    if rate not in measured:
        return None
    values, draws, unseen = measured[rate]
    return Estimate(float(values[0]), draws, unseen, by_subject=measured.get(f"{rate}_by_subject"))


def number(value: Array) -> float | None:
    return float(value) if np.isfinite(value) else None


def result_row(measured: Arrays, bootstrap: Bootstrap, subjects: Array) -> dict[str, Any]:
    """FMR, FNMR and EER cover the completed pairs. FRR also counts each genuine pair that failed as rejected."""
    row: dict[str, Any] = {}
    for rate in RATES:
        estimate = _estimate(measured, rate)
        row[rate] = estimate.value if estimate else None
        row[f"{rate}_interval"] = bootstrap.interval(estimate) if estimate and estimate.unseen.any() else None
    genuine, impostor = measured["pairs"].tolist()
    attempts = Attempts(*(measured[name] for name in Attempts._fields))
    return row | {
        "threshold": number(measured["threshold"][0]),
        "held_out_eer": number(measured["held_out_eer"]),
        "images": len(subjects),
        "failed": int(attempts.unusable.sum()),
        **attempts.summary(bootstrap),
        "genuine_pairs": genuine,
        "impostor_pairs": impostor,
    }


def differences(cases: Mapping[int | str, Arrays], bootstrap: Bootstrap) -> Iterator[dict[str, Any]]:
    """For each two cases of one recognizer: the second's EER and accuracy minus the first's, on the same resamples."""
    for first, second in combinations(cases, 2):
        for rate in ("eer", "accuracy"):
            one, other = _estimate(cases[first], rate), _estimate(cases[second], rate)
            if one and other:
                yield {"first": first, "second": second, "rate": rate, **bootstrap.difference(one, other)._asdict()}
