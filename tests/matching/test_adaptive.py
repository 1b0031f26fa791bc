import numpy as np

from faceflow.matching import adaptive
from faceflow.matching.grid import Grid

GRID = Grid(41)


def searched(peaks):
    """Each probe's mate is entry 0, and comes nearest at that probe's peak. A template is its row of distances."""
    rng, offsets = np.random.default_rng(0), GRID.offsets(1).reshape(-1, 4)
    waves = np.sin(offsets @ rng.normal(0, 12, (4, 100)) + rng.uniform(0, 7, 100))
    cubes = [0.05 * waves + rng.normal(0, 0.04, 100) for _ in peaks]
    for cube, (peak, depth) in zip(cubes, peaks, strict=True):
        cube[:, 0] = -depth * np.exp(-np.square(offsets - offsets[peak]).sum(1) / 0.01)

    def embed(wanted):
        return {probe: cubes[probe][pairs] for probe, pairs in wanted.items()}

    def gallery():
        return np.split(np.arange(100), [30])

    return adaptive.search(GRID, [1.0] * len(peaks), embed, lambda faces, entries: faces[:, entries], gallery)


def test_a_match_that_stands_out_is_not_perturbed():
    assert searched([(GRID.centre, 0.9)])[0][0].tolist() == [GRID.centre]


def test_a_hidden_match_is_found_with_few_faces():
    peaks = [(peak, 0.5) for peak in (0, 77, 400, 1212, 1680)]
    for (peak, _), (pairs, templates) in zip(peaks, searched(peaks).values(), strict=True):
        assert peak in pairs
        assert len(set(pairs)) == len(pairs) == len(templates) < 110
