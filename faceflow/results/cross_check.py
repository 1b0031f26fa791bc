"""The held-out rates of a result row's thresholds, as summary.json has them."""

import math
from functools import cached_property

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.held_out import CrossFitting
from faceflow.results.schema import HeldOut

_MOST_AT_EQUAL_ERROR = 100_000


class CrossCheck:
    """Thresholds are (folds, folds), as `CrossFitting` gives them, or None where subjects cannot be left out."""

    def __init__(self, fitting: CrossFitting, comparisons: Comparisons, bootstrap: Bootstrap) -> None:
        self.fitting, self.comparisons, self._bootstrap = fitting, comparisons, bootstrap
        self._by_target: dict[float, Array | None] = {}

    def at_fmr(self, target: float) -> Array | None:
        """Each accepts the share of impostors that the target allows in the whole test, in whole comparisons."""
        if target not in self._by_target:
            impostors = self.comparisons.scores.impostors
            self._by_target[target] = self.fitting.at_fmr(math.floor(round(target * impostors, 6)) / impostors)
        return self._by_target[target]

    @cached_property
    def at_equal_error(self) -> Array | None:
        return self.fitting.at_equal_error() if self.comparisons.scores.impostors <= _MOST_AT_EQUAL_ERROR else None

    def rates(self, chosen: float, thresholds: Array | None) -> HeldOut | None:
        """What to expect of the threshold that was `chosen` on all subjects."""
        if thresholds is None or (false_matches := self.fitting.false_matches(thresholds)) is None:
            return None
        genuine, scores, interval = self.fitting.genuine, self.comparisons.scores, self._bootstrap.interval
        rejected, done = ~self.fitting.accepts(genuine, thresholds), ~np.isnan(genuine.distance)
        fmr, fnmr = false_matches / scores.impostors, self._bootstrap.rate(rejected[done], genuine.first[done])
        assert fnmr is not None
        # The interval is the chosen threshold's own. One subject who is easy to imitate raises the held-out FMR
        # and yet makes that threshold stricter, so an interval around the held-out FMR would lie too high.
        own = self.comparisons.fmr(chosen)
        return HeldOut(
            fmr=fmr,
            fmr_interval=interval(own and own._replace(value=fmr)),
            false_matches=false_matches,
            fnmr=fnmr.value,
            fnmr_interval=interval(fnmr),
            frr=float(rejected.mean()),
        )
