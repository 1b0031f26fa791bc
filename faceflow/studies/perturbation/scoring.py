"""A worker's part of the match stage: embed a block of probes once, and stream the gallery past them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.store import Block
from faceflow.errors import ImageError
from faceflow.faces.alignment import eye_distance
from faceflow.matching import adaptive
from faceflow.matching.binning import Histogram
from faceflow.matching.committees import Rules, combine, decide
from faceflow.matching.grid import Grid
from faceflow.recognizers.base import Recognizer
from faceflow.studies.embedding import compare, embed_each, grid_faces
from faceflow.studies.enrolment import Enrolled
from faceflow.studies.models import Model
from faceflow.studies.perturbation.tallying import Share, Tallying
from faceflow.studies.shots import Shots, as_reasons


@dataclass(frozen=True)
class Matching:
    """All that shapes a probe's results, besides the probe."""

    model: Model
    gallery: Block
    grid: Grid
    adaptive: bool
    committees: tuple[str, ...]
    rules: Rules
    every_perturbation: bool


def match(plan: Matching, probes: Shots, mates: Array) -> Arrays:
    """`mates` (probe, 2) holds the range of gallery positions of each probe's subject."""
    return finish([match_share(plan, probes, mates, 0, 1)], plan, probes)


def match_share(plan: Matching, probes: Shots, mates: Array, share: int, shares: int) -> Share:
    recognizer, gallery = plan.model.open(), Enrolled.open(plan.gallery)
    tallying = Tallying(recognizer, gallery, plan.grid, plan.rules, plan.every_perturbation, plan.committees)
    embedded = (_searched if plan.adaptive else _whole_grid)(plan, recognizer, probes)
    for (pairs, templates), (start, stop) in zip(embedded, mates, strict=True):
        if isinstance(templates, ImageError):
            tallying.add_failure(str(templates))
        else:
            tallying.add_probe(pairs, templates, start, stop)
    return tallying.stream(share, shares)


def _whole_grid(plan: Matching, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Array, Array | ImageError]]:
    """For each probe, the pairs of the grid that it is tried at, and their templates."""
    pairs = np.arange(plan.grid.pairs)
    faces = grid_faces(plan.grid, recognizer, probes)
    return ((pairs, templates) for templates in embed_each(recognizer, faces, forgiving=True))


def _searched(plan: Matching, recognizer: Recognizer, probes: Shots) -> Iterator[tuple[Array, Array | ImageError]]:
    faces, gallery = list(grid_faces(plan.grid, recognizer, probes)), Enrolled.open(plan.gallery)
    errors: dict[int, ImageError] = {}

    def embed(wanted: dict[int, Array]) -> dict[int, Array]:
        asked = ((faces[probe][0], faces[probe][1][pairs]) for probe, pairs in wanted.items())
        made = dict(zip(wanted, embed_each(recognizer, asked, forgiving=True), strict=True))
        errors.update({probe: error for probe, error in made.items() if isinstance(error, ImageError)})
        return {probe: templates for probe, templates in made.items() if not isinstance(templates, ImageError)}

    def templates() -> Iterator[Array]:
        return (pane.templates for pane in gallery.panes())

    distances = partial(compare, recognizer)
    tried = adaptive.search(plan.grid, eye_distance(probes.points).tolist(), embed, distances, templates)
    return ((np.zeros(0, int), errors[probe]) if probe in errors else tried[probe] for probe in range(len(probes)))


def finish(shares: list[Share], plan: Matching, probes: Shots) -> Arrays:
    """Combine the shares and let each committee decide. Entries are given by their position."""
    size, rules = Enrolled.open(plan.gallery).size, plan.rules
    shape = (len(probes), len(plan.committees))
    grid = np.array([points[:2] + plan.grid.offsets(float(eye_distance(points))) for points in probes.points])
    out: Arrays = {
        "grid": grid.astype(np.float32),
        "faces": np.zeros(len(probes), np.int32),
        "rank": np.zeros(shape, np.int32),
        "mate_entry": np.full(shape, -1, np.int32),
        "extremity": np.full(shape, np.nan, np.float32),
        "winning_points": np.full((*shape, 2, 2), np.nan),
        "candidate_entry": np.full((*shape, min(rules.candidates, size)), -1, np.int32),
        "candidate_distance": np.full((*shape, min(rules.candidates, size)), np.nan, np.float32),
    }
    if rules.keeps_matrix:
        out["distance"] = np.full((*shape, size), np.nan, np.float32)
    else:
        out["scored_impostors"] = np.sum([[one.scored_impostors for one in share.probes] for share in shares], axis=0)
    if plan.every_perturbation:
        out["every"] = np.full((len(probes), plan.grid.pairs, size), np.nan, np.float32)
    failures, genuine_pairs, genuine = [], [np.zeros((0, 2), int)], [np.zeros((3, 0), np.float32)]
    for probe, parts in enumerate(zip(*(share.probes for share in shares), strict=True)):
        state, impostors = parts[0], None
        for part in parts:
            impostors = combine(impostors, part.impostors, rules)
            if part.every is not None:
                out["every"][probe] = np.fmin(out["every"][probe], part.every)
        verdicts = decide(impostors, state.mates, rules, state.centre, size)
        unscored = not verdicts and (impostors or state.mates)
        failures.append(state.failure or ("the recognizer gave no score" if unscored else ""))
        out["faces"][probe] = len(state.pairs)
        for committee, name in enumerate(plan.committees if verdicts else ()):
            verdict, at = verdicts[name], (probe, committee)
            out["rank"][at], out["mate_entry"][at] = verdict.rank, verdict.mate_entry
            out["extremity"][at], out["winning_points"][at] = verdict.extremity, grid[probe, state.pairs[verdict.pair]]
            out["candidate_entry"][at][: len(verdict.entries)] = verdict.entries
            out["candidate_distance"][at][: len(verdict.entries)] = verdict.distances
            if verdict.row is not None:
                out["distance"][at] = verdict.row
        for hits, standings in state.mates.kept if state.mates else ():
            genuine_pairs.append(np.stack([np.full(len(hits), probe), hits["entry"]], 1))
            genuine.append(standings)
    out["failures"] = as_reasons(failures)
    out["genuine_pairs"], out["genuine"] = np.concatenate(genuine_pairs), np.concatenate(genuine, axis=1)
    for name in shares[0].bins:
        whole = Histogram()
        for low, _, counts in (share.bins[name] for share in shares):
            whole.merge(low, counts)
        out[f"{name}_bin_low"], _, out[f"{name}_impostor_count"] = whole.bins()
    return out
