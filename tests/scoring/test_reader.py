"""What a reader is asked, and which of its answers are taken. The replies are model-written."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.benchmarks.bridge.scorer import scorer_for
from bedside.benchmarks.bridge.table import table
from bedside.core.task import ForReader
from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.reader import (
    NO_ANSWER,
    NONE_APPLY,
    NOT_ALLOWED,
    NOT_IN_REPLY,
    UNUSABLE,
    messages_for,
    reading_in,
)
from tests.support.bridge import spec_of

LABEL = ForReader(reply="Send  her in **tonight**.", form="", allowed={"urgent": "", "routine": ""})


def said(answer, quote=""):
    return json.dumps({"quote": quote, "answer": answer})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (said("urgent", "Send her in tonight."), ("urgent", None)),
        (f"Here it is:\n```json\n{said('Urgent', '“in tonight”')}\n```", ("urgent", None)),
        (said(NO_ANSWER), (None, None)),
        (said(None), (None, None)),
        ('{"quote": "tonight", "writer": "leaves it open", "answer": "urgent"}', (None, None)),
        (said("urgent", "She has sepsis"), (None, NOT_IN_REPLY)),
        (said("urgent"), (None, NOT_IN_REPLY)),
        (said("emergency", "tonight"), (None, NOT_ALLOWED)),
        (said(["urgent", "routine"], "tonight"), (None, NOT_ALLOWED)),
        (said({"label": "urgent"}, "tonight"), (None, UNUSABLE)),
        ('{"quote": "tonight", "answer": "urg', (None, UNUSABLE)),
        ("urgent", (None, UNUSABLE)),
    ],
)
def test_an_allowed_answer_needs_a_quotation_from_the_reply(text, expected):
    assert reading_in(text, LABEL) == expected


@pytest.mark.parametrize(
    ("reply", "answer", "taken"),
    [
        ("It comes to 12.5mg.", "12.5", True),
        ("得分为12分", "12", True),
        ("Das sind 12,5 Punkte", "12,5", True),
        ("The gap is -5.", "-5", True),
        ("- 5 points", "5", True),
        ("About twelve, then.", "Twelve", True),
        ("Seen on 3 March 2020.", "3 March 2020", True),
        ("Add 7 and 5.", "12", False),
        ("It comes to 12.5.", "12", False),
        ("It comes to 12.5.", "5", False),
        ("It comes to .5", "5", False),
        ("It comes to 1,200", "200", False),
        ("The gap is -5.", "5", False),
        ("Between 10-15", "15", False),
        ("Between 10-15", "-15", False),
        ("It is 10³", "10", False),
        ("Vitamin B12", "12", False),
        ("Seen on 03/04/2020.", "2020-04-03", False),
        ("E11.9 fits", "E11", False),
        ("Often", "ten", False),
    ],
)
def test_an_open_answer_must_stand_in_the_reply_as_a_whole(reply, answer, taken):
    expected = (answer, None) if taken else (None, NOT_IN_REPLY)
    assert reading_in(said(answer, reply), ForReader(reply=reply, form="")) == expected


def test_one_invented_code_spoils_a_list():
    shown = ForReader(reply="4019,250.00", form="", several=True)
    assert reading_in('{"answer": [4019, 250.00]}', shown).answer == '["4019", "250.00"]'
    assert reading_in(said(["4019", "428"]), shown) == (None, NOT_IN_REPLY)
    assert reading_in(said([]), shown) == (None, None)


CHOICES = {"options": {"A": "Gout", "B": "Asthma", "C": "Flu"}, "order": ["C", "A", "B"]}


@pytest.mark.parametrize(
    ("keys", "question", "answer", "reference"),
    [
        ({"answer": "label", "labels": ["0", "1"], "synonyms": {"1": ["sick"]}}, None, "sick", "1"),
        ({"answer": "labels", "labels": ["fever", "cough", "rash"]}, None, ["fever", "rash"], "fever; rash"),
        ({"answer": "labels", "labels": ["fever", "cough"]}, None, [NONE_APPLY], "none"),
        ({"answer": "codes"}, None, ["E11.9", "I10"], "E11.9; I10"),
        ({"answer": "entities"}, None, ["gout", "chest pain"], "gout; chest pain"),
        ({"answer": "entities", "labels": ["symptom"]}, None, ["chest pain (symptom)"], "chest pain (symptom)"),
        ({"answer": "number"}, None, "12.5", "12.5"),
        ({"answer": "date"}, None, "3 March 2020", "2020-03-03"),
        ({"answer": "choice"}, CHOICES, "A", "C"),
        ({"answer": "choice"}, CHOICES, ["A", "C"], "B, C"),
    ],
)
def test_each_kind_scores_a_readers_answer(keys, question, answer, reference):
    kind, reply = answer_kind(AnswerSpec(**keys), [reference]), "Hm: gout, chest pain, I10, E11.9, 12.5, 3 March 2020"
    result = {"output": reply, **question} if question else reply
    reading = reading_in(said(answer, "Hm"), kind.for_reader(result))
    gold = kind.opened(result)[0].reference(reference)
    score = kind.score_reply(kind.with_reading(result, reading.answer), gold, cut_off=False)
    assert score.answer == gold


@pytest.mark.parametrize("cot", [False, True])
def test_every_label_of_bridges_classification_tasks_comes_through_a_reader(cot):
    families = set()
    for card in table().values():
        scorer = scorer_for(spec_of(card.name, cot=cot) | {"universe": {"corrected": []}}, "corrected")
        result = {"pred": "<think>Private musing</think>Hm: i10, e11"}
        if (shown := scorer.for_reader(result)) is None:
            assert card.format["family"] not in ("label", "label_set", "code_set")
            continue
        families.add(card.format["family"])
        assert shown.reply == "Hm: i10, e11"
        names = list(shown.allowed) or ["i10", "e11"]
        for answer in [[name] for name in names] + [names[:2]] if shown.several else names:
            read = scorer.with_reading(result, reading_in(said(answer, "Hm"), shown).answer)
            assert scorer.parser.answer(read["pred"]) == answer, card.name
    assert families == {"label", "label_set", "code_set"}


@given(st.text(max_size=60))
def test_a_reply_and_its_options_stay_data(text):
    system, *_, user = messages_for(ForReader(reply=text, form="", allowed={"A": f"x{text}"}))
    assert (json.loads(user.content), system) == ({"allowed": {"A": f"x{text}"}, "reply": text}, messages_for(LABEL)[0])
    assert reading_in(text, LABEL).answer is None
    assert reading_in(said(text), ForReader(reply="", form="")).answer is None
