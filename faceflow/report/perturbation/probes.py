"""What the probes were like and how that bears on the result: eye error, time lapse, groups and extremity."""

from faceflow.report import groups
from faceflow.report.figures import Axis, Figure, Panel
from faceflow.report.parts import Section
from faceflow.report.rows import ResultRows
from faceflow.report.tables import Column, Table


def sections(rows: ResultRows) -> list[Section]:
    return [_extremity(rows), _localisation(rows), *groups.sections(rows)]


def _extremity(rows: ResultRows) -> Section:
    entries = [entry for entry in rows.part("extremity") if entry["right"]["count"] + entry["wrong"]["count"]]
    tallest = max(
        (count for entry in entries for side in ("right", "wrong") for count in entry[side]["counts"]), default=1
    )
    panels = [
        Panel(
            Axis("SDs below the mean distance"),
            Axis("Probes", limits=(0, tallest), whole=True),
            [groups.histogram(entry["right"], "right match", 2), groups.histogram(entry["wrong"], "wrong match", 3)],
            f"{rows.title(entry)}, {entry['committee']}",
        )
        for entry in entries
        if entry["eyes"] == rows.main_eyes or all(other["eyes"] != rows.main_eyes for other in entries)
    ]
    which = ", which after perturbation are those of every perturbed face to every gallery image"
    caption = "How far each probe's nearest distance lies below the mean of all its distances"
    caption += f"{which * (rows.committees != ['single'])} (the paper's Fig. 6)."
    columns = [
        column
        for side in ("Right", "Wrong")
        for column in (Column(side, "count"), Column(f"{side}: mean", "number", 2), Column(f"{side}: SD", "number", 2))
    ]
    lines = [(e, [e[side][key] for side in ("right", "wrong") for key in ("count", "mean", "sd")]) for e in entries]
    table = rows.table("extremity", "Extremity of right and wrong matches", columns, lines, "In SDs below the mean.")
    return Section(
        "Nearest distances", [Figure("extremity", "Extremity of the nearest distance", panels, caption), table]
    )


def _localisation(rows: ResultRows) -> Section:
    sources = rows.part("localisation")
    columns = [
        *(Column("Eyes"), Column("Probes located", "count")),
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
        f"Each eye against its mark; the marks are {apart:,.1f} pixels apart on average."
        if apart
        else "No probe has marked eyes, so the error is unknown."
    )
    caption += " An eye that was not found is guessed from the face's box."
    caption += " Of several faces, the marked one is taken, or else the large and central one."
    errors = [
        groups.histogram(source["eye_distances"], f"{source['eyes']} eyes" * (len(sources) > 1), 5 + index)
        for index, source in enumerate(sources)
        if source["eye_distances"]["count"]
    ]
    x = Axis("Error / eye distance", percent=True, limits=(0, None))
    panels = [Panel(x, Axis("Eyes", whole=True), errors, "Localisation error")] if errors else []
    figure, table = groups.breakdown(rows, "localisation", "localisation error", panels)
    return Section(
        "Eye localisation", [Table("localisation", "Localisation error", columns, lines, caption), figure, table]
    )
