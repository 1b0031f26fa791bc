"""Withdrawing a participant, and erasing a subject, while a study is served."""

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from faceflow.cli import build_app as build_command
from faceflow.errors import InputError
from faceflow.human.answers import served_answers
from faceflow.human.records import Records
from faceflow.human.reporting import write_report
from faceflow.human.roster import numbered_roster
from faceflow.human.run import find_run
from faceflow.human.server import build_app
from faceflow.human.study import Study
from tests.human.made_up_run import write_run

SAME = {"answer": "same", "response_ms": 700}


def command(*arguments, **options):
    return CliRunner().invoke(build_command(), list(map(str, arguments)), catch_exceptions=False, **options)


def erase(store):
    assert "Erased" in command("prune", store, "--subject", "007", "--yes").output


def begin(run, name="main", participants=3):
    study = Study.begin_or_resume(run, name, {"pairs": 4, "practice": 0, "cases": ["1"]})
    study.invite(numbered_roster(participants))
    return study


def take_part(study, number, pairs):
    client = TestClient(build_app(study), base_url=f"http://testserver/p/{study.token(study.named(f'P0{number}'))}/")
    client.post("consent", json={"scripted": True}).raise_for_status()
    for index in range(pairs):
        client.post(f"trials/{index}/show").raise_for_status()
        client.post(f"trials/{index}/answer", json=SAME).raise_for_status()
    return client


def test_withdraw_refuses_a_name_that_several_studies_have(run, store):
    main, pilot = begin(run), begin(run, "pilot", participants=4)
    take_part(main, 1, pairs=1)
    take_part(pilot, 1, pairs=3)
    with pytest.raises(InputError, match=r"runs/r1 --name main, or .*runs/r1 --name pilot\."):
        command("human", "withdraw", store, "P01", "--yes")
    declined = command("human", "withdraw", store, "P01", "--name", "pilot", input="n\n")
    assert "delete the 3 answers of P01 in study 'pilot' on run r1" in declined.output
    assert (len(served_answers(main)), len(served_answers(pilot))) == (1, 3)

    command("human", "withdraw", store, "P01", "--name", "pilot", input="y\n")
    with pytest.raises(InputError, match="Several studies"):  # a repeated command does not move on to the other P01
        command("human", "withdraw", store, "P01", "--yes")
    assert (len(served_answers(main)), len(served_answers(pilot))) == (1, 0)
    assert "P04 in study 'pilot'" in command("human", "withdraw", store, "P04", "--yes").output
    with pytest.raises(InputError, match=r"No study .* 'P05'"):
        command("human", "withdraw", store, "P05", "--yes")


def test_withdraw_looks_at_the_studies_of_every_run_unless_one_is_named(run, store):
    begin(run)
    begin(find_run(f"{write_run(store, 'r2')}/runs/r2", "second"), "second")
    with pytest.raises(InputError, match="runs/r2 --name second"):
        command("human", "withdraw", store, "P01", "--yes")
    assert "study 'second' on run r2" in command("human", "withdraw", store / "runs/r2", "P01", "--yes").output


def test_the_report_names_its_study_and_tells_withdrawals_from_unused_links(run, store):
    study = begin(run, "pilot", participants=4)
    take_part(study, 1, pairs=2)
    for name in ("P01", "P01", "P03", "P04"):
        study.withdraw(study.named(name))
    printed = command("human", "report", store, "--name", "pilot").output
    assert "Study 'pilot' on run r1" in printed
    assert "everyone who began has withdrawn" in printed

    take_part(study, 2, pairs=4)
    summary = write_report(run, "pilot").summary
    assert (summary["name"], summary["counts"]["withdrawn"], summary["counts"]["ended_unused"]) == ("pilot", 1, 2)
    page = (store / "human/r1/pilot/report/report.html").read_text(encoding="utf-8").replace("&#34;", '"')
    for words in ('Human study "pilot"', "2 of 4 invited began", "1 withdrew", "ended 2 links"):
        assert words in page


def test_a_withdrawal_stored_without_details_still_counts(run):
    begin(run).records.create("withdrawn/0001", {})
    assert write_report(run, "main").summary["counts"]["withdrawn"] == 1


def test_an_erased_run_is_neither_shown_nor_answered(run, store):
    client = take_part(begin(run), 1, pairs=1)
    client.post("trials/1/show").raise_for_status()
    erase(store)
    requests = {"consent": {"scripted": True}, "trials/0/show": None, "trials/1/answer": SAME}
    assert [client.post(path, json=body).status_code for path, body in requests.items()] == [404] * 3
    assert list(store.glob("human/*")) == []


@pytest.mark.parametrize("closing", ["erasure", "withdrawal"])
def test_an_answer_under_way_is_not_written_back(run, store, monkeypatch, closing):
    study = begin(run)
    client, create = take_part(study, 1, pairs=0), Records.create
    client.post("trials/0/show").raise_for_status()

    def overtaken(*arguments):
        monkeypatch.undo()
        erase(store) if closing == "erasure" else study.withdraw(study.named("P01"))
        return create(*arguments)

    monkeypatch.setattr(Records, "create", overtaken)
    assert client.post("trials/0/answer", json=SAME).status_code in (404, 503)
    assert list(store.glob("human/*" if closing == "erasure" else "human/r1/main/answers/*/*")) == []
