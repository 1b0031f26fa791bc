import numpy as np
import pytest
from scipy import stats

from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.significance import mcnemar


def all_pairs(bootstrap, distance, subject):
    first, second = np.triu_indices(len(subject), 1)
    distances, one, other = distance[first, second], subject[first], subject[second]
    same = one == other
    return Comparisons(bootstrap, distances[same], one[same], distances[~same], (one[~same], other[~same]))


@pytest.mark.parametrize(("hits", "subjects"), [(0, 20), (20, 20), (1, 50), (169, 200), (200, 200), (2700, 3000)])
def test_one_trial_a_subject_gives_the_exact_binomial_interval(hits, subjects):
    bootstrap = Bootstrap(subjects, resamples=4000)
    events = np.random.default_rng(0).permutation(subjects) < hits
    low, high = stats.binomtest(hits, subjects).proportion_ci()
    interval = bootstrap.interval(bootstrap.rate(events, np.arange(subjects)))
    assert interval == pytest.approx([low, high], abs=0.08 * (high - low))


def test_copies_of_a_trial_do_not_narrow_the_interval():
    bootstrap, events, subject = Bootstrap(30), np.arange(30) < 20, np.arange(30)
    copied = bootstrap.rate(np.repeat(events, 50), np.repeat(subject, 50))
    assert bootstrap.interval(copied) == pytest.approx(bootstrap.interval(bootstrap.rate(events, subject)))


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (4, 0), (10, 3), (3, 12)])
def test_one_trial_a_subject_gives_mcnemars_p_value(gained, lost):
    bootstrap, subject = Bootstrap(100, resamples=10_000), np.arange(100)
    first, second = (bootstrap.rate(events, subject) for events in (subject >= gained, subject < 100 - lost))
    difference = bootstrap.difference(first, second)
    assert difference.value == pytest.approx((gained - lost) / 100)
    assert difference.p_value == pytest.approx(mcnemar(gained, lost), abs=0.015)
    assert (difference.interval[0] < 0 < difference.interval[1]) == (difference.p_value > 0.05)


@pytest.mark.parametrize(("subjects", "images", "fmr"), [(15, 4, 0.05), (40, 10, 0.01), (100, 2, 0.001)])
def test_intervals_cover_the_true_rates_when_subjects_differ(subjects, images, fmr):
    """Some subjects are hard to match and some are easy to imitate, so their pairs are far from independent."""
    subject = np.repeat(np.arange(subjects), images)
    same = subject[:, None] == subject
    threshold = stats.norm.ppf(fmr)
    truth = [stats.norm.cdf(-1), stats.norm.sf(threshold + 2), fmr, stats.norm.sf(threshold + 2)]
    covered, widths = [], []
    for seed in range(200):
        random, bootstrap = np.random.default_rng(seed), Bootstrap(subjects, resamples=400, seed=seed)
        hard, easy = random.standard_normal((2, subjects))[:, subject]
        effect = np.where(same, np.sqrt(0.5) * hard - 2, 0.5 * (easy[:, None] + easy))
        pairs = all_pairs(bootstrap, effect + random.normal(0, np.sqrt(0.5), same.shape), subject)
        estimates = pairs.eer(), pairs.fnmr_at_fmr(fmr), pairs.fmr(threshold), pairs.fnmr(threshold)
        low, high = np.array([bootstrap.interval(estimate) for estimate in estimates]).T
        covered.append((low <= truth) & (truth <= high))
        widths.append((high - low, [estimate.value for estimate in estimates]))
    print("Coverage of EER, FNMR at FMR, FMR and FNMR:", np.mean(covered, axis=0))
    assert np.mean(covered, axis=0).min() >= 0.94
    width, spread = np.mean(widths, axis=0)[0], np.std(widths, axis=0)[1]
    print("Width, as a multiple of 3.92 SDs:", width / (3.92 * spread))
    assert (width < np.array([2, 2, 2.5, 2]) * 3.92 * spread).all()  # the FMR's has a long upper end


def test_only_subjects_that_stand_out_stretch_the_interval_of_an_fmr_and_never_that_of_a_difference():
    bootstrap, pairs = Bootstrap(50), np.full(50, 400)
    even, skewed = np.full(50, 4), np.array([53] + [3] * 49)
    plain, stretched = (bootstrap.pair_rate(0.01, events, pairs, 10_000) for events in (even, skewed))
    assert plain.stretch == 1
    assert bootstrap.interval(stretched)[1] > 0.05
    assert bootstrap.difference(stretched, stretched).interval[1] == pytest.approx(3.69 * 49 / 10_000, rel=0.15)


def test_a_perfect_system_still_has_an_open_interval():
    subject = np.repeat(np.arange(20), 2)
    bootstrap = Bootstrap(20)
    pairs = all_pairs(bootstrap, (subject[:, None] != subject).astype(float), subject)
    assert pairs.eer().value == 0
    assert bootstrap.interval(pairs.eer()) == pytest.approx([0, 1 - 0.025 ** (1 / 20)], abs=0.03)
    assert bootstrap.interval(pairs.fmr(0.5)) == pytest.approx([0, 3.69 / 760], abs=1e-3)


@pytest.mark.parametrize(("subjects", "images", "gain"), [(20, 10, 0), (40, 4, 0), (20, 10, 0.5), (40, 4, 0.5)])
def test_paired_tests_keep_their_level_and_find_a_real_gain(subjects, images, gain):
    """Two systems that find the same subjects and pairs hard, with quirks of their own."""
    subject = np.repeat(np.arange(subjects), images)
    same, rejected = subject[:, None] == subject, []
    for seed in range(100):
        random, bootstrap = np.random.default_rng(seed), Bootstrap(subjects, resamples=400, seed=seed)
        shared = same * (random.normal(0, 0.6, subjects)[subject] - 2) + random.normal(0, 0.7, same.shape)
        estimates = []
        for better in (0, gain):
            own = same * (random.normal(0, 0.3, subjects)[subject] - better) + random.normal(0, 0.3, same.shape)
            pairs = all_pairs(bootstrap, shared + own, subject)
            estimates.append((pairs.eer(), pairs.fnmr_at_fmr(0.01), pairs.fnmr(-1.5)))
        rejected.append([bootstrap.difference(*both).p_value < 0.05 for both in zip(*estimates, strict=True)])
    print("Significant EER, FNMR at FMR and FNMR:", share := np.mean(rejected, axis=0))
    assert share.min() > 0.5 if gain else share.max() <= 0.08
