"""What the studies share that disturb each probe and let committees decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from faceflow.engine.run import Run
from faceflow.errors import InputError
from faceflow.experiment.perturbation import DENSITIES, WIDEST_WINDOW
from faceflow.faces.disturbances import Disturbance
from faceflow.matching.adaptive import AdaptiveGrid
from faceflow.matching.binning import BINS
from faceflow.matching.committees import Rules
from faceflow.matching.grid import LEAST_STEP, PAPER_POINTS, Grid, usual_window
from faceflow.matching.sampling import sample_size
from faceflow.matching.scanning import DISTANCE_COMMITTEES
from faceflow.pipeline.bench import Bench, Lane, unprobed
from faceflow.pipeline.collapse import refuse_one_score
from faceflow.pipeline.cost import COMPARISON_BYTES, RESAMPLE_BYTES, Cost, Load, bench_cost, search_cost
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.located import Located
from faceflow.pipeline.reducers.committees import Committees, Verdicts
from faceflow.pipeline.reducers.listed import Listed
from faceflow.pipeline.reducers.unperturbed import SingleCommittee
from faceflow.pipeline.searching import Found, ListedRequest, Request, search
from faceflow.pipeline.shard_cost import shard_cost
from faceflow.pipeline.temperature import temperature
from faceflow.pipeline.timing import whole_seconds
from faceflow.report.names import SOURCES
from faceflow.results.cutting import CUTS, cuts_record
from faceflow.results.discard import discards
from faceflow.results.embeddings import INDEX, embeddings_index
from faceflow.results.exhibits import draw, failed_images
from faceflow.results.label_errors import find_label_errors
from faceflow.results.rates import Key
from faceflow.results.systems import SYSTEMS, systems_record
from faceflow.results.views import Sheet
from faceflow.studies.plan import Findings

D = TypeVar("D", bound=Disturbance, covariant=True)


@dataclass(frozen=True)
class Perturbing(Generic[D]):
    """How one recognizer's probes are disturbed, and which committees then decide."""

    disturbance: D
    committees: tuple[str, ...]
    k: int = 1
    temperature: float | None = None  # of `soft`, which `identify` finds for each lane

    @property
    def adaptive(self) -> bool:
        return isinstance(self.disturbance, AdaptiveGrid)


UNPERTURBED = Perturbing(Grid(1), ("single",))
Perturbings = Mapping[str, Perturbing[Disturbance]]  # by recognizer
Grids = Mapping[str, Perturbing[Grid]]


def chosen_grids(inputs: Inputs) -> dict[str, Perturbing[Grid]]:
    experiment, chosen = inputs.experiment, {}
    ready = list(filter(inputs.has_ready_templates, inputs.recognizers))
    asked = experiment.committees or ("single",)
    own = {name for choice in experiment.recognizers if choice.label in ready for name in choice.committees or ()}
    if ready and (
        experiment.perturbation.tradeoff
        or own - {"single"}
        or "single" not in asked
        or (asked[1:] and len(ready) == len(inputs.recognizers))
    ):
        raise InputError(
            f"The templates of {ready[0]} are pooled or come from a file, so its faces cannot be perturbed. "
            'Use committees = ["single"], and no tradeoff.'
        )
    for choice in experiment.recognizers:
        settings, committees = experiment.perturbation_of(choice), experiment.committees_of(choice)
        recognizer = inputs.recognizers[choice.label].create()
        committees = ("single",) if inputs.has_ready_templates(choice.label) else committees
        if experiment.pairs:
            committees = tuple(name for name in DISTANCE_COMMITTEES if name in committees)
        if not committees:
            raise InputError("vote and knn only rank, and pairs need distances. Use single, nearest or soft.")
        if "mean" in committees and not recognizer.has_vectors:
            raise InputError(
                f"The committee mean averages templates, and those of {choice.label} are no vectors. "
                "Use soft in its place, or give this recognizer a run of its own."
            )
        if recognizer.points not in DENSITIES:
            raise InputError(f"{type(recognizer).__name__}.points must be one of {DENSITIES}, not {recognizer.points}.")
        adaptive = settings.search == "adaptive"
        points = settings.points or (PAPER_POINTS if adaptive else recognizer.points)
        window = settings.window or usual_window(points)
        least_step = 0.0 if settings.window or settings.window_pixels else LEAST_STEP
        points = 1 if committees == ("single",) else points
        kind = AdaptiveGrid if adaptive and points > 1 else Grid
        grid = kind(points, window, settings.window_pixels, least_step)
        chosen[choice.label] = Perturbing(grid, committees, settings.k)
    return chosen


def result_rows(inputs: Inputs, perturbings: Perturbings) -> list[Key]:
    return [
        {"recognizer": label, "eyes": condition.label, "committee": committee}
        for label, own in perturbings.items()
        for condition in inputs.conditions
        for committee in own.committees
    ]


def identification_cost(inputs: Inputs, perturbings: Perturbings) -> Cost:
    storage, gallery, whole = inputs.experiment.storage, len(inputs.roles.gallery), inputs.keeps_matrix
    loads, sampled = [], sample_size(inputs.gallery_size)
    for label, own in perturbings.items():
        kept = len(own.committees) * (
            8 * min(storage.candidates, gallery) + 60 + (4 * gallery if whole else 12 * sampled)
        )
        kept += 4 * own.disturbance.size * gallery * storage.every_perturbation
        loads.append(
            Load(label, own.disturbance, kept, cached=16 * own.disturbance.size, held=48 * BINS, binned=not whole)
        )
    listed = len(inputs.conditions) * gallery * (20 + 2 * len(loads))  # the gallery's points and failures
    remedy = "Lower [storage] matrix_pairs, candidates or probe_block, or give fewer rows the role train."
    compared = gallery if whole else sampled + min(storage.candidates, inputs.gallery_size)
    measured = RESAMPLE_BYTES * (1 if whole else 2) + COMPARISON_BYTES * len(inputs.roles.probes) * compared
    results = Cost(0, 0, 0, 0, 5 * listed + measured, listed, remedy)
    return results + bench_cost(inputs) + search_cost(inputs, loads) + shard_cost(inputs, loads)


def request_for(
    inputs: Inputs, lane: Lane, perturbing: Perturbing[Disturbance], keeps_matrix: bool | None = None
) -> Request:
    """A lane's search, or its listed pairs. By default `[storage]` says whether a search keeps every distance."""
    storage, disturbance = inputs.experiment.storage, perturbing.disturbance
    assert perturbing.temperature is not None or "soft" not in perturbing.committees, "soft needs a temperature"
    rules = Rules.of(perturbing.committees, perturbing.temperature or 0)
    if inputs.roles.pairs:
        return ListedRequest(lane.gallery, lane.probes, disturbance, Listed(rules), *inputs.roles.listed)
    whole = inputs.keeps_matrix if keeps_matrix is None else keeps_matrix
    rules = replace(rules, k=perturbing.k, candidates=storage.candidates, keeps_matrix=whole)
    is_plain = isinstance(disturbance, Grid) and disturbance.size == 1 and perturbing.committees == ("single",)
    kind = SingleCommittee if is_plain and not storage.every_perturbation else Committees
    reducer = kind(perturbing.committees, rules, storage.every_perturbation)
    return Request(lane.gallery, lane.probes, disturbance, reducer)


def identify(run: Run, bench: Bench, perturbings: Perturbings) -> list[Found]:
    """For each lane. `soft` takes its temperature from the lane's gallery."""
    requests = []
    for lane in bench.lanes:
        own = perturbings[lane.recognizer]
        if isinstance(grid := own.disturbance, Grid):
            _refuse_too_wide(grid, bench.lanes[0].probes)
            if "soft" in own.committees:
                among = unprobed(bench.inputs, lane.gallery.faces)
                own = replace(own, temperature=temperature(run, lane.gallery, grid, among))
        requests.append(request_for(bench.inputs, lane, own))
    return search(run, requests, bench.inputs.experiment.storage.probe_block)


def _refuse_too_wide(grid: Grid, probes: Located) -> None:
    if (pixels := grid.window_pixels) and (width := grid.width(probes.points[probes.usable])) > WIDEST_WINDOW:
        apart = (pixels - 1) / width
        raise InputError(
            f"window_pixels = {pixels:g} is too wide for eyes that are {apart:.0f} pixels apart. "
            f"Give at most {WIDEST_WINDOW * apart + 1:.0f}, or give window in eye distances."
        )


def describe_grids(bench: Bench, found: Sequence[Found]) -> dict[str, dict[str, Any]]:
    """The summary's `grids`, of what `identify` found. A window in pixels is shown on the median probe."""
    probes, grids = bench.lanes[0].probes, dict[str, dict[str, Any]]()
    for lane, one in zip(bench.lanes, found, strict=True):
        grid, reducer = one.request.disturbance, one.request.reducer
        assert isinstance(grid, Grid) and isinstance(reducer, Verdicts | Listed)
        own = grids.setdefault(lane.recognizer, {"points": grid.points})
        own["search"] = "adaptive" if isinstance(grid, AdaptiveGrid) else "exhaustive"
        own["window"] = grid.width(probes.points[probes.usable]) if grid.window_pixels else grid.window
        own |= {"window_pixels": grid.window_pixels, "least_step": grid.least_step}
        if "soft" in reducer.rules.scoring:
            own.setdefault("temperatures", {})[lane.condition.label] = reducer.rules.temperature
    return grids


def conclude(
    run: Run, bench: Bench, findings: Findings, sheets: Sequence[Sheet], found: Sequence[Found], times: float = 1
) -> Findings:
    """The last stages: draw the examples, and time a trial. Its whole run does the searches `found` so many `times`."""
    refuse_one_score(findings.datasets["results"])
    rows = findings.summary.get("results", ())
    errors = run.stage("aggregate", find_label_errors, bench, findings.datasets["results"], rows)
    pictures = run.stage("cases", draw, run, bench.images, [*errors.sheets, *sheets])
    pictures.append(failed_images(findings.datasets["results"], bench.training, bench.left_out, SOURCES))
    counts = findings.summary.get("counts", {}) | {"train_failed": len(bench.training) - len(bench.training.usable)}
    seconds = bench.inputs.trial and run.stage("estimate", whole_seconds, run, bench, found)
    notes = list(findings.summary.get("notes", ()))
    if bench.inputs.manifest.templates:
        counts["pooled_failed"] = failed = len(set().union(*(faces.rows.tolist() for faces in bench.left_out)))
        notes += [f"Templates lack {failed:,} of their images, which failed. cases.html lists them."] * bool(failed)
    files, inputs = {**findings.files, **errors.files}, {}
    files[CUTS] = files.get(CUTS) or cuts_record(bench)
    if unlisted := bench.unlisted:
        inputs["gallery"], counts["unlisted"], failed = unlisted.content, unlisted.entries, max(unlisted.failed)
        notes += [f"{failed:,} more gallery images failed than the results list."] * bool(failed)
    else:
        lanes = found[: len(bench.lanes)]
        files |= {INDEX: embeddings_index(bench, lanes), SYSTEMS: systems_record(bench, lanes)}
    summary = findings.summary | {"counts": counts, "label_errors": errors.summary, "notes": notes}
    summary |= {"image_sketch": unlisted.sketch} if unlisted else {}
    summary["inputs"] = findings.summary.get("inputs", {}) | inputs
    if "discard" not in summary:  # a study may pool its rows in its own way
        summary["discard"] = run.stage("aggregate", discards, bench, findings.datasets["results"], rows)
    whole = replace(findings, summary=summary, files=files, pictures=pictures)
    return whole.about(bench.inputs, bench.images, seconds and times * seconds)
