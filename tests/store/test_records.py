"""One index reads a finished journal and follows a growing one."""

import json
from pathlib import Path

import pytest

import bedside
from bedside.store.manifest import read_manifest
from bedside.store.records import Records, records_of
from tests.support.tasks import repeat_marker

RUN = Path("run")
JOURNAL = RUN / "1-triage/journal-0.jsonl"


@pytest.fixture
def spec(triage):
    bedside.run(triage(6, filler=" and so on" * 10), repeat_marker, out=RUN, judge=lambda _: "yes", progress=False)
    return read_manifest(RUN).parts[0]


def contents(records):
    return [
        (case, records.verdict(case), [records.messages(call) for call in records.calls_of(case)])
        for case in records.cases()
    ]


@pytest.mark.parametrize("live", [False, True])
def test_a_journal_that_arrives_in_pieces_reads_as_the_whole(spec, live):
    with records_of(RUN, spec, texts=True) as whole:
        expected, totals = contents(whole), whole.meters["candidate"].totals()
    assert [bool(verdict["ratings"]) for _, verdict, _ in expected] == [True] * 6
    lines = JOURNAL.read_bytes()
    changes = []
    with Records.unread(RUN, spec, texts=True, live=live) as records:
        for end in range(0, len(lines) + 37, 37):
            JOURNAL.write_bytes(lines[:end])
            changes += records.catch_up()
        assert (contents(records), records.meters["candidate"].totals()) == (expected, totals)
        assert (records.damaged_lines, records.catch_up()) == (0, set())
    # Each case is reported when it ends, and again when it is judged.
    assert sorted(changes) == sorted([*range(6)] * 2)


def test_half_a_line_counts_in_the_size_but_is_not_read(spec):
    whole = JOURNAL.stat().st_size
    with JOURNAL.open("ab") as file:
        file.write(b'{"type":"ca')
    records = records_of(RUN, spec)
    assert (records.sizes, records.offsets) == ({JOURNAL.name: whole + 11}, {JOURNAL.name: whole})
    assert (records.finished, records.damaged_lines) == (6, 0)


def test_keys_that_a_later_release_adds_to_a_call_are_passed_over(spec):
    def calls():
        with records_of(RUN, spec, texts=True) as records:
            return [(records.request(call), records.reply(call["key"])) for call in records.calls()]

    expected, lines = calls(), [json.loads(line) for line in JOURNAL.read_text().splitlines()]
    for call in (line for line in lines if line["type"] == "call"):
        for part in (call, call["reply"], call["reply"]["usage"], *call["messages"]):
            part["audio_tokens"] = 3
    JOURNAL.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    assert (calls(), len(expected)) == (expected, 12)
    bedside.export(RUN, format="inspect", out="logs")
