"""Noticing that a server has cut a prompt without saying so, as Ollama does by default."""

from bedside.core.calls import Request

MAYBE_CUT = (
    "the server counted implausibly few prompt tokens, so it may have cut the prompt; "
    "for Ollama, raise OLLAMA_CONTEXT_LENGTH or set context_length="
)

_MOST_CHARACTERS_PER_TOKEN = 8
_SHORTEST_JUDGED = 1000


class TruncationWatch:
    def __init__(self) -> None:
        self._shortest_by_count: dict[int, int] = {}

    def suspects(self, request: Request, counted: int) -> bool:
        # Runs of white space make few tokens.
        length = sum(len(message.content) - 2 * message.content.count("  ") for message in request.messages)
        if not counted or length < _SHORTEST_JUDGED:
            return False
        shortest = self._shortest_by_count[counted] = min(self._shortest_by_count.get(counted, length), length)
        return counted < length / _MOST_CHARACTERS_PER_TOKEN or length > 2 * shortest
