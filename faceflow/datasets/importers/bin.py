"""InsightFace's verification packs: a pickle of aligned crops, two a pair, and whether each pair shows one person."""

import hashlib
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from faceflow.arrays import Array
from faceflow.datasets.importers.base import AS_PUBLISHED, Imported, Options
from faceflow.datasets.importers.pickles import PickledArray, read_plain_pickle
from faceflow.datasets.pair_files.folds import DEFAULT_FOLDS, linked
from faceflow.datasets.pairs import IMAGE_COLUMNS
from faceflow.datasets.text import read_input
from faceflow.errors import InputError

MAX_BYTES = 2**30
MAX_PACKED_PAIRS = 100_000
_SIGNATURES = {b"\xff\xd8": "jpg", b"\x89PNG": "png", b"BM": "bmp", b"RIFF": "webp", b"II*": "tif", b"MM\0*": "tif"}
_SIGNATURES |= {b"P5": "pgm", b"P6": "ppm", b"GIF8": "gif"}
_CLEARLY_BLUER = 5  # grey levels


def read(source: str, options: Options) -> Imported:
    if options.channels and options.channels.lower() not in ("rgb", "bgr"):
        raise InputError(f"--channels is {options.channels!r}. Give rgb or bgr.")
    content = read_input(source, MAX_BYTES)
    pack = hashlib.sha256(content).hexdigest()[:10]
    packed, same = _parts(read_plain_pickle(content, source), source)
    del content
    pictures, places = _distinct(packed, source)
    imported = Imported(pair_suffix=".txt", settings=[*AS_PUBLISHED])
    bgr = _is_bgr(list(pictures.values()), options.channels, imported.notes)
    for position, picture in pictures.items():
        file = picture.tobytes() if picture.ndim == 1 else _as_png(picture, bgr)
        suffix = next((suffix for start, suffix in _SIGNATURES.items() if file.startswith(start)), None)
        if suffix is None:
            raise InputError(f"{source}: image {position} is no JPEG, PNG or other image file. Get the pack again.")
        imported.images[f"{position:05}.{suffix}"] = file

    names, pairs = np.array(list(imported.images), dtype=object), places.reshape(-1, 2)
    # A pack names nobody, so a subject is a group of images that pairs of one person join: one person may be several.
    # The checksum in its name keeps two packs in one store apart.
    people = 1 + linked(len(names), pairs[same])
    imported.rows = [
        {"image": name, "subject": f"{pack}-{person:05}", "aligned": "yes"}
        for name, person in zip(names, people.tolist(), strict=True)
    ]
    sizes = len(same) // DEFAULT_FOLDS + (np.arange(DEFAULT_FOLDS) < len(same) % DEFAULT_FOLDS)  # as KFold cuts
    labels = {"same": same.astype(int), "fold": np.repeat(np.arange(DEFAULT_FOLDS) + 1, sizes)}
    imported.pairs = pd.DataFrame(dict(zip(IMAGE_COLUMNS, names[pairs.T], strict=True)) | labels)
    imported.notes.append(f"The pack has {len(same):,} pairs, {same.sum():,} of them of one person.")
    oddities = {
        "one image twice": pairs[:, 0] == pairs[:, 1],
        "two people, where other pairs make them one": ~same & (people[pairs[:, 0]] == people[pairs[:, 1]]),
    }
    imported.notes += [
        f"Pairs that show {what}: {odd.sum():,}. They count as the pack labels them."
        for what, odd in oddities.items()
        if odd.any()
    ]
    return imported


def _parts(pack: object, source: str) -> tuple[Sequence[object], Array]:
    """The images as they are packed, and (pairs,) whether each pair shows one person."""
    parts = [_items(part) for part in pack] if isinstance(pack, list | tuple) and len(pack) == 2 else [None, None]
    images, flags = parts
    if images is None or flags is None:
        raise InputError(f"{source} does not hold a list of images and a list of flags, as an InsightFace pack does.")
    if len(flags) > MAX_PACKED_PAIRS:
        raise InputError(f"{source} has {len(flags):,} pairs, and the limit for a pack is {MAX_PACKED_PAIRS:,}.")
    if len(images) != 2 * len(flags):
        raise InputError(f"{source} has {len(images):,} images for {len(flags):,} flags. A pack has two for each flag.")
    same = np.empty(len(flags), bool)
    for number, packed in enumerate(flags):
        flag = packed.values if isinstance(packed, PickledArray) else packed
        flag = flag.item() if isinstance(flag, np.ndarray | np.generic) and flag.size == 1 else flag
        if not (isinstance(flag, int | float) and flag in (0, 1)):
            raise InputError(f"{source}: the flag of pair {number} is neither true nor false. Get the pack again.")
        same[number] = flag
    return images, same


def _items(part: object) -> Sequence[object] | None:
    if isinstance(part, PickledArray) and part.values.ndim:
        return part.values  # type: ignore[return-value]
    return part if isinstance(part, list | tuple) else None


def _distinct(packed: Sequence[object], source: str) -> tuple[dict[int, Array], Array]:
    """Each picture by its first position in the pack, and (images,) which of them stands at each position."""
    pictures: dict[int, Array] = {}
    seen: dict[tuple[object, ...], int] = {}
    places, size = np.empty(len(packed), np.int64), 0
    for position, image in enumerate(packed):
        picture = _picture(image, f"{source}: image {position}")
        if (size := size + picture.size) > 4 * MAX_BYTES:  # a pickle can name one image many times
            raise InputError(f"{source} unpacks to more than {4 * MAX_BYTES >> 20} MB, the limit.")
        places[position] = seen.setdefault((picture.shape, hashlib.sha256(picture.tobytes()).digest()), len(seen))
        if len(seen) > len(pictures):
            pictures[position] = picture
    return pictures, places


def _picture(image: object, name: str) -> Array:
    """uint8: (n,) the bytes of a file, (height, width) grey or (height, width, 3) colour."""
    if isinstance(image, bytes):
        return np.frombuffer(image, np.uint8)
    array = image.values if isinstance(image, PickledArray) else image
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8:
        raise InputError(f"{name} is neither bytes nor an array of uint8. Pack the image files' bytes.")
    array = array.squeeze()  # OpenCV encodes to a column
    if array.ndim == 3 and array.shape[0] == 3 != array.shape[2]:
        array = array.transpose(1, 2, 0)
    if not (array.ndim and array.size) or array.shape[2:] not in ((), (3,)):
        raise InputError(f"{name} has the shape {array.shape}, which is no picture's. Pack the image files' bytes.")
    return array


def _is_bgr(pictures: list[Array], stated: str | None, notes: list[str]) -> bool:
    """Decoded pixels do not say their order, but skin of any tone is more red than blue."""
    colour = [picture for picture in pictures if picture.ndim == 3]
    if stated and not colour:
        raise InputError("--channels is for packs of decoded colour pixels, and this one has none. Leave it out.")
    if stated or not colour:
        return (stated or "").lower() == "bgr"
    middles = [each[len(each) // 4 : -len(each) // 4, each.shape[1] // 4 : -each.shape[1] // 4] for each in colour]
    first, _, last = np.mean([middle.mean(axis=(0, 1)) for middle in middles[:: len(middles) // 500 + 1]], axis=0)
    bgr = bool(last > first + _CLEARLY_BLUER)
    taken, other = ("BGR", "rgb") if bgr else ("RGB", "bgr")
    why = (
        "as the colour of the skin shows" if abs(last - first) > _CLEARLY_BLUER else "though their colours do not tell"
    )
    notes.append(f"The pack holds decoded pixels, taken as {taken}, {why}. If not: import bin --channels {other}.")
    return bgr


def _as_png(picture: Array, bgr: bool) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture[..., ::-1] if bgr and picture.ndim == 3 else picture).save(file, "PNG", compress_level=1)
    return file.getvalue()
