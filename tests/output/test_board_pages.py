"""The leaderboard in real Chromium, opened from a file."""

import json
import os
from contextlib import chdir
from pathlib import Path

import pytest

import bedside
from bedside.benchmarks.bridge.leaderboard import BOARDS
from tests.support import board as made
from tests.support.board_pages import download, rows, write_published
from tests.support.hospitals import hospital

pytestmark = pytest.mark.slow

HOSTILE = "=cmd|' /C calc'!A0 <img src=x onerror=alert(1)></script><script>alert(2)</script>"
PUBLISHED = {
    "Model": ["steady", "eastern"],
    "Model: Domain": ["General", "Medical"],
    "Model: Accessibility": ["Proprietary", "Open Source"],
    "Size (B)": ["Unknown", 10],
}


def published_scores(board, card):
    """Invented scores: `steady` has about 60 everywhere, and `eastern` 90 in Chinese and 30 elsewhere."""
    return [60 + board, 90 if "Chinese" in card.facets["language"] else 30]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("board")), pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "XDG_CONFIG_HOME", str(folder))
        made.bridge_data()
        for name in made.SKILLS:
            made.bridge_run(name, input_price=1, output_price=1)
        made.bridge_run("tiny-1b", mode="few-shot")
        made.cdm_runs()
        made.clinicallab_runs()
        bedside.run("demo/triage", lambda _: "urgent", model_name=HOSTILE, licence=HOSTILE)
        Path("dose.csv").write_text("note,dose\na,10\nb,20\nc,30")
        Path("dose.toml").write_text(
            'data = "dose.csv"\nprompt = "{{ note }}"\nreference = "dose"\nanswer = "number"\nprimary = "mae"\n'
            'access = "open"'
        )
        for name, dose in {"near": "20", "far": "900"}.items():
            bedside.run("dose.toml", lambda _, dose=dose: dose, model_name=name)
        for name, cases in ((HOSTILE[:60], 40), ("South", 50)):
            hospital(name, cases, {"a": 4}, folder=f"runs/{cases}")
        write_published(PUBLISHED, published_scores)
        return bedside.board("runs", out="site", published="published", title=HOSTILE).resolve().parent.as_uri()


def ranking(page):
    return [(row["name"], row["score"]) for row in rows(page)]


def tick(page, menu, value):
    page.locator(".menu summary", has_text=menu).click()
    page.locator(".menu[open]").get_by_label(value).check()
    page.keyboard.press("Escape")


def test_task_filters_decide_mean_and_rank_and_model_filters_only_hide_rows(site, page):
    page.goto(f"{site}/bridge.html")
    assert ranking(page) == [("steady", "60.00"), ("eastern", f"{(16 * 90 + 71 * 30) / 87:.2f}")]
    tick(page, "Language", "Chinese")
    assert ranking(page) == [("eastern", "90.00"), ("steady", "60.00")]
    tick(page, "Language", "French")
    assert ranking(page)[0] == ("eastern", f"{(16 * 90 + 3 * 30) / 19:.2f}")
    for menu, value in {"Domain": "General", "Accessibility": "Proprietary", "Size": "Unknown"}.items():
        tick(page, menu, value)
    page.get_by_role("button", name="CoT", exact=True).click()
    page.reload()
    assert [(row["rank"], row["name"], row["score"]) for row in rows(page)] == [("2", "steady", "61.00")]
    page.get_by_role("button", name="Clear filters").click()
    tick(page, "Size", "10-40")
    assert [name for name, _ in ranking(page)] == ["eastern"]


def test_a_run_is_placed_among_the_published_over_the_tasks_that_both_have(site, page):
    page.goto(f"{site}/bridge.html")
    run = next(Path(site.removeprefix("file://")).parent.glob("runs/bridge-big*"))
    expected = bedside.show(run).summaries[0].overall["paper_expected"].value
    placed = download(page, "Places among")[0]
    assert (placed["Model"], placed["Place"], placed["Tasks"], placed["Caveat"]) == ("big-70b", "1", "2", "fewer cases")
    assert float(placed["Mean score"]) == pytest.approx(expected)
    assert "it has 2 of the 87 tasks" in rows(page, "partial")[0]["text"]
    page.get_by_role("button", name="Rank on these tasks").first.click()
    assert [(row["rank"], row["name"]) for row in rows(page)] == [("–", "big-70b"), ("1", "steady"), ("2", "eastern")]
    page.get_by_role("button", name="Corrected rules").click()
    assert [name for name, _ in ranking(page)] == list(made.SKILLS)
    assert [page.locator("figure", has_text=title).locator(".point").count() for title in ("Size", "Release date")] == [
        3,
        2,
    ]
    assert [row["name"] for row in rows(page, "gains")] == ["tiny-1b"]


def test_ties_departments_and_the_licences_notice(site, page):
    page.goto(f"{site}/clinicallab.html")
    assert [row["rank"].split() for row in rows(page, "clinicallab")] == [["1–2", "tied"], ["1–2", "tied"], ["3"]]
    assert [row["Department"] for row in download(page, "All departments: CDA by department")] == [
        "Cardiology",
        "Neurology",
        "Urology",
    ]
    assert all(words in page.inner_text("main") for words in ("Evaluated using ClinicalBench", "reconstruction"))


def test_bridge_ranks_a_reader_and_an_earlier_scoring_apart(page):
    def reader(messages):
        return json.dumps({"quote": "unsure", "answer": json.loads(messages[-1]["content"])["allowed"][0]})

    made.bridge_data(24)
    made.bridge_run("big-70b")
    made.bridge_run("tiny-1b", reader=reader)
    summary = bedside.export(made.bridge_run("mid-8b", out="elsewhere"), format="summary", out="old.json")
    stored = json.loads(summary.read_text())
    for result in stored["results"]:
        result["terms"].pop("scoring_version", None)
    summary.write_text(json.dumps(stored))
    page.goto(bedside.board("runs", summary, out="site").with_name("bridge.html").resolve().as_uri())
    assert [name for name, _ in ranking(page)] == ["big-70b"]
    apart = page.locator("h3", has_text="Ranked apart").all_inner_texts()
    assert (len(apart), "an earlier version" in str(apart), "with a reader" in str(apart)) == (2, True, True)
    page.get_by_text("Paper rules", exact=True).click()
    assert len(ranking(page)) == 3


def test_undecided_cases_that_could_close_a_gap_make_a_tie(page):
    Path("dx.csv").write_text("note,diagnosis\n" + "".join(f"{number},Gout\n" for number in range(40)))
    Path("dx.toml").write_text('data = "dx.csv"\nprompt = "{{ note }}"\nreference = "diagnosis"\nanswer = "diagnosis"')
    for name, answer in {"right": "Gout", "unclear": "Quillon disease", "wrong": "Asthma"}.items():
        bedside.run("dx.toml", lambda _, answer=answer: answer, model_name=name)
    page.goto(bedside.board("runs", out="site").with_name("tasks.html").resolve().as_uri())
    assert [(row["name"], row["rank"].split()[0], row["score"]) for row in rows(page, "dx")] == [
        ("right", "1–2", "100.00"),
        ("unclear", "1–3", "0.00–100.00"),
        ("wrong", "2–3", "0.00"),
    ]


def test_the_smaller_error_wins(site, page):
    page.goto(f"{site}/tasks.html")
    assert [(row["rank"], row["name"]) for row in rows(page, "dose")] == [("1", "near"), ("2", "far")]


def test_the_doctors_stand_beside_paper_runs_alone(site, page):
    page.goto(f"{site}/cdm.html")
    assert ("Four doctors", "88.75") in [(row["name"], row["score"]) for row in rows(page, "cdm-full")]
    assert {row["name"] for row in rows(page, "cdm")} == set(made.SKILLS)


def test_sorting_and_search_work_by_keyboard_and_are_kept_in_the_address(site, page):
    page.goto(f"{site}/clinicallab.html")
    page.locator("#clinicallab").get_by_role("button", name="Model").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    page.get_by_label("Search models").press_sequentially("tiny, BIG")
    page.reload()
    assert [row["name"] for row in rows(page, "clinicallab")] == ["tiny-1b", "big-70b"]


def test_markup_and_formulas_stay_text(site, page):
    page.goto(f"{site}/tasks.html")
    assert (rows(page, "demo/triage")[0]["name"], page.inner_text(".brand")) == (HOSTILE, HOSTILE)
    assert download(page, "demo/triage")[0]["Model"] == f"'{HOSTILE}"
    assert f"'{HOSTILE[:60]}" in download(page, "triage: hospitals")[0]
    assert page.locator("img").count() == 0
    page.goto(f"{site}/index.html")
    assert (HOSTILE in page.inner_text(".cards"), page.locator("img").count()) == (True, 0)


def test_every_page_fits_a_phone_and_asks_for_nothing_outside_the_site(site, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site}/index.html")
    page.get_by_role("button", name="Dark").click()
    for link in page.locator("nav a").evaluate_all("links => links.map(link => link.href)"):
        page.goto(link)
        assert page.locator("table").count()
        assert page.evaluate("[document.documentElement.scrollWidth, root.dataset.theme]") == [360, "dark"]
    assert all(url.startswith((site, "data:")) for url in page.asked)


def test_all_294_published_averages_and_the_four_filter_checks(open_data, page):
    if not (folder := open_data.parent / "bridge").is_dir():
        pytest.skip("needs BRIDGE's leaderboard files, beside the folder that BEDSIDE_TEST_DATA names")
    address = bedside.board(out="site", published=folder).resolve().with_name("bridge.html").as_uri()
    page.goto(address)
    for board in BOARDS.values():
        theirs = json.loads((folder / f"leaderboards/{board}_leaderboard.json").read_text())
        page.get_by_role("button", name=board, exact=True).click()
        expected = {name: f"{float(theirs['Average Performance'][row]):.2f}" for row, name in theirs["Model"].items()}
        assert (dict(ranking(page)), len(expected)) == (expected, 98)
    checks = [
        ({"Language": "Japanese"}, 5, "37.41"),
        ({"Task type": "Named Entity Recognition"}, 19, "45.27"),
        ({"Language": "Chinese", "Clinical context": "Cardiology"}, 2, "69.75"),
        ({"Data access, June 2025": "Open Access"}, 55, "43.11"),
    ]
    page.get_by_role("button", name="Zero-Shot", exact=True).click()
    for filters, tasks, score in checks:
        for menu, value in filters.items():
            tick(page, menu, value)
        assert dict(ranking(page))["gpt-4o-0806"] == score
        assert f"{tasks} of 87 tasks" in page.inner_text("main")
        page.get_by_role("button", name="Clear filters").click()
