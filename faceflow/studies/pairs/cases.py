"""What cases.html shows of a pair list: each recognizer's worst errors, and the images that failed."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.studies.cases import CaseSection, failure_section
from faceflow.studies.pairs.measurement import Measured
from faceflow.studies.pairs.scoring import draw_pairs
from faceflow.studies.split import Split

SHOWN_ERRORS = 4


def case_sections(split: Split, dataset: xr.Dataset, rows: list[Measured]) -> list[CaseSection]:
    best = {row.index[0]: row for row in sorted(rows, key=lambda row: row.result["accuracy"])}
    jobs = {
        "/".join(row.key.values()): job
        for _, row in sorted(best.items())
        if (job := _worst_errors(split, dataset, row))
    }
    caption = "The pairs that this recognizer's best row judged most wrongly, shown at their unperturbed eyes."
    drawn = documents(split.run, "cases", list(jobs.values()))
    sections = [
        CaseSection(title=f"Errors of {name}", caption=caption, rows=own) for name, own in zip(jobs, drawn, strict=True)
    ]
    total = sum(np.count_nonzero(dataset[f"{side}_failure"]) for side in ("gallery", "probe"))
    return [
        *sections,
        failure_section(["Image", "Side", "Recognizer", "Eyes", "Reason"], _failures(dataset), int(total)),
    ]


def _worst_errors(split: Split, dataset: xr.Dataset, row: Measured) -> Job | None:
    distance, same = dataset["pair_distance"].values[row.index], dataset["same"].values
    wrong = np.flatnonzero(~row.right & ~np.isnan(distance))
    wrong = wrong[np.argsort(distance[wrong], kind="stable")]
    shown = np.concatenate([wrong[~same[wrong]][:SHOWN_ERRORS], wrong[same[wrong]][::-1][:SHOWN_ERRORS]])
    if not len(shown):
        return None
    images, condition, model = split.images, split.conditions[row.index[1]], split.models[row.key["recognizer"]]
    entry, probe = dataset["pair_entry"].values[shown], dataset["pair_probe"].values[shown]
    rows = np.stack([split.gallery[entry], split.probes[probe]], 1).ravel()
    points = np.stack([condition.gallery.points[entry], condition.probes.points[probe]], 1).reshape(len(rows), -1, 2)
    names = images.manifest.table["image"].iloc[rows].tolist()
    labels = [f"{'One person, rejected' if same[at] else 'Two people, accepted'} at {distance[at]:.3g}" for at in shown]
    key = fingerprint("pairs", model, images.keys(rows, points), names, labels)
    call = Call(draw_pairs, (model, images.shots(rows, points), names, labels))
    return Job(key, call, images.subjects[rows].tolist(), model.blocks)


def _failures(dataset: xr.Dataset) -> Iterator[list[str]]:
    recognizers, sources = dataset["recognizer"].values, dataset["eyes"].values
    for side in ("gallery", "probe"):
        names, codes = dataset[side].values, dataset[f"{side}_failure"].values
        for recognizer, eyes, image in np.argwhere(codes):
            reason = dataset.attrs["failures"][codes[recognizer, eyes, image]]
            yield [str(names[image]), side, str(recognizers[recognizer]), str(sources[eyes]), reason]
