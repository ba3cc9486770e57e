"""Numbers with units: converted where that is arithmetic, and unreadable where it is not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.scoring.answers import answer_kind
from bedside.scoring.answers.kind import AnswerSpec, BadReferenceError
from bedside.scoring.answers.units import unit_of, unit_of_name
from bedside.scoring.text.reading import Unreadable


def number_in(unit):
    return answer_kind(AnswerSpec(answer="number", unit=unit))


@pytest.mark.parametrize(
    ("unit", "reply", "value"),
    [
        *(
            ("mm", reply, 12)
            for reply in (
                *("12", "12 mm", "12mm", "1.2 cm", "1.2cm.", "1,2 cm", "**1.2 CM**", "1.2 centimetres", "0.012 m"),
                *("A 1.2-cm tumour.", "1.2 (cm)", "1.2 cm (12 mm)", "1.2 cm = 12 mm", "About 1.2 cm across", "1.2 cms"),
                *(
                    "The tumour is 12 in greatest dimension.",
                    "12 (approximately)",
                    "Size (cm): 1.2",
                    "$1.2\\,\\text{cm}$",
                ),
                *("The size in cm is 1.2.", "1.2厘米大小", "1,2 см", "The margin is 3 mm.\nAnswer: 1.2 cm", "12000 µm"),
                *('{"answer": 1.2, "unit": "cm"}', '{"size_cm": 1.2}', '{"size": {"value": 1.2, "units": "cm"}}'),
                *('{"answer": "1.2 cm"}', '{"answer": 12, "size_cm": 1.2}', '{"size": 1.2, "size_unit": "cm"}'),
            )
        ),
        ("cm", "5 ft 10 in", 177.8),
        ("cm", "2 inches", 5.08),
        ("min", "2 h 30 min", 150),
        ("days", "34 weeks and 3 days", 241),
        ("years", "18 months", 1.5),
        ("kg", "2,500 g", 2.5),
        ("kg", "154 lbs", 69.85322498),
        ("mg", "0.5 g", 500),
        ("mg", "250 mcg", 0.25),
        ("mg", "1 g/day", 1000),
        ("mg", "Dose per day: 500", 500),
        ("mg", "The dose for 70 kg is 350.", 350),
        ("hours", "The wait on the second day is 5.", 5),
        ("hours", '{"wait_days": 2}', 48),
        ("mg/day", "1 g per 24 h", 1000),
        ("mg/kg/day", "1 mg/kg/h", 24),
        ("g/L", "13.5 g/dL", 135),
        ("mg/dL", "90 mg per 100 mL", 90),
        ("mmol/L", "900 µmol/L", 0.9),
        ("mmol/L", "5 mM", 5),
        ("ng/mL", "4 µg/L", 4),
        ("10^9/L", "4,500/µL", 4.5),
        ("10^9/L", "4.5 x 10^9/L", 4.5),
        ("10^9/L", "4.5 × 10³/mm³", 4.5),
        ("cells/µL", "0.35 x10^9/L", 350),
        ("/µL", "4.5 K/uL", 4500),
        ("mL/min/1.73 m2", "58 mL/min/1.73m²", 58),
        ("mL", "1.5 cubic centimetres", 1.5),
        ("°C", "98.6 °F", 37),
        ("°F", "40 degrees Celsius", 104),
        ("mmHg", "120 mm Hg", 120),
        ("Gy", "5040 cGy", 50.4),
        ("bpm", "72 beats per minute", 72),
        ("%", "55 percent", 55),
        ("points", "1 point", 1),
    ],
)
def test_a_reply_is_converted_to_the_unit_of_the_task(unit, reply, value):
    assert number_in(unit).read(reply) == pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize(
    ("unit", "reply"),
    [
        ("mg/dL", "7.2 mmol/L"),
        ("mg/dL", "Glucose was 7.2 mmol/L on day 3."),
        ("mmol/L", "2 mEq/L"),
        ("mg/g", "3 mg/mmol"),
        ("%", "48 mmol/mol"),
        ("mg", "5 mg/kg"),
        ("mg", "Dose per kg: 5"),
        ("mg", "5 mL"),
        ("mg", "2 tablets"),
        ("mm", "12 mM"),
        ("mm", "1.2 cm2"),
        ("mm", "3 fingerbreadths"),
        ("days", "3 months"),
        ("U", "2 MU"),
        ("mm", '{"answer": 12, "unit": "g"}'),
    ],
)
def test_a_unit_that_arithmetic_cannot_convert_is_never_taken_for_the_task_s(unit, reply):
    assert number_in(unit).reading(reply).why is Unreadable.OTHER_UNIT


@pytest.mark.parametrize("reply", ["1.2 x 0.8 cm", "1.2 by 0.8 cm", "1.2 or 1.5 cm", "1.2-1.5 cm", "1 cm, 3 mm"])
def test_a_unit_that_numbers_share_is_not_lost_on_the_first(reply):
    assert number_in("mm").read(reply) in (None, 12, 10)


@pytest.mark.parametrize(
    ("unit", "cell", "value"),
    [("mm", "1.2 cm", 12), ("mm", "1,2cm", 12), ("mm", 12, 12), ("%", "35 %", 35), ("10^9/L", "4.5 x10^3/µL", 4.5)],
)
def test_a_reference_is_converted_too(unit, cell, value):
    assert number_in(unit).reference(cell) == value


@pytest.mark.parametrize(
    ("unit", "cell", "problem"),
    [
        ("mm", "12 g", "cannot be converted to mm"),
        ("mm", "35%", "cannot be converted to mm"),
        ("mm", "1.2 x 0.8 cm", "not a plain number"),
        ("mm", "<1 cm", "not a plain number"),
        ("mg", "1,250 g", "decimal comma or a thousands mark"),
        (None, "12 mm", "not a plain number"),
    ],
)
def test_a_reference_in_doubt_is_refused(unit, cell, problem):
    with pytest.raises(BadReferenceError) as refusal:
        number_in(unit).reference(cell)
    assert problem in refusal.value.problem


def test_a_name_gives_its_unit_only_where_that_is_plain():
    names = ("size_mm", "age_years", "psa_ng_ml", "dose_mg_per_kg", "pack_years", "stage_m", "pain_24_hours")
    assert [unit_of_name(name) for name in names] == ["mm", "years", None, None, None, None, None]


ALIKE = (["µm", "mm", "cm", "m", "inch"], ["mcg", "mg", "g", "kg", "lb"], ["mg/dL", "g/L", "ng/mL"], ["°C", "°F"])


@given(st.data(), st.sampled_from(ALIKE), st.integers(1, 99_999))
def test_a_conversion_there_and_back_changes_nothing(data, units, hundredths):
    one, other = (unit_of(data.draw(st.sampled_from(units))) for _ in range(2))
    assert other.converted(one.converted(hundredths / 100, other), one) == pytest.approx(hundredths / 100, rel=1e-8)


@given(st.integers(1, 9999))
def test_centimetres_equal_millimetres_with_no_tolerance(millimetres):
    kind = number_in("mm")
    assert kind.score(f"{millimetres / 10} cm", kind.reference(str(millimetres))).tally["accuracy"] == 1
