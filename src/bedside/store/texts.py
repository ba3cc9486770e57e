"""A journal's texts and conversations, put together again from the earlier ones that they build on."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

_Whole = TypeVar("_Whole")
_Messages = list[dict[str, Any]]

LOST_TEXT = "[this text is missing from the journal]"
LOST_MESSAGE = {"role": "user", "content": LOST_TEXT}

_REMEMBERED = 64


class Recent(Generic[_Whole]):
    """The texts or the conversations that were read last. Instructions recur, and a turn builds on the one before."""

    def __init__(self) -> None:
        self._recent: dict[str, _Whole] = {}

    def clear(self) -> None:
        self._recent.clear()

    def get(
        self, wanted: str, fetch: Callable[[str], Any], build: Callable[[Any, _Whole | None], _Whole]
    ) -> _Whole | None:
        """The one with this id, or None if it is lost.

        `fetch` gives the record with an id, or None. `build` is given a record, and its base unless that is lost.
        """
        chain: dict[str, Any] = {}
        name = wanted
        # In a damaged journal, a chain may lead back to itself.
        while name and name not in self._recent and name not in chain and (record := fetch(name)):
            chain[name], name = record, record.get("base", "")
        whole = self._recent.pop(name, None)
        self._remember(name, whole)
        for record in reversed(chain.values()):
            whole = build(record, whole)
        self._remember(wanted, whole)
        return whole

    def _remember(self, name: str, whole: _Whole | None) -> None:
        if whole is not None:
            self._recent[name] = whole
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]


def _lost(length: int) -> str:
    """What stands for a lost span. It is as long, so that the texts which build on this one find their own spans."""
    return LOST_TEXT.ljust(length)[:length]


def text_in(record: Mapping[str, Any], base: str | None) -> str:
    """The text of a `text` record, or of a call's reply."""
    if record["type"] == "call":
        return str(record["reply"]["text"])
    if "base" not in record:
        return str(record["text"])
    if "pieces" not in record:
        head, tail = record["head"], record["tail"]
        opening, ending = (_lost(head), _lost(tail)) if base is None else (base[:head], base[len(base) - tail :])
        return f"{opening}{record['text']}{ending}"
    pieces = []
    for piece in record["pieces"]:
        if isinstance(piece, str):
            pieces.append(piece)
        else:
            start, end = piece
            pieces.append(_lost(end - start) if base is None else base[start:end])
    return "".join(pieces)


def with_content(message: Mapping[str, Any], text: Callable[[str], str]) -> dict[str, Any]:
    """A stored message with its `content`, where it had the id of that `text`."""
    return dict(("content", text(value)) if key == "text" else (key, value) for key, value in message.items())


def messages_in(record: Mapping[str, Any], base: _Messages | None, text: Callable[[str], str]) -> _Messages:
    """The messages of a `conversation` record."""
    messages: _Messages = []
    for piece in record["pieces"]:
        if isinstance(piece, dict):
            messages.append(with_content(piece, text))
        else:
            start, end = piece
            messages += [LOST_MESSAGE] * (end - start) if base is None else base[start:end]
    return messages
