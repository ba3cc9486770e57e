"""What a package implements to add a kind of model."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from bedside.core.calls import Message, Reply


class Provider:
    """A kind of model that a package adds.

    Subclass this, give it `complete`, and name it under the entry point group `bedside.providers`.

    One is made for each model, in the event loop, once the privacy guard has cleared `base_url`. Another is
    made whenever an `api_key_command` gives a new key.
    """

    # Raise it when the same request would get another reply, so that no run mixes the two.
    version: ClassVar[int] = 1
    # Where requests go unless the user gives --base-url.
    default_base_url: ClassVar[str | None] = None
    # True promises that no text leaves this process. Such a provider has no `base_url`.
    in_process: ClassVar[bool] = False
    # The environment variable that holds the key, if one is needed.
    key_variable: ClassVar[str | None] = None
    # Which of "choices", "schema", "tools" and "prefill" `complete` honours.
    supports: ClassVar[Collection[str]] = ()

    def __init__(self, model: str, *, base_url: str, api_key: str, extra_body: Mapping[str, Any]) -> None:
        self.model, self.base_url, self.api_key, self.extra_body = model, base_url, api_key, extra_body

    async def complete(self, messages: Sequence[Message], **settings: Any) -> str | Reply:
        """The reply to a conversation. `settings` has those of `Role.ask` that are set, such as `max_tokens`.

        Raise ConnectionError or TimeoutError to be asked again, and BedsideError to stop the run. Any other exception
        fails the call, and leaves its case unscored.
        """
        raise NotImplementedError

    async def close(self) -> None:
        """Release connections."""
