"""Reduce one probe's (perturbation, entry) distances to what the committees need."""

from dataclasses import dataclass

import numpy as np

from faceflow.arrays import Array
from faceflow.jit import kernel

SINGLE, NEAREST, WEIGHTED = range(3)
DISTANCE_COMMITTEES = ("single", "nearest", "weighted")


@dataclass
class Scan:
    """Columns are the entries scanned. Among equal distances the first column wins, and NaN never does."""

    standings: Array  # (distance committee, column) float32
    pair: Array  # (column,) the perturbation that came nearest
    sums: Array  # the count, sum and sum of squares of all distances
    vote_column: Array  # (perturbation,) its nearest column, or -1
    vote_distance: Array
    close_column: Array  # (k,) the closest (perturbation, column) pairs in order, padded with -1
    close_distance: Array


def scan(distances: Array, weights: Array, centre: int, k: int) -> Scan:
    """`distances` is (perturbation, entry); `centre` is the unperturbed row."""
    distances = np.ascontiguousarray(distances, np.float32)
    nearest, pair, weighted, sums = _down_columns(distances, weights)
    nearest[(nearest == np.inf) & np.isnan(distances[centre])] = np.nan
    if (gaps := np.isnan(weighted) & ~np.isnan(nearest)).any():  # average the comparisons that were completed
        completed = ~np.isnan(distances[:, gaps])
        weighted[gaps] = weights @ np.where(completed, distances[:, gaps], 0) / (weights @ completed)
    standings = np.stack([distances[centre], nearest, weighted.astype(np.float32)])
    return Scan(standings, pair, sums, *_along_rows(distances, k))


@kernel
def _down_columns(distances: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    rows, columns = distances.shape
    nearest, pair = np.full(columns, np.inf, np.float32), np.zeros(columns, np.int32)
    weighted, total, squares = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for row in range(rows):
        values, weight, index = distances[row], weights[row], np.int32(row)
        for column in range(columns):
            closer = values[column] < nearest[column]
            pair[column] = index if closer else pair[column]
            nearest[column] = values[column] if closer else nearest[column]
        for column in range(columns):
            value = np.float64(values[column])
            weighted[column] += weight * value
            total[column] += value
            squares[column] += value * value
    sound = np.isfinite(total)
    return nearest, pair, weighted, np.array([rows * sound.sum(), total[sound].sum(), squares[sound].sum()])


@kernel
def _along_rows(distances: Array, k: int) -> tuple[Array, Array, Array, Array]:
    rows, columns = distances.shape
    vote_column, vote_distance = np.full(rows, -1, np.int32), np.full(rows, np.inf, np.float32)
    close_column, close_distance = np.full(k, -1, np.int32), np.full(k, np.inf, np.float32)
    for row in range(rows):
        values, best, limit = distances[row], np.float32(np.inf), np.float32(np.inf)
        for column in range(columns):
            value = values[column]
            if value <= limit:
                if value < best:
                    best, vote_column[row] = value, column
                place = k
                while place and (value, column) < (close_distance[place - 1], close_column[place - 1]):
                    place -= 1
                    if place + 1 < k:
                        close_distance[place + 1], close_column[place + 1] = close_distance[place], close_column[place]
                if place < k:
                    close_distance[place], close_column[place] = value, column
                limit = max(best, close_distance[k - 1])
        vote_distance[row] = best
    return vote_column, vote_distance, close_column, close_distance
