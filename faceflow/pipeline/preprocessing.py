"""Whether another channel order or scaling would clearly suit an ONNX model better.

A setting fits better where it lowers `confusion` clearly, by a paired t-test over the subjects. Grey images cannot show
a wrong channel order. The limits were set on MUCT's training subjects, and docs/validation.md says how they fare.
"""

import json
import time
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from faceflow.arrays import Array, Pixels
from faceflow.faces.alignment import Face
from faceflow.pipeline.located import Located
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.onnx_model import PRESETS, OnnxModel, Preprocessing

LEAST_SUBJECTS = 4
_CHANCE = 0.01  # that a preprocessing which is no better seems so
_CLEAR, _GROSS = 0.97, 0.6  # the better one's confusion, as a share of the given one's
_FIRST_SUBJECTS, _FINALISTS = 8, 3  # only the best few settings on these subjects are measured on all
_SECONDS = 10  # of CPU time, after which nothing further is tried
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_DARKER = (255 * np.linspace(0, 1, 256) ** 1.6).astype(np.uint8)


class Suitability(NamedTuple):
    summary: str = ""
    advice: str = ""  # where another would fit better
    gross: bool = False


def judge_preprocessing(recognizer: Recognizer, faces: Located) -> Suitability:
    """Of a loaded recognizer."""
    if type(recognizer) is not OnnxModel:
        return Suitability()
    if len(set(faces.subjects)) < LEAST_SUBJECTS:
        return Suitability(f"its preprocessing is not judged on fewer than {LEAST_SUBJECTS} subjects")
    given, crop, owners = recognizer._preprocessing, recognizer.crop, np.unique(faces.subjects, return_inverse=True)[1]
    shots = zip(faces.shots().images(crop.colour), faces.points, strict=True)
    crops = np.concatenate([Face(image, points, crop).crops() for image, points in shots])
    coloured = crop.colour and bool(np.ptp(crops, axis=3).any())
    deadline, skipped = time.process_time() + _SECONDS, []

    def measure(setting: Preprocessing, subjects: int | None) -> Array | None:
        if subjects and setting != given and time.process_time() > deadline:
            skipped.append(setting)
            return None
        (variant := copy(recognizer))._preprocess_as(setting)  # it shares the session
        if not variant._fits_input:
            return None
        kept = owners < (subjects or len(owners))
        own = crops[kept]
        return confusion(_vectors(variant, own), _vectors(variant, _DARKER[own[:, :, ::-1]]), owners[kept])

    better, share = best_fit(given, measure, coloured)
    if not better:
        untried = " (grey images cannot show a wrong channel order)" * (crop.colour and not coloured)
        untried += f" ({len(skipped)} were not tried, to save time)" * bool(skipped)
        return Suitability(f"no other usual preprocessing fits clearly better{untried}")
    changes = ", ".join(f"{key} = {json.dumps(value)}" for key, value in better.items() if value != given[key])
    effect = f"it brings pictures of one person {1 - share:.0%} closer, against those of others"
    return Suitability(
        "", f"{'looks' if share < _GROSS else 'may be'} wrong. {changes} would fit: {effect}.", share < _GROSS
    )


def _vectors(recognizer: Recognizer, crops: Pixels) -> Array:
    batch = recognizer.batch
    return np.concatenate([recognizer.embed(crops[at : at + batch]) for at in range(0, len(crops), batch)])


def confusion(vectors: Array, copies: Array, subjects: Array) -> Array:
    """For each subject, the distance between its own pictures, as a share of the usual one to other people's.

    Each face has a mirrored and darkened copy, so one image a subject is enough. Near 1, a model knows nobody.
    """
    owners = np.unique(subjects, return_inverse=True)[1]
    distances, same = cdist(vectors, copies), owners[:, None] == owners
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = [row[own].mean() / np.median(row[~own]) for row, own in zip(distances, same, strict=True)]
    return np.bincount(owners, np.clip(np.nan_to_num(shares, nan=1), 1e-3, 1)) / np.bincount(owners)


def best_fit(
    given: Preprocessing, measure: Callable[[Preprocessing, int | None], Array | None], coloured: bool
) -> tuple[Preprocessing | None, float]:
    """The one with the least confusion among those clearly better than the given one, and its share of the latter's.

    `measure` gives the confusion of the first so many subjects, or of all; None for a setting that it does not try.
    """
    own = cache(lambda subjects: measure(given, subjects))

    def gains(setting: Preprocessing, subjects: int | None) -> Array:
        other = measure(setting, subjects)
        return np.array([-np.inf]) if other is None else np.log(own(subjects) / other)

    best, least = None, _CLEAR
    tried = [(gains(one, _FIRST_SUBJECTS).mean(), one) for one in _alternatives(given, coloured)]
    hopeful = [one for gain, one in sorted(tried, key=lambda pair: -pair[0]) if gain > np.log(_CLEAR)]
    for setting in hopeful[:_FINALISTS]:
        each = gains(setting, None)
        certain = each.mean() > stdtrit(len(each) - 1, 1 - _CHANCE) * each.std(ddof=1) / np.sqrt(len(each))
        if certain and (share := float(np.exp(-each.mean()))) < least:
            best, least = setting, share
    return best, least


def _alternatives(given: Preprocessing, coloured: bool) -> Iterator[Preprocessing]:
    """The likeliest first."""
    mean, grey = given["mean"], given["channels"] == "grey"
    scalings = [(mean, given["std"]), (127.5, 127.5), (0, 255), (0, 1), (mean, 256), (mean, 1)]
    scalings += [] if grey else [(PRESETS["dlib"]["mean"], 256), _IMAGENET]
    orders = [given["channels"], *["bgr" if given["channels"] == "rgb" else "rgb"] * coloured]
    seen: list[Array] = []
    for mean, std in scalings:
        ends = (np.array([[0], [255]]) - np.broadcast_to(mean, 3)) / np.broadcast_to(std, 3)  # of black and white
        if not any(np.allclose(ends, known, rtol=0.01, atol=0.01) for known in seen):
            yield from ({"channels": order, "mean": mean, "std": std} for order in orders[not seen :])
            seen.append(ends)
