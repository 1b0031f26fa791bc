"""Whether another channel order or scaling would clearly suit an ONNX model better. docs/checking.md has the method."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from faceflow.arrays import Array, Arrays, Pixels
from faceflow.errors import InputError
from faceflow.faces.alignment import UNPERTURBED, Face
from faceflow.pipeline.embedding import embed_faces
from faceflow.pipeline.located import Located
from faceflow.pipeline.models import Model
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.onnx_model import PRESETS, OnnxModel

Preprocessing = dict[str, Any]  # channels, mean and std

LEAST_SUBJECTS = 4
_CHANCE = 0.002  # that a preprocessing which is no better seems so
_CLEAR, _GROSS = 0.95, 0.6  # the better one's confusion, as a share of the given one's
_HOPELESS = 1.25  # with a scaling that raises confusion so much, the other channel order is not tried
_SECONDS = 10  # of CPU time, after which nothing further is tried
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_DARKER = (255 * np.linspace(0, 1, 256) ** 1.6).astype(np.uint8)


class Suitability(NamedTuple):
    summary: str = ""
    advice: str = ""  # where another would fit better
    gross: bool = False


def judge_preprocessing(model: Model, arrays: Arrays, faces: Located) -> Suitability:
    """`arrays` are what the model loads."""
    if model.plugin is not OnnxModel:
        return Suitability()
    if len(set(faces.subjects)) < LEAST_SUBJECTS:
        return Suitability(f"its preprocessing is not judged on fewer than {LEAST_SUBJECTS} subjects")
    options, crop = json.loads(model.options), model.create().crop
    given = {key: (PRESETS.get(options.get("preset"), {}) | options)[key] for key in ("channels", "mean", "std")}
    shots = zip(faces.shots().images(crop.colour), faces.points, strict=True)
    crops = np.concatenate([Face(image, points, crop).crops() for image, points in shots])
    copies = _DARKER[crops[:, :, ::-1]]
    coloured = crop.colour and bool(np.ptp(crops, axis=3).any())
    deadline, skipped = time.process_time() + _SECONDS, []

    def measure(setting: Preprocessing) -> Array | None:
        if setting != given and time.process_time() > deadline:
            skipped.append(setting)
            return None
        # The given options go as they are, since a preset may adapt itself to the file.
        variant = replace(model, options=json.dumps(options | (setting if setting != given else {})), flip=False)
        try:
            recognizer = variant.loaded(arrays)
        except InputError:  # such as a model that takes bytes, or one that overflows
            return None
        return confusion(_vectors(recognizer, crops), _vectors(recognizer, copies), faces.subjects)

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
    """NaN for a face that is refused."""
    points = np.array(recognizer.crop.template)
    embedded = list(
        embed_faces(recognizer, ((Face(one, points, recognizer.crop), UNPERTURBED) for one in crops), False)
    )
    length = max(one.templates.size for one in embedded) or 1
    return np.array([np.full(length, np.nan) if one.failure else one.templates.ravel() for one in embedded])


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
    given: Preprocessing, measure: Callable[[Preprocessing], Array | None], coloured: bool
) -> tuple[Preprocessing | None, float]:
    """The one with the least confusion among those clearly better than the given one, and its share of the latter's."""
    if (own := measure(given)) is None:
        return None, 1.0
    best, least, hopeless = None, _CLEAR, None
    for setting in _alternatives(given, coloured):
        scaling = setting["mean"], setting["std"]
        if scaling != hopeless and (other := measure(setting)) is not None:
            gains = np.log(own / other)
            hopeless = scaling if gains.mean() < -np.log(_HOPELESS) else None
            certain = gains.mean() > stdtrit(len(gains) - 1, 1 - _CHANCE) * gains.std(ddof=1) / np.sqrt(len(gains))
            if certain and (share := float(np.exp(-gains.mean()))) < least:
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
