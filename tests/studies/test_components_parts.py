from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from faceflow.experiment.file import load_experiment
from faceflow.recognizers.eigenregions import Eigenregions
from faceflow.recognizers.pca import DISTANCES, PCA
from faceflow.studies.components import protocol
from tests.studies.made_up_results import region_row


@pytest.mark.parametrize("seed", range(20))
def test_the_sets_share_no_subject_and_keep_their_limits(seed, monkeypatch):
    monkeypatch.setattr(protocol, "MOST_HELD_OUT_IMAGES", 12)
    random = np.random.default_rng(seed)
    subjects = random.permutation(np.repeat(np.arange(30), random.integers(1, 15, 30))).astype(str).astype(object)
    roles = np.where([int(subject) < 20 for subject in subjects], "train", "probe")
    sets = protocol.divide("faces.csv", subjects, roles, seed)
    assert sum(len(set(subjects[rows])) for rows in sets) == len(set(subjects[np.concatenate(sets)]))
    assert 2 <= len(set(subjects[sets.held_out])) < len(sets.held_out) <= 12
    order = random.permutation(len(subjects))
    shuffled = protocol.divide("faces.csv", subjects[order], roles[order], seed)
    assert sorted(subjects[order][shuffled.held_out]) == sorted(subjects[sets.held_out])


@pytest.mark.parametrize("pixels", [12, 60])
@pytest.mark.parametrize("distance", DISTANCES)
def test_region_pca_has_each_distance_and_a_fixed_count(distance, pixels):
    teaching, faces = np.split(np.random.default_rng(0).normal(size=(40, pixels)), [30])
    regions = Eigenregions(distance, components=7)
    regions.load(regions.learn(teaching, faces, np.arange(10) // 2))
    templates = regions.embed(faces)
    _, spread, vectors = np.linalg.svd(teaching - teaching.mean(0), full_matrices=False)
    plain, deviations = (faces - teaching.mean(0)) @ vectors[:7].T, spread[:7] / np.sqrt(29)
    white, unit = plain / deviations, plain / np.linalg.norm(plain, axis=1, keepdims=True)
    expected = {
        "euclidean": cdist(plain, plain),
        "cityblock": cdist(plain, plain, "cityblock"),
        "mahalanobis-l2": cdist(white, white),
        "mahalanobis-l1": cdist(white, white, "cityblock"),
        "mahalanobis-angle": cdist(white, white, "cosine") - 1,
        "yambor-angle": -(unit / deviations) @ unit.T,
    }
    np.testing.assert_allclose(PCA(distance).distances(templates, templates), expected[distance], atol=1e-4)


def test_binning_the_impostors_of_a_large_set_changes_no_rate(monkeypatch):
    random, subjects = np.random.default_rng(0), np.arange(600) // 3
    faces = random.normal(size=(200, 8))[subjects] + random.normal(size=(600, 8))
    distance = cdist(faces, faces).astype(np.float32)
    distance[5], distance[:, 5] = np.nan, np.nan
    sets = distance[90:, 90:], subjects[90:], (distance[:90, :90], subjects[:90])
    exact = region_row(*sets)
    monkeypatch.setattr("faceflow.results.all_pairs.MOST_RESAMPLED_PAIRS", 10)
    binned = region_row(*sets)
    for name in ("eer", "accuracy", "fmr", "fnmr", "impostor_pairs"):
        assert binned[name] == pytest.approx(exact[name])
    assert binned["eer_interval"] == pytest.approx(exact["eer_interval"], abs=0.015)
    assert binned["fmr_interval"] is None


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "examples").glob("*components*.toml")))
def test_the_examples_load(path):
    assert load_experiment(path).study == "components"
