"""Gabor jets at single points of a face.

A jet is (2, 40) uint8: the amplitudes, the largest being 255, and the phases in 256ths of a turn. Its coefficients go
from the longest wavelength to the shortest, 8 orientations each. Long wavelengths are read from a reduced image, so
one 32 x 32 window serves them all, and the sums are of integers, so every CPU gives the same jet.
"""

from functools import cache

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.jit import kernel

SCALES, ORIENTATIONS = 5, 8
COEFFICIENTS = SCALES * ORIENTATIONS
WAVELENGTHS = 16 / np.sqrt(2) ** np.arange(SCALES)
WIDTH = 0.75  # the SD of the Gaussian envelope, in wavelengths
_ANGLES = np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS
FREQUENCY_X = np.outer(1 / WAVELENGTHS, np.cos(_ANGLES)).ravel().astype(np.float32)  # turns a pixel
FREQUENCY_Y = np.outer(1 / WAVELENGTHS, np.sin(_ANGLES)).ravel().astype(np.float32)

_HALVINGS = (2, 1, 1, 0, 0)  # of the image, for each wavelength
_WINDOW, _REACH = 32, 15
_GAIN = 2**20  # weights then fit int16, and their sums over bytes fit int32


@cache
def wavelets() -> Array:
    """(40, 2, window pixels) int16: the cosine and sine masks."""
    y, x = np.mgrid[:_WINDOW, :_WINDOW].reshape(2, -1) - _REACH
    masks = np.empty((COEFFICIENTS, 2, _WINDOW**2))
    for index, (along_x, along_y) in enumerate(zip(FREQUENCY_X, FREQUENCY_Y, strict=True)):
        wavelength, step = WAVELENGTHS[index // ORIENTATIONS], 2 ** _HALVINGS[index // ORIENTATIONS]
        # Halving has blurred the image already. A narrower, faster and stronger wavelet makes up for it.
        variance = (WIDTH * wavelength) ** 2
        remaining = variance - (step**2 - 1) / 3
        faster = variance / remaining
        stronger = np.exp(2 * (np.pi * WIDTH) ** 2 * (faster - 1))
        envelope = np.exp(-(x**2 + y**2) * step**2 / (2 * remaining)) * (np.maximum(x, y) <= _REACH)
        envelope /= envelope.sum()
        wave = np.exp(-2j * np.pi * faster * step * (along_x * x + along_y * y))
        wavelet = _GAIN * stronger * envelope * (wave - envelope @ wave)
        masks[index] = np.rint([wavelet.real, wavelet.imag])
    masks[..., _REACH * _WINDOW + _REACH] -= masks.sum(-1)  # a flat patch gives exactly zero
    return masks.astype(np.int16)


def pyramid(crop: Pixels) -> tuple[Pixels, ...]:
    """A grey crop at full, half and quarter size, each with a border for the window."""
    half = cv2.pyrDown(crop)
    border = (_REACH, _WINDOW - _REACH - 1) * 2
    images = (crop, half, cv2.pyrDown(half))
    return tuple(np.asarray(cv2.copyMakeBorder(image, *border, cv2.BORDER_REPLICATE)) for image in images)


@kernel
def read_jet(images: tuple[Pixels, ...], masks: Array, x: float, y: float, jet: Pixels) -> None:
    """Write the jet at (x, y), or at the nearest point of the crop. The phases carry the fraction of a pixel."""
    x = min(max(x, 0.0), images[0].shape[1] - _WINDOW)
    y = min(max(y, 0.0), images[0].shape[0] - _WINDOW)
    window = np.empty(_WINDOW**2, np.int16)
    real, imaginary, rest = np.empty((3, COEFFICIENTS), np.float32)
    for scale in range(SCALES):
        image, step = images[_HALVINGS[scale]], 1 << _HALVINGS[scale]
        column = min(int(x / step + 0.5), image.shape[1] - _WINDOW)
        row = min(int(y / step + 0.5), image.shape[0] - _WINDOW)
        for line in range(_WINDOW):
            for i in range(_WINDOW):
                window[line * _WINDOW + i] = image[np.uint64(row + line), np.uint64(column + i)]
        for index in range(scale * ORIENTATIONS, (scale + 1) * ORIENTATIONS):
            cosine = sine = np.int32(0)
            for i in range(_WINDOW**2):
                cosine = np.int32(cosine + window[i] * masks[index, 0, i])
                sine = np.int32(sine + window[i] * masks[index, 1, i])
            real[index], imaginary[index] = cosine, sine
            rest[index] = FREQUENCY_X[index] * (x - column * step) + FREQUENCY_Y[index] * (y - row * step)
    for index in range(COEFFICIENTS):
        jet[1, index] = np.int32(np.rint(np.float32(256) * (_turns(real[index], imaginary[index]) + rest[index]))) & 255
        real[index] = np.sqrt(real[index] * real[index] + imaginary[index] * imaginary[index])
    to_byte = np.float32(255) / max(real.max(), np.float32(1))
    for index in range(COEFFICIENTS):
        jet[0, index] = np.int32(np.rint(real[index] * to_byte))


@kernel
def _turns(x: np.float32, y: np.float32) -> np.float32:
    """atan2(y, x) in turns, to within 0.0003. Unlike the library's, it vectorises and is the same everywhere."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), np.float32(1))
    angle = ratio * (np.float32(0.125) + (np.float32(1) - ratio) * (np.float32(0.03895) + np.float32(0.01055) * ratio))
    angle = np.float32(0.25) - angle if abs(y) > abs(x) else angle
    angle = np.float32(0.5) - angle if x < 0 else angle
    return -angle if y < 0 else angle
