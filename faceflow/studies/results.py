"""A published run, and its datasets as zarr files."""

import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from faceflow import locations
from faceflow.engine import publishing
from faceflow.engine.fingerprints import digest
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.redaction import without_secrets

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

HEADLINE_COLUMNS = ("recognizer", "eyes", "committee", "case", "probes", "failed", "rank1", "accuracy", "eer")


@dataclass(frozen=True, repr=False)
class Results:
    """`summary` is summary.json; `table`, `probes` and `arrays` are the same results for pandas and xarray."""

    store_url: str
    summary: dict[str, Any]
    _datasets: "dict[str, xr.Dataset]" = field(default_factory=dict)

    @property
    def run(self) -> str:
        return str(self.summary["run"])

    @property
    def url(self) -> str:
        return f"{self.store_url}/runs/{self.run}"

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each result row of the summary."""
        import pandas as pd

        keys = ("results", "components", str(self.summary.get("study")))
        return pd.DataFrame(
            next((rows for key in keys if isinstance(rows := self.summary.get(key), list) and rows), [])
        )

    @cached_property
    def probes(self) -> "pd.DataFrame":
        """Each probe's rank, best match and winning eye pair, for each result row."""
        from faceflow.studies.perturbation.probe_table import probe_table

        if "candidate_entry" not in self.arrays:
            raise InputError(f"{self.url} is a {self.summary['study']} study, which ranks no probes.")
        return probe_table(self.arrays)

    @property
    def arrays(self) -> "xr.Dataset":
        return self.dataset("results")

    def dataset(self, name: str) -> "xr.Dataset":
        """NAME.zarr, in memory and checked against the run's checksums."""
        if name not in self._datasets:
            self._datasets[name] = _decoded(self._files(f"{name}.zarr/"))
        return self._datasets[name]

    def _files(self, prefix: str) -> dict[str, bytes]:
        store, folder = Store(self.store_url), f"runs/{self.run}/"
        damaged = InputError(f"{self.url}/{prefix} is damaged. Run the experiment again, which reuses what is sound.")
        try:
            (provenance,) = store.get([folder + publishing.PROVENANCE]).values()
            checksums = {name: sum for name, sum in json.loads(provenance)["files"].items() if name.startswith(prefix)}
        except (ValueError, KeyError) as error:
            raise damaged from error
        if not checksums:
            raise InputError(f"{self.url} is a {self.summary['study']} study, and has no {prefix[:-1]}.")
        found = store.get([folder + name for name in checksums])
        if any(digest(found.get(folder + name, b"")) != checksum for name, checksum in checksums.items()):
            raise damaged
        return {name.removeprefix(folder + prefix): content for name, content in found.items()}

    def __repr__(self) -> str:
        shown = [name for name in HEADLINE_COLUMNS if name in self.table] or list(self.table.columns[:8])
        return f"Results of {without_secrets(self.url)}\n{self.table[shown].to_string(index=False)}"

    def _repr_html_(self) -> str:
        from pkgutil import resolve_name  # by name, since the report layer stands above this one

        return str(resolve_name("faceflow.report.notebook:results_html")(self.summary))


def open_results(url: str | os.PathLike[str]) -> Results:
    """A store's latest run, or the run at URL/runs/ID."""
    store = Store(url)
    name = publishing.SUMMARY if locations.parent(store.url).replace("\\", "/").endswith("/runs") else "latest.json"
    found = store.get([name]) or store.get(["latest.json"])
    if not found:
        raise InputError(f"{store.url} holds no finished run. Give the --out of a run, or its runs/ID folder.")
    ((name, content),) = found.items()
    root = store if name == "latest.json" else Store(locations.parent(locations.parent(store.url)))
    root.check_format()
    try:
        return Results(root.url, json.loads(content))
    except ValueError as error:
        raise InputError(f"{store.url}/{name} is damaged. Run the experiment again, or name another run.") from error


def history(url: str | os.PathLike[str], most: int | None = None) -> list[dict[str, Any]]:
    """The summaries of a store's runs (the newest `most`), oldest first."""
    return publishing.summaries(Store(url), most)


def dataset_files(name: str, dataset: "xr.Dataset") -> dict[str, bytes]:
    """The files of NAME.zarr, which `xarray.open_zarr` opens."""
    from zarr.codecs import Crc32cCodec, ZstdCodec
    from zarr.storage import MemoryStore

    memory = MemoryStore(buffers := {})  # type: ignore[var-annotated]
    encoding = {}
    for key, variable in dataset.variables.items():
        chunks = _chunks(variable.shape, max(variable.dtype.itemsize, 32 * (variable.dtype.kind in "OUT")))
        encoding[key] = {"compressors": [ZstdCodec(level=1), Crc32cCodec()]} | ({"chunks": chunks} if chunks else {})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # optional for readers, and it spares them a warning
        _with_text(dataset).to_zarr(memory, mode="w", zarr_format=3, encoding=encoding, write_empty_chunks=True)
    return {f"{name}.zarr/{key}": buffer.to_bytes() for key, buffer in buffers.items()}


def _with_text(dataset: "xr.Dataset") -> "xr.Dataset":
    """Strings of variable length, the one kind that zarr 3 specifies. An empty array would pass for floats."""
    import numpy as np
    import xarray as xr

    texts = {name: variable for name, variable in dataset.variables.items() if variable.dtype.kind in "OU"}
    kind = np.dtypes.StringDType()
    changed = {name: (variable.dims, variable.values.astype(kind), variable.attrs) for name, variable in texts.items()}
    plain = dataset.drop_vars(list(texts))
    coords = {name: changed.pop(name) for name in texts if name in dataset.coords}
    return plain.assign_coords(xr.Coordinates(coords, indexes={})).assign(changed)


def _chunks(shape: tuple[int, ...], item_bytes: int) -> tuple[int, ...]:
    """Whole trailing axes, up to 16 MB."""
    room, chunks = 2**24 // item_bytes, []
    for size in reversed(shape):
        chunks.append(max(min(size, room), 1))
        room //= chunks[-1]
    return tuple(reversed(chunks))


def _decoded(files: Mapping[str, bytes]) -> "xr.Dataset":
    import xarray as xr
    from zarr.core.buffer import default_buffer_prototype
    from zarr.storage import MemoryStore

    wrap = default_buffer_prototype().buffer.from_bytes
    memory = MemoryStore({name: wrap(content) for name, content in files.items()}, read_only=True)
    dataset: xr.Dataset = xr.open_zarr(memory, chunks=None, zarr_format=3, decode_timedelta=False).load()
    texts = {
        name: variable.astype(object) for name, variable in dataset.variables.items() if variable.dtype.kind == "T"
    }
    return dataset.assign_coords({name: texts.pop(name) for name in dataset.coords if name in texts}).assign(texts)
