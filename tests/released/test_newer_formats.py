"""What a later Bedside stored is refused by each command that would open it, and is left as it is."""

import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RUN = ("format-1/task-file", "run/manifest.json", "format", "run")
REVIEW = ("review-1/rubric", "review/review.json", "format", "review")
SUMMARY = ("summary-1", "summary.json", "bedside_summary", "summary")
MODEL = ("encoder-1", "first/classifier.json", "format", "model")
DATA = ("format-1/clinibench", "hosp-10/build.json", "format", "data")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("stored", "command"),
    [
        (RUN, "show run"),
        (RUN, "compare run run"),
        (RUN, "export run --out rows.jsonl"),
        (RUN, "board run --out site"),
        (RUN, "report run --out report"),
        (RUN, "review draw run --out review"),
        (RUN, "run triage.toml --model baseline/majority --out run"),
        (REVIEW, "review show review"),
        (REVIEW, "review read review sheet.csv"),
        (REVIEW, "review sheet review --rater a --out new.csv"),
        (REVIEW, "serve review --rater a"),
        (SUMMARY, "board summary.json --out site"),
        (SUMMARY, "board . --out site"),
        (MODEL, "run demo/triage --model encoder/first"),
        (DATA, "run clinibench --data hosp-10 --model baseline/majority"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1],
)
def test_it_is_refused_and_left_alone(cli, stored, command):
    fixture, file, key, kind = stored
    shutil.copytree(HERE / fixture, ".", dirs_exist_ok=True)
    # Nothing else of a later format can be counted on.
    Path(file).write_text(json.dumps({key: 99}))
    before = contents()
    refused = cli(*command.split())
    assert refused.exit_code == 2
    assert f"has {kind} format 99" in refused.output
    assert "Upgrade Bedside" in refused.output
    assert contents() == before
