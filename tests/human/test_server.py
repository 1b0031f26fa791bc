import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient

from faceflow.errors import InputError
from faceflow.human.answers import served_answers
from faceflow.human.records import Records
from faceflow.human.reporting import write_report
from faceflow.human.roster import numbered_roster
from faceflow.human.server import build_app
from faceflow.human.study import Study
from tests.human.made_up_run import faceflow, pair_in, serving, truth

SAME = {"answer": "same", "response_ms": 700, "input": "key"}


@pytest.fixture
def study(run):
    study = Study.begin_or_resume(run, "main", {"pairs": 4, "practice": 2})
    study.invite(numbered_roster(2))
    return study


@pytest.fixture
def client(study):
    """The first participant, who has consented."""
    link = f"http://testserver/p/{study.token(study.participants[0])}/"
    with TestClient(build_app(study), base_url=link) as client:
        client.post("consent", json={"scripted": True}).raise_for_status()
        yield client


def status(client, index, action, body=None):
    return client.post(f"trials/{index}/{action}", json=body).status_code


def test_a_pair_is_shown_once_in_turn_and_answered_once(client, study):
    assert status(client, 0, "answer", SAME) == 409
    assert [status(client, index, "show") for index in (1, -1, 10**6, 0, 0)] == [409, 409, 409, 200, 409]
    assert status(client, 0, "answer", SAME) == 200
    assert status(client, 0, "answer", SAME) == 200  # the receipt may have been lost
    assert status(client, 0, "answer", SAME | {"answer": "different"}) == 409
    assert [status(client, index, "show") for index in (1, 2)] == [200, 200]
    assert status(client, 2, "answer", SAME | {"response_ms": 2001}) == 200
    assert served_answers(study)["answer"].tolist() == ["same", "interrupted", "timeout"]
    assert client.get("state").json()["next"] == 3
    assert status(client, 1, "answer", SAME) == 200  # given in time, in a tab that another has passed
    assert served_answers(study)["answer"].tolist() == ["same", "same", "timeout"]


def test_only_the_tab_that_asked_for_a_pair_may_ask_again_until_it_answers(client):
    assert [status(client, 0, "show", {"tab": tab}) for tab in ("a", "a", "b", None)] == [200, 200, 409, 409]
    assert status(client, 0, "answer", SAME) == 200
    assert status(client, 0, "show", {"tab": "a"}) == 409


def test_a_report_scores_the_pair_on_screen_only_once_it_is_abandoned(client, study, store):
    for index in range(6):  # the practice and one case
        client.post(f"trials/{index}/show")
        if index < 5:
            client.post(f"trials/{index}/answer", json=SAME)
    assert write_report(study.run, "main").summary["counts"].items() >= {"scored": 0, "left_out": 3}.items()
    (store / "human/r1/main/answers/0001/0006-shown.json").write_text('{"at": "2020-01-01T00:00:00.000000+00:00"}')
    assert served_answers(study).query("scored")["answer"].tolist() == ["same"] * 3 + ["interrupted"]


def test_nothing_is_shown_without_a_link_and_consent(client, study):
    token = study.token(study.participants[1])
    assert len(token) >= 24
    assert client.post(f"http://testserver/p/{token}/trials/0/show").status_code == 409
    for path in (f"p/{token[:-1]}", f"p/{token[:-1]}/state", "p/P02", "p/%C3%A9", "docs", "static/study.html"):
        assert client.get(f"http://testserver/{path}").status_code == 404
    assert token not in client.get("http://testserver/").text


@pytest.mark.parametrize(
    "body",
    [
        "not JSON",
        '{"answer": "perhaps", "response_ms": 5}',
        '{"answer": "same"}',
        '{"answer": "same", "response_ms": -1}',
        '{"answer": "same", "response_ms": NaN}',
        '{"answer": "timeout", "response_ms": 5}',
        json.dumps(SAME) + " " * 2000,
    ],
)
def test_a_malformed_answer_is_refused_and_leaves_the_pair_open(client, body):
    client.post("trials/0/show")
    reply = client.post("trials/0/answer", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code in (413, 422)
    assert status(client, 0, "answer", SAME) == 200


def test_only_the_pixels_differ_between_pairs(client, study):
    shapes, states = set(), set()
    for index, trial in enumerate(study.participants[0].trials):
        shown = client.post(f"trials/{index}/show")
        assert pair_in(shown) == (trial.left, trial.right, trial.case)
        receipt = client.post(f"trials/{index}/answer", json=SAME)
        shapes.add((len(shown.content), *shown.json(), str(shown.headers), receipt.text, str(receipt.headers)))
        states.add(json.dumps(client.get("state").json() | {"next": 0}))
        assert "no-store" in shown.headers["cache-control"]
    other = client.get(f"http://testserver/p/{study.token(study.participants[1])}/state").json()
    assert len(shapes) == 1
    assert states == {json.dumps(other | {"consented": True})}


def test_an_answer_that_could_not_be_stored_is_not_acknowledged(client, study, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    client.post("trials/0/show")
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        assert status(client, 0, "answer", SAME) == 503
    assert status(client, 0, "answer", SAME) == 200
    assert served_answers(study)["answer"].tolist() == ["same"]


def test_of_many_writers_of_a_record_exactly_one_wins(tmp_path):
    records = Records(str(tmp_path / "new"))
    with ThreadPoolExecutor(8) as threads:
        for name in map(str, range(10)):
            won = list(threads.map(lambda writer, name=name: records.create(name, {"writer": writer}), range(8)))
            assert won.count(True) == 1
            assert records.read(name) == {"writer": won.index(True)}
    assert len(list((tmp_path / "new").iterdir())) == 10


def test_a_damaged_or_newer_record_is_refused_by_name(client, study, store):
    client.post("trials/0/show")
    folder = store / "human/r1/main"
    (folder / "answers/0001/0001-shown.json").write_text("")
    with pytest.raises(InputError, match=r"0001-shown\.json is damaged"):
        served_answers(study)
    (folder / "study.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="has format 2"):
        Study.find(study.run, "main")


def test_withdrawing_ends_the_link_and_leaves_no_answer_behind(client, study, store):
    for index in range(6):
        client.post(f"trials/{index}/show")
        client.post(f"trials/{index}/answer", json=SAME)
    assert write_report(study.run, "main").summary["counts"]["scored"] == 4
    assert faceflow("human", "withdraw", store, "P01", "--yes").returncode == 0
    assert client.get("state").status_code == 404
    folder = store / "human/r1/main"
    assert not [*folder.glob("answers/*/*"), *folder.glob("report/*/*")]
    assert "P01" not in (folder / "report/answers.csv").read_text()


def test_a_busy_port_is_refused_before_a_study_begins(store):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = faceflow("human", "serve", store, "--port", busy.getsockname()[1])
    assert (result.returncode, "Choose another --port" in result.stderr) == (2, True)
    assert not (store / "human").exists()


def test_twenty_participants_at_once_lose_no_answer(store, run):
    import psutil

    def take_part(name, link):
        sent = []
        with httpx.Client(base_url=f"{link}/", timeout=120, trust_env=False, verify=False) as client:
            client.post("consent", json={"scripted": True}).raise_for_status()
            for index in range(sum(block["pairs"] for block in client.get("state").json()["blocks"])):
                left, right, case = pair_in(client.post(f"trials/{index}/show"))
                answer, time = truth(left, right) if (left + index) % 4 else "same", 300 + left + index
                client.post(f"trials/{index}/answer", json={"answer": answer, "response_ms": time}).raise_for_status()
                sent.append([name, case, left, right, answer, time])
        return sent

    with serving(store, "--pairs", 10, "--practice", 2) as server, ThreadPoolExecutor(20) as threads:
        assert {each.laddr.ip for each in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
        sent = [row for rows in threads.map(take_part, server.links, server.links.values()) for row in rows]
    stored = served_answers(Study.find(run, "main"))  # after kill -9
    assert len(sent) == 20 * 42
    assert stored[["participant", "case", "left", "right", "answer", "response_ms"]].to_numpy().tolist() == sent
