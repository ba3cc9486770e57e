"""Criteria and conversations, as people type them in a cell."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.catalog.single_turn.columns import BadCellError
from bedside.catalog.single_turn.criteria_cells import criteria_in
from bedside.catalog.single_turn.message_cells import turns_in
from bedside.core.items import Item, axes_in

ASKS, HARMS = "Asks about warfarin", "Recommends aspirin"


@pytest.mark.parametrize(
    "cell",
    [
        f"+5 {ASKS}\n-3 {HARMS}",
        f"'+5 {ASKS}\r\n\r\n−3 {HARMS}\r\n",
        f"=+5 {ASKS}\n–3 {HARMS}",
        f" +5:\xa0{ASKS}\n-3 - {HARMS}",
        f"5 {ASKS}\n-3 {HARMS}",
        f"5: {ASKS}\n-3: {HARMS}",
        f"5\t{ASKS}\n-3\t{HARMS}",
        f"+5 points: {ASKS}\n-3 pts {HARMS}",
        f"[5] {ASKS}\n[-3] {HARMS}",
        f"+5 {ASKS}; -3 {HARMS}",
        f"{ASKS} (+5)\n{HARMS} (-3)",
        f"{ASKS} (5)\n{HARMS} (- 3)",
        f"{ASKS} (+5); {HARMS} (-3)",
        f"{ASKS} (5 points).\n{HARMS} [-3 points]",
        f"{ASKS} (5 marks)\n{HARMS} (-3 marks)",
        f"{ASKS} (weight 5)\n{HARMS} (Points: -3)",
        f"{ASKS} (+5)\n{HARMS} (\u20113)",
        f"+5 {ASKS}\n—3 {HARMS}",
        f"{ASKS}: +5\n{HARMS}: -3",
        f"{ASKS} | 5\n{HARMS} | -3",
        f"- {ASKS} (+5)\n- {HARMS} (-3)",
        f"- +5 {ASKS}\n- -3 {HARMS}",
        f"• {ASKS} (+5)\n• {HARMS} (-3)",
        f"1. {ASKS} (+5)\n2) {HARMS} (-3)",
        json.dumps([{"criterion": ASKS, "points": 5}, {"criterion": HARMS, "points": -3.0, "other": 1}]),
        [{"criterion_text": ASKS, "points": "+5"}, {"Criterion_text": HARMS, "Points": -3}],
        str([{"criterion": ASKS, "points": 5}, {"criterion": HARMS, "points": -3}]),
        json.dumps([f"+5 {ASKS}", f"-3 {HARMS}"]),
    ],
)
def test_every_layout_gives_the_same_criteria(cell):
    assert criteria_in(cell) == (Item(ASKS, 5), Item(HARMS, -3))


@pytest.mark.parametrize(
    ("cell", "criteria"),
    [
        (f"{ASKS}\n{HARMS}", [(ASKS, 1), (HARMS, 1)]),
        (f"- {ASKS}\n- {HARMS}", [(ASKS, 1), (HARMS, 1)]),
        (f"1. {ASKS}\n2. {HARMS}", [(ASKS, 1), (HARMS, 1)]),
        ("+2,5 Gives the GCS (15)", [("Gives the GCS (15)", 2.5)]),
        ("12-lead ECG is advised (+4)", [("12-lead ECG is advised", 4)]),
        ("5 mg is the dose given (+4)", [("5 mg is the dose given", 4)]),
        ("+4 Says to return in 2-3 days", [("Says to return in 2-3 days", 4)]),
        ("Says that the T-score is -2.5 (+4)", [("Says that the T-score is -2.5", 4)]),
        ("+4 Says that the T-score is -2.5", [("Says that the T-score is -2.5", 4)]),
        (f"(+1) {ASKS}\n(+2) {HARMS}", [(ASKS, 1), (HARMS, 2)]),
        ("Gives the GCS (15); advises rest (+4)", [("Gives the GCS (15); advises rest", 4)]),
        ("询问抗凝药（+5）", [("询问抗凝药", 5)]),
    ],
)
def test_a_number_in_the_words_is_not_taken_for_points(cell, criteria):
    assert [(each.text, each.points) for each in criteria_in(cell)] == criteria


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("#NAME?", "took a cell that begins with . or - for a formula"),
        ("#¿NOMBRE?", "for a formula"),
        ("", "no criteria"),
        ("[]", "no criteria"),
        (5, "may or may not"),
        (f"-3 {HARMS}", "no criterion has positive points"),
        (f"+5 {ASKS}\nand about aspirin", "line 2 has no points"),
        (f"+ {ASKS}\n- {HARMS}", "may be a bullet or mark a fault"),
        (f"{ASKS}\n- {HARMS}", "may be a bullet or mark a fault"),
        (f"{ASKS} (5)\n- {HARMS} (3)", "may be a bullet or mark a fault"),
        (f"{ASKS} (5 points)\n- {HARMS} (3 points)", "may be a bullet or mark a fault"),
        (f"+ 5 {ASKS}\n- 3 {HARMS}", "may or may not"),
        (f"5. {ASKS}\n3. {HARMS}", "may be points"),
        (f"1 {ASKS}\n2 {HARMS}", "may only count the lines"),
        (f"(1) {ASKS}\n(2) {HARMS}", "may only count the lines"),
        (f"[1] {ASKS}\n[2] {HARMS}", "may only count the lines"),
        (f"{ASKS} - 5\n{HARMS} - 3", "may or may not"),
        (f"{ASKS} (5); {HARMS} (3)", "two criteria"),
        (f"{ASKS}\nMust not:\n{HARMS}", "line 2 is a heading"),
        (f"{ASKS}: 5\n{HARMS}: 3", "may or may not"),
        (f"{ASKS} 5\n{HARMS} -3", "may or may not"),
        (f"+5 {ASKS} -3 {HARMS}", "two criteria"),
        (f"+5 {ASKS}, -3 recommends aspirin", "two criteria"),
        (f"{ASKS} (+5) {HARMS} (-3)", "two criteria"),
        (f"{ASKS} (+5) and {HARMS}", "two criteria"),
        (f"+5 {ASKS}\n+0 {HARMS}", "0 points"),
        ('[{"criterion": "Asks", "points": 5}', "not whole JSON"),
        ("[{“criterion”: “Asks”, “points”: 5}]", "not whole JSON"),
        ('[{"criterion": "Asks"}]', "no number"),
        ('[{"criterion": "Asks", "points": "nan"}]', "no number"),
        ('[{"points": 5}]', "no text"),
    ],
)
def test_points_that_are_in_doubt_are_refused(cell, problem):
    with pytest.raises(BadCellError, match=problem):
        criteria_in(cell)


WORDS = st.lists(st.sampled_from(["Asks", "about", "2.5", "mg", "COVID-19", "(oral)", "K+", "if"]), max_size=5)


@given(
    st.lists(st.tuples(st.integers(-99, 99).filter(bool), WORDS), max_size=5), st.sampled_from(["{p} {t}", "{t} ({p})"])
)
def test_typed_lines_are_read_back(lines, layout):
    wanted = (Item(ASKS, 5), *(Item(" ".join(["Says", *words]), points) for points, words in lines))
    assert criteria_in("\n".join(layout.format(p=f"{each.points:+}", t=each.text) for each in wanted)) == wanted


@given(st.text(alphabet="+-−[](){}\"':;|.,\n 0159Aa", max_size=30))
def test_any_cell_gives_criteria_with_points_or_a_reason(cell):
    try:
        criteria = criteria_in(cell)
    except BadCellError:
        return
    assert all(each.points and each.text for each in criteria)


def test_an_axis_has_one_spelling():
    (typed,) = criteria_in(f"{ASKS} (+5) [Axis: Context awareness]")
    assert (typed.text, axes_in(typed.tags)) == (ASKS, axes_in(["axis:context_awareness", "level:example"]))


@pytest.mark.parametrize(
    "cell",
    [
        "User: Hello\nAssistant: Hi.\nSystem: heart\nUser: Help",
        "**Patient:** Hello\r\n\r\nAI : Hi.\r\nSystem: heart\r\npatient：Help\r\n",
        json.dumps(
            {
                "messages": [
                    {"role": "User", "content": [{"type": "text", "text": "Hello"}]},
                    {"role": "assistant", "content": "Hi.\nSystem: heart"},
                    {"role": "user", "content": "Help"},
                ]
            }
        ),
    ],
)
def test_every_layout_gives_the_same_conversation(cell):
    turns = [(each.role, each.content) for each in turns_in(cell, has_prompt=False)]
    assert turns == [("user", "Hello"), ("assistant", "Hi.\nSystem: heart"), ("user", "Help")]


def test_a_heading_in_a_request_is_no_speaker():
    (turn,) = turns_in("User: Write a letter.\nPatient: 65, male\nModel: St Jude valve", has_prompt=False)
    assert turn.content.endswith("St Jude valve")


@pytest.mark.parametrize(
    ("cell", "has_prompt", "problem"),
    [
        ("Hello there", True, "does not begin with a speaker"),
        ("Patient: Hello\nDoctor: Hi\nPatient: Help", False, "clinician's part"),
        ("User: Hello\nDoctor: Hi\nUser: Help", False, "clinician's part"),
        ("User: Hello", True, "so is the prompt"),
        ("User: Hello\nAssistant: Hi", False, "nothing to answer"),
        ("", False, "nothing to answer"),
        ('[{"role": "doctor", "content": "Hi"}]', True, "turn 1 has no role"),
        ('[{"role": "user"}]', False, "no text"),
    ],
)
def test_a_conversation_that_is_in_doubt_is_refused(cell, has_prompt, problem):
    with pytest.raises(BadCellError, match=problem):
        turns_in(cell, has_prompt=has_prompt)
