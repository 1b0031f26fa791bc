"""Runs the Haar cascade files that come with OpenCV, and finds the boxes that its CascadeClassifier finds.

Only OpenCV's contrib wheels have that class, and any plain wheel that another package installs takes it away.
"""

import itertools
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from defusedxml import ElementTree

from faceflow.arrays import Array
from faceflow.errors import InputError
from faceflow.jit import kernel

WINDOW = 20  # pixels, in every cascade used here
_GROWTH = 1.15  # from one size of window to the next
_LEAST_SD = 10  # grey levels: a fainter window is skipped
_NEAR = 0.2  # of their side: how far the edges of two hits on one object may differ
_FOLDER = Path(cv2.__file__).parent / "data"


class Cascade(NamedTuple):
    """Stages of small decision trees. Each node tests a weighted sum of up to three rectangles."""

    stage_ends: Array  # in `roots`
    stage_thresholds: Array
    roots: Array  # each tree's first node
    corners: Array  # (nodes, 12, 3): for each corner of each rectangle, whether it is tilted, its y and its x
    weights: Array  # (nodes, 3)
    thresholds: Array
    children: Array  # (nodes, 2), below the threshold and not; 0 for a leaf
    leaves: Array  # (nodes, 2)


def cascade_file(name: str) -> Path:
    if not (path := _FOLDER / f"haarcascade_{name}.xml").is_file():
        raise InputError(
            'The eye source "detected" needs the cascade files of OpenCV\'s contrib package, which are not installed. '
            'Set eyes = ["yunet"], or run: pip install --force-reinstall --no-deps opencv-contrib-python-headless'
        )
    return path


@cache
def load_cascade(name: str) -> Cascade:
    root = ElementTree.fromstring(cascade_file(name).read_bytes())
    features, stages = root.findall("cascade/features/_"), root.findall("cascade/stages/_")
    corners, weights = np.zeros((len(features), 12, 3), np.int64), np.zeros((len(features), 3), np.float32)
    for at, feature in enumerate(features):
        tilted = feature.findtext("tilted", "0").strip() == "1"
        for part, rectangle in enumerate(feature.findall("rects/_")):
            x, y, w, h, weights[at, part] = map(float, (rectangle.text or "").split())
            across, down = ((w, w), (h, -h)) if tilted else ((0, w), (h, 0))
            steps = (0, 0), across, down, (across[0] + down[0], across[1] + down[1])
            corners[at, 4 * part : 4 * part + 4] = [(tilted, y + dy, x + dx) for dy, dx in steps]
    roots, tested, thresholds, children, leaves = [], list[int](), [], [], []
    for tree in root.findall("cascade/stages/_/weakClassifiers/_"):
        roots.append(first := len(tested))
        values, words = tree.findtext("leafValues", "").split(), tree.findtext("internalNodes", "").split()
        for at in range(0, len(words), 4):
            *sides, feature_index = map(int, words[at : at + 3])  # above 0 a node, and else minus a leaf
            tested.append(feature_index)
            thresholds.append(float(words[at + 3]))
            children.append([first + side if side > 0 else 0 for side in sides])
            leaves.append([0 if side > 0 else float(values[-side]) for side in sides])
    return Cascade(
        np.cumsum([len(stage.findall("weakClassifiers/_")) for stage in stages]),
        np.array([stage.findtext("stageThreshold") for stage in stages], np.float32) - np.float32(1e-5),
        np.array(roots, np.uint32),
        corners[tested],
        weights[tested],
        np.array(thresholds, np.float32),
        np.array(children, np.uint32),
        np.array(leaves, np.float32),
    )


def hits(name: str, image: Array, sides: tuple[int, int] | None = None) -> Array:
    """(n, 4) the x, y, width and height of each window that passes. `sides` are the least and the most."""
    cascade, size, boxes = load_cascade(name), np.array(image.shape[::-1], np.float32), [np.zeros((0, 4), int)]
    smallest, largest = sides or (WINDOW, min(image.shape))
    sums, squares = np.zeros((2, 2, len(image) + 1, image.shape[1] + 1), np.int32)
    offsets = _offsets(name, sums.shape)
    stripes = 0
    for scale in (np.float32(_GROWTH**power) for power in itertools.count()):
        if (side := round(WINDOW * scale)) > min(largest, *image.shape):
            break
        if side < smallest:
            continue
        width, height = np.rint(size / scale).astype(int).tolist()
        reduced = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
        part = np.s_[: height + 1, : width + 1]
        sums[0][part], squares[0][part], sums[1][part] = cv2.integral3(reduced, sdepth=cv2.CV_32S, sqdepth=cv2.CV_32S)
        step, columns, rows = 1 if scale >= 2 else 2, width + 1 - WINDOW, height + 1 - WINDOW
        # OpenCV shares the rows among stripes, whose rounding can leave the last one out.
        stripes = stripes or -(-columns // 32)
        rows = min(rows, max(-(-(rows // step) // stripes), 1) * step * stripes)
        passed = np.zeros((rows, columns), bool)
        _scan(cascade, offsets, sums.ravel(), squares[0], step, passed)
        places = np.rint(np.argwhere(passed)[:, ::-1].astype(np.float32) * scale).astype(int)
        boxes.append(np.hstack([places, np.full_like(places, side)]))
    return np.concatenate(boxes)


def _offsets(name: str, shape: tuple[int, ...]) -> Array:
    return np.asarray(load_cascade(name).corners @ (shape[1] * shape[2], shape[2], 1), np.uint32)


def clipped(boxes: Array, image: Array) -> Array:
    return np.hstack([boxes[:, :2], np.minimum(boxes[:, 2:], image.shape[::-1] - boxes[:, :2])])


def grouped(boxes: Array, least: int) -> tuple[Array, Array]:
    """The mean box and the size of each cluster of `least` hits or more, but for one inside a stronger one."""
    labels = _clusters(boxes)
    members = labels == np.flatnonzero(np.bincount(labels) >= least)[:, None]
    counts = members.sum(1)
    means = np.rint((members @ boxes).astype(np.float32) * (1 / counts[:, None].astype(np.float32))).astype(int)
    starts, ends, margins = means[:, :2], means[:, :2] + means[:, 2:], np.rint(_NEAR * means[:, 2:])
    inside = ((starts[:, None] >= starts - margins) & (ends[:, None] <= ends + margins)).all(2)
    kept = ~(inside & (counts > counts[:, None])).any(1)
    return means[kept], counts[kept]


@kernel
def _clusters(boxes: Array) -> Array:
    """For each square box, the first of those that a chain of near ones joins it to."""
    labels = np.arange(len(boxes))
    for one in range(len(boxes)):
        for other in range(one):
            x, y = boxes[one, 0] - boxes[other, 0], boxes[one, 1] - boxes[other, 1]
            wider, reach = boxes[one, 2] - boxes[other, 2], _NEAR * min(boxes[one, 2], boxes[other, 2])
            if labels[one] != labels[other] and max(abs(x), abs(y), abs(x + wider), abs(y + wider)) <= reach:
                kept, dropped = min(labels[one], labels[other]), max(labels[one], labels[other])
                for at in range(one + 1):
                    if labels[at] == dropped:
                        labels[at] = kept
    return labels


@kernel
def _scan(cascade: Cascade, offsets: Array, sums: Array, squares: Array, step: int, passed: Array) -> None:
    """`sums` holds the upright and the tilted integral image, flat. Unsigned indices save a test of their sign."""
    stage_ends, stage_thresholds, roots, _, weights, thresholds, children, leaves = cascade
    stride, inner = squares.shape[1], WINDOW - 2
    for y in range(0, passed.shape[0], step):
        x = 0
        while x < passed.shape[1]:
            top, bottom = (y + 1) * stride + x + 1, (y + 1 + inner) * stride + x + 1
            total = sums[top] - sums[top + inner] - sums[bottom] + sums[bottom + inner]
            squared = squares[y + 1, x + 1] - squares[y + 1, x + 1 + inner]
            squared += squares[y + 1 + inner, x + 1 + inner] - squares[y + 1 + inner, x + 1]
            spread = inner**2 * (squared & 0xFFFFFFFF) - total * total  # the integral of squares may wrap round
            norm = np.float32(1 / np.sqrt(max(spread, 1)))
            if inner**2 * norm < 1 / _LEAST_SD:
                window, stage, tree = sums[y * stride + x :], 0, 0
                while stage < len(stage_ends):
                    votes = 0.0
                    while tree < stage_ends[stage]:
                        node = roots[tree]
                        while True:
                            value = np.float32(0)
                            for part in range(3):
                                if part < 2 or weights[node, 2]:
                                    area = window[offsets[node, 4 * part]] - window[offsets[node, 4 * part + 1]]
                                    area += window[offsets[node, 4 * part + 3]] - window[offsets[node, 4 * part + 2]]
                                    value += weights[node, part] * np.float32(area)
                            side = np.uint32(value * norm >= thresholds[node])
                            if not children[node, side]:
                                break
                            node = children[node, side]
                        votes += leaves[node, side]
                        tree += 1
                    if votes < stage_thresholds[stage]:
                        break
                    stage += 1
                passed[y, x] = stage == len(stage_ends)
                if stage == 0:  # the next window is most unlikely too
                    x += step
            x += step
