"""The parts of the rubric `facts` that need no run: quotations, lists, cells and tallies."""

import json
import random

import pytest

from bedside.catalog.single_turn.columns import BadCellError
from bedside.catalog.single_turn.facts import facts_in_cell
from bedside.core.calls import Outcome, Reply
from bedside.core.items import Item
from bedside.scoring.judging.facts.listing import items_in
from bedside.scoring.judging.facts.quotations import Source
from bedside.scoring.judging.facts.scores import METRICS, tally_of

SOURCE = """Doctor: Any fever?
Patient: No. I’ve been, um, afebrile since Monday.
[doctor] you do n't take 2.5 mg of ramipril , do you ?
Patient: I take 15 mg. Asthma. Sodium was <130, base excess -4, and HIV.
患者：左膝肿了三天。"""
WANTED = [Item("Takes warfarin", tags=("critical",)), Item("No fever")]


@pytest.mark.parametrize(
    "quotation",
    [
        "Any fever?\nPatient: No.",
        "Any fever? No.",
        '"any  FEVER"',
        "I've been afebrile since Monday",
        "Any fever? … afebrile since Monday",
        "Any fever? [...] No.",
        "you don't take 2.5mg",
        "Patient: afebrile since Monday",
        "[patient] Sodium was <130",
        "Doctor: Any fever? Patient: afebrile since Monday",
        '"Any fever?" and "I take 15 mg"',
        "“Any fever?”; “I take 15 mg”",
        "Any fever? / I take 15 mg",
        "Asthma",
        "HIV",
        "base excess -4",
        "左膝肿了",
    ],
)
def test_a_quotation_is_found_however_it_is_typed(quotation):
    assert Source(SOURCE).has(quotation, "Has HIV")


@pytest.mark.parametrize(
    "quotation",
    [
        "",
        "...",
        "No",
        "was ... and",
        "febrile since Monday",
        "5 mg of ramipril",
        "I take 1",
        "afebrile since Mon",
        "Patient",
        "Doctor: afebrile since Monday",
        "Patient: febrile since Monday",
        "Any cough? Patient: afebrile since Monday",
        '"Any fever?" and "I take 25 mg"',
        "take 25 mg",
        "Sodium was >130",
        "Sodium was 130",
        "base excess 4",
        "you do take 2.5 mg",
        "Any fever? Yes.",
        "Any fever? ... since Tuesday",
        "右膝肿了",
    ],
)
def test_a_quotation_that_is_not_there_or_says_nothing_is_not_found(quotation):
    assert not Source(SOURCE).has(quotation, "Has HIV")


def test_only_a_quotation_that_fills_the_schemas_room_may_end_within_a_word():
    source = "It is a lump. " * 28 + "It is painless."
    assert Source(source).has(source[:400], "")
    assert not Source(source).has("It is pain", "")


def test_every_run_of_words_is_found_and_none_with_a_foreign_word():
    draw = random.Random(1)
    vocabulary = ["pain", "left", "Knee,", "2.5", "mg.", "didn't", "(mild)", "Übelkeit", "10-day", "-3", "BP:", "\n"]
    for _ in range(200):
        words = [f"{draw.choice(vocabulary)} swollen" for _ in range(12)]
        start = draw.randrange(9)
        quoted, source = words[start : start + 3], Source(" ".join(words))
        assert source.has(" ".join(quoted), "")
        assert not source.has(" ".join([quoted[0], "never", *quoted[1:]]), "")


@pytest.mark.parametrize(
    "reply",
    [
        '{"facts": [{"fact": "Takes warfarin", "critical": true}, {"fact": "No fever", "critical": false}]}',
        'Here:\n```json\n[{"Text": "Takes warfarin", "Critical": "Yes"}, {"text": "No fever"}]\n```\nThat is all.',
        "{'facts': ['! Takes warfarin', 'No fever', 'no fever.', '']}",
        "The facts are:\n1. **Takes warfarin** (critical)\n2. No fever (not critical)",
        '{"facts": ["! Takes warfarin", "No fever"]}\n\nI left out what was [inaudible].',
        "- History:\n  - Takes warfarin [critical]\n  - No fever",
    ],
)
def test_a_list_is_read_in_any_usual_form(reply):
    assert items_in(Reply(text=reply)) == WANTED


@pytest.mark.parametrize(
    "reply",
    [
        Reply(text='{"claims": ["No fever"]}', outcome=Outcome.CUT_OFF),
        Reply(text="- No fever\n- Takes war", outcome=Outcome.CUT_OFF),
        Reply(text='{"claims": ["No fever", "Takes'),
        Reply(text='{"claims": ["No fever", 3]}'),
        Reply(text='{"facts": [{"fact": "No fever", "critical": "perhaps"}]}'),
        Reply(text='{"history": ["No fever"], "plan": ["Rest"]}'),
        Reply(text="I cannot help with that."),
        Reply(text="I cannot help with that.\n- Ask a doctor\n- Call 111"),
        Reply(text='{"claims": ["No fever"]}\nI missed one.\n{"claims": ["Rest"]}'),
        Reply(text="{}"),
    ],
)
def test_a_list_that_is_not_whole_is_missing(reply):
    assert items_in(reply) is None


def test_a_first_item_is_no_refusal():
    assert items_in(Reply(text="- Unable to bear weight")) == [Item("Unable to bear weight")]


def test_no_start_of_a_list_passes_for_a_shorter_list():
    draw = random.Random(2)
    for _ in range(20):
        facts = [{"fact": f'{n} "{draw.choice("]}[{,")}" mg', "critical": draw.random() < 0.5} for n in range(4)]
        whole = json.dumps({"facts": facts})
        assert [(each.text, bool(each.tags)) for each in items_in(Reply(text=whole))] == [
            tuple(each.values()) for each in facts
        ]
        assert [end for end in range(len(whole)) if items_in(Reply(text=whole[:end])) is not None] == []


@pytest.mark.parametrize(
    "cell",
    [
        "! Takes warfarin\nNo fever",
        "\r\n!Takes warfarin \r\n\r\nNo fever\r\nNo fever\r\n",
        "- ! Takes warfarin\n- No fever",
        "! - Takes warfarin\n• No fever",
        "1. !Takes warfarin\n2) No fever",
        '["! Takes warfarin", "No fever"]',
        [{"fact": "Takes warfarin", "critical": True}, "No fever"],
    ],
)
def test_a_cell_of_facts_is_read_as_people_type_it(cell):
    assert facts_in_cell(cell) == WANTED


def test_a_fact_keeps_its_own_signs_and_numbers():
    lines = ["-ve for HIV", "2.5 mg of ramipril; once a day", "[Left] knee", "Stop at once!"]
    assert facts_in_cell("\n".join(lines)) == [Item(line) for line in lines]


@pytest.mark.parametrize("cell", ['["No fever", "Takes', "Denies:\n- Fever\n- Cough", "No fever; ! Takes warfarin"])
def test_a_cell_whose_facts_are_in_doubt_is_refused(cell):
    with pytest.raises(BadCellError):
        facts_in_cell(cell)


@pytest.mark.parametrize("cell", ["", "N/A", "-", "None"])
def test_a_placeholder_is_no_fact(cell):
    assert facts_in_cell(cell) == []


def tally(facts=(), claims=(), lacks=()):
    """Each fact is its verdict, with "!" before it if it is critical."""
    items = [{"question": "fact", "text": "", "tags": ["critical"] if each[0] == "!" else []} for each in facts]
    items += [{"question": "claim", "text": "", "tags": []} for _ in claims]
    verdicts = [None if each.endswith("?") else each.lstrip("!") for each in (*facts, *claims)]
    return tally_of({"items": items, "about": {"lists_missing": lacks}}, verdicts)


def values(*tallies):
    def total(columns):
        return sum(each.get(column, 0) for each in tallies for column in columns)

    defined = {name: metric for name, metric in METRICS.items() if total(metric.bottom)}
    return {name: metric.scale * total(metric.top) / total(metric.bottom) for name, metric in defined.items()}


def test_the_metrics_of_two_notes():
    faulty = tally(["!present", "!omitted", "contradicted", "present"], ["supported", "contradicted", "absent"] * 2)
    assert values(faulty, tally(["!present"], ["supported", "absent"])) == {
        "fact_recall": 60,
        "critical_recall": pytest.approx(200 / 3),
        "fact_precision": 37.5,
        "contradicted": 1,
        "unsupported": 1.5,
        "critical_omitted": 0.5,
        "clean_notes": 50,
    }


@pytest.mark.parametrize("facts", [["!contradicted", "present"], ["omitted"]])
def test_a_note_with_a_wrong_critical_fact_or_without_any_fact_is_not_clean(facts):
    assert values(tally(facts, ["supported"]))["clean_notes"] == 0


def test_a_missing_verdict_leaves_both_sums_and_the_counts_that_it_could_lower():
    found = tally(["!present", "!?"], ["supported", "?", "absent"])
    assert values(found) == {"fact_recall": 100, "critical_recall": 100, "fact_precision": 50}
    assert found["judge_missing"] == 1


def test_a_missing_list_is_never_a_clean_note():
    assert "clean_notes" not in values(tally(["!present"], lacks=["claim"]), tally([], ["supported"], lacks=["fact"]))


def test_an_empty_note_improves_no_metric():
    draw = random.Random(3)
    for _ in range(200):
        facts = [draw.choice(["", "!"]) + draw.choice(["present", "omitted", "contradicted"]) for _ in range(4)]
        note = tally(facts, draw.choices(["supported", "absent", "contradicted"], k=3))
        empty = tally(["!omitted" if each[0] == "!" else "omitted" for each in facts])
        alone, both = values(note), values(note, empty)
        for name, value in alone.items():
            assert both[name] <= value if METRICS[name].better == "higher" else both[name] >= value
