"""Faces seen from the side. Their eyes nearly coincide, so the way from the eyes to the mouth gives size and angle."""

import numpy as np

from faceflow.arrays import Array

# Eye distances, as a share of the way from the eyes to the mouth:
_FRONTAL = 0.865  # in ArcFace's template
_PROFILE = 0.4  # a head turned by about 60 degrees


def downwards(points: Array) -> Array:
    """(..., 2) from between the eyes to the middle of the mouth, of (..., 5, 2)."""
    return np.asarray((points[..., 3, :] + points[..., 4, :] - points[..., 0, :] - points[..., 1, :]) / 2)


def is_profile(points: Array) -> Array:
    """Of (..., 2 or 5, 2). It takes all five points to tell."""
    if points.shape[-2] < 5:
        return np.zeros(points.shape[:-2], bool)
    apart = np.linalg.norm(points[..., 1, :] - points[..., 0, :], axis=-1)
    return np.asarray((apart < _PROFILE * np.linalg.norm(downwards(points), axis=-1)) & ~np.isnan(points[..., 2, 0]))


def eye_pair(points: Array) -> Array:
    """(..., 2, 2) the eyes; for a profile, those of a frontal face of the same size and angle in its place."""
    eyes, profile = points[..., :2, :], is_profile(points)
    if not profile.any():
        return eyes
    half = downwards(points)[..., ::-1] * (_FRONTAL / 2, -_FRONTAL / 2)
    return np.where(profile[..., None, None], eyes.mean(-2, keepdims=True) + np.stack([-half, half], -2), eyes)
