"""The leaderboard's overview and its hospitals, in real Chromium."""

import json
import os
from contextlib import chdir
from pathlib import Path

import pytest

import bedside
from bedside.output.formatting import number
from tests.support import board as made
from tests.support.board_pages import download, rows, write_published
from tests.support.bridge import row as bridge_row
from tests.support.cdm import write_cohort
from tests.support.hospitals import hospital, write_task, wrong_on_the_first

pytestmark = pytest.mark.slow

LONG, OTHER = "meta-llama/Meta-Llama-3.1-70B-Instruct", "medgemma_27b_text_instruction_tuned"
MAJORITY = "baseline/majority"
# The words of the page whose letters do not all stand on one line.
BROKEN_WORDS = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode())
        for (const word of walker.currentNode.data.matchAll(/[a-z0-9]+/gi)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
        }
    return broken;
}"""
FRAMES = """() => [...document.querySelectorAll(".scroll")].filter(frame => frame.checkVisibility()).map(frame => [
    frame.scrollWidth > frame.clientWidth + 1,
    frame.previousSibling.checkVisibility() && frame.previousSibling.innerText.includes("Scroll sideways")])"""


def bridge_runs():
    """`mid` has 25 of 32 English cases right, which is 78.125, and is silent on a quarter of the Chinese ones."""
    Path("bridge").mkdir()
    tasks = {
        "MedNLI": ("relation: neutral", "relation: entailment", "relation: contradiction", 7),
        "CHIP-CTC": ("clinical trial criterion: 疾病分期", "clinical trial criterion: 预期寿命", "unsure", 8),
    }
    for task, (*outputs, mistake, mistakes) in tasks.items():
        said = [mistake if at < mistakes else outputs[at % 2] for at in range(32)]
        cases = [bridge_row(at, outputs[at % 2], input=f"{at} <{said[at]}>") for at in range(32)]
        Path(f"bridge/{task}.SFT.json").write_text(json.dumps(cases))

    def reply(messages):
        return "Result: " + messages[-1]["content"].rpartition("<")[2].partition(">")[0]

    bedside.run("bridge", reply, model_name="mid", data="bridge", out="runs/mid")
    bedside.run("bridge", MAJORITY, data="bridge")


def numbered_models():
    """Published files in which model N has N points on every task."""
    return write_published({"Model": [f"model-{at}" for at in range(1, 99)]}, lambda *_: range(1, 99))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("overview")), pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "XDG_CONFIG_HOME", str(folder))
        bridge_runs()
        summaries = [
            hospital("North", 200, {LONG: 20, OTHER: 60, MAJORITY: None}),
            hospital("Universitätsklinikum Süd", 100, {LONG: 30, OTHER: 34}, labels=["routine", "urgent"]),
            hospital("Rare", 80, {LONG: 0, MAJORITY: None}, urgent=3),
            hospital("West", 60, {"only-west": 24}, positive="routine"),
        ]
        task = write_task("North", 200)
        trial = bedside.run(task, wrong_on_the_first(0), model_name="trial", limit=20, out="trial")
        failing = bedside.run(task, lambda sent: 1 / ("case 7 " not in str(sent)) and "urgent", model_name="failing")
        summaries.append(bedside.export(trial, failing, format="summary", out="more.json", hospital="North"))
        runs = [path for path in Path("runs").iterdir() if not path.name.startswith("triage")]
        bedside.board(*runs, *summaries, out="site", published=numbered_models())
        return folder


def visit(page, folder, name="index.html"):
    page.goto(f"{folder.as_uri()}/site/{name}")


def card(page, title):
    return page.locator(".contest", has=page.get_by_role("heading", name=title))


def test_the_overview_leads_with_charts_and_names_a_winner_only_where_none_ties(folder, page):
    visit(page, folder)
    assert page.locator(".chart .bar").first.bounding_box()["y"] < page.viewport_size["height"] / 2
    assert page.locator("table").first.bounding_box()["y"] > page.locator(".chart").last.bounding_box()["y"]
    verdicts = {
        "triage, North": f"{LONG} is clearly best.",
        "triage, Universitätsklinikum Süd": f"No clear winner: {LONG} and {OTHER} tie.",
        "triage, West": "Only only-west is ranked, so there is no winner.",
    }
    assert {title: card(page, title).locator(".verdict").inner_text() for title in verdicts} == verdicts
    assert [card(page, title).locator(".winner").count() for title in verdicts] == [1, 0, 0]
    assert "is clearly best at 1 of 2 hospitals" in card(page, "triage, pooled").inner_text()


def test_a_column_holds_its_own_hospitals_scores_alone(folder, page):
    visit(page, folder)
    table = {row["Model"]: row for row in download(page, "Models across other tasks")}
    hospitals = ("North", "Universitätsklinikum Süd", "Rare", "West")
    assert {model: [row[f"triage, {name}"] for name in hospitals] for model, row in table.items()} == {
        LONG: ["90", "70", "100", ""],
        OTHER: ["70", "66", "", ""],
        "only-west": ["", "", "", "60"],
        "trial": ["ranked apart", "", "", ""],
        "failing": ["incomplete", "", "", ""],
        MAJORITY: ["50", "", "withheld", ""],
    }
    assert table[MAJORITY]["triage, North rank"] == "rank 3 of 3"


def test_every_run_outside_the_rankings_is_there_with_its_reason(folder, page):
    visit(page, folder)
    assert {(row["Model"], row["Hospital"]): row["Why"] for row in download(page, "Results that are not")} == {
        ("trial", "North"): "Ranked apart: partial, on 20 of 200 cases.",
        ("failing", "North"): "Incomplete: 199 of 200 cases are scored.",
        (
            MAJORITY,
            "Rare",
        ): "Its score is withheld, since its primary metric would rest on, or reveal, under 11 patients.",
    }
    assert "2 runs not in this ranking" in card(page, "triage, North").inner_text()


def test_a_ranking_of_interviews_says_so_and_counts_each_run_outside_it(page):
    def patient(messages):
        return "1"

    data = write_cohort("mimic")
    runs = [("a", {"patient": patient}), ("b", {"patient": patient}), ("a", {}), ("a", {"bias": "doctor: Be quick."})]
    for name, options in runs:
        bedside.run("cdm", lambda _: "Final Diagnosis: appendicitis", data=data, model_name=name, **options)
    page.goto(bedside.board("runs", out="site").resolve().as_uri())
    text = card(page, "MIMIC-CDM").inner_text()
    assert ("interview of patient, 20 questions" in text, "2 runs not in this ranking" in text) == (True, True)


def test_a_board_of_one_incomplete_run_says_why_nothing_is_ranked(folder, page):
    page.goto(bedside.board(*folder.glob("runs/triage*"), out="site").resolve().as_uri())
    assert page.inner_text(".verdict") == "No run is ranked."
    assert "Incomplete: 199 of 200" in rows(page, "left-out")[0]["text"]


def test_the_overview_gives_the_place_among_the_published_and_its_link_keeps_them(folder, page):
    score = bedside.show(folder / "runs/mid").summaries[0].overall["paper_expected"]
    place, best = (1 + sum(other > round(each, 2) for other in range(1, 99)) for each in (score.value, score.high))
    worst = 1 + sum(other >= round(score.low, 2) for other in range(1, 99))
    visit(page, folder)
    assert f"mid is {place}" in (verdict := card(page, "BRIDGE").locator(".verdict").inner_text())
    assert "of 99 beside BRIDGE's 98 published models" in verdict
    row = next(row for row in download(page, "Models across benchmarks") if row["Model"] == "mid")
    assert row["BRIDGE: Zero-Shot rank"] == f"{place} of 99, tied {best}–{worst}"
    for link in (card(page, "BRIDGE").locator("h2 a"), page.locator("#overview a", has_text=f"{place} of 99")):
        visit(page, folder)
        link.click()
        page.wait_for_selector("#bridge")
        names = [row["name"] for row in rows(page)]
        assert (len(names), names.index("mid") + 1) == (99, place)
    assert download(page, "BRIDGE's ranking")[0]["Of"] == "98"
    page.get_by_role("button", name="Corrected rules").click()
    placed = download(page, "Places among")[0]
    assert [int(placed[key]) for key in ("Place", "Of", "Place from", "Place to")] == [place, 99, best, worst]
    assert [row["name"] for row in rows(page)] == ["mid", MAJORITY]


def test_a_run_on_all_of_a_tasks_cases_is_ranked_among_the_published(page):
    Path("bridge").mkdir()
    cases = [bridge_row(at, "AIS: Yes" if at < 60 else "AIS: No", input=f"Scan {at}") for at in range(267)]
    Path("bridge/BrainMRI-AIS.SFT.json").write_text(json.dumps(cases))
    run = bedside.run("bridge", lambda _: "AIS: Yes", model_name="eager", data="bridge")
    page.goto(bedside.board(run, out="site", published=numbered_models()).resolve().as_uri())
    # 60 of 267 is 22.47, from 17.9 to 27.8.
    assert page.inner_text(".verdict").strip() == (
        "eager is 77th of 99 beside BRIDGE's 98 published models, and could be 72nd to 82nd."
    )
    assert "rank 1" not in page.inner_text("main")
    page.get_by_role("link", name="All 98 published models").click()
    table = download(page, "BRIDGE's ranking")
    assert [table[76][key] for key in ("Model", "Rank from", "Rank to", "Of")] == ["eager", "72", "82", "99"]


def test_a_baseline_stands_on_the_board_of_a_run_that_reasoned(page):
    made.bridge_data(24)
    made.bridge_run("big-70b", mode="cot")
    bedside.run("bridge", MAJORITY, data="bridge")
    page.goto(bedside.board("runs", out="site").resolve().as_uri())
    page.locator(".contest h2 a").click()
    page.get_by_role("heading", name="CoT ranking").wait_for()
    assert {row["name"] for row in rows(page)} == {"big-70b", MAJORITY}


@pytest.mark.parametrize("rules", ["corrected", "paper"])
def test_a_languages_mean_is_that_of_show(folder, page, rules):
    visit(page, folder, f"bridge.html#rules={rules}&scope=mid&q=mid")
    headings = page.locator("#language thead button").all_inner_texts()[1:]
    cells = dict(zip(headings, page.locator("#language tbody td").all_inner_texts(), strict=True))
    means = {
        mean.value: mean for mean in bedside.show(folder / "runs/mid", rules=rules, by="language").summaries[0].means
    }
    assert {language: text.split()[0] for language, text in cells.items()} == {
        language: number(mean.others.get("paper_expected", mean.score).value) for language, mean in means.items()
    }
    assert cells["English"].startswith("78.12")
    assert (f"{number(means['Chinese'].score.value)} without the fallback" in cells["Chinese"]) == (rules == "paper")


def test_hospitals_side_by_side_with_their_pool_and_what_is_withheld(folder, page):
    visit(page, folder, "tasks.html")
    first = download(page, "triage: hospitals")[0]
    assert [first[key] for key in ("Model", "Hospitals pooled", "Spread low", "Spread high", "Spread is")] == [
        *(LONG, "3", "70", "100", "more than chance")
    ]
    assert float(first["Another hospital low"]) < float(first["Pooled low"]) < 70 < float(first["Pooled"]) < 100
    assert page.locator(".dots").first.locator(".value").all_inner_texts()[:3] == ["90.00", "100.00", "70.00"]
    assert "West (other scoring settings)" in page.inner_text("main")
    page.get_by_role("group", name="Metric").get_by_text("Sensitivity").click()
    first = download(page, "triage: hospitals")[0]
    assert (first["Metric"], first["Rare"], first["Hospitals pooled"]) == ("Sensitivity (%)", "withheld", "2")
    assert download(page, "triage, Rare")[0]["Sensitivity (%)"] == "withheld"
    assert page.get_by_role("region", name="triage, Rare").locator(".status").all_inner_texts() == ["withheld"] * 2


@pytest.mark.parametrize("name", ["index.html", "tasks.html", "bridge.html#scope=mid"])
def test_on_a_phone_no_word_breaks_and_no_column_is_off_screen_without_a_hint(folder, page, name):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, folder, name)
    page.wait_for_selector(".hint:not([hidden])")
    assert page.evaluate(BROKEN_WORDS) == []
    assert all(is_cut == has_hint for is_cut, has_hint in page.evaluate(FRAMES))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
