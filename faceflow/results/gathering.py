"""Gather a search's blocks into the run's dataset, in the manifest's order. docs/output.md has its layout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.arrays import Array, Arrays
from faceflow.experiment.settings import Committee
from faceflow.matching.binning import Histogram
from faceflow.matching.sampling import sample_size
from faceflow.matching.scanning import NEAREST
from faceflow.pipeline.bench import Bench
from faceflow.pipeline.reducers.committees import Verdicts
from faceflow.pipeline.reducers.listed import Listed
from faceflow.pipeline.searching import Found, ListedRequest
from faceflow.results.rates import FACTORS

_LANE = FACTORS[:2]
_PER_PROBE = {  # what a block gives for each probe and committee: further dimensions, type and fill value
    "rank": ((), np.int32, 0),
    "mate_entry": ((), np.int32, -1),
    "extremity": ((), np.float32, np.nan),
    "winning_points": (("eye", "xy"), np.float64, np.nan),
    "candidate_entry": (("candidate",), np.int32, -1),
    "candidate_distance": (("candidate",), np.float32, np.nan),
}
_SAMPLED = {  # likewise, where no matrix is kept
    "sample_entry": (("sample",), np.int32, -1),
    "sample_distance": (("sample",), np.float32, np.nan),
    "sample_weight": (("sample",), np.float32, 0),
    "impostor_mean": ((), np.float32, np.nan),
}


class _Gathering:
    """The variables that every search of a bench has, and room for more."""

    def __init__(self, bench: Bench, committees: Mapping[str, Sequence[str]], **sizes: int) -> None:
        self._bench, roles, conditions = bench, bench.inputs.roles, bench.inputs.conditions
        self.committees: list[str] = [
            name for name in get_args(Committee) if any(name in own for own in committees.values())
        ]
        self._labels: dict[str, list[str]] = dict(
            zip(FACTORS, ([*committees], [one.label for one in conditions], self.committees), strict=True)
        )
        self.sizes = {name: len(labels) for name, labels in self._labels.items()} | sizes
        self.sizes |= {"probe": len(roles.probes), "gallery": len(roles.gallery), "eye": 2, "xy": 2}
        self._variables: dict[str, tuple[tuple[str, ...], Array]] = {}
        self._reasons = {b"": 0}
        self.declare("ran", FACTORS, bool, False)
        for role in ("probe", "gallery"):
            self.declare(f"{role}_failure", (*_LANE, role), np.int16, 0)
        if any(lane.familiar for lane in bench.lanes):
            self.declare("probe_margin", (*_LANE, "probe"), np.float32, 0)
            self.declare("gallery_margin", _LANE, np.float32, 0)
        for at, lane in enumerate(bench.lanes):
            out = self.of_lane(at)
            if lane.familiar:
                out["probe_margin"][:] = lane.familiar.margins(lane.probes)
                out["gallery_margin"][...] = lane.familiar.margins(lane.gallery.faces).sum() / bench.inputs.gallery_size
            out["ran"][:] = [name in committees[lane.recognizer] for name in self.committees]
            out["probe_failure"][:] = self.codes(lane.probes.failures)
            out["gallery_failure"][:] = self.codes(lane.gallery.faces.failures)

    def declare(self, name: str, dimensions: tuple[str, ...], dtype: Any, fill: Any) -> None:
        self._variables[name] = dimensions, np.full([self.sizes[dimension] for dimension in dimensions], fill, dtype)

    def of_lane(self, at: int) -> Arrays:
        """Views of every variable, to write into."""
        return {name: array[*divmod(at, self.sizes["eyes"]), ...] for name, (_, array) in self._variables.items()}

    def codes(self, reasons: Array) -> Array:
        codes, failed = np.zeros(len(reasons), np.int16), np.flatnonzero(reasons != b"")
        codes[failed] = [self._reasons.setdefault(reason, len(self._reasons)) for reason in reasons[failed].tolist()]
        return codes

    def dataset(self) -> xr.Dataset:
        inputs, lane = self._bench.inputs, self._bench.lanes[0]
        groups, variables = inputs.manifest.groups, dict(self._variables)
        coords: dict[str, Any] = {name: _text(labels) for name, labels in self._labels.items()}
        coords["group"] = _text(groups.columns)
        coords["probe_eyes"] = "eyes", _text([one.probe_source for one in inputs.conditions])
        coords["gallery_eyes"] = "eyes", _text([one.gallery_source for one in inputs.conditions])
        for role, faces in (("probe", lane.probes), ("gallery", lane.gallery.faces)):
            coords |= {role: faces.names, f"{role}_subject": (role, faces.subjects)}
            variables[f"{role}_group"] = ("group", role), _text(groups.iloc[faces.rows]).T
        return xr.Dataset(variables, coords, {"failures": [one.decode(errors="replace") for one in self._reasons]})


def gather(bench: Bench, found: Sequence[Found]) -> xr.Dataset:
    """Of a search with committees, for each lane."""
    reducers = [one.request.reducer for one in found if isinstance(one.request.reducer, Verdicts)]
    rules, entries, pairs = reducers[0].rules, len(bench.inputs.roles.gallery), _same_subject_pairs(bench)
    gathering = _Gathering(
        bench,
        {lane.recognizer: reducer.names for lane, reducer in zip(bench.lanes, reducers, strict=True)},
        candidate=min(rules.candidates, entries),
        sample=sample_size(entries),
        pair=len(pairs),
        perturbation=max(one.request.disturbance.size for one in found),
    )
    for name, (more, dtype, fill) in (_PER_PROBE if rules.keeps_matrix else _PER_PROBE | _SAMPLED).items():
        gathering.declare(name, (*FACTORS, "probe", *more), dtype, fill)
    gathering.declare("genuine", (*FACTORS, "pair"), np.float32, np.nan)
    gathering.declare("faces", (*_LANE, "probe"), np.int32, 0)
    if rules.keeps_matrix:
        gathering.declare("distance", (*FACTORS, "probe", "gallery"), np.float32, np.nan)
    for name in () if rules.keeps_matrix else ("scored_genuine", "scored_impostors"):
        gathering.declare(name, (*FACTORS, "probe"), np.int32, 0)
    if reducers[0].every_perturbation:
        gathering.declare("perturbation_distance", (*_LANE, "probe", "perturbation", "gallery"), np.float32, np.nan)
    histograms = [_add(gathering, at, *own, pairs) for at, own in enumerate(zip(found, reducers, strict=True))]
    edges = {} if rules.keeps_matrix else _add_bins(gathering, histograms)
    probe, entry = (("pair", own.astype("i4")) for own in np.divmod(pairs, entries))
    dataset = gathering.dataset().assign_coords(edges)
    return dataset.assign(_context(bench) | {"genuine_probe": probe, "genuine_entry": entry})


def _add(gathering: _Gathering, lane: int, found: Found, reducer: Verdicts[Any], pairs: Array) -> dict[int, Histogram]:
    """Write one lane's blocks, and give the impostors' bins by committee."""
    out, places = gathering.of_lane(lane), np.array([*map(gathering.committees.index, reducer.names)])
    scoring = {gathering.committees.index(name): at for at, name in enumerate(reducer.scoring) if name in reducer.names}
    order = np.append(found.request.gallery.order, -1)  # so that position -1, no entry, stays -1
    histograms: dict[int, Histogram] = defaultdict(Histogram)
    for probes, block in found.read(skip=["grid", "templates"]):
        for name in block.keys() & (_PER_PROBE | _SAMPLED):
            if name.endswith("_entry"):
                block[name] = order[block[name]]
            within = [*map(slice, np.minimum(block[name].shape[2:], out[name].shape[2:]))]  # the rest is padding
            rows: tuple[Any, ...] = (*np.ix_(places, probes), *within)
            out[name][rows] = block[name][:, :, *within].swapaxes(0, 1)
        out["faces"][probes], out["probe_failure"][probes] = block["faces"], gathering.codes(block["failures"])
        probe, position = block["genuine_pairs"].T
        own_pairs = np.searchsorted(pairs, probes[probe] * gathering.sizes["gallery"] + order[position])
        for committee, kind in scoring.items():
            out["genuine"][committee, own_pairs] = block["genuine"][kind]
        if "every" in block:
            out["perturbation_distance"][np.ix_(probes, np.arange(block["every"].shape[1]), order[:-1])] = block[
                "every"
            ]
        if "distance" in block:
            out["distance"][np.ix_(places, probes, order[:-1])] = block["distance"].swapaxes(0, 1)
            continue
        for committee, name in zip(places.tolist(), reducer.names, strict=True):
            kind = scoring.get(committee, NEAREST)  # on which those that only rank rest
            done = probe[~np.isnan(block["genuine"][kind])]
            out["scored_genuine"][committee, probes] = np.bincount(done, minlength=len(probes))
            out["scored_impostors"][committee, probes] = block["scored_impostors"][:, kind]
            if committee in scoring:
                histograms[committee].merge(block[f"{name}_bin_low"], block[f"{name}_impostor_count"])
    return histograms


def _add_bins(gathering: _Gathering, histograms: list[dict[int, Histogram]]) -> dict[str, Any]:
    """Lay every row's bins along one dimension, and give its coordinates."""
    rows = {(lane, at): one.bins() for lane, own in enumerate(histograms) for at, one in own.items()}
    ends = {at: np.stack([low, high], 1).view(np.complex64)[:, 0] for at, (low, high, _) in rows.items()}
    used = np.unique(np.concatenate([np.zeros(0, np.complex64), *ends.values()]))  # by low end, then high end
    gathering.sizes["bin"] = len(used)
    gathering.declare("impostor_count", (*FACTORS, "bin"), np.int64, 0)
    for (lane, at), (_, _, counts) in rows.items():
        gathering.of_lane(lane)["impostor_count"][at, np.searchsorted(used, ends[lane, at])] = counts
    return {"bin_low": ("bin", used.real.copy()), "bin_high": ("bin", used.imag.copy())}


def _text(values: Any) -> Array:
    return np.asarray(values, object)


def _same_subject_pairs(bench: Bench) -> Array:
    """Sorted codes: probe * entries + entry."""
    lane = bench.lanes[0]
    probes, entries = (
        pd.DataFrame({"subject": faces.subjects, name: np.arange(len(faces))})
        for name, faces in (("probe", lane.probes), ("entry", lane.gallery.faces))
    )
    pairs = probes.merge(entries, on="subject")
    return np.sort(pairs["probe"].to_numpy() * len(entries) + pairs["entry"].to_numpy())


def _context(bench: Bench) -> dict[str, Any]:
    """What is known of the images before any matching."""
    inputs, points = bench.inputs, ("eye", "xy")
    lanes = bench.lanes[: len(inputs.conditions)]
    probes, gallery = (inputs.manifest.table.iloc[rows] for rows in (inputs.roles.probes, inputs.roles.gallery))
    mates = gallery[gallery["subject"].isin(probes["subject"])]
    enrolled = mates.groupby("subject")["date"].min().reindex(probes["subject"]).to_numpy()
    return {
        "mated": ("probe", probes["subject"].isin(mates["subject"]).to_numpy()),
        "lapse_days": ("probe", np.abs(probes["date"].to_numpy() - enrolled) / np.timedelta64(1, "D")),
        "marked_points": (("probe", *points), bench.sources.marks[inputs.roles.probes, :2]),
        "probe_points": (("eyes", "probe", *points), np.array([one.probes.points[:, :2] for one in lanes])),
        "gallery_points": (
            ("eyes", "gallery", *points),
            np.array([one.gallery.faces.points[:, :2] for one in lanes], "f4"),
        ),
        "faces_seen": (("eyes", "probe"), np.array([one.probes.seen for one in lanes])),
        "guessed_eyes": (("eyes", "probe"), np.array([one.probes.guessed for one in lanes])),
    }


def gather_listed(bench: Bench, found: Sequence[Found], committees: Mapping[str, Sequence[str]]) -> xr.Dataset:
    """Of a pair list, for each lane. docs/output.md has its layout."""
    pairs, (probe, entry) = bench.inputs.roles.pairs, bench.inputs.roles.listed
    assert pairs
    gathering = _Gathering(bench, committees, pair=len(pairs.same))
    gathering.declare("pair_distance", (*FACTORS, "pair"), np.float32, np.nan)
    gathering.declare("faces", _LANE, np.int64, 0)
    for at, own in enumerate(found):
        assert isinstance(own.request, ListedRequest) and isinstance(own.request.reducer, Listed)
        out, scoring = gathering.of_lane(at), own.request.reducer.rules.scoring
        kinds = [scoring.index(name) if name in scoring else 0 for name in gathering.committees]
        for places, block in own.read(skip=["templates"]):
            listed, distances = own.request.pairs_of(places), block["distance"]
            for row, kind in zip(out["pair_distance"], kinds, strict=True):
                row[listed] = distances[:, min(kind, distances.shape[1] - 1)]
            out["probe_failure"][places] = gathering.codes(block["failures"])
            out["faces"] += block["faces"].sum()
    about = {"pair_entry": entry, "pair_probe": probe, "same": pairs.same, "fold": pairs.fold + 1}
    dataset = gathering.dataset().assign_coords({name: ("pair", values) for name, values in about.items()})
    return dataset.assign_attrs(scales=bench.inputs.scales)
