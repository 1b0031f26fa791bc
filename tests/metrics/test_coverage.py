"""Short runs of benchmarks/coverage.py."""

import pytest

from benchmarks.coverage import brittle, coverage, embedded, normal, skewed, verdicts


@pytest.mark.parametrize(("population", "size"), [(normal, (15, 8, 0.01)), (brittle, (15, 8, 0.05))])
def test_intervals_hold_their_level_with_few_subjects(population, size):
    assert min(coverage(population, *size, samples=150).values()) >= 0.94


def test_equal_systems_seldom_get_a_verdict():
    assert verdicts(skewed, 20, 6, 0.01, rows=4, loss=0, samples=100) <= 0.05


def test_a_real_loss_in_one_of_four_rows_is_found():
    assert verdicts(embedded, 40, 4, 0.01, rows=4, loss=0.4, samples=15) >= 0.8
