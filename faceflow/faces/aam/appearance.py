"""A face's appearance: its picture warped piecewise-affinely onto the mean shape, as histograms of gradients."""

from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.faces.aam.shapes import pose
from faceflow.faces.alignment import as_points
from faceflow.jit import fast_kernel

DIRECTIONS = 8
ANCHORS_A_SIDE = 6
CONTRAST_FLOOR = 2.0  # in mean cells: keeps the noise of bare skin from being amplified


class Mesh(NamedTuple):
    """The mean shape's triangles over a frame of pixels, at one scale.

    Anchors on the frame's edge follow their nearest landmark, so that the warp also sees beyond the face's outline.
    """

    anchor_points: Array  # (anchors,) the landmark that each follows
    anchor_offsets: Array  # (anchors,) complex: its place from that landmark, in the mean shape
    corners: Array  # (height, width, 3) the vertices of each pixel's triangle: landmarks, then anchors
    weights: Array  # (height, width, 3) its barycentric coordinates
    cells: Array  # (rows, columns) bool: the histograms that lie near a landmark


def triangulate(mean: Array, cell: float, samples: int, reach: float) -> Mesh:
    """A mesh with a histogram every `cell`, of `samples` pixels a side, up to `reach` from the landmarks."""
    from scipy.spatial import Delaunay

    points = as_points(mean)
    columns, rows = np.ceil((np.ptp(points, axis=0) + 2 * reach) / cell).astype(int)
    centre = complex(*(points.min(axis=0) + points.max(axis=0)) / 2)

    def lattice(across: int, down: int, step: float) -> Array:
        x, y = np.arange(across) - (across - 1) / 2, np.arange(down) - (down - 1) / 2
        return np.asarray(centre + step * (x + 1j * y[:, None]))

    # A histogram reaches half a cell into its neighbours, and a gradient one pixel further.
    pixels = lattice((columns + 1) * samples + 2, (rows + 1) * samples + 2, cell / samples)
    half, side = 1.01 * (pixels[-1, -1] - centre), np.linspace(-1, 1, ANCHORS_A_SIDE, endpoint=False)
    square = np.concatenate([(side - 1j) * 1j**turn for turn in range(4)])
    anchors = centre + square.real * half.real + 1j * square.imag * half.imag
    followed = np.abs(anchors[:, None] - mean).argmin(axis=1)

    triangles = Delaunay(as_points(np.concatenate([mean, anchors])))
    inside = triangles.find_simplex(as_points(pixels))
    maps = triangles.transform[inside]
    two = np.einsum("yxij,yxj->yxi", maps[..., :2, :], as_points(pixels) - maps[..., 2, :])
    weights = np.concatenate([two, 1 - two.sum(axis=-1, keepdims=True)], axis=-1)
    cells = np.abs(lattice(columns, rows, cell)[..., None] - mean).min(axis=-1) < reach
    corners = triangles.simplices[inside].astype(np.uint16)
    return Mesh(followed, anchors - mean[followed], corners, weights.astype(np.float32), cells)


def describe(mesh: Mesh, mean: Array, pictures: Pixels, owners: Array, shapes: Array) -> Array:
    """(n, features) float32: the appearance of `pictures[owners[i]]` under the mesh laid on `shapes[i]`."""
    anchors = shapes[:, mesh.anchor_points] + pose(mean, shapes)[0] * mesh.anchor_offsets
    vertices = np.concatenate([shapes, anchors], axis=1)
    features = np.empty((len(shapes), DIRECTIONS * int(mesh.cells.sum())), np.float32)
    frame = np.empty(mesh.corners.shape[:2], np.float32)
    for owner, placed, row in zip(owners, vertices.astype(np.complex64), features, strict=True):
        warp(pictures[owner], placed, mesh.corners, mesh.weights, frame)
        _histograms(frame, mesh.cells, row)
    return features


def likeness(features: Array, mean: Array) -> Array:
    """(n,) from -1 to 1: how well the edges' directions agree with those of the `mean` appearance."""
    cells = np.concatenate([features, mean[None]]).reshape(len(features) + 1, -1, DIRECTIONS)
    directed = (cells - cells.mean(axis=2, keepdims=True)).reshape(len(cells), -1)
    directed /= np.linalg.norm(directed, axis=1, keepdims=True) + 1e-6
    return np.asarray(directed[:-1] @ directed[-1])


@fast_kernel
def warp(picture: Pixels, vertices: Array, corners: Array, weights: Array, frame: Array) -> None:
    """Fill `frame` bilinearly from the triangles placed at `vertices`. The picture's edge is repeated beyond it."""
    zero = np.float32(0)
    right, bottom = np.float32(picture.shape[1] - 1.001), np.float32(picture.shape[0] - 1.001)
    for row in range(frame.shape[0]):
        for column in range(frame.shape[1]):
            x = y = zero
            for corner in range(3):
                vertex = vertices[corners[row, column, corner]]
                x += weights[row, column, corner] * vertex.real
                y += weights[row, column, corner] * vertex.imag
            x, y = (min(x, right) if x > 0 else zero), (min(y, bottom) if y > 0 else zero)  # NaN too becomes 0
            left, top = np.uint32(x), np.uint32(y)
            across, down = x - np.float32(left), y - np.float32(top)
            upper, lower = np.float32(picture[top, left]), np.float32(picture[top + 1, left])
            upper += across * (np.float32(picture[top, left + 1]) - upper)
            lower += across * (np.float32(picture[top + 1, left + 1]) - lower)
            frame[row, column] = upper + down * (lower - upper)


@fast_kernel
def _histograms(frame: Array, cells: Array, features: Array) -> None:
    """Each gradient is split between its nearest axis and diagonal, pooled over a tent, and contrast-normalised."""
    rows, columns = cells.shape
    half = (frame.shape[0] - 2) // (2 * rows + 2)
    halves = np.zeros((2 * rows + 2, 2 * columns + 2, DIRECTIONS), np.float32)
    for row in range(halves.shape[0]):
        for y in range(row * half + 1, row * half + half + 1):
            for column in range(halves.shape[1]):
                for x in range(column * half + 1, column * half + half + 1):
                    dx, dy = frame[y, x + 1] - frame[y, x - 1], frame[y + 1, x] - frame[y - 1, x]
                    left, up, steep = int(dx < 0), int(dy < 0), int(abs(dy) > abs(dx))
                    halves[row, column, left + steep * (2 + up - left)] += abs(abs(dx) - abs(dy))
                    halves[row, column, 4 + left + 2 * up] += np.float32(1.4142135) * min(abs(dx), abs(dy))

    tent = np.array([1, 3, 3, 1], np.float32)
    pooled = features.reshape(-1, DIRECTIONS)
    pooled[:] = 0
    cell = 0
    for row in range(rows):
        for column in range(columns):
            if cells[row, column]:
                for y in range(4):
                    for x in range(4):
                        weight = tent[y] * tent[x]
                        for direction in range(DIRECTIONS):
                            pooled[cell, direction] += weight * halves[2 * row + y, 2 * column + x, direction]
                cell += 1
    floor = np.float32(CONTRAST_FLOOR * features.sum() / len(pooled) + 1e-3)
    for cell in range(len(pooled)):
        gain = np.float32(1) / (pooled[cell].sum() + floor)
        for direction in range(DIRECTIONS):
            pooled[cell, direction] = np.sqrt(pooled[cell, direction] * gain)
