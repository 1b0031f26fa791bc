"""Turn down the directions in which poor captures move a template (after Martinez, PAMI 2002)."""

from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array, Arrays

MOST_AXES = 512
_SHRINKAGE = 0.35  # of the mean variance, added in every direction; more where there are few deviations
_COMMON_SHARE, _IMAGES_AN_AXIS = 0.1, 8  # how the main differences between the images count, and how many of them
_CENTRE_PRIOR = 3  # images' worth of the origin
_BLUR, _MOST_BLUR = 5, 0.4  # noise in the centre: in one image's share of it, and at most in an entry's length
_FOLDS, _ENOUGH_LEFT_OUT = 10, 100  # of subjects; and the images after which no further fold is left out
_PREFIX = "whitening."


class Whitening(NamedTuple):
    """Subtract `centre`, and multiply the part along each of `axes` (length, k) by its gain. The rest stays."""

    centre: Array = np.zeros(1, np.float32)
    axes: Array = np.zeros((0, 0), np.float32)
    gains: Array = np.zeros(0, np.float32)

    @classmethod
    def learn(cls, means: Array, deviations: Array, seed: int) -> "Whitening":
        """From some images' mean templates (n, length), and their copies' deviations from those (m, length)."""
        count, length = means.shape
        shrinkage = _SHRINKAGE + length / len(deviations)
        common = _common_differences(means) * np.sqrt(_COMMON_SHARE * len(deviations) / count)
        deviations = np.concatenate([deviations, common], dtype=np.float32)
        is_wide = length > len(deviations)
        variances, axes = np.linalg.eigh(_scatter(deviations.T if is_wide else deviations))
        variances, axes = variances[::-1], axes[:, ::-1]
        # What the axes left out would take is spread evenly, so no value jumps where two variances change places.
        rest = max(variances[MOST_AXES:].max(initial=0), 1e-9 * variances.max(initial=0))
        floor, kept = shrinkage * variances.sum() / length, variances > rest
        variances, axes = variances[kept], axes[:, kept]
        if is_wide:
            axes = deviations.T @ (axes / np.sqrt(variances)).astype(np.float32)
        gains = np.sqrt((rest + floor) / (variances + floor))
        # An exact centre would let all entries but one give away the last, whose person may have been removed.
        centre = means.sum(0, np.float64) / (count + _CENTRE_PRIOR)
        spread = np.sqrt(np.square(_scaled(means - centre, axes, gains)).mean()) * min(_BLUR / count, _MOST_BLUR)
        centre += _scaled(np.random.default_rng(seed).normal(0, spread, length), axes, 1 / gains)
        return cls(*(np.ascontiguousarray(one, np.float32) for one in (centre, axes, gains)))

    @classmethod
    def among(cls, arrays: Arrays) -> tuple["Whitening | None", Arrays]:
        """The one in a model's arrays, and the others."""
        own = {name: arrays[_PREFIX + name] for name in cls._fields if _PREFIX + name in arrays}
        others = {name: array for name, array in arrays.items() if name.removeprefix(_PREFIX) == name}
        return cls(**own) if own else None, others

    def arrays(self) -> Arrays:
        return {_PREFIX + name: array for name, array in self._asdict().items()}

    def apply(self, templates: Array) -> Array:
        """(n, length) float32 of unit length."""
        vectors = _scaled(templates - self.centre, self.axes, self.gains)
        with np.errstate(invalid="ignore"):  # a template that is not finite fails alone
            return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def margin(self, means: Array, deviations: Array, subjects: Array, seed: int) -> float:
        """By what cosine a person comes nearer to the nearest other one, if it is learnt without that person.

        It was learnt from these `means` and `deviations` (n, copies, length), and sets their subjects further apart
        than it does others.
        """
        fold, rises = np.unique(subjects, return_inverse=True)[1] % _FOLDS, np.zeros(0)
        entries = self.apply(means)
        for out in (fold == one for one in np.unique(fold)):
            if out.all() or len(rises) >= _ENOUGH_LEFT_OUT:
                break
            without = self.learn(means[~out], deviations[~out].reshape(-1, means.shape[1]), seed)
            known, new = ((own[out] @ own[~out].T).max(1) for own in (entries, without.apply(means)))
            rise = (new - known) * np.mean(~out)  # it is inversely proportional to the number that are learnt from
            rises = np.append(rises, rise[np.isfinite(rise)])
        return max(float(rises.mean()), 0.0) if len(rises) else 0.0


def _scaled(vectors: Array, axes: Array, gains: Array) -> Array:
    return vectors + (vectors @ axes * (gains - 1)) @ axes.T if axes.size else vectors


def _common_differences(means: Array) -> Array:
    """Rows whose scatter is that of the means along its few main axes, above that along the next.

    Many people share such a difference, as they do a sex or a lighting, and a cosine makes too much of it.
    """
    _, spreads, axes = np.linalg.svd(means - means.mean(0, np.float64), full_matrices=False)
    count = min(len(means) // _IMAGES_AN_AXIS, len(spreads) // 2)
    return np.asarray(axes[:count] * np.sqrt(spreads[:count, None] ** 2 - spreads[count] ** 2))


def _scatter(rows: Array) -> Array:
    """In float64, without a whole copy of the rows in it."""
    total = np.zeros((rows.shape[1],) * 2)
    for start in range(0, len(rows), 1024):
        slab = rows[start : start + 1024].astype(np.float64)
        total += slab.T @ slab
    return total
