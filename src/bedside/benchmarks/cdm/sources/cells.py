"""Numbers in the data's cells, with an error that names the place."""

import math
from typing import Any

from bedside.core.errors import BedsideError
from bedside.files.tables import as_id, as_text


def item_id(value: Any, place: str) -> int:
    if not (text := as_id(value)).isdecimal():
        raise BedsideError(f"{place}: the item id is not a whole number.\nCorrect it, or download the file again.")
    return int(text)


def bound(value: Any, place: str) -> float | None:
    try:
        number = float(text.replace(",", ".", 1 - ("." in text))) if (text := as_text(value).strip()) else math.nan
    except ValueError:
        raise BedsideError(f"{place}: a bound of the reference range is not a number.\nCorrect or blank it.") from None
    return None if math.isnan(number) else number


def icd9_code(value: Any) -> str:
    """They compare as integers, so "47.01", "4701" and 4701.0 are one code."""
    return as_id(value).replace(".", "").lstrip("0")
