"""The model behind a declared endpoint, and its sessions."""

import re
import uuid
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from yarl import URL

from bedside.core.calls import Message, Request, Slot, Usage, replace_fields
from bedside.core.encoding import to_json
from bedside.core.errors import BedsideError
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.given_reply import citations_of, storable
from bedside.models.remote.adapter import NO_CONSTRAINTS, NO_SYSTEM_ROLE, NO_TOOLS, Adapted
from bedside.models.remote.declared.dialect import Declared, NoTextError
from bedside.models.remote.declared.template import filled
from bedside.models.remote.endpoint import overlaid
from bedside.models.remote.exchange import Exchange, harmless_like
from bedside.models.remote.faults import FaultError, Kind
from bedside.models.remote.model import RemoteModel
from bedside.models.remote.secrets import without_keys
from bedside.models.remote.transport import Response

TURNS_AS_TEXT = "the endpoint takes one message, so the earlier turns were written into it"

_SESSION_IN_ADDRESS = re.compile(r"%7B%7B(%20|\+)*session(%20|\+)*%7D%7D")
_SPEAKERS = {"user": "User", "assistant": "Assistant"}


def _as_one_message(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The conversation as a transcript in one user turn, after any system text."""
    turns = [f"{_SPEAKERS[each.role]}: {each.content}" for each in messages if each.role in _SPEAKERS]
    system = [each for each in messages if each.role == "system"]
    return (*system, Message("user", "\n\n".join(turns)))


class _DeclaredExchange(Exchange):
    """Fills in the template. Each attempt at a conversation's first turn gets a session of its own."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        assert isinstance(self._dialect, Declared)
        self._declared = self._dialect
        self._transport.keeps_plain_text = self._declared.is_all_text
        for quirk in (NO_TOOLS, NO_CONSTRAINTS, "schema"):
            self.adapter.learn(quirk)
        if not self._declared.used & {"system", "messages"}:
            self.adapter.learn(NO_SYSTEM_ROLE)

    async def _send(self, adapted: Adapted, slot: Slot, **options: bool) -> tuple[Completion, Prompt | None]:
        try:
            return await self._send_in_session(adapted, slot), None
        except NoTextError as missing:
            usage = missing.usage or Usage()
        # One case may well get no text. If a harmless request gets none either, the path is wrong.
        if not self._declared.has_answered:
            try:
                harmless = await self._send_in_session(self.adapter.adapt(harmless_like(adapted.request)), slot)
            except NoTextError as missing:
                raise BedsideError(f"The response of {self._name} {self._declared.advice_on(missing)}") from None
            usage += harmless.usage or Usage()
        raise FaultError(kind=Kind.UNUSABLE, summary="a response without text at reply.text", usage=usage)

    async def _send_in_session(self, adapted: Adapted, slot: Slot) -> Completion:
        request, declared = adapted.request, self._declared
        if not request.session:
            if "prompt" in declared.used and any(message.role == "assistant" for message in request.messages):
                request = replace_fields(request, messages=_as_one_message(request.messages))
                adapted.deviations.append(TURNS_AS_TEXT)
            if "session" in declared.used and not declared.names_own_sessions:
                request = replace_fields(request, session=str(uuid.uuid4()))
        adapted.request = request
        try:
            completion, _ = await super()._send(adapted, slot)
        except FaultError as fault:
            # An agent that fails for its own model's rate limit has heard the turn, unlike one that turns it away.
            if request.session and fault.kind is Kind.RATE_LIMIT and not fault.summary.startswith("HTTP 429"):
                fault.kind = Kind.TRANSIENT
            raise
        hide = self._secrets.hide_in_answer
        completion.citations, completion.trace = (
            citations_of(completion.citations, hide),
            storable(completion.trace, hide),
        )
        completion.session = hide(completion.session) or request.session
        return completion

    async def _post(self, body: dict[str, Any], request: Request, slot: Slot) -> Response:
        settings, ids = self._declared.settings, {"session": body["session"]}
        whole = overlaid(filled(settings.body, body | {"case_id": slot.case_id}), settings.extra_body)
        url = URL(_SESSION_IN_ADDRESS.sub(quote(request.session, safe=""), str(self._url)), encoded=True)
        headers = filled(self._transport.extra_headers, ids)
        response = await self._transport.send(url, to_json(whole), headers, seconds=self._timeout_for(request))
        is_plain = response.headers.get("content-type", "").startswith(("text/plain", "application/json"))
        if response.status < 300 and isinstance(response.body, str) and not is_plain:
            # A sign-in page or a stream of events must not be scored as the answer.
            return Response(response.status, response.headers, None)
        return response


class DeclaredModel(RemoteModel):
    """A model whose template and paths are part of what decides its replies."""

    exchange_type = _DeclaredExchange

    def identity(self) -> dict[str, Any]:
        declared = self.settings.changed("body", "reply")
        return super().identity() | {"body": without_keys(declared["body"]), "reply": declared["reply"]}
