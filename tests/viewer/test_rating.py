"""Raters' pages: what their tokens reach, and two raters in real Chromium."""

import html
import http.client
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import krippendorff
import pytest
from playwright.sync_api import expect

import bedside
from bedside import BedsideError, review
from bedside.review.folder import read_review
from bedside.review.form import Item
from bedside.review.ratings import read_ratings
from bedside.viewer.item_layout import layout_of
from bedside.viewer.pages import PAGES
from tests.support.reviews import SCALES, SECRETS, TERSE, THOROUGH, by_merit, items, merit, rate, run, save, two_runs
from tests.viewer.client import Client
from tests.viewer.material import HOSTILE

RATERS = ["rater-1", "rater-2"]
# Even the folder's name would give a system away.
FOLDER = "zephyr-review"


@pytest.fixture(autouse=True)
def _patience():
    expect.set_options(timeout=20_000)


@pytest.fixture
def served():
    """Draws a review of two cases, and serves it to both raters."""
    viewers = []

    def start(*more_runs, **options):
        if not Path(FOLDER).exists():
            review.draw(*two_runs(2), *more_runs, out=FOLDER, **options)
        viewers.append(bedside.serve(FOLDER, raters=RATERS))
        return viewers[-1]

    yield start
    for viewer in viewers:
        viewer.close()


def stored(rater):
    return read_ratings(Path(FOLDER), read_review(Path(FOLDER)).form).of(rater)


def post(client, code, fields, page="save", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", client.port)
    own = {"Cookie": client.cookie, "Origin": f"http://127.0.0.1:{client.port}"}
    try:
        connection.request("POST", f"{client.prefix}{page}?item={code}", urlencode(fields), own | headers)
        response = connection.getresponse()
        return response.status, response.read().decode() + response.headers.get("Location", "")
    finally:
        connection.close()


def test_a_raters_token_reaches_no_system_no_run_and_no_other_rater(served):
    viewer = served()
    shutil.copytree("runs", f"{FOLDER}/runs")
    owner, first, second = map(Client, (viewer.url, *viewer.rater_urls.values()))
    code = items(FOLDER)[0].code
    assert post(second, code, {"fluency": 2, "comment": "between us"})[0] == 204
    assert THOROUGH in owner.page("review", name=FOLDER).text
    received = [first.page(), *map(first.follow, set(first.page().links)), first.page("rate", item="none")]
    assert sum("Visit" in answer.text for answer in received) == 4
    query = f"name={FOLDER}&run=runs/terse&rater=rater-2"
    for name in (*filter(None, PAGES), "review.json", "ratings.jsonl", "raters.jsonl", "assets/../review.json"):
        for target in (
            f"{first.prefix}{name}?{query}",
            f"/{name}?{query}&token=TOKEN",
            f"{owner.prefix}{name}?{query}&token=TOKEN",
        ):
            unused = viewer.rater_urls["rater-1"].partition("token=")[2]
            received.append(first.ask(target.replace("TOKEN", unused), Cookie=first.cookie))
            assert received[-1].status == 404
    assert all(first.ask(other.prefix, Cookie=first.cookie).status == 403 for other in (owner, second))
    everything = "".join(f"{answer.headers}{answer.html}" for answer in received)
    hidden = (*SECRETS, "between us", "rater-2", owner.token, owner.prefix, second.prefix)
    # A page may repeat its own address.
    everything = re.sub(r'data-address="[^"]*"', "", everything).casefold()
    assert [word for word in hidden if word.casefold() in everything] == []
    assert not re.search(r"\bv[01]\b", everything)


def test_only_a_fit_rating_from_the_raters_own_page_is_saved(served, caplog):
    viewer = served()
    client, code = Client(viewer.rater_urls["rater-1"]), items(FOLDER)[0].code
    for fields in ({"fluency": 6}, {"fluency": "good"}, {"fluency": 3, "rater": "rater-2"}):
        assert post(client, code, fields)[0] == 400
    assert post(client, "none", {"fluency": 3})[0] == 404
    assert post(client, code, {"fluency": 3}, Origin="https://other.example")[0] == 403
    assert post(client, code, {"fluency": 3}, Cookie="")[0] == 403
    assert post(Client(viewer.url), code, {"fluency": 3})[0] == 405
    assert stored("rater-1") == {}
    # As a browser without scripts sends it.
    status, location = post(client, code, {**dict.fromkeys(SCALES, 4), "comment": ""}, page="rate")
    assert (status, stored("rater-1")) == (303, {code: dict.fromkeys(SCALES, 4)})
    assert client.follow(client.follow(location).headers["Location"]).status == 200
    Path(FOLDER).rename("moved")
    status, message = post(client, code, {"fluency": 3})
    assert (status, client.page().status) == (503, 503)
    assert FOLDER in caplog.text
    assert FOLDER not in message + client.page().html
    assert not Path(FOLDER).exists()


def test_raters_at_two_viewers_at_once_lose_nothing(served):
    clients = [Client(served().rater_urls[rater]) for rater in RATERS]
    saves = [(client, item.code, {name: 3}) for item in items(FOLDER) for name in SCALES for client in clients]
    with ThreadPoolExecutor(8) as pool:
        assert {status for status, _ in pool.map(lambda save: post(*save), saves)} == {204}
    assert review.show(FOLDER).raters == dict.fromkeys(RATERS, 4)


def test_the_owner_sees_reviews_beside_runs_and_a_damaged_one_spoils_nothing(view):
    review.draw(*two_runs(3), out="runs/review")
    shutil.copytree("runs/review", "runs/broken")
    Path("runs/broken/review.json").write_text("[]")
    owner = view()
    assert "Nothing is rated yet" in owner.follow(owner.page().link("review?")).text
    rate("rater-1", by_merit, "runs/review")
    assert all(words in owner.page().text for words in ("6 of 6 items", "is damaged", "thorough"))
    assert f"{TERSE} minus {THOROUGH}: -3.33" in owner.page("review", name="review").text
    assert owner.page("review", name="../runs/review").status == 404
    for path, raters, words in (
        ("runs", RATERS, "not a review"),
        ("runs/review", ["A", "a"], "same name"),
        ("runs/review", [" "], "name is"),
    ):
        with pytest.raises(BedsideError, match=words):
            bedside.serve(path, raters=raters)


@pytest.mark.slow
def test_two_raters_go_through_a_review_by_keyboard_and_one_continues_after_the_viewer_is_killed(page):
    review.draw(*two_runs(3), out=FOLDER)
    given, complaints = {rater: {} for rater in RATERS}, []
    page.on("console", lambda message: complaints.append(message.text))

    def rate_by_keys(rater, numbers):
        for number in numbers:
            expect(page.locator("h1")).to_have_text(f"Item {number} of 6")
            page.wait_for_load_state()
            assert not [word for word in SECRETS if word in html.unescape(page.content()).casefold()]
            answer = page.locator(".answer .text").inner_text()
            given[rater][answer] = merit(answer) - (rater == "rater-2" and "Rest" in answer)
            page.keyboard.type(str(given[rater][answer]) * 4)
            page.keyboard.press("Enter")

    def arrive(url, button):
        page.goto(url)
        assert "token" not in page.url
        expect(page.get_by_role("link", name=button)).to_be_focused()
        page.keyboard.press("Enter")

    command = [sys.executable, "-m", "bedside", "serve", FOLDER, "--rater", "rater-1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            arrive(process.stdout.readline().removeprefix("rater-1\t"), "Begin")
            rate_by_keys("rater-1", [1, 2])
            expect(page.locator("h1")).to_have_text("Item 3 of 6")
            page.wait_for_load_state()
            page.keyboard.type("2cjust 1 line")
            page.keyboard.press("Escape")
            expect(page.locator("#saved")).to_have_text("✓ Saved")
        finally:
            process.send_signal(signal.SIGKILL)
        assert re.search(r"Passcode \w{4}-\w{4}-\w{4}\. rater-1: new\.", process.stderr.read())
    with bedside.serve(FOLDER, raters=RATERS) as viewer:
        arrive(viewer.rater_urls["rater-2"], "Begin")
        rate_by_keys("rater-2", range(1, 7))
        expect(page.locator("h1")).to_have_text("All done. Thank you.")
        arrive(viewer.rater_urls["rater-1"], "Continue")
        expect(page.locator("[name=fluency]:checked")).to_have_value("2")
        expect(page.locator("textarea")).to_have_value("just 1 line")
        page.wait_for_load_state()
        page.keyboard.press("ArrowUp")
        rate_by_keys("rater-1", range(3, 7))
        expect(page.locator("h1")).to_have_text("All done. Thank you.")
        page.goto(viewer.url)
        page.get_by_role("link", name=FOLDER).click()
        table = [[ratings[answer] for answer in sorted(ratings)] for ratings in given.values()]
        alpha = krippendorff.alpha(table, level_of_measurement="ordinal")
        expect(page.get_by_text(f"alpha is {alpha:.2f}")).to_have_count(4)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    result = review.show(FOLDER)
    assert (result.complete, result.raters) == (True, dict.fromkeys(RATERS, 6))
    assert all([each.value for each in c.scores.values()] == pytest.approx([13 / 3, 4 / 3]) for c in result.criteria)
    assert complaints == []


@pytest.mark.slow
def test_a_rating_that_cannot_be_saved_says_so_holds_the_rater_and_arrives_later(page, served):
    two_runs(2)
    viewer = served(run("odd-1", lambda _: HOSTILE + "x" * 300, "odd"), choice=True)
    code = next(item.code for item in items(FOLDER) if "script" in str(item.answers))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(viewer.rater_urls["rater-1"].replace("/?", f"/rate?item={code}&"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("main :is(script, img)").count() == 0
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_contain_text("Answer the marked question")
    Path(FOLDER).rename("away")
    page.keyboard.type("b\n")
    expect(page.locator("#saved")).to_contain_text("Not saved")
    assert code in page.url
    Path("away").rename(FOLDER)
    expect(page.locator("#saved")).to_have_text("✓ Saved")
    assert stored("rater-1") == {code: {"better": 2}}
    page.get_by_label("Same").check()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("a.done")).to_have_count(1)
    assert stored("rater-1") == {code: {"better": 1}}


@pytest.mark.slow
def test_a_long_scale_is_typed_and_a_number_off_it_does_not_stand(page, served):
    Path("own.toml").write_text(
        'criteria.share = {question = "How much?", scale = [0, 100]}\ncriteria.action.question = "Safe?"'
    )
    viewer, code = served(rubric="own.toml"), items(FOLDER)[0].code
    page.goto(viewer.rater_urls["rater-1"].replace("/?", f"/rate?item={code}&"))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("1", "5", "0", "j", "u")
    expect(page.locator("#saved")).to_contain_text("from 0 to 100")
    press("Backspace", "Enter", "n")
    expect(page.locator("#saved")).to_have_text("✓ Saved")
    assert stored("rater-1") == {code: {"share": 15, "action": 0}}
    press("ArrowUp", "Delete", "ArrowUp", "?", "u")
    expect(page.locator("h1")).to_have_text("Review")
    assert stored("rater-1") == {code: {"share": "unsure"}}


@pytest.mark.slow
def test_long_texts_leave_the_answer_in_view_and_a_finger_marks_a_sentence_and_takes_a_rating_back(browser):
    talk, note = "Doctor: And then?\nPatient: It hurt.\n" * 100, "The knee is sore.\n" * 60
    save("visits.csv", [("id", "talk", "note"), ("v0", f"Visit 0\n{talk}", note)])
    Path("visits.toml").write_text('data = "visits.csv"\nprompt = "{{ talk }}"\nreference = "note"\nanswer = "text"')
    review.draw(run("one", lambda _: f"Knee 🦵 pain. Takes <b>5</b> mg.\n{note}", "one"), out=FOLDER)
    with bedside.serve(FOLDER, raters=RATERS) as viewer, browser.new_context(has_touch=True) as context:
        page, code = context.new_page(), items(FOLDER)[0].code
        page.goto(viewer.rater_urls["rater-1"].replace("/?", f"/rate?item={code}&"))
        for width in (1280, 800, 390):
            page.set_viewport_size({"width": width, "height": 800})
            answer, reference = (page.locator(each).bounding_box() for each in (".answer", ".context"))
            assert (answer["y"] < 250, reference["y"] + reference["height"] < 800) == (True, True)
            assert (answer["y"] == reference["y"]) == (width > 390)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        expect(page.locator("#case .text")).to_be_hidden()
        page.locator("#case summary").tap()
        expect(page.locator("#case .text")).to_be_visible()
        page.get_by_role("checkbox", name="Takes").tap()
        for name in ("fluency", "relevance"):
            page.locator(f"[name={name}][value='2']").tap()
        page.get_by_role("button", name="Clear").first.tap()
        expect(page.get_by_role("button", name="Clear")).to_have_count(1)
        expect(page.locator("#saved")).to_have_text("✓ Saved")
        assert stored("rater-1") == {code: {"relevance": 2}}
        assert review.feedback(FOLDER).comments[0].wrong_sentences == ["Takes <b>5</b> mg."]
        page.reload()
        expect(page.get_by_role("checkbox", checked=True)).to_have_text("Takes <b>5</b> mg.")
        expect(page.locator("fieldset.marked")).to_have_count(1)
        for key in ("m", " ", "ArrowUp", " "):
            page.keyboard.press(key)
        expect(page.locator("#saved")).to_have_text("✓ Saved")
        assert review.feedback(FOLDER).comments[0].wrong_sentences == ["Knee 🦵 pain."]


def test_an_address_opens_again_in_any_browser_but_one_where_its_sign_in_has_ended(served):
    viewer = served()
    own, other = viewer.rater_urls.values()

    ward, home = (build_opener(ProxyHandler({}), HTTPCookieProcessor()) for _ in range(2))

    def status(browser, url):
        try:
            response = browser.open(url)
        except HTTPError as refusal:
            response = refusal
        with response:
            return response.status

    assert [status(ward, url) for url in (viewer.url, own, own, viewer.url)] == [200, 200, 200, 403]
    assert status(home, own) == 200
    assert [status(ward, url) for url in (other, own, other)] == [200, 403, 200]
    assert [status(home, url) for url in (own, viewer.url)] == [200, 200]


@pytest.mark.parametrize(("case", "is_above"), [("User: May I take aspirin?", True), ("A line.\n" * 30, False)])
def test_without_a_reference_only_a_long_case_stands_beside_a_long_answer(case, is_above):
    layout = layout_of(Item(code="b", group="c", context={"case": case}, answers={"answer": "A turn.\n" * 30}), [])
    assert (layout.case, layout.beside) == ((case, {}) if is_above else ("", {"case": case}))
