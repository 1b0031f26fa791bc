"""The probes or pairs of one result row, to be filtered, sorted and paged."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from faceflow.arrays import Array
from faceflow.errors import InputError
from faceflow.report.tables import Table
from faceflow.results.groupings import Sorting
from faceflow.results.result_set import Role, Row
from faceflow.results.score_scale import ScoreScale, spelled
from faceflow.viewer.plates import Wanted
from faceflow.viewer.stored import NotThereError, StoredRun

GROUP = "group."  # before a column's name, in a query
_MOST_VALUES = 200  # of a column, for each to be a choice

Query = Mapping[str, str]


class Facet(NamedTuple):
    """An outcome, with whether each test had it; or an order, with each test's key."""

    label: str
    values: Array


class Listing(ABC):
    """A *test* is a probe or a pair, and goes by its place in the results."""

    noun: ClassVar[str]
    roles: ClassVar[tuple[Role, ...]]  # of the images by whose names a test is found
    rank: Array | None = None

    def __init__(self, run: StoredRun, row: Row) -> None:
        self.run, self.row, self.size = run, row, run.arrays.sizes[self.noun]
        self.scale = ScoreScale.of(run.summary, row.key["recognizer"])

    @property
    @abstractmethod
    def outcomes(self) -> dict[str, Facet]: ...

    @property
    @abstractmethod
    def orders(self) -> dict[str, Facet]:
        """The first is the usual one."""

    @property
    @abstractmethod
    def tally(self) -> str:
        """The row's outcome in a sentence or two."""

    @abstractmethod
    def name(self, at: int) -> str: ...

    @abstractmethod
    def verdict(self, at: int) -> str: ...

    @abstractmethod
    def faces(self, at: int) -> tuple[list[Wanted], list[Wanted]]:
        """Those that stand side by side, and any further ones."""

    @abstractmethod
    def table(self, places: Array, address: Callable[[int], str]) -> Table: ...

    @abstractmethod
    def elsewhere(self, at: int, address: Callable[[Row], str]) -> Table:
        """The test's outcome in every row."""

    def of_tests(self, role: Role, of_images: Array) -> Array:
        return of_images

    def score(self, distance: float) -> float | None:
        return None if np.isnan(distance) else self.scale.own(float(distance))

    def score_text(self, distance: float) -> str:
        return "" if (score := self.score(distance)) is None else f"{self.scale.name.capitalize()} {spelled(score)}"

    def failures(self, codes: Array) -> dict[str, Facet]:
        """The outcomes of those that failed, from each test's place among the reasons."""
        reasons = self.run.arrays.attrs["failures"]
        found = {f"failed-{at}": Facet(f"Failed: {reasons[at]}", codes == at) for at in np.unique(codes[codes > 0])}
        return {"failed": Facet("Failed, for any reason", codes > 0), **found}

    @cached_property
    def by_name(self) -> Facet:
        return Facet("Name", self.of_tests("probe", pd.factorize(self.run.names("probe"), sort=True)[0]))

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The probes' text in each of the manifest's group columns, and the days between each and its mate."""
        run, columns = self.run, {}
        if "probe_group" in run.arrays:
            columns = dict(zip(run.read("group").tolist(), run.read("probe_group"), strict=True))
        if "lapse_days" in run.arrays and np.isfinite(days := run.read("lapse_days")).any():
            columns["time lapse in days"] = np.where(np.isfinite(days), np.char.mod("%g", days), "").astype(object)
        return columns

    @cached_property
    def _sortings(self) -> dict[str, Sorting]:
        subjects = pd.factorize(self.run.subjects("probe"))[0]
        return {column: Sorting.of(column, self.columns, subjects) for column in self.columns}

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """By column: the report's groups, such as ranges of age, and each value unless they are very many."""
        groups = {}
        for column, values in self.columns.items():
            distinct = sorted(filter(None, set(values.tolist())))
            groups[column] = [
                *dict.fromkeys(self._sortings[column].labels + distinct * (len(distinct) <= _MOST_VALUES))
            ]
        return groups

    def _in_group(self, column: str, group: str) -> Array:
        if column not in self.columns:
            raise InputError(f"The run has no group column {column!r}.")
        values, sorting = self.columns[column], self._sortings[column]
        if group not in sorting.labels:
            return np.asarray(values == group)
        return np.asarray(sorting.place(values) % len(sorting.labels) == sorting.labels.index(group))

    @cached_property
    def _texts(self) -> "dict[Role, pd.Series[str]]":
        names = {role: self.run.names(role) + "\n" + self.run.subjects(role) for role in self.roles}
        return {role: pd.Series(own, dtype="string[pyarrow]") for role, own in names.items()}

    def select(self, query: Query) -> Array:
        """The places of the tests that the query asks for, in its order."""
        kept = np.ones(self.size, bool)
        if text := query.get("q", "").strip():
            found = {role: own.str.contains(text, case=False, regex=False) for role, own in self._texts.items()}
            kept &= np.any([self.of_tests(role, own.to_numpy(bool)) for role, own in found.items()], axis=0)
        if outcome := query.get("outcome"):  # another row may not have this one's reason for failure
            kept &= self.outcomes[outcome].values if outcome in self.outcomes else False
        least, most = whole_number(query, "least"), whole_number(query, "most")
        if self.rank is not None and (least or most):
            kept &= (self.rank >= (least or 1)) & (self.rank <= (most or np.inf))
        for key, group in query.items():
            if key.startswith(GROUP) and group:
                kept &= self.of_tests("probe", self._in_group(key.removeprefix(GROUP), group))
        order, places = self.orders.get(query.get("order", "")) or next(iter(self.orders.values())), kept.nonzero()[0]
        return places[np.argsort(order.values[places], kind="stable")]

    def filters(self, query: Query) -> list[str]:
        """In words, since a printed page has no form."""
        words = {"q": "name or subject contains", "least": "rank from", "most": "rank to"}
        words |= {GROUP + column: f"{column} is" for column in self.columns}
        outcome = [own.label for key, own in self.outcomes.items() if key == query.get("outcome")]
        return outcome + [f"{text} {query[key]}" for key, text in words.items() if query.get(key)]

    def place_of(self, query: Query) -> int:
        """Of the one test that the query names: by its number from 1, or by its probe's name."""
        if (number := whole_number(query, "number")) and number <= self.size:
            return number - 1
        if len(found := self.of_tests("probe", self.run.names("probe") == query.get("name")).nonzero()[0]):
            return int(found[0])
        raise NotThereError(f"The run has no such {self.noun}.")


def whole_number(query: Query, key: str) -> int | None:
    if not (text := query.get(key, "").strip()):
        return None
    if not text.isdecimal() or len(text) > 15 or not int(text):
        raise InputError(f"{key} must be a whole number from 1, and not {text!r}.")
    return int(text)
