"""The statistics of a pair list, which are counted in parts and narrow types, against plain NumPy on whole arrays."""

import math
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
import xarray as xr

from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.metrics import counting, folds
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.metrics.failures import Attempts
from faceflow.metrics.verification import Bins, Scores, midway
from faceflow.results.common_tests import common_places
from faceflow.results.listed_pairs import ListedPairs

SEEDS = range(10)
SIDES = ("probe", "probe"), ("gallery", "entry")


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(counting, "PART", 500)
    monkeypatch.setattr(folds, "_SAMPLED", 16)


def random_list(seed, pairs=2000, people=None, genuine=None):
    """Seeds vary the overlap, the balance, ties, infinities, failures, and whether subjects share units."""
    random, people = np.random.default_rng(seed), people or (40, 1300)[seed % 2]
    images = 2 * people
    same = random.random(pairs) < (genuine or (0.5, 0.03, 0.3)[seed % 3])
    probe = random.integers(0, images, pairs, np.int32)
    entry = (probe + np.where(same, people, random.integers(1, people, pairs))).astype(np.int32) % images
    distance = random.normal(0, 0.1, pairs) + random.normal(0, 0.04, images)[probe] - same * (0, 0.2, 0.4, 1)[seed % 4]
    distance = (distance.round(2) if seed % 5 < 2 else distance).astype(np.float32)
    failure = (random.random((2, images)) < 0.02 * (seed % 4 > 0)).astype(np.uint8)
    if seed > 5:
        distance[random.integers(0, pairs, 30)] = np.repeat([np.nan, np.inf, -np.inf], 10)
    distance[failure[0, probe] | failure[1, entry] > 0] = np.nan
    lane, names = ("recognizer", "eyes"), np.array([f"i{at}" for at in range(images)], object)
    subjects = np.array([f"s{at % people}" for at in range(images)], object)
    variables = {
        "pair_distance": ((*lane, "committee", "pair"), distance[None, None, None]),
        "faces": (lane, [[images]]),
    }
    for role, own in zip(("probe", "gallery"), failure, strict=True):
        variables |= {role: names, f"{role}_subject": (role, subjects)}
        variables[f"{role}_failure"] = (*lane, role), own[None, None]
    fold = random.choice(np.array([1, 2, 4, 100], np.int8), pairs)
    listed = {"pair_probe": probe, "pair_entry": entry, "same": same, "fold": fold}
    coords = {"recognizer": ["r"], "eyes": ["e"], "committee": ["single"]}
    return xr.Dataset(variables, coords | {name: ("pair", own) for name, own in listed.items()})


def results_of(dataset):
    return ListedPairs(dataset, Statistics(threshold=-0.15, resamples=100))


def measured(dataset):
    results = results_of(dataset)
    return results.measure(results.rows[0])


def columns(dataset):
    return dataset["pair_distance"].values[0, 0, 0].astype(float), dataset["same"].values, dataset["fold"].values


def subjects_of(dataset):
    """Each pair's two subjects: those of the probes are numbered first, by name."""
    names = dataset["probe_subject"].values
    first, second = names[dataset["pair_probe"]], names[dataset["pair_entry"]]
    numbers = {name: at for at, name in enumerate(sorted({*first}) + sorted({*second} - {*first}))}
    return np.array([[numbers[name] for name in side] for side in (first, second)])


def is_right(distance, same, threshold):
    return np.where(same, distance <= threshold, distance > threshold)


def plain_threshold(distance, same):
    scores = np.unique(distance[~np.isnan(distance)])
    right = ((distance <= scores[:, None]) == same)[:, ~np.isnan(distance)].sum(1)
    if right.max() <= np.sum(~same & ~np.isnan(distance)):
        return math.nextafter(scores[0], -math.inf)
    return midway(*np.append(scores, scores[-1])[right.argmax() :][:2].tolist())


@pytest.mark.parametrize("seed", SEEDS)
def test_folds_equal_a_search_of_every_threshold(seed, small_parts):
    dataset = random_list(seed, 1200).assign_attrs(scales={"r": "cosine"})
    (distance, same, fold), found = columns(dataset), measured(dataset)
    row, held = found.summary(), [fold == name for name in np.unique(fold)]
    thresholds = [plain_threshold(distance[~own], same[~own]) for own in held]
    right = is_right(distance, same, np.select(held, thresholds))
    accuracies = [right[own].mean() for own in held]
    assert row["thresholds"] == [one if math.isfinite(one) else None for one in thresholds]
    assert np.array_equal(found.right, right) and row["fold_accuracies"] == accuracies
    assert (row["accuracy"], row["standard_deviation"]) == (np.mean(accuracies), np.std(accuracies))
    stepped = ((2 + 2 * distance < np.arange(0, 4, 0.01)[:, None]) == same) & ~np.isnan(distance)
    expected = np.mean([stepped[stepped[:, ~own].sum(1).argmax(), own].mean() for own in held])
    assert row["stepped_accuracy"] == pytest.approx(expected, abs=1e-12)


def test_only_cosines_have_a_stepped_accuracy():
    assert measured(random_list(1).assign_attrs(scales={"r": "distance"})).summary()["stepped_accuracy"] is None


@pytest.mark.parametrize("seed", SEEDS)
def test_resampled_shares_equal_weighted_means_over_the_pairs(seed, small_parts):
    dataset = random_list(seed)
    (distance, same, _), found, (subject, _) = columns(dataset), measured(dataset), subjects_of(dataset)
    bootstrap, failed = found.results.bootstrap, np.isnan(distance)
    weights = bootstrap.weights[subject % bootstrap.units]
    unusable = sum(dataset[f"{a}_failure"].values[0, 0, dataset[f"pair_{b}"]] for a, b in SIDES) > 0
    kinds = [~unusable] if same.mean() > 0.25 else [same & ~unusable, ~same & ~unusable]
    unscored = max(((failed & kind) / kind.sum() for kind in kinds), key=np.sum)
    shares = {
        "fnmr": (distance > -0.15, same & ~failed),
        "frr": (~(distance <= -0.15), same),
        "genuine_failure_rate": (failed, same),
        "failure_rate": (unusable + np.sum(~unusable) * unscored, same | ~same),
        "accuracy": (found.right, same | ~same),
    }
    for name, (events, among) in shares.items():
        estimate, own = found.estimates[name], np.bincount(subject[among])
        draws = events[among] @ weights[among] / weights[among].sum(0)
        shift = estimate.value - events[among].mean()
        assert name == "accuracy" or shift == pytest.approx(0, abs=1e-12)
        assert estimate.draws == pytest.approx(np.clip(draws + shift, 0, 1), abs=1e-12)
        assert estimate.by_subject == pytest.approx(np.bincount(subject[among], events[among]) / among.sum())
        unseen = bootstrap.unseen * (own @ own) / among.sum()
        assert estimate.unseen == pytest.approx(unseen / (unseen + weights[among].sum(0)))


@pytest.mark.parametrize("seed", SEEDS)
def test_false_matches_are_counted_under_both_subjects(seed, small_parts):
    dataset = random_list(seed)
    (distance, same, _), found = columns(dataset), measured(dataset)
    bootstrap, done = found.results.bootstrap, ~np.isnan(distance)
    genuine, impostor, units = distance[same & done], distance[~same & done], subjects_of(dataset) % bootstrap.units

    def tally(values):
        return sum(np.bincount(side[~same & done], values, bootstrap.units) for side in units)

    finite, pairs = np.isfinite(impostor), tally(None)
    centred = np.where(finite, impostor - impostor[finite].mean(), 0)
    spread = math.sqrt(max(0, tally(centred) @ tally(centred) - 2 * centred @ centred) / (pairs @ pairs))
    rate, feared = np.mean(impostor <= -0.15), np.mean(impostor <= -0.15 + 3 * spread)
    expected = bootstrap.pair_rate(rate, tally(impostor <= -0.15), pairs, len(impostor), feared)
    assert bootstrap.interval(found.estimates["fmr"]) == pytest.approx(bootstrap.interval(expected), rel=1e-9)

    grid = found.scores.genuine_grid(1024)
    accepted, rejected = impostor[:, None] <= grid, genuine[:, None] > grid
    events, weights = np.transpose([*map(tally, accepted.T)]), bootstrap.weights[units[0, same & done]].T
    fmr = np.maximum.accumulate(bootstrap.pair_draws(accepted.mean(0), events, pairs, len(impostor)), axis=1)
    draws = np.maximum(fmr, weights @ rejected / weights.sum(1, keepdims=True)).min(1)
    shift = Scores(genuine, impostor).equal_error().error - np.maximum(accepted.mean(0), rejected.mean(0)).min()
    assert found.estimates["eer"].draws == pytest.approx(np.clip(draws + shift, 0, 1), abs=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_in_32_bits_give_the_rates_of_counted_values_in_64(seed):
    distance, same, _ = columns(random_list(seed))
    values, counts = np.unique(distance[~same & ~np.isnan(distance)], return_counts=True)
    narrow = Scores(distance[same].astype(np.float32), distance[~same].astype(np.float32))
    wide = Scores(distance[same], Bins(values, values, counts))
    beside = np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, 0), [-1e300, 1e300]])
    assert np.array_equal(narrow.fmr(beside), (values <= beside[:, None]) @ counts / counts.sum())
    assert narrow.equal_error() == wide.equal_error()
    np.testing.assert_equal(narrow.roc(), wide.roc())
    for target in (0, 1e-3, 0.1, 1):
        np.testing.assert_equal(narrow.at_fmr(target), wide.at_fmr(target))


@pytest.mark.parametrize("scale", [1e-42, 1e-9, 1, 1e35, 1e300])
@pytest.mark.parametrize("size", [0, 1, 50])
def test_steps_equal_a_binary_search(scale, size):
    random = np.random.default_rng(size)
    values = np.r_[-np.inf, np.inf, random.normal(3, 1, 500) * scale]
    thresholds = np.unique(values[2 * (size < 2) :][:size])
    values = np.r_[values, np.nextafter(values, 0), np.nan]
    assert np.array_equal(counting.Steps(thresholds).of(values), np.searchsorted(thresholds, values))


@pytest.mark.parametrize("seed", range(3))
def test_runs_share_a_pair_as_often_as_both_list_it(seed, small_parts):
    whole, random = random_list(seed, people=4), np.random.default_rng(seed)
    whole["pair_distance"].values[:] = np.arange(2000)
    first, second = (whole.isel(pair=random.permutation(2000)[:size]) for size in (1500, 1200))
    turned = {"probe": slice(None, None, -1), "gallery": slice(None, None, -1)}
    second = second.isel(turned).assign_coords(pair_probe=7 - second.pair_probe, pair_entry=7 - second.pair_entry)

    def listed(run):
        names = run["probe"].values[run["pair_probe"]], run["gallery"].values[run["pair_entry"]]
        return zip(zip(*names, *columns(run)[1:], strict=True), columns(run)[0], strict=True)

    waiting = defaultdict(list)
    for key, number in listed(first):
        waiting[key].append(number)
    expected = [(waiting[key].pop(0), number) for key, number in listed(second) if waiting[key]]
    shared = [columns(run.dataset)[0] for run in results_of(first).common(results_of(second))]
    assert 1000 < len(expected) < 1200 and list(zip(*shared, strict=True)) == expected
    assert all(run.dataset is whole for run in results_of(whole).common(results_of(whole)))
    with pytest.raises(InputError, match="no pairs in common"):
        results_of(whole).common(results_of(whole.assign_coords(probe=whole["probe"].values + "x")))


def test_a_long_list_is_measured_and_matched_in_a_few_bytes_a_pair():
    pairs = 1_000_000
    dataset = random_list(7, pairs, people=100, genuine=0.001)
    tracemalloc.start()
    try:
        run, _ = results_of(dataset).common(results_of(dataset))
        run.measure(run.rows[0]).outcome()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 * pairs


def test_where_both_kinds_lose_alike_the_failure_rate_follows_the_impostors():
    subject, attempted = np.arange(24) // 2, np.repeat([[1], [11]], 24, axis=1)
    lost = np.stack([np.arange(24) < 7, 3 + (np.arange(24) < 5)])
    estimate = Attempts(subject, subject < 0, attempted, attempted, attempted - lost).estimates(Bootstrap(12))
    assert estimate["failure_rate"].by_subject == pytest.approx(np.bincount(subject, lost[1]) / attempted[1].sum())


def test_tests_are_matched_where_their_keys_fill_64_bits():
    random = np.random.default_rng(0)
    columns, order = [random.permutation(4000) for _ in range(5)], random.permutation(4000)[:3000]
    mine, theirs = common_places(columns, [column[order] for column in columns])
    assert np.array_equal(mine, order) and np.array_equal(theirs, np.arange(3000))
