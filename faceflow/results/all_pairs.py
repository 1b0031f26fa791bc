"""The results of the components study: every two test images compared, on each region.

A large run has no whole matrix. It has the genuine pairs, the impostors' bins, the nearest impostors, a weighted
sample of all, and the matrix of some kept images.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import xarray as xr

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs, Side
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.failures import GENUINE, IMPOSTOR, Attempts, among_all_pairs
from faceflow.metrics.held_out import Closest, Compared
from faceflow.metrics.histogram import condense
from faceflow.metrics.verification import Bins, Scores
from faceflow.results.measurement import Measurement
from faceflow.results.pair_sample import PairSample
from faceflow.results.rates import DEPLOYED, FMR_TARGETS, OF_COMPARISONS, number
from faceflow.results.result_set import ResultSet, Role, Row
from faceflow.results.schema import Point

MOST_RESAMPLED_PAIRS = 4_000_000  # beyond this the impostors are binned, and only the genuine pairs are resampled
_ROWS = 256


def choose_threshold(distance: Array, subjects: Array) -> tuple[np.float32, float | None]:
    """The least distance that is rejected at the EER of all pairs, and that EER."""
    same = subjects[:, None] == subjects
    point = Scores(distance[np.triu(same, 1)], distance[np.triu(~same, 1)]).equal_error()
    rounded = np.float32(point.threshold if point else np.nan)
    is_accepted = point and float(rounded) <= point.threshold
    return np.nextafter(rounded, np.float32(np.inf)) if is_accepted else rounded, point.error if point else None


def pair_thresholds(dataset: xr.Dataset, first: Array, second: Array) -> Array:
    """(recognizers, cases, ...) for pairs of images: the one from training, or that chosen without their subjects."""
    if "fold" not in dataset:
        return np.asarray(dataset["threshold"].values[..., None])
    return np.asarray(
        dataset["fold_threshold"].values[..., dataset["fold"].values[first], dataset["fold"].values[second]]
    )


def with_matrix(dataset: xr.Dataset) -> xr.Dataset:
    """Those of a run's images that have every distance."""
    if "distance" in dataset:
        return dataset
    kept = dataset["kept_distance"].variable
    return dataset.isel(image=dataset["kept_image"].values).assign(
        distance=((*AllPairs.factors, "image", "other"), kept.data)
    )


class AllPairs(ResultSet):
    """A row is (recognizer, case). It has `distance` (image, other), and a `threshold` below which it accepts.

    Each image has its `subject`, `landmarks` and `image_group`, whether it `failed`, and the reason in `failure`.
    Without training rows `threshold` is NaN. Each image then has a `fold`, and each row a `fold_threshold`
    (first_fold, second_fold).

    A large run has these in the place of `distance`. Images count along `image`; lists are padded with -1 or count 0.
    - `genuine`, between the images `genuine_first` and `genuine_second`.
    - `kept_distance`, among those in `kept_image`.
    - The impostors' bins: `impostor_low`, `_high` and `_counts`. With folds, `margin_low`, `_high` and `_counts` bin
      each distance less its pair's threshold.
    - Every impostor pair below `near_limit`: `near_first`, `_second` and `_distance`.
    - A sample of all impostor pairs: `sample_first`, `_second`, `_distance` and `_weight`.
    - By image: whether it is `usable`, its `unscored_impostors`, and the count and mean of the impostor pairs in which
      it comes first, as `first_impostors` and `first_mean`.

    stimuli.zarr has `stimulus` (case, image, y, x): each region as PCA gets it before the mean face is subtracted.
    """

    factors, tested, noun = ("recognizer", "case"), "image", "test images"
    rates = ("accuracy", *OF_COMPARISONS)
    chooses_threshold = symmetric = True

    @property
    def is_binned(self) -> bool:
        return "distance" not in self.dataset

    @cached_property
    def gallery_subject(self) -> Array:
        return self.probe_subject

    def about(self, role: Role, what: Literal["subject", "group"]) -> Array | None:
        name = "subject" if what == "subject" else "image_group"
        return self[name] if name in self.dataset else None

    def sides(self) -> tuple[Side, Side]:
        images = Side(self["image"].tolist(), self["subject"].tolist())
        return images, images

    def measure(self, row: Row) -> "RegionMeasurement":
        return RegionMeasurement(self, row)

    def distances(self, row: Row, among: Array | None = None) -> Pairs:
        """Each pair once; of a large run, those of its kept images. `among` is (images, images) bool."""
        distance = self["kept_distance" if self.is_binned else "distance"][row.index]
        first, second = np.nonzero(np.triu(np.ones(distance.shape, bool) if among is None else among, 1))
        if self.is_binned:
            return Pairs(self["kept_image"][first], self["kept_image"][second], distance[first, second])
        return Pairs(first, second, distance[first, second])

    def margins(self, row: Row) -> "AllPairs":
        """That row alone, with each distance less the threshold of its two folds, and so with a threshold of zero."""
        (recognizer, case), table, fold = row.index, self["fold_threshold"][row.index], self["fold"]
        own = self.dataset.isel(recognizer=[recognizer], case=[case]).drop_vars("fold")
        own["threshold"] = xr.zeros_like(own["threshold"])
        if self.is_binned:
            own["genuine"] = own["genuine"] - table[fold[self["genuine_first"]], fold[self["genuine_second"]]]
            folds = (fold[self[f"sample_{side}"][row.index]] for side in ("first", "second"))
            own["sample_distance"] = own["sample_distance"] - table[*folds]
            own["first_mean"] = own["first_mean"] - table.mean(1)[fold]
            own = own.assign({f"impostor_{key}": own[f"margin_{key}"] for key in Bins._fields})
        else:
            own["distance"] = own["distance"] - table[np.ix_(fold, fold)]
        return AllPairs(own, self.settings, self.seed)

    def _identities(self) -> list[Array]:
        return [self.names("image"), self["subject"]]

    def _take(self, places: Array) -> xr.Dataset:
        """The impostors' bins cannot be cut, so they still cover all images, and no threshold is cross-checked."""
        if not self.is_binned:
            return self.dataset.isel(image=places, other=places)
        renumbered = np.full(len(self) + 1, -1, np.int32)  # so that -1, no image, stays -1
        renumbered[places] = np.arange(len(places))
        own = self.dataset.drop_dims(["kept", "other"]).isel(image=places, near=slice(0))
        own["near_limit"] = xr.full_like(own["near_limit"], -np.inf)
        for name in ("genuine_first", "genuine_second", "sample_first", "sample_second"):
            own[name] = own[name].dims, renumbered[self[name]]
        return own.isel(pair=(own["genuine_first"].values >= 0) & (own["genuine_second"].values >= 0))


def _impostors_within(distance: Array, subject: Array, limit: float) -> Iterator[Compared]:
    for start in range(0, len(subject), _ROWS):
        part, own = distance[start : start + _ROWS], subject[start : start + _ROWS]
        first, second = np.nonzero(np.triu((part <= np.float64(limit)) & (own[:, None] != subject), start + 1))
        yield Compared(part[first, second], own[first], subject[second])


def _near_within(results: ResultSet, row: Row, limit: float) -> Iterator[Compared]:
    first, second, distance = (results[f"near_{key}"][row.index] for key in ("first", "second", "distance"))
    near = distance <= np.float64(limit)
    yield Compared(distance[near], results.probe_subject[first[near]], results.probe_subject[second[near]])


def _from_matrix(results: AllPairs, row: Row, thresholds: list[float]) -> tuple[Pairs, Pairs | Bins, Attempts]:
    distance, subject = results["distance"][row.index], results.probe_subject
    genuine = results.distances(row, same := subject[:, None] == subject)

    def in_parts() -> Iterator[Array]:
        for start in range(0, len(subject), _ROWS):
            yield distance[start : start + _ROWS][np.triu(~same[start : start + _ROWS], start + 1)]

    is_small = distance.size <= 2 * MOST_RESAMPLED_PAIRS
    impostors = (
        results.distances(row, ~same) if is_small else condense(genuine.distance, in_parts, FMR_TARGETS, thresholds)
    )
    return genuine, impostors, Attempts.of_all_pairs(distance, subject)


def _from_bins(results: AllPairs, row: Row) -> tuple[Pairs, Bins, Attempts]:
    genuine = Pairs(results["genuine_first"], results["genuine_second"], results["genuine"][row.index])
    subject, usable, done = results.probe_subject, results["usable"][row.index], ~np.isnan(genuine.distance)
    scored = among_all_pairs(usable, subject)
    scored[GENUINE] = sum(np.bincount(side[done], minlength=len(subject)) for side in genuine[:2])
    scored[IMPOSTOR] = np.maximum(scored[IMPOSTOR] - results["unscored_impostors"][row.index], 0)
    bins = Bins(*(results[f"impostor_{key}"][row.index] for key in Bins._fields))
    return genuine, Bins(*(own[bins.counts > 0] for own in bins)), Attempts.of_counted_pairs(subject, usable, scored)


class RegionMeasurement(Measurement):
    results: AllPairs

    def __init__(self, results: AllPairs, row: Row) -> None:
        last_accepted = number(np.nextafter(results["threshold"][row.index], -np.inf))  # it accepts below
        thresholds = [] if last_accepted is None else [last_accepted]
        compared = _from_bins(results, row) if results.is_binned else _from_matrix(results, row, thresholds)
        super().__init__(results, row, *compared, last_accepted)

    def _sample(self) -> PairSample | None:
        scored = 2 * self.attempts.scored[IMPOSTOR]
        return PairSample(self.results, self.row, scored) if self.results.is_binned and scored.any() else None

    @property
    def _impostors_known_to(self) -> float:
        limit = self.results["near_limit"][self.row.index] if self.results.is_binned else math.inf
        return math.nextafter(limit, -math.inf) if limit < math.inf else math.inf

    @property
    def _closest(self) -> Closest:
        """From the matrix wherever it is kept, even if the impostors are binned."""
        if self.results.is_binned:
            return partial(_near_within, self.results, self.row)
        return partial(_impostors_within, self.results["distance"][self.row.index], self.results.probe_subject)

    @cached_property
    def _cross_fitted(self) -> tuple[dict[str, Estimate], Point] | None:
        """Where each pair has a threshold of its own: the rates of the distances less those, at zero."""
        if "fold" not in self.results.dataset or not np.isfinite(self.results["fold_threshold"][self.row.index]).all():
            return None
        measured = self.results.margins(self.row).measure(Row((0, 0), self.row.key))
        assert measured.threshold is not None
        return measured.estimates, measured.point(measured.threshold)

    def _own_estimates(self, shared: dict[str, Estimate | None]) -> dict[str, Estimate | None]:
        """Accuracy weighs both kinds of pair by half."""
        if self._cross_fitted:
            return {rate: self._cross_fitted[0].get(rate) for rate in ("accuracy", *DEPLOYED)}
        if self.threshold is None or not self.scores.measurable or not (fnmr := shared["fnmr"]):
            return {}
        exact = np.full_like(fnmr.draws, self.scores.fmr(self.threshold))
        fmr = shared["fmr"] or Estimate(float(exact[0]), exact, 0 * exact)  # bins without a sample
        parts = np.zeros(len(self.results.numbers))
        for own in (one.by_subject for one in (fmr, fnmr) if one.by_subject is not None):
            parts[: len(own)] -= own / 2
        # The unseen subject's FNMR moves twice as far as the accuracy, which leaves room for their false matches.
        value, draws = 1 - (fmr.value + fnmr.value) / 2, 1 - (fmr.draws + fnmr.draws) / 2
        return {"accuracy": Estimate(value, draws, fnmr.unseen, by_subject=parts)}

    def summary(self) -> dict[str, Any]:
        """With cross-fitted rates, `threshold` is that of the EER of all pairs: one to deploy, which judged none."""
        verification, threshold = self.verification(), number(self.results["threshold"][self.row.index])
        point = verification["deployed"]
        if self._cross_fitted:
            point, threshold = self._cross_fitted[1], verification["eer_threshold"]
        return {
            **self.row.key,
            **self.with_intervals("accuracy"),
            **verification,
            **(point or dict.fromkeys(Point.__annotations__)),
            "threshold": threshold,
            "images": len(self.results),
            "failed": int(self.attempts.unusable.sum()),
            "genuine_pairs": verification["genuine"],
            "impostor_pairs": verification["impostors"],
        }
