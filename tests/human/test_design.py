from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceflow.errors import InputError
from faceflow.human.pairs import Faces, TooFewPairsError, draw_units
from faceflow.human.roster import numbered_roster, read_roster
from faceflow.human.run import find_run
from faceflow.human.schedule import case_order
from faceflow.human.study import Study
from tests.human.made_up_run import CASES, write_run


def begin(run, participants=20, name="main", **options):
    study = Study.begin_or_resume(run, name, {"seed": 1} | options)
    study.invite(numbered_roster(participants))
    return study


def assert_sound(trials, run, pairs=40, practice=8):
    """The rules that hold for every participant."""
    assert [trial.practice for trial in trials] == [True] * practice + [False] * pairs * len(CASES)
    assert len({frozenset((trial.left, trial.right)) for trial in trials}) == len(trials)
    assert all(trial.same == (run.subjects[trial.left] == run.subjects[trial.right]) for trial in trials)
    columns = list(zip(run.groups["lighting"], run.groups["sex"], strict=True))
    for case in CASES:
        kinds = {True: Counter(), False: Counter()}
        for trial in trials[practice:]:
            kinds[trial.same][frozenset((columns[trial.left], columns[trial.right]))] += trial.case == case
        assert +kinds[True] == +kinds[False]
        assert kinds[True].total() == pairs // 2


def test_the_defaults_are_the_papers_and_match_on_every_shared_column(run):
    study = begin(run)
    assert (study.settings.pairs, study.settings.seconds, study.settings.match) == (40, 2, ("lighting", "sex"))
    for participant in study.participants:
        assert_sound(participant.trials, run)
    practice, scored = (
        {frozenset(trial[1:3]) for each in study.participants for trial in each.trials if trial.practice == flag}
        for flag in (True, False)
    )
    assert len(scored) == 160
    assert not practice & scored


def test_each_pair_and_each_place_falls_to_every_case_equally_often(run):
    plans = [[trial for trial in each.trials if not trial.practice] for each in begin(run).participants]
    assert set(Counter((frozenset(trial[1:3]), trial.case) for plan in plans for trial in plan).values()) == {5}
    assert set(Counter((place, trial.case) for plan in plans for place, trial in enumerate(plan)).values()) == {5}
    assert len({tuple(trial.same for trial in plan) for plan in plans}) == 20


@pytest.mark.parametrize("cases", range(2, 8))
def test_each_case_follows_each_other_equally_often(cases):
    rows = [case_order(participant, cases) for participant in range(2 * cases)]
    assert all(sorted(row) == list(range(cases)) for row in rows)
    steps = Counter(step for row in rows for step in pairwise(row))
    assert len(steps) == cases * (cases - 1)
    assert set(steps.values()) == {2}


def test_a_seed_repeats_the_trials_but_only_on_the_same_faces_and_never_the_links(run, tmp_path):
    def truths(study):
        return [trial.same for trial in study.participants[0].trials]

    first, second = begin(run, 1, "first"), begin(run, 1, "second")
    assert first.participants == second.participants
    assert first.token(first.participants[0]) != second.token(second.participants[0])
    assert truths(first) != truths(begin(run, 1, "third", seed=2))
    assert truths(first) != truths(begin(find_run(write_run(tmp_path / "other", subjects=81), "main"), 1))
    assert begin(run, 1, "a", seed=None).settings.seed != begin(run, 1, "b", seed=None).settings.seed


def made_up_faces(subjects, sittings, kinds=1):
    image = np.arange(subjects * sittings)
    return Faces((image // sittings).astype(str), image // sittings % kinds, np.ones(len(image), bool))


def test_no_picture_repeats_while_there_are_enough():
    units = draw_units(made_up_faces(200, 2, kinds=3), 42, np.random.default_rng(0))
    assert len({picture for unit in units for picture in unit.pictures}) == 42 * 8


@pytest.mark.parametrize(("subjects", "sittings"), [(20, 6), (120, 2)])
def test_a_picture_that_comes_up_again_does_not_tell_the_truth(subjects, sittings):
    outcomes = {0: [], 1: [], 2: []}
    for seed in range(25):
        random = np.random.default_rng(seed)
        units = draw_units(made_up_faces(subjects, sittings), 42, random)
        trials = [(pair, True) for unit in units for pair in unit.same]
        trials += [(pair, False) for unit in units for pair in unit.different]
        seen = set()
        for pair, same in (trials[index] for index in random.permutation(len(trials))):
            outcomes[len(seen.intersection(pair))].append(same)
            seen.update(pair)
    for truths in outcomes.values():
        assert np.mean(truths) == pytest.approx(0.5, abs=2 / np.sqrt(len(truths)))  # four standard errors


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.integers(1, 6), st.integers(1, 3), st.integers(1, 12), st.integers(0, 99))
def test_units_are_sound_or_refused_for_any_set(subjects, sittings, kinds, count, seed):
    random = np.random.default_rng(seed)
    size = subjects * sittings
    faces = Faces(np.arange(size) // sittings, random.integers(kinds, size=size), random.random(size) < 0.9)
    try:
        units = draw_units(faces, count, random)
    except TooFewPairsError as error:
        assert error.units < count
        return
    assert len({frozenset(pair) for unit in units for pair in (*unit.same, *unit.different)}) == 4 * count
    for unit in units:
        assert faces.usable[unit.pictures].all()
        assert all(faces.subject[a] == faces.subject[b] and a != b for a, b in unit.same)
        assert all(faces.subject[a] != faces.subject[b] for a, b in unit.different)
        assert len({tuple(faces.kind[list(pair)]) for pair in (*unit.same, *unit.different)}) == 1


@pytest.mark.parametrize("subjects", [80, 34])
def test_participants_never_see_their_own_face_nor_a_failed_image(tmp_path, subjects):
    run = find_run(write_run(tmp_path, subjects=subjects, failed=[30]), "main")
    (tmp_path / "roster.csv").write_text("participant,subject\nAda,007\nBo,\nAda,012\n003,\n")
    study = Study.begin_or_resume(run, "main", {"seed": 0, "pairs": 36})
    study.invite(read_roster(str(tmp_path / "roster.csv"), run))
    seen = {}
    for participant in study.participants:
        assert_sound(participant.trials, run, pairs=36)
        images = [image for trial in participant.trials for image in (trial.left, trial.right)]
        assert 30 not in images
        seen[participant.name] = set(run.subjects[images])
    assert {"003", "007", "012"} <= seen["Bo"]
    assert not {"007", "012"} & seen["Ada"]
    assert "003" not in seen["003"]
    with pytest.raises(InputError, match="'Bo' already has a link"):
        study.invite({"Bo": frozenset({"020"})})


@pytest.mark.parametrize(
    ("roster", "message"),
    [
        ("participant,subject\nAda,7\n", r"row 2: the subject is not one .*'7'.* leading zeros"),
        ("participant,own face\nAda,007\n", "no column 'subject'"),
        ("participant,subject\n,007\n", "row 2: no name"),
        ("participant,subject\n", "lists no participant"),
    ],
)
def test_a_doubtful_roster_is_refused(run, tmp_path, roster, message):
    (tmp_path / "roster.csv").write_text(roster)
    with pytest.raises(InputError, match=message):
        read_roster(str(tmp_path / "roster.csv"), run)


def test_too_few_faces_are_refused_with_a_number_of_pairs_that_works(tmp_path):
    run = find_run(write_run(tmp_path, subjects=16), "main")
    with pytest.raises(InputError, match=r"matched on lighting, sex.* use --pairs 22,"):
        begin(run)
    assert not (tmp_path / "human").exists()
    assert_sound(begin(run, 1, pairs=22).participants[0].trials, run, pairs=22)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": 7}, "--pairs: give an even number"),
        ({"pairs": 1000}, "4,000 pairs, and the limit is 2,000"),
        ({"seconds": float("nan")}, "--seconds"),
        ({"match": ["lightning"]}, "Did you mean 'lighting'"),
        ({"cases": ["5"]}, "the run has no '5'"),
        ({"consent": ""}, "--consent"),
    ],
)
def test_bad_options_are_named(run, options, message):
    with pytest.raises(InputError, match=message):
        begin(run, **options)


def test_settings_cannot_change_under_a_study(run):
    first = begin(run, 2, pairs=10, match=["Sex"])
    again = begin(run, 3, seed=None, match=["sex"])
    assert again.settings == first.settings
    assert again.participants[:2] == first.participants
    for change in ({"pairs": 40}, {"seconds": 3}, {"match": ["none"]}, {"seed": 2}, {"consent": "Other words"}):
        with pytest.raises(InputError, match=f"--{next(iter(change))}.* cannot change"):
            begin(run, **change)


def test_a_study_stays_with_its_run_when_the_store_gains_another(run, store):
    begin(run, 1)
    write_run(store, "r2", subjects=60)
    write_run(store, "r3", subjects=2, study="perturbation")
    assert find_run(str(store), "main").id == "r1"
    assert find_run(str(store), "pilot").id == "r2"
    begin(find_run(f"{store}/runs/r2/", "main"), 1)
    with pytest.raises(InputError, match=r"several runs.*runs/r1.*runs/r2"):
        find_run(str(store), "main")
    with pytest.raises(InputError, match="is a perturbation run"):
        find_run(f"{store}/runs/r3", "main")
