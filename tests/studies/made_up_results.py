"""A results.zarr made the slow, plain way from given distances."""

import numpy as np
import xarray as xr

from faceflow.experiment.statistics import Statistics
from faceflow.results import comparison
from faceflow.results import export as exporting
from faceflow.results.all_pairs import AllPairs, choose_threshold
from faceflow.results.searches import Searches

ROW = ("recognizer", "eyes", "committee")


def compare(first, second, layout=Searches, **options):
    return comparison.compare(layout(first, Statistics()), layout(second, Statistics()), **options)


def export(dataset, *arguments, layout=Searches):
    return exporting.export(layout(dataset, Statistics()), *arguments)


def region_row(distance, subjects, held_out):
    """The summary row of all pairs, at the threshold that `held_out` (distances, subjects) gives."""
    variables = {
        "distance": (("recognizer", "case", "image", "other"), distance[None, None]),
        "threshold": (("recognizer", "case"), np.array([[choose_threshold(*held_out)[0]]])),
    }
    results = AllPairs(
        xr.Dataset(variables, {"recognizer": ["pca"], "case": ["1"], "subject": ("image", subjects)}), Statistics()
    )
    return results.measure(results.rows[0]).summary()


def slow_rank(distances, subject, gallery_subjects):
    best = {}
    for distance, other in zip(distances, gallery_subjects, strict=True):
        if not np.isnan(distance):
            best[other] = min(distance, best.get(other, np.inf))
    return sum(distance <= best[subject] for distance in best.values()) if subject in best else 0


def results_of(distance, probe_subjects, gallery_subjects, *, eyes=("marked",), committees=("single",), **more):
    """`distance` is (eyes, committees, probes, gallery), or just the last two. A row of NaN is a failed probe."""
    probe_subjects, gallery_subjects = np.array(probe_subjects, str), np.array(gallery_subjects, str)
    shape = (1, len(eyes), len(committees), len(probe_subjects), len(gallery_subjects))
    distance = np.asarray(distance, np.float32).reshape(shape)
    rank = np.zeros(shape[:4], np.int32)
    for index in np.ndindex(shape[:4]):
        rank[index] = slow_rank(distance[index].tolist(), probe_subjects[index[3]], gallery_subjects.tolist())
    probe, entry = np.nonzero(probe_subjects[:, None] == gallery_subjects)
    order = np.argsort(distance, axis=-1, kind="stable")[..., :3]
    nearest = np.take_along_axis(distance, order, -1)
    missing = np.isnan(distance[:, :, 0])
    variables = {
        "ran": (ROW, np.ones(shape[:3], bool)),
        "mated": ("probe", np.isin(probe_subjects, gallery_subjects)),
        "rank": ((*ROW, "probe"), rank),
        "probe_failure": ((*ROW[:2], "probe"), missing.all(axis=3).astype(np.int16)),
        "gallery_failure": ((*ROW[:2], "gallery"), missing.all(axis=2).astype(np.int16)),
        "distance": ((*ROW, "probe", "gallery"), distance),
        "candidate_entry": ((*ROW, "probe", "candidate"), np.where(np.isnan(nearest), -1, order).astype(np.int32)),
        "candidate_distance": ((*ROW, "probe", "candidate"), nearest),
        "genuine": ((*ROW, "pair"), distance[..., probe, entry]),
        "genuine_probe": ("pair", probe.astype(np.int32)),
        "genuine_entry": ("pair", entry.astype(np.int32)),
    }
    coords = {
        "recognizer": ["pca"],
        "eyes": list(eyes),
        "committee": list(committees),
        "probe": [f"probe{i}.jpg" for i in range(shape[3])],
        "gallery": [f"entry{i}.jpg" for i in range(shape[4])],
        "probe_subject": ("probe", probe_subjects),
        "gallery_subject": ("gallery", gallery_subjects),
        "probe_eyes": ("eyes", list(eyes)),
    }
    return xr.Dataset(variables | more, coords, {"failures": ["", "no face found"]})


def random_results(subjects=60, *, apart=(3.0,), probes_each=1, strangers=0, seed=0, **options):
    """Unit normal distances, with the genuine ones lower by `apart`, which has a value for each result row."""
    names = [f"person{i:04}" for i in range(subjects + strangers)]
    probes, gallery = np.repeat(names, probes_each), np.array(names[:subjects])
    noise = np.random.default_rng(seed).standard_normal((len(probes), subjects))
    same = probes[:, None] == gallery
    return results_of([noise - same * gap for gap in apart], probes, gallery, **options)


def without_matrix(dataset, width=0.01):
    """As a large run stores it: the impostor distances in bins."""
    impostor = dataset.probe_subject.values[:, None] != dataset.gallery_subject.values
    edges = np.arange(-8, 8, width, dtype=np.float32)
    counts = np.apply_along_axis(lambda row: np.histogram(row, edges)[0], -1, dataset.distance.values[..., impostor])
    binned = dataset.drop_vars("distance").assign(impostor_count=((*ROW, "bin"), counts))
    return binned.assign_coords(bin_low=("bin", edges[:-1]), bin_high=("bin", edges[1:]))


def with_misses(missed, probes=range(40)):
    """Forty subjects, each probe at rank 1 but the `missed` ones, which are last."""
    distance = 1 - np.eye(40)
    distance[list(missed), list(missed)] = 2
    probes = list(probes)
    return results_of(distance[probes], probes, range(40)).assign_coords(probe=[f"{i}.jpg" for i in probes])
