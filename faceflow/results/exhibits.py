"""The parts of cases.html that every study shares: sheets drawn through the cache, and the list of failed images."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.pipeline.images import Images
from faceflow.pipeline.located import Located
from faceflow.pipeline.versions import code_version
from faceflow.results.pictures import MOST_LISTED, PictureSection, failure_section
from faceflow.results.views import Sheet, draw_sheet


def draw(run: Run, images: Images, sheets: Sequence[Sheet]) -> list[PictureSection]:
    """Those that have examples with faces. A template shows its first image."""
    names, jobs = pd.Series(images.manifest.names), []
    for whole in sheets:
        examples = [one for one in whole.examples if not any(np.isnan(view.points[:2]).any() for view in one.views)]
        if not (sheet := whole._replace(examples=examples)).examples:
            continue
        shown = np.flatnonzero(names.isin([view.name for _, views in sheet.examples for view in views]).to_numpy())
        key = fingerprint(code_version(draw_sheet), sheet, np.sort(images.keys(shown)))
        urls = dict(zip(names.iloc[shown[::-1]], images.urls[shown[::-1]], strict=True))
        jobs.append(Job(key, Call(draw_sheet, (sheet, urls)), images.subjects[shown].tolist()))
    return documents(run, "cases", jobs, images.are_small)


def failed_images(
    dataset: xr.Dataset, training: Located | None = None, pooled: Sequence[Located] = (), words: Mapping[str, str] = {}
) -> PictureSection:
    """A row for each image and reason, with the recognizers and eye sources (in `words`) that it failed for."""
    rows: list[list[str]] = []
    total = 0
    recognizers, eyes = dataset["recognizer"].values, np.array([words.get(one, one) for one in dataset["eyes"].values])
    for role in ("probe", "gallery"):
        codes = dataset[f"{role}_failure"].values
        r, e, image = np.nonzero(codes)
        found = np.unique(np.stack([image, codes[r, e, image]], 1), axis=0)
        total += len(found)
        for index, code in found[: MOST_LISTED - len(rows)]:
            where = codes[..., index] == code
            sources, users = ", ".join(eyes[where.any(0)]), ", ".join(recognizers[where.any(1)])
            rows.append([str(dataset[role].values[index]), role, dataset.attrs["failures"][code], sources, users])
    failed = zip(training.names, training.failures, strict=True) if training else ()
    left_out = [[name, "train", reason.decode(), "", ""] for name, reason in failed if reason]
    names = (faces.images.manifest.table["image"].iloc[faces.rows] for faces in pooled)
    members = {one for own, faces in zip(names, pooled, strict=True) for one in zip(own, faces.failures, strict=True)}
    left_out += [[name, "part of a template", reason.decode(), "", ""] for name, reason in sorted(members)]
    headers = ("Image", "Role", "Reason", "Eyes", "Recognizers")
    return failure_section(headers, chain(rows, left_out), total + len(left_out))
