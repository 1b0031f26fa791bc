"""The face graph: which landmarks it has, and how they are found on a new face."""

import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.jit import kernel
from faceflow.recognizers.ebgm.gabor import COEFFICIENTS, read_jet
from faceflow.recognizers.ebgm.similarity import JET_SIZE, SHIFT_X, SHIFT_Y, SIMILARITY, WORK_SIZE, compare, unpack

_LEAST_SPACING = 2.0  # pixels: landmarks closer than this have the same jet


def choose_landmarks(shape: Array, count: int) -> list[int]:
    """Up to `count` well spread points of a mean shape (points, 2) that starts with the eyes.

    They come in the order of fitting: the eyes, and then always the point nearest to those before it.
    """
    apart = np.linalg.norm(shape[:, None] - shape, axis=-1)
    chosen = [0, 1]
    while len(chosen) < count and (gaps := apart[chosen].min(0)).max() >= _LEAST_SPACING:
        chosen.append(int(gaps.argmax()))
    ordered = chosen[:2]
    while waiting := [point for point in chosen if point not in ordered]:
        ordered.append(waiting[int(apart[np.ix_(ordered, waiting)].min(0).argmin())])
    return ordered


def neighbours(shape: Array) -> Array:
    """(edges, 2): the Gabriel graph, which joins two points if no other is nearer to their midpoint."""
    pairs = np.transpose(np.triu_indices(len(shape), 1))
    from_middle = np.linalg.norm(shape[pairs].mean(1)[:, None] - shape, axis=-1)
    return np.asarray(pairs[from_middle[np.arange(len(pairs)), pairs[:, 0]] <= from_middle.min(1) + 1e-9])


@kernel
def place_landmarks(images: tuple[Pixels, ...], masks: Array, shape: Array, bunch: Array) -> Array:
    """(points, 2). Each first moves as those before it did on average, then to meet the best jet of its bunch.

    `bunch` is (points, 80 x TILE): a flat unpacked tile for each landmark.
    """
    moves = np.zeros_like(shape)
    jet, unpacked = np.empty((1, 2, COEFFICIENTS), np.uint8), np.empty((1, JET_SIZE), np.float32)
    work = np.empty(WORK_SIZE, np.float32)
    for point in range(len(shape)):
        for earlier in range(point):
            moves[point, 0] += moves[earlier, 0] / point
            moves[point, 1] += moves[earlier, 1] / point
        read_jet(images, masks, shape[point, 0] + moves[point, 0], shape[point, 1] + moves[point, 1], jet[0])
        unpack(jet, unpacked.T)
        compare(unpacked[0], bunch[point], work)
        best = work[SIMILARITY:SHIFT_X].argmax()
        moves[point, 0] += work[SHIFT_X + best]
        moves[point, 1] += work[SHIFT_Y + best]
    return np.asarray(shape + moves)


@kernel
def read_jets(images: tuple[Pixels, ...], masks: Array, points: Array) -> Pixels:
    """(n, 2, 40) at points (n, 2)."""
    jets = np.empty((len(points), 2, COEFFICIENTS), np.uint8)
    for index in range(len(points)):
        read_jet(images, masks, points[index, 0], points[index, 1], jets[index])
    return jets
