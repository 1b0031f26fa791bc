"""From a table of answers to the figures of the report, as plain JSON that names no participant, subject or image."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.human.run import ComponentsRun
from faceflow.human.significance import TwoWayBootstrap, d_prime, percentile_interval, t_interval, t_test
from faceflow.metrics.significance import holm

JsonObject = dict[str, Any]


def analyse(answers: pd.DataFrame, run: ComponentsRun) -> JsonObject:
    scored = answers[answers["scored"]]
    counts = {
        "participants": scored["participant"].nunique(),
        "scripted": scored["participant"][scored["scripted"]].nunique(),
        "started": answers["participant"].nunique(),
        "scored": len(scored),
        "practice": int(answers["practice"].sum()),
        "left_out": int((~answers["scored"] & ~answers["practice"]).sum()),
    }
    if scored.empty:
        return {"counts": counts, "people": [], "computer": [], "between_cases": [], "against_computer": []}
    trials = _Trials(scored, run)
    counts |= trials.repeats()
    pairs_of_cases = list(combinations(trials.cases, 2))
    by_recognizer = [
        [trials.against_computer(case, recognizer) for case in trials.cases] for recognizer in run.recognizers
    ]
    return {
        "counts": counts,
        "people": [trials.people(case) for case in trials.cases],
        "computer": [trials.computer(case, recognizer) for recognizer in run.recognizers for case in trials.cases],
        "between_cases": _with_holm([trials.between(first, second) for first, second in pairs_of_cases]),
        "against_computer": [test for tests in by_recognizer for test in _with_holm(tests)],
    }


class _Trials:
    """The scored trials as arrays, with the computer's decision on each. Judges are None (people) and recognizers."""

    def __init__(self, scored: pd.DataFrame, run: ComponentsRun) -> None:
        sides = np.sort(scored[["left", "right"]].to_numpy(), axis=1)
        self._sides, self._answer = sides, scored["answer"].to_numpy()
        self._participant = scored["participant"].factorize(sort=True)[0]
        self._pair = np.unique(sides[:, 0] * len(run.images) + sides[:, 1], return_inverse=True)[1]
        self._same, self._response_ms = scored["same"].to_numpy(), scored["response_ms"].to_numpy()
        self._in = {case: chosen for case in run.cases if (chosen := (scored["case"] == case).to_numpy()).any()}
        self.cases = list(self._in)

        decisions = np.empty((len(run.recognizers), len(scored)))
        for case, chosen in self._in.items():
            decisions[:, chosen] = run.decisions(case, *sides[chosen].T)
        people = np.select([self._answer == "same", self._answer == "different"], [1.0, 0.0], np.nan)
        self._said: dict[str | None, Array] = {None: people, **dict(zip(run.recognizers, decisions, strict=True))}
        self._correct = {judge: said == self._same for judge, said in self._said.items()}

        self._bootstrap = TwoWayBootstrap(self._participant, self._pair, self._same)
        keys = [(judge, case) for judge in self._said for case in self.cases]
        means = self._bootstrap.means([(self._in[case], self._correct[judge]) for judge, case in keys])
        self._resampled = dict(zip(keys, means, strict=True))

    def repeats(self) -> JsonObject:
        """The most pairs, and pictures, that one participant saw more than once."""
        return {
            "repeated_pairs": _most_repeated(self._participant, self._pair),
            "repeated_pictures": _most_repeated(np.repeat(self._participant, 2), self._sides.ravel()),
        }

    def people(self, case: str) -> JsonObject:
        chosen, accuracies = self._in[case], self._accuracies(None, case)
        accuracies = accuracies[~np.isnan(accuracies)]
        answered = chosen & ~np.isnan(self._said[None])
        times = self._response_ms[answered & ~np.isnan(self._response_ms)]
        by_participant = pd.Series(np.flatnonzero(answered)).groupby(self._participant[answered])
        each = [d_prime(self._said[None][own] == 1, self._same[own]) for _, own in by_participant]
        sensitivity, criterion = np.array([both for both in each if both]).reshape(-1, 2).T
        return self._judged(None, case) | {
            "participants": len(accuracies),
            "sd": float(accuracies.std(ddof=1)) if len(accuracies) > 1 else None,
            "accuracies": sorted(accuracies.tolist()),
            "timeouts": int((self._answer[chosen] == "timeout").sum()),
            "interrupted": int((self._answer[chosen] == "interrupted").sum()),
            "accuracy_when_answered": _mean(self._correct[None][answered]),
            "d_prime": _mean(sensitivity),
            "d_prime_interval": t_interval(sensitivity),
            "criterion": _mean(criterion),
            "median_ms": float(np.median(times)) if len(times) else None,
        }

    def computer(self, case: str, recognizer: str) -> JsonObject:
        """Its d' counts each pair once, however many people saw it."""
        decided = np.flatnonzero(self._in[case] & ~np.isnan(self._said[recognizer]))
        once = decided[np.unique(self._pair[decided], return_index=True)[1]]
        sensitivity, criterion = d_prime(self._said[recognizer][once] == 1, self._same[once]) or (None, None)
        return {"recognizer": recognizer, **self._judged(recognizer, case)} | {
            "d_prime": sensitivity,
            "criterion": criterion,
        }

    def between(self, first: str, second: str) -> JsonObject:
        """Table 2: `second` less `first`, paired by participant."""
        differences = self._accuracies(None, second) - self._accuracies(None, first)
        both = ~np.isnan(differences)[self._participant]
        if all(both[self._in[case]].all() for case in (first, second)):
            resampled = [self._resampled[None, case] for case in (first, second)]
        else:
            resampled = list(
                self._bootstrap.means([(self._in[c] & both, self._correct[None]) for c in (first, second)])
            )
        interval = self._interval(resampled[1] - resampled[0], differences)
        return {"first": first, "second": second, **t_test(differences), "interval": interval}

    def against_computer(self, case: str, recognizer: str) -> JsonObject:
        """Table 3: people less the computer, whose accuracy the t-test takes for exact and the bootstrap does not."""
        differences = self._accuracies(None, case) - np.nanmean(self._accuracies(recognizer, case))
        interval = self._interval(self._resampled[None, case] - self._resampled[recognizer, case], differences)
        return {"recognizer": recognizer, "case": case, **t_test(differences), "interval": interval}

    def _judged(self, judge: str | None, case: str) -> JsonObject:
        chosen, said, accuracies = self._in[case], self._said[judge], self._accuracies(judge, case)
        answered = chosen & ~np.isnan(said)
        return {
            "case": case,
            "trials": int(chosen.sum()),
            "pairs": len(np.unique(self._pair[chosen])),
            "accuracy": float(np.nanmean(accuracies)),
            "interval": self._interval(self._resampled[judge, case], accuracies),
            "no_answer_rate": float(np.isnan(said[chosen]).mean()),
            "hit_rate": _mean(said[answered & self._same]),
            "false_alarm_rate": _mean(said[answered & ~self._same]),
        }

    def _accuracies(self, judge: str | None, case: str) -> Array:
        """(participants,): the judge's accuracy on the pairs that each saw in this case; NaN if none."""
        chosen = self._in[case]
        means = pd.Series(self._correct[judge][chosen]).groupby(self._participant[chosen]).mean()
        return means.reindex(range(self._participant.max() + 1)).to_numpy()

    @staticmethod
    def _interval(resampled: Array, by_participant: Array) -> list[float] | None:
        """One participant says nothing of how people differ."""
        return percentile_interval(resampled) if np.count_nonzero(~np.isnan(by_participant)) > 1 else None


def _most_repeated(participant: Array, item: Array) -> int:
    seen, times = np.unique([participant, item], axis=1, return_counts=True)
    return int(np.bincount(seen[0], times > 1).max())


def _with_holm(tests: Sequence[JsonObject]) -> list[JsonObject]:
    return [test | {"p_holm": p} for test, p in zip(tests, holm([test["p"] for test in tests]), strict=True)]


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
