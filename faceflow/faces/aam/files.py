"""A model as an .npz file of plain arrays. A loaded one is checked, since the kernels trust its indices."""

import io
import zipfile
import zlib
from collections.abc import Iterable

import numpy as np

from faceflow.arrays import Arrays
from faceflow.errors import InputError
from faceflow.faces.aam.appearance import DIRECTIONS
from faceflow.faces.aam.model import AAM, FORMAT, JUDGING_STAGE, Stage

MOST_BYTES = 256 * 2**20
TRAINED_ON = "trained_on"


def to_bytes(model: Arrays, trained_on: Iterable[str] = ()) -> bytes:
    """`trained_on` are hashes, of 16 hexadecimal digits, of the training images and of their subjects."""
    content, hashes = io.BytesIO(), np.array(sorted(int(tag, 16) for tag in trained_on), np.uint64)
    np.savez(content, allow_pickle=False, **model, **({TRAINED_ON: hashes} if len(hashes) else {}))
    return content.getvalue()


def from_bytes(content: bytes, name: str) -> Arrays:
    """The model in the file called `name`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ValueError
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            model = {key: stored[key] for key in stored.files}
        if (found := int(model["format"][0])) != FORMAT:
            raise InputError(f"{name} is a model of format {found}, and this faceflow reads {FORMAT}. Train it again.")
        if TRAINED_ON in model and (model[TRAINED_ON].dtype.name, model[TRAINED_ON].ndim) != ("uint64", 1):
            raise ValueError
        aam = AAM(model)
        finite = all(np.isfinite(values).all() for values in model.values())
        if not (finite and len(aam.stages) > JUDGING_STAGE and all(_is_sound(aam, stage) for stage in aam.stages)):
            raise ValueError
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, MemoryError, RuntimeError, TypeError, ValueError):
        raise InputError(
            f"{name} is not an appearance model, or is damaged. Use the aam.npz of a run with fitted landmarks."
        ) from None
    return model


def split_origin(saved: Arrays) -> tuple[Arrays, list[str]]:
    """What `to_bytes` was given."""
    model = dict(saved)
    return model, [f"{tag:016x}" for tag in model.pop(TRAINED_ON, np.zeros(0)).tolist()]


def _is_sound(aam: AAM, stage: Stage) -> bool:
    mesh, (modes, points) = stage.mesh, aam.modes.shape
    rows, columns = mesh.cells.shape
    half, features = (len(mesh.corners) - 2) // (2 * rows + 2), DIRECTIONS * int(mesh.cells.sum())
    frame = ((2 * rows + 2) * half + 2, (2 * columns + 2) * half + 2, 3)
    return bool(
        [part.dtype.name for part in (mesh.cells, mesh.corners, mesh.weights)] == ["bool", "uint16", "float32"]
        and mesh.corners.dtype.isnative
        and mesh.weights.dtype.isnative
        and mesh.corners.shape == mesh.weights.shape == frame
        and mesh.corners.max() < points + len(mesh.anchor_points)
        and aam.mean[mesh.anchor_points].shape == mesh.anchor_offsets.shape
        and (aam.mean.shape, stage.appearance.shape, stage.bias.shape) == ((points,), (features,), (modes,))
        and stage.regressor.shape == (features, modes)
        and stage.level.dtype.kind == "i"
        and stage.level[0] in (0, 1)
        and features > 0
    )
