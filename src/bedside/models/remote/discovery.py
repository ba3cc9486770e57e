"""What a server says of itself before it gets a case: which program it is, what it can take, and where it relays to."""

import asyncio
from dataclasses import dataclass
from typing import Any

from yarl import URL

from bedside.core.encoding import to_json
from bedside.models.model import Destination
from bedside.models.remote.dialects.dialect import Dialect, count_of, table_in
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.faults import FaultError, Kind, classify
from bedside.models.remote.transport import Response, Transport

# Ollama's name for the owner of a model without a namespace.
_OLLAMAS_OWNER = "library"
_SECONDS_TO_ANSWER = 20
_MEET_EVERY_REQUEST = (Kind.UNREACHABLE, Kind.CERTIFICATE, Kind.PROXY_LOGIN)


@dataclass(frozen=True, kw_only=True)
class ServerFacts:
    """What is known of a server. The defaults stand for one that says nothing."""

    # The owner that it gives for the model, by which vLLM, SGLang and llama-server name themselves.
    software: str = ""
    context_length: int | None = None
    # llama-server drops the tools in silence if the model's chat template has no place for them.
    takes_tools: bool = True
    # None if it has not listed its models.
    may_be_ollama: bool | None = None


def relay_in(body: Any) -> Destination | None:
    """The host to which Ollama passes a model's requests on, from a reply or from its description of the model."""
    if not (isinstance(body, dict) and (address := body.get("remote_host"))):
        return None
    try:
        url = URL(str(address))
        return Destination(host=url.raw_host or "unnamed", port=url.port or 443, kind="cloud service")
    except ValueError:
        return Destination(host="unnamed", port=443, kind="cloud service")


def _tables_in(listed: Any) -> list[dict[str, Any]]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def _is_busy(response: Response | None) -> bool:
    return response is None or response.is_busy


class Discovery:
    """Asks one server about itself. Nothing that it sends holds any case text.

    A gateway may fail on these routes for good, and serve its model all the same. So a question that gets no answer
    holds no call back, and is put again before each until the server `has_served` one.
    """

    def __init__(self, dialect: Dialect, endpoint: Endpoint, transport: Transport) -> None:
        self._model = str(dialect.settings.extra_body.get("model", dialect.model))
        self._endpoint, self._transport = endpoint, transport
        self._models_route = dialect.models_route
        self._given_context = dialect.settings.context_length
        self.relay: Destination | None = None
        self.has_served = False
        may_be_own = (dialect.may_be_self_hosted or dialect.spoken_by_ollama) and not dialect.is_vendors(endpoint.url)
        self._has_facts = not (may_be_own and self._models_route)
        may_be_ollama = dialect.server == "ollama" if self._has_facts else None
        self.facts = ServerFacts(software=dialect.server, may_be_ollama=may_be_ollama)
        self._knows_relay = False
        self._asking = asyncio.Lock()

    @property
    def context_length(self) -> int | None:
        return self.facts.context_length or self._given_context

    async def learn_facts(self, *, insist: bool) -> None:
        """Find out the `facts`, unless that is settled. If you `insist`, a busy server raises FaultError."""
        if self._has_facts:
            return
        async with self._asking:
            if not self._has_facts:
                self._has_facts = await self._ask_for_facts(insist=insist) or self.has_served

    async def _ask_for_facts(self, *, insist: bool) -> bool:
        response = await self._ask(self._endpoint.at(self._models_route))
        if response and response.status in (429, 503) and (insist or "loading" in str(response.body).casefold()):
            raise classify(response.status, response.headers, "", {}, ())
        if response and response.status == 200:
            self.facts = await self._facts_from(response.body)
        return not _is_busy(response)

    async def _facts_from(self, listing: Any) -> ServerFacts:
        models = _tables_in(listing.get("data") if isinstance(listing, dict) else None)
        if not models:
            return ServerFacts(may_be_ollama=True if isinstance(listing, dict) and "data" in listing else None)
        own = next((model for model in models if model.get("id") == self._model), models[0])
        owner = str(own.get("owned_by") or "")
        if owner == "llamacpp":
            return await self._facts_of_llama_server()
        return ServerFacts(
            software=owner if owner in ("vllm", "sglang", _OLLAMAS_OWNER) else "",
            context_length=count_of(own, "max_model_len") or None,
            # Ollama lists every model with its tag.
            may_be_ollama=any(":" in str(model.get("id")) for model in models),
        )

    async def _facts_of_llama_server(self) -> ServerFacts:
        response = await self._ask(self._endpoint.at_root("/props").update_query(model=self._model))
        props = response.body if response else None
        template = table_in(props, "chat_template_caps")
        return ServerFacts(
            software="llamacpp",
            context_length=count_of(table_in(props, "default_generation_settings"), "n_ctx") or None,
            takes_tools=template.get("supports_tools") is not False,
            may_be_ollama=False,
        )

    async def learn_relay(self) -> bool:
        """Find out where a model of Ollama's runs, unless that is settled. False if the server does not say."""
        if not self._knows_relay and self.facts.may_be_ollama is not False:
            async with self._asking:
                if not self._knows_relay:
                    description = await self._description()
                    self.relay = relay_in(description) or self.relay
                    self._knows_relay = description is not None or self.has_served
                    return self._knows_relay
        return True

    async def _description(self) -> Any:
        """What Ollama says of the model, or None. Raises FaultError if it is busy, and its replies will not tell."""
        if not self.facts.may_be_ollama:  # A stranger is only asked by GET, which it cannot take for a call.
            return await self._listed_by_ollama()
        response = await self._ask(self._endpoint.at_root("/api/show"), to_json({"model": self._model}))
        if response and response.status == 200 and isinstance(response.body, dict):
            return response.body
        description = await self._listed_by_ollama()
        if description is None and self.facts.software == _OLLAMAS_OWNER and _is_busy(response):
            raise FaultError(kind=Kind.TRANSIENT, summary="Ollama does not say where the model runs")
        return description

    async def _listed_by_ollama(self) -> Any:
        """The model's entry in Ollama's own list, which names its host too, or None."""
        response = await self._ask(self._endpoint.at_root("/api/tags"))
        listed = response.body.get("models") if response and isinstance(response.body, dict) else None
        names = (self._model.casefold(), f"{self._model.casefold()}:latest")
        return next((model for model in _tables_in(listed) if str(model.get("name")).casefold() in names), None)

    async def _ask(self, url: URL, body: bytes | None = None) -> Response | None:
        try:
            return await self._transport.send(
                url, body, seconds=min(self._endpoint.settings.timeout, _SECONDS_TO_ANSWER)
            )
        except FaultError as fault:
            if fault.kind in _MEET_EVERY_REQUEST:
                raise
            return None
