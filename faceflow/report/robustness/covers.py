"""Which facial parts each system relies on: one part hidden at a time, and the map from a sliding cover."""

from collections.abc import Iterator

import numpy as np

from faceflow.experiment.axes import CLEAN
from faceflow.report import overlays
from faceflow.report.figures import Axis, Figure, Heatmap, Panel, Series, beside
from faceflow.report.parts import Section
from faceflow.report.robustness.sweep import Stretch, Sweep, system_of
from faceflow.report.robustness.tables import losses_table
from faceflow.report.rows import Fields
from faceflow.report.wording import counted, joined, number, percentage

_NOT_PARTS = ("mask", "glasses", "half")
_COVERS = {"mask": "a mask", "glasses": "dark glasses", "half": "half the face"}
_MAPS = {"loss": "errors", "shift": "scores"}
_ELLIPSES = (  # centre and semi-axes, in eye distances from between the eyes
    (0, 0.42, 1.05, 1.38),
    *((x, 0, 0.22, 0.09) for x in (-0.5, 0.5)),
    (0, 1.1, 0.4, 0.11),
)
_STROKES = (
    *([(0.22 * side, -0.25), (0.5 * side, -0.33), (0.8 * side, -0.24)] for side in (-1, 1)),
    [(-0.08, 0.15), (-0.22, 0.62), (0, 0.7), (0.22, 0.62), (0.08, 0.15)],
)


def section(sweep: Sweep) -> Section:
    side = next((side for side in sweep.sides if side.axis == "cover" and not sweep.about["search"]), None)
    if side is None:
        return Section("Facial parts", [_maps(sweep)])
    hidden = {condition: _COVERS.get(kind, kind) for condition, kind in zip(side.conditions, side.levels, strict=True)}
    table = losses_table(sweep, "hidden-parts", "Each part hidden", "Hidden", hidden)
    return Section("Facial parts", [joined(*_sentences(sweep, side)), kinds(sweep, side), _maps(sweep), table])


def _located(sweep: Sweep, system: Fields, side: Stretch) -> str:
    """The question is about the recognizer, so the clean points serve where they were tried."""
    return CLEAN if sweep.losses(system, side.conditions, CLEAN) else ""


def _sentences(sweep: Sweep, side: Stretch) -> Iterator[str]:
    parts = {name: kind for name, kind in zip(side.conditions, side.levels, strict=True) if kind not in _NOT_PARTS}
    for system in sweep.shown:
        located = _located(sweep, system, side)
        if len(losses := sweep.losses(system, list(parts), located)) < 2:
            continue
        worst = max(losses, key=losses.__getitem__)
        if losses[worst] > 0 and sweep.loss(sweep.row(system, worst, located)).strong:
            cost = f"{percentage(losses[worst])} points of {sweep.rate_name}"
            yield f"{sweep.name(system)} relies most on the {parts[worst]}: hiding that part costs {cost}."
        else:
            cosines = {kind: (sweep.row(system, one, located) or {}).get("mean_cosine") for one, kind in parts.items()}
            cosine, kind = min(((one, kind) for kind, one in cosines.items() if one is not None), default=(1, ""))
            moved = f", but its templates move most without the {kind} (a mean cosine of {cosine:.3f})" * bool(kind)
            yield f"No one part costs {sweep.name(system)} more than chance explains{moved}."


def kinds(sweep: Sweep, side: Stretch, name: str = "parts") -> Figure:
    """Of an axis whose levels are names."""
    is_cover, dots, clean_rates = side.axis == "cover", [], []
    names = ["nothing" if is_cover else CLEAN, *(_COVERS.get(kind, str(kind)) for kind in side.levels)]
    x, y = Axis(sweep.rate_title, True, limits=(0, 1)), Axis("Hidden" * is_cover, names=names, reverse=True)
    systems = [system for system in sweep.shown if sweep.value(system).value is not None]
    for place, system in enumerate(systems):
        located = _located(sweep, system, side) if is_cover else ""
        rates = [sweep.value(row) for row in (system, *(sweep.row(system, one, located) for one in side.conditions))]
        values, intervals = [rate.value for rate in rates], [rate.interval for rate in rates]
        lines = [line + beside(place, len(systems)) for line in range(len(names))]
        dots.append(sweep.styled(Series(values, lines, kind="dots", dash=place, intervals=intervals), system))
        clean_rates.append(values[0] or 0)
    panels = [Panel(x, y, dots, x_rules=clean_rates)] if dots else []
    with_clean_points = is_cover and all(_located(sweep, system, side) for system in sweep.shown)
    caption = joined(
        f"A dotted line marks each rate on clean probes. Solid lines are {sweep.clean.intervals}.",
        "Parts differ in size, and only the probe is covered." * is_cover,
        "Faces are aligned as in the clean picture, so each loss is the recognizer's." * with_clean_points,
        overlays.unplotted(sweep.clean, systems),
        sweep.scope,
    )
    title = "with one part hidden, beside the whole face" if is_cover else f"by {side.title}"
    return Figure(name, f"{sweep.rate_title} {title}", panels, caption)


def _outline() -> Series:
    turn = np.linspace(0, 2 * np.pi, 41)
    rings = [np.c_[x + a * np.cos(turn), y + b * np.sin(turn)].round(3).tolist() for x, y, a, b in _ELLIPSES]
    xs, ys = zip(*(point for line in (*rings, *_STROKES) for point in (*line, (None, None))), strict=True)
    return Series(xs, ys, colour=1)


def _maps(sweep: Sweep) -> Figure:
    found = {system_of(one): one for one in sweep.about["maps"]}
    maps = [(system, found[system_of(system)]) for system in sweep.shown if system_of(system) in found]
    if not maps:
        return Figure("cover-maps", "Sliding cover", [])
    measures = {"loss": f"{sweep.rate_title} worse by (% points)", "shift": "Shift towards impostors"}
    scales = {key: Axis(label, percent=True, spans=[0, 0.05]) for key, label in measures.items()}
    x, y = (
        Axis("Eye distances across", spans=(-1.55, 1.55)),
        Axis("Eye distances down", spans=(-1, 1.9), reverse=True),
    )
    panels = [
        Panel(x, y, [_outline()], f"{sweep.name(system)}: {_MAPS[key]}", Heatmap(one["x"], one["y"], one[key], scale))
        for system, one in maps
        for key, scale in scales.items()
    ]
    side, probes = number(maps[0][1]["side"]), counted(maps[0][1]["probes"], "probe")
    caption = joined(
        f"A square of {side} eye distances hides each place in turn, on {probes} aligned as in the clean picture.",
        f"Brighter places matter more. The map of errors shows how much worse {sweep.rate_name} gets. The map of",
        "scores shows how far the mean same-person score moves towards the mean different-person score. That tells",
        "what a strong recognizer relies on before it makes errors. The face is only a sketch.",
        overlays.unplotted(sweep.clean, (system for system, _ in maps)),
        sweep.scope,
    )
    return Figure("cover-maps", "What a sliding cover costs at each place", panels, caption)
