"""A published run, as users and commands open it."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from faceflow import locations
from faceflow.engine import publishing
from faceflow.engine.fingerprints import digest
from faceflow.engine.store import Store
from faceflow.errors import InputError
from faceflow.experiment.axes import CLEAN
from faceflow.experiment.statistics import Statistics
from faceflow.redaction import without_secrets
from faceflow.report.notebook import results_html
from faceflow.report.robustness import card
from faceflow.report.robustness.sweep import Sweep
from faceflow.report.rows import ResultRows
from faceflow.results.kinds import layout_of
from faceflow.results.rates import CAPTURE_FACTORS, FACTORS, rows_of
from faceflow.results.result_set import ResultSet
from faceflow.results.searches import probe_table
from faceflow.results.zarr_files import decode_dataset

_HEADLINE_COLUMNS = ("recognizer", "eyes", "committee", "case", "probes", "failed", "rank1", "accuracy", "eer")
_OF_LOSSES = (*FACTORS, *CAPTURE_FACTORS, "change")


@dataclass(frozen=True, repr=False)
class Results:
    """`summary` is summary.json; `table`, `probes` and `arrays` are the same results for pandas and xarray."""

    store_url: str
    summary: dict[str, Any]
    _datasets: dict[str, xr.Dataset] = field(default_factory=dict)

    @property
    def run(self) -> str:
        return str(self.summary["run"])

    @property
    def url(self) -> str:
        return f"{self.store_url}/runs/{self.run}"

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each result row of the summary."""
        return pd.DataFrame(rows_of(self.summary))

    def headlines(self) -> pd.DataFrame:
        """The main columns of `table`, with each region in words."""
        shown = self.table[[name for name in _HEADLINE_COLUMNS if name in self.table]]
        if "case" not in shown:
            return shown
        regions = {case: one["label"] for case, one in ResultRows(self.summary).regions.items()}
        shown.insert(list(shown).index("case") + 1, "region", shown["case"].map(regions))
        return shown

    def measured(self) -> ResultSet:
        """The arrays as comparisons, gates and exports take them, with the run's `[statistics]` settings."""
        settings = Statistics(**self.summary.get("settings", {}).get("statistics", {}))
        return layout_of(self.summary["study"], "pair_distance" in self.arrays)(self.arrays, settings)

    @cached_property
    def probes(self) -> pd.DataFrame:
        """Each probe's rank, best match and winning eye pair, for each result row."""
        if "candidate_entry" not in self.arrays:
            raise InputError(f"{self.url} is a {self.summary['study']} study, which ranks no probes.")
        return probe_table(self.arrays)

    @property
    def arrays(self) -> xr.Dataset:
        return self.dataset("results")

    def dataset(self, name: str) -> xr.Dataset:
        """NAME.zarr, in memory and checked against the run's checksums."""
        if name not in self._datasets:
            self._datasets[name] = decode_dataset(self._files(f"{name}.zarr/"))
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
        if "robustness" in self.summary:
            return f"Results of {without_secrets(self.url)}\n{card.as_text(Sweep(self.summary))}"
        shown = self.table.iloc[:, :8] if (headlines := self.headlines()).empty else headlines
        return f"Results of {without_secrets(self.url)}\n{shown.to_string(index=False)}"

    def _repr_html_(self) -> str:
        return results_html(self.summary)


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


def history(url: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The summaries of a store's runs, oldest first, with no more than a trend needs."""
    return [*map(in_brief, publishing.summaries(Store(url)))][::-1]


def in_brief(summary: dict[str, Any]) -> dict[str, Any]:
    """A robustness run's has hundreds of rows, each with its groups."""
    if "robustness" not in summary:
        return summary
    rows = [row if row["condition"] == CLEAN else {key: row[key] for key in _OF_LOSSES} for row in summary["results"]]
    return summary | {"results": rows, "breakdowns": [], "differences": []}
