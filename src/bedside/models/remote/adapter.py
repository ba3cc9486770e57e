"""Rewriting requests for one server, by the quirks that it has shown."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from bedside.core.calls import Request, replace_fields
from bedside.core.deviations import CONSTRAINT_IN_WORDS, NO_SCHEMA, left_out
from bedside.core.errors import BedsideError
from bedside.models import conversation
from bedside.models.remote.dialects.dialect import Dialect
from bedside.models.remote.dialects.responses import Responses, responses_api_of
from bedside.models.remote.faults import FaultError, Kind

_log = logging.getLogger("bedside")

CHOICE_AS_JSON = "the choice was enforced as a JSON object, which can lower a small model's score"
RESPONSES_DEMANDED = "the Responses API was used, since the server demands it"

# Quirks besides the names of dropped settings.
THINKS, OPENS_THINKING, NO_STORE, NO_TOOLS = "thinks", "opens thinking", "no store", "no tools"
NO_SYSTEM_ROLE, NO_CONSTRAINTS = "no system role", "unconstrained"
_NO_PREFILL, _RESPONSES = "no prefill", "responses"

_NEVER_DROPPED = {
    "max_tokens": "Give another --max-tokens.",
    "schema": "Run it without constrain=true, or use a server that takes JSON schemas.",
    "tools": "Use a model and a server that take tool calls.",
    "logprobs": "Use a model and a server that give log probabilities, or measure confidence=stated.",
}


def ends_with(reason: str) -> str:
    """The quirk of a server that has this word of its own for a normal ending."""
    return f"ends with {reason}"


def _fallback(setting: str) -> str:
    return f"fallback {setting}"


def _remedy(setting: str, request: Request) -> str:
    if setting in _NEVER_DROPPED:
        return _NEVER_DROPPED[setting]
    if setting not in ("enable_thinking", "reasoning_effort"):
        return f"Leave it out, or give {setting}=none."
    if request.decoding.get(setting) in (False, "none"):
        return "If the model always reasons, leave that out, or give reasoning_effort=low."
    return "Leave it out." if setting == "enable_thinking" else "Leave it out, or give an effort that the model has."


@dataclass(kw_only=True, slots=True)
class Adapted:
    """A request as a server takes it, with the dialect and the fallbacks in which to write it."""

    request: Request
    dialect: Dialect
    fallbacks: frozenset[str]
    deviations: list[str]


class Adapter:
    """Rewrites the requests for one server, and learns from its rejections."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self._name = name
        self.dialect = dialect
        self._chosen: Collection[str] = dialect.settings.decoding()
        self.quirks: frozenset[str] = frozenset()
        if dialect.settings.thinking:
            self.learn(THINKS)
        if dialect.settings.prefill == "instruct":
            self.learn(_NO_PREFILL)

    @property
    def _has_changed_api(self) -> bool:
        return _RESPONSES in self.quirks

    def adapt(self, request: Request) -> Adapted:
        dialect = self.dialect
        fallbacks = frozenset(setting for setting in dialect.fallbacks if _fallback(setting) in self.quirks)
        deviations = [RESPONSES_DEMANDED] if self._has_changed_api else []
        request = self._with_known_settings(request, deviations)
        request = self._with_known_constraint(request, fallbacks, deviations)
        request = self._with_known_turns(request, deviations)
        deviations += [said for key, said in dialect.fallbacks.items() if said and key in fallbacks]
        return Adapted(request=request, dialect=dialect, fallbacks=fallbacks, deviations=deviations)

    def _with_known_settings(self, request: Request, deviations: list[str]) -> Request:
        decoding, known = dict(request.decoding), self.dialect.wire_names
        for setting in [key for key in decoding if key in self.quirks or key not in known]:
            del decoding[setting]
            if setting == "stop":  # Stops are applied to the reply anyway.
                continue
            if setting in self._chosen and setting not in known:
                raise BedsideError(f"The API of {self._name} has no {setting} setting. Leave it out.")
            deviations.append(left_out(setting))
        # A stop could end the reply within its reasoning. What other replies have shown decides no more than this.
        if THINKS in self.quirks or request.asks_for_reasoning:
            decoding.pop("stop", None)
        return request if len(decoding) == len(request.decoding) else replace_fields(request, decoding=decoding)

    def _with_known_constraint(self, request: Request, fallbacks: Collection[str], deviations: list[str]) -> Request:
        if request.schema and request.schema_if_possible:
            if "schema" in self.quirks:
                deviations.append(NO_SCHEMA)
                return replace_fields(request, schema=None)
        elif (request.schema or request.choices) and NO_CONSTRAINTS in self.quirks:
            deviations.append(CONSTRAINT_IN_WORDS)
            return replace_fields(request, messages=conversation.asking_for_form(request))
        elif request.choices and not self.dialect.bare_choices(request, fallbacks):
            deviations.append(CHOICE_AS_JSON)
        return request

    def _with_known_turns(self, request: Request, deviations: list[str]) -> Request:
        messages, prefill, tools = request.messages, request.prefill, request.tools
        if not (prefill or tools or NO_SYSTEM_ROLE in self.quirks):
            return request
        if tools and NO_TOOLS in self.quirks:
            messages, tools = conversation.describing_tools(messages, tools), ()
            deviations.append(conversation.TOOLS_DESCRIBED)
        takes_prefill = self.dialect.takes_prefill and _NO_PREFILL not in self.quirks
        # A schema applies from the reply's first token, so it cannot follow a prefill.
        if prefill and (not takes_prefill or request.schema or request.choices):
            messages, prefill = conversation.asking_for_opening(messages, prefill), ""
            deviations.append(conversation.PREFILL_ASKED)
        if NO_SYSTEM_ROLE in self.quirks and (folded := conversation.without_system_role(messages)) != messages:
            messages = folded
            deviations.append(conversation.SYSTEM_FOLDED)
        return replace_fields(request, messages=messages, prefill=prefill, tools=tools)

    def learn(self, quirk: str) -> None:
        self.quirks |= {quirk}

    def has_fallback(self, fault: FaultError, request: Request, known: frozenset[str]) -> bool:
        """Whether a rejected setting has a second spelling, which was not yet used with the `known` quirks."""
        return _fallback(fault.setting) not in known and self.dialect.has_fallback(
            fault.setting, fault.message, request
        )

    def learn_from(self, fault: FaultError, request: Request, known: frozenset[str], reason: str) -> bool:
        """Learn from a rejection of what was sent with the `known` quirks. True if asking again can help."""
        if self._has_changed_api and _RESPONSES not in known:  # It was the other API that objected.
            return True
        is_demanded_again = fault.kind is Kind.WANTS_RESPONSES and isinstance(self.dialect, Responses)
        if is_demanded_again or (self._has_changed_api and fault.kind is Kind.NOT_FOUND):
            raise BedsideError(
                f"{self._name} needs the Responses API for this task, but its server does not serve that ({reason}). "
                "If a gateway stands before the model, ask who runs it to pass on /responses as it is."
            )
        match fault.kind:
            case Kind.NO_SYSTEM_ROLE:
                quirk = NO_SYSTEM_ROLE
            case Kind.NO_PREFILL:
                quirk = _NO_PREFILL
            case Kind.CONSTRAINT_IGNORED:
                quirk = _fallback("choices") if fault.setting == "choices" else NO_CONSTRAINTS
            case Kind.WANTS_RESPONSES:
                self._change_to_responses(reason)
                return True
            case Kind.SETTING if fault.setting != "store":
                quirk = self._quirk_of_setting(fault, request, known, reason)
            case _:
                return False
        self.learn(quirk)
        return quirk not in known

    def _quirk_of_setting(self, fault: FaultError, request: Request, known: frozenset[str], reason: str) -> str:
        setting = fault.setting
        is_own_addition = self.dialect.fallbacks.get(setting) == ""
        if is_own_addition or self.has_fallback(fault, request, known):
            return _fallback(setting)
        is_spare = setting == "stop" or (setting == "schema" and request.schema_if_possible)
        if not is_spare and (setting in _NEVER_DROPPED or setting in self._chosen):
            remedy = fault.advice or _remedy(setting, request)
            raise BedsideError(f"{self._name} rejects the {setting} setting ({reason}). {remedy}")
        if setting not in self.quirks:
            _log.warning("%s rejects the task's %s setting; going on without it.", self._name, setting)
        return setting

    def _change_to_responses(self, reason: str) -> None:
        responses = responses_api_of(self.dialect)
        if responses is None or "api" in self.dialect.settings.model_fields_set:
            raise BedsideError(f"{self._name} needs the Responses API for this task ({reason}). Give api=responses.")
        self.dialect = responses
        # What the chat API rejected, this one may take.
        self.quirks = self.quirks & {THINKS, NO_TOOLS} | {_RESPONSES}
        _log.info("%s needs the Responses API; going on with that.", self._name)
