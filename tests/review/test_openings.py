"""Openings that give a system away. Apart from ACI-Bench's, the answers are model-written."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, review
from bedside.review.blinding import tidy
from bedside.review.folder import Answer
from bedside.review.openings import telling_openings, without_openings
from bedside.review.sampling import Sampled
from tests.support.reviews import by_merit, items, rate, run, summary, write_task


def answers(reference="", **by_system):
    return [
        Sampled(
            case=str(number),
            patient=None,
            context={},
            texts={"answer": text},
            answer=Answer(system=system, metrics={}),
            reference=reference,
        )
        for system, texts in by_system.items()
        for number, text in enumerate(texts)
    ]


def suggested(note):
    return shlex.split(note.partition("and add ")[2])[1::2]


COMPLAINTS = ("Cough", "Rash", "Fever", "Itch", "Pain", "Nausea", "Cramp", "Thirst")
PLAIN = [f"{complaint} for {days} days. Rest." for days, complaint in enumerate(COMPLAINTS)]


@pytest.mark.parametrize(
    "opening",
    [
        "Here's the note:",
        "**Summary:**",
        "Certainly!",
        "Based on the transcript,",
        "## Note\n",
        "以下是病历：",
        "$(note):",
        "【回答】",
        "Here is what was said in the visit",
        "根据对话内容",
    ],
)
def test_an_opening_is_found_and_the_suggested_flag_removes_it(opening):
    sampled = answers(one=[f"{opening} {text}" for text in PLAIN], other=PLAIN)
    (note,) = telling_openings(sampled, is_open=True)
    assert suggested(note) == [opening.strip()]
    assert [each.texts["answer"] for each in without_openings(sampled, suggested(note))[0]] == PLAIN * 2


@pytest.mark.parametrize(
    "sampled",
    [
        answers(one=[f"Note: {text}" for text in PLAIN]),
        answers(one=[f"Note: {text}" for text in PLAIN], other=[f"Note: {text}" for text in PLAIN[:5]] + PLAIN[5:]),
        answers(one=["Note: a", "Note: b"], other=PLAIN[:2]),
        answers(one=["Urgent."] * 8, other=PLAIN),
        answers("yes", one=[f"Yes, {text}" for text in PLAIN], other=PLAIN),
        answers("urgent", one=[f"It is urgent. {text}" for text in PLAIN], other=PLAIN),
        answers(one=[f"1. {text}" for text in PLAIN], other=PLAIN),
        answers(one=[f"The patient denies {text}" for text in PLAIN], other=PLAIN),
        answers("The patient has a cough.", one=[f"The patient has {text}" for text in PLAIN], other=PLAIN),
    ],
    ids=[
        "one system",
        "shared",
        "too few",
        "whole answer",
        "a verdict",
        "a label",
        "a list",
        "a denial",
        "as the reference",
    ],
)
def test_what_tells_nothing_or_is_the_answer_is_not_offered_for_removal(sampled):
    assert list(telling_openings(sampled, is_open=True)) == []


def test_an_opening_without_a_mark_ends_where_the_answers_part():
    diagnoses = ["acute gout", "acute asthma", "acute otitis", "acute sinusitis", "lupus", "a sprain", "eczema"]
    sampled = answers(one=[f"The most likely diagnosis is {each} today." for each in diagnoses], other=diagnoses)
    assert list(map(suggested, telling_openings(sampled, is_open=True))) == [["The most likely diagnosis is"]]


def test_a_chatbots_greeting_is_found_behind_the_speakers_name():
    turns = [f"Assistant:\n  {greeting}{text}" for greeting in ("Thanks for writing! ", "") for text in PLAIN]
    sampled = answers(one=turns[:8], other=turns[8:])
    (note,) = telling_openings(sampled, is_open=True)
    assert [each.texts["answer"] for each in without_openings(sampled, suggested(note))[0]] == PLAIN * 2


def test_of_restricted_data_no_single_answer_is_quoted():
    sampled = answers(one=[*(f"Clinical note: {text}" for text in PLAIN), "Clinical note, Okafor: Rest."], other=PLAIN)
    sampled += answers(one=["Clinical note for Okafor: Rest."])
    (note,) = telling_openings(sampled, is_open=False)
    assert ("1 more with like words" in note, "Okafor" in note) == (True, False)


@settings(derandomize=True, max_examples=100)
@given(st.text().map(tidy).filter(bool), st.text().map(tidy).filter(bool))
def test_removal_takes_only_a_beginning_and_never_the_whole_answer(opening, text):
    kept, _ = without_openings(answers(one=[f"{opening} zzz", text, opening]), [opening])
    first, second, third = (each.texts["answer"] for each in kept)
    assert (first, third) == ("zzz", opening)
    assert second.strip()
    assert text.endswith(second)


def test_a_draw_removes_an_opening_from_every_system_and_not_after_rating_began():
    write_task(4)
    runs = run("one", lambda n: f"possible  NOTE:\n\n{summary(n)}", "a"), run("two", lambda _: "Notes were lost.", "b")
    with pytest.raises(BedsideError, match='No drawn answer begins with "Note"'):
        review.draw(*runs, out="review", remove_openings="Note")
    review.draw(*runs, out="review", remove_openings="Possible note:")
    assert {item.answers["answer"] for item in items()} == {*map(summary, range(4)), "Notes were lost."}
    assert review.show("review").notes == ["Raters see 4 answers without a fixed opening."]
    rate("rater-1", by_merit)
    with pytest.raises(BedsideError, match="holds another review"):
        review.draw(*runs, out="review")


def test_gpt_4s_opening_on_aci_bench_is_found_with_its_variants(open_data):
    data = open_data / "aci-bench"
    files = sorted((data / "baselines/predictions").glob("*.csv"), reverse=True)
    runs = [bedside.score("aci-bench", file, data=data, out=f"runs/{file.stem}") for file in files]
    note = review.show(review.draw(*runs, out="review")).notes[0]
    assert '38 begin with "Possible clinical note:", and 2 more' in note
    review.draw(*runs, out="review", remove_openings=suggested(note))
    assert [item for item in items() if "possible" in item.answers["answer"][:30].casefold()] == []
