"""What a sensitivity run publishes besides its report: arrays, the list of probes, and the cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.arrays import Array, Pixels
from faceflow.datasets.tables import spreadsheet_csv
from faceflow.studies.cases import CaseRow, CaseSection, failure_section, picture
from faceflow.studies.sensitivity.offsets import CURVES, MAPS, STEPS, ForcedErrors

_SHOWN_STEPS = slice(None, None, 4)
_RESULT_KEYS = ("recognizer", "eyes", "probes", "mated", "failed", "failure_rate", "faces", "rank1", "rank1_interval")


@dataclass(frozen=True)
class Row:
    """One recognizer with one eye source."""

    summary: dict[str, Any]
    errors: ForcedErrors
    rank: Array  # (probe, error)
    failures: Array  # (probe,) reasons, b"" for none
    gallery_failures: Array


def result_row(summary: dict[str, Any]) -> dict[str, Any]:
    """The row without a forced error, which is the `single` committee's, for gates and tables."""
    tolerated = summary["tolerated"]["any"]
    extra = {"committee": "single", "eer": None, "tolerated_error": tolerated and tolerated["estimate"]}
    return {key: summary[key] for key in _RESULT_KEYS} | extra


def dataset(rows: Sequence[Row], errors: Array, probes: pd.DataFrame) -> xr.Dataset:
    """`rows` go through the eye sources within each recognizer. Unmeasured cells hold NaN, and rank -1."""
    labels = {key: list(dict.fromkeys(row.summary[key] for row in rows)) for key in ("recognizer", "eyes")}
    mated = probes["mated"].to_numpy()
    map_rank = np.empty((len(rows), len(probes), *rows[0].errors.maps.shape), np.int32)
    for ranks, row in zip(map_rank, rows, strict=True):
        ranks[:] = np.where(row.errors.maps >= 0, row.rank[:, row.errors.maps], -1)
    rates = [np.append((row.rank[mated] == 1).mean(0), np.nan) for row in rows]  # index -1 is the NaN
    tolerated = [row.summary["tolerated"] for row in rows]
    on_map, on_curve = ("map", "y", "x"), ("curve", "error")
    variables: dict[str, tuple[tuple[str, ...], Any]] = {
        "map_rank1": (on_map, [rate[row.errors.maps] for rate, row in zip(rates, rows, strict=True)]),
        "curve_rank1": (on_curve, [rate[row.errors.curves] for rate, row in zip(rates, rows, strict=True)]),
        "tolerated": (
            ("kind",),
            [[one["estimate"] if one else np.nan for one in kinds.values()] for kinds in tolerated],
        ),
        "map_rank": (("probe", *on_map), map_rank),
        "curve_rank": (("probe", *on_curve), [row.rank[:, row.errors.curves] for row in rows]),
        "failed": (("probe",), [row.failures != b"" for row in rows]),
    }
    shape = [len(names) for names in labels.values()]
    texts = labels | {"map": [*MAPS], "curve": CURVES, "kind": [*tolerated[0]], "probe": probes["image"].tolist()}
    return xr.Dataset(
        {
            name: ((*labels, *dimensions), np.reshape(values, (*shape, *np.shape(values[0]))))
            for name, (dimensions, values) in variables.items()
        }
        | {"mated": ("probe", mated)},
        {name: np.array(values, object) for name, values in texts.items()}
        | {"x": errors, "y": errors, "error": errors, "probe_subject": ("probe", probes["subject"].to_numpy(object))},
    )


def probes_csv(rows: Sequence[Row], probes: pd.DataFrame) -> bytes:
    parts = [
        pd.DataFrame(
            {
                "recognizer": row.summary["recognizer"],
                "eyes": row.summary["eyes"],
                "probe": probes["image"].to_numpy(),
                "subject": probes["subject"].to_numpy(),
                "rank": pd.Series(row.rank[:, 0], dtype="Int64").mask(row.rank[:, 0] == 0),
                "share_at_rank1": np.where(probes["mated"], (row.rank == 1).mean(1).round(4), np.nan),
                "failure": _decoded(row.failures),
            }
        )
        for row in rows
    ]
    return spreadsheet_csv(pd.concat(parts, ignore_index=True))


def _decoded(reasons: Array) -> list[str]:
    return [reason.decode(errors="replace") for reason in reasons]


def shown_errors(step: float) -> Array:
    """(row, picture) indices into the full plan: each curve, then the left eye alone going down."""
    errors = ForcedErrors.plan(step, 1)
    return np.vstack([errors.curves, errors.maps[0, :, len(STEPS) // 2]])[:, _SHOWN_STEPS]


def example_section(recognizer: str, image: str, crops: Pixels, step: float) -> CaseSection:
    """`crops` are grey or RGB, at `shown_errors`."""
    titles = ("Both eyes right", "Both eyes down", "Eyes apart", "Eyes turned clockwise", "The image's left eye down")
    labels = [f"{100 * step * steps:+.3g} %" if steps else "no error" for steps in STEPS[_SHOWN_STEPS]]
    pictures = iter(crops)
    return CaseSection(
        title=f"What {recognizer} is shown",
        caption=f"The probe {image} at some of the forced errors, which are in percent of the eye distance.",
        rows=[CaseRow(label=title, pictures=[picture(next(pictures), label) for label in labels]) for title in titles],
    )


def failures(rows: Sequence[Row], probes: Array, gallery: Array) -> CaseSection:
    listed = [
        (names[index], role, row.summary["recognizer"], row.summary["eyes"], *_decoded(reasons[[index]]))
        for row in rows
        for role, names, reasons in (("probe", probes, row.failures), ("gallery", gallery, row.gallery_failures))
        for index in np.flatnonzero(reasons != b"")
    ]
    return failure_section(("Image", "Role", "Recognizer", "Eyes", "Reason"), listed, len(listed))
