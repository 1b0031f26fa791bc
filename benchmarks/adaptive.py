"""Adaptive search against the whole grid, on five fresh splits of MUCT's subjects, with detected eyes."""

import numpy as np
import pandas as pd

import faceflow
from benchmarks import sets
from benchmarks.running import figure
from faceflow.engine.cluster import connect
from faceflow.experiment.cluster import Cluster

SEEDS = range(101, 106)
BOTH = [{"name": "pca", "label": search, "search": search} for search in ("adaptive", "exhaustive")]


def _split(table, seed, camera):
    """76 subjects train. The others' first lighting from camera a is enrolled, and their last from `camera` probes."""
    training = table["subject"].isin(np.random.default_rng(seed).choice(table["subject"].unique(), 76, replace=False))
    tested = table[~training].sort_values("lighting")
    gallery, probes = tested.query("camera == 'a'").groupby("subject").head(1), tested[tested["camera"] == camera]
    parts = {"train": table[training], "gallery": gallery, "probe": probes.groupby("subject").tail(1)}
    return pd.concat(part.assign(role=role) for role, part in parts.items())


def measure(data, scratch):
    if not data:
        return
    table = sets.muct(data, scratch)
    settings = {"recognizers": BOTH, "eyes": "detected", "committees": ["single", "nearest"]}
    with connect(Cluster()) as client:
        for camera in "ad":
            manifests = [sets.saved(_split(table, seed, camera), scratch / f"{seed}{camera}.csv") for seed in SEEDS]
            runs = [faceflow.evaluate(settings | {"manifest": path}, scratch / "out", client) for path in manifests]
            rows = pd.concat(run.table for run in runs).query("committee == 'nearest'")
            rows["faces"] /= rows["probes"] - rows["failed"]
            means = rows.groupby("recognizer")[["faces", "rank1", "eer"]].mean() * [1, 100, 100]
            for column, name, unit, target in (
                ("faces", "faces a probe", "", "at most 110"),
                ("rank1", "rank 1", "%", "within 1 point"),
                ("eer", "EER", "%", ""),
            ):
                ours, whole = means[column][["adaptive", "exhaustive"]]
                yield figure(f"Adaptive, camera {camera}: {name}", unit, ours, "whole grid", whole, target)
