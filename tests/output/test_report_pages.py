"""The report as its readers get it: in a real browser, on paper and in Word."""

import io
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import docx
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image

import bedside
from bedside.core.metrics import Estimate
from bedside.output.report import figures, fonts
from bedside.output.report.images import images_of
from tests.output.test_report import ODD_NAME, word_text
from tests.support.reports import SITES, URGENT, misses_the_old, patients, system

pytestmark = pytest.mark.slow

# The width of A4 within the page's margins.
PAPER = {"width": 688, "height": 1000}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A report's folder, made as on a machine that has no font for Chinese or Japanese."""
    with chdir(folder := tmp_path_factory.mktemp("study")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(fonts, "_installed", list)
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        rows = patients(500, groups=True)
        runs = [
            bedside.run("triage.toml", "baseline/majority", out="baseline"),
            system("a-vendor/small-clinical-model-2025", rows, misses_the_old, out="small"),
            system(ODD_NAME, rows, 0.85, silent=40, out="odd"),
            system("a-vendor/large-clinical-model-2025", rows, 0.96, out="large"),
        ]
        return folder / bedside.report(*runs, by=["age_band", "site"], margin=5, out="report").parent


@pytest.fixture
def opened(report, page):
    page.goto((report / "index.html").as_uri())
    return page


def test_the_first_screen_says_which_model_to_choose_and_for_whom_one_fails(opened):
    opened.set_viewport_size({"width": 1280, "height": 800})
    findings = opened.locator(".findings")
    box = findings.bounding_box()
    assert box["y"] + box["height"] <= 800
    assert box["y"] < opened.locator("table").first.bounding_box()["y"]
    stressed = findings.locator(".headline, strong").all_inner_texts()
    assert stressed[0].startswith("a-vendor/large-clinical-model-2025 is best")
    assert "a-vendor/small-clinical-model-2025 does worse in patients aged 80 and over" in stressed
    assert (ODD_NAME in stressed, opened.locator("script").count()) == (True, 0)
    assert {"Cost", "Missing answers"} <= set(findings.locator("dt").all_inner_texts())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_needs_no_sideways_scrolling_and_a_closed_table_opens(opened, scheme):
    opened.set_viewport_size({"width": 360, "height": 740})
    opened.emulate_media(color_scheme=scheme)
    closed = opened.locator("details + .scroll", has_text="80 and over")
    assert not closed.is_visible()
    opened.locator("summary", has_text="Scores by age_band").click(position={"x": 5, "y": 5})
    assert closed.locator(".tag.warn").first.inner_text() == "weak group"
    assert opened.evaluate("document.documentElement.scrollWidth") <= 360
    assert opened.locator("th", has_text=re.compile("^Task$")).count() == 0


def test_paper_has_every_table_whole_in_dark_ink(opened):
    opened.set_viewport_size(PAPER)
    opened.emulate_media(media="print", color_scheme="dark")
    edges = opened.locator("table").evaluate_all("tables => tables.map(each => each.getBoundingClientRect().right)")
    assert len(edges) > opened.locator("details").count() > 3
    assert [edge for edge in edges if not 0 < edge <= PAPER["width"]] == []
    assert opened.evaluate("getComputedStyle(document.body).color") == "rgb(27, 34, 41)"
    box = opened.locator(".findings").bounding_box()
    assert box["y"] + box["height"] <= PAPER["height"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_the_pdf_has_the_findings_on_its_first_page_and_the_closed_tables_later(opened):
    opened.pdf(path="report.pdf", format="A4")
    first, *later = subprocess.check_output(["pdftotext", "report.pdf", "-"], text=True).split("\f")
    assert "does worse in patients aged 80 and over" in " ".join(first.split())
    assert all(words in "".join(later) for words in ("Selected", "weak group", "macro"))


def test_the_word_file_has_all_that_the_page_has(report, opened):
    file = docx.Document(report / "report.docx")
    of_page = opened.locator("table").evaluate_all(
        "tables => tables.map(table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent)))"
    )
    plain = str.maketrans("\u2212\xa0", "- ")
    of_word = [[[cell.text.translate(plain) for cell in row.cells] for row in each.rows] for each in file.tables]
    assert of_word == of_page
    assert len(file.inline_shapes) == opened.locator("img").count()
    text = word_text(report / "report.docx")
    assert [words for words in opened.locator("dd, h2, h3, .headline").all_inner_texts() if words not in text] == []


def test_without_a_font_the_page_and_word_keep_the_labels_as_text(report):
    svg, text = (report / "figures/by-site-triage.svg").read_text("utf-8"), word_text(report / "report.docx")
    assert all(f">{site}<" in svg for site in SITES[:2])
    assert all(re.search(rf"\[\d\] is {site}\.", text) for site in SITES[:2])
    file = docx.Document(report / "report.docx")
    in_word = [file.part.related_parts[link].blob for link in file.element.xpath("//a:ext/*/@r:embed")]
    assert svg.encode() in in_word
    assert all(words in svg for words in ("Sensitivity", URGENT))


def font_of_blocks(characters):
    """Write a font that draws each of these characters as a black square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder([".notdef", "block"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "block"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "block"], (1000, 0)))
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "Blocks", "styleName": "Regular", "psName": "Blocks"})
    builder.setupOS2()
    builder.setupPost()
    builder.save("blocks.ttf")
    return str(Path("blocks.ttf").resolve())


def test_a_font_that_matplotlib_does_not_know_is_found_and_drawn_with(monkeypatch):
    (figure,) = figures.forest_plots("f", "", [figures.Panel("Score", {"": {SITES[0]: Estimate(50, 40, 60)}})])
    Path("broken.ttf").write_text("Not a font")
    monkeypatch.setattr(fonts, "_installed", lambda: ["broken.ttf", font_of_blocks(SITES[0])])
    monkeypatch.setattr("matplotlib.font_manager.fontManager.ttflist", list(fonts.font_manager.fontManager.ttflist))
    images = images_of(figure.drawing)
    assert (images.key, b"Blocks" in images.pdf) == ({}, True)
    # Six squares of 9 points, at 200 dots an inch.
    assert Image.open(io.BytesIO(images.png)).convert("L").histogram()[0] > 6 * 20**2


def test_a_missing_font_is_told_and_a_private_word_file_is_marked_on_every_page(monkeypatch, caplog):
    monkeypatch.setattr(fonts, "_installed", list)
    run = system("模型\x00\ufffe", patients(12), 1, out="run")
    bedside.report(run, private=True, out="private")
    assert "No font on this machine can draw 模型" in caplog.text
    assert "fonts-noto-cjk" in caplog.text
    (section,) = docx.Document("private/report.docx").sections
    assert section.header.paragraphs[0].text.startswith("RESTRICTED")
    assert Path("private/findings.md").read_text("utf-8").startswith("RESTRICTED")


def test_a_long_forest_plot_comes_in_parts_that_fit_a_page():
    series = {name: {f"ward {number}": Estimate(50, 40, 60) for number in range(30)} for name in "abc"}
    parts = list(figures.forest_plots("by-ward", "By ward.", [figures.Panel("Score", series)]))
    assert [part.name for part in parts] == ["by-ward", "by-ward-2", "by-ward-3"]
    assert {name for part in parts for name in part.drawing.names} >= set(series["a"])
    assert parts[0].drawing.draw(str).get_figheight() < 8
