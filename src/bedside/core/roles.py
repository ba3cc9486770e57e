"""The models that a task talks to, each in a role."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Unpack

from bedside.core.calls import Decoding, Message, Reply, Request, Tool, ToolCall
from bedside.core.errors import BedsideError

CANDIDATE = "candidate"
JUDGE = "judge"
READER = "reader"
# The candidate again, when it is asked how sure it is.
CONFIDENCE = "confidence"
CONFIDENCE_STEP = "stated-confidence"
# A judge's call that shows no answer, and whose reply all systems and repeats of a case share.
SHARED_LIST_STEP = "wanted-facts"


def follows_the_answers(role: str) -> bool:
    """Whether it is a judge's or a reader's role, which is that word and the model's name."""
    return role.startswith((f"{JUDGE} ", f"{READER} "))


class RoleModel(NamedTuple):
    """A model for a role, with settings of its own."""

    name: Any
    settings: Mapping[str, Any]


class Caller(Protocol):
    """What carries out the calls of one case."""

    async def call(self, role: str, step: str, request: Request, /) -> Reply: ...

    async def count_tokens(self, role: str, text: str, /) -> int: ...

    def remark(self, text: str, /) -> None: ...


class Role:
    """One model, for one case. Every call is journalled, and served from there on a resume."""

    def __init__(self, name: str, caller: Caller) -> None:
        self._name = name
        self._caller = caller

    async def ask(
        self,
        prompt: str | Sequence[Message],
        *,
        system: str | None = None,
        step: str = "answer",
        choices: Sequence[str] = (),
        schema: Mapping[str, Any] | None = None,
        tools: Sequence[Tool] = (),
        prefill: str = "",
        logprobs: bool = False,
        **decoding: Unpack[Decoding],
    ) -> Reply:
        """Make one call. `choices` or a JSON `schema` constrains the reply; `prefill` begins it."""
        if unknown := decoding.keys() - Decoding.__optional_keys__:
            raise BedsideError(f"ask() has no setting {', '.join(sorted(unknown))}. Correct the task.")
        if choices and schema:
            raise BedsideError("ask() takes either choices or a schema, not both. Correct the task.")
        turns = (Message("user", prompt),) if isinstance(prompt, str) else tuple(prompt)
        request = Request(
            messages=(Message("system", system), *turns) if system else turns,
            decoding=decoding,
            choices=tuple(choices),
            schema=schema,
            tools=tuple(tools),
            prefill=prefill,
            logprobs=logprobs,
        )
        return await self._caller.call(self._name, step, request)

    async def ask_in_form(
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None, *, step: str, insist: bool = False
    ) -> Reply:
        """Make one call that is constrained by the schema where the server allows it, or always if you `insist`."""
        request = Request(messages=tuple(messages), schema=schema, schema_if_possible=not insist)
        return await self._caller.call(self._name, step, request)

    async def continue_text(self, text: str, tokens: Sequence[int], *, step: str) -> Reply:
        """Have the model go on with a text, of which these are the tokens."""
        request = Request(messages=(Message("user", text),), tokens=tuple(tokens))
        return await self._caller.call(self._name, step, request)

    async def count_tokens(self, text: str) -> int:
        """A text's tokens, by the model's tokenizer, else by its server, else by an estimate, which the run records."""
        return await self._caller.count_tokens(self._name, text)

    async def truncate(self, text: str, tokens: int) -> str:
        """The longest start of too long a text that fits in `tokens`. It halves, since a server only counts."""
        fits, too_long = 0, len(text)
        while too_long - fits > 1:
            middle = (fits + too_long) // 2
            fits, too_long = (middle, too_long) if await self.count_tokens(text[:middle]) <= tokens else (fits, middle)
        return text[:fits]

    def chat(self, *, system: str | None = None, user: str | None = None, name: str = "turn") -> "Chat":
        """Begin a conversation, whose steps are called `NAME-1`, `NAME-2` and so on."""
        chat = Chat(self, name, [Message("system", system)] if system else [])
        if user is not None:
            chat.say(user)
        return chat


class Chat:
    """A conversation that keeps its own transcript in `messages`."""

    def __init__(self, role: Role, name: str, messages: list[Message]) -> None:
        self.messages = messages
        self._role = role
        self._name = name
        self._turns = 0

    def say(self, text: str) -> None:
        self.messages.append(Message("user", text))

    def tool_result(self, call: ToolCall, text: str) -> None:
        self.messages.append(Message("tool", text, tool_call_id=call.id))

    async def reply(self, *, prefill: str = "", **settings: Any) -> Reply:
        """Ask for the next turn, with any settings of `Role.ask`, and add it to the transcript."""
        self._turns += 1
        settings.setdefault("step", f"{self._name}-{self._turns}")
        reply = await self._role.ask(self.messages, prefill=prefill, **settings)
        self.messages.append(Message("assistant", prefill + reply.text, tool_calls=reply.tool_calls))
        return reply


class Roles:
    """The model under test as `candidate`, and the task's other roles by name: `models["judge"]`."""

    def __init__(self, names: Sequence[str], caller: Caller) -> None:
        self._names = names
        self._caller = caller
        self.candidate = Role(CANDIDATE, caller)

    def remark(self, text: str, *, applies: bool = True) -> None:
        """Record with the case how it deviates from the protocol."""
        if applies:
            self._caller.remark(text)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Role:
        if name not in self._names:
            raise BedsideError(
                f'The task asked for a model in the role "{name}", and none was given.\n'
                f"List the role in the task's `roles`, and add {name}=MODEL to the command."
            )
        return Role(name, self._caller)


def caller_of(models: Roles) -> Caller:
    """What carries out a case's calls, for a built-in task that makes its own requests."""
    return models._caller
