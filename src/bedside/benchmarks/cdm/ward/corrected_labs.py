"""From a laboratory test that the resolver has read to the items of the dictionary."""

from collections import defaultdict
from functools import cached_property, lru_cache

from bedside.benchmarks.cdm.resolver.matching import is_answered_by, ordered
from bedside.benchmarks.cdm.resolver.names import Name, names_on_file
from bedside.benchmarks.cdm.resolver.vocabulary import vocabulary
from bedside.benchmarks.cdm.ward.dictionary import Entry, LabDictionary
from bedside.benchmarks.cdm.ward.orders import Test

# A known test by the vocabulary's name for it, and any other by its words.
_Key = str | frozenset[str]


def _names_of(entry: Entry) -> list[Name]:
    known, names = vocabulary(), names_on_file(entry.label, entry.fluid or "")
    if entry.itemid is None:
        # Its other names for a single test are linked to that test's neighbours, as direct bilirubin is to total.
        return [name for name in names if name.test in known.panels or not name.is_known]
    # A user's result may be a whole panel, but "Urine Specimen Type" is no urinalysis.
    is_panel = len(names) == 1 and any(term.kind == "test" for term in known.terms(entry.label))
    return [name for name in names if is_panel or name.test not in known.panels]


class CorrectedLabReader:
    """Finds the items that an order names, by what their labels mean and not by how they are spelt (defect 7)."""

    def __init__(self, dictionary: LabDictionary) -> None:
        self.dictionary = dictionary
        self.items = lru_cache(maxsize=10_000)(self._items)

    @cached_property
    def _entries(self) -> dict[_Key, list[tuple[Name, Entry]]]:
        entries = defaultdict[_Key, list[tuple[Name, Entry]]](list)
        for entry in self.dictionary.entries:
            for name in _names_of(entry):
                entries[name.test or name.words].append((name, entry))
        return dict(entries)

    def _items(self, order: Name) -> tuple[int, ...]:
        """The dictionary's own list for a panel comes first, so that results appear in MIMIC-CDM's order."""
        known = vocabulary()
        keys: list[_Key] = [*known.finds[order.test] | known.panels] if order.test else [order.words]
        listed, single = [], []
        for name, entry in (each for key in keys for each in self._entries.get(key, ())):
            if entry.itemid is None and name.test == order.test and is_answered_by(order, name):
                listed += entry.ids
            elif entry.itemid is not None and is_answered_by(order, name):
                single.append(entry.itemid)
        return tuple(dict.fromkeys([*listed, *sorted(single)]))

    def names(self, text: str) -> list[Name]:
        """The tests of an order. It may be one label with a comma in it, such as "Heparin, LMW"."""
        names = ordered(text)
        if all(name.is_known for name in names):
            return names
        whole = names_on_file(text)
        return whole if len(whole) == 1 and self.items(whole[0]) else names

    def read(self, text: str) -> tuple[list[Test], int]:
        """As `LabReader.read`. No wording counts as a repair."""
        names = (name for name in self.names(text) if self.items(name) or not name.is_aside)
        return [Test(name.title, self.items(name) or None) for name in names], 0
