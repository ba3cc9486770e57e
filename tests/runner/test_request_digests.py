"""Hashing only a call's new messages gives the hash that stored keys were made with."""

from hypothesis import given
from hypothesis import strategies as st

from bedside import Message, Tool, ToolCall
from bedside.core import encoding
from bedside.core.calls import Request
from bedside.core.encoding import digest
from bedside.runner.request_digests import RequestDigests
from tests.support.speed import examples

MESSAGES = st.sampled_from(
    [
        Message("user", 'A "cough"\n\x7f\u2028 é😀'),
        Message("user", "Half a pair: \ud83d"),
        Message("assistant", "", tool_calls=(ToolCall(id="1", name="labs", arguments="{}"),)),
        Message("tool", "CRP 180", tool_call_id="1"),
    ]
)
# Each call keeps so many messages of an earlier one, and adds its own.
CALLS = st.lists(st.tuples(st.integers(0, 9), st.integers(10, 60), st.lists(MESSAGES, min_size=1, max_size=15)))
SETTINGS = st.sampled_from(
    [
        {},
        {"decoding": {"temperature": 1e-7, "seed": 2**70}},
        {"tools": (Tool(name="t", description="", parameters={}),)},
    ]
)


@examples(60)
@given(CALLS, SETTINGS)
def test_it_is_the_digest_of_the_whole_request(calls, settings):
    digests, sent = RequestDigests(), [()]
    for back, kept, new in calls:
        sent.append((*sent[max(-1 - back, -len(sent))][:kept], *new))
        request = Request(messages=sent[-1], **settings)
        whole = [[message.to_dict() for message in sent[-1]], request.decoding, request.extras()]
        assert digests.of(request) == digest(whole, 32)


def test_two_chats_in_turn_encode_each_message_a_few_times(monkeypatch):
    encoded, canonical = [], encoding._canonical
    monkeypatch.setattr(encoding, "_canonical", lambda value: encoded.append(value) or canonical(value))
    digests, chats = RequestDigests(), ([], [])
    for turn in range(400):
        chats[turn % 2].extend([Message("assistant", "Go on."), Message("user", str(turn))])
        digests.of(Request(messages=tuple(chats[turn % 2])))
    assert len(encoded) < 6 * 400
