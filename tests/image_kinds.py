"""One picture in every kind of file that cameras and archives hold."""

import io

import cv2
import numpy as np
from PIL import Image

# What each EXIF orientation stores for an upright picture.
STORED = {
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: a.swapaxes(0, 1)[::-1, ::-1],
    8: lambda a: np.rot90(a, -1),
}


def saved(pixels, kind, mode=None, **options):
    image = Image.fromarray(np.ascontiguousarray(pixels))
    file = io.BytesIO()
    (image.convert(mode) if mode else image).save(file, kind, **options)
    return file.getvalue()


def turned(pixels, kind, orientation, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(STORED[orientation](pixels), kind, exif=exif.tobytes(), **options)


def deep(grey, suffix, factor, channels=1):
    return cv2.imencode(suffix, np.dstack([grey.astype(np.uint16) * factor] * channels))[1].tobytes()


def ascii_pgm(grey):
    rows = "".join(" ".join(map(str, row)) + "\n" for row in grey.tolist())
    return f"P2\n# scanned\n{grey.shape[1]} {grey.shape[0]}\n255\n{rows}".encode()


# From a grey picture to a file, by the file's name.
LOSSLESS = {
    "grey.png": lambda grey: saved(grey, "PNG"),
    "colour.png": lambda grey: saved(grey, "PNG", "RGB"),
    "alpha.png": lambda grey: saved(np.dstack([grey] * 3 + [np.full_like(grey, 200)]), "PNG"),
    "grey-alpha.png": lambda grey: saved(grey, "PNG", "LA"),
    "palette.png": lambda grey: saved(grey, "PNG", "P", transparency=bytes(range(256))),
    "16-bit.png": lambda grey: deep(grey, ".png", 257),
    "12-bit.png": lambda grey: deep(grey, ".png", 16),
    "12-bit-colour.png": lambda grey: deep(grey, ".png", 16, 3),
    "turned.png": lambda grey: turned(grey, "PNG", 6),
    "plain.pgm": lambda grey: saved(grey, "PPM"),
    "ascii.pgm": ascii_pgm,
    "16-bit.pgm": lambda grey: deep(grey, ".pgm", 256),
    "colour.ppm": lambda grey: saved(grey, "PPM", "RGB"),
    "12-bit.ppm": lambda grey: deep(grey, ".ppm", 16, 3),
    "plain.bmp": lambda grey: saved(grey, "BMP", "RGB"),
    "plain.gif": lambda grey: saved(grey, "GIF"),
    "plain.tif": lambda grey: saved(grey, "TIFF"),
    "lzw.tif": lambda grey: saved(grey, "TIFF", "RGB", compression="tiff_lzw"),
    "cmyk.tif": lambda grey: saved(grey, "TIFF", "CMYK"),
    "14-bit.tif": lambda grey: deep(grey, ".tif", 64),
    "12-bit-colour.tif": lambda grey: deep(grey, ".tif", 16, 3),
    "float.tif": lambda grey: saved(grey.astype(np.float32) / 255, "TIFF"),
    "turned.tif": lambda grey: turned(grey, "TIFF", 8),
    "lossless.webp": lambda grey: saved(grey, "WEBP", lossless=True),
    "turned.webp": lambda grey: turned(grey, "WEBP", 6, lossless=True),
    "plain.jp2": lambda grey: saved(grey, "JPEG2000"),
    "png-inside.jpg": lambda grey: saved(grey, "PNG"),
}
LOSSY = {
    "grey.jpg": lambda grey: saved(grey, "JPEG", quality=98),
    "colour.jpg": lambda grey: saved(grey, "JPEG", "RGB", quality=98),
    "progressive.jpg": lambda grey: saved(grey, "JPEG", "RGB", quality=98, progressive=True),
    "restarts.jpg": lambda grey: saved(grey, "JPEG", "RGB", quality=98, restart_marker_rows=1),
    "cmyk.jpg": lambda grey: saved(grey, "JPEG", "CMYK", quality=98),
    "turned.jpg": lambda grey: turned(grey, "JPEG", 6, quality=98),
    "lossy.webp": lambda grey: saved(grey, "WEBP", quality=98),
    "plain.avif": lambda grey: saved(grey, "AVIF", quality=98, speed=10),
}
KINDS = LOSSLESS | LOSSY
