from statistics import NormalDist

import numpy as np
import pytest
from scipy import stats

from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.disparity import Errors, against_the_rest, disparities, shuffled
from faceflow.metrics.significance import holm


def out_of(trials, *wrong):
    return Errors(np.array(wrong, float), np.broadcast_to(trials, len(wrong)))


def test_summaries_by_hand():
    """FMRs of 1, 2 and 4 in 1000 differ by 12 in all nine ordered pairs, and FNMRs of 10, 10 and 40 % by 120."""
    found = disparities({"fmr": out_of(1000, 1, 2, 4), "fnmr": out_of(100, 10, 40, 10)})
    garbe = (1.5 * 12 / (2 * 9 * 7 / 3) + 1.5 * 120 / (2 * 9 * 20)) / 2
    assert found == pytest.approx({"garbe": garbe, "fdr": 1 - 0.303 / 2, "fmr_ratio": 2, "fnmr_ratio": 4 ** (2 / 3)})
    found = disparities({"accuracy": out_of(100, 2, 4, 6)})
    assert found == pytest.approx({"accuracy_sd": 0.02, "error_ratio": 3})


def test_rates_of_zero():
    perfect = disparities(dict.fromkeys(("fmr", "fnmr"), out_of([10, 1000], 0, 0)))
    assert perfect == {"garbe": 0, "fdr": 1, "fmr_ratio": 1, "fnmr_ratio": 1}
    assert disparities({"accuracy": out_of(100, 0, 8)})["error_ratio"] == pytest.approx(16)
    assert disparities({"accuracy": out_of([3, 100], 0, 8)})["error_ratio"] == 1  # three trials show nothing


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_one_trial_a_subject_is_close_to_the_exact_tests():
    bootstrap, subject = Bootstrap(200, resamples=4000), np.arange(200)
    member = np.array([subject < 100, subject >= 100], float)
    apart = against_the_rest(Errors(member * ((subject < 5) | (subject >= 184)), member), bootstrap)
    assert apart == pytest.approx([stats.fisher_exact([[5, 95], [16, 84]]).pvalue] * 2, rel=0.3)
    wrong = np.array([subject < 23, (subject >= 3) & (subject < 35)], float)  # 20 in both, 3 and 12 in one
    paired = against_the_rest(Errors(wrong, np.ones((2, 200))), bootstrap)
    assert paired == pytest.approx([stats.binomtest(3, 15).pvalue] * 2, rel=0.3)


def is_told_apart(errors, seed, **options):
    p_values = against_the_rest(errors, Bootstrap(errors.wrong.shape[1], resamples=100, seed=seed), **options)
    return min(holm(p_values[:1] if len(p_values) == 2 else p_values)) < 0.05


@pytest.mark.parametrize(
    ("sizes", "trials", "rates", "least", "most"),
    [
        ((100, 100), 1, (0.1, 0.1), 0, 0.05),
        ((5, 10, 40, 150), 10, (0.05,) * 4, 0, 0.05),
        (None, 10, (0.1, 0.1), 0, 0.05),  # each of 100 subjects is in both
        ((100, 100), 10, (0.03, 0.09), 0.8, 1),
        (None, 1, (0.05, 0.2), 0.8, 1),
    ],
)
def test_how_often_rates_are_told_apart(sizes, trials, rates, least, most):
    """Subjects differ as much as an exponential distribution does."""
    random, verdicts = np.random.default_rng(0), []
    member = np.repeat(np.eye(len(rates), dtype=int), sizes, axis=1) if sizes else np.ones((2, 100), int)
    for seed in range(1000 if least == 0 else 100):
        chance = np.minimum(1, np.outer(rates, random.exponential(size=member.shape[1])))
        verdicts.append(is_told_apart(Errors(random.binomial(member * trials, chance), member * trials), seed))
    assert least <= np.mean(verdicts) <= most


@pytest.mark.parametrize(("sd", "shift", "least", "most"), [(0, 0, 0, 0.05), (0.4, 0, 0, 0.05), (0.15, 0.4, 0.8, 1)])
def test_how_often_false_match_rates_are_told_apart(sd, shift, least, most):
    """Some subjects are easy to imitate, by `sd`, and the first group's impostors lie closer by `shift`."""
    random, verdicts, first = np.random.default_rng(0), [], np.arange(120) < 60
    compared, threshold = ~np.eye(120, dtype=bool), NormalDist(0, np.sqrt(1 + 2 * sd**2)).inv_cdf(0.005)
    for seed in range(300 if least == 0 else 50):
        own = sd * random.standard_normal(120)
        accepted = compared & (random.standard_normal((120, 120)) + own + (own - shift * first)[:, None] < threshold)
        counts = ([one.sum(1) * half + one[half].sum(0) for half in (first, ~first)] for one in (accepted, compared))
        verdicts.append(is_told_apart(Errors(*map(np.array, counts)), seed, of_pairs=True))
    assert least <= np.mean(verdicts) <= most


def test_shuffling_keeps_each_groups_size_and_each_subjects_cells_apart():
    subject, group = np.array([0, 0, 1, 1, 2, 3, 4]), np.array([0, 1, 2, 3, 0, 0, 2])
    found = shuffled(group, subject, 0)
    assert (np.sort(found) == np.sort(group)).all()
    assert {tuple(two) for two in found[:, :2].tolist()} == {(0, 1), (1, 0), (2, 3), (3, 2)}
    assert set(found[:, 4]) == {0, 2}
    assert np.array_equal(found, shuffled(group, subject, 0))
