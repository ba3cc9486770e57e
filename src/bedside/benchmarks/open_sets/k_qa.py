"""K-QA: patients' questions, each with the statements that physicians want in an answer."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bedside.benchmarks.open_sets.task import OpenSetTask
from bedside.core.errors import BedsideError
from bedside.core.facts import FactChecks
from bedside.files.tables import Row, column_key, read_rows

_MUST_HAVE, _NICE_TO_HAVE = "Must_have", "Nice_to_have"
_REMEDY = "Give --data K-QA's questions_w_answers.jsonl. No request was sent."


def _statements(row: Row, column: str) -> list[str]:
    statements = row.require(column, _REMEDY)
    if not (isinstance(statements, list) and all(isinstance(each, str) for each in statements)):
        raise BedsideError(f'{row.place}: "{column}" is not a list of texts.\n{_REMEDY}')
    return statements


class KQa(OpenSetTask):
    """The statements that an answer must have are its critical facts. The data has no ids, so rows are numbered."""

    @property
    def fact_checks(self) -> FactChecks:
        return super().fact_checks._replace(as_k_qa=True)

    def _rows(self, path: Path, columns: Sequence[str]) -> Iterator[Row]:
        for row in read_rows(path, columns):
            facts = [*(f"! {each}" for each in _statements(row, _MUST_HAVE)), *_statements(row, _NICE_TO_HAVE)]
            # The other fields would give the answer away to a prompt of the user's own.
            kept = {column_key(name): row.require(name, _REMEDY) for name in ("Question", "Free_form_answer")}
            yield Row(path, row.number, {**kept, "facts": facts})
