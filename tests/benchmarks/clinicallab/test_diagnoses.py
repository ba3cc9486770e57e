import pytest

from bedside.benchmarks.clinicallab import paper
from bedside.benchmarks.clinicallab.diagnoses import MatchedDiagnoses

GOLD = ["Acute appendicitis", "急性阑尾炎"]


def final_correct(section, names):
    return MatchedDiagnoses(section, "", names).final.is_same


def preliminary_hit(section, names):
    return MatchedDiagnoses("", section, names).preliminary_hit


@pytest.mark.parametrize(
    "section",
    [
        "No evidence of acute appendicitis",
        "Acute appendicitis is ruled out",
        "1) Acute appendicitis (excluded)",
        "Ruled out acute appendicitis",
        "Acute appendicitis: unlikely",
        "急性阑尾炎已排除",
        "不考虑急性阑尾炎",
        "Ruled out:\n- Acute appendicitis",
        "既往急性阑尾炎",
        "母亲患急性阑尾炎",
        "胃肠炎，不排除急性阑尾炎",
    ],
)
def test_a_diagnosis_that_is_dismissed_earns_nothing(section):
    assert (final_correct(section, GOLD), preliminary_hit(section, GOLD)) == (False, False)


@pytest.mark.parametrize(
    "section",
    [
        "Acute appendicitis, perforation ruled out",
        "Colitis ruled out, acute appendicitis",
        "Acute appendicitis with or without perforation",
        "Given the findings, the diagnosis is:\nAcute appendicitis",
        "The diagnosis is: acute appendicitis\nHypertension",
        "急性阑尾炎不伴穿孔或脓肿",
        "高血压病史，急性阑尾炎",
        "无并发症的急性阑尾炎",
        "诊断如下：\n1. 急性阑尾炎",
    ],
)
def test_other_words_around_a_diagnosis_do_not_hide_it(section):
    assert final_correct(section, GOLD)


def test_a_heading_that_is_another_diagnosis_stays_the_first_item():
    assert not final_correct("Colitis:\nIt can look like acute appendicitis", GOLD)


@pytest.mark.parametrize("section", ["Acute appendicitis?", "急性阑尾炎？"])
def test_a_queried_diagnosis_is_preliminary_and_not_final(section):
    assert (preliminary_hit(section, GOLD), final_correct(section, GOLD)) == (True, False)


def test_the_paper_rules_see_only_a_denial_next_to_the_name():
    assert paper.final_correct("Gastroenteritis rather than acute appendicitis", GOLD)
    assert not paper.final_correct("Gastroenteritis, not acute appendicitis", GOLD)
