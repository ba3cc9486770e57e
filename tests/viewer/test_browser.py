"""In real Chromium."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import bedside
from tests.support.clusters import Gate
from tests.support.scripted import Http, chat
from tests.viewer.material import HOSTILE, screening, stepped, triage

pytestmark = pytest.mark.slow

PAIR = "run=study/triage&other=1:study/always-urgent"
ODD = urlencode({"run": "<b onclick=alert(3)>&run"})
PAGES = [
    *("", "run?run=bridge", "scores?run=ward/react", "cases?run=hospital", "confusion?run=ward/react"),
    *("case?run=ward/react", "case?run=coding", "case?run=hospital", f"compare?{PAIR}", f"pair?{PAIR}"),
    *(f"{name}?{ODD}" for name in ("scores", "cases", "case")),
]


@pytest.fixture(autouse=True)
def _patience():
    expect.set_options(timeout=20_000)


def test_every_page_fits_a_phone_breaks_no_policy_and_keeps_text_as_text(page, viewer):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(viewer.url)
    home = page.url
    page.set_viewport_size({"width": 390, "height": 800})
    for address in PAGES:
        assert page.goto(home + address).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, address
        assert page.locator("main :is(script, img, i, [onclick], [onerror])").count() == 0
    expect(page.locator(".model")).to_have_text(HOSTILE)
    expect(page.locator(".reply .text")).to_have_text(HOSTILE)
    assert complaints == []
    assert all(url.startswith(home) for url in page.asked[1:])


def test_the_token_leaves_the_address_and_no_other_port_gets_the_cookie(page, viewer, serve):
    page.goto(viewer.url.replace("/?", "/cases?run=study/triage&show=refused&"))
    assert page.url.endswith(f"{viewer.prefix}cases?run=study%2Ftriage&show=refused")
    page.reload()
    expect(page.locator("a.name")).to_have_text(["c2"])
    neighbour = serve(Http(200, "hello", {"Content-Type": "text/plain"}))
    page.goto(f"{neighbour.address}/")
    headers = neighbour.seen[0].headers
    assert "referer" not in headers
    # Scripts and other ports get the two cookies that name the browser, and those open nothing.
    for cookies in (headers["cookie"], page.evaluate("document.cookie")):
        assert {each.partition("=")[0] for each in cookies.split("; ")} == {"bedside-browser", "bedside-turn"}
        assert viewer.ask(viewer.prefix, Cookie=cookies).status == 403


def test_filters_apply_at_once_stay_in_the_address_and_work_by_keyboard(page, viewer):
    page.goto(viewer.url)
    page.get_by_role("link", name="study/triage").click()
    page.get_by_role("link", name="Wrong").click()
    cases = page.locator("a.name")
    page.get_by_label("sex").select_option("m")
    expect(cases).to_have_count(6)
    page.get_by_role("heading", name="triage").click()
    page.keyboard.press("/")
    page.keyboard.type("chest")
    expect(cases).to_have_text(["c24", "c84"])
    expect(page.get_by_label("Search")).to_be_focused()
    page.reload()
    expect(cases).to_have_text(["c24", "c84"])
    cases.first.press("Enter")
    for key, heading in (("j", "Case c24"), ("k", "Case c84"), ("u", "Case c24")):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press(key)
    expect(cases).to_have_count(2)
    page.wait_for_load_state()
    page.get_by_label("sex").select_option("f")
    expect(cases).to_have_count(6)
    page.go_back()
    expect(cases).to_have_count(2)
    expect(page.get_by_label("sex")).to_have_value("sex=m")


def test_choosing_a_run_compares_with_it(page, viewer):
    page.goto(viewer.url.replace("/?", "/compare?run=study/triage&"))
    page.get_by_label("Compare with").select_option("1:study/always-urgent")
    page.get_by_label("sex").select_option("m")
    expect(page.get_by_role("link", name="All 30")).to_be_visible()
    page.locator("a.name").first.click()
    expect(page.locator("h2.side")).to_have_text(["A openai/clinic-7b", "B always-urgent"])


def test_the_theme_follows_the_system_until_it_is_chosen(page, viewer):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto(viewer.url)
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    assert background() == light


def test_a_run_in_progress_updates_without_a_reload(page, view):
    with stepped(triage(10)) as advance:
        advance(2)
        page.goto(view().url)
        expect(page.get_by_text("2 of 10")).to_be_visible()
        page.get_by_role("link", name="live").focus()
        advance(3)
        expect(page.get_by_text("5 of 10")).to_be_visible()
    expect(page.get_by_text("Complete")).to_be_visible()
    expect(page.get_by_role("link", name="live")).to_be_focused()
    assert sum(url.endswith("viewer.js") for url in page.asked) == 1


def test_a_killed_run_stops_showing_as_running_and_nothing_is_written_to_it(page, view, serve):
    server = serve(gate := Gate(lambda seen: "Visit 2." in seen.last, lambda _: chat("urgent")))
    command = ("run", triage(4), "--model", "openai/m", "--base-url", server.url, "--concurrency", "1")
    Path("runs").mkdir()
    page.goto(view().url)
    with subprocess.Popen([sys.executable, "-m", "bedside", *command], stderr=subprocess.DEVNULL) as process:
        try:
            expect(page.get_by_role("row").last).to_contain_text(re.compile(r"Running\s+2 of 4"), timeout=120_000)
        finally:
            process.kill()
            gate.open()
    before = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    expect(page.get_by_text("Stopped")).to_be_visible()
    page.locator("a.name").click()
    expect(page.get_by_text("the same command resumes it")).to_be_visible()
    assert {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")} == before


def test_calibration_and_gaps_are_drawn_where_their_figures_say_and_search_keeps_its_scope(page, view):
    result = bedside.show(screening(48, confidence="stated"), by="age_band").results[0]
    page.goto(view().url.replace("/?", "/scores?run=screening&"))
    page.get_by_label(re.compile(r"^\s*By")).select_option("age_band")
    expect(page.get_by_role("heading", name="Calibration by age_band")).to_be_visible()

    def middle(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    diagram = page.get_by_role("img", name="Reliability diagram")
    axes = diagram.locator(".ideal").bounding_box()
    for point, band in zip(diagram.locator("circle").all(), result.calibration.reliability, strict=True):
        x, y = middle(point)
        assert 100 * (x - axes["x"]) / axes["width"] == pytest.approx(band.confidence, abs=1)
        assert 100 - 100 * (y - axes["y"]) / axes["height"] == pytest.approx(band.accuracy.value, abs=1)
    for row, group in zip(page.locator(".groups").first.locator("tbody tr").all(), result.groups, strict=True):
        plot, gap = row.locator(".gauge").last, group.gaps["accuracy"].value
        assert (middle(plot.locator("circle"))[0] - middle(plot)[0]) * gap >= 0
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)")

    page.get_by_role("link", name="Cases", exact=True).click()
    page.get_by_label("Search").fill("allergies")
    expect(page.locator("a.name")).to_have_text(["c0", "c16", "c32"])
    page.get_by_label("Look in").select_option("reply")
    expect(page.get_by_text("No case passes")).to_be_visible()
    page.get_by_label("Search").fill("ECG")
    expect(page.locator("a.name")).to_have_text(["c3"])
    page.reload()
    expect(page.get_by_label("Look in")).to_have_value("reply")
