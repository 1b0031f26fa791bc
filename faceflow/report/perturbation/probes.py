"""What the probes were like and how that bears on the result: eye error, time lapse, groups and extremity."""

from faceflow.report import groups, names, overlays
from faceflow.report.figures import Axis, Figure, Panel
from faceflow.report.parts import Section
from faceflow.report.rows import ResultRows
from faceflow.report.tables import Column, Table
from faceflow.report.wording import joined


def sections(rows: ResultRows) -> list[Section]:
    return [_extremity(rows), _localisation(rows), *groups.sections(rows)]


def _extremity(rows: ResultRows) -> Section:
    entries = [entry for entry in rows.part("extremity") if entry["right"]["count"] + entry["wrong"]["count"]]
    shown, sides = overlays.main_eyes(rows, entries), ("right", "wrong")
    panels = [
        Panel(
            Axis("Best match: SDs below the mean distance"),
            Axis("Probes", limits=(0, None), whole=True),
            [groups.histogram(entry[side], f"{side} subject", rows.spare_colour(at)) for at, side in enumerate(sides)],
            f"{rows.title(entry)}, {names.committee(entry['committee'])}",
        )
        for entry in shown
    ]
    caption = joined(
        "The number of standard deviations (SDs) by which the distance of a probe's best match lies below the mean of",
        f"all its distances, after {names.EYE_PERTURBATION}.",
        "With eye perturbation, the mean is over all the probe's faces." * (rows.committees != ["single"]),
    )
    columns = [
        column
        for side in ("Right", "Wrong")
        for column in (Column(side, "count"), Column(f"{side}: mean", "number", 2), Column(f"{side}: SD", "number", 2))
    ]
    lines = [(e, [e[side][key] for side in ("right", "wrong") for key in ("count", "mean", "sd")]) for e in entries]
    table = rows.table("extremity", "How far right and wrong matches stand out", columns, lines, caption)
    figure = Figure(
        "extremity", "How far the best match stands out", panels, joined(caption, overlays.scope(rows, shown, entries))
    )
    return Section("Right and wrong best matches", [figure, table])


def _localisation(rows: ResultRows) -> Section:
    sources = rows.part("localisation")
    columns = [
        *(rows.column("eyes"), Column("Probes located", "count")),
        *(Column("Mean error (pixels)", "number", 1), Column("SD (pixels)", "number", 1)),
        *(Column("Mean error / eye distance", "rate"), Column("SD / eye distance", "rate")),
        *(Column("Eyes guessed", "count"), Column("Several faces", "count")),
    ]
    lines = [
        [
            *(source["eyes"], source["probes"]),
            *(source[unit][key] for unit in ("pixels", "eye_distances") for key in ("mean", "sd")),
            *(source["guessed_eyes"], source["several_faces"]),
        ]
        for source in sources
    ]
    apart = next((source["mean_eye_distance"] for source in sources if source["mean_eye_distance"]), None)
    caption = (
        f"How far each located eye lies from its mark. The two marks are {apart:,.1f} pixels apart on average."
        if apart
        else "No probe has marked eyes, so the error is unknown."
    )
    caption += " An eye that was not found is guessed from the face's box."
    caption += " Where an image has several faces, the marked one is taken, or else one that is large and central."
    errors = [
        groups.histogram(source["eye_distances"], rows.eyes_in_words(source["eyes"]), rows.eyes_colour(source["eyes"]))
        for source in sources
        if source["eye_distances"]["count"]
    ]
    x = Axis("Eye error (% of eye distance)", percent=True, limits=(0, None))
    panels = [Panel(x, Axis("Eyes", whole=True), errors, "Localisation error")] if errors else []
    figure, table = groups.breakdown(rows, "localisation", "localisation error", panels)
    return Section(
        "Eye localisation", [Table("localisation", "Localisation error", columns, lines, caption), figure, table]
    )
