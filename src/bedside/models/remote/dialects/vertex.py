"""Gemini and Claude on Google's Vertex AI. Their bodies are their makers' own; address and login are Google Cloud's."""

import re
from collections.abc import Collection, Sequence
from urllib.parse import quote

from yarl import URL

from bedside.core.calls import Request
from bedside.models.chat_format import Prompt
from bedside.models.remote.credentials.google import GoogleLogin
from bedside.models.remote.credentials.login import Login
from bedside.models.remote.dialects.anthropic import Anthropic
from bedside.models.remote.dialects.cloud import from_environment, required
from bedside.models.remote.dialects.dialect import Body, Dialect
from bedside.models.remote.dialects.gemini import Gemini
from bedside.models.settings import ModelSettings

_REGION_VARIABLES = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
_PLACE = re.compile(r"/projects/(?P<project>[^/]+)/locations/(?P<region>[^/?]+)")
_CLAUDE_VERSION = "vertex-2023-10-16"


def _host_in(region: str) -> str:
    if region == "global":
        return "aiplatform.googleapis.com"
    return (
        f"aiplatform.{region}.rep.googleapis.com" if region in ("us", "eu") else f"{region}-aiplatform.googleapis.com"
    )


class _OnVertex(Dialect):
    address_variables: Sequence[str] = ("GOOGLE_VERTEX_BASE_URL",)
    key_variables: Sequence[str] = ()
    more_variables = (*_REGION_VARIABLES, *_PROJECT_VARIABLES, "GOOGLE_APPLICATION_CREDENTIALS")
    spoken_by_ollama = False
    takes_store = False

    def __init__(self, model: str, settings: ModelSettings) -> None:
        super().__init__(model, settings)
        found = _PLACE.search(settings.base_url or from_environment(self.address_variables) or "")
        named = found.groupdict() if found else {}
        region = settings.region or named.get("region") or from_environment(_REGION_VARIABLES)
        project = settings.project or named.get("project") or from_environment(_PROJECT_VARIABLES)
        name = f"vertex/{model}"
        region = required("region", region, model=name, example="europe-west4", variable=_REGION_VARIABLES[0])
        project = required("project", project, model=name, example="my-project", variable=_PROJECT_VARIABLES[0])
        self._place = f"/projects/{project}/locations/{region}"
        self.default_address = f"https://{_host_in(region)}/v1{self._place}"

    def base(self, url: URL) -> URL:
        prefix = url.path.partition("/projects/")[0].rstrip("/")
        version = "" if re.search(r"/v1(beta\d*)?$", prefix) else "/v1"
        return url.with_path(prefix + version + self._place, keep_query=True)

    def login(self) -> Login:
        return GoogleLogin()

    def headers(self, key: str) -> dict[str, str]:
        is_api_key = key.startswith(("AIza", "AQ."))
        return {"x-goog-api-key": key} if is_api_key else Dialect.headers(self, key)


class GeminiOnVertex(_OnVertex, Gemini):
    """generateContent, for one of Google's models or for a tuned one as `endpoints/ID`."""

    def route(self, base: URL) -> str:
        is_tuned = re.fullmatch(r"endpoints/\w+", self.model)
        model = self.model if is_tuned else f"publishers/google/models/{quote(self.model, safe='@')}"
        return f"/{model}:generateContent"


class ClaudeOnVertex(_OnVertex, Anthropic):
    """The Messages API, with the model in the address and the version in the body."""

    address_variables = ("ANTHROPIC_VERTEX_BASE_URL", *_OnVertex.address_variables)

    def route(self, base: URL) -> str:
        return f"/publishers/anthropic/models/{quote(self.model, safe='@')}:rawPredict"

    def write(self, request: Request, fallbacks: Collection[str]) -> tuple[Body, Prompt | None]:
        body, prompt = super().write(request, fallbacks)
        del body["model"]
        return body | {"anthropic_version": self.settings.api_version or _CLAUDE_VERSION}, prompt


def on_vertex(model: str, settings: ModelSettings) -> Dialect:
    """The dialect of a model, whose name may begin with its publisher."""
    name = re.sub(r"^(publishers/)?(google|anthropic)/(models/)?", "", model)
    return (ClaudeOnVertex if name.startswith("claude") else GeminiOnVertex)(name, settings)
