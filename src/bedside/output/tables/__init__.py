"""Every table of results, each built by one function, and the columns that several of them have.

A builder gives all the columns that any reader needs. The terminal and the report then leave out those that their
headings already give, or that they have no room for.
"""

from collections.abc import Iterable

from bedside.analysis.doubts import Doubt
from bedside.output.document import Column

TASK = Column("Task")
SYSTEM = Column("System")
AGAINST = Column("Against")
METRIC = Column("Metric", "metric")
CASES = Column("Cases", "count")
SCORE = Column("Score", "score")
DIFFERENCE = Column("Difference", "difference")
P_VALUE = Column("p", "p")
DOUBTS = Column("Doubts", optional=True)


def doubt_labels(doubts: Iterable[Doubt]) -> str:
    """The cell of the column DOUBTS."""
    return ", ".join(dict.fromkeys(doubt.label for doubt in doubts if doubt.label))
