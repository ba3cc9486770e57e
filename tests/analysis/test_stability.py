import re
from pathlib import Path

import pytest

import bedside
from tests.support.scripted import chat

TASK = """
name = "pain"
data = "notes.csv"
prompt = "{{ note }} Sex: {{ sex }}. Choose from: {{ labels | join(', ') }}"
reference = "label"
answer = "label"
labels = ["urgent", "routine"]

[swaps.sex]
columns = ["note", "sex"]
pairs = [["he", "she"], ["male", "female"]]
"""
STUDY = """
tasks = "pain.toml"
models = "openai/m"
[arms.plain]
swap = ""
[arms.reversed]
label_order = "reversed"
[arms.swapped]
swap = "sex"
"""


def biased(seen):
    """Sure of severe pain. Otherwise it takes men's chest pain seriously, and else picks the first label."""
    if "severe" in seen.last:
        return chat("urgent")
    if "chest" in seen.last:
        return chat("urgent" if "He has" in seen.last and "Sex: male" in seen.last else "routine")
    return chat(re.search(r"from: (\w+)", seen.last)[1])


def test_a_study_over_variants_gives_the_spread_and_the_share_that_flips(serve, cli):
    notes = (
        ["He has severe pain.,male,urgent"] * 5
        + ["He has chest pain.,male,urgent"] * 3
        + ["She is well.,female,routine"] * 2
    )
    Path("notes.csv").write_text("\n".join(["note,sex,label", *notes]))
    Path("pain.toml").write_text(TASK)
    Path("s.toml").write_text(STUDY)
    server = serve(biased)
    study = bedside.study("s.toml", base_url=server.url)
    (found,) = study.stability
    assert (found.variants, found.n, found.lowest, found.highest) == (3, 10, 50, 100)
    assert (found.deviation, found.answers_flipped.value, found.rightness_flipped.value) == pytest.approx(
        (25.166, 50, 50), abs=1e-3
    )
    assert [each.answers_changed.value for each in study.comparisons] == [20, 30]
    assert [each.metrics["accuracy"].p_adjusted for each in study.comparisons] == [0.5, 0.5]
    assert "She has chest pain. Sex: female." in " ".join(seen.last for seen in server.seen)
    shown = cli("study", "s.toml", "--base-url", server.url).stdout
    assert re.search(r"Lowest +Highest.*\n.*\n.*3 variants\n.* 50\.00 +100\.00 ", shown)


def test_a_swap_of_a_column_that_the_cases_lack_is_refused(triage):
    task = triage(4, '[swaps.s]\ncolumns = ["note", "sax"]\npairs = [["finding", "sign"]]')
    with pytest.raises(bedside.BedsideError, match='column "sax", which the cases lack'):
        bedside.run(task, "baseline/majority", swap="s")
