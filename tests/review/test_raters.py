"""Who is to rate, and what each rater gave. The cases are model-written, and the ratings model-labelled."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bedside
from bedside import BedsideError, review
from bedside.review.form import Item
from bedside.review.ratings import Change, add_ratings
from bedside.review.sentences import Sentence, pieces
from tests.support.reviews import SCALES, TERSE, THOROUGH, by_length, by_merit, filled, grid, items, rate, two_runs
from tests.viewer.client import Client
from tests.viewer.material import HOSTILE


def standings(*raters):
    with bedside.serve("review", raters=raters) as viewer:
        return viewer.rater_standings


def thorough_only(row):
    return {} if "unwell" in row["answer"] else by_merit(row)


def test_serve_says_how_far_each_rater_is_and_a_review_waits_for_all_who_were_named(cli):
    review.draw(*two_runs(3), out="review")
    rate("Dr Ana", by_merit)
    assert review.show("review").complete
    rate("Dr Ben", thorough_only)
    assert standings("dr ana", "Dr Ben", "Dr Cho") == {
        "dr ana": "6 of 6 rated",
        "Dr Ben": "3 of 6 rated",
        "Dr Cho": "new",
    }
    review.sheet("review", rater="Dr Dee", out="dee.csv")
    assert review.show("review").waiting_for == {"Dr Ben": 3, "Dr Cho": 0, "Dr Dee": 0}
    shown = cli("review", "show", "review")
    assert (shown.exit_code, "Waiting for Dr Ben (3 of 6 rated), Dr Cho (0 of 6" in shown.output) == (1, True)
    assert 'Did you mean "Dr Cho"' in cli("review", "excuse", "review", "Dr Ben", "Dr Choo").output
    assert "Dr Ben" in review.show("review").waiting_for
    review.excuse("review", "Dr Ben", "dr cho", "Dr Dee")
    result = review.show("review")
    assert (result.complete, result.raters) == (True, {"Dr Ana": 6, "Dr Ben": 3})
    assert standings("Dr Cho") == {"Dr Cho": "0 of 6 rated"}
    assert review.show("review").waiting_for == {"Dr Cho": 0}


def test_a_viewer_that_cannot_start_names_no_rater_and_half_a_line_hides_none():
    review.draw(*two_runs(2), out="review")
    with bedside.serve("review") as first, pytest.raises(BedsideError, match="cannot be used"):
        bedside.serve("review", raters=["Dr Ana"], port=Client(first.url).port)
    Path("review/raters.jsonl").write_text('{"rater": "Dr')
    standings("Dr Ben")
    assert review.show("review").waiting_for == {"Dr Ben": 0}


def test_a_name_that_is_only_spelt_differently_is_refused_everywhere():
    review.draw(*two_runs(3), out="review")
    sheet = filled("Dr Ana", thorough_only)
    review.read("review", sheet)
    for name in ("Dr. Ana", "dr-ana", "DrAna", "Dr Aña", "Ｄｒ Ana"):
        for call in (
            lambda name=name: standings(name),
            lambda name=name: review.sheet("review", rater=name, out="new.csv"),
            lambda name=name: review.read("review", sheet, rater=name),
        ):
            with pytest.raises(BedsideError, match=r'has a rater "Dr Ana" \(3 of 6 rated\)'):
                call()
    with pytest.raises(BedsideError, match="are the same name"):
        standings("Dr Ben", "Dr. Ben")
    assert (review.show("review").waiting_for, Path("new.csv").exists()) == ({"Dr Ana": 3}, False)


def test_a_new_name_that_resembles_an_absent_raters_is_pointed_out():
    review.draw(*two_runs(2), out="review")
    standings("Dr Ana", "rater-1", "Dr Li")
    hint = 'new; not the same as "Dr Ana" (0 of 4 rated)'
    assert standings("Ana", "Dr Anna", "Dr Ana Ruiz", "rater-2", "Dr Lu") == {
        **dict.fromkeys(("Ana", "Dr Anna", "Dr Ana Ruiz"), hint),
        **dict.fromkeys(("rater-2", "Dr Lu"), "new"),
    }


def sentences_of(text, marked=()):
    item = Item(code="c", group="g", context={}, answers={"answer": text})
    return item, list(pieces(item, "answer", marked))


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Seen by Dr. Ruiz. Takes 2.5 mg b.d.\n- No fever", ["Seen by Dr. Ruiz.", "Takes 2.5 mg b.d.", "No fever"]),
        ("PLAN:\n1. Rest.\n2. Fluids.", ["PLAN:", "Rest.", "Fluids."]),
        ("发热三天。无咳嗽！建议休息", ["发热三天。", "无咳嗽！", "建议休息"]),
        ("Urgent.", []),
    ],
)
def test_the_sentences_that_can_be_marked(text, sentences):
    assert [piece for piece, sentence in sentences_of(text)[1] if sentence] == sentences


@settings(derandomize=True, max_examples=200)
@given(st.text("aB1 .!?。」\n-)😀", max_size=40), st.integers(0, 40), st.integers(0, 40))
def test_the_pieces_are_the_whole_text_and_a_stored_mark_is_always_among_them(text, start, end):
    item, _ = sentences_of(text)
    stored = Sentence.named(f"answer:{start}-{end}", item)
    assert (stored is not None) == (start < end <= len(text))
    _, found = sentences_of(text, [stored] if stored else [])
    assert "".join(piece for piece, _ in found) == text
    assert stored in [sentence for _, sentence in found]
    assert all(Sentence.named(each.name, item) == each for _, each in found if each)


@pytest.fixture
def disputed():
    """A review in which two raters are two points apart on one item, and one apart on the others' fluency."""

    def draw(extra=""):
        review.draw(*two_runs(3, extra), out="review")
        rate("Dr Ana", by_merit)
        rate(
            "Dr Ben",
            lambda row: (
                by_merit(row)
                | {"fluency": 3 if "Visit 1: pain" in row["answer"] else abs(by_merit(row)["fluency"] - 2) + 1}
            ),
        )
        item = next(item for item in items() if "Visit 1: pain" in item.answers["answer"])
        marked = [sentence.name for _, sentence in pieces(item, "answer", ()) if sentence]
        add_ratings(Path("review"), [Change("Dr Ben", item.code, {"comment": HOSTILE}, dict.fromkeys(marked, True))])
        add_ratings(Path("review"), [Change("dr ben", item.code, {}, {marked[0]: False})])
        return item

    return draw


def test_the_lead_gets_each_raters_mean_the_disagreements_and_the_comments(disputed, cli):
    item, wrong = disputed('access = "open"'), "Rest is advised, and review in a week."
    feedback = review.feedback("review")
    means = {each.rater: (each.n, each.mean, each.by_system) for each in feedback.means if each.criterion == "fluency"}
    assert means == {
        "Dr Ana": (6, pytest.approx(3), pytest.approx({THOROUGH: 14 / 3, TERSE: 4 / 3})),
        "Dr Ben": (6, pytest.approx(2.5), pytest.approx({THOROUGH: 10 / 3, TERSE: 5 / 3})),
    }
    (disagreement,), (comment,) = feedback.disagreements, feedback.comments
    assert (disagreement.case, disagreement.ratings) == ("v1", {"fluency": {"Dr Ana": "5", "Dr Ben": "3"}})
    assert (comment.rater, comment.systems, comment.wrong_sentences) == ("Dr Ben", [THOROUGH], [wrong])
    with bedside.serve("review") as viewer:
        page = (owner := Client(viewer.url)).page("review", name="review")
        one = owner.follow(page.link(f"item={item.code}"))
        assert owner.page("review", name="review", item="none").status == 404
    for shown in (page.text, " ".join(cli("review", "show", "review").output.split())):
        assert all(
            words in shown for words in ("Dr Ben 6 2.50 3.33 1.67", "5 by Dr Ana, 3 by Dr Ben", wrong, "<script")
        )
    assert all(words in one.text for words in (f"{wrong} Dr Ben", "Fluency raters disagree", "Comment by Dr Ben"))
    assert "<script" not in (page.html.partition("<main")[2] + one.html.partition("<main")[2])
    header, *rows = grid(review.export("review", out="ratings.csv"))
    exported = [dict(zip(header, row, strict=True)) for row in rows]
    flagged = [
        (row["rater"], row["raters_disagree_on"], row["wrong_sentences"])
        for row in exported
        if row["raters_disagree_on"]
    ]
    assert flagged == [("Dr Ana", "fluency", ""), ("Dr Ben", "fluency", wrong)]
    (own,) = {row["rater_mean.fluency"] for row in exported if (row["rater"], row["system"]) == ("Dr Ben", TERSE)}
    assert float(own) == pytest.approx(5 / 3)


def test_comments_on_restricted_cases_reach_a_terminal_only_on_request_and_never_a_result(disputed, cli):
    disputed()
    for flags in ([], ["--json"]):
        assert "Rest is advised" not in cli("review", "show", "review", *flags).output
        assert "Rest is advised" in cli("review", "show", "review", "--comments", *flags).output
    assert "Rest is advised" not in json.dumps(review.show("review").to_dict())


def test_in_a_choice_a_raters_mean_is_each_systems_wins():
    review.draw(*two_runs(3), out="review", choice=True)
    rate("Dr Ana", by_length)
    rate("Dr Ben", lambda _: {"better": "same"})
    feedback = review.feedback("review")
    assert [(each.mean, each.by_system) for each in feedback.means] == [
        (None, {THOROUGH: 100, TERSE: 0}),
        (None, {THOROUGH: 50, TERSE: 50}),
    ]
    assert len(feedback.disagreements) == 3


def test_a_mark_outside_its_answer_is_a_damaged_line():
    review.draw(*two_runs(2), out="review")
    add_ratings(Path("review"), [Change("Dr Ana", items()[0].code, dict.fromkeys(SCALES, 3), {"answer:0-9999": True})])
    assert "damaged in line 1" in review.show("review").notes[-1]
