"""Tell a broken model, which gives every face the same template or none, from one that is merely poor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.errors import InputError
from faceflow.pipeline.embedding import Embedded
from faceflow.pipeline.models import Model
from faceflow.recognizers.base import Recognizer

LEAST_FACES = 3
_MOST_FACES = 32
_NO_TEMPLATE = "the recognizer gave no template"
# Of a template's length. Smaller differences are lost in float32: in the templates, or sooner in their cosine.
_ROUNDING, _COSINE_ROUNDING = 1e-6, 3e-4
_UNKNOWN, _SOUND, _ALIKE, _VOID = range(4)
_FAULTS = {
    _ALIKE: "it has collapsed, and gives every face the same embedding",
    _VOID: "every embedding that it gives is zero, NaN or infinite",
}


def health(recognizer: Recognizer, embedded: Sequence[Embedded], subjects: Array) -> Array:
    """What some faces' templates say of the model, as a number for a block to keep."""
    if len(embedded) >= LEAST_FACES and all(one.failure == _NO_TEMPLATE for one in embedded):
        return np.array(_VOID)
    own = {subject: one.templates for subject, one in zip(subjects.tolist(), embedded, strict=True) if not one.failure}
    if len(own) < LEAST_FACES:
        return np.array(_UNKNOWN)
    vectors = np.array([templates[0].ravel() for templates in list(own.values())[:_MOST_FACES]], np.complex128)
    if vectors.shape[1] < 3 and not recognizer.scores_by_dot:  # no embedding, but a token for its own `distances`
        return np.array(_UNKNOWN)
    spread, length = (np.linalg.norm(rows, axis=1).max() for rows in (vectors - vectors[0], vectors))
    return np.array(
        _SOUND if spread > length * (_COSINE_ROUNDING if recognizer.scores_by_dot else _ROUNDING) else _ALIKE
    )


def score_fault(label: str, *scores: Array) -> str:
    """What to say of a recognizer whose scores are all the same, as a matcher's can be with any templates."""
    known = [own for own in scores if own.size]
    if sum(own.size for own in known) < LEAST_FACES**2:
        return ""
    least, most = (pick.reduce([pick.reduce(own, axis=None) for own in known]) for pick in (np.fmin, np.fmax))
    return f"The recognizer {label!r} is broken: it gives every pair the same score." if least == most else ""


def refuse_one_score(arrays: Mapping[Any, Any]) -> None:
    """Of a search's or a pair list's dataset. A broken matcher has no templates to show it, only its scores."""
    kept = [arrays[name].values for name in ("pair_distance", "candidate_distance", "genuine") if name in arrays]
    for at, label in enumerate(arrays["recognizer"].values.tolist()):
        if fault := score_fault(label, *(own[at, :, 0] for own in kept)):  # of its first committee
            raise InputError(fault)


def refuse_collapsed(model: Model, notes: Sequence[Arrays]) -> None:
    """`notes` hold the `health` of each of a gallery's blocks. One sound block clears the model."""
    found = {int(note["health"]) for note in notes} - {_UNKNOWN}
    if found and _SOUND not in found:
        files = "".join(f" ({url})" for url in model.files().values())
        raise InputError(
            f"The model of the recognizer {model.name!r}{files} is broken: {_FAULTS[min(found)]}. "
            "Check its weights, its export and the scaling of its input."
        )
