"""What a server says of itself before it gets a case: which program it is, what it can take, and where it relays to."""

from dataclasses import dataclass
from typing import Any

from yarl import URL

from bedside.core.encoding import to_json
from bedside.models.model import Destination
from bedside.models.remote.dialects.dialect import SELF_HOSTED, Dialect, count_of, table_in
from bedside.models.remote.endpoint import Endpoint
from bedside.models.remote.faults import FaultError, Kind, classify
from bedside.models.remote.transport import Response, Transport

# A gateway may fail on these routes for good, and serve its model all the same.
_MOST_ATTEMPTS = 3
_MEET_EVERY_REQUEST = (Kind.UNREACHABLE, Kind.CERTIFICATE, Kind.PROXY_LOGIN)


@dataclass(frozen=True, kw_only=True)
class ServerFacts:
    """What is known of a server. The defaults stand for one that says nothing."""

    # The owner that it gives for the model, by which vLLM, SGLang and llama-server name themselves.
    software: str = ""
    context_length: int | None = None
    # llama-server drops the tools in silence if the model's chat template has no place for them.
    takes_tools: bool = True
    may_be_ollama: bool = False


def relay_in(body: Any) -> Destination | None:
    """The host to which Ollama passes a model's requests on, from a reply or from its description of the model."""
    if not (isinstance(body, dict) and (address := body.get("remote_host"))):
        return None
    try:
        url = URL(str(address))
        return Destination(host=url.raw_host or "unnamed", port=url.port or 443, kind="cloud service")
    except ValueError:
        return Destination(host="unnamed", port=443, kind="cloud service")


class Discovery:
    """Asks one server about itself. Nothing that it sends holds any case text."""

    def __init__(self, dialect: Dialect, endpoint: Endpoint, transport: Transport) -> None:
        self._model = str(dialect.settings.extra_body.get("model", dialect.model))
        self._endpoint, self._transport = endpoint, transport
        self._models_route = dialect.models_route
        self.facts = ServerFacts(software=dialect.server or "", may_be_ollama=dialect.server == "ollama")
        may_be_known = (dialect.may_be_self_hosted or dialect.spoken_by_ollama) and not dialect.is_vendors(endpoint.url)
        self._attempts_left = _MOST_ATTEMPTS if may_be_known and self._models_route else 0

    async def learn_facts(self, *, insist: bool) -> None:
        """Find out the `facts`, unless that is settled. If you `insist`, a busy server raises FaultError."""
        if not self._attempts_left:
            return
        response = await self._get(self._endpoint.at(self._models_route))
        is_loading = response and response.status == 503 and "loading" in str(response.body).casefold()
        if response and response.status in (429, 503) and (insist or is_loading):
            raise classify(response.status, response.headers, "", {}, ())
        if response is None or response.status == 429 or response.status >= 500:
            self._attempts_left = max(self._attempts_left - 1, 0)
            return
        if response.status == 200:
            self.facts = await self._facts_from(response.body)
        self._attempts_left = 0

    async def _facts_from(self, listing: Any) -> ServerFacts:
        listed = listing.get("data") if isinstance(listing, dict) else None
        models = [model for model in listed if isinstance(model, dict)] if isinstance(listed, list) else []
        if not models:
            return ServerFacts(may_be_ollama=isinstance(listing, dict))
        own = next((model for model in models if model.get("id") == self._model), models[0])
        software = str(own.get("owned_by") or "")
        if software == "llamacpp":
            return await self._facts_of_llama_server()
        if software in SELF_HOSTED:
            return ServerFacts(software=software, context_length=count_of(own, "max_model_len") or None)
        # Ollama lists every model with its tag.
        return ServerFacts(software=software, may_be_ollama=any(":" in str(model.get("id")) for model in models))

    async def _facts_of_llama_server(self) -> ServerFacts:
        response = await self._get(self._at_root("/props").update_query(model=self._model))
        props = response.body if response else None
        template = table_in(props, "chat_template_caps")
        return ServerFacts(
            software="llamacpp",
            context_length=count_of(table_in(props, "default_generation_settings"), "n_ctx") or None,
            takes_tools=template.get("supports_tools") is not False,
        )

    async def described_by_ollama(self) -> dict[str, Any] | None:
        """Ollama's description of the model, or None if the server gives none."""
        response = await self._transport.send(self._at_root("/api/show"), to_json({"model": self._model}))
        if response.status == 429 or response.status in (502, 503, 504):
            raise classify(response.status, response.headers, "", {}, ())
        return response.body if response.status == 200 and isinstance(response.body, dict) else None

    def _at_root(self, route: str) -> URL:
        url = self._endpoint.url
        return url.with_path(url.path.rstrip("/").removesuffix("/v1") + route, keep_query=True)

    async def _get(self, url: URL) -> Response | None:
        try:
            return await self._transport.send(url, None)
        except FaultError as fault:
            if fault.kind in _MEET_EVERY_REQUEST:
                raise
            return None
