"""A prompt template over a row's columns. The case's own text is only ever a value in it."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta, nodes
from jinja2.defaults import DEFAULT_NAMESPACE
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bedside.core.errors import BedsideError
from bedside.files.tables import column_key

_WHOLE_ROW, LABELS = "row", "labels"
_FUNCTION_MARK = "_jinja_"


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


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`row.values` is the cell of that name, where there is one, before it is the method."""
        return self.getitem(obj, attribute) if isinstance(obj, dict) else super().getattr(obj, attribute)


def _printable(value: Any) -> Any:
    if inspect.isroutine(value):
        raise UndefinedError(f'there is no column or field "{value.__name__}"')
    return value


_ENVIRONMENT = _Environment(undefined=StrictUndefined, finalize=_printable)
# Jinja's own functions would hide columns such as "range". So only a call reaches them.
_ENVIRONMENT.globals = {_FUNCTION_MARK + name: function for name, function in DEFAULT_NAMESPACE.items()}


def _parsed(text: str) -> nodes.Template:
    tree = _ENVIRONMENT.parse(text)
    for name in tree.find_all(nodes.Name):
        if name.name == "self":
            name.name = "Self"  # Jinja keeps "self" for the template, and columns ignore letter case.
    for call in tree.find_all(nodes.Call):
        if isinstance(call.node, nodes.Name) and call.node.name in DEFAULT_NAMESPACE:
            call.node.name = _FUNCTION_MARK + call.node.name
    return tree


def _pieces(tree: nodes.Template) -> tuple[list[tuple[str, str]], str] | None:
    """Each cell's key with the text before it, and the text at the end. None if the template does any more."""
    if len(tree.body) != 1 or not isinstance(output := tree.body[0], nodes.Output):
        return None
    pieces: list[tuple[str, str]] = []
    text = ""
    for node in output.nodes:
        if isinstance(node, nodes.TemplateData):
            text += node.data
        elif isinstance(node, nodes.Name) and (
            node.name == LABELS or column_key(node.name) not in (_WHOLE_ROW, LABELS)
        ):
            pieces.append((text, column_key(node.name)))
            text = ""
        else:
            return None
    return pieces, text


def _columns_in_row(tree: nodes.Template) -> Iterator[str]:
    for node in tree.find_all((nodes.Getitem, nodes.Getattr)):
        match node:
            case (
                nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=str(column)))
                | nodes.Getattr(node=nodes.Name(name=name), attr=column)
            ) if name == _WHOLE_ROW:
                yield column


class Template:
    """A prompt with places for a row's columns."""

    def __init__(self, text: str, where: str, labels: Sequence[str], texts: Mapping[str, str] | None = None) -> None:
        """`texts` are the variables besides `labels` that are no columns."""
        self.text = text
        try:
            self.variables = sorted(meta.find_undeclared_variables(_parsed(text)))
            self._compiled = _ENVIRONMENT.from_string(_parsed(text))
        except TemplateSyntaxError as error:
            raise BedsideError(
                f"{where}, line {error.lineno} of the template: {error.message}.\n"
                'Write a column as {{ note }}, or as {{ row["Chief complaint (text)"] }}.'
            ) from None
        except (RecursionError, SyntaxError, MemoryError):  # From Jinja's parser, or from Python's.
            raise BedsideError(f"{where}: the template is nested too deeply. Simplify it.") from None
        self._labels, self._texts = _Labels(labels), texts or {}
        self._pieces = _pieces(_parsed(text))
        self.columns = [name for name in self.variables if name not in (_WHOLE_ROW, LABELS, *self._texts)]
        # A template may test whether the row has these, so they are not required.
        self.columns_in_row = list(_columns_in_row(_parsed(text)))
        self.uses_whole_row = _WHOLE_ROW in self.variables
        self.reads_the_case = bool(self.columns) or self.uses_whole_row

    def render(self, cells: Mapping[str, Any]) -> str:
        # Most templates only put cells in, and Jinja takes ten times as long over that.
        if self._pieces:
            known, (pieces, ending) = {LABELS: self._labels, **cells, **self._texts}, self._pieces
            try:
                return "".join([f"{text}{known[key]!s}" for text, key in pieces]) + ending
            except KeyError:
                pass
        values = {name: cells[key] for name in self.variables if (key := column_key(name)) in cells}
        if self.uses_whole_row:
            values[_WHOLE_ROW] = _Cells(cells)
        try:
            return self._compiled.render({LABELS: self._labels, **values, **self._texts})
        except (UndefinedError, SecurityError) as error:
            raise TemplateFailedError(str(error).replace(f"'{__name__}._Cells object'", "the row")) from None
        except Exception as error:  # A template can hold any expression.
            raise TemplateFailedError(
                f"{type(error).__name__}; cells are text, so use | int or | float on numbers"
            ) from None
