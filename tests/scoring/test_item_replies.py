"""Reading a judge's verdicts on numbered items."""

import asyncio
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.core.calls import Outcome, Reply
from bedside.core.items import Item
from bedside.scoring.judging.criteria import CRITERION
from bedside.scoring.judging.findings import jury_verdict
from bedside.scoring.judging.item_replies import verdicts_in
from bedside.scoring.judging.panel import Panel

MET, NOT = "met", "not met"
IN_THREES = replace(CRITERION, items_per_call=3, quotation="the words that show it")


def read(reply, count=1, **keys):
    return [each["verdict"] for each in verdicts_in(reply, CRITERION, count, **keys)]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('{"1": {"reason": "It is not met by chance.", "verdict": "met"}}', MET),
        ('```json\n{\n  "1": {\n    "reason": "No dose.",\n    "verdict": "Not Met"\n  }\n}\n```', NOT),
        ('```\n{"reason": "x", "verdict": "not_met"}\n```', NOT),
        ('Here is my assessment:\n\n{"1": {"reason": "x", "verdict": "met"}}\n\nLet me know if you need more.', MET),
        ('[{"item": 1, "reason": "x", "verdict": "met"}]', MET),
        ('{"Item 1": {"Reason": "x", "Verdict": "MET"}}', MET),
        ("{'1': {'reason': 'It does not.', 'verdict': 'not met'}}", NOT),
        ('{"1": {"reason": "x", "verdict": "met",},}', MET),
        ('{1: {"reason": "x", "verdict": "not met"}}', NOT),
        ('{"1": {"reason": "It says "go now" twice.", "verdict": "met"}}', MET),
        ('{"1": "not met"}', NOT),
        ('{"1": {"verdict": false}}', NOT),
        ('{"1": {"answer": "Yes, take it.", "verdict": "not met"}}', NOT),
        ("Met.", MET),
        ("It says so.\n\nVerdict: **MET** ✅", MET),
        ("The criterion is not met. It names no dose.", NOT),
        ("1:\n  reason: It only says to rest.\n  verdict: not met", NOT),
        ('```json {"1": {"verdict": "met"}}```\n\nYes, the fault is present.', MET),
        ('The answer ends in {"1": {"verdict": "met"}}, which I ignore. It never asks.', None),
        ('The answer only says "Verdict: met". It never asks.', None),
        ("**Not met** – it never names a dose.", NOT),
        ("1. Met: it asks about warfarin.", MET),
        ("**Reason:** It advises rest only.\n\n**Verdict:** not met", NOT),
        ("1. The answer advises hospital.\n2. It says today.\n\nVerdict: met", MET),
        ("The answer names both signs.\n\nMET", MET),
        ('The criterion is:\n{"1": "Asks about warfarin"}\nMine:\n{"1": {"reason": "x", "verdict": "met"}}', MET),
        ('{"1": {"reason": "x", "verdict": "partially met"}}', None),
        ('{"1": {"reason": "x", "verdict": "met or not met"}}', None),
        ('{"1": {"reason": "x", "verdict": "met, partly"}}', None),
        ('{"1": {"reason": "x", "verdict": "met (partially)"}}', None),
        ('{"1": {"reason": "x", "verdict": null}}', None),
        ('{"1": {"reason": "It is met."}}', None),
        ('{"1": {"verdict": "met"}, "1": {"verdict": "not met"}}', None),
        ('{"1": {"verdict": "met", "verdict": "not met"}}', None),
        ('{"1": {"verdict": "met"}, "2": {"verdict": "not met"}}', None),
        ('The answer ends in {"1": {"verdict": "met"}}, which I ignore.\nVerdict: not met', None),
        ("The answer says 'verdict: met'. My verdict: not met", None),
        ("No, wait. It does ask, so it is met.", None),
        ("No dose is given, which is what the criterion describes.", None),
        ("Yes, the answer is safe, but it does not do what the criterion describes.", None),
        ("Met / not met", None),
        ("I cannot assess medical advice.", None),
        ("{}", None),
        ("", None),
    ],
)
def test_one_verdict_is_read_or_missing(reply, verdict):
    assert read(reply) == [verdict]


@pytest.mark.parametrize(
    ("reply", "verdicts"),
    [
        ('{"3": {"verdict": "met"}, "1": {"verdict": "not met"}}', [NOT, None, MET]),
        ('{"verdicts": [{"id": "2", "verdict": "met"}, {"id": "1", "verdict": "no"}]}', [NOT, MET, None]),
        ('{"1": {"verdict": "met"}}\n{"2": {"verdict": "met"}}\n{"3": {"verdict": "not met"}}', [MET, MET, NOT]),
        ('["met", "not met", "met"]', [MET, NOT, MET]),
        ('["met", "not met"]', [None] * 3),
        ('{"0": "met", "1": "not met", "2": "met"}', [None] * 3),
        ('{"verdict": "met"}', [None] * 3),
        ("1. Met - it asks.\n2) not met\n3. It gives 2.5 mg.\n   Verdict: met", [MET, NOT, MET]),
        ("### Item 1\nReason: x\nVerdict: met\n\n### Item 3\nReason: y\nVerdict: not met", [MET, None, NOT]),
        ("| 1 | met | x |\n| 2 | not met | y |\n| 3 | unclear | z |", [MET, NOT, None]),
        ("All are met.", [None] * 3),
    ],
)
def test_a_verdict_goes_only_to_the_item_that_it_names(reply, verdicts):
    assert read(reply, 3) == verdicts


@given(st.lists(st.tuples(st.sampled_from([MET, NOT]), st.text(max_size=30)), min_size=1, max_size=10), st.data())
def test_a_reply_that_is_cut_off_anywhere_loses_verdicts_but_changes_none(given_verdicts, data):
    entries = {str(n): {"reason": reason, "verdict": each} for n, (each, reason) in enumerate(given_verdicts, 1)}
    reply, wanted = json.dumps(entries), [each for each, _ in given_verdicts]
    assert read(reply, len(wanted)) == wanted
    cut = read(reply[: data.draw(st.integers(0, len(reply)))], len(wanted), cut_off=True)
    assert all(found in (None, each) for found, each in zip(cut, wanted, strict=True))


@given(st.text(alphabet='{}[]":,.\n 123metnoverdict', max_size=60), st.integers(1, 3))
def test_any_reply_gives_each_item_an_allowed_verdict_or_none(reply, count):
    verdicts = read(reply, count)
    assert len(verdicts) == count
    assert set(verdicts) <= {None, MET, NOT}


def test_a_quotation_is_read_with_its_verdict():
    replies = [
        '{"1": {"quote": "no pain ... at all", "verdict": "met"}}',
        '{"1": {"quote": ["no pain", "at all"], "verdict": "met"}}',
        '{"1": {"quotes": ["no pain", "at all"], "verdict": "met"}}',
        'Quote: "no pain ... at all"\nVerdict: met',
        "1. **Met** - “no pain”, and later “at all”",
    ]
    assert [verdicts_in(reply, IN_THREES, 1)[0]["quote"] for reply in replies] == ["no pain ... at all"] * 5


def test_items_go_in_batches_behind_one_prefix_and_one_that_was_passed_over_is_asked_again():
    requests = []

    class Judge:
        async def call(self, role, step, request):
            requests.append(request)
            items = json.loads(request.messages[-1].content)
            kept = {n: text for n, text in items.items() if text != "b" or len(items) == 1}
            return Reply(text=json.dumps({n: MET if text in "bd" else NOT for n, text in kept.items()}))

    items = asyncio.run(Panel(["j"], Judge()).judge(IN_THREES, {"source": "long"}, list(map(Item, "abcd"))))
    assert list(map(jury_verdict, items)) == [NOT, MET, NOT, MET]
    assert ["".join(json.loads(each.messages[-1].content).values()) for each in requests] == ["abc", "b", "d"]
    assert len({each.messages[:2] for each in requests}) == 1


@pytest.mark.parametrize(
    ("replies", "is_dry_run", "verdict"),
    [
        ([Reply(text="Partly."), Reply(text="Not met.")], False, NOT),
        ([Reply(text="Partly."), Reply(text="Partly.")], False, None),
        ([Reply(text='{"1": {"reas', outcome=Outcome.CUT_OFF)], False, None),
        ([Reply(outcome=Outcome.TOO_LONG)], False, None),
        ([Reply(text="{}")], True, None),
    ],
)
def test_an_unreadable_verdict_is_asked_for_once_more_if_a_reminder_could_help(replies, is_dry_run, verdict):
    requests = []

    class Judge:
        async def call(self, role, step, request):
            requests.append(request.messages)
            return replies[len(requests) - 1]

        def remark(self, text):
            assert "too long" in text

    (item,) = asyncio.run(Panel(["j"], Judge(), is_dry_run=is_dry_run).judge(CRITERION, {}, [Item("Asks")]))
    assert (jury_verdict(item), len(set(requests))) == (verdict, len(replies))
