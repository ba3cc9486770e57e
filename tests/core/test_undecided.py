from hypothesis import given
from hypothesis import strategies as st

from bedside.core.metrics import Metric
from bedside.core.task import Score
from bedside.core.undecided import Question, Undecided, if_right
from bedside.stats.metrics import case_value

FIRST, SECOND = Question("a", "gout"), Question("b", "gout")


def ranked(same):
    return {"top1": int(FIRST in same), "top2": int(bool(same)), "read": 1}


SCORE = Score(answer="a", tally=ranked(()), undecided=Undecided((FIRST, SECOND), ranked))


def test_a_verdict_can_make_a_later_question_needless():
    assert SCORE.settled({FIRST: True}) == Score(answer="a", tally={"top1": 1, "top2": 1, "read": 1})
    assert SCORE.settled({FIRST: False}).undecided.gains() == {"?": 1, "?top2": 1}
    assert SCORE.settled({SECOND: True}).undecided.gains() == {"?": 1, "?top1": 1}
    assert SCORE.settled_as(right=False) == Score(answer="a", tally=ranked(()))


@given(st.dictionaries(st.sampled_from([FIRST, SECOND]), st.booleans()), st.sampled_from(["top1", "top2"]))
def test_every_settlement_lies_within_the_range(verdicts, column):
    metric, stored = Metric.mean(column), {**SCORE.tally, **SCORE.undecided.gains()}
    settled = case_value(metric, SCORE.settled(verdicts).tally)
    assert case_value(metric, stored) <= settled <= case_value(if_right(metric), stored)
    assert case_value(if_right(metric), stored) == case_value(metric, SCORE.settled_as(right=True).tally)
