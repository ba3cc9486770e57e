"""The laboratory dictionary: each name under which a test can be ordered, and the items that it stands for."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from bedside.benchmarks.cdm.resources import facts, simplified

_SHORT_NAME = re.compile(r"(.+?) ?\((.+)\)")
_OWN_ITEMS = 1 << 32  # Above every id of MIMIC-IV.


@dataclass(frozen=True, kw_only=True)
class Entry:
    itemid: int | None
    label: str
    fluid: str | None
    ids: list[int]


def _other_names(entry: Entry) -> Iterator[Entry]:
    parts = _SHORT_NAME.fullmatch(entry.label)
    labels = list(reversed(parts.groups())) if parts else []
    if entry.label.endswith(", Total"):
        labels.append(f"Total {entry.label.removesuffix(', Total')}")
    for label in labels:
        yield Entry(itemid=None, label=label, fluid=entry.fluid, ids=entry.ids)


@cache
def _item_aliases() -> dict[str, list[int]]:
    return {simplified(alias): ids for alias, ids in facts("labs")["aliases"].items()}


class LabDictionary:
    """The laboratory tests by name and by item. Of several entries with one label or one item id, the first counts."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries: list[Entry] = []
        # The names of a user's tests that it did not have.
        self.added: list[str] = []
        self._items: dict[int, Entry] = {}
        self._named: dict[str, list[Entry]] = {}
        for entry in entries:
            self._add(entry)

    def _add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._named.setdefault(simplified(entry.label), []).append(entry)
        if entry.itemid is not None:
            self._items.setdefault(entry.itemid, entry)

    @classmethod
    def built_in(cls) -> "LabDictionary":
        """The common tests, linked as MIMIC-CDM links them: by a shared label, or as equivalents."""
        labs = facts("labs")
        items = {int(item): (label, next(iter(fluid), None)) for item, (label, *fluid) in labs["items"].items()}
        linked = {item: {other for other in items if items[other][0] == label} for item, (label, _) in items.items()}
        for one, other in labs["equivalents"]:
            joined = linked[one] | linked[other]
            linked |= dict.fromkeys(joined, joined)
        entries = [
            Entry(itemid=i, label=label, fluid=fluid, ids=sorted(linked[i])) for i, (label, fluid) in items.items()
        ]
        panels = labs["panels"] | {name: labs["panels"][panel] for name, panel in labs["panel_synonyms"].items()}
        entries += [Entry(itemid=None, label=name, fluid=None, ids=ids) for name, ids in panels.items()]
        return cls([*entries, *(other for entry in entries for other in _other_names(entry))])

    def item(self, itemid: int) -> Entry | None:
        return self._items.get(itemid)

    def label(self, itemid: int) -> str:
        return entry.label if (entry := self.item(itemid)) else f"Item {itemid}"

    def fluid(self, itemid: int) -> str | None:
        return entry.fluid if (entry := self.item(itemid)) else None

    def item_for(self, name: str, fluid: str | None) -> int:
        """The item for a result in a user's file. A test that is not known gets an entry of its own."""
        fluid = fluid and fluid.strip().title()
        aliases, key = _item_aliases(), simplified(name)
        # "Serum lipase" is the lipase of the blood, and "Triglyceride" the triglycerides.
        bare = " ".join(word for word in key.split() if word.title() not in facts("labs")["fluids"].get(fluid, ()))
        key = next((each for each in (key, bare, f"{bare}s") if each in self._named or each in aliases), key)
        entries = self._named.get(key, [])
        own = [entry.itemid for entry in entries if entry.itemid is not None]
        # A panel is no single item, but a short name or a synonym is.
        short = [entry.ids for entry in entries if len({self.label(item) for item in entry.ids}) <= 2]
        for item in (*own, *aliases.get(key, ()), *(item for ids in short for item in ids)):
            if self.item(item) and self.fluid(item) == fluid:
                return item
        item = _OWN_ITEMS + zlib.crc32(f"{key} {fluid}".encode("utf-8", "replace"))
        entry = Entry(itemid=item, label=name.strip(), fluid=fluid, ids=[item])
        self.added.append(entry.label)
        for other in entries[:1]:  # An order by this name must find it too.
            self.entries[self.entries.index(other)] = wider = Entry(**{**vars(other), "ids": [*other.ids, item]})
            entries[0] = wider
        for each in (entry, *_other_names(entry)):
            self._add(each)
        return item
