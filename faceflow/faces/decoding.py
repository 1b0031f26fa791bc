"""From the bytes of an image file to upright 8-bit pixels."""

import io
import warnings
from itertools import pairwise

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

# MAX_PIXELS is the limit, and damage fails the image: Pillow's warnings about either would only repeat that.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def decode(content: bytes, colour: bool = False) -> Pixels:
    """(height, width) grey or (height, width, 3) RGB, turned as its EXIF says. Alpha and later frames are dropped."""
    file = io.BytesIO(content)
    try:
        image = _open(file, content)
        if image.format in ("JPEG", "MPO"):
            if content.rfind(_END_OF_JPEG) < file.tell():  # zeros in place of its end would decode to noise
                raise ImageError(DAMAGED)
            if image.mode != "CMYK":
                return _decode_jpeg(content, colour)
            if _ends_early(content):
                raise ImageError(DAMAGED)
        pixels = _decode_other(image, content)
    except (ImageError, MemoryError):
        raise
    except Exception:  # each of Pillow's decoders has its own errors
        raise ImageError(DAMAGED) from None
    if (pixels.ndim == 3) == colour:
        return pixels
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if colour else cv2.COLOR_RGB2GRAY))


def thumbnail(grey: Pixels) -> Pixels:
    """(144,) mean grey levels on a 12 x 12 grid, by which a picture is known again after it was saved anew."""
    height = len(grey)
    if height >= 10 * THUMBNAIL_SIDE:  # summing bands of rows first gives the same means several times as fast
        whole, part = np.divmod(np.arange(THUMBNAIL_SIDE + 1) * height, THUMBNAIL_SIDE)
        sums = [cv2.reduce(grey[top:bottom], 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for top, bottom in pairwise(whole)]
        shared = grey[np.minimum(whole, height - 1)] * (part / THUMBNAIL_SIDE)[:, None]
        bands = (np.concatenate(sums) + np.diff(shared, axis=0)) * (THUMBNAIL_SIDE / height)
    else:
        bands = grey.astype(np.float64)
    small = cv2.resize(bands, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(np.rint(small), dtype=np.uint8).reshape(-1)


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


def _decode_jpeg(content: bytes, colour: bool) -> Pixels:
    pixels = _with_opencv(content, cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE)
    ends = (slice(4), slice(-4, None))
    if any((pixels[rows, columns] == 128).all() for rows in ends for columns in ends) and _ends_early(content):
        raise ImageError(DAMAGED)
    return pixels


def _ends_early(jpeg: bytes) -> bool:
    """libjpeg paints grey what is missing before an end marker. Bytes added there change only such a picture."""
    head, _, tail = jpeg.rpartition(_END_OF_JPEG)
    longer = head + b"\x55" * 64 + _END_OF_JPEG + tail
    return Image.open(io.BytesIO(jpeg)).tobytes() != Image.open(io.BytesIO(longer)).tobytes()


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
