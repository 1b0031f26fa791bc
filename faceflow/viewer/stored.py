"""A published run, read piece by piece and checked against its checksums."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import xarray as xr

from faceflow.arrays import Array
from faceflow.engine.fingerprints import digest
from faceflow.engine.publishing import PROVENANCE, SUMMARY
from faceflow.engine.store import Store, parse
from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.redaction import public_names
from faceflow.report.build import page_of
from faceflow.report.parts import Page
from faceflow.results.forced_errors import ForcedSearches
from faceflow.results.rates import FACTORS
from faceflow.results.result_set import Role, Row, rows_in
from faceflow.results.zarr_files import lazy_dataset

_OPEN_RUNS = 3
_PLAIN_NAME = re.compile(r"[^/\\\0.][^/\\\0]*")


class NotThereError(LookupError):
    """An address that names nothing. The message is shown."""


class RunFiles(Mapping[str, bytes]):
    """Those below a folder of the store, by their names within it. Each is fetched when it is asked for."""

    def __init__(self, store: Store, folder: str, checksums: Mapping[str, str]) -> None:
        self._store, self._folder, self._checksums = store, folder, checksums

    def __getitem__(self, name: str) -> bytes:
        checksum, path = self._checksums[name], f"{self._folder}/{name}"
        if not is_inside(name) or digest(content := self._store.get([path]).get(path, b"")) != checksum:
            raise InputError(f"{path} is missing or damaged. Run the experiment again, which reuses what is sound.")
        return content

    def __contains__(self, name: object) -> bool:
        return name in self._checksums

    def __iter__(self) -> Iterator[str]:
        return iter(self._checksums)

    def __len__(self) -> int:
        return len(self._checksums)

    def below(self, folder: str) -> "RunFiles":
        own = {name.removeprefix(f"{folder}/"): self._checksums[name] for name in self if name.startswith(f"{folder}/")}
        return RunFiles(self._store, f"{self._folder}/{folder}", own)


def is_inside(path: str) -> bool:
    """Whether a relative path stays below its folder."""
    return all(map(_PLAIN_NAME.fullmatch, path.split("/")))


class StoredRun:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name, folder = store, name, f"runs/{name}"
        provenance = parse(b"".join(store.get([f"{folder}/{PROVENANCE}"]).values()))
        if SUMMARY not in provenance.get("files", ()):
            raise InputError(f"{folder}/{PROVENANCE} is missing or damaged. Run the experiment again.")
        self.files, self.blocks = RunFiles(store, folder, provenance["files"]), provenance["blocks"]
        self.summary: dict[str, Any] = parse(self.files[SUMMARY])

    @cached_property
    def page(self) -> Page:
        return page_of(self.summary)

    @cached_property
    def arrays(self) -> xr.Dataset:
        """results.zarr, of which numbers are read only as far as they are indexed."""
        dataset = lazy_dataset(self.files.below("results.zarr"))
        return (
            ForcedSearches(dataset, Statistics()).dataset
            if "curve_rank" in dataset and "rank" not in dataset
            else dataset
        )

    @cached_property
    def rows(self) -> list[Row]:
        return rows_in(self.arrays)

    def read(self, variable: str, row: Row | None = None, **at: int | slice) -> Array:
        """A variable's values in that row and at those places, along the dimensions that it has."""
        places = dict(zip(FACTORS, row.index, strict=True)) if row else {}
        return self.arrays.variables[variable].isel({**places, **at}, missing_dims="ignore").values

    def names(self, role: Role) -> Array:
        return self._names[role]

    @cached_property
    def _names(self) -> dict[str, Array]:
        """Less the secrets that an early store kept in them."""
        return {role: public_names(self.read(role).astype(object)) for role in ("probe", "gallery")}

    def subjects(self, role: Role) -> Array:
        return self.read(f"{role}_subject")

    def failure(self, role: Role, row: Row, index: int) -> str:
        """Why an image could not be used in that row, or nothing."""
        return str(self.arrays.attrs["failures"][int(self.read(f"{role}_failure", row, **{role: index}))])


class Shelf:
    """A store's runs, of which the last few stay open."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._open = lru_cache(_OPEN_RUNS)(lambda name: StoredRun(store, name))

    def run(self, name: str) -> StoredRun:
        """One that has been pruned or erased is gone at once."""
        if not _PLAIN_NAME.fullmatch(name) or SUMMARY not in self.store.names(f"runs/{name}"):
            raise NotThereError(f"The store has no finished run {name}.")
        return self._open(name)
