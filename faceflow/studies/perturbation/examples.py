"""Choose the examples to picture, as in Figs. 2, 4 and 7 to 9 of Min, Bowyer and Flynn."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, zip_longest

import numpy as np
import xarray as xr

from faceflow.arrays import Array
from faceflow.faces.alignment import Crop, eye_distance
from faceflow.pipeline.bench import Lane
from faceflow.pipeline.eyes import ALIGNED
from faceflow.report.names import SOURCES
from faceflow.report.wording import counted
from faceflow.results.pictures import BLUE, ORANGE
from faceflow.results.views import Dots, Example, Sheet, View

EXAMPLES_A_SHEET = 6
PORTRAIT = Crop(260, 300, template=((80, 125), (180, 125)), colour=True)
EYE_STRIP = Crop(600, 300, template=((130, 150), (470, 150)), colour=True)


def choose_examples(
    dataset: xr.Dataset, crops: Mapping[str, Crop], grids: Mapping[str, Array], lanes: Sequence[Lane] = ()
) -> list[Sheet]:
    """`grids` holds each recognizer's offsets (points, xy) of one eye, in eye distances.

    The results hold only eyes. With `lanes`, faces are cut by all their points, as the recognizers saw them.
    """
    rows = [
        _Pictured(dataset, crops, r, e, lanes[e] if lanes else None)
        for r, e in np.argwhere(dataset["ran"].values.any(axis=2)).tolist()
    ]
    sheets = [_bad_extractions(rows), _grids(rows, grids), *_outcomes(rows, grids)]
    return [sheet for sheet in sheets if sheet.examples]


@dataclass(frozen=True)
class _Pictured:
    """One recognizer with one source of eyes. It reads only the parts of the results that are asked for."""

    dataset: xr.Dataset
    crops: Mapping[str, Crop]
    r: int
    e: int
    lane: Lane | None

    @property
    def recognizer(self) -> str:
        return str(self.dataset["recognizer"].values[self.r])

    @property
    def label(self) -> str:
        source = str(self.dataset["eyes"].values[self.e])
        return f"{self.recognizer}, {SOURCES.get(source, source)} eyes"

    def read(self, variable: str, **at: int) -> Array:
        at = {"recognizer": self.r, "eyes": self.e, **at}
        return self.dataset.variables[variable].isel(at, missing_dims="ignore").values

    def committee(self, *names: str) -> int | None:
        """The index of the first of these committees that ran."""
        known, ran = self.dataset["committee"].values.tolist(), self.read("ran")
        return next((known.index(name) for name in names if name in known and ran[known.index(name)]), None)

    def points(self, role: str, index: int) -> Array:
        if self.lane is None:
            return self.read(f"{role}_points", **{role: index})[:2]
        return np.asarray((self.lane.probes if role == "probe" else self.lane.gallery.faces).points[index])

    def probe(self, label: str, p: int, eyes: Array | None = None, crop: Crop | None = None) -> View:
        """With its eyes moved to `eyes`."""
        view = self._view(label, "probe", p, crop)
        return view if eyes is None else replace(view, move=eyes - view.points[:2])

    def entry(self, label: str, g: int) -> list[View]:
        return [self._view(label, "gallery", g, None)] if g >= 0 else []

    def best_match(self, c: int, p: int) -> list[View]:
        g = int(self.read("candidate_entry", committee=c, probe=p, candidate=0))
        right = self.read("gallery_subject", gallery=g) == self.read("probe_subject", probe=p)
        return self.entry(f"Its match: {'right' if right else 'wrong'}", g)

    def mate(self, c: int, p: int) -> list[View]:
        return self.entry("Its mate in the gallery", int(self.read("mate_entry", committee=c, probe=p)))

    def _view(self, label: str, role: str, index: int, crop: Crop | None) -> View:
        name, crop = str(self.read(role, **{role: index})), crop or self.crops[self.recognizer]
        return View(label, name, self.points(role, index), crop)


def _sheet(title: str, caption: str, by_row: list[Iterator[Example]], distinct: bool = True) -> Sheet:
    """The rows take turns, so that each is shown. With `distinct`, no probe appears twice."""
    examples: dict[str, Example] = {}
    for example in filter(None, chain.from_iterable(zip_longest(*by_row))):
        examples.setdefault(example.views[0].name if distinct else example.label, example)
        if len(examples) == max(EXAMPLES_A_SHEET, min(len(by_row), 2 * EXAMPLES_A_SHEET)):
            break
    return Sheet(title, caption, list(examples.values()))


def _among(sheet: Sheet, scores: Sequence[Array], kind: str) -> Sheet:
    """Say how many probes are of its kind, which are those that score above 0 in any of its rows."""
    count = int(np.count_nonzero(np.any([own > 0 for own in scores], axis=0)))
    rows = ", counted over all recognizers and sources of eyes" * (len(scores) > 1)
    return sheet._replace(among=counted(count, f"{kind} probe") + rows)


def _worst_first(scores: Array) -> list[int]:
    """The probes whose score is above 0."""
    return [int(p) for p in np.argsort(-scores, kind="stable")[:EXAMPLES_A_SHEET] if scores[p] > 0]


def _dotted(view: View, *dots: tuple[Array, tuple[int, int, int], float]) -> View:
    return replace(view, upright=True, dots=[Dots(*own) for own in dots])


def _bad_extractions(rows: list[_Pictured]) -> Sheet:
    def examples(row: _Pictured) -> Iterator[Example]:
        found, marked = row.read("probe_points")[:, :2], row.read("marked_points")
        usable = (row.read("probe_failure") == 0) & (eye_distance(marked) >= 2)
        errors = np.zeros(len(found))
        errors[usable] = np.linalg.norm(found - marked, axis=-1)[usable].mean(1) / eye_distance(marked[usable])
        for p in _worst_first(errors - 1e-6):
            portrait = replace(row.probe("Both pairs of eyes", p, crop=PORTRAIT), points=marked[p])
            views = [
                _dotted(portrait, (marked[p], BLUE, 6), (found[p], ORANGE, 4)),
                replace(row.probe("Cut at the marks", p), points=marked[p]),
                row.probe("Cut at the located eyes", p),
            ]
            yield Example(label=f"{row.label}: off by {100 * errors[p]:.0f} % of the eye distance", views=views)

    caption = (
        "The probes whose located eyes (orange) lie furthest from the marks (blue), and what that does to the crop."
    )
    located = (row for row in reversed(rows) if not row.lane or row.lane.condition.probe_source != ALIGNED)
    sources = {row.e: row for row in located}
    return _sheet("Badly located eyes", caption, [examples(sources[e]) for e in sorted(sources)])


def _grids(rows: list[_Pictured], grids: Mapping[str, Array]) -> Sheet:
    def examples(row: _Pictured) -> Iterator[Example]:
        grid = np.asarray(grids.get(row.recognizer, []))
        if len(grid) < 2:
            return
        for p in np.flatnonzero(row.read("probe_failure") == 0)[:1].tolist():
            points = row.points("probe", p)
            eyes = points[:2]
            moved = eyes[:, None] + grid * eye_distance(points)
            across, down = grid.T
            nw, ne, se, sw = (np.argmax(x * across + y * down) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
            pairs = {"Both up and left": (nw, nw), "Further apart": (sw, se), "Closer": (ne, nw), "Turned": (nw, sw)}
            views = [
                _dotted(row.probe("The grid", p, crop=EYE_STRIP), (moved, ORANGE, 2.5), (eyes, BLUE, 3.5)),
                *(row.probe(label, p, moved[[0, 1], list(pair)]) for label, pair in pairs.items()),
            ]
            yield Example(label=f"{row.label}: {len(grid)} points an eye, {len(grid) ** 2:,} pairs", views=views)

    caption = "The places (orange) to which each located eye (blue) is moved, and four of the most extreme crops."
    by_recognizer = [examples(row) for row in {row.r: row for row in rows}.values()]
    return _sheet("Where the eyes are tried", caption, by_recognizer, distinct=False)


def _outcomes(rows: list[_Pictured], grids: Mapping[str, Array]) -> list[Sheet]:
    kinds: list[tuple[str, str, str, Callable[[Array, Array], Array]]] = [
        (
            "Rescued probes",
            "rescued",
            "Cut at its located eyes, the probe matched the wrong person; with the eyes moved a little, the right one. "
            "The largest gains come first.",
            lambda before, after: (before - 1) * (after == 1),
        ),
        (
            "Degraded probes",
            "degraded",
            "Cut at its located eyes, the probe matched the right person; with the eyes moved a little, it came closer "
            "to someone else. The largest losses come first.",
            lambda before, after: (after - 1) * (before == 1),
        ),
        (
            "Probes that still fail",
            "missed",
            "Matched to the wrong person whether or not the eyes were moved, so look for a cause in pose, light or "
            "expression. The worst ranks come first.",
            lambda before, after: (after - 1) * (before > 1),
        ),
    ]
    changes = [
        len(grids.get(row.recognizer, ())) != 1 and None not in (row.committee("single"), _winning(row)) for row in rows
    ]
    sheets, changed = [], list(compress(rows, changes))
    for title, kind, caption, score in kinds:
        scores = [score(*_ranks(row)) for row in changed]
        sheets.append(_among(_sheet(title, caption, [*map(_changes, changed, scores)]), scores, kind))
    plain = [row for row, own in zip(rows, changes, strict=True) if not own]
    misses = _sheet("Missed probes", "Matched to the wrong person. The worst ranks come first.", [*map(_misses, plain)])
    return [*sheets, _among(misses, [row.read("rank", committee=_first(row)) - 1 for row in plain], "missed")]


def _first(row: _Pictured) -> int:
    return int(np.argmax(row.read("ran")))


def _winning(row: _Pictured) -> int | None:
    """A committee whose best match rests mostly on one perturbation, which can be shown."""
    return next((at for at in map(row.committee, ("nearest", "soft")) if at is not None), None)


def _compared(row: _Pictured) -> tuple[int, int]:
    single, nearest = row.committee("single"), _winning(row)
    assert single is not None and nearest is not None
    return single, nearest


def _ranks(row: _Pictured) -> list[Array]:
    """Before and after perturbation."""
    return [row.read("rank", committee=c) for c in _compared(row)]


def _changes(row: _Pictured, scores: Array) -> Iterator[Example]:
    (single, nearest), (before, after) = _compared(row), _ranks(row)
    for p in _worst_first(scores):
        views = [
            row.probe("Single alignment", p),
            *row.best_match(single, p),
            row.probe("Nearest alignment", p, row.read("winning_points", committee=nearest, probe=p)),
            *row.best_match(nearest, p),
            *(row.mate(nearest, p) if min(before[p], after[p]) > 1 else []),
        ]
        yield Example(label=f"{row.label}: rank {before[p]:,} \N{RIGHTWARDS ARROW} {after[p]:,}", views=views)


def _misses(row: _Pictured) -> Iterator[Example]:
    """For a row that perturbs nothing, or lacks one of the two committees that `_changes` compares."""
    rank = row.read("rank", committee=(c := _first(row)))
    for p in _worst_first(rank - 1):
        probe = row.probe("Probe", p, row.read("winning_points", committee=c, probe=p))
        yield Example(label=f"{row.label}: rank {rank[p]:,}", views=[probe, *row.best_match(c, p), *row.mate(c, p)])
