"""A reply is searched only for those of a thousand labels that it could name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.scoring.answers.kind import AnswerSpec
from bedside.scoring.answers.labels import Label, Labels
from bedside.scoring.text import names
from tests.support.conversations import finding
from tests.support.speed import examples

LABELS = [f"acute {finding(number)[:7]}" for number in range(1000)]
WORDS = st.sampled_from(["ab", "a", "gross", "groß", "ss", "ß", "b1", "肺炎", " ", "/", " / ", "-", "_"])


@pytest.mark.parametrize(("kind", "answer"), [(Label, LABELS[700]), (Labels, [LABELS[700]])])
def test_only_the_labels_of_which_a_reply_has_a_part_are_looked_for(kind, answer, monkeypatch):
    sought, occurrences = set(), names._occurrences
    monkeypatch.setattr(names, "_occurrences", lambda text, name: sought.add(name) or occurrences(text, name))
    reader = kind(AnswerSpec(answer=kind.__name__.lower(), labels=LABELS), frozenset(LABELS))
    assert reader.reading(f"I think this is {LABELS[700]}.").answer == answer
    assert sought == {LABELS[700]}


@examples(300)
@given(st.lists(WORDS, max_size=8).map("".join), st.lists(WORDS, min_size=1, max_size=3).map("".join))
def test_a_text_that_has_a_name_has_its_telltale(text, name):
    for each in (text, f"{text} {name}", name.replace("ss", "ß"), name.replace(" ", "-").replace("/", " / ")):
        assert names._telltale(name) in each or not any(names._occurrences(each, name))
