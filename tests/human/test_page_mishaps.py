"""What goes wrong around a participant: a second tab, a double tap, a server that stalls, a link that is closed."""

import itertools
import shutil

import pytest
from playwright.sync_api import expect

from faceflow.human.answers import served_answers
from faceflow.human.run import find_run
from faceflow.human.study import Study
from tests.browser import chromium_page
from tests.human.made_up_run import serving, truth
from tests.human.test_closing import command, erase
from tests.human.test_page import KEYS, Person

OPTIONS = ("--pairs", 4, "--practice", 0, "--seconds", 60, "--cases", 2)


@pytest.fixture(scope="module")
def server(pristine_store, tmp_path_factory):
    store = shutil.copytree(pristine_store, tmp_path_factory.mktemp("served") / "store")
    with serving(store, *OPTIONS) as server:
        server.store, server.unused = store, iter(server.links)
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium_page() as page:
        yield page.context.browser


@pytest.fixture
def phone(browser):
    """Its pages are tabs, which share their storage."""
    errors = []
    with browser.new_context(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True) as context:
        context.on("weberror", errors.append)
        yield context
    assert errors == []


@pytest.fixture
def name(server):
    return next(server.unused)


@pytest.fixture
def open_tab(phone, server, name):
    return lambda: Person(phone.new_page(), server.links[name])


@pytest.fixture
def answers(server, name):
    def stored():
        table = served_answers(Study.find(find_run(str(server.store), "main"), "main"))
        return table["answer"][table["participant"] == name].tolist()

    return stored


def begin(person):
    person.page.get_by_role("button", name="I agree").tap()
    person.go_on("What to do")
    person.go_on("Part 1 of 1")
    return person


def sees(person, heading):
    expect(person.page.get_by_role("heading", name=heading)).to_be_visible(timeout=20_000)


def test_answers_count_from_both_of_two_tabs_and_the_one_left_behind_says_so(open_tab, answers):
    first = begin(open_tab())
    right_answer = first.look()
    second = open_tab()
    second.go_on("Ready to go on?")
    second.look()
    with first.page.expect_response("**/answer") as receipt:
        first.page.keyboard.press(KEYS[right_answer])
    assert receipt.value.status == 200
    sees(first, "open somewhere else")
    first.go_on("open somewhere else")
    first.look()
    second.page.keyboard.press(KEYS[truth(*second.seen[0])])
    sees(second, "open somewhere else")
    first.page.keyboard.press(KEYS[truth(*first.seen[1])])
    first.answer()
    sees(first, "Thank you")
    assert answers() == [truth(*pair) for pair in (first.seen[0], second.seen[0], *first.seen[1:])]


def test_one_tab_does_not_drop_the_answer_that_another_holds(open_tab, answers):
    first = begin(open_tab())
    right_answer = first.look()
    second = open_tab()
    second.go_on("Ready to go on?")
    first.page.route("**/answer", lambda route: route.abort())
    first.page.keyboard.press(KEYS[right_answer])
    second.answer()
    second.look()
    first.page.close()
    sees(open_tab(), "Ready to go on?")
    assert answers() == [right_answer, truth(*second.seen[0])]


def test_declining_in_a_stale_tab_says_what_is_stored(open_tab):
    stale = open_tab()
    sees(stale, "Face comparison study")
    begin(open_tab()).look()
    stale.page.get_by_role("button", name="No, thank you").tap()
    sees(stale, "You have already agreed")
    assert "are stored" in stale.page.inner_text("main")
    stale.page.get_by_role("button", name="Continue").tap()
    sees(stale, "Ready to go on?")


def test_a_double_tap_skips_no_screen_and_the_instructions_can_be_read_again(open_tab):
    person = open_tab()
    page = person.page
    page.evaluate("""() => new MutationObserver(() => {  // the second tap, wherever the next screen's button is
        const button = document.querySelector("section:not([hidden]) .continue");
        if (button) setTimeout(() => { button.dispatchEvent(new PointerEvent("pointerdown")); button.click() }, 200);
    }).observe(document.querySelector("main"), { subtree: true, attributeFilter: ["hidden"] })""")
    for button, heading in [("I agree", "What to do"), ("Continue", "Part 1 of 1"), ("Instructions", "What to do")]:
        page.get_by_role("button", name=button).tap()
        page.wait_for_timeout(700)
        sees(person, heading)


def test_a_held_answer_outlasts_a_proxys_404(open_tab, answers):
    person = begin(open_tab())
    right_answer = person.look()
    person.page.route("**/answer", lambda route: route.fulfill(status=404, body="Not found"))
    person.page.keyboard.press(KEYS[right_answer])
    expect(person.page.get_by_text("Waiting for the server")).to_be_visible(timeout=20_000)
    with person.page.expect_response(lambda reply: reply.url.endswith("/answer") and reply.ok):
        person.page.unroute("**/answer")
    assert answers() == [right_answer]


@pytest.mark.parametrize("reply", ["late", "lost"])
def test_after_a_stall_the_pair_waits_for_the_participant(open_tab, answers, reply):
    person, attempts = open_tab(), itertools.count()

    def stall(route):
        response = route.fetch()
        if next(attempts):
            return route.fulfill(response=response)
        person.page.wait_for_timeout(2200)
        return route.fulfill(response=response) if reply == "late" else route.abort()

    person.page.route("**/0/show", stall)
    sees(begin(person), "Ready to go on?")
    assert person.page.evaluate("looks") == []
    person.go_on("Ready to go on?")
    with person.page.expect_response("**/answer"):
        person.answer()
    assert answers() == [truth(*person.seen[0])]


def test_a_withdrawn_link_says_so(open_tab, server, name):
    person = begin(open_tab())
    person.look()
    assert command("human", "withdraw", server.store, name, "--yes").exit_code == 0
    sees(open_tab(), "has been withdrawn")
    sees(person, "has been withdrawn")


def test_erasure_takes_the_faces_off_the_screen(phone, store):
    with serving(store, *OPTIONS) as server:
        person = begin(Person(phone.new_page(), server.links["P01"]))
        person.look()
        erase(store)
        sees(person, "This study has ended")
        assert not person.page.locator("canvas").first.is_visible()
    assert list(store.glob("human/*")) == []
