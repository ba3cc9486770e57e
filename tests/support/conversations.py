"""The ways in which a task can hold a long conversation. Each takes the roles and a number of turns."""

import random

from bedside import Message, ToolCall
from bedside.core.encoding import text_digest

_RULES = "You are on call. Ask one question at a time, and never order a test twice. " * 8


def finding(seed):
    """Some 400 characters that no other seed gives."""
    words = random.Random(seed)
    return " ".join(f"{words.getrandbits(28):07x}" for _ in range(50))


def talker(messages):
    """A model whose reply follows from the end of what it is sent."""
    return finding(text_digest(messages[-1]["content"][-600:]))[:120]


async def chat(models, turns):
    conversation = models.candidate.chat(system=_RULES, user="A cough.")
    for turn in range(turns):
        await conversation.reply()
        conversation.say(finding(turn))


async def short_chat(models, turns):
    conversation = models.candidate.chat(user="A cough.")
    for _ in range(turns):
        await conversation.reply()
        conversation.say("Go on.")


async def tools(models, turns):
    messages = [Message("user", "A cough.")]
    for turn in range(turns):
        await models.candidate.ask(messages, step=f"turn-{turn}")
        call = ToolCall(id=f"call-{turn}", name=f"test_{turn % 3}", arguments="{}")
        messages += [Message("assistant", "", tool_calls=(call,)), Message("tool", finding(turn), tool_call_id=call.id)]


async def countdown(models, turns):
    """Both the first message and the last change in every turn."""
    said = []
    for turn in range(turns):
        reminder = Message("user", f"This is turn {turn}. {finding(turn)}")
        reply = await models.candidate.ask([*said, reminder], system=f"{turns - turn} turns are left. {_RULES}")
        said += [Message("user", finding(turn)), Message("assistant", reply.text)]


async def two_roles(models, turns):
    doctor, patient = models.candidate.chat(system=_RULES, user="Hello."), models["patient"].chat(system=finding(-1))
    for _ in range(turns):
        patient.say((await doctor.reply()).text)
        doctor.say((await patient.reply()).text)


async def panel(models, turns):
    """One model holds three conversations in turn."""
    seats = [models.candidate.chat(system=f"You are doctor {seat}.", name=f"seat-{seat}") for seat in range(3)]
    for turn in range(turns):
        seats[turn % 3].say(finding(turn))
        await seats[turn % 3].reply()


async def one_prompt(models, turns):
    """A prompt that is written anew, with the history in its middle, on one line."""
    history = ""
    for turn in range(turns):
        prompt = f"Step {turn}. {_RULES}\nSo far: {history}\nYou have {turns - turn} steps left. {_RULES}"
        history += (await models.candidate.ask(prompt, step=f"turn-{turn}")).text + finding(turn)


async def summarising(models, turns):
    """Each observation is shortened by a call of its own, and the summaries are sent as one message."""
    summaries = []
    for turn in range(turns):
        summaries.append((await models.candidate.ask(f"{_RULES}Shorten: {finding(turn)}", step="summary")).text)
        so_far = [Message("user", "A cough."), Message("assistant", "\n".join(summaries)), Message("user", "Go on.")]
        await models.candidate.ask(so_far, system=_RULES, step=f"turn-{turn}")


CONVERSATIONS = (chat, short_chat, tools, countdown, two_roles, panel, one_prompt, summarising)
