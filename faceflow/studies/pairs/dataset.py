"""A pair list's results.zarr, and the same as a table for people."""

import numpy as np
import pandas as pd
import xarray as xr

from faceflow.datasets.pairs import PairList
from faceflow.matching.scanning import DISTANCE_COMMITTEES
from faceflow.studies.pairs.matching import Scored
from faceflow.studies.pairs.measurement import Measured
from faceflow.studies.split import Split
from faceflow.studies.statistics.run import FACTORS


def as_dataset(
    split: Split, pairs: PairList, committees: dict[str, tuple[str, ...]], scored: dict[tuple[str, str], Scored]
) -> xr.Dataset:
    """`committees` holds each recognizer's. The variables are described in docs/pairs.md."""
    conditions = [condition.label for condition in split.conditions]
    used = [name for name in DISTANCE_COMMITTEES if any(name in own for own in committees.values())]
    ran = np.array([[[name in own for name in used]] * len(conditions) for own in committees.values()])
    table = [[scored[label, condition] for condition in conditions] for label in committees]
    distance = np.array([[row.distance[list(map(DISTANCE_COMMITTEES.index, used))] for row in rows] for rows in table])
    distance[~ran] = np.nan
    reasons = np.array([[[*row.gallery_failures, *row.probe_failures] for row in rows] for rows in table], "S")
    known, codes = np.unique(np.append(b"", reasons), return_inverse=True)
    failures = np.split(codes[1:].reshape(reasons.shape).astype(np.int16), [len(split.gallery)], axis=2)
    images, subjects = split.images.manifest.table["image"].to_numpy(object), split.images.subjects
    return xr.Dataset(
        {
            "ran": (FACTORS, ran),
            "pair_distance": ((*FACTORS, "pair"), distance),
            "faces": (FACTORS[:2], [[row.faces for row in rows] for rows in table]),
            "gallery_failure": ((*FACTORS[:2], "gallery"), failures[0]),
            "probe_failure": ((*FACTORS[:2], "probe"), failures[1]),
        },
        {
            **dict(zip(FACTORS, (list(committees), conditions, used), strict=True)),
            "gallery": images[split.gallery],
            "gallery_subject": ("gallery", subjects[split.gallery]),
            "probe": images[split.probes],
            "probe_subject": ("probe", subjects[split.probes]),
            "pair_entry": ("pair", np.searchsorted(split.gallery, pairs.images[:, 0])),
            "pair_probe": ("pair", np.searchsorted(split.probes, pairs.images[:, 1])),
            "same": ("pair", pairs.same),
            "fold": ("pair", pairs.fold + 1),
        },
        {"failures": [reason.decode(errors="replace") for reason in known]},
    )


def pair_table(dataset: xr.Dataset, rows: list[Measured]) -> pd.DataFrame:
    """Each pair's distance and verdict, for each result row."""
    listed = {
        "fold": dataset["fold"].values,
        "gallery": dataset["gallery"].values[dataset["pair_entry"].values],
        "probe": dataset["probe"].values[dataset["pair_probe"].values],
        "same": dataset["same"].values,
    }
    distance = dataset["pair_distance"].values
    return pd.concat(
        pd.DataFrame({**row.key, **listed, "distance": distance[row.index], "right": row.right}) for row in rows
    )
