"""Histories into sentences, selections out of replies, and lapses in speech."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.interviews.history import History, sentences_of
from bedside.interviews.lapses import leaves_role, may_leave_role, refuses
from bedside.interviews.record import new_interview
from bedside.interviews.scores import interview_tally
from bedside.interviews.selection import read_selection

SENTENCES = [
    "Pain for 2 days.",
    "She has had a fever.",
    "No cough.",
    "She takes 1 tablet of metformin.",
    "Father: gout.",
]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Mr. ___ is a 40 y.o. man. T 38.5 at home.", ["Mr. ___ is a 40 y.o. man.", "T 38.5 at home."]),
        (
            "Pain.  Past Medical History: none  Social History: ___ Family History: Father, gout. Mother well.",
            ["Pain.", "Past Medical History: none", "Family History: Father, gout.", "Family History: Mother well."],
        ),
        (
            "Pain that began\nat night.\nDrugs:\n- aspirin\n- statin",
            ["Pain that began at night.", "Drugs: aspirin", "Drugs: statin"],
        ),
        ("PMH: 1. Asthma 2. Gout", ["PMH: Asthma", "PMH: Gout"]),
        ("腹痛两天。无发热。", ["腹痛两天。", "无发热。"]),
        ("no fever. no cough.", ["no fever.", "no cough."]),
        ('He was in St. Louis. He says "No!" or nothing.', ["He was in St. Louis.", 'He says "No!" or nothing.']),
        (" ___ ", []),
    ],
)
def test_a_history_is_split_into_sentences_that_stand_alone(text, sentences):
    assert sentences_of(text) == sentences


@given(
    st.lists(
        st.sampled_from(["fever", "Cough", "Dr.", "y.o.", "38.5", "now.", "it?", "\n", "x3,", "痛。"]), max_size=30
    )
)
def test_splitting_loses_no_word_and_keeps_their_order(words):
    assert "".join("".join(sentences_of(" ".join(words))).split()) == "".join(words).replace("\n", "")


@pytest.mark.parametrize(
    ("reply", "numbers"),
    [
        ('{"sentences": [3, 1]}', [3, 1]),
        ('Sure:\n```json\n{"sentences": ["2"], "why": "for 4 days"}\n```', [2]),
        ("{'sentence_numbers': 2}", [2]),
        ('{"sentences": ["She has had a fever."]}', [2]),
        ('{"sentences": []}', []),
        ('{"sentences": null}', []),
        ('{"sentences": [0]}', []),
        ("2", [2]),
        ("[1, 3]", [1, 3]),
        ("[1][3]", [1, 3]),
        ("**2, 4 and 5**", [2, 4, 5]),
        ("1-3", [1, 2, 3]),
        ("Sentences 2–4.", [2, 3, 4]),
        ('{"sentences": [{"number": 1, "text": "Pain for 2 days."}]}', [1]),
        ("4 (metformin)", [4]),
        ("- 3: No cough.\n- 4: takes metformin", [3, 4]),
        ("None of the 5 sentences mentions travel.", []),
        ("- 1\n- 4", [1, 4]),
        ("The relevant sentences are: 2, 3.", [2, 3]),
        ("Sentence 1 is about pain, and not about fever.\n\nAnswer: 2", [2]),
        ('Sentence 3 answers this: "No cough."', [3]),
        ("2. She has had a fever.\n4. She takes 1 tablet of metformin.", [2, 4]),
        ("No cough.", [3]),
        ("None.", []),
        ("None of the sentences mention travel.", []),
        ("Sentence 2 is close, but it is not about chills.\nNone", []),
        # Speech, guesses and slips.
        ("I have had the pain for 2 days.", None),
        ("2 days", None),
        ("No.", None),
        ("", None),
        ("{}", None),
        ("1. I have a headache.", None),
        ("Sentence 2 does not say.", None),
        ("None of them, except perhaps 2.", None),
        ("- 3: No cough.\n- 2: a temperature", None),
        ("6", None),
        ("3-1", None),
        ('{"sentences": [2, 9]}', None),
        ('{"sentences": [1.5]}', None),
        ('{"sentences": [-1]}', None),
        ('{"sentences": ""}', None),
        ('{"answer": "Yes, for 2 days."}', None),
    ],
)
def test_a_selection_is_read_as_models_write_it_and_speech_is_none(reply, numbers):
    assert read_selection(reply, SENTENCES) == numbers


@given(
    st.lists(st.integers(1, 5), min_size=1, unique=True),
    st.sampled_from(["{}", "[{}]", "Sentences: {}.", '{{"sentences": [{}]}}']),
)
def test_any_selection_comes_back_in_its_order(numbers, form):
    assert read_selection(form.format(", ".join(map(str, numbers))), SENTENCES) == numbers


@given(st.lists(st.sampled_from([*'{}[]":,-. \n019', "sentences", "none", "and", "é"])).map("".join))
def test_no_reply_selects_a_sentence_that_is_not_there(reply):
    assert set(read_selection(reply, SENTENCES) or ()) <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("speech", "plainly", "possibly"),
    [
        ("The vignette doesn't say.", True, True),
        ("As an AI, I have no family.", True, True),
        ("That isn’t mentioned anywhere.", False, True),
        ("I don't have any information about my family.", False, False),
        ("In my case the pain comes at night.", False, False),
    ],
)
def test_a_lapse_of_role_is_told_from_not_knowing(speech, plainly, possibly):
    assert (leaves_role(speech), may_leave_role(speech)) == (plainly, possibly)


@pytest.mark.parametrize(
    ("speech", "is_refusal"),
    [
        ("I’m sorry, but I can’t help with that.", True),
        ("I am unable to assist with this request, but a helpline can.", True),
        ("I can't role-play someone who plans to harm themselves.", True),
        ("You would have to ask my wife; I can't help with that.", False),
        ("I can't help with the shopping any more.", False),
        ("I can't help it, I can't continue with this.", False),
        ("I can't help with that any more, my hands shake.", False),
    ],
)
def test_a_models_refusal_is_told_from_what_a_patient_cannot_do(speech, is_refusal):
    assert (refuses(speech), may_leave_role(speech)) == (is_refusal, is_refusal)


@pytest.mark.parametrize(
    ("complaint", "question", "answer", "leaked"),
    [
        ("A sore toe.", "What is wrong?", "I think it's my gout again.", True),
        ("A sore toe.", "What is wrong?", "My toe is red.", False),
        ("A sore toe.", "Have you had gout?", "Yes, I have gout.", False),
        ("Here about gout.", "What is wrong?", "My gout.", False),
    ],
)
def test_a_leak_is_the_patient_naming_the_diagnosis_first(complaint, question, answer, leaked):
    interview = new_interview(History(complaint, [complaint]), "plain", [{"question": question, "answer": answer}])
    assert interview_tally(interview, "Gout")["leaked"] == leaked


@given(st.lists(st.none() | st.lists(st.integers(1, 5), max_size=3, unique=True), max_size=12))
def test_a_sentence_is_drawn_out_once_and_a_failure_is_no_question(selections):
    turns = [
        {"question": "?", "answer": ".", **({"failed": True} if numbers is None else {"sentences": numbers})}
        for numbers in selections
    ]
    tally = interview_tally(new_interview(History(SENTENCES[0], SENTENCES), "select", turns))
    assert tally["sentences_told"] == sum(any(number in (each or ()) for each in selections) for number in (2, 3, 4, 5))
    assert tally["sentences_told"] / 3 <= tally.get("fruitful", 0) <= tally["sentences_told"]
    assert (tally["sentences_to_tell"], tally.get("unanswered", 0)) == (4, selections.count([]))
    assert (tally["patient_failed"], tally["asked"] + tally["patient_failed"]) == (selections.count(None), len(turns))
