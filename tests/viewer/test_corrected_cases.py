"""A person's corrections in the viewer."""

from pathlib import Path

import bedside
from tests.support.tasks import repeat_marker


def test_a_correction_shows_at_once_with_its_reason_and_counts_in_both_runs_of_a_comparison(triage, view):
    for name in ("a", "b"):
        bedside.run(triage(), repeat_marker, model_name=name, out=f"runs/{name}")
    viewer = view()
    assert "80.00" in viewer.page("scores", run="a").text
    Path("fixes.csv").write_text("id,reference,why\nc4,routine,<b>Seen</b> again\n")
    bedside.correct("runs/a", "fixes.csv", by="the ward")
    scores, case = viewer.page("scores", run="a").text, viewer.page("case", run="a", case=5)
    assert ("90.00" in scores, "A person corrected 1 reference" in scores) == (True, True)
    assert "Corrected by a person What Was Is By Why reference urgent routine the ward" in case.text
    assert ("<b>Seen</b> again" in case.text, "<b>Seen" in case.html) == (True, False)
    compared = viewer.page("compare", run="b", other="1:a").text
    assert ("corrected in one run count in both" in compared, "80.00" in compared) == (True, False)
    assert "80.00" in viewer.page("scores", run="b").text


def test_an_open_viewer_follows_a_run_whose_data_was_edited(triage, view):
    bedside.run(triage(10), repeat_marker, model_name="m", out="runs/a")
    viewer = view()
    assert len(viewer.page("cases", run="a").cases) == 10
    bedside.run(triage(4), repeat_marker, model_name="m", out="runs/a")
    assert viewer.page("cases", run="a").cases == ["c0", "c1", "c2", "c3"]
