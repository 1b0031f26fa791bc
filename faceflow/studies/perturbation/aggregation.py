"""Gather the match stage's blocks into the run's dataset, in the manifest's order. docs/output.md has its layout."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.arrays import Array
from faceflow.experiment.settings import COMMITTEES
from faceflow.matching.binning import Histogram
from faceflow.matching.scanning import DISTANCE_COMMITTEES, NEAREST
from faceflow.studies.perturbation.matching import Matched
from faceflow.studies.split import Split

_ROW = ("recognizer", "eyes", "committee")
_PER_PROBE = {  # what a block gives for each probe and committee: further dimensions, type and fill value
    "rank": ((), np.int32, 0),
    "mate_entry": ((), np.int32, -1),
    "extremity": ((), np.float32, np.nan),
    "winning_points": (("eye", "xy"), np.float64, np.nan),
    "candidate_entry": (("candidate",), np.int32, -1),
    "candidate_distance": (("candidate",), np.float32, np.nan),
}


def aggregate(split: Split, matched: list[Matched], marks: Array) -> xr.Dataset:
    gathering = _Gathering(split, matched)
    for row in matched:
        gathering.add(row)
    return gathering.dataset().merge(_context(split, marks, "distance" in gathering.variables))


class _Gathering:
    def __init__(self, split: Split, matched: list[Matched]) -> None:
        self._split = split
        self._labels: dict[str, list[str]] = {
            "recognizer": list(dict.fromkeys(row.recognizer for row in matched)),
            "eyes": [condition.label for condition in split.conditions],
            "committee": [name for name in COMMITTEES if any(name in row.plan.committees for row in matched)],
        }
        plan, entries = matched[0].plan, len(split.gallery)
        self._pairs = _same_subject_pairs(split)
        self._sizes = {name: len(labels) for name, labels in self._labels.items()} | {
            "probe": len(split.probes),
            "gallery": entries,
            "candidate": min(plan.rules.candidates, entries),
            "pair": len(self._pairs),
            "perturbation": max(row.plan.grid.pairs for row in matched),
            "eye": 2,
            "xy": 2,
        }
        self.variables: dict[str, tuple[tuple[str, ...], Array]] = {}
        for name, (more, dtype, fill) in _PER_PROBE.items():
            self._declare(name, (*_ROW, "probe", *more), dtype, fill)
        self._declare("ran", _ROW, bool, False)
        self._declare("genuine", (*_ROW, "pair"), np.float32, np.nan)
        self._declare("faces", (*_ROW[:2], "probe"), np.int32, 0)
        for role in ("probe", "gallery"):
            self._declare(f"{role}_failure", (*_ROW[:2], role), np.int16, 0)
        if plan.rules.keeps_matrix:
            self._declare("distance", (*_ROW, "probe", "gallery"), np.float32, np.nan)
        else:
            for name in ("scored_genuine", "scored_impostors"):
                self._declare(name, (*_ROW, "probe"), np.int32, 0)
        if plan.every_perturbation:
            self._declare("perturbation_distance", (*_ROW[:2], "probe", "perturbation", "gallery"), np.float32, np.nan)
        self._reasons = {b"": 0}
        self._histograms: dict[tuple[int, int, int], Histogram] = defaultdict(Histogram)

    def _declare(self, name: str, dimensions: tuple[str, ...], dtype: Any, fill: Any) -> None:
        self.variables[name] = dimensions, np.full([self._sizes[dimension] for dimension in dimensions], fill, dtype)

    def _codes(self, reasons: Array) -> Array:
        codes, failed = np.zeros(len(reasons), np.int16), np.flatnonzero(reasons != b"")
        codes[failed] = [self._reasons.setdefault(reason, len(self._reasons)) for reason in reasons[failed].tolist()]
        return codes

    def add(self, row: Matched) -> None:
        at = self._labels["recognizer"].index(row.recognizer), self._labels["eyes"].index(row.condition.label)
        out = {name: array[at] for name, (_, array) in self.variables.items()}
        committees = {name: self._labels["committee"].index(name) for name in row.plan.committees}
        scoring = {committees[name]: kind for kind, name in enumerate(DISTANCE_COMMITTEES) if name in committees}
        places = np.array([*committees.values()])
        order = np.append(row.gallery.order, -1)  # so that position -1, no entry, stays -1
        out["ran"][places] = True
        out["probe_failure"][:], out["gallery_failure"][:] = map(
            self._codes, (row.condition.probes.failures, row.gallery.failures)
        )
        for probes, block in zip(row.probes, self._split.run.read(row.blocks, skip=["grid"]), strict=True):
            for name in ("mate_entry", "candidate_entry"):
                block[name] = order[block[name]]
            for name in _PER_PROBE:
                within = [np.arange(size) for size in block[name].shape[2:]]
                out[name][np.ix_(places, probes, *within)] = block[name].swapaxes(0, 1)
            out["faces"][probes], out["probe_failure"][probes] = block["faces"], self._codes(block["failures"])
            probe, position = block["genuine_pairs"].T
            if "distance" in block:
                out["distance"][np.ix_(places, probes, order[:-1])] = block["distance"].swapaxes(0, 1)
            else:
                for committee, kind in scoring.items():
                    name = DISTANCE_COMMITTEES[kind]
                    self._histograms[*at, committee].merge(block[f"{name}_bin_low"], block[f"{name}_impostor_count"])
                for committee in committees.values():
                    kind = scoring.get(committee, NEAREST)  # on which those that only rank rest
                    done = probe[~np.isnan(block["genuine"][kind])]
                    out["scored_genuine"][committee, probes] = np.bincount(done, minlength=len(probes))
                    out["scored_impostors"][committee, probes] = block["scored_impostors"][:, kind]
            if "every" in block:
                out["perturbation_distance"][np.ix_(probes, np.arange(row.plan.grid.pairs), order[:-1])] = block[
                    "every"
                ]
            pairs = np.searchsorted(self._pairs, probes[probe] * self._sizes["gallery"] + order[position])
            for committee, kind in scoring.items():
                out["genuine"][committee, pairs] = block["genuine"][kind]

    def dataset(self) -> xr.Dataset:
        coords: dict[str, Any] = {name: _text(labels) for name, labels in self._labels.items()}
        probe, entry = np.divmod(self._pairs, self._sizes["gallery"])
        self.variables |= {
            "genuine_probe": (("pair",), probe.astype("i4")),
            "genuine_entry": (("pair",), entry.astype("i4")),
        }
        if "distance" not in self.variables:
            coords |= self._bins()
        return xr.Dataset(self.variables, coords, {"failures": [r.decode(errors="replace") for r in self._reasons]})

    def _bins(self) -> dict[str, tuple[str, Array]]:
        """Lay every row's bins along one dimension, and give its coordinates."""
        rows = {at: histogram.bins() for at, histogram in self._histograms.items()}
        ends = {at: np.stack([low, high], 1).view(np.complex64)[:, 0] for at, (low, high, _) in rows.items()}
        used = np.unique(np.concatenate([np.zeros(0, np.complex64), *ends.values()]))  # by low end, then high end
        self._sizes["bin"] = len(used)
        self._declare("impostor_count", (*_ROW, "bin"), np.int64, 0)
        for at, (_, _, counts) in rows.items():
            self.variables["impostor_count"][1][at][np.searchsorted(used, ends[at])] = counts
        return {"bin_low": ("bin", used.real.copy()), "bin_high": ("bin", used.imag.copy())}


def _text(values: Any) -> Array:
    return np.asarray(values, object)


def _same_subject_pairs(split: Split) -> Array:
    """Sorted codes: probe * entries + entry."""
    probes, entries = (
        pd.DataFrame({"subject": split.images.subjects[rows], name: np.arange(len(rows))})
        for name, rows in (("probe", split.probes), ("entry", split.gallery))
    )
    pairs = probes.merge(entries, on="subject")
    return np.sort(pairs["probe"].to_numpy() * len(split.gallery) + pairs["entry"].to_numpy())


def _context(split: Split, marks: Array, with_gallery_groups: bool) -> xr.Dataset:
    """What is known of the images before any matching."""
    manifest, conditions = split.images.manifest, split.conditions
    probes, gallery = manifest.table.iloc[split.probes], manifest.table.iloc[split.gallery]
    mates = gallery[gallery["subject"].isin(probes["subject"])]
    enrolled = mates.groupby("subject")["date"].min().reindex(probes["subject"]).to_numpy()
    points = ("eye", "xy")
    variables = {
        "mated": ("probe", probes["subject"].isin(mates["subject"]).to_numpy()),
        "lapse_days": ("probe", np.abs(probes["date"].to_numpy() - enrolled) / np.timedelta64(1, "D")),
        "marked_points": (("probe", *points), marks[split.probes, :2]),
        "probe_points": (("eyes", "probe", *points), np.array([c.probes.points[:, :2] for c in conditions])),
        "gallery_points": (("eyes", "gallery", *points), np.array([c.gallery.points[:, :2] for c in conditions], "f4")),
        "faces_seen": (("eyes", "probe"), np.array([c.probes.faces for c in conditions])),
        "guessed_eyes": (("eyes", "probe"), np.array([c.probes.guessed for c in conditions])),
        "probe_group": (("group", "probe"), _text(manifest.groups.iloc[split.probes]).T),
    }
    if with_gallery_groups:
        variables["gallery_group"] = (("group", "gallery"), _text(manifest.groups.iloc[split.gallery]).T)
    coords = {
        "probe": _text(probes["image"]),
        "gallery": _text(gallery["image"]),
        "group": _text(manifest.groups.columns),
        "probe_subject": ("probe", _text(probes["subject"])),
        "gallery_subject": ("gallery", _text(gallery["subject"])),
        "probe_eyes": ("eyes", _text([c.probe_source for c in conditions])),
        "gallery_eyes": ("eyes", _text([c.gallery_source for c in conditions])),
    }
    return xr.Dataset(variables, coords)
