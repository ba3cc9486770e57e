"""Reading the leaderboard's pages in a browser, and published files to set runs beside."""

import csv
import io
import json
from pathlib import Path

from bedside.benchmarks.bridge.leaderboard import BOARDS
from bedside.benchmarks.bridge.table import table

_ROWS = """id => [...document.getElementById(id).tBodies[0].rows].map(row => ({
    rank: row.querySelector(".rank")?.innerText, name: row.querySelector(".name")?.textContent, text: row.innerText,
    score: row.querySelector(".score .value")?.textContent}))"""


def rows(page, table="bridge"):
    return page.evaluate(_ROWS, table)


def download(page, name):
    with page.expect_download() as started:
        page.get_by_label(f"Download CSV: {name}").first.click()
    return list(csv.DictReader(io.StringIO(Path(started.value.path()).read_text("utf-8-sig"))))


def write_published(columns, scores):
    """BRIDGE's three files, with these `columns` on the models. `scores` gives theirs on a board's task."""
    Path("published").mkdir()
    for number, board in enumerate(BOARDS.values()):
        all_columns = columns | {card.name: scores(number, card) for card in table().values()}
        stored = {name: dict(enumerate(cells)) for name, cells in all_columns.items()}
        Path(f"published/{board}_leaderboard.json").write_text(json.dumps(stored))
    return "published"
