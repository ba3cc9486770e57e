"""A user's own function or agent as the model."""

import inspect
import re
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import CodeType
from typing import Any

from bedside.core.calls import Reply, Request, Slot, Usage, replace_fields
from bedside.core.encoding import as_stored, digest
from bedside.core.errors import BedsideError, CallFailedError
from bedside.models import conversation
from bedside.models.completion import listed_reply, markers_of, to_reply
from bedside.models.model import Model, ends_run, in_daemon_thread
from bedside.models.settings import ModelSettings

CANNOT_CONSTRAIN = "the model is a function, which is not told of constraints or tools"

_IDS = frozenset({"case_id", "conversation_id"})
_REPLY_KEYS = ("text", "citations", "trace", "reasoning")


def names_a_function(name: str) -> bool:
    """Whether a model's name is FILE.py:FUNCTION, or was meant to be."""
    return bool(re.search(r"\.py(:[^:/\\]*)?$", name))


def _ids_asked_for(function: Callable[..., Any]) -> frozenset[str]:
    """The ids that a function has a parameter for, after the messages."""
    try:
        _, *others = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return frozenset()
    return _IDS.intersection(others).difference(function.keywords if isinstance(function, partial) else ())


def _code_digest(code: CodeType) -> str:
    def constant(value: object) -> object:
        if isinstance(value, CodeType):
            return _code_digest(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    return digest([code.co_code.hex(), code.co_names, [constant(value) for value in code.co_consts]])


class FunctionModel(Model):
    """A model that calls `function(messages)`, plain or async, which returns the reply's text or a ranked list.

    It may also take `case_id` and `conversation_id`, and return a dict or a `Reply` with citations and a trace.
    """

    # Nothing says that the function may be called twice at once.
    default_concurrency = 1

    def __init__(self, function: Callable[..., Any], name: str | None, settings: ModelSettings) -> None:
        inner = function.func if isinstance(function, partial) else function
        super().__init__(name or f"function/{getattr(inner, '__name__', type(inner).__name__)}", settings)
        self._function = function
        self._ids = _ids_asked_for(function)
        self._is_async = any(map(inspect.iscoroutinefunction, (inner, type(inner).__call__)))
        code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
        # A name that the user gave vouches for the function; without one, its code has to.
        self._fingerprint = {} if name or code is None else {"code": _code_digest(code)}

    def identity(self) -> dict[str, Any]:
        chosen = self.settings.changed("revision", "thinking_markers")
        return {"provider": "function", "name": self.name, **self._fingerprint, **chosen}

    async def complete(self, request: Request, slot: Slot) -> Reply:
        if request.logprobs:
            raise BedsideError("The task needs log probabilities, which a function cannot give. Use another model.")
        asked = (
            conversation.asking_for_opening(request.messages, request.prefill) if request.prefill else request.messages
        )
        session = (request.session or str(uuid.uuid4())) if "conversation_id" in self._ids else ""
        known = {"case_id": slot.case_id, "conversation_id": session}
        ids = {key: known[key] for key in self._ids}
        call = partial(self._function, as_stored([message.to_dict() for message in asked]), **ids)
        try:
            output = call() if self._is_async else await in_daemon_thread(call)
            output = await output if inspect.isawaitable(output) else output
        except BaseException as error:
            if ends_run(error):
                raise
            raise CallFailedError(f"{self.name} raised {type(error).__name__}") from error
        return replace_fields(self._reply(output, request), session=session)

    def _reply(self, output: object, request: Request) -> Reply:
        from bedside.models.given_reply import completion_from  # It brings in the HTTP client.

        given = self._as_reply(output)
        if isinstance(given.text, list | tuple) and all(isinstance(item, str) for item in given.text):
            beside = completion_from(self.name, replace_fields(given, text=""))
            kept = {"reasoning": beside.reasoning, "citations": beside.citations, "trace": beside.trace}
            return replace_fields(listed_reply(given.text), usage=beside.usage or Usage(), **kept)
        if isinstance(given.text, bool) or not isinstance(given.text, str | int | float):
            raise CallFailedError(f"{self.name} returned {type(given.text).__name__}, and not text or a list of texts")
        completion = completion_from(self.name, replace_fields(given, text=str(given.text)))
        if request.prefill:
            completion.deviations.append(conversation.PREFILL_ASKED)
        if request.choices or request.schema or request.tools:
            completion.deviations.append(CANNOT_CONSTRAIN)
        if request.schema_if_possible:
            request = replace(request, schema=None)
        return to_reply(completion, request, markers_of(self.settings))

    def _as_reply(self, output: Any) -> Reply:
        """The output as a Reply, whose text is still to be checked."""
        if not isinstance(output, dict):
            return output if isinstance(output, Reply) else Reply(text=output)
        if "text" not in output or not output.keys() <= set(_REPLY_KEYS):
            raise CallFailedError(
                f'{self.name} returned dict, which needs "text" and may have only: {", ".join(_REPLY_KEYS[1:])}'
            )
        return Reply(**output)
