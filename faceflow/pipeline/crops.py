"""The crop that each recognizer is given, for the pictures of a run."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.faces.alignment import Crop
from faceflow.pipeline.models import Model
from faceflow.pipeline.versions import code_version


def crops_of(run: Run, models: Mapping[str, Model]) -> dict[str, Crop]:
    """A plug-in may set its crop in `load`, so a worker is asked for that of any which has its own `load`."""
    jobs = {
        label: Job(fingerprint(code_version(_loaded), model), Call(_loaded, (model,)), parents=model.blocks)
        for label, model in models.items()
        if model.has_own_load
    }
    asked = dict(zip(jobs, documents(run, "crop", [*jobs.values()], light=False), strict=True)) if jobs else {}
    return {label: crop_from(asked.get(label) or _fields(model.create().crop)) for label, model in models.items()}


def crop_from(fields: Mapping[str, Any]) -> Crop:
    """From JSON, which has lists for its tuples."""
    ellipse = fields["ellipse"] and tuple(fields["ellipse"])
    return Crop(**{**fields, "template": tuple(map(tuple, fields["template"])), "ellipse": ellipse})


def _loaded(model: Model) -> dict[str, Any]:
    return _fields(model.open().crop)


def _fields(crop: Crop) -> dict[str, Any]:
    """As JSON. A plug-in may give NumPy's numbers or arrays."""
    return {name: np.asarray(value).tolist() for name, value in asdict(crop).items()}
