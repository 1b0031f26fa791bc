"""Accuracy against the faces scored, over windows, densities and adaptive search."""

from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.names import EYE_PERTURBATION
from faceflow.report.parts import Section
from faceflow.report.rows import LONG_TABLE, Fields, ResultRows
from faceflow.report.tables import Bracketed, Cell, Column, Table
from faceflow.report.wording import counted, percent

MEASURES = ("faces_per_probe", "held_out_rank1", "rank1", "eer")


def section(rows: ResultRows) -> Section:
    trials = (rows.summary.get("tradeoff") or {}).get("recognizers", [])
    columns = [
        *(rows.title_column(), Column("Setting"), Column("Faces a probe", "number")),
        *(Column("Held-out rank 1", "rate"), Column("Test rank 1", "rate"), Column("Test EER", "rate")),
    ]
    lines: list[list[Cell]] = []
    for trial in trials:
        for index, setting in enumerate(trial["settings"]):
            chosen = index == trial["recommended"]
            names = [rows.keyed.title(trial), setting["label"] + " (recommended)" * chosen]
            lines.append([*names, *(Bracketed(setting[key], strong=chosen) for key in MEASURES)])
    caption = "The recommendation rests on the held-out subjects alone; the test rates played no part in it."
    table = Table("tradeoff", "Accuracy and cost of each setting", columns, lines, caption, 2, len(lines) > LONG_TABLE)
    windows = sorted({one["window"] for trial in trials for one in trial["settings"] if one["points"] > 1})
    rates = {"held_out_rank1": "held-out subjects", "rank1": "test subjects"}
    panels = [_panel(rows, trial, windows, *rate) for trial in trials for rate in rates.items()]
    caption = (
        f"Eye perturbation ({EYE_PERTURBATION}) moves each eye over a grid, and scores a face for each pair of places. "
        "A line joins ever denser grids in one window, whose width is in eye distances. An adaptive search scores only "
        "a part of its grid."
    )
    figure = Figure("tradeoff", "Rank 1 against faces scored", panels, caption)
    return Section("Accuracy against cost", [*(recommendation(rows, trial) for trial in trials), figure, table])


def recommendation(rows: ResultRows, trial: Fields) -> str:
    if trial["recommended"] is None:
        return f"No setting can be recommended for {trial['recognizer']}: none could be measured on held-out subjects."
    setting = trial["settings"][trial["recommended"]]
    keys = f'points = {setting["points"]}, window = {setting["window"]:.4g}, search = "{setting["search"]}"'
    single = next((other for other in trial["settings"] if other["points"] == 1), setting)
    rates = f"{percent(single['held_out_rank1'])} and {percent(single['rank1'])}"
    return (
        f"For {trial['recognizer']} with {rows.eyes_in_words(trial['eyes'])}, the recommended setting is {keys}. "
        f"It scores {counted(round(setting['faces_per_probe']), 'face')} a probe, and reaches rank 1 of "
        f"{percent(setting['held_out_rank1'])} on the {counted(trial['held_out_probes'], 'held-out probe')} it was "
        f"chosen on and {percent(setting['rank1'])} in the test."
        + f" The single alignment reaches {rates}."
        * (single is not setting)
    )


def _panel(rows: ResultRows, trial: Fields, windows: list[float], rate: str, subjects: str) -> Panel:
    families: dict[tuple[str, int | None], list[Fields]] = {}
    for setting in sorted(trial["settings"], key=lambda setting: setting["faces_per_probe"]):
        if setting["points"] == 1:
            family: tuple[str, int | None] = ("single alignment", None)
        elif setting["search"] == "adaptive":
            family = ("adaptive search", rows.spare_colour(len(windows)))
        else:
            family = (f"window {setting['window']:.2g}", rows.spare_colour(windows.index(setting["window"])))
        families.setdefault(family, []).append(setting)
    series = [
        Series(
            [s["faces_per_probe"] for s in found], [s[rate] for s in found], label, "joined dots", colour, colour or 0
        )
        for (label, colour), found in families.items()
    ]
    chosen = [] if trial["recommended"] is None else [trial["settings"][trial["recommended"]]]
    series += [Series([setting["faces_per_probe"]], [setting[rate]], "recommended", "ring", None) for setting in chosen]
    title = f"{rows.title(trial)}, {subjects}"
    return Panel(Axis("Faces scored a probe", scale="log"), Axis("Rank 1", True), series, title)
