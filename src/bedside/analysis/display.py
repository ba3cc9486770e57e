"""How results appear at Python's prompt and in a notebook.

Python and IPython look for these methods on the result itself, so this is the one module that imports from above its
layer. It does so only when a method is called.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


class Displayed:
    """Gives a result a short repr, and a small table in a notebook. Neither holds any text of a case."""

    def __repr__(self) -> str:
        from bedside.output.notebook import short_text

        return short_text(self)

    def _repr_html_(self) -> str:
        from bedside.output.notebook import html_of

        return html_of(self)


class WithFrames(Displayed):
    """Gives a run, a study or a comparison its scores and its cases as data frames of pandas."""

    def scores(self) -> "DataFrame":
        """A row for each score, or for each difference, with its 95% interval."""
        from bedside.output.frames import scores_frame

        return scores_frame(self)

    def cases(self) -> "DataFrame":
        """A row for each case, read from the run folders. It holds case text."""
        from bedside.output.frames import cases_frame

        return cases_frame(self)
