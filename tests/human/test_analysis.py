"""All answers here are made up."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from faceflow.errors import InputError
from faceflow.human import significance
from faceflow.human.analysis import analyse
from faceflow.human.answer_files import read_answers
from faceflow.human.reporting import write_report
from faceflow.human.roster import numbered_roster
from faceflow.human.run import find_run
from faceflow.human.session import Response, Session
from faceflow.human.study import Study
from faceflow.metrics.significance import holm
from faceflow.report.studies.human import page
from tests.browser import MEDIA, check_layout, chromium_page
from tests.human.made_up_run import faceflow, truth, write_run
from tests.paper import check_in_papers
from tests.report.test_figures import assert_stands_alone

HEADER = "participant,case,image1,image2,answer\n"
OTHER = {"same": "different", "different": "same"}


def name(image):
    return f"faces/s{image // 3:03d}-{image % 3}.png"


def worked_example(path):
    """Three participants judge ten pairs a case. The computer errs on two of each ten (sums of 4 mod 5)."""
    rows = []
    for case, right in {1: (5, 6, 7), 2: (6, 8, 10), 3: (7, 7, 10)}.items():
        firsts = range(15 * case, 15 * case + 15, 3)
        pairs = [(first, first + 1) for first in firsts] + [(first, first + 100) for first in firsts]
        for participant, count in zip("ABC", right, strict=True):
            for place, pair in enumerate(pairs):
                answer = truth(*pair) if place < count else OTHER[truth(*pair)]
                rows.append(f"{participant},{case},{name(pair[0])},{name(pair[1])},{answer}\n")
    path.write_text(HEADER + "".join(rows))
    return str(path)


def p_with_two_degrees(t):
    return 1 - abs(t) / math.sqrt(2 + t * t)


def test_the_tables_agree_with_a_hand_worked_example(run, tmp_path):
    result = analyse(read_answers([worked_example(tmp_path / "a.csv")], run), run)
    assert [row["accuracy"] for row in result["people"]] == pytest.approx([0.6, 0.8, 0.8])
    assert [row["sd"] for row in result["people"]] == pytest.approx([0.1, 0.2, math.sqrt(0.03)])
    assert [row["accuracy"] for row in result["computer"]] == pytest.approx([0.8] * 3)

    # In tenths, 2 - 1 is (1, 2, 3) and 3 - 1 is (2, 1, 3): mean 2, SD 1, so t = 2 / (1 / sqrt 3). 3 - 2 is (1, -1, 0).
    t = 2 * math.sqrt(3)
    assert p_with_two_degrees(t) == pytest.approx(0.07418, abs=1e-5)
    table_2 = pd.DataFrame(result["between_cases"])
    assert (table_2["first"] + table_2["second"]).tolist() == ["12", "13", "23"]
    assert table_2["df"].tolist() == [2, 2, 2]
    assert table_2["t"].tolist() == pytest.approx([t, t, 0])
    assert table_2["p"].tolist() == pytest.approx([0.07418, 0.07418, 1], abs=1e-5)
    assert table_2["p_holm"].tolist() == pytest.approx([0.22254, 0.22254, 1], abs=1e-5)

    # Against the computer's 8, case 1 is (-3, -2, -1); the others have a mean of 0.
    table_3 = pd.DataFrame(result["against_computer"])
    assert table_3["t"].tolist() == pytest.approx([-t, 0, 0])
    assert table_3["p"].tolist() == pytest.approx([0.07418, 1, 1], abs=1e-5)
    assert table_3["p_holm"].tolist() == pytest.approx([0.22254, 1, 1], abs=1e-5)

    # Case 1: all have 5 hits of 5, and 5, 4 and 3 false alarms.
    # z(5.5/6) = 1.3830, z(4.5/6) = 0.6745, z(3.5/6) = 0.2104.
    assert result["people"][0]["d_prime"] == pytest.approx(1.3830 - (1.3830 + 0.6745 + 0.2104) / 3, abs=1e-4)
    assert (result["people"][0]["hit_rate"], result["people"][0]["false_alarm_rate"]) == (1, 0.8)


def test_the_finding_claims_only_what_the_tests_and_intervals_support(run, tmp_path):
    summary = analyse(read_answers([worked_example(tmp_path / "a.csv")], run), run)
    summary |= {"source": "files", "settings": {}, "stimulus": {}}
    one, two, three = "eyes + nose + mouth", "eyebrows + eyes + nose + mouth", "eyes + nose + mouth + chin"
    assert_stands_alone(page(summary))
    assert page(summary).finding[1:] == [
        "No two regions differ significantly after Holm's correction.",
        f"Against pca on the same pairs, people showed no clear difference with {one}, {two} and {three}.",
    ]
    summary["between_cases"][0] |= {"p_holm": 0.01}
    summary["between_cases"][2] |= {"p_holm": 0.01, "difference": -0.1}
    summary["against_computer"][0] |= {"p_holm": 0.01, "interval": [-0.3, -0.1]}
    summary["against_computer"][1] |= {"p_holm": 0.01, "difference": 0.1, "interval": [-0.1, 0.3]}
    _, between, against = page(summary).finding
    assert between.endswith(f"favour {two} over {one} and {two} over {three}.")
    assert f"did worse with {one}; they showed no clear difference with {two} and {three}" in against
    assert f"The t-test alone finds one with {two}," in against


@pytest.mark.parametrize("count", [2, 5, 20, 300])
def test_t_tests_agree_with_scipy(count):
    first, second = np.random.default_rng(count).random((2, count))
    ours, theirs = significance.t_test(np.r_[first - second, np.nan]), stats.ttest_rel(first, second)
    assert (ours["t"], ours["df"], ours["p"]) == pytest.approx((theirs.statistic, theirs.df, theirs.pvalue))
    assert significance.t_interval(first - second) == pytest.approx(list(theirs.confidence_interval()))


def test_holm_never_falls_and_a_test_without_spread_has_no_p():
    assert holm([0.04, None, 0.01, 0.03, 0.6]) == pytest.approx([0.09, None, 0.04, 0.09, 0.6])
    assert significance.t_test(np.array([0.8 - 0.7, 0.3 - 0.2, 0.1]))["p"] is None


@pytest.mark.parametrize("varying", ["participants", "pairs"])
def test_the_bootstrap_has_the_spread_of_whichever_varies(varying):
    participant, pair = np.divmod(np.arange(20 * 40), 40)
    values, draws = (participant % 2, 20) if varying == "participants" else (pair % 2, 40)
    (means,) = significance.TwoWayBootstrap(participant, pair, pair < 20).means([(pair >= 0, values)])
    assert means.mean() == pytest.approx(0.5, abs=0.01)
    assert means.std() == pytest.approx(0.5 / math.sqrt(draws), rel=0.05)


def take_part(study, participant, trials, random):
    session = Session(study, participant)
    session.consent(scripted=True)
    for index, trial in enumerate(participant.trials[:trials]):
        session.show(index)
        answer = random.choice(
            [truth(trial.left, trial.right), "same", "timeout", "interrupted"], p=[0.6, 0.2, 0.1, 0.1]
        )
        time = float(random.integers(300, 2000)) if answer in OTHER else None
        session.answer(index, Response(answer=answer, response_ms=time))


def test_served_answers_are_judged_on_finished_cases_and_survive_a_round_trip(run, store, tmp_path):
    study = Study.begin_or_resume(run, "main", {"pairs": 10, "practice": 2, "seed": 987654321})
    study.invite(dict.fromkeys(["=1+1", "Zoë", "NA", "quitter", "absent"], frozenset()))
    for participant, trials in zip(study.participants, [42, 42, 42, 15], strict=False):
        take_part(study, participant, trials, np.random.default_rng(participant.number))
    served = write_report(run, "main").summary
    assert served["counts"].items() >= {"participants": 4, "scored": 130, "practice": 8, "left_out": 3}.items()

    folder = store / "human/r1/main/report"
    exported = pd.read_csv(folder / "answers.csv", keep_default_na=False, dtype=str).query("scored == 'yes'")
    assert exported["participant"].iloc[0] == "'=1+1"
    number = {name(image): image for image in range(240)}
    exported["computer"] = (exported["image1"].map(number) + exported["image2"].map(number)) % 5 != 4
    for people, computer in zip(served["people"], served["computer"], strict=True):
        rows = exported[exported["case"] == people["case"]]
        assert people["accuracy"] == pytest.approx((rows["answer"] == rows["truth"]).mean())
        assert computer["accuracy"] == pytest.approx(rows["computer"].mean())
        assert [people["timeouts"], people["interrupted"]] == [
            sum(rows["answer"] == a) for a in ("timeout", "interrupted")
        ]
        answered = rows[rows["response_ms"] != ""]
        assert people["accuracy_when_answered"] == pytest.approx((answered["correct"] == "yes").mean())
        assert people["median_ms"] == answered["response_ms"].astype(float).median()

    again = write_report(run, "main", [str(folder / "answers.csv")]).summary
    assert all(again[key] == served[key] for key in ("people", "computer", "between_cases", "against_computer"))
    public = (folder / "report.html").read_text(encoding="utf-8") + (folder / "summary.json").read_text()
    assert not [secret for secret in ("quitter", "faces/s0", "987654321") if secret in public]
    assert "Scripted answers" in public
    assert all("scripted" in file.read_text(encoding="utf-8") for file in folder.glob("*/human-*.[st][ve][gx]"))

    check_in_papers(sorted(folder.glob("tables/*.tex")), tmp_path)
    with chromium_page() as browser:
        for medium in MEDIA:
            check_layout(browser, folder / "report.html", medium)
        assert browser.locator("a:not([download], [href^='#'])").count() == 0  # it is no run of a store


def test_without_answers_the_report_says_so(store, run, tmp_path):
    result = faceflow("human", "report", store)
    assert (result.returncode, "There are no answers" in result.stdout) == (0, True)
    assert not (store / "human").exists()  # or prune would keep the run
    folder = tmp_path / "empty"
    write_report(run, "main", out=str(folder))
    assert "There are no answers" in (folder / "report.html").read_text(encoding="utf-8")
    assert json.loads((folder / "summary.json").read_text())["people"] == []
    assert sorted(file.name for file in folder.iterdir()) == ["answers.csv", "report.html", "summary.json"]
    assert "no answers" in write_report(run, "main", [str(folder / "answers.csv")]).finding[1]

    study = Study.begin_or_resume(run, "main", {})
    study.invite(numbered_roster(1))
    take_part(study, study.participants[0], 10, np.random.default_rng(0))
    assert "nobody has finished a case" in write_report(run, "main").finding[1]
    (store / "human/notes.txt").touch()
    with pytest.raises(InputError, match=r"no study named 'mian'.*has: 'main' on run r1\."):
        write_report(run, "mian")


def test_a_file_as_people_type_it_and_a_pair_on_which_the_computer_failed(tmp_path):
    run = find_run(write_run(tmp_path, subjects=4, failed=[3]), "main")
    (tmp_path / "a.csv").write_text(
        "Answer;Image 1;Image 2;Case;Participant;Response ms\n"
        "Same;s000-0.png;faces\\s000-1.png;Case 1;007;612,5\n"
        "D;s001-0.png;s002-0.png;1.0;007;1500\n"
        ";s002-0.png;s002-1.png;1;7;N/A\n"
    )
    answers = read_answers([str(tmp_path / "a.csv")], run)
    assert answers[["participant", "case", "left", "right", "same", "answer"]].to_numpy().tolist() == [
        ["007", "1", 0, 1, True, "same"],
        ["007", "1", 3, 6, False, "different"],
        ["7", "1", 6, 7, True, "timeout"],
    ]
    np.testing.assert_equal(answers["response_ms"].to_numpy(), [612.5, 1500, np.nan])
    (computer,) = write_report(run, "main", [str(tmp_path / "a.csv")]).summary["computer"]
    assert (computer["accuracy"], computer["no_answer_rate"]) == pytest.approx(((0.5 + 1) / 2, 1 / 3))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A,1,s000-0.png,nobody.png,same,", r"row 3: unknown image2 \('nobody.png'\)"),
        ("A,9,s000-0.png,s000-2.png,same,", "row 3: unknown case.*The run has: 1, 2, 3, 4"),
        ("A,1,s000-0.png,s000-2.png,1,", "row 3: unknown answer.*Write same or different"),
        (",1,s000-0.png,s000-2.png,same,", "row 3: no participant"),
        ("A,1,s000-0.png,s000-0.png,same,", "row 3: an image is paired with itself"),
        ("A,1,s000-1.png,s000-0.png,different,", "row 3: the participant has already answered"),
        ('A,1,s000-0.png,s000-2.png,same,"1,234"', "row 3: response_ms is not a plain number"),
    ],
)
def test_a_bad_row_is_named(pristine_store, tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"{HEADER.strip()},response_ms\nA,1,s000-0.png,s000-1.png,same,500\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_answers([str(tmp_path / "a.csv")], find_run(pristine_store, "main"))


def test_a_report_overwrites_neither_answers_nor_another_report(run, store, tmp_path):
    answers = worked_example(tmp_path / "answers.csv")
    with pytest.raises(InputError, match="overwrite its own input"):
        write_report(run, "main", [answers], str(tmp_path))
    for folder in (tmp_path, store / "runs/r1"):
        with pytest.raises(InputError, match="not a human report's"):
            write_report(run, "main", out=str(folder))
    with pytest.raises(InputError, match="already answered"):
        write_report(run, "main", [answers, answers])
