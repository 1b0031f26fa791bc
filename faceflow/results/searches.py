"""The results of searching a gallery for each probe: ranks, and every distance or else the impostors' bins."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.held_out import Closest, Compared, CrossFitting
from faceflow.metrics.identification import cmc, search_threshold
from faceflow.metrics.rivals import NEAR, Rivals
from faceflow.metrics.verification import Bins, Scores
from faceflow.results.attempts import attempts_of, unlisted, with_counts
from faceflow.results.cross_check import CrossCheck
from faceflow.results.measurement import NO_PAIRS, UNMEASURED, Anchor, Measurement
from faceflow.results.rates import FPIR_TARGETS, OF_COMPARISONS, OF_SEARCHES, number, rate_name
from faceflow.results.result_set import ResultSet, Row, rows_in
from faceflow.results.schema import Curve, FnirAtFpir, HeldOutSearches, Restored, SearchPoint, SearchRow
from faceflow.results.support import SEARCH_TARGET

_RANKS = (1, 5, 10)
_EVERY_RANK_UP_TO = 50


class Searches(ResultSet):
    """docs/output.md has the main variables of this layout. An entry is an index into `gallery`, or -1 for none.

    By row and probe: `mate_entry` is the mate's nearest image, `winning_points` the eyes of the best match, and
    `extremity` the SDs by which that match lies below the probe's mean distance.
    By recognizer and eyes: `faces` counts each probe's alignments, and `perturbation_distance` has all their
    distances, with `[storage] every_perturbation`.
    By eyes: `probe_points`, `gallery_points`, `faces_seen` and `guessed_eyes` are what that source located.
    From the manifest: `marked_points`, `mated`, `lapse_days`, `probe_group` and `gallery_group`.

    With hardening, `probe_margin` is how much nearer a probe would come to other subjects if its own had not been
    learnt from. `gallery_margin` is the mean of that over the entries.

    A large run has these in the place of `distance`:
    - `impostor_count` between `bin_low` and `bin_high`. A row fills only its own bins, which do not overlap.
    - `scored_genuine` and `scored_impostors` count a probe's comparisons that gave a score. A score file adds those
      attempted, as `entries_met` and `enrolled_entries_met`.
    - `sample_entry`, `sample_distance` and `sample_weight`: some impostors, and how many each stands for.
    - `impostor_mean`, of the probe's finite impostor distances.

    Of a long manifest, `gallery` lists only some entries, with their rows in `gallery_place`. `unlisted` counts the
    others, and `unlisted_failed` those of them that failed.

    A robustness run adds the coordinates `eye_source`, `condition` and `located` along `eyes`, each row's
    `clean_threshold`, and the `cosine` between each probe's template and its clean one. It keeps no points.
    """

    tested, noun = "probe", "probes"
    rates = (*OF_SEARCHES, *OF_COMPARISONS)

    def __init__(self, dataset: xr.Dataset, settings: Statistics, seed: int = 0) -> None:
        super().__init__(with_counts(dataset), settings, seed)
        # A score file may be a list of pairs to verify, in which no probe was searched for.
        self.has_searches = bool(dataset.attrs.get("searches", True))
        self.mated: Array = self["mated"].astype(bool) & self.has_searches

    @property
    def is_binned(self) -> bool:
        return "distance" not in self.dataset

    @cached_property
    def is_impostor(self) -> Array:
        """(probes, gallery) bool; only where the matrix is stored."""
        return np.asarray(self.probe_subject[:, None] != self.gallery_subject)

    def measure(self, row: Row) -> "SearchMeasurement":
        return SearchMeasurement(self, row)

    def distances(self, row: Row) -> Pairs:
        if self.is_binned:
            listed = (entry := self["candidate_entry"][row.index]) >= 0
            return Pairs(np.nonzero(listed)[0], entry[listed], self["candidate_distance"][row.index][listed])
        distance = self["distance"][row.index]
        probe, entry = np.nonzero(self["compared"] if "compared" in self.dataset else np.ones(distance.shape, bool))
        return Pairs(probe, entry, distance[probe, entry])

    def subjects_of(self, listed: Array) -> Array:
        """Of gallery entries, or -1 for none. A subject who has no probe is numbered by the first of their entries."""
        entries, places = np.unique(listed, return_inverse=True)
        numbers = dict(zip(self["probe_subject"].tolist(), self.probe_subject.tolist(), strict=True))
        names, probed = self["gallery_subject"], len(numbers)
        subjects = [numbers.setdefault(names[at], probed + at) if at >= 0 else -1 for at in entries.tolist()]
        return np.array(subjects, np.intp)[places].reshape(listed.shape)

    def impostor_candidates(self, row: Row, limit: float) -> Iterator[Compared]:
        """Those at or below a distance."""
        distance, entry = self["candidate_distance"][row.index], self["candidate_entry"][row.index]
        near = (distance <= np.float64(limit)) & (entry >= 0)
        first, second = self.probe_subject[np.nonzero(near)[0]], self.subjects_of(entry[near])
        yield Compared(*(column[first != second] for column in (distance[near], first, second)))

    def nearest_others(self, row: Row) -> Array:
        """(probes,) the distance to the nearest entry of another subject, which is infinite if there is none."""

        def least(name: str, where: Array | bool = True) -> Array:
            return np.asarray(np.fmin.reduce(self[name][row.index], axis=1, initial=np.inf, where=where))

        if not self.is_binned:
            return least("distance", self.is_impostor)
        subjects = np.append(self["gallery_subject"], "")[self["candidate_entry"][row.index]]
        listed = least("candidate_distance", subjects != self["probe_subject"][:, None])
        # All the candidates may be mates. A sample always has the nearest impostor, but perhaps rounded to int8.
        return np.where(listed < np.inf, listed, least("sample_distance")) if self.has_sample else listed

    def _identities(self) -> list[Array]:
        """A probe must have a mate in both runs or in neither."""
        return [self.names("probe"), self["probe_subject"], self["mated"]]

    def _take(self, places: Array) -> xr.Dataset:
        renumbered = np.full(len(self), -1)
        renumbered[places] = np.arange(len(places))
        probe = renumbered[self["genuine_probe"]]
        return self.dataset.isel(probe=places, pair=probe >= 0).assign(genuine_probe=("pair", probe[probe >= 0]))


class SearchMeasurement(Measurement):
    results: Searches
    rank: Array

    def __init__(self, results: Searches, row: Row) -> None:
        impostors: Pairs | Bins = NO_PAIRS
        genuine, threshold = NO_PAIRS, None
        if row.has_distances:
            genuine = Pairs(results["genuine_probe"], results["genuine_entry"], results["genuine"][row.index])
            threshold = results.threshold_of(row)
            if results.is_binned:
                impostors = Bins(results["bin_low"], results["bin_high"], results["impostor_count"][row.index])
            else:
                probe, entry = np.nonzero(results.is_impostor)
                impostors = Pairs(probe, entry, results["distance"][row.index][results.is_impostor])
        attempts = attempts_of(results.dataset, row.index, results.probe_subject)
        super().__init__(results, row, genuine, impostors, attempts, threshold)
        self.rank = results["rank"][row.index]
        self._open_set = row.has_distances and results.has_searches and not results.mated.all()

    @property
    def mated(self) -> Array:
        return self.results.mated

    @property
    def _impostors_known_to(self) -> float:
        """Of binned impostors, until the first probe's list of candidates ends."""
        results = self.results
        if not results.is_binned or results.dataset.sizes["candidate"] >= results.gallery_size:
            return math.inf
        last = results["candidate_distance"][self.row.index][:, -1]
        return math.nextafter(np.fmin.reduce(last, initial=np.inf), -math.inf)

    @property
    def _closest(self) -> Closest:
        return partial(self.results.impostor_candidates, self.row) if self.results.is_binned else super()._closest

    @cached_property
    def _mates(self) -> Array:
        """(mated probes,) the distance to the nearest mate, which is infinite where none was compared."""
        mate = np.full(len(self.mated), np.inf)
        np.fmin.at(mate, self.genuine.probe, self.genuine.distance)
        return np.asarray(mate[self.mated])

    @cached_property
    def _searches(self) -> CrossCheck:
        """Open set: each mated search's distance to its mate, and each other search's least distance.

        A search that failed is infinitely far from everything: it misses its mate and raises no alarm.
        """
        results, mated, unmated, subject = self.results, self.mated, ~self.mated, self.results.probe_subject
        least = np.fmin.reduce(results["candidate_distance"][self.row.index][unmated], axis=1, initial=np.inf)
        comparisons = Comparisons(results.bootstrap, self._mates, subject[mated], least, (subject[unmated],))

        def closest(limit: float) -> Iterator[Compared]:
            near = least <= np.float64(limit)
            yield Compared(least[near], subject[unmated][near], subject[unmated][near])

        mates = Compared(self._mates, subject[mated], subject[mated])
        return CrossCheck(CrossFitting(comparisons.scores, self.fold, mates, closest), comparisons, results.bootstrap)

    def _own_estimates(self, shared: dict[str, Estimate | None]) -> dict[str, Estimate | None]:
        rate, subjects = self.results.bootstrap.rate, self.results.probe_subject
        ranks, subject = self.rank[self.mated], subjects[self.mated]
        nearest = [own[self.mated] for own in self._candidates()]
        return {
            **{
                f"rank{most}": rate(
                    (ranks > 0) & (ranks <= most), subject, Rivals.at_rank(most, ranks, subject, *nearest)
                )
                for most in _RANKS
            },
            **{
                rate_name("fnir", target): self._searches.comparisons.fnmr_at_fmr(target)
                for target in FPIR_TARGETS
                if self._open_set
            },
            "failure_to_acquire": rate(self.attempts.unusable, subjects),
        }

    def _candidates(self) -> tuple[Array, Array]:
        """(probes, k) the subjects nearest to each probe, by number and by name."""
        entries = self.results["candidate_entry"][self.row.index][:, : max(_RANKS) + NEAR]
        return self.results.subjects_of(entries), np.append(self.results["gallery_subject"], "")[entries]

    def summary(self) -> SearchRow:
        results, lane, ranks = self.results, self.row.index[:2], self.rank[self.mated]
        reasons = Counter(filter(None, results["probe_failure"][lane].tolist()))
        unenrolled = int(np.count_nonzero(results["gallery_failure"][lane])) + unlisted(results.dataset, lane)[1]
        return {
            **self.row.key,  # type: ignore[typeddict-item]
            "probes": len(results),
            "failed": reasons.total(),
            "failures": {results.dataset.attrs["failures"][reason]: count for reason, count in reasons.most_common()},
            "gallery": results.gallery_size,
            "gallery_failed": unenrolled,
            "failure_to_enrol": unenrolled / results.gallery_size if results.gallery_size else None,
            "faces": int(results["faces"][lane].sum()) if "faces" in results.dataset else None,
            "mated": len(ranks),
            "hits": int((ranks == 1).sum()),
            **self.with_intervals(*(rate for rate in results.rates if rate.startswith("rank")), "failure_to_acquire"),
            **self.verification(),
            "fnir_at_fpir": [self._fnir_at_fpir(target) for target in FPIR_TARGETS if self._open_set],
            "search": self._search_point(),
            "restored": None,
        }

    def _search_point(self) -> SearchPoint | None:
        """A stranger meets every entry, so the working threshold is tightened, unless it is the user's own."""
        results, (threshold, basis) = self.results, self.working_threshold() or (None, None)
        if threshold is None or basis == "clean pictures" or not results.has_searches:
            return None
        others = results.nearest_others(self.row)
        if "probe_margin" in results.dataset:
            others = others - results["probe_margin"][self.row.index[:2]]
        if not (met := others < np.inf).any():
            return None
        rate, subject = results.bootstrap.rate, results.probe_subject
        if basis != "deployed":
            fitted = search_threshold(others[met], subject[met], SEARCH_TARGET)
            threshold = float(np.minimum(threshold - self.margin, fitted))
        limit = np.float64(threshold)
        fpir, fnir = rate(others[met] <= limit, subject[met]), rate(~(self._mates <= limit), subject[self.mated])
        return SearchPoint(
            threshold=number(threshold),
            fpir=fpir.value if fpir else None,
            fpir_interval=self.interval(fpir),
            fnir=fnir.value if fnir else None,
            fnir_interval=self.interval(fnir),
        )

    def restored(self, anchor: Anchor) -> Restored | None:
        if not (adjusted := self.keeping(anchor)) or (threshold := anchor.point["threshold"]) is None:
            return None
        unadjusted = self._chosen(threshold, anchor.thresholds if self.threshold is None else None)
        return Restored(basis=anchor.basis, single=anchor.point, unadjusted=unadjusted, adjusted=adjusted)

    def curve(self) -> Curve:
        ranks = self.rank[self.mated]
        last = max(int(self.results["rank"].max(initial=1)), min(20, self.results.gallery_size))
        at = np.union1d(np.arange(1, min(last, _EVERY_RANK_UP_TO) + 1), np.geomspace(1, last, 40).round().astype(int))
        at = at if len(ranks) else at[:0]
        _, fmr, fnmr = self.scores.roc()
        thresholds, fpir, fnir = (self._searches.comparisons.scores if self._open_set else Scores([], [])).roc()
        reachable = thresholds < np.finfo(np.float64).max  # no threshold accepts a search that failed
        rates = {"cmc": cmc(ranks, at), "fmr": fmr, "fnmr": fnmr, "fpir": fpir[reachable], "fnir": fnir[reachable]}
        short = {name: [float(f"{rate:.6g}") for rate in own.tolist()] for name, own in rates.items()}
        return {**self.row.key, "ranks": at.tolist(), **short}  # type: ignore[typeddict-item]

    def _fnir_at_fpir(self, target: float) -> FnirAtFpir:
        estimate = self.estimates.get(rate_name("fnir", target))
        check, scores = self._searches, self._searches.comparisons.scores
        point = scores.at_fmr(target) if estimate else UNMEASURED
        held = check.rates(point.threshold, check.at_fmr(target)) if estimate else None
        return FnirAtFpir(
            target=target,
            threshold=number(point.threshold),
            fpir=number(point.fmr),
            fnir=number(point.fnmr),
            fnir_interval=self.interval(estimate),
            false_alarms=round(point.fmr * scores.impostors) if estimate else None,
            held_out=held
            and HeldOutSearches(
                fpir=held["fmr"],
                fpir_interval=held["fmr_interval"],
                false_alarms=held["false_matches"],
                fnir=held["fnmr"],
                fnir_interval=held["fnmr_interval"],
            ),
        )


def probe_table(dataset: xr.Dataset) -> pd.DataFrame:
    """probes.csv: each probe's rank, best match and any winning eye pair, for each result row."""
    reasons, tables = np.array(dataset.attrs["failures"], object), []
    values = {name: variable.values for name, variable in dataset.variables.items()}
    for row in rows_in(dataset):
        best, rank = values["candidate_entry"][row.index][:, 0], values["rank"][row.index]
        table = {
            **row.key,
            "probe": values["probe"],
            "subject": values["probe_subject"],
            "rank": pd.arrays.IntegerArray(rank, rank == 0),
            "best_match": np.where(best < 0, "", values["gallery"][best]),
            "best_subject": np.where(best < 0, "", values["gallery_subject"][best]),
            "distance": values["candidate_distance"][row.index][:, 0],
        }
        if "winning_points" in values:
            points = values["winning_points"][row.index].reshape(-1, 4).round(2).T
            table |= dict(zip(("eye1_x", "eye1_y", "eye2_x", "eye2_y"), points, strict=True))
        tables.append(pd.DataFrame(table | {"failure": reasons[values["probe_failure"][row.index[:2]]]}))
    return pd.concat(tables, ignore_index=True)
