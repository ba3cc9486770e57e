"""Bedside's version, and the refusal of what a later one stored."""

from bedside.core.errors import BedsideError

__version__ = "0.2.0"


def refuse_newer(place: object, kind: str, stored: int, known: int) -> None:
    if stored > known:
        raise BedsideError(
            f"{place} has {kind} format {stored}, and Bedside {__version__} reads up to {known}.\n"
            "Upgrade Bedside to open it."
        )
