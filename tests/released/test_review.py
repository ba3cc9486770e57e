"""Stored reviews open, and their sheets are still read. Their cases are model-written, their ratings model-labelled."""

import json
import shutil
from pathlib import Path

import pytest

import bedside
from tests.support.departures import departures
from tests.viewer.client import Client

HERE = Path(__file__).parent


def rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


@pytest.mark.parametrize("stored", sorted(HERE.glob("review-*/*")), ids=lambda path: path.name)
def test_a_stored_review_opens_whole_and_goes_on(cli, stored):
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    now, (then,) = json.loads(cli("review", "show", "review", "--json").stdout), rows("shown.json")
    assert set(then.pop("notes")) <= set(now["notes"])
    assert departures(now, then) == []
    assert departures(rows(bedside.review.export("review", out="now.jsonl")), rows("exported.jsonl")) == []
    items = bedside.review.show("review").items
    assert bedside.review.read("review", "sheet.csv") == items
    with bedside.serve("review", raters=["rater-3"]) as viewer:
        assert f"{items} of {items} rated" in Client(viewer.rater_urls["rater-3"]).page().text


def test_a_stored_targeted_review_still_corrects_its_run():
    shutil.copytree(HERE / "review-2/targeted", ".", dirs_exist_ok=True)
    run = bedside.correct("run", bedside.review.corrections("review", "run", out="corrections.csv"))
    assert run.results[0].metrics["accuracy"].value == 40
