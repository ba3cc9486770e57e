"""What an error from a server means. Its body decides first, and its status second."""

import datetime
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from bedside.core.calls import Reply, Usage


class Kind(Enum):
    """The kinds of fault, by what is to be done about them."""

    # About one call.
    TRANSIENT = auto()
    RATE_LIMIT = auto()
    UNUSABLE = auto()
    REFUSED = auto()
    TOO_LONG = auto()
    REJECTED = auto()
    OVER_ALLOWANCE = auto()
    # The model's own doing, which the server gives as an error.
    LIMIT_REACHED = auto()
    BROKEN_TOOL_CALL = auto()
    # About one call or about all, which a harmless request tells.
    FORBIDDEN = auto()
    NO_COMPLETION = auto()
    NO_LOGPROBS = auto()
    UNKNOWN_ENDING = auto()
    # Cured by asking in another way.
    SETTING = auto()
    NO_SYSTEM_ROLE = auto()
    NO_PREFILL = auto()
    WANTS_RESPONSES = auto()
    STALE_REASONING = auto()
    CONSTRAINT_IGNORED = auto()
    # Every call would meet these.
    UNREACHABLE = auto()
    CERTIFICATE = auto()
    BAD_KEY = auto()
    PROXY_LOGIN = auto()
    NOT_FOUND = auto()
    NO_CREDIT = auto()
    REDIRECT = auto()


@dataclass(kw_only=True)
class FaultError(Exception):
    """A failed attempt at a call."""

    kind: Kind
    # Safe to print: a status and codes, never the server's own words, which may quote the case.
    summary: str
    message: str = ""
    # That of the error response, if there was one.
    status: int | None = None
    retry_after: float | None = None
    setting: str = ""
    # What the user can do about the setting, where the message says more than its name does. Safe to print.
    advice: str = ""
    usage: Usage = field(default_factory=Usage)
    # The reply that came, if it is only in doubt.
    reply: Reply | None = None


def _phrases(*patterns: str) -> str:
    """One pattern for any of these. It is not compiled here, since most runs meet no fault."""
    return f"(?i){'|'.join(patterns)}"


_BY_BODY = (
    (
        Kind.REFUSED,
        _phrases(
            r"\bcontent_filter\b",
            "ResponsibleAIPolicyViolation",
            "content_policy_violation",
            r"\binvalid_prompt\b",
            "content filtering policy",
            r"\b(?:bio|cyber)_policy\b",
            "misalignment_policy_violation",
            "flagged for possible (?:biological|cybersecurity) risk",
        ),
    ),
    (Kind.LIMIT_REACHED, _phrases("max_tokens or model output limit was reached")),
    (
        Kind.BROKEN_TOOL_CALL,
        _phrases(
            "error parsing tool call",  # Ollama
            "failed to parse input at pos",  # llama-server
            "model produced output that does not match",
            "tool_use_failed",  # Groq
        ),
    ),
    (
        Kind.WANTS_RESPONSES,
        _phrases(
            r"\b(?:in|use|using|via) (?:the )?(?:/?v1/responses|responses (?:API|endpoint))",
            "not supported in the v1/chat/completions endpoint",
            # Azure's words.
            "chatCompletion operation does not work with the specified model",
            "the requested operation is unsupported",
        ),
    ),
    (
        Kind.STALE_REASONING,
        _phrases(
            r"invalid `?(?:signature|data)`? in `?(?:redacted_)?thinking`? block",
            r"`redacted_thinking` blocks .{0,60}cannot be modified",
            "invalid_encrypted_content",
            "of type 'reasoning' was provided without",
            "corrupted thought signature|thought signature is not valid",
            # A server that does not take back what it gave.
            r"\b(?:reasoning_(?:content|details)|thinking_blocks|extra_content)\b.{0,40}(?:unsupported|not permitted)",
        ),
    ),
    (
        Kind.NO_CREDIT,
        _phrases(
            "insufficient_quota",
            "billing_(?:error|hard_limit|not_active)",
            "credit balance is too low",
            "insufficient (?:balance|credits?)",
            "PerDay",
            r"\blimit: 0\b",
        ),
    ),
    # Larger than the account's whole allowance for a minute, so no wait helps. The model could take it.
    (Kind.OVER_ALLOWANCE, _phrases(r"request too large for .{0,300}\bper (?:min|day)")),
    (
        Kind.TOO_LONG,
        _phrases(
            "context_length_exceeded",
            "exceed_context_size",
            "request_too_large",
            "maximum context length",
            r"context (?:size|length|window) (?:has been |was |is )?exceeded",
            r"exceeds? the (?:model's )?(?:available |maximum )?context",
            r"(?:prompt|input) (?:is )?too long",
            r"longer than the (?:model's )?(?:maximum model|context) length",
            r"input token count .{0,30}exceeds",
            r"max_(?:completion_)?tokens'? is too large: \d+\. This model's",
            "exceed context limit",
            "context length is only",
            "maximum input length",
            r"`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)",
        ),
    ),
    (
        Kind.BAD_KEY,
        _phrases(
            "invalid_api_key",
            "API_KEY_INVALID",
            "authentication_error",
            "(?:incorrect|invalid) (?:x-)?api[ -]key",
            "API key not valid",
        ),
    ),
    (
        Kind.NOT_FOUND,
        _phrases("model_not_found", "DeploymentNotFound", r"\bmodel\b.{0,120} (?:does not exist|not found)"),
    ),
    (
        Kind.NO_SYSTEM_ROLE,
        _phrases(
            r"system (?:role|messages?) (?:is |are )?not (?:supported|allowed)",
            "roles must alternate",
            "does not support '?system",
            "developer instruction is not enabled",
        ),
    ),
    (
        Kind.NO_PREFILL,
        _phrases(
            "prefill.{0,60}(?:incompatible|unsupported|not (?:supported|allowed))",
            "not (?:support|allow).{0,40}prefill",
            "continue_final_message",
            "add_generation_prompt",
            "must end with a user",
            "expected last role",
        ),
    ),
    (Kind.RATE_LIMIT, _phrases(r"rate[_ ]limit", "RESOURCE_EXHAUSTED")),
)
# Rejections that say more than a setting's name: the setting, their words, and the advice.
_EXPLAINED = (
    (
        "tools",
        _phrases("--enable-auto-tool-choice", "--tool-call-parser"),
        "Start vLLM with --enable-auto-tool-choice, and with the --tool-call-parser that suits the model.",
    ),
    ("tools", _phrases("requires --jinja"), "Start llama-server with --jinja."),
    (
        "schema",
        _phrases(r"at most ([\d,]{1,7}) enum values"),
        r"It allows \1 labels in a schema. Run it without constrain=true, or with fewer labels.",
    ),
    (
        "schema",
        _phrases("enum values", "too many states", "(?:grammar|schema) is too (?:large|complex)"),
        "The schema is too large for it. Run it without constrain=true, or with fewer labels.",
    ),
    (
        "enable_thinking",
        _phrases(r"max_tokens`? must be greater than `?thinking\.budget_tokens"),
        "Its thinking takes at least 1,024 tokens. Raise --max-tokens well above that, or leave --max-tokens out.",
    ),
)
_QUOTA_USED_UP = _phrases("exceeded your current quota", r"quota (?:is |has been )?(?:used up|exhausted)")
_REJECTING = _phrases(
    "support",
    "unknown",
    "unrecogni[sz]ed",
    "not (?:permitted|allowed|enabled)",
    "extra",
    "deprecated",
    "cannot",
    "invalid",
    "must",
    "only",
    "too large",
    r"\d > \d",
    "at most",
    "maximum allowed",
    "out of range",
)
_BY_STATUS = {
    401: Kind.BAD_KEY,
    402: Kind.NO_CREDIT,
    403: Kind.FORBIDDEN,
    404: Kind.NOT_FOUND,
    405: Kind.NOT_FOUND,
    407: Kind.PROXY_LOGIN,
    408: Kind.TRANSIENT,
    409: Kind.TRANSIENT,
    413: Kind.TOO_LONG,
    425: Kind.TRANSIENT,
    429: Kind.RATE_LIMIT,
    499: Kind.TRANSIENT,
}
_CODE_KEYS = ("code", "type", "status", "reason", "quotaId")
_MESSAGE_KEYS = ("message", "msg", "error", "detail")
_LONGEST_MESSAGE = 2000


def _fields(body: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every named value, whatever the wrapping, except the parts that echo the request."""
    if isinstance(body, list) and depth < 8:
        for item in body[:20]:
            yield from _fields(item, depth + 1)
    elif isinstance(body, dict) and depth < 8:
        for key, value in body.items():
            if key not in ("input", "request", "messages"):
                yield key, value
                yield from _fields(value, depth + 1)


def _seconds(value: str | None, unit: float = 1.0) -> float | None:
    try:
        seconds = float(value or "") * unit
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None


def _date(value: str | None) -> datetime.datetime | None:
    try:
        date = parsedate_to_datetime(value or "")
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=datetime.UTC)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that the headers ask for; None if they hold none, or rubbish."""
    waits = [_seconds(headers.get("retry-after-ms"), 0.001), _seconds(headers.get("retry-after"))]
    if until := _date(headers.get("retry-after")):
        # By the server's clock too, so that a fast clock here never means an early return.
        now = min(filter(None, [datetime.datetime.now(datetime.UTC), _date(headers.get("date"))]))
        waits.append(max((until - now).total_seconds(), 0.0))
    return max((wait for wait in waits if wait is not None), default=None)


def _rejected_setting(fields: list[tuple[str, Any]], message: str, sent: Mapping[str, str]) -> str | None:
    """The setting that an error blames, if any. `sent` maps the names on the wire to Bedside's."""
    named = [value for key, value in fields if key == "param"]
    named += [part for key, value in fields if key == "loc" and isinstance(value, list) for part in value]
    if setting := next((sent[name] for name in named if isinstance(name, str) and name in sent), None):
        return setting
    if not re.search(_REJECTING, message):
        return None
    # Of two that may not be sent together, the later is given up: top_p before temperature.
    return next((sent[name] for name in reversed(list(sent)) if re.search(rf"\b{re.escape(name)}\b", message)), None)


def _blamed(fields: list[tuple[str, Any]], message: str, status: int, sent: Mapping[str, str]) -> tuple[str, str]:
    """The setting that a rejection blames and any special advice, or two empty strings."""
    if status == 403:  # As some of OpenAI's reasoning models refuse log probabilities.
        sent = {name: setting for name, setting in sent.items() if setting == "logprobs"}
    elif status not in (400, 422, 500):
        return "", ""
    for setting, phrases, advice in _EXPLAINED:
        if setting in sent.values() and (found := re.search(phrases, message)):
            return setting, found.expand(advice)
    if status == 500:
        return "", ""
    return _rejected_setting(fields, message, sent) or "", ""


def _filter_categories(fields: list[tuple[str, Any]]) -> list[str]:
    return [
        f"{key} ({value.get('severity', 'detected')})"
        for key, value in fields
        if isinstance(value, dict) and value.get("filtered")
    ]


def filter_detail(body: Any) -> str:
    """The categories for which a content filter stopped a reply."""
    return ", ".join(_filter_categories(list(_fields(body))))


def _without_echo(message: str, prompts: Collection[str]) -> str:
    """An error's message without what it quotes of the prompts.

    A note may itself hold "temperature" or "prompt is too long".
    """
    quoted = bytearray(len(message))
    for start in range(0, len(message) - 39, 4):
        if any(message[start : start + 40] in prompt for prompt in prompts):
            quoted[start : start + 40] = b"\1" * 40
    for prompt in prompts:
        if len(prompt) >= 20:
            message = message.replace(prompt, " " * len(prompt))
    return "".join(" " if is_quoted else char for char, is_quoted in zip(message, quoted, strict=True))


def _kind_by_body(said: str, status: int, ruled_out: Collection[Kind]) -> Kind | None:
    kinds = (kind for kind, phrases in _BY_BODY if kind not in ruled_out and re.search(phrases, said))
    prefilled = Kind.NO_PREFILL not in ruled_out
    # To a server that is failing, "prefill" is the reading of the prompt.
    return next(kinds, Kind.NO_PREFILL if prefilled and status in (400, 422) and "prefill" in said.casefold() else None)


def _kind_by_status(status: int) -> Kind:
    if status < 400:
        return Kind.REDIRECT
    if status >= 500:
        return Kind.TRANSIENT
    return _BY_STATUS.get(status, Kind.REJECTED)


def classify(
    status: int,
    headers: Mapping[str, str],
    body: Any,
    sent: Mapping[str, str],
    prompts: Collection[str],
    *,
    ruled_out: Collection[Kind] = (Kind.NO_PREFILL,),
) -> FaultError:
    """The fault that an error response stands for. `body` is the parsed JSON, or else the text.

    `ruled_out` are the kinds that the request cannot have met, such as the rejection of a prefill that it lacks.
    """
    if isinstance(body, dict) and body.get("object") == "response":  # The rest of it repeats request and reply.
        body = body.get("error")
    fields = list(_fields(body))
    codes = [
        str(value) for key, value in fields if key in _CODE_KEYS and re.fullmatch(r"[\w.-]{1,80}", str(value or ""))
    ]
    texts = [value for key, value in fields if key in _MESSAGE_KEYS and isinstance(value, str)]
    message = " ".join([body] if isinstance(body, str) else texts)[:_LONGEST_MESSAGE].strip()
    own_words = _without_echo(message, prompts)
    if status < 300:
        status = next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), 502)
    delays = [_seconds(str(value).removesuffix("s")) for key, value in fields if key == "retryDelay"]
    wait = max((seconds for seconds in (retry_after(headers), *delays) if seconds is not None), default=None)
    said = " ".join([*codes, own_words])
    kind = _kind_by_body(said, status, ruled_out)
    # Gemini words a limit per minute just as OpenAI words an empty account, but gives a wait.
    if status == 429 and wait is None and "RESOURCE_EXHAUSTED" not in said and re.search(_QUOTA_USED_UP, said):
        kind = Kind.NO_CREDIT
    setting, advice = ("", "") if kind else _blamed(fields, own_words, status, sent)
    words = [code for code in dict.fromkeys(codes) if not code.isdigit() and not any(code in p for p in prompts)]
    return FaultError(
        kind=kind or (Kind.SETTING if setting else _kind_by_status(status)),
        summary=", ".join([f"HTTP {status}", *words[:3], *_filter_categories(fields)]),
        message=message,
        status=status,
        retry_after=wait,
        setting=setting,
        advice=advice,
    )
