"""Several people at one real Chromium, and a connection that breaks."""

import select
import socket
import socketserver
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import bedside
from bedside import review
from bedside.review.folder import read_review
from bedside.review.ratings import Change, add_ratings, read_ratings
from tests.support.reviews import THOROUGH, two_runs

pytestmark = pytest.mark.slow

ANA, BEN = "Dr Ana", "Dr Ben"
COMMENT = "Mrs Okafor has no rash"


@pytest.fixture
def start():
    """Starts a viewer on the review."""
    expect.set_options(timeout=20_000)
    review.draw(*two_runs(2), out="review")
    with ExitStack() as viewers:
        yield lambda raters=(ANA, BEN), port=0: viewers.enter_context(bedside.serve("review", raters=raters, port=port))


class Tunnel(socketserver.ThreadingTCPServer):
    """Forwards a port of its own to a viewer's, as `ssh -L` does, while it `is_up`."""

    daemon_threads = True

    def __init__(self, viewer):
        super().__init__(("127.0.0.1", 0), None)
        self.is_up, self._port = True, urlsplit(viewer.url).port
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            while (ready := select.select([near, far], [], [])[0][0]) and (data := ready.recv(65536)) and self.is_up:
                (far if ready is near else near).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def through(self, url):
        return url.replace(f":{self._port}/", f":{self.server_address[1]}/")


def stored(rater):
    return list(read_ratings(Path("review"), read_review(Path("review")).form).of(rater).values())


def begin(page, url):
    page.goto(url)
    page.locator("#begin").click()
    expect(page.locator("fieldset.marked")).to_have_count(1)
    # The page for when the viewer is down is in place.
    page.evaluate("navigator.serviceWorker.ready.then(() => true)")


def rate_and_comment(page, status):
    page.keyboard.type("4c")
    page.locator("textarea").fill(COMMENT)
    expect(page.locator("#saved")).to_contain_text(status)


def assert_shows_nothing(page):
    assert [words for words in ("Visit", "visit", THOROUGH, ANA, COMMENT, "data-key") if words in page.content()] == []


def enter_passcode(page, passcode):
    page.get_by_label("Passcode").fill(passcode)
    page.get_by_role("button", name="Sign in").click()


def all_that_the_browser_stores(page):
    return page.evaluate("""async () => {
        const texts = [document.cookie, JSON.stringify(sessionStorage)];
        for (const value of Object.values(localStorage)) texts.push(value, atob(value));
        for (const name of await caches.keys())
            for (const response of await (await caches.open(name)).matchAll())
                if (response.url.endsWith("/offline")) texts.push(await response.text());
        return texts.join(" ");
    }""")


def test_neither_back_nor_the_history_opens_an_earlier_users_pages(page, start):
    viewer = start()
    used = [viewer.url, viewer.rater_urls[ANA]]
    page.goto(used[0])
    page.get_by_role("link", name="review", exact=True).click()
    expect(page.get_by_text("Nothing is rated yet")).to_be_visible()
    begin(page, used[1])
    rate_and_comment(page, "✓ Saved")
    page.goto(viewer.rater_urls[BEN])
    own = page.url
    for _ in range(4):
        assert page.go_back().status == 403
        assert_shows_nothing(page)
    for url in used:
        assert page.goto(url).status == 403
        assert_shows_nothing(page)
    page.goto(own)
    expect(page.get_by_text(f"You are rating as {BEN}")).to_be_visible()
    # Closing the browser drops only its session's cookies.
    lasting = [cookie for cookie in page.context.cookies() if cookie["expires"] > 0]
    page.context.clear_cookies()
    page.context.add_cookies(lasting)
    assert [page.goto(url).status for url in (viewer.rater_urls[BEN], *used)] == [200, 403, 403]
    enter_passcode(page, "abcd-efgh-jkmn")
    expect(page.get_by_role("alert")).to_contain_text("not a passcode")
    enter_passcode(page, viewer.rater_passcodes[ANA].upper().replace("-", " "))
    page.locator("#begin").click()
    expect(page.locator("textarea")).to_have_value(COMMENT)
    assert page.goto(used[1]).status == 200
    assert not any(viewer.rater_passcodes[ANA][:4] + "-" in url.lower() for url in page.asked)


def test_a_sign_in_blanks_the_other_tabs_also_of_another_viewer(page, start):
    viewer, leads_own = start(), start(raters=())
    used, results, rating = leads_own.url, page.context.new_page(), page.context.new_page()
    results.goto(used.replace("/?", "/review?name=review&"))
    expect(results.get_by_text("Nothing is rated yet")).to_be_visible()
    begin(rating, viewer.rater_urls[ANA])
    rate_and_comment(rating, "✓ Saved")
    page.goto(viewer.rater_urls[BEN])
    for tab in (results, rating):
        expect(tab.get_by_role("heading", name="Someone has signed in or out")).to_be_visible()
        assert_shows_nothing(tab)
    rating.keyboard.type("1111")
    assert rating.evaluate("localStorage.length") == 0
    assert (results.reload().status, results.goto(used).status) == (403, 403)
    enter_passcode(results, leads_own.passcode)
    expect(results.get_by_role("heading", name="Reviews")).to_be_visible()
    expect(page.get_by_text("Someone has signed in or out")).to_be_visible()
    assert stored(ANA) == [{"fluency": 4, "comment": COMMENT}]


def test_signing_out_saves_the_last_words_and_leaves_no_way_back(page, start):
    begin(page, url := start().rater_urls[ANA])
    address = page.url
    page.locator("textarea").fill(COMMENT)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Passcode")).to_be_visible()
    assert stored(ANA) == [{"comment": COMMENT}]
    assert page.go_back().status == 403
    assert (page.goto(address).status, page.goto(url).status) == (403, 403)


def test_a_page_that_is_put_in_the_back_forward_cache_is_blank_there(page, start):
    begin(page, start().rater_urls[ANA])
    # Playwright switches that cache off, so the event is sent as a browser would send it.
    page.evaluate("dispatchEvent(new PageTransitionEvent('pagehide', {persisted: true}))")
    assert_shows_nothing(page)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(page.locator("h1")).to_have_text("Item 1 of 4")


def test_a_rating_given_while_the_connection_is_down_survives_a_reload_and_cannot_be_read(page, start):
    viewer = start()
    with Tunnel(viewer) as tunnel:
        begin(page, tunnel.through(viewer.rater_urls[ANA]))
        key = page.locator("script[data-key]").get_attribute("data-key")
        tunnel.is_up = False
        rate_and_comment(page, "kept in this browser")
        page.wait_for_function("() => Object.values(localStorage).some((text) => text.length > 150)")
        page.reload()
        expect(page.locator("h1")).to_have_text("The viewer does not answer")
        assert_shows_nothing(page)
        kept = all_that_the_browser_stores(page)
        assert "does not answer" in kept
        assert [words for words in ("Okafor", "fluency", "Visit", ANA, key) if words in kept] == []
        tunnel.is_up = True
        expect(page.locator("textarea")).to_have_value(COMMENT)
        expect(page.locator("[name=fluency]:checked")).to_have_value("4")
        assert (stored(ANA), page.evaluate("localStorage.length")) == ([{"fluency": 4, "comment": COMMENT}], 0)
        # Signing out needs no connection.
        address, tunnel.is_up = page.url, False
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_function("() => document.cookie.includes('nobody')")
        assert_shows_nothing(page)
        tunnel.is_up = True
        assert (page.goto(address).status, page.goto(tunnel.through(viewer.rater_urls[ANA])).status) == (403, 403)


def test_after_a_restart_a_kept_rating_waits_for_its_own_rater_and_overwrites_no_later_one(page, start):
    viewer = start()
    port = urlsplit(viewer.url).port
    begin(page, viewer.rater_urls[ANA])
    item = page.locator("#rating").get_attribute("data-item")
    viewer.close()
    page.keyboard.type("42")
    expect(page.locator("#saved")).to_have_text(
        "Not saved. The viewer does not answer. Your rating is kept in this browser. "
        "If you are given a new address, check this item there, and rate it again if need be."
    )
    # As the rater would at a viewer on another port.
    add_ratings(Path("review"), [Change(ANA, item, {"relevance": 5})])
    viewer = start(port=port)
    expect(page.locator("#saved")).to_contain_text("no longer signed in")
    begin(page, viewer.rater_urls[BEN])
    assert (stored(ANA), stored(BEN), page.evaluate("localStorage.length")) == ([{"relevance": 5}], [], 1)
    page.goto(viewer.rater_urls[ANA])
    expect(page.locator("#begin")).to_be_focused()
    assert (stored(ANA), page.evaluate("localStorage.length")) == ([{"relevance": 5, "fluency": 4}], 0)
