"""A delta gives back what it was made from, and finds what a conversation repeats."""

from hypothesis import given
from hypothesis import strategies as st

from bedside.output.repeated_messages import pooled_messages
from bedside.store.deltas import Bases, Delta, Span, shared_spans
from bedside.store.stored_case import SentCall, as_exchanges
from bedside.store.texts import LOST_TEXT, Recent, text_in
from tests.support.conversations import finding
from tests.support.speed import examples

PHRASES = st.sampled_from([finding(1), finding(2)[:47], finding(3)[:48], "ab" * 40, "a", "\n", "\ud83d", "é😀"])
TEXTS = st.lists(PHRASES, max_size=12).map("".join)
LISTS = st.lists(st.integers(0, 5), max_size=30)
MESSAGES = st.builds(dict, role=st.sampled_from(["user", "assistant"]), content=st.sampled_from("ab"))
CALLS = st.lists(st.lists(MESSAGES, max_size=14), max_size=20)


def rebuilt(new, base):
    pieces = Delta("base", shared_spans(new, base)).pieces(new)
    return [item for piece in pieces for item in (base[slice(*piece)] if isinstance(piece, Span) else piece)]


@examples(200)
@given(st.tuples(TEXTS, TEXTS) | st.tuples(LISTS, LISTS))
def test_the_pieces_make_the_whole(pair):
    assert rebuilt(*pair) == list(pair[0])


def test_a_history_is_found_between_parts_that_change():
    history = "".join(map(finding, range(200)))
    base, new = f"Step 9: {history} 91 left", f"Step 10: {history}{finding(200)} 90 left"
    assert shared_spans(new, base) == {7: Span(6, len(history) + 8)}


def test_a_message_that_is_not_found_is_not_spelt_out():
    class Long:
        def __repr__(self):
            raise AssertionError

    assert shared_spans([Long(), 2], [1, 2]) == {1: Span(1, 2)}


def test_a_busy_conversation_does_not_crowd_out_a_quiet_one():
    bases = Bases()
    bases.add("quiet", ["q", "r"])
    for turn in range(1, 100):
        bases.add(turn, list(range(turn)))
    assert bases.add("next", ["q", "r", "s"]) == Delta("quiet", {0: Span(0, 2)})


def test_a_chain_of_thousands_is_read_from_its_end():
    records = {str(n): {"type": "text", "base": str(n - 1), "pieces": [[0, n], "x"]} for n in range(1, 5000)}
    records["0"] = {"type": "text", "text": "x"}
    assert Recent().get("4999", records.get, text_in) == "x" * 5000


def test_a_chain_that_leads_back_to_itself_ends():
    records = {name: {"type": "text", "base": base, "pieces": [[0, 50], name]} for name, base in ("ab", "ba")}
    assert Recent().get("a", records.get, text_in) == LOST_TEXT.ljust(50) + "a"


@examples(100)
@given(CALLS)
def test_each_call_is_its_spans_of_the_pool(calls):
    pool, spans = pooled_messages(calls)
    assert [[message for span in each for message in pool[slice(*span)]] for each in spans] == calls


def overlap(messages, earlier):
    """The rule as it is stated. What judges are sent follows from it, and with that the keys of their calls."""
    count = 0
    while count < min(len(messages), len(earlier)) and messages[count] == earlier[count]:
        count += 1
    return count + (count == len(earlier) < len(messages) and messages[count]["role"] == "assistant")


@examples(100)
@given(CALLS)
def test_an_exchange_leaves_out_the_longest_opening_that_an_earlier_call_had(calls):
    exchanges = as_exchanges(SentCall("candidate", "turn", messages, {}, {}) for messages in calls)
    expected = [max((overlap(new, old) for old in calls[:place]), default=0) for place, new in enumerate(calls)]
    assert [exchange.repeated for exchange in exchanges] == expected
