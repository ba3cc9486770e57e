"""The groups of a part's cases, under the names that the analysis gives them."""

from contextlib import suppress

import numpy as np

from bedside.analysis.groups import AGE, AGE_BAND, Grouping, natural_order
from bedside.core.errors import BedsideError
from bedside.files.tables import column_key
from bedside.store.rows import TallyRow
from bedside.viewer.case_table import CaseTable, Mask

MOST_GROUPS = 200


def _sources(table: CaseTable) -> dict[str, str]:
    """For each field that the cases can be grouped by, the stored field that it comes from."""
    sources = {field: field for field in table.groups}
    by_key = {column_key(field): field for field in table.groups}
    if AGE in by_key and AGE_BAND not in by_key:
        sources[AGE_BAND] = by_key[AGE]
    return sources


def _names(table: CaseTable, field: str, source: str) -> list[str]:
    """The group of each of the source's values, in the order of their codes."""
    grouping = Grouping(field)
    rows = (TallyRow(case="", groups={source: value}) for value in table.groups[source].values)  # type: ignore[typeddict-item]
    return [grouping.value("", row) for row in rows]


def groups_to_offer(table: CaseTable) -> dict[str, list[str]]:
    """The groups of each field, unless they are too many for a list."""
    offered = {}
    for field, source in _sources(table).items():
        values = table.groups[source]
        if field != source or len(values.counts()) <= MOST_GROUPS:
            with suppress(BedsideError):  # An age that could be read in two ways has no band.
                names = _names(table, field, source)
                present = {names[code] for code in np.unique(values.codes[table.present])}
                offered[field] = sorted(present, key=natural_order)
    return offered


def in_group(table: CaseTable, group: str) -> Mask:
    """The units of a group, which is given as FIELD=VALUE. The blank group has the cases without the field too."""
    sources = _sources(table)
    field = max((field for field in sources if group.startswith(f"{field}=")), key=len, default=None)
    if field is None:
        return np.zeros(table.size, bool)
    wanted = " ".join(group[len(field) + 1 :].casefold().split())
    is_wanted = np.array([name.casefold() == wanted for name in _names(table, field, sources[field])])
    return np.asarray(is_wanted[table.groups[sources[field]].codes])
