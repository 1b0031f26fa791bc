"""The sensitivity study's page: the tolerated eye errors, the maps and the curves."""

from collections.abc import Iterator, Sequence

import numpy as np

from faceflow.matching.forced_errors import CURVES, DRAWS, MAPS, POINTS, REACH, angle_of, scale_of
from faceflow.report import deploying, discard, failures, groups, trend, wording
from faceflow.report.figures import Axis, Figure, Heatmap, Panel, Series
from faceflow.report.opening import contest
from faceflow.report.opening.chart import dots
from faceflow.report.opening.gauge import Gauge
from faceflow.report.opening.story import setup
from faceflow.report.opening.weakness import weakest_group
from faceflow.report.parts import Page, Section, Summary
from faceflow.report.rows import ResultRows, basis, bracketed, grouped, in_order, key_of
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.results.rates import UNDER_ERROR

KINDS = {
    "eye1": "the image's left eye alone",
    "eye2": "the image's right eye alone",
    "both": "both eyes together",
    "shift_x": "horizontal shift",
    "shift_y": "vertical shift",
    "scale": "scale",
    "rotation": "rotation",
    POINTS: "every point at random (SD)",
}
_RATES = {"rank1": "Rank 1", "fnmr": "False non-match rate"}
_HALFWAY = (REACH // 2, 3 * REACH // 2)  # places along a curve


def page(summary: Summary, history: Sequence[Summary]) -> Page:
    study, results = summary["sensitivity"], ResultRows(summary, unnamed="committee")
    rows: dict[str, Summary] = {
        results.system(result): result | row | {"mark": _mark(results, result)}
        for result, row in zip(results.all, study["rows"], strict=True)
    }
    intervals, gauge = results.intervals, Gauge(results, UNDER_ERROR)
    told = [_tolerated_at_threshold(study, rows), *_each_result(results, rows if len(rows) > 1 else {})]
    sections = [
        Section("Result", [*told, _result_table(results, rows), _kind_table(study, rows, intervals), _method(results)]),
        Section("One system against another", [contest.standings(gauge)]),
        Section("Maps of eye errors", [_maps(study, number, *named) for number, named in enumerate(rows.items(), 1)]),
        Section("Shift, scale and rotation", [_curves(study, rows, intervals), _curve_table(study, results, rows)]),
        Section("Errors in every point", _random_errors(study, rows, intervals)),
        _threshold_section(study, results, rows),
        Section("Score against the mate", [_mate_scores(study, results, rows)]),
        *[deploying.section(results)] * (not study["ideal"]),
        *groups.sections(results),
        discard.section(results),
        Section("Failures", [failures.table(results)]),
        trend.section(results, history),
    ]
    ideal = "Ideal data. The probes are the gallery images themselves, so the rates show the eye error's effect alone."
    notices = [ideal] * study["ideal"] + deploying.notices(results)
    return Page("Sensitivity to eye errors", _finding(gauge, rows), sections, "", notices, chart=_chart(gauge, rows))


def _mark(results: ResultRows, row: Summary) -> dict[str, int]:
    """A recognizer's sources of eyes share its colour, in shades."""
    colour, source = results.colour(row["recognizer"]), results.eyes.index(row["eyes"])
    return {"colour": colour, "shade": source, "dash": source if results.eyes[1:] else colour}


def _share(error: float) -> str:
    return f"{100 * error:.{1 if error < 0.0095 else 2}g}\N{NO-BREAK SPACE}%"


def _points(rate: float) -> str:
    return f"{100 * rate:.3g} point" + "s" * (f"{100 * rate:.3g}" != "1")


def _tolerate(tolerances: dict[str, Summary | None], verb: str = "identifies") -> str:
    told, unit = [], ("an eye error of ", " of the eye distance")
    for name, tolerated in tolerances.items():
        if tolerated is None:
            told.append(f"{name} {verb} too few probes to tell")
            continue
        bound = "at least" if tolerated["at_least"] else "about"
        told.append(f"{name} tolerates {unit[0]}{bound} {_share(tolerated['estimate'])}{unit[1]}")
        unit = "", ""
    return "; ".join(told)


def _at_threshold(rows: dict[str, Summary]) -> dict[str, Summary]:
    """Earlier runs have none."""
    return {name: own | {"mark": row["mark"]} for name, row in rows.items() if (own := row.get("at_threshold"))}


def _finding(gauge: Gauge, rows: dict[str, Summary]) -> list[str]:
    results, ranked = gauge.rows, gauge.contestants()
    cost = _points(results.summary["sensitivity"]["tolerance"])
    verdicts = _tolerate({name: row["tolerated"]["any"] for name, row in rows.items() if results.works(row)})
    leaders = ranked or results.working or results.all
    best = {name: row for name, row in rows.items() if key_of(row) == key_of(leaders[0])}
    best_recognizer = contest.best_recognizer(gauge, ranked)
    return [
        best_recognizer and wording.joined(best_recognizer, setup(gauge)),
        failures.unusable(results),
        f"At a cost of {cost} of rank 1, {verdicts}." * bool(verdicts),
        contest.best_locator(gauge, [row["recognizer"] for row in ranked]),
        wording.joined(*_each_result(results, best), weakest_group(results, leaders)),
        wording.joined(
            "The perturbation study measures how much of such a loss can be won back.", failures.finding(results)
        ),
    ]


def _chart(gauge: Gauge, rows: dict[str, Summary]) -> Figure | None:
    rates = {"No forced error": "rank1", "Mean over the forced errors": UNDER_ERROR}
    marks = {label: [bracketed(row, rate) for row in rows.values()] for label, rate in rates.items()}
    return dots(Gauge(gauge.rows, "rank1"), rows, marks) if gauge.contestants() else None


def _tolerated_at_threshold(study: Summary, rows: dict[str, Summary]) -> str:
    judged = _at_threshold(rows)
    verdicts = _tolerate({name: own["tolerated"]["any"] for name, own in judged.items()}, "accepts")
    return f"At a threshold, where the FNMR may rise by {_points(study['tolerance'])}, {verdicts}." * bool(judged)


def _each_result(results: ResultRows, rows: dict[str, Summary]) -> Iterator[str]:
    errors = results.summary["sensitivity"]["errors"]
    for name, row in rows.items():
        text = f"Without a forced error, {name} identifies {wording.percent(row['rank1'])} of "
        text += wording.counted(row["mated"], "probe") + "."
        left = {KINDS[kind]: min(curve["rank1"][step] for step in _HALFWAY) for kind, curve in row["curves"].items()}
        worst, mildest = min(left, key=left.__getitem__), max(left, key=left.__getitem__)
        if left[worst] < min(left[mildest], row["rank1"]):
            text += (
                f" With each eye off by {_share(errors[_HALFWAY[1]])} of the eye distance, {worst} leaves as little as "
                f"{wording.percent(left[worst])} and {mildest} {wording.percent(left[mildest])}."
            )
        if random := row["tolerated"].get(POINTS):
            text += (
                f" Its rank 1 tolerates random errors in {_fitted(row)} with an SD of "
                f"{'at least' if random['at_least'] else 'about'} {_share(random['estimate'])}."
            )
        if (tolerated := row["tolerated"]["any"]) and not tolerated["error"]:
            text += (
                " Even the least error that was measured can cost too much, so the tolerated one is interpolated; "
                "a smaller step under [sensitivity] would measure it."
            )
        if failed := failures.failed_images(row, results.item):
            text += f" {failed} failed; the misses they cause are counted."
        yield text


def _fitted(row: Summary) -> str:
    return "all five points" if row[POINTS]["fitted"] == 5 else "both eyes"


def _tolerated(tolerated: Summary | None) -> Bracketed | None:
    return Bracketed(tolerated["estimate"], tolerated["interval"]) if tolerated else None


def _result_table(results: ResultRows, rows: dict[str, Summary]) -> Table:
    names = {"rank1": "Rank 1", UNDER_ERROR: "Rank 1 under error"}
    rates = [rate for rate in names if rate in results.all[0]]
    columns = [Column("Mated probes", "count"), Column("Failed", "count"), *(Column(names[r], "rate") for r in rates)]
    columns += [Column("Tolerated error", "rate"), Column("In pixels", "number", 1), Column("Largest measured", "rate")]
    columns += [Column("Tolerated at the threshold", "rate")] * bool(judged := _at_threshold(rows))
    lines = []
    for name, row in rows.items():
        tolerated = row["tolerated"]["any"]
        sizes = [tolerated["estimate"] * row["eye_distance"], tolerated["error"]] if tolerated else [None, None]
        cells = [row["mated"], row["failed"], *(bracketed(row, rate) for rate in rates), _tolerated(tolerated), *sizes]
        cells += [_tolerated(judged[name]["tolerated"]["any"]) if name in judged else None] * bool(judged)
        lines.append((row, cells))
    averaged = "\u201cRank 1 under error\u201d is its mean over all forced shifts, scalings and rotations."
    caption = wording.joined(
        "Rank 1 is measured without a forced error.",
        averaged * (UNDER_ERROR in rates),
        "The tolerated error is how far an eye may move in any way before rank 1 falls by more than",
        f"{_points(results.summary['sensitivity']['tolerance'])}. It is in percent of the eye distance, and in pixels",
        "for the median probe. It is interpolated between the largest error that was measured and tolerated, and the",
        f"next one. {results.brackets}",
    )
    return results.table("sensitivity", "Tolerated eye error", columns, lines, caption, folded=False)


def _kind_table(study: Summary, rows: dict[str, Summary], intervals: str, rate: str = "rank1") -> Table:
    cells: list[list[Cell]] = [
        [words[0].upper() + words[1:], *(_tolerated(row["tolerated"][kind]) for row in rows.values())]
        for kind, words in KINDS.items()
        if any(kind in row["tolerated"] for row in rows.values())
    ]
    caption = (
        f"How far an eye may move, in percent of the eye distance, with {intervals}. No larger error than "
        f"{_share(study['errors'][-1])} is judged, so that value means \N{LEFT DOUBLE QUOTATION MARK}at least"
        "\N{RIGHT DOUBLE QUOTATION MARK}."
    )
    columns = [Column("Error"), *(Column(name, "rate") for name in rows)]
    if rate == "fnmr":
        return Table("tolerated-at-threshold", "Tolerated error at the threshold, by kind", columns, cells, caption)
    return Table("tolerated-by-kind", "Tolerated error by kind", columns, cells, caption)


def _method(results: ResultRows) -> str:
    sources = in_order(results.source_in_words(results.probe_source(eyes)) for eyes in results.eyes)
    tolerance = results.summary["sensitivity"]["tolerance"]
    refined = " Where that cost is passed, errors finer than the step were measured." * (UNDER_ERROR in results.all[0])
    return (
        f"Each probe is aligned at its {' or '.join(sources)} eyes plus a forced error, and searched once in an "
        "undisturbed gallery. An error is tolerated if neither it nor any smaller one that was measured costs more "
        f"than {_points(tolerance)} of rank 1.{refined} A failed probe is a miss; a probe with no mate in the gallery "
        "is left out. With few probes, chance alone can cost that much, so read the intervals."
    )


def _maps(study: Summary, number: int, name: str, row: Summary) -> Figure:
    errors, least = study["errors"][:: row["stride"]], row["rank1"] - study["tolerance"]
    scale = Axis("Rank 1", percent=True, limits=(0, 1))
    panels = [
        Panel(
            Axis("To the right (% of eye distance)", percent=True),
            Axis("Downwards (% of eye distance)", percent=True, reverse=True),
            title=f"{name}: {KINDS[kind]}",
            heatmap=Heatmap(errors, errors, row["maps"][kind], scale, least - 1e-9 if least > 0 else None),
        )
        for kind in MAPS
    ]
    caption = (
        f"Rank 1 at {len(errors)} \N{MULTIPLICATION SIGN} {len(errors)} forced errors, in percent of the eye distance. "
        f"The red line encloses the errors that lower it by at most {_points(study['tolerance'])}. The method follows "
        "Riopka and Boult."
    )
    if row["stride"] > 1:
        caption += " This grid is thinned to save time; stride = 1 under [sensitivity] measures all of it."
    return Figure(f"maps-{number}", f"Sensitivity maps of {name}", panels, caption, columns=3)


def _curve_axis(study: Summary, kind: str) -> tuple[Axis, list[float]]:
    """A curve's x axis and its values, in the units in which people think of that error."""
    errors = np.array(study["errors"])
    axis, values = {
        "shift_x": (Axis("Shift to the right (% of eye distance)", percent=True), errors),
        "shift_y": (Axis("Shift downwards (% of eye distance)", percent=True), errors),
        "scale": (Axis("Error in the eye distance", percent=True), scale_of(errors) - 1),
        "rotation": (Axis("Clockwise turn of the eyes (degrees)"), np.degrees(angle_of(errors))),
    }[kind]
    return axis, values.round(6).tolist()


def _panel(axis: Axis, x: list[float], rows: dict[str, Summary], kind: str, rate: str, title: str = "") -> Panel:
    curves = {name: row[POINTS] if kind == POINTS else row["curves"][kind] for name, row in rows.items()}
    series = [
        Series(x, curve[rate], name, intervals=curve[f"{rate}_interval"], **rows[name]["mark"])
        for name, curve in curves.items()
    ]
    limits = (0, 1 if rate == "rank1" else None)
    return Panel(axis, Axis(_RATES[rate], percent=True, limits=limits), series, title, x_rules=[0])


def _curves(study: Summary, rows: dict[str, Summary], intervals: str, rate: str = "rank1") -> Figure:
    panels = [_panel(*_curve_axis(study, kind), rows, kind, rate, KINDS[kind].capitalize()) for kind in CURVES]
    caption = (
        f"Both eyes move, and in every panel each moves up to {_share(study['errors'][-1])} of the eye distance. "
        f"Scale and rotation are about the eyes' midpoint. The bands are {intervals}."
    )
    name = "curves" if rate == "rank1" else f"curves-{rate}"
    return Figure(name, f"{_RATES[rate]} against each kind of error", panels, caption)


def _random_errors(study: Summary, rows: dict[str, Summary], intervals: str) -> list[str | Figure]:
    if not all(POINTS in row for row in rows.values()):
        return []
    axis, x = Axis("SD of each point's error (% of eye distance)", percent=True), study["errors"][REACH:]
    panels = [
        _panel(axis, x, own, POINTS, rate) for rate, own in (("rank1", rows), ("fnmr", _at_threshold(rows))) if own
    ]
    by_points = grouped((_fitted(row), name) for name, row in rows.items())
    fits = "; ".join(f"to {how} for {wording.listed(own)}" for how, own in by_points.items())
    text = (
        "A locator errs in every point at once. Here each gets a random error of its own, along x and along y, and the "
        f"crop is fitted anew: {fits}. "
        "Five points average much of the error out. They need both a locator and a recognizer that use five."
    )
    caption = (
        f"Each point by which a face is aligned gets a random error with this standard deviation (SD), {DRAWS} times "
        f"for each probe. The false non-match rate is at a fixed threshold. The bands are {intervals}."
    )
    return [text, Figure("points", "Rates against random errors in the points", panels, caption)]


def _threshold_section(study: Summary, results: ResultRows, rows: dict[str, Summary]) -> Section:
    if not (judged := _at_threshold(rows)):
        return Section("", [])
    thresholds = [
        f"For {name} it is {results.scale(rows[name]).score(own['threshold'])} ({basis(own['basis'])}), with an FNMR "
        f"of {wording.percent(own[POINTS]['fnmr'][0])} without an error."
        for name, own in judged.items()
    ]
    text = (
        "A strong recognizer keeps its rank 1 long after its scores fall. Here an error is tolerated if the FNMR rises "
        f"by at most {_points(study['tolerance'])}, at the deployed threshold or else the plain search's working one."
    )
    figure, table = (make(study, judged, results.intervals, "fnmr") for make in (_curves, _kind_table))
    return Section("At a threshold", [wording.joined(text, *thresholds), table, figure])


def _curve_table(study: Summary, results: ResultRows, rows: dict[str, Summary]) -> Table:
    keys = {name: results.keyed.title(row) if results.eyes[1:] else name for name, row in rows.items()}
    cells: list[list[Cell]] = [
        [keys[name], error, *(row["curves"][kind]["rank1"][step] for kind in CURVES)]
        for name, row in rows.items()
        for step, error in enumerate(study["errors"])
    ]
    columns = [results.title_column(), Column("Move of each eye", "rate")]
    columns += [Column(KINDS[kind].capitalize(), "rate") for kind in CURVES]
    caption = "A positive move is to the right, downwards, apart or clockwise, in percent of the eye distance."
    return Table("curves", "Rank 1 at each forced error", columns, cells, caption, keys=2, folded=True)


def _mate_scores(study: Summary, results: ResultRows, rows: dict[str, Summary]) -> Figure:
    panels = [
        Panel(
            Axis("Move of each eye (% of eye distance)", percent=True),
            Axis(f"Mean {results.scale(row).name} to the mate", alone=True),
            [
                Series(
                    study["errors"],
                    [*map(results.scale(row).own, curve["mate_distance"])],
                    KINDS[kind],
                    colour=results.spare_colour(index),
                    dash=index,
                )
                for index, (kind, curve) in enumerate(row["curves"].items())
            ],
            name,
            x_rules=[0],
        )
        for name, row in rows.items()
        if any(distance is not None for distance in row["curves"]["scale"]["mate_distance"])
    ]
    caption = (
        "The mean score between a probe and its mate, the enrolled image of the same person. A strong recognizer can "
        "keep its rank 1 while this score drifts towards a threshold. Each recognizer has a scale of its own. "
        "A positive move is to the right, downwards, apart or clockwise."
    )
    return Figure("mate-distance", "What each kind of error does to genuine scores", panels, caption)
