import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg

from faceflow.errors import InputError
from faceflow.plugins import finding
from faceflow.recognizers import lda
from faceflow.recognizers.base import TrainingSet
from faceflow.recognizers.eigenvectors import normalise
from faceflow.recognizers.lda import LDA
from tests.recognizers.sittings import cut, enrolled, generated, recognised, trained, training_set


@pytest.mark.parametrize("shrinkage", [0, 0.1])
def test_distances_agree_with_the_generalised_eigenproblem(shrinkage):
    training, gallery, probes = generated()
    training = training[2:]  # the first subject has fewer images
    recognizer = trained(LDA(components=40, shrinkage=shrinkage), training)
    faces = training_set(recognizer, training)
    rows = normalise(faces.crops, LDA.crop).astype(float)
    basis = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:40].T
    reduced = (rows - rows.mean(0)) @ basis
    means = np.array([reduced[faces.subjects == subject].mean(0) for subject in faces.subjects])
    within = (reduced - means).T @ (reduced - means)
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / 40 * np.eye(40)
    axes = basis @ scipy.linalg.eigh(means.T @ means, within)[1][:, -faces.subjects.max() :]
    crops = cut(LDA, probes), cut(LDA, gallery)
    first, second = ((normalise(some, LDA.crop) - rows.mean(0)) @ axes for some in crops)
    expected = -first @ second.T / np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    np.testing.assert_allclose(recognizer.distances(*map(recognizer.embed, crops)), expected, atol=0.01)


@pytest.mark.parametrize("copies", [1, 25, 81])
def test_copies_are_distinct_and_start_with_the_original(copies):
    offsets = LDA(copies=copies, step=0.03).training_offsets
    assert np.unique(offsets, axis=0).shape == (copies, 2, 2)
    assert not offsets[0].any() and np.abs(offsets).max() == (0.03 if copies > 1 else 0)


def test_perturbed_copies_withstand_misplaced_eyes(monkeypatch):
    monkeypatch.setattr(lda, "_PCA_FACES", 300)
    training, gallery, _ = generated()
    random = np.random.default_rng(0)
    misplaced = [replace(face, eyes=face.eyes + random.normal(0, 3.5, (2, 2))) for face in gallery * 12]
    plain, robust = (
        recognised(recognizer, enrolled(recognizer, misplaced), enrolled(recognizer, gallery))
        for recognizer in (trained(LDA(), training[::2]), trained(LDA(copies=25, step=0.08), training[::2]))
    )
    assert robust > plain


def test_memory_does_not_grow_with_the_faces(monkeypatch):
    monkeypatch.setattr(lda, "_PCA_FACES", 50)
    faces, peaks = training_set(LDA, generated()[0]), []
    for repeats in (12, 36):
        many = TrainingSet(np.tile(faces.crops, (repeats, 1, 1)), np.tile(faces.subjects, repeats))
        tracemalloc.start()
        LDA(components=20).train(many)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(("images", "copies"), [(96, 1), (24, 25)])
def test_training_stays_within_its_projection(images, copies):
    recognizer = LDA(components=100, copies=copies)
    faces = training_set(recognizer, generated()[0][:images])
    tracemalloc.start()
    recognizer.train(faces)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= recognizer.training_bytes(images)


def test_one_image_a_subject_needs_copies():
    singles = generated()[0][:20:4]
    with pytest.raises(InputError, match="two or more different images"):
        trained(LDA(), singles)
    recognizer = trained(LDA(copies=25), singles)
    assert recognizer.embed(cut(LDA, singles)).shape == (5, 4)


def test_two_subjects_are_too_few():
    with pytest.raises(InputError, match="three training subjects"):
        trained(LDA(), generated()[0][:8])


@pytest.mark.parametrize("options", [{"copies": 9}, {"copies": True}, {"shrinkage": 2}, {"step": 3}, {"components": 1}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        finding.create("recognizer", "lda", options)
