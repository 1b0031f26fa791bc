"""From the bytes of an image file to upright 8-bit pixels."""

import io
import re
import warnings
from functools import lru_cache
from itertools import pairwise
from math import gcd
from typing import BinaryIO
from zlib import crc32

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from faceflow.arrays import Array, Pixels
from faceflow.errors import ImageError

MAX_PIXELS = 120_000_000
THUMBNAIL_SIDE = 12
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
DAMAGED = "the image file is truncated or damaged"
TOO_LARGE = f"the image has more than {MAX_PIXELS // 10**6} megapixels"
_END_OF_JPEG = b"\xff\xd9"
_PLAIN_PGM = re.compile(rb"P5\s+([1-9]\d{0,3})\s+([1-9]\d{0,3})\s+255\s")  # its pixels follow as they are
_MID_GREY = 128
_LEAST_REDUCED = 10 * THUMBNAIL_SIDE  # pixels a side
_REDUCED = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}

# MAX_PIXELS is the limit, and damage fails the image: Pillow's warnings about either would only repeat that.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def decode(content: bytes, colour: bool = False) -> Pixels:
    """(height, width) grey or (height, width, 3) RGB, turned as its EXIF says. Alpha and later frames are dropped.

    Colour profiles are ignored. A progressive JPEG that was cut and then given an end marker still reads, blurred.
    """
    pixels, _ = _decode(content, colour, may_reduce=False)
    return pixels


def look_over(content: bytes) -> tuple[tuple[int, int], Pixels]:
    """The upright width and height, and the thumbnail. It fails wherever `decode` does.

    All of a large JPEG is parsed, but only the means of its blocks are worked out, which saves a third of the time.
    """
    grey, step = _decode(content, colour=False, may_reduce=True)
    return (step * grey.shape[1], step * len(grey)), thumbnail(grey)


def decoding_needs(file: BinaryIO) -> tuple[int, int]:
    """From the header: the pixels, and the most bytes that `decode` takes for them. Zeros if it will refuse them."""
    try:
        image = Image.open(file, formats=FORMATS)
    except Exception:  # as in `decode`
        return 0, 0
    if image.mode.startswith(("I", "F", "CMYK")) or image.format in ("WEBP", "JPEG2000") or _has_deep_colour(image):
        each = 22
    elif image.format in ("JPEG", "MPO"):
        each = 13 if image.info.get("progressive") else 7
    else:
        each = {"L": 7, "RGB": 10}.get(image.mode, 14)
    pixels = image.width * image.height
    return (pixels, each * pixels) if pixels <= MAX_PIXELS else (0, 0)


def _decode(content: bytes, colour: bool, may_reduce: bool) -> tuple[Pixels, int]:
    """The pixels, and the side of each in the picture's own."""
    try:
        if plain := _PLAIN_PGM.match(content):
            pixels = np.ndarray((int(plain[2]), int(plain[1])), np.uint8, content, plain.end()).copy()
        else:
            image = _open(file := io.BytesIO(content), content)
            if image.format in ("JPEG", "MPO"):
                if content.rfind(_END_OF_JPEG) < file.tell():  # zeros in place of its end would decode to noise
                    raise ImageError(DAMAGED)
                if image.mode != "CMYK":
                    return _decode_jpeg(content, image.size, colour, may_reduce)
                if _ends_early(content):
                    raise ImageError(DAMAGED)
            pixels = _decode_other(image, content)
    except (ImageError, MemoryError):
        raise
    except Exception:  # each of Pillow's decoders has its own errors
        raise ImageError(DAMAGED) from None
    if (pixels.ndim == 3) == colour:
        return pixels, 1
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if colour else cv2.COLOR_RGB2GRAY)), 1


def thumbnail(grey: Pixels) -> Pixels:
    """(144,) mean grey levels on a 12 x 12 grid, by which a picture is known again after it was saved anew."""
    height, width = grey.shape
    if height >= 10 * THUMBNAIL_SIDE:  # summing bands of rows first gives the same means several times as fast
        whole, part = np.divmod(np.arange(THUMBNAIL_SIDE + 1) * height, THUMBNAIL_SIDE)
        sums = [cv2.reduce(grey[top:bottom], 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for top, bottom in pairwise(whole)]
        shared = grey[np.minimum(whole, height - 1)] * (part / THUMBNAIL_SIDE)[:, None]
        bands = (np.concatenate(sums) + np.diff(shared, axis=0)) * (THUMBNAIL_SIDE / height)
    else:
        bands = _shares(height).dot(grey)
    return np.asarray(np.rint(bands.dot(_shares(width).T)), dtype=np.uint8).reshape(-1)


@lru_cache(maxsize=64)
def _shares(length: int) -> Array:
    """(12, length) the weight of each pixel in the mean of each cell."""
    covered = (np.linspace(0, length, THUMBNAIL_SIDE + 1)[:, None] - np.arange(length)).clip(0, 1)
    return np.diff(covered, axis=0) * (THUMBNAIL_SIDE / length)


def _open(file: io.BytesIO, content: bytes) -> ImageFile.ImageFile:
    """Read the header alone."""
    if not content:
        raise ImageError("the image file is empty")
    try:
        image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise ImageError(TOO_LARGE) from None
    except UnidentifiedImageError:
        if content[4:11] in (b"ftyphei", b"ftypmif"):
            raise ImageError("HEIC images cannot be read: convert to JPEG or PNG") from None
        raise ImageError("the file is not an image in a known format, or is damaged") from None
    if image.width * image.height > MAX_PIXELS:
        raise ImageError(TOO_LARGE)
    return image


def _with_opencv(content: bytes, flags: int) -> Array:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise ImageError(DAMAGED)
    return pixels


def _decode_jpeg(content: bytes, size: tuple[int, int], colour: bool, may_reduce: bool) -> tuple[Pixels, int]:
    """A step must divide both sides, or the thumbnail's cells would move."""
    step = next((step for step in _REDUCED if min(size) >= step * _LEAST_REDUCED and gcd(*size) % step == 0), 0)
    if step and may_reduce and not _has_grey_corner(reduced := _with_opencv(content, _REDUCED[step]), 1):
        return reduced, max(size) // max(reduced.shape)  # lossless JPEG is never reduced
    pixels = _with_opencv(content, cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE)
    is_suspect = _has_grey_corner(pixels, 4)
    if is_suspect and step and not may_reduce:  # what passed when it was reduced must pass now
        is_suspect = _has_grey_corner(_with_opencv(content, _REDUCED[step]), 1)
    if is_suspect and _ends_early(content):
        raise ImageError(DAMAGED)
    return pixels, 1


def _has_grey_corner(pixels: Pixels, side: int) -> bool:
    ends = ((0, slice(side)), (-1, slice(-side, None)))
    return any(
        pixels[y, x].flat[0] == _MID_GREY and (pixels[rows, columns] == _MID_GREY).all()
        for y, rows in ends
        for x, columns in ends
    )


def _ends_early(jpeg: bytes) -> bool:
    """libjpeg paints grey what is missing before an end marker. Bytes added there change only such a picture."""
    head, _, tail = jpeg.rpartition(_END_OF_JPEG)
    longer = head + b"\x55" * 64 + _END_OF_JPEG + tail
    return _checksums(jpeg) != _checksums(longer)


def _checksums(jpeg: bytes) -> list[int]:
    """Of strips of its pixels, which spares whole copies of them."""
    image = Image.open(io.BytesIO(jpeg))
    return [crc32(image.crop((0, top, image.width, top + 64)).tobytes()) for top in range(0, image.height, 64)]


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Pillow keeps only the high byte of 16-bit colour, which is near black for 12-bit data."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF", "PPM"):
        return False
    return any(";16" in str(tile.args) or tile.args == ("RGB", 65535) for tile in image.tile[:1])


def _decode_other(image: ImageFile.ImageFile, content: bytes) -> Pixels:
    if _has_deep_colour(image):
        return _to_8_bits(_with_opencv(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)[..., ::-1])
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return _to_8_bits(np.asarray(image))
    image.info.pop("transparency", None)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _to_8_bits(pixels: Array) -> Pixels:
    """Keep the top 8 of the bits in use: cameras put 10, 12 or 14 into a file of 16."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
        pixels = np.rint(pixels * 255 if pixels.max() < 2 else pixels).astype(np.int64)
    bits = int(pixels.max()).bit_length()
    return np.ascontiguousarray(pixels.clip(0) >> max(bits + bits % 2 - 8, 0), dtype=np.uint8)
