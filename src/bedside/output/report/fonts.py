"""The fonts of this machine that have a figure's characters. matplotlib's own lacks Chinese and Japanese."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from matplotlib import font_manager, ft2font

OWN_FAMILY = "DejaVu Sans"
# Words in the file names of the usual sans-serif fonts for Chinese and Japanese on Linux, Windows and macOS.
_PREFERRED = ("notosanscjk-regular", "sourcehansans", "msyh.", "yugothr", "pingfang", "hiragino", "wqy", "notosans")
# These draw a box or a picture for a character, or are not upright and regular.
_UNFIT = ("lastresort", "emoji", "bold", "italic", "oblique")


@dataclass(frozen=True)
class Fonts:
    """The `families` to draw some text with, in order, and the characters that are `lacking` from all of them."""

    families: tuple[str, ...]
    lacking: frozenset[str]
    are_truetype: bool
    """Whether matplotlib can embed them in a PDF as they are, which it cannot do with PostScript outlines."""


def _lacking(path: str, characters: frozenset[str]) -> frozenset[str]:
    font = ft2font.FT2Font(path)
    return frozenset(each for each in characters if not font.get_char_index(ord(each)))


@cache
def _installed() -> list[str]:
    """The machine's font files, the likeliest first. matplotlib's cached list lacks any that were installed later."""

    def rank(path: str) -> tuple[int, str]:
        name = Path(path).name.casefold()
        return next((place for place, word in enumerate(_PREFERRED) if word in name), len(_PREFERRED)), path

    paths = font_manager.findSystemFonts()
    return sorted((path for path in paths if not any(word in Path(path).name.casefold() for word in _UNFIT)), key=rank)


@cache
def _registered(path: str) -> str:
    """Make a font file known to matplotlib, and return its family."""
    font_manager.fontManager.addfont(path)
    return ft2font.FT2Font(path).family_name


def fonts_for(texts: Iterable[str]) -> Fonts:
    lacking = _lacking(font_manager.findfont(OWN_FAMILY), frozenset("".join(texts)))
    families, are_truetype = [OWN_FAMILY], True
    for path in _installed() if lacking else []:
        with suppress(OSError, RuntimeError):  # A font that FreeType cannot read or scale is of no use.
            if (rest := _lacking(path, lacking)) != lacking:
                families.append(_registered(path))
                are_truetype &= Path(path).suffix.casefold() == ".ttf"
                lacking = rest
        if not lacking:
            break
    return Fonts(tuple(families), lacking, are_truetype)
