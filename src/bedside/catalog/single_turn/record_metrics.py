"""The titles and meanings of a record's metrics, whose names are made from those of its fields."""

from dataclasses import replace
from pathlib import Path

from bedside.catalog.glossary import describe
from bedside.core.metrics import Description, Metric
from bedside.scoring.answers.record.field import Field
from bedside.scoring.answers.record.record import Record

_GLOSSARY = Path(__file__).with_suffix(".toml")
# A first look shows these of each field. A list that lacks one item is wrong, so its F1 says how near it came.
_LEADING = ("accuracy", "f1_micro", "rouge_l")


def _of_field(field: Field, name: str, metric: Metric) -> Description:
    ending = name.removeprefix(f"{field.name}_")
    entry = describe(ending, _GLOSSARY, percent=metric.scale == 100)
    unit = entry.unit
    if ending == "mae":
        unit = "days" if field.spec.answer == "date" else field.spec.unit or ""
    is_acronym = not entry.title[1:2].islower()
    title = entry.title if is_acronym else entry.title.lower()
    return replace(entry, title=f"{field.name.replace('_', ' ')}: {title}", unit=unit, is_detail=ending not in _LEADING)


def described_metrics(record: Record) -> dict[str, Metric]:
    fields = {name: field for field in record.scored.values() for name in field.metrics}

    def description(name: str, metric: Metric) -> Description:
        if name in fields:
            return _of_field(fields[name], name, metric)
        return describe("record_accuracy" if name == "accuracy" else name, _GLOSSARY)

    return {name: replace(metric, description=description(name, metric)) for name, metric in record.metrics.items()}
