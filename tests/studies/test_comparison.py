import numpy as np
import pytest
import xarray as xr

from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.results.all_pairs import AllPairs
from faceflow.results.listed_pairs import ListedPairs
from faceflow.results.searches import Searches
from tests.studies.made_up_results import ROW, compare, export, random_results, results_of, with_misses, without_matrix


def changes(comparison):
    (row,) = comparison["rows"]
    return {change["rate"]: change for change in row["rates"]}


@pytest.mark.parametrize(("lost", "regression"), [(0, False), (5, False), (6, True)])
def test_a_regression_is_a_significant_loss(lost, regression):
    comparison = compare(with_misses([]), with_misses(list(range(lost))), rates=["Rank1"])
    assert comparison["regression"] == regression
    assert changes(comparison)["rank1"]["p_value"] == pytest.approx(min(1, 2 * 0.5**lost))
    assert comparison["rows"][0]["lost"] == [{"probe": f"{i}.jpg", "first": 1, "second": 40} for i in range(lost)]


def test_only_common_probes_count_wherever_they_stand():
    comparison = compare(with_misses([0, 20], range(30)), with_misses([25, 35], range(39, 9, -1)))
    assert comparison["common"] == 20
    assert [(change["first"], change["second"]) for change in changes(comparison).values()][:2] == [
        (0.95, 0.95),
        (0.025, 0.025),
    ]
    (row,) = comparison["rows"]
    assert ([one["probe"] for one in row["lost"]], [one["probe"] for one in row["gained"]]) == (["25.jpg"], ["20.jpg"])
    assert "10 probes of the first run and 10 of the second" in comparison["notes"][0]
    with pytest.raises(InputError, match="no probes in common"):
        compare(with_misses([], range(5)), with_misses([], range(5, 9)))


@pytest.mark.parametrize("stored", [lambda dataset: dataset, without_matrix])
def test_worse_error_rates_are_a_regression_although_rank_1_is_saturated(stored):
    before = random_results(100, apart=(7.5,))
    offsets = np.linspace(-3, 3, 100)[:, None]  # moves no rank
    after = results_of(before.distance.values[0, 0, 0] * 0.3 + offsets, before.probe_subject, before.gallery_subject)
    worse = changes(compare(stored(before), stored(after)))
    assert [worse[rate]["verdict"] for rate in ("rank1", "eer", "fnmr@1e-3")] == ["", "worse", "worse"]
    assert not compare(stored(after), stored(before))["regression"]


def test_two_rows_of_one_run():
    run = random_results(apart=(2, 4, 1, 1), eyes=("marked", "detected"), committees=("single", "nearest"))
    comparison = compare(run, run, rows=("marked/single", "pca/marked/nearest"))
    assert changes(comparison)["rank1"]["verdict"] == "better"
    for options, message in [
        ({"rows": ("single", "nearest")}, "may be any of"),
        ({"rows": ("pca/marked/singel", "x")}, "Did you mean 'pca/marked/single'"),
        ({"rates": ["rnak1"]}, "Did you mean 'rank1'"),
        ({"rates": ["fnmr@0.000001"]}, "fnmr@1e-6 cannot be paired"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(run, run, **options)


def test_facial_regions():
    subject = np.repeat(np.arange(30), 3)
    noise = np.random.default_rng(0).standard_normal((90, 90))
    distance = [[noise + noise.T - gap * (subject[:, None] == subject) for gap in (6, 1)]]
    run = xr.Dataset(
        {
            "distance": (("recognizer", "case", "image", "other"), distance),
            "threshold": (("recognizer", "case"), [[-3, -0.5]]),
            "subject": ("image", subject.astype(str)),
            "failed": ("image", np.zeros(90, bool)),
        },
        {"recognizer": ["pca"], "case": ["1", "2"], "image": np.arange(90).astype(str)},
    )
    assert changes(compare(run, run, AllPairs, rows=("1", "2")))["eer"]["verdict"] == "worse"
    backwards = run.isel(image=slice(None, 5, -1), other=slice(None, 5, -1))
    same = compare(run, backwards, AllPairs)
    assert {change["difference"] for row in same["rows"] for change in row["rates"]} == {0}
    with pytest.raises(InputError, match="different studies"):
        AllPairs(run, Statistics()).common(Searches(random_results(4), Statistics()))


def test_pair_lists_are_compared_and_exported(tmp_path):
    images, same = np.arange(80), np.arange(80) % 2 == 0
    right = np.where(same, 0.0, 1.0)
    run = xr.Dataset(
        {
            "ran": (ROW, [[[True, True]]]),
            "pair_distance": ((*ROW, "pair"), [[[right, np.where(images % 4 == 0, 2, right)]]]),
            "faces": (ROW[:2], [[80]]),
            **{f"{side}_failure": ((*ROW[:2], side), np.zeros((1, 1, 80), int)) for side in ("probe", "gallery")},
        },
        {
            **dict(zip(ROW, [["pca"], ["marked"], ["single", "nearest"]], strict=True)),
            **{side: [f"{side}{i}" for i in images] for side in ("probe", "gallery")},
            "probe_subject": ("probe", np.where(same, images, -images).astype(str)),
            "gallery_subject": ("gallery", images.astype(str)),
            **dict.fromkeys(("pair_probe", "pair_entry"), ("pair", images)),
            "same": ("pair", same),
            "fold": ("pair", images // 40),
        },
    )
    comparison = compare(run, run.isel(pair=slice(75, 3, -1)), ListedPairs, rows=("single", "nearest"))
    accuracy = changes(comparison)["accuracy"]
    assert (comparison["common"], accuracy["first"], accuracy["second"], accuracy["verdict"]) == (72, 1, 0.75, "worse")
    export(run.isel(pair=[3, 0]), "bob", str(tmp_path / "out.csv"), {"committee": "nearest"}, layout=ListedPairs)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == ["probe0,0,gallery0,0,-2.0", "probe3,-3,gallery3,3,-1.0"]
