"""The displacement-corrected similarity of jets (Wiskott, Fellous, Krueger and von der Malsburg, 1997).

One jet is compared with a tile of others at once, each in its own vector lane, so that no sum depends on the batch.
"""

import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.jit import kernel
from faceflow.recognizers.ebgm.gabor import COEFFICIENTS, FREQUENCY_X, FREQUENCY_Y, ORIENTATIONS, SCALES

TILE = 80
JET_SIZE = 2 * COEFFICIENTS
# The rows of the array that `compare` works in. The last five are the sums of a least-squares fit of the displacement.
SIMILARITY, SHIFT_X, SHIFT_Y, _XX, _XY, _YY, _X, _Y, WORK_SIZE = range(0, 9 * TILE, TILE)
_RIDGE = np.float32(1e-5)  # keeps the fit solvable along a straight edge


@kernel
def unpack(jets: Pixels, rows: Array) -> None:
    """Jets (n, 2, 40) into the columns of (80, at least n) float32: amplitudes of unit length, then turns."""
    for column in range(len(jets)):
        squares = 0
        for index in range(COEFFICIENTS):
            squares += int(jets[column, 0, index]) ** 2
        to_unit = np.float32(1 / np.sqrt(max(squares, 1)))
        for index in range(COEFFICIENTS):
            rows[index, column] = jets[column, 0, index] * to_unit
            rows[COEFFICIENTS + index, column] = jets[column, 1, index] * np.float32(1 / 256)


@kernel
def compare(jet: Array, tile: Array, work: Array) -> None:
    """Compare an unpacked jet (80,) with a flat unpacked tile (80 x TILE,).

    `work` receives each similarity, and how far the jet's point must move to meet the other's. That shift is fitted to
    the phase differences from the longest wavelength to the shortest, each unwrapped by the fit so far.
    """
    for i in range(WORK_SIZE):
        work[i] = 0
    for scale in range(SCALES):
        for lane in range(TILE):
            xx, xy, yy, x, y = work[_XX + lane], work[_XY + lane], work[_YY + lane], work[_X + lane], work[_Y + lane]
            for orientation in range(ORIENTATIONS):
                index = np.uint64(scale * ORIENTATIONS + orientation)
                along_x, along_y = FREQUENCY_X[index], FREQUENCY_Y[index]
                weight = jet[index] * tile[np.uint64(index * TILE + lane)]
                lag = tile[np.uint64((COEFFICIENTS + index) * TILE + lane)] - jet[np.uint64(COEFFICIENTS + index)]
                lag -= np.rint(lag - (along_x * work[SHIFT_X + lane] + along_y * work[SHIFT_Y + lane]))
                xx += weight * (along_x * along_x)
                xy += weight * (along_x * along_y)
                yy += weight * (along_y * along_y)
                x += weight * lag * along_x
                y += weight * lag * along_y
            work[_XX + lane], work[_XY + lane], work[_YY + lane], work[_X + lane], work[_Y + lane] = xx, xy, yy, x, y
            xx, yy = xx + _RIDGE, yy + _RIDGE
            inverse = np.float32(1) / (xx * yy - xy * xy)
            work[SHIFT_X + lane], work[SHIFT_Y + lane] = (yy * x - xy * y) * inverse, (xx * y - xy * x) * inverse
    for scale in range(SCALES):
        for lane in range(TILE):
            total = work[SIMILARITY + lane]
            for orientation in range(ORIENTATIONS):
                index = np.uint64(scale * ORIENTATIONS + orientation)
                lag = tile[np.uint64((COEFFICIENTS + index) * TILE + lane)] - jet[np.uint64(COEFFICIENTS + index)]
                lag -= FREQUENCY_X[index] * work[SHIFT_X + lane] + FREQUENCY_Y[index] * work[SHIFT_Y + lane]
                total += jet[index] * tile[np.uint64(index * TILE + lane)] * _cosine(lag)
            work[SIMILARITY + lane] = total


@kernel
def _cosine(turns: np.float32) -> np.float32:
    """To within 0.002, and exactly 1 at zero."""
    square = (turns - np.rint(turns)) * (turns - np.rint(turns))
    tail = np.float32(61.5334) - square * np.float32(60.5822)
    return np.float32(np.float32(1) - square * (np.float32(19.6035) - square * tail))


@kernel
def graph_distances(probes: Pixels, gallery: Pixels) -> Array:
    """Minus the mean similarity of the jets of graphs (n, nodes, 2, 40), as (probes, gallery) float32."""
    nodes = probes.shape[1]
    distances = np.zeros((len(probes), len(gallery)), np.float32)
    jets, tile = np.empty((len(probes), JET_SIZE), np.float32), np.zeros((JET_SIZE, TILE), np.float32)
    work = np.empty(WORK_SIZE, np.float32)
    for node in range(nodes):
        unpack(probes[:, node], jets.T)
        for first in range(0, len(gallery), TILE):
            unpack(gallery[first : first + TILE, node], tile)
            for probe in range(len(probes)):
                compare(jets[probe], tile.ravel(), work)
                row = distances[probe, first : first + TILE]
                for lane in range(len(row)):
                    row[lane] -= work[SIMILARITY + lane]
    distances /= np.float32(nodes)
    return distances
