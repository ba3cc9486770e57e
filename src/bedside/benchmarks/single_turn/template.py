"""A prompt template over a row's columns. The case's own text is only ever a value in it."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bedside.core.errors import BedsideError
from bedside.files.tables import column_key

_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_WHOLE_ROW, LABELS = "row", "labels"


class _Cells(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        if not isinstance(name, str) or column_key(name) not in self:
            raise KeyError(name)
        return self[column_key(name)]


class _Labels(list[str]):
    def __str__(self) -> str:
        return ", ".join(self)


class TemplateFailedError(Exception):
    """Says why, without quoting the row."""


class Template:
    def __init__(self, text: str, where: str, labels: Sequence[str]) -> None:
        self.text = text
        try:
            self.variables = sorted(meta.find_undeclared_variables(_ENVIRONMENT.parse(text)))
            self._compiled = _ENVIRONMENT.from_string(text)
        except TemplateSyntaxError as error:
            raise BedsideError(
                f"{where}, line {error.lineno} of the template: {error.message}.\n"
                'Write a column as {{ note }}, or as {{ row["Chief complaint (text)"] }}.'
            ) from None
        self._labels = _Labels(labels)
        self.columns = [name for name in self.variables if name not in (_WHOLE_ROW, LABELS)]
        self.reads_the_case = bool(self.columns) or _WHOLE_ROW in self.variables

    def render(self, cells: Mapping[str, Any]) -> str:
        values = {name: cells[key] for name in self.variables if (key := column_key(name)) in cells}
        if _WHOLE_ROW in self.variables:
            values[_WHOLE_ROW] = _Cells(cells)
        try:
            return self._compiled.render({LABELS: self._labels, **values})
        except (UndefinedError, SecurityError) as error:
            raise TemplateFailedError(str(error).replace(f"'{__name__}._Cells object'", "the row")) from None
        except Exception as error:  # A template can hold any expression.
            raise TemplateFailedError(
                f"{type(error).__name__}; cells are text, so use | int or | float on numbers"
            ) from None
