"""Whether held-out rates foretell what a threshold does to new subjects, on the simulated scores of `coverage`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.coverage import SEED, _verification, embedded, normal, skewed
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.held_out import Compared, CrossFitting, deal
from faceflow.metrics.verification import Scores
from faceflow.results.cross_check import CrossCheck

SAMPLES, NEW_SUBJECTS = 200, 2000
SIZES = ((15, 8, 0.01), (40, 8, 0.001), (150, 1, 0.001))  # subjects, probes of each, and the target FMR


def trial(distance, subject, target, seed):
    """The threshold with its rates on the subjects that it was chosen on, and its held-out rates."""
    genuine, owner, impostor, sides = _verification(distance, subject)
    bootstrap = Bootstrap(distance.shape[1], seed=seed)
    comparisons = Comparisons(bootstrap, genuine, owner, impostor, sides)

    def closest(limit):
        return [Compared(*(column[impostor <= limit] for column in (impostor, *sides)))]

    fitting = CrossFitting(comparisons.scores, deal(distance.shape[1], seed), Compared(genuine, owner, owner), closest)
    check = CrossCheck(fitting, comparisons, bootstrap)
    point = comparisons.scores.at_fmr(target)
    return point, check.rates(point.threshold, check.at_fmr(target))


def measure(data: Path | None, scratch: Path) -> Iterator[dict[str, object]]:
    for population in (normal, skewed, embedded):
        random = np.random.default_rng(SEED)
        (distance,), subject = population(random, NEW_SUBJECTS, 2, [0.0])
        genuine, _, impostor, _ = _verification(distance, subject)
        new = Scores(genuine, impostor)
        for subjects, probes, target in SIZES:
            samples = (population(random, subjects, probes, [0.0]) for _ in range(SAMPLES))
            trials = [trial(one[0], subject, target, seed) for seed, (one, subject) in enumerate(samples)]
            truths = [new.at(point.threshold) for point, _ in trials]
            for rate in ("fmr", "fnmr"):
                true = np.array([getattr(truth, rate) for truth in truths])
                low, high = np.transpose([held[f"{rate}_interval"] for _, held in trials])
                figures = {
                    "on the subjects it was chosen on": [getattr(point, rate) for point, _ in trials],
                    "held out": [held[rate] for _, held in trials],
                    "intervals that hold the new subjects' rate": (low <= true) & (true <= high),
                }
                for name, values in figures.items():
                    is_rate = "intervals" not in name
                    yield {
                        "work": f"{population.__name__}, {subjects} x {probes}, FMR {target:g}: {rate.upper()} {name}",
                        "unit": "%",
                        "faceflow": 100 * float(np.mean(values)),
                        "peer": "new subjects" if is_rate else None,
                        "peer_value": 100 * float(true.mean()) if is_rate else None,
                        "target": None if is_rate else 95,
                    }
