"""A run's results.zarr as statistics, comparisons, gates and exports read it.

Each layout is a subclass, which describes its variables: `searches.Searches`, `forced_errors.ForcedSearches`,
`listed_pairs.ListedPairs` and `all_pairs.AllPairs`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Protocol, Self, cast

import numpy as np
import xarray as xr

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs, Side
from faceflow.errors import InputError
from faceflow.experiment.axes import CLEAN
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.bootstrap import MOST_UNITS, Bootstrap, Estimate
from faceflow.metrics.failures import Attempts
from faceflow.redaction import public_names
from faceflow.results.attempts import unlisted
from faceflow.results.common_tests import Coded, common_places
from faceflow.results.rates import CAPTURE_FACTORS, FACTORS, RANKING_COMMITTEES, Key, label, number
from faceflow.results.schema import RowKey

Role = Literal["probe", "gallery"]


@dataclass(frozen=True)
class Row:
    """A result row: one value of each factor."""

    index: tuple[int, ...]
    key: Key = field(compare=False)

    @property
    def label(self) -> str:
        return label(self.key)

    @property
    def search_key(self) -> RowKey:
        return cast("RowKey", self.key)

    @property
    def has_distances(self) -> bool:
        return self.key.get("committee") not in RANKING_COMMITTEES


def rows_in(dataset: xr.Dataset, factors: Sequence[str] = FACTORS) -> list[Row]:
    """Under poor captures, `eyes` has a place for each source, condition and located picture."""
    ran = dataset["ran"].values if "ran" in dataset else np.ones([dataset.sizes[name] for name in factors])
    names = {name: (at, dataset[name].values) for at, name in enumerate(factors)}
    if "condition" in dataset:
        names |= {name: (1, dataset[name].values) for name in CAPTURE_FACTORS}
        names["eyes"] = 1, dataset["eye_source"].values
    return [
        Row(tuple(index), {name: str(own[index[at]]) for name, (at, own) in names.items()})
        for index in np.argwhere(ran).tolist()
    ]


class Outcome(NamedTuple):
    """What pairing needs of a measurement, without its distances."""

    rates: dict[str, float]
    estimates: dict[str, Estimate]
    bootstrap: Bootstrap
    attempts: Attempts
    rank: Array | None


class Measurable(Protocol):
    def outcome(self) -> Outcome: ...


class ResultSet(ABC):
    """A *test* is what two runs can have in common: a probe, a listed pair or a test image."""

    factors: ClassVar[tuple[str, ...]] = FACTORS
    tested: ClassVar[str]  # the dimension of the tests
    noun: ClassVar[str]
    rates: ClassVar[tuple[str, ...]]  # that its rows can have
    chooses_threshold: ClassVar[bool] = False  # or else takes the deployed one from the settings
    symmetric: ClassVar[bool] = False  # whether a comparison belongs to both of its images alike

    def __init__(self, dataset: xr.Dataset, settings: Statistics, seed: int = 0) -> None:
        self.dataset, self.settings, self.seed = dataset, settings, seed

    def __getitem__(self, name: str) -> Array:
        return self.dataset.variables[name].values

    def __len__(self) -> int:
        return self.dataset.sizes[self.tested]

    @abstractmethod
    def measure(self, row: Row) -> Measurable: ...

    @abstractmethod
    def distances(self, row: Row) -> Pairs:
        """All that were kept, between the images of `sides`."""

    @abstractmethod
    def _identities(self) -> Sequence[Array | Coded]:
        """The columns (tests,) that make a test the same one in another run."""

    def _take(self, places: Array) -> xr.Dataset:
        return self.dataset.isel({self.tested: places})

    def about(self, role: Role, what: Literal["subject", "group"]) -> Array | None:
        """For each test, or for each entry that tests are compared with: its subject, or (column, n) its groups."""
        return self[f"{role}_{what}"] if f"{role}_{what}" in self.dataset else None

    def sides(self) -> tuple[Side, Side]:
        probes, gallery = (Side(self[role].tolist(), self[f"{role}_subject"].tolist()) for role in ("probe", "gallery"))
        return probes, gallery

    @property
    def gallery_size(self) -> int:
        """Of a long manifest's entries, the dataset lists only some."""
        return self.dataset.sizes["gallery"] + unlisted(self.dataset)[0]

    @property
    def is_binned(self) -> bool:
        """Whether only each probe's best candidates were kept, beside the impostors' bins."""
        return False

    @property
    def has_sample(self) -> bool:
        """Of its binned impostors. The large runs of earlier releases have none."""
        return "sample_entry" in self.dataset

    @cached_property
    def rows(self) -> list[Row]:
        return rows_in(self.dataset, self.factors)

    def threshold_of(self, row: Row) -> float | None:
        """The deployed one or, under poor captures, that of the clean pictures."""
        if "clean_threshold" in self.dataset:
            return number(self["clean_threshold"][row.index])
        return self.settings.threshold_of(row.key["recognizer"])

    def clean(self) -> Self:
        """Without the rows of poor captures."""
        if "condition" not in self.dataset:
            return self
        clean = self.dataset.isel(eyes=self["condition"] == CLEAN).drop_vars(["clean_threshold", *CAPTURE_FACTORS])
        return type(self)(clean, self.settings, self.seed)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Of the subjects that are resampled. The tests' come first, so two runs on the same tests resample alike."""
        tested, others = (set(self._subject_names(role)) for role in ("probe", "gallery"))
        return {name: place for place, name in enumerate([*sorted(tested), *sorted(others - tested)])}

    @cached_property
    def probe_subject(self) -> Array:
        return self._subject_numbers("probe")

    @cached_property
    def gallery_subject(self) -> Array:
        return self._subject_numbers("gallery")

    def _subject_numbers(self, role: Role) -> Array:
        return np.array([self.numbers[name] for name in self._subject_names(role)], np.int32)

    def _subject_names(self, role: Role) -> list[str]:
        names = None if role == "gallery" and self.is_binned else self.about(role, "subject")
        return [] if names is None else list(names.tolist())

    @cached_property
    def bootstrap(self) -> Bootstrap:
        settings, subjects = self.settings, MOST_UNITS if self.has_sample else len(self.numbers)
        return Bootstrap(subjects, resamples=settings.resamples, confidence=settings.confidence, seed=self.seed)

    def common(self, other: "ResultSet") -> tuple["ResultSet", "ResultSet"]:
        """Both cut to the tests that they share, with the other's settings, so that their estimates are paired."""
        if self.tested != other.tested:
            raise InputError("The two runs are of different studies, so they have no result row in common.")
        mine, theirs = common_places(self._identities(), other._identities()) or (None, None)
        if not len(other if theirs is None else theirs):
            raise InputError(f"The runs have no {self.noun} in common, with the same names and subjects.")
        return self._cut(mine, other), other._cut(theirs, other)

    def names(self, variable: str) -> Array:
        """Images' names, less the secrets that an early store kept in their URLs."""
        return np.array(public_names(self[variable]), object)

    def _cut(self, places: Array | None, like: "ResultSet") -> Self:
        whole = places is None or np.array_equal(places, np.arange(len(self), dtype=np.int32))
        dataset = self.dataset if places is None or whole else self._take(places)
        return type(self)(dataset, like.settings, like.seed)
