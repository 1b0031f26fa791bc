"""The page in headless Chromium, against the real command."""

import pandas as pd
import pytest

from faceflow.human.answers import served_answers
from faceflow.human.study import Study
from tests.browser import chromium_page
from tests.human.made_up_run import faceflow, image_number, serving, truth

KEYS = {"same": "f", "different": "j"}
WATCH = """
window.looks = [];
if (location.protocol === "http:") addEventListener("DOMContentLoaded", () => new MutationObserver(() => {
  const showing = document.querySelector("#stage.showing"), last = looks.at(-1);
  if (!showing && last && !last.hidden) last.hidden = performance.now();
  if (!showing) return;
  const look = { corners: [...document.querySelectorAll("canvas")].map(
    (canvas) => [...canvas.getContext("2d").getImageData(0, 0, 2, 1).data].filter((_, at) => at % 4 === 0)) };
  looks.push(look);
  requestAnimationFrame((time) => (look.painted = time));
}).observe(document.getElementById("stage"), { attributes: true }));
for (const type of ["keydown", "pointerdown"])
  addEventListener(type, (event) => { if (looks.length) looks.at(-1).pressed ??= event.timeStamp; });
"""


class Person:
    def __init__(self, page, link):
        self.page, self.seen = page, []
        page.set_default_timeout(60_000)
        page.add_init_script(WATCH)
        page.goto(link)

    def go_on(self, heading):
        self.page.get_by_role("heading", name=heading).wait_for()
        self.page.keyboard.press("Space")

    def look(self):
        """Wait for the next pair, and return the right answer."""
        fresh = (
            "() => { const look = looks.at(-1); return look?.painted && !look.taken && (look.taken = look.corners) }"
        )
        self.seen.append(tuple(map(image_number, self.page.wait_for_function(fresh).json_value())))
        return truth(*self.seen[-1])

    def answer(self):
        self.page.keyboard.press(KEYS[self.look()])

    def last_look(self):
        return self.page.evaluate("looks.at(-1)")


def test_a_whole_participant_with_a_timeout_a_reload_and_a_server_restart(store, run):
    with chromium_page() as page:
        with serving(store, "--pairs", 2, "--practice", 2, "--seconds", 4, "--participants", 1) as first:
            person = Person(page, first.links["P01"])
            page.get_by_role("button", name="I agree").click()
            person.go_on("What to do")
            page.route("**/0/show", lambda route: (page.keyboard.press("j"), route.continue_()))  # too early: ignored
            person.go_on("Practice")
            person.answer()
            person.answer()
            timed = person.last_look()

            person.go_on("Part 1 of 4")
            person.look()
            page.get_by_role("heading", name="Too slow").wait_for()
            missed = person.last_look()
            assert missed["hidden"] - missed["painted"] >= 3990
            page.keyboard.press("f")  # too late: ignored
            person.go_on("Too slow")
            person.answer()

            person.go_on("Part 2 of 4")
            person.look()
            page.reload()
            person.go_on("Ready to go on?")
            person.answer()

            person.go_on("Part 3 of 4")
            right_answer = person.look()
            first.kill()
            first.wait()
        page.keyboard.press(KEYS[right_answer])
        page.get_by_text("Waiting for the server").wait_for()
        page.wait_for_timeout(2000)

        with serving(store, port=first.port) as second:
            assert second.links == first.links
            person.go_on("Ready to go on?")
            person.answer()
            person.go_on("Part 4 of 4")
            page.keyboard.press(KEYS["same" if person.look() == "different" else "different"])
            person.answer()
            page.get_by_role("heading", name="Thank you").wait_for()
            page.reload()
            page.get_by_role("heading", name="Thank you").wait_for()
        assert page.errors == []

        study = Study.find(run, "main")
        assert person.seen == [(trial.left, trial.right) for trial in study.participants[0].trials]
        result = faceflow("human", "report", store)
        assert "Scripted answers" in result.stdout
        answers = pd.read_csv(store / "human/r1/main/report/answers.csv")
        assert "".join(answers["correct"].str[0]) == "yy" "ny" "ny" "yy" "ny"  # fmt: skip
        assert answers["answer"][[2, 4]].tolist() == ["timeout", "interrupted"]
        assert answers["response_ms"][1] == pytest.approx(timed["pressed"] - timed["painted"], abs=1)

        page.goto((store / "human/r1/main/report/report.html").as_uri())
        assert "ranged from 50.0" in page.inner_text("body")
        assert page.errors == []


def test_on_a_phone_with_a_labs_own_consent_form(store, run, tmp_path):
    (tmp_path / "consent.txt").write_bytes("<b>Einverständnis</b>\r\nZweite Zeile".encode("utf-8-sig"))
    options = ("--pairs", 4, "--practice", 0, "--seconds", 60, "--cases", 2, "--consent", tmp_path / "consent.txt")
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
    with chromium_page(**phone) as page, serving(store, *options) as server:
        person = Person(page, server.links["P02"])
        page.get_by_role("button", name="No, thank you").tap()
        assert page.text_content("#consent-text") == "<b>Einverständnis</b>\nZweite Zeile"
        page.get_by_role("heading", name="Nothing was stored").wait_for()
        assert not (store / "human/r1/main/answers").exists()

        page.reload()
        for button in ("I agree", "Continue", "Continue"):
            page.get_by_role("button", name=button).tap()
        right_answer = person.look()
        left, right = (canvas.bounding_box() for canvas in page.locator("canvas").all())
        assert left["x"] == pytest.approx(360 - right["x"] - right["width"], abs=1)
        assert left["y"] + left["height"] / 2 == pytest.approx(320, abs=1)
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [360, 640]
        assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == "rgb(128, 128, 128)"
        page.tap(f"[data-answer={right_answer}]")

        right_answer = person.look()  # this answer does not get through before a reload
        page.route("**/answer", lambda route: route.abort())
        page.tap(f"[data-answer={right_answer}]")
        page.get_by_text("Waiting for the server").wait_for()
        page.reload()
        page.unroute("**/answer")
        person.go_on("Ready to go on?")

        person.look()
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        person.go_on("Ready to go on?")
        page.tap(f"[data-answer={person.look()}]")
        page.get_by_role("heading", name="Thank you").wait_for()
        assert page.errors == []
    answers = served_answers(Study.find(run, "main"))
    expected = [truth(*pair) for pair in person.seen]
    assert answers["answer"].tolist() == [*expected[:2], "interrupted", expected[3]]
    assert answers["input"].dropna().tolist() == ["touch"] * 3
