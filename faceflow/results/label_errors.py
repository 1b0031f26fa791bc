"""Likely label errors, as a run's most accurate row sees them: their count, a table and a sheet of the faces."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.arrays import Array
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.metrics.suspects import suspect_pairs, suspect_probes
from faceflow.pipeline.bench import Bench, Lane
from faceflow.pipeline.located import Located
from faceflow.results.pictures import MOST_LISTED
from faceflow.results.rates import FACTORS, RANKING_COMMITTEES, label
from faceflow.results.score_scale import ScoreScale
from faceflow.results.views import Example, Sheet, View

FILE = "label-errors.csv"
_PICTURED = 6  # of each kind
_KINDS = {
    "mislabelled": "Probably mislabelled",
    "two_names": "Probably one person under two names",
    "not_same": "Listed as one person, but probably two",
    "not_different": "Listed as two people, but probably one",
}


class Suspect(NamedTuple):
    """Places among the probes and in the gallery."""

    probe: int
    entry: int
    distance: float
    mate: int = -1  # the entry of the probe's own subject, where `entry` is another's
    mate_distance: float = np.nan


class LabelErrors(NamedTuple):
    summary: dict[str, Any] | None = None  # None where no recognizer is accurate enough to judge labels
    files: Mapping[str, bytes] = {}
    sheets: Sequence[Sheet] = ()


def find_label_errors(bench: Bench, dataset: xr.Dataset, rows: Sequence[Mapping[str, Any]]) -> LabelErrors:
    """`rows` are the summary's results, of a search or of a pair list."""
    listed = "pair_distance" in dataset
    scoring = [row for row in rows if row.get("committee", RANKING_COMMITTEES[0]) not in RANKING_COMMITTEES]
    if not scoring or not (listed or "candidate_entry" in dataset):
        return LabelErrors()
    best = min(scoring, key=lambda row: (-(row.get("accuracy" if listed else "rank1") or 0), row.get("eer") or 0))
    at = tuple(dataset[factor].values.tolist().index(best[factor]) for factor in FACTORS)
    lane = bench.lanes[at[0] * dataset.sizes["eyes"] + at[1]]
    recognizer = bench.inputs.recognizers[lane.recognizer].create()
    if (found := (_among_pairs if listed else _among_probes)(dataset, at, recognizer.score_scale == "cosine")) is None:
        return LabelErrors()
    counts, suspects = found
    summary = {"row": label(best), **counts}
    if not any(counts.values()):
        return LabelErrors(summary)
    scale, probes, gallery = ScoreScale(recognizer.score_scale), lane.probes, lane.gallery.faces

    def view(title: str, faces: Located, place: int, distance: float = np.nan) -> View:
        face, score = faces.take(np.array([place])), "" if np.isnan(distance) else f", at {scale.score(distance)}"
        return View(f"{title} {face.subjects[0]}{score}", face.names[0], face.points[0], bench.crops[lane.recognizer])

    examples = [
        Example(
            _KINDS[kind],
            [view("Probe of", probes, one.probe), view("Enrolled as", gallery, one.entry, one.distance)]
            + ([view("Enrolled as", gallery, one.mate, one.mate_distance)] if one.mate >= 0 else []),
        )
        for kind, own in suspects.items()
        for one in own[:_PICTURED]
    ]
    caption = (
        f"The scores of {label(best)} contradict these labels. Twins look the same, and so may two useless pictures. "
        f"These are the clearest; {FILE} has the list."
    )
    table = spreadsheet_csv(_table(suspects, lane, scale))
    return LabelErrors(summary, {FILE: table}, [Sheet("Likely label errors", caption, examples)])


_Found = tuple[dict[str, int], dict[str, list[Suspect]]]  # by kind: how many there are, and the clearest in order


def _among_probes(dataset: xr.Dataset, at: tuple[int, ...], cosine: bool) -> _Found | None:
    """From the candidates, which a run of any size keeps."""
    entries, distances, mates, genuine = (
        dataset[name].values[at] for name in ("candidate_entry", "candidate_distance", "mate_entry", "genuine")
    )
    subjects, enrolled = dataset["probe_subject"].values, dataset["gallery_subject"].values
    is_rival = (entries >= 0) & (enrolled[entries] != subjects[:, None])
    first = np.arange(len(entries)), is_rival.argmax(1)
    rivals, rival = entries[first], np.where(is_rival[first], distances[first], np.nan)
    mate = np.full(len(entries), np.nan, np.float32)
    np.fmin.at(mate, dataset["genuine_probe"].values, genuine)
    if (found := suspect_probes(mate, rival, cosine)) is None:
        return None
    swapped, doubled = (own[np.argsort(rival[own], kind="stable")].tolist() for own in found)
    by_names: dict[frozenset[str], int] = {}
    for p in doubled:
        by_names.setdefault(frozenset((subjects[p], enrolled[rivals[p]])), p)
    kinds = {"mislabelled": swapped, "two_names": list(by_names.values())}
    return {kind: len(own) for kind, own in kinds.items()}, {
        kind: [Suspect(p, int(rivals[p]), float(rival[p]), int(mates[p]), float(mate[p])) for p in own[:MOST_LISTED]]
        for kind, own in kinds.items()
    }


def _among_pairs(dataset: xr.Dataset, at: tuple[int, ...], cosine: bool) -> _Found | None:
    distance = dataset["pair_distance"].values[at]
    probe, entry = dataset["pair_probe"].values, dataset["pair_entry"].values
    if (found := suspect_pairs(distance, dataset["same"].values, cosine)) is None:
        return None
    far, near = found
    kinds = {"not_same": least(far, -distance[far]), "not_different": least(near, distance[near])}
    return dict(zip(kinds, map(len, found), strict=True)), {
        kind: [Suspect(int(probe[pair]), int(entry[pair]), float(distance[pair])) for pair in own]
        for kind, own in kinds.items()
    }


def least(places: Array, values: Array, count: int = MOST_LISTED) -> Array:
    """The places with the least values, in order, without sorting them all."""
    few = np.flatnonzero(values <= np.partition(values, count)[count]) if len(values) > count else slice(None)
    return np.asarray(places[few][np.argsort(values[few], kind="stable")[:count]])


def _table(suspects: Mapping[str, list[Suspect]], lane: Lane, scale: ScoreScale) -> pd.DataFrame:
    every = pd.DataFrame([one for own in suspects.values() for one in own])
    probes, entries, mates = (
        faces.take(every[side].to_numpy())
        for faces, side in ((lane.probes, "probe"), (lane.gallery.faces, "entry"), (lane.gallery.faces, "mate"))
    )
    columns = {
        "kind": [kind for kind, own in suspects.items() for _ in own],
        "probe": probes.names,
        "probe_subject": probes.subjects,
        "gallery": entries.names,
        "gallery_subject": entries.subjects,
        scale.name: every["distance"].map(scale.own).astype(np.float32),
    }
    if (has_mate := every["mate"] >= 0).any():
        columns["mate"] = np.where(has_mate, mates.names, "")
        columns[f"mate_{scale.name}"] = every["mate_distance"].map(scale.own).astype(np.float32)
    return pd.DataFrame(columns)
