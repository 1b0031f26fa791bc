"""Train an Active Appearance Model on marked faces. The constants were chosen on held-out training subjects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.errors import InputError
from faceflow.faces.aam import portrait, shapes
from faceflow.faces.aam.appearance import likeness, triangulate
from faceflow.faces.aam.model import JUDGING_STAGE, Stage, look, pack
from faceflow.faces.aam.portrait import EYE_DISTANCE, EYES, MIDDLE


class Scale(NamedTuple):
    level: int  # of the pyramid
    cell: float  # between histograms, in eye distances
    samples: int  # pixels along a cell
    reach: float  # of the histograms from the landmarks, in eye distances
    ridge: float  # in mean variances of a feature


SCALES = (
    Scale(1, 0.30, 6, 0.45, 3),
    Scale(1, 0.20, 4, 0.30, 4),
    Scale(0, 0.14, 6, 0.20, 5),
    Scale(0, 0.11, 4, 0.14, 6),
    Scale(0, 0.09, 4, 0.12, 6),
    Scale(0, 0.07, 4, 0.08, 8),
)
FEWEST_FACES, MOST_FACES = 4, 1000
MOST_POINTS = 500
STARTS_A_FACE, MOST_STARTS = 6, 5000
APPEARANCE_MODES = 10
EYE_ERROR, GROSS_EYE_ERROR, GROSS_SHARE = 0.032, 0.1, 0.2  # SDs of the simulated detector, in eye distances
SWAPPED_SHARE = 0.6
ASTRAY = 0.25  # eye distances: a shape this far from the face shows what a failure looks like


def train(portraits: Pixels, marks: Array, seed: int = 0) -> Arrays:
    """A model from `portraits` (n, height, width) and their `marks` (n, points) complex, NaN for a missing point.

    Both come from `portrait`, cut at each face's marked eyes. Time and memory are bounded by MOST_FACES.
    """
    check(marks)
    random = np.random.default_rng(seed)
    chosen = np.sort(random.permutation(len(marks))[:MOST_FACES])
    portraits, truth = _with_mirror_images(portraits[chosen], shapes.complete(marks[chosen]))
    pyramid, mean, faces = portrait.pyramid(portraits), truth.mean(axis=0), np.arange(len(truth))
    modes = shapes.modes(truth, mean)
    owners = np.resize(faces, min(STARTS_A_FACE * len(faces), MOST_STARTS))
    targets, current = truth[owners], _starts(mean, len(owners), random)
    stages: list[Stage] = []
    for scale in SCALES:
        mesh = triangulate(mean, scale.cell * EYE_DISTANCE, scale.samples, scale.reach * EYE_DISTANCE)
        appearances = look(mesh, scale.level, mean, pyramid, faces, truth)
        features = look(mesh, scale.level, mean, pyramid, owners, current)
        steps = shapes.as_reals((targets - current) / shapes.pose(mean, current)[0]) @ shapes.as_reals(modes).T
        stages.append(Stage(np.array([scale.level]), *_regress(appearances, features, steps, scale.ridge), mesh))
        current = _swap_errors(stages[-1].step(features, mean, modes, current), targets, mean, random)
    return pack(mean, modes, stages, _least_likeness(stages[JUDGING_STAGE], mean, pyramid, truth, random))


def check(marks: Array) -> None:
    """Refuse marks that cannot be trained on."""
    if len(marks) < FEWEST_FACES:
        raise InputError(
            f"The appearance model needs at least {FEWEST_FACES} training images with landmarks, and has {len(marks)}. "
            "Add a landmarks column to the manifest, or name a saved model under [components]."
        )
    if not 3 <= marks.shape[1] <= MOST_POINTS:
        raise InputError(f"The appearance model takes 3 to {MOST_POINTS} landmarks a face, not {marks.shape[1]}.")
    if len(unseen := np.flatnonzero(np.isnan(marks).all(axis=0))):
        raise InputError(
            f"No training image marks the point {unseen[0]} (from 0). Mark it, or drop it from the scheme."
        )
    typical = np.nanmedian(marks.real, axis=0) + 1j * np.nanmedian(marks.imag, axis=0)
    if np.abs(typical - EYES.mean()).max() > 4 * EYE_DISTANCE:
        raise InputError(
            "The landmarks lie far outside the face that their eyes imply. Check the groups eye1 and eye2."
        )


def _with_mirror_images(portraits: Pixels, truth: Array) -> tuple[Pixels, Array]:
    order = shapes.mirror_order(truth.mean(axis=0), MIDDLE, tolerance=0.2 * EYE_DISTANCE)
    if order is None:
        return portraits, truth
    mirrored = 2 * MIDDLE - truth[:, order].conj()
    return np.concatenate([portraits, portraits[..., ::-1]]), np.concatenate([truth, mirrored])


def _starts(mean: Array, count: int, random: np.random.Generator) -> Array:
    """The mean shape, placed by eyes as a detector might find them."""
    spread = np.where(random.random((count, 1)) < GROSS_SHARE, GROSS_EYE_ERROR, EYE_ERROR) * EYE_DISTANCE
    return portrait.follow_eyes(mean, EYES, EYES + spread * random.standard_normal((count, 4)).view(np.complex128))


def _regress(appearances: Array, features: Array, steps: Array, ridge: float) -> tuple[Array, Array, Array]:
    """The mean appearance, and a ridge regression of `steps` on what the appearance modes leave of `features`."""
    from scipy.linalg import cho_factor, cho_solve

    appearance, centre = appearances.mean(axis=0), features.mean(axis=0)
    modes = _leading_modes(appearances - appearance, min(APPEARANCE_MODES, len(appearances) // 8))
    residuals = features - centre
    residuals -= residuals @ modes @ modes.T
    targets = (steps - steps.mean(axis=0)).astype(np.float32)
    wide = residuals.shape[1] > len(residuals)  # solve the smaller of the two equivalent systems
    gram = residuals @ residuals.T if wide else residuals.T @ residuals
    gram[np.diag_indices_from(gram)] += ridge * np.trace(gram) / residuals.shape[1] + 1e-6
    factor = cho_factor(gram, overwrite_a=True)
    regressor = residuals.T @ cho_solve(factor, targets) if wide else cho_solve(factor, residuals.T @ targets)
    # The regressor is made of residuals, so it is blind to the modes: fitting need not project them out again.
    return appearance, np.ascontiguousarray(regressor), steps.mean(axis=0) + (appearance - centre) @ regressor


def _leading_modes(centred: Array, count: int) -> Array:
    """(features, count): the principal components, by subspace iteration."""
    basis = centred[:: max(len(centred) // (2 * count + 1), 1)].T
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return np.asarray(basis @ np.linalg.svd(centred @ basis, full_matrices=False)[2][:count].T)


def _swap_errors(current: Array, targets: Array, mean: Array, random: np.random.Generator) -> Array:
    """Give most starts another face's remaining error, so that the next stage cannot just remember the face."""
    count, scale = len(current), shapes.pose(mean, targets)[0]
    donors = np.where(random.random(count) < SWAPPED_SHARE, random.permutation(count), np.arange(count))
    return np.asarray(targets + ((current - targets) / scale)[donors] * scale)


def _least_likeness(
    judge: Stage, mean: Array, pyramid: Sequence[Pixels], truth: Array, random: np.random.Generator
) -> float:
    """Halfway between the usual likeness of a marked shape and that of one gone astray."""
    astray = truth + ASTRAY * EYE_DISTANCE * np.exp(2j * np.pi * random.random((len(truth), 1)))
    seen = (
        look(judge.mesh, judge.level[0], mean, pyramid, np.arange(len(truth)), placed) for placed in (truth, astray)
    )
    return float(np.mean([np.median(likeness(features, judge.appearance)) for features in seen]))
