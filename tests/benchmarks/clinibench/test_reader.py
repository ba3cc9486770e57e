"""Why a diagnosis is unmapped, and reader=MODEL for those that the rules cannot map."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bedside
from bedside.scoring.reader_choices import NONE, choice_in
from tests.support.coding import values, write_partition, write_rows
from tests.support.scripted import chat, error
from tests.viewer.client import Client

# The label space is I10, I48, I50, J18 and N39.
NEAR, FAR, ELSEWHERE, NONSENSE = "congestive ticker", "waterworks bug", "wobbly tummy lurgy", "qqq zzz"
NAMED = [NEAR, "Gout", "No pneumonia", FAR, ELSEWHERE, NONSENSE, "HTN", NEAR]
CHOICES = {NEAR: "I50", FAR: "N39", ELSEWHERE: "A09"}
SHARES = ("unmapped_rate", "unmatched_rate", "outside_label_space_rate", "no_diagnosis_rate", "mapped_by_reader_rate")


def as_reader(seen):
    """Chooses the right category if it is offered, and else its chapter."""
    material = json.loads(seen.last)
    wanted = CHOICES.get(material["name"], NONE)
    if wanted not in material["labels"]:
        wanted = next((group for group in material.get("groups", ()) if group[0] == wanted[0]), NONE)
    return chat(json.dumps({"choice": wanted}))


def script(seen):
    return as_reader(seen) if seen.body["model"] == "r" else chat(json.dumps({"diagnoses": NAMED}))


def asked(server):
    return [json.loads(seen.last) for seen in server.seen if seen.body["model"] == "r"]


def eighths(run):
    return [round(values(run.results[0])[name] * 8 / 100, 6) for name in SHARES]


@pytest.fixture
def server(serve):
    return serve(script)


@pytest.fixture
def command(server):
    data = write_partition()

    def run(**options):
        return bedside.run("clinibench", "openai/m", data=data, base_url=server.url, progress=False, **options)

    return run


def test_unmapped_diagnoses_are_split_by_their_reason(command, exported):
    run = command(limit=1)
    assert eighths(run) == [7, 5, 1, 1, 0]
    (row,) = exported(run)
    assert (row["answer"], row["details"]["outside"]) == (["I10"], {"Gout": ["M10", "Gout"]})


def test_a_reader_maps_what_is_left_at_its_own_rank(command, server, exported):
    before = command()
    run = command(reader="openai/r")
    assert run.path == before.path
    assert [row["answer"] for row in exported(run)] == [["I50", "N39", "I10"]] * 3
    # A09 is outside the label space, and is not moved to a neighbour within it.
    assert eighths(run) == eighths(bedside.show(run)) == [4, 1, 2, 1, 4]
    (result,) = run.results
    assert (result.read_by_reader, result.complete, result.usage["reader openai/r"].calls) == (3, True, 18)
    assert values(result)["map@20"] == pytest.approx(100 * (1 / 6 + 1 / 2 + 1 / 2) / 3)

    sent = len(server.seen)
    assert (eighths(command()), eighths(command(reader="openai/r"))) == (eighths(before), eighths(run))
    assert len(server.seen) == sent
    with bedside.serve(run.path) as viewer:
        page = Client(viewer.url).page("case", run=run.path.name, case=1).text
    for words in (
        "Heart failure (chosen by the reader)",
        "Outside the label space",
        "No category found",
        "No diagnosis",
    ):
        assert words in page


def test_a_reader_is_shown_one_name_and_the_same_labels_whatever_the_case(command, server):
    command(reader="openai/r", concurrency=1)
    questions = asked(server)
    assert [each["name"] for each in questions[:6]] == [NEAR, FAR, FAR, ELSEWHERE, ELSEWHERE, NONSENSE]
    assert questions == questions[:6] * 3
    assert all(each.keys() <= {"name", "labels", "groups"} for each in questions)
    assert ("groups" in questions[2], questions[2]["labels"]["N17"]) == (False, "Acute kidney failure")


def test_a_choice_that_was_not_offered_is_not_scored(command, server):
    server.script = lambda seen: chat('{"choice": "J18"}') if seen.body["model"] == "r" else script(seen)
    run = command(reader="openai/r", limit=1)
    assert (eighths(run), run.results[0].read_by_reader, run.complete) == ([7, 5, 1, 1, 0], 0, True)
    assert any("not among those offered" in note for note in run.results[0].notes)


def test_a_failed_call_leaves_the_run_incomplete_until_it_is_resumed(command, server, quick_retries):
    server.script = lambda seen: error(400) if seen.body["model"] == "r" and NONSENSE in seen.last else script(seen)
    assert not command(reader="openai/r", limit=1).complete
    server.script, sent = script, len(server.seen)
    run = command(reader="openai/r", limit=1)
    assert (run.complete, eighths(run), len(server.seen)) == (True, [4, 1, 2, 1, 4], sent + 1)


def test_the_reader_is_priced_and_kept_within_the_budget(command, server):
    server.script = lambda seen: as_reader(seen) if '"labels"' in (seen.last or "") else script(seen)
    options = {"reader": "openai/m", "limit": 1, "concurrency": 1, "input_price": 0, "output_price": 100_000}
    forecast = command(dry_run=True, **options)
    assert (forecast.roles["reader openai/m"].calls, server.seen) == (1, [])
    assert any("once or twice about each of the diagnoses" in note for note in forecast.notes)
    assert "--max-cost" in command(max_cost=3, **options).stopped
    assert command(max_cost=20, **options).results[0].usage["reader openai/m"].cost == pytest.approx(6)


def test_a_reader_is_not_asked_about_what_cannot_reach_the_scored_ranks(server):
    outputs = [["HTN", "Pneumonia", FAR], [f"{NONSENSE} {'q' * count}" for count in range(3, 40)], None]
    rows = [{"id": id, "output": json.dumps({"diagnoses": named})} for id, named in zip("abc", outputs, strict=True)]
    given = write_rows("outputs.jsonl", rows)
    bedside.score("clinibench", given, data=write_partition(), top_n=2, reader="openai/r", base_url=server.url)
    assert [each["name"] for each in asked(server)] == outputs[1][:2]


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ('It is {"choice": " i50 "}, I think.', "I50"),
        ('{"choice": 428}', "428"),
        ('{"choice": null}', NONE),
        ('{"choice": "I50.9"}', None),
        ('{"choice": ["I50"]}', None),
        ("I50", None),
    ],
)
def test_a_readers_reply_is_read(reply, choice):
    assert choice_in(reply, ["I50", "428"]) == choice


@given(st.text(max_size=40) | st.text(max_size=8).map(lambda text: json.dumps({"choice": text})))
def test_no_reply_gives_a_choice_that_was_not_offered(reply):
    assert choice_in(reply, ["I50"]) in ("I50", NONE, None)
