"""Which of a reply's statements are its record, and not its reasoning, a draft or a remark."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bedside.scoring.answers.record.in_json import in_json
from bedside.scoring.answers.record.in_lines import in_lines
from bedside.scoring.answers.record.keys import Closeness, FieldKeys
from bedside.scoring.answers.record.statements import Statement, Statements
from bedside.scoring.answers.record.words import any_of
from bedside.scoring.patterns import deferred
from bedside.scoring.text.conclusion import answer_headings
from bedside.scoring.text.lexicon import FINDINGS, Cue
from bedside.scoring.text.markup import plain
from bedside.scoring.text.prose import Prose, any_has

_ASIDE = deferred(r"\([^()]{0,300}+\)")
_LOOKED_BACK = 300
_MOST_WORDS_OF_A_VALUE = 5
_MOST_WORDS_OF_A_HEADING = 4


@dataclass(frozen=True)
class Conclusion:
    """What a reply settles on."""

    statements: dict[str, list[Statement]]
    """By field. Several are equally good, and must agree."""
    is_whole: bool
    """Whether the reply has nothing else, so that a field which it leaves out has no value."""
    cut_off: bool


class _Placed(NamedTuple):
    statement: Statement
    # The number of times that the reply has begun anew, as with "Final answer:" or "Wait".
    section: int
    is_commentary: bool


def _is_terse(statement: Statement) -> bool:
    value = statement.value
    return not isinstance(value, str) or len(_ASIDE.sub("", value).split()) <= _MOST_WORDS_OF_A_VALUE


def _begins_anew(gap: Prose) -> bool:
    heading = gap.text.rpartition("\n")[2]
    is_heading = heading.endswith(":") or (":" not in heading and len(heading.split()) <= _MOST_WORDS_OF_A_HEADING)
    supersedes = is_heading and any_of("supersedes").search(heading)
    return bool(supersedes or next(answer_headings(gap), None) or gap.has_cue(Cue.CORRECTS))


def _opens_commentary(gap: Prose) -> bool:
    """Whether the text ends in a heading such as "Explanation:"."""
    words = gap.words(gap.text.rfind("\n") + 1)
    is_heading = gap.text.endswith(":") or len(words) <= _MOST_WORDS_OF_A_HEADING
    return is_heading and any_has(words[:_MOST_WORDS_OF_A_HEADING], Cue.COMMENTARY)


def _placed(statements: Statements) -> Iterator[_Placed]:
    section, is_commentary, end = 0, False, 0
    for statement in statements.found:
        between = statements.text[max(end, statement.start - _LOOKED_BACK) : statement.start]
        if any(map(str.isalpha, between)):
            gap = Prose(plain(between), FINDINGS)
            if _begins_anew(gap):
                section, is_commentary = section + 1, False
            is_commentary = is_commentary or _opens_commentary(gap)
        end = statement.end
        yield _Placed(statement, section, is_commentary)


def _without_drafts(placed: list[_Placed]) -> list[_Placed]:
    """A section that gives most fields again replaces all before it. Any other only adds or corrects its own."""
    fields = defaultdict[int, set[str]](set)
    for each in placed:
        if not each.is_commentary:
            fields[each.section].add(each.statement.field)
    first, so_far = 0, set[str]()
    for section, named in fields.items():
        if not so_far or 2 * len(named & so_far) > len(so_far):
            first, so_far = section, set()
        so_far |= named
    return [each for each in placed if each.section >= first]


def _finished(placed: list[_Placed]) -> list[_Placed]:
    """Those lines of a reply that was cut off which are neither its reasoning nor the one that it broke off in."""
    return [
        each
        for each in placed
        if not (each.statement.is_last or each.is_commentary) and (each.section or _is_terse(each.statement))
    ]


def _preference(placed: _Placed) -> tuple[int, ...]:
    statement = placed.statement
    is_close = statement.closeness > Closeness.LOOSE
    return (
        not placed.is_commentary,
        is_close,
        placed.section,
        -statement.depth,
        statement.closeness,
        _is_terse(statement),
    )


def _chosen_layout(json: Statements, reply: str, keys: FieldKeys) -> Statements:
    """JSON is the record, unless it is only a small part of lines that give more."""
    opens_line = any(not reply[max(each.start - 4, 0) : each.start].rpartition("\n")[2].strip() for each in json.found)
    if opens_line:
        return json
    lines = in_lines(reply, keys)
    in_each = [len({each.field for each in statements.found}) for statements in (json, lines)]
    return json if json.found and 2 * in_each[0] >= in_each[1] else lines


def conclusion_of(reply: str, keys: FieldKeys, *, cut_off: bool) -> Conclusion:
    json = in_json(reply, keys)
    statements = _chosen_layout(json, reply, keys)
    placed = _without_drafts(list(_placed(statements)))
    if cut_off and statements is not json:
        placed = _finished(placed)
    by_field = defaultdict[str, list[_Placed]](list)
    for each in placed:
        by_field[each.statement.field].append(each)
    best = {}
    for name, rivals in by_field.items():
        most = max(map(_preference, rivals))
        best[name] = [each.statement for each in rivals if _preference(each) == most]
    # Outputs made elsewhere do not say how they ended, but JSON that is never closed does.
    cut_off = cut_off or statements.breaks_off
    return Conclusion(best, is_whole=bool(best) and not (statements.says_more or cut_off), cut_off=cut_off)
