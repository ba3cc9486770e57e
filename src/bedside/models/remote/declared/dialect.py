"""An endpoint's declaration, checked, as a dialect."""

import json
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from yarl import URL

from bedside.core.calls import Decoding, Message, Request, Usage
from bedside.core.encoding import well_formed
from bedside.core.errors import BedsideError, did_you_mean, some_of
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion
from bedside.models.conversation import already_heard, system_apart
from bedside.models.remote.declared.template import PLACEHOLDER, texts_in
from bedside.models.remote.dialects import dialect
from bedside.models.remote.dialects.dialect import Body, Dialect, count_of, ending_of
from bedside.models.settings import ModelSettings

_log = logging.getLogger("bedside")

_PLACEHOLDERS = ("prompt", "messages", "system", "session", "case_id", *sorted(Decoding.__optional_keys__))
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens")
_PATHS = ("text", "finish_reason", "reasoning", "citations", "trace", "session", "model", *_COUNTS)
_EXAMPLE = 'body = { question = "{{ prompt }}" }'


class NoTextError(Exception):
    """A response has no text where the declaration says. `elsewhere` has the paths at which it has some."""

    def __init__(self, elsewhere: Sequence[str], usage: Usage | None) -> None:
        self.elsewhere, self.usage = elsewhere, usage


def _paths_to_texts(value: Any, path: str = "") -> Iterator[str]:
    """Where a response has text. A key that is not a plain word may be part of a case, and is passed over."""
    if isinstance(value, str) and path:
        yield path.lstrip(".")
    elif isinstance(value, list) and value:
        yield from _paths_to_texts(value[0], f"{path}[0]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if re.fullmatch(r"[A-Za-z_]{1,30}", key):
                yield from _paths_to_texts(item, f"{path}.{key}")


def _placeholders(name: str, where: str, template: Any, known: Sequence[str]) -> set[str]:
    """The placeholders in a template, which must all be known."""
    used = set()
    for text in texts_in(template):
        used |= set(PLACEHOLDER.findall(text))
        if "{{" in PLACEHOLDER.sub("", text):
            raise BedsideError(
                f"{name}: {where} has a {{{{ that opens no placeholder. Write one as {{{{ {known[0]} }}}}."
            )
    if unknown := sorted(used - set(known)):
        raise BedsideError(
            f"{name}: {where} cannot have {{{{ {unknown[0]} }}}}.{did_you_mean(unknown[0], known)} "
            f"It can have: {', '.join(known)}."
        )
    return used


def _compiled_paths(name: str, paths: dict[str, str]) -> dict[str, Any]:
    if unknown := sorted(paths.keys() - set(_PATHS)):
        raise BedsideError(
            f'{name}: reply has no key "{unknown[0]}".{did_you_mean(unknown[0], _PATHS)} It has: {", ".join(_PATHS)}.'
        )
    if "text" not in paths:
        raise BedsideError(f'{name} does not say where the text of a reply lies. Add it, as in reply.text = "answer".')
    compiled = {}
    for key, path in paths.items():
        try:
            compiled[key] = jmespath.compile(re.sub(r"^\$\.?", "", path.strip()) or path.replace("$", "@"))
            with suppress(JMESPathTypeError):
                compiled[key].search({})  # An unknown function shows only now.
        except (JMESPathError, RecursionError):
            raise BedsideError(
                f"{name}: reply.{key} is not a JMESPath. Write it like choices[0].message.content, "
                "with double quotes around a key that has a hyphen or a space."
            ) from None
    return compiled


class Declared(Dialect):
    """The API that a user's `body` and `reply` describe."""

    address_variables = ()
    key_variables = ()
    feature_names: ClassVar = {}
    takes_prefill = False
    thinks_in_content = True
    # An agent counts the tokens of its own calls, which say nothing of the prompt.
    counts_prompt = False

    def __init__(self, model: str, settings: ModelSettings) -> None:
        super().__init__(model, settings)
        name = f"endpoint/{model}"
        if not (settings.base_url and settings.body):
            raise BedsideError(f"{name} needs a base_url and a body, such as {_EXAMPLE}. Declare it in bedside.toml.")
        self.used = _placeholders(name, "body", settings.body, _PLACEHOLDERS)
        if len(self.used & {"prompt", "messages"}) != 1:
            raise BedsideError(f"{name}: body needs either {{{{ prompt }}}} or {{{{ messages }}}}, as in {_EXAMPLE}.")
        # Addresses and headers end up in logs, so nothing of a case may go there.
        in_address = _placeholders(name, "base_url", settings.base_url, ["session"])
        self.used |= in_address | _placeholders(name, "extra_headers", settings.extra_headers, ["session"])
        self._paths = _compiled_paths(name, settings.reply)
        self.is_all_text = self._paths["text"].expression == "@"
        self.has_answered = False
        self.names_own_sessions = "session" in self._paths
        if self.names_own_sessions and (in_address or "session" not in self.used):
            raise BedsideError(f"{name}: with reply.session, write {{{{ session }}}} in the body or in a header.")
        if re.match(r"[^/]*//[^/?]*\{", settings.base_url):
            raise BedsideError(f"{name}: the host in base_url cannot have a placeholder. Write the host out.")
        self.wire_names = {key: (key,) for key in self.used & Decoding.__optional_keys__}  # type: ignore[misc]

    def route(self, base: URL) -> str:
        return ""

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        """The values of the placeholders."""
        system, messages = system_apart(request.messages) if "system" in self.used else ("", list(request.messages))
        return {
            "prompt": "\n\n".join(message.content for message in messages[already_heard(messages) :]),
            "messages": [Message(message.role, message.content).to_dict() for message in messages],
            "system": system or None,
            "session": request.session or None,
            **request.decoding,
        }, None

    def _at(self, key: str, body: Any) -> Any:
        try:
            return self._paths[key].search(body) if key in self._paths else None
        except (JMESPathError, TypeError):  # A function in the path met a value of another type.
            return None

    def _text_at(self, key: str, body: Any) -> str | None:
        """The text or number at a path. A table or a list is no text: the path may have stopped a level short."""
        value = self._at(key, body)
        if isinstance(value, int | float):
            return json.dumps(value)
        return value if isinstance(value, str) else None

    def usage(self, body: Any) -> Usage | None:
        counts = {key: self._at(key, body) for key in _COUNTS}
        return dialect.usage_of(*(count_of(counts, key) for key in _COUNTS))

    def read(self, body: Any) -> Completion:
        reason, text = self._text_at("finish_reason", body), self._text_at("text", body)
        finish, unknown = ending_of(reason)
        if text is None and finish == "stop":
            raise NoTextError(list(_paths_to_texts(body)), self.usage(body))
        if not self.has_answered:
            self.has_answered = True
            if absent := [f"reply.{key}" for key in self._paths if key != "text" and self._at(key, body) is None]:
                _log.warning("The first reply of endpoint/%s has nothing at %s.", self.model, ", ".join(absent))
        session = self._text_at("session", body) or ""
        return Completion(
            content=text or "",
            finish=finish,
            unknown_ending=unknown,
            reasoning=self._text_at("reasoning", body) or "",
            usage=self.usage(body),
            detail=str(reason) if finish == "refused" else "",
            served_by=(self._text_at("model", body) or "")[:200],
            citations=self._at("citations", body),
            trace=self._at("trace", body),
            session=well_formed(session),
        )

    def advice_on(self, missing: NoTextError) -> str:
        """What to tell a user whose endpoint never has text at the declared path."""
        found = (
            f"It has text at: {some_of(missing.elsewhere, 8)}." if missing.elsewhere else "It is not JSON with text."
        )
        return f'has no text at reply.text = "{self.settings.reply["text"]}". {found} Correct that, or base_url.'
