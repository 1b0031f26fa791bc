"""A pair list for the small set."""

import numpy as np


def name(subject):
    return f"synthetic-{subject:04}"


def lfw_lines():
    """Three folds over the 12 test subjects. Sitting 0 is the manifest's gallery, and 1 and 2 are its probes."""
    lines = ["3\t8"]
    for fold in np.arange(12, 24).reshape(3, 4):
        lines += [f"{name(subject)}\t0\t{sitting}" for subject in fold for sitting in (1, 2)]
        lines += [
            f"{name(one)}\t0\t{name(other)}\t{step}"
            for step in (1, 2)
            for one, other in zip(fold, np.roll(fold, step), strict=True)
        ]
    return lines
