"""What differs between APIs: how a request is written and a reply is read."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from yarl import URL

from bedside.core.calls import Message, Request, TokenLogprob, ToolCall, Usage
from bedside.core.encoding import well_formed
from bedside.models.chat_format import Prompt
from bedside.models.completion import Completion, Finish, choice_schema
from bedside.models.model import Destination
from bedside.models.remote.credentials.login import Login
from bedside.models.remote.transport import Response
from bedside.models.settings import ModelSettings

ALTERNATIVES = 5

Body = dict[str, Any]

# By server: the values that switch off its penalties, and those that switch off its other samplers.
_NO_PENALTIES = {"presence_penalty": 0.0, "frequency_penalty": 0.0}
_LIKE_VLLM = ({"repetition_penalty": 1.0, **_NO_PENALTIES}, {"top_p": 1.0, "top_k": -1, "min_p": 0.0})
_LIKE_LLAMA_CPP = ({"repeat_penalty": 1.0, **_NO_PENALTIES}, {"top_p": 1.0, "top_k": 0, "min_p": 0.0})
_NEUTRAL = {"vllm": _LIKE_VLLM, "sglang": _LIKE_VLLM, "llamacpp": _LIKE_LLAMA_CPP, "ollama": _LIKE_LLAMA_CPP}


class Dialect(ABC):
    """One provider's API. A dialect only translates; sending and retrying are shared."""

    # A cloud's depends on the region.
    default_address = ""
    # Of these and of the next, the first that is set counts.
    address_variables: Sequence[str]
    key_variables: Sequence[str]
    # The other environment variables that it reads, which a Ray worker needs too.
    more_variables: Sequence[str] = ()
    # Each decoding setting that the API has, with the names by which an error may call it.
    wire_names: ClassVar[Mapping[str, Sequence[str]]]
    feature_names: ClassVar[Mapping[str, Sequence[str]]]
    # Settings with a second spelling to try when the first is rejected, and what to record then.
    # One with nothing to record is a field that Bedside adds of its own accord, and can do without.
    fallbacks: ClassVar[Mapping[str, str]] = {}
    # Model settings that change this API's replies, besides those that change any.
    identifying: ClassVar[Sequence[str]] = ()
    takes_prefill: ClassVar[bool] = True
    thinks_in_content: ClassVar[bool] = False
    # Its count of input tokens is that of the prompt, and so can show that the prompt was cut.
    counts_prompt: ClassVar[bool] = True
    # The server may be vLLM or llama-server, which can do more than the API says.
    may_be_self_hosted: ClassVar[bool] = False
    spoken_by_ollama: ClassVar[bool] = False
    # Where such a server lists its models.
    models_route: ClassVar[str] = ""
    # The vendor may keep requests unless they say `store: false`.
    takes_store: ClassVar[bool] = False
    # The same provider has OpenAI's Responses API beside this one.
    has_responses_api: ClassVar[bool] = False

    def __init__(self, model: str, settings: ModelSettings) -> None:
        self.model = model
        self.settings = settings
        # Which program the server is, where that is known.
        self.server = ""

    @abstractmethod
    def route(self, base: URL) -> str: ...

    @abstractmethod
    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        """The body and, where the conversation was turned into text here, that prompt."""

    @abstractmethod
    def read(self, body: Any) -> Completion:
        """The completion in a response's body.

        May raise BrokenOffError, or any of Python's errors for a wrong shape.
        """

    @abstractmethod
    def usage(self, body: Body) -> Usage | None:
        """What is billed, also for a reply that cannot be read."""

    def after_call(self, request: Request) -> None:  # noqa: B027
        """Take note that a request which was written is no longer in flight."""

    def address_from(self, variable: str) -> str:
        """The address that the value of one of the `address_variables` stands for."""
        return variable

    def base(self, url: URL) -> URL:
        """The address to add the route to, from whatever part of it the user gave."""
        return url

    def query(self) -> dict[str, str]:
        return {}

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def login(self) -> Login | None:
        """The cloud's own credentials, which are used where no key is given."""
        return None

    def in_common_terms(self, error: Response) -> Response:
        """An error response with the status and the body by which other APIs would say the same."""
        return error

    def relays(self) -> list[Destination]:
        """Hosts to which the server is known to pass requests on."""
        asked_for = str(self.settings.extra_body.get("model", self.model))
        hosted = self.spoken_by_ollama and asked_for.strip().casefold().endswith(("-cloud", ":cloud"))
        return [Destination(host="ollama.com", port=443, kind="cloud service")] if hosted else []

    def is_vendors(self, url: URL) -> bool:
        """Whether the address is the vendor's own."""
        return url.scheme == "https" and url.host == URL(self.default_address).host

    @property
    def is_self_hosted(self) -> bool:
        return self.server in _NEUTRAL

    @property
    def reports_cut_replies(self) -> bool:
        """False if the server calls a reply complete that reached its token limit."""
        return True

    @property
    def needs_token_limit(self) -> bool:
        """Whether the server ends a reply after a few tokens if the request sets no limit."""
        return False

    def neutral_settings(self, request: Request, fallbacks: Collection[str] = ()) -> Body:
        """Fields that keep a server from applying penalties and samplers that nobody asked for.

        It takes them from the model's files, and the same weights would answer otherwise than on another server.
        Without a temperature, sampling is left to the model, and so is any setting that the user has unset.
        """
        if self.server not in _NEUTRAL or "neutral" in fallbacks:
            return {}
        penalties, samplers = _NEUTRAL[self.server]
        neutral = penalties | samplers if request.decoding.get("temperature") else penalties
        decided = {*request.decoding, *self.settings.model_fields_set}
        if "repetition_penalty" in decided:
            decided.add("repeat_penalty")
        return {name: value for name, value in neutral.items() if name not in decided}

    def deviations(self, request: Request) -> list[str]:
        """How the body that is written for this request departs from it, apart from any fallback."""
        return []

    def bare_choices(self, request: Request, fallbacks: Collection[str] = ()) -> Body:
        """Fields that hold the reply to one of the choices itself, where the server has such."""
        return {}

    def repeats_prefill(self, body: Any) -> bool:
        """Whether the reply to a native prefill may begin with it, as llama-server's does."""
        return False

    def has_fallback(self, setting: str, message: str, request: Request) -> bool:
        return setting in self.fallbacks

    def sent_names(self, request: Request) -> dict[str, str]:
        """For each name by which an error may call a part of this request, Bedside's name for that part."""
        used = {"schema": schema_of(request), "tools": request.tools, "logprobs": request.logprobs}
        sent = {feature: names for feature, names in self.feature_names.items() if used[feature]}
        sent |= {setting: names for setting, names in self.wire_names.items() if setting in request.decoding}
        return {name: setting for setting, names in sent.items() for name in names}

    def plain_settings(self, request: Request, *special: str) -> Body:
        """The decoding settings that need only their name on the wire."""
        return {self.wire_names[key][0]: value for key, value in request.decoding.items() if key not in special}


def with_path(url: URL, *, without: Sequence[str], default: str = "") -> URL:
    """The address without these endings of its path, or with the `default` path if none is left."""
    path = url.path.rstrip("/")
    for ending in without:
        path = path.removesuffix(ending)
    return url.with_path(path or default, keep_query=True)


def schema_of(request: Request) -> Mapping[str, Any] | None:
    return choice_schema(request.choices) if request.choices else request.schema


def text_of(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError("not text")


def table_in(table: Any, key: str) -> Body:
    """The object under a key, or an empty one if either is anything else."""
    inner = table.get(key) if isinstance(table, dict) else None
    return inner if isinstance(inner, dict) else {}


def count_of(table: Any, *keys: str) -> int:
    """The sum of those counts. A count that is rubbish is not worth losing the answer for."""
    if not isinstance(table, dict):
        return 0
    total = 0
    for key in keys:
        if key in table and isinstance(value := table[key], (int, float)) and 0 <= value < 1e12:
            total += int(value)
    return total


def usage_of(input_tokens: int, output_tokens: int, cached_tokens: int = 0, cache_writes: int = 0) -> Usage | None:
    """Token counts as a Usage, or None if the server gave none. The input includes the cache's reads and writes."""
    cached_tokens = min(cached_tokens, input_tokens)
    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=cached_tokens,
        cache_write_tokens=min(cache_writes, input_tokens - cached_tokens),
    )
    return usage if input_tokens or output_tokens else None


def tool_call(index: int, call_id: Any, name: Any, arguments: Any, signature: str | None = None) -> ToolCall:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(
        id=well_formed(str(call_id or f"call{index:05}")),
        name=well_formed(text_of(name)),
        arguments=well_formed(written),
        signature=signature,
    )


def function_call(index: int, call: Any, signature: str | None) -> ToolCall:
    """A tool call from the form that OpenAI and Ollama share."""
    return tool_call(index, call.get("id"), call["function"]["name"], call["function"].get("arguments"), signature)


def replayed(calls: Sequence[ToolCall], kind: type) -> Any:
    """The list or table that a dialect kept as JSON in the first call's signature. It is empty if there is none."""
    try:
        kept = json.loads(calls[0].signature or "") if calls else None
    except ValueError:
        kept = None
    return kept if isinstance(kept, kind) else kind()


def is_unchanged(message: Message, text: str, call_ids: Sequence[str]) -> bool:
    """Whether a turn still has the text and the calls that came from the model. A task is free to edit it."""
    return message.content.strip() == text.strip() and [call.id for call in message.tool_calls] == list(call_ids)


def token_logprob(token: Any, logprob: Any, alternatives: Iterable[tuple[Any, Any]]) -> TokenLogprob:
    def finite(value: Any) -> float:
        return max(float(value), -9999.0) if not math.isnan(value) else -9999.0

    others = {well_formed(str(other)): finite(value) for other, value in alternatives if value is not None}
    return TokenLogprob(token=well_formed(str(token)), logprob=finite(logprob), alternatives=others)


def listed_logprobs(entries: Any) -> tuple[TokenLogprob, ...]:
    """Log probabilities from the form that has one object for each token."""
    return tuple(
        token_logprob(e["token"], e["logprob"], ((o["token"], o["logprob"]) for o in e.get("top_logprobs") or ()))
        for e in entries or ()
    )


_ORDINARY = re.compile(
    r"|none|null|stop(ped|_sequence|_word|_token|_string)?|word|eos(_token)?|eot|end(_turn|_of_turn|_of_text|oftext)?"
    r"|completed?|finished|normal|tool_(calls?|use)|function_call"
)
_CUT = re.compile(r"length|max_(\w+_)?tokens?|token_limit|context_window|^limit$")
_REFUSED = re.compile(
    r"filter|refus|guardrail|safety|sensitive|block|prohibit|recitation|moderat|policy|toxic|spii|armor"
)
_BROKEN_OFF = re.compile(
    r"error|abort|cancel|insufficient|time_?(out|limit)|fail|load|interrupt|incomplete|pause|^other$"
)
_CODE = re.compile(r"[A-Za-z_-]{1,40}(?=:|$)")


def _named(reason: Any) -> str:
    """The reason's code alone, which is safe to print. Any text beside it may quote the case."""
    code = _CODE.match(str(reason))
    return code[0] if code else "unreadable"


class BrokenOffError(Exception):
    """The server ended the reply, so its text is not the model's answer."""

    def __init__(self, reason: Any) -> None:
        super().__init__(f"the server broke the reply off (finish reason {_named(reason)})")


class Ending(NamedTuple):
    """What a finish reason means."""

    finish: Finish
    # The reason, if it has no known meaning.
    unknown: str = ""


def ending_of(reason: Any) -> Ending:
    """Read any provider's finish reason. Raises BrokenOffError if the server ended the reply."""
    words = str(reason).strip().casefold()
    if _ORDINARY.fullmatch(words):
        return Ending("stop")
    # The code decides before any explanation: "error: the filter is down" is no refusal.
    for part in (words.partition(":")[0], words):
        if _BROKEN_OFF.search(part) and not part.endswith("_toxic"):
            raise BrokenOffError(reason)
        if _REFUSED.search(part):
            return Ending("refused")
        if _CUT.search(part):
            return Ending("length")
    return Ending("stop", _named(reason))
