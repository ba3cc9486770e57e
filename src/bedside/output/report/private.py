"""A private report, which hides nothing: how it is marked as restricted, and kept apart from what is shared."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bedside.analysis.sharing.cohort import FEWEST_SHARED
from bedside.core.errors import BedsideError
from bedside.files.output import file_mode, keep_out_of_git, make_folder
from bedside.output.document import Block, Column, Figure, Section, Table

MARK = "RESTRICTED"
WARNING = (
    f"{MARK}: this report hides nothing, so its figures can reveal under {FEWEST_SHARED} patients. "
    "Keep it as you keep the data. For one that you can share, leave out --private."
)

_MARK_FILE = f"{MARK}.txt"
_ACCESS = Column("Access")


def _marked(block: Block) -> Block:
    if isinstance(block, Table):
        # A CSV file has no caption, and a row may be copied alone.
        return replace(block, rows=[{**row, _ACCESS: "restricted"} for row in block.rows])
    if isinstance(block, Figure):
        return replace(block, drawing=replace(block.drawing, stamp=MARK))
    return block


def marked(contents: Sequence[Section]) -> list[Section]:
    """The sections with the mark on each table and figure, since those are files of their own too."""
    return [replace(section, blocks=[_marked(block) for block in section.blocks]) for section in contents]


def check_folder(out: Path, *, private: bool) -> None:
    """Raises BedsideError if a private report would lie among other files, or a shared one among a private one's."""
    holds_private = (out / _MARK_FILE).exists()
    if holds_private and not private:
        raise BedsideError(f"{out} holds a private report, which must not be shared. Give --out another folder.")
    if private and not holds_private and out.is_dir() and any(out.iterdir()):
        raise BedsideError(f"{out} holds other files, and a private report must lie apart. Give --out a new folder.")


def make_private_folder(out: Path) -> None:
    make_folder(out, private=True)
    (out / _MARK_FILE).touch(file_mode(private=True))
    (out / _MARK_FILE).write_text(f"{WARNING}\n", encoding="utf-8")
    keep_out_of_git(out)
