"""Whether a reply asserts what it names, or denies it, supposes it, or says it of the past or of a relative.

The method follows ConText (Harkema and others, 2009): a cue word governs a stretch of its sentence, and other
cue words end that stretch. Lists, forms and headings are added, since replies are full of them.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from bedside.scoring.text.layout import Heading
from bedside.scoring.text.lexicon import IS_UNSPACED, Cue, Domain
from bedside.scoring.text.markup import BULLET
from bedside.scoring.text.prose import (
    CLAUSE_END,
    PUNCTUATION,
    SMALL_WORDS,
    VERBS,
    Mention,
    Place,
    Prose,
    Status,
    Word,
    any_has,
    outside_brackets,
    past,
    up_to,
)

DENIALS = frozenset({Cue.DENIES, Cue.DENIES_NOUN, Cue.DENIES_PHRASE, Cue.DENIES_LIST})
_FROM_BEFORE = {
    **dict.fromkeys((*DENIALS, Cue.DENIES_WORD), Status.DENIED),
    Cue.DOUBTS: Status.SUPPOSED,
    Cue.FORESEES: Status.SUPPOSED,
    Cue.RECALLS: Status.PAST,
}
_FROM_AFTER = {
    Cue.DENIED: Status.DENIED,
    Cue.FORESEEN: Status.SUPPOSED,
    Cue.PAST: Status.PAST,
    Cue.IN_RELATIVE: Status.OF_A_RELATIVE,
}
_AS_VALUE = {**_FROM_AFTER, Cue.NO: Status.DENIED, Cue.RELATIVE: Status.OF_A_RELATIVE, Cue.RECALLS: Status.PAST}
_OWNERS = (Status.PAST, Status.OF_A_RELATIVE)
_GLUE = frozenset({Cue.COMMA, Cue.AND, Cue.OR})
_SCOPE_END = frozenset({Cue.BREAK, Cue.FIELD, Cue.TURN, Cue.THEN, Cue.EXCEPT, Cue.IF, Cue.UNLESS})
_NEW_CLAUSE = VERBS | {Cue.SUBJECT, Cue.AFFIRMED, Cue.REPORTS, Cue.THAT}
_LONGEST_ITEM = 4
# The title that may stand between a thing and its verdict, as in "E11.9 diabetes - ruled out".
_LONGEST_TITLE = 6


def _status_of(word: Word, statuses: dict[Cue, Status], domain: Domain) -> Status | None:
    if not word.cues:
        return None
    for cue, status in statuses.items():
        if cue in word.cues and (domain.has_owner or status not in _OWNERS):
            return status
    return None


def _weight(words: Sequence[Word]) -> int:
    """How many of the words carry meaning of their own."""
    return sum(not word.has(SMALL_WORDS | VERBS | {Cue.HEDGES}) for word in words if not word.place)


def _items(words: Sequence[Word]) -> list[list[Word]]:
    """The words, split at commas, "and" and "or"."""
    items: list[list[Word]] = [[]]
    for word in words:
        if word.has(_GLUE):
            items.append([])
        else:
            items[-1].append(word)
    return items


def _is_item(words: Sequence[Word]) -> bool:
    return _weight(words) <= _LONGEST_ITEM and not any(word.has(_NEW_CLAUSE) for word in words)


def _joins_clauses(words: Sequence[Word]) -> bool:
    """The comma of "a, b, and c" joins a list, and that of "a, and b" two clauses."""
    commas = [index for index, word in enumerate(words) if Cue.COMMA in word.cues]
    return len(commas) == 1 and any_has(words[commas[0] + 1 : commas[0] + 2], Cue.AND)


def _ends_at_a_verb(cue: Word, earlier: Sequence[Word]) -> bool:
    """In "pain that does not ease is urgent" and "a patient with no fever is routine", the cue is in the subject."""
    if Cue.DENIES_NOUN in cue.cues:
        return bool(up_to(earlier, CLAUSE_END | {Cue.THAT}))
    return not cue.has({Cue.DENIES, Cue.DOUBTS}) or any_has(past(earlier, VERBS)[:1], Cue.THAT)


def _reaches_over_list(cue: Word, earlier: Sequence[Word], between: Sequence[Word], mention: Mention) -> bool:
    """Whether a cue governs a later item of the list that follows it."""
    rest = up_to(outside_brackets(mention.after), _SCOPE_END | {Cue.CLOSE})
    later_items = up_to(rest, _NEW_CLAUSE | DENIALS)
    whole_list = [*between, *later_items]
    if _joins_clauses(whole_list):
        return False
    if any_has(whole_list, Cue.OR):
        return True
    if any_has(rest[len(later_items) :][:1], *VERBS, Cue.AFFIRMED):
        # "None of a, b, c are present" is one clause, and "denies a, b is present" two.
        return {Cue.DENIES, Cue.DENIES_LIST} <= cue.cues
    if cue.has({Cue.DENIES_LIST, Cue.FORESEES, Cue.RECALLS}):
        return True
    first, *others = _items(between)
    if Cue.DENIES in cue.cues and _weight(first):
        # The last of two adjectives, as in "does not need immediate, urgent attention".
        return len(first) > 1 and others == [[]] and len(up_to(later_items, PUNCTUATION)) == 1
    if Cue.DENIES_PHRASE in cue.cues and _weight(first) and not any(word.place for word in first):
        # In "pain without radiation, dyspnoea and nausea", the cue only describes the pain.
        return not any(word.place for word in earlier[:2]) and any_has(whole_list, Cue.AND)
    return any_has(whole_list, Cue.AND) and not any_has(later_items[-1:], Cue.AND)


def _is_closed_by_or(between: Sequence[Word], mention: Mention) -> bool:
    """Whether the mention is in a list of the form "a, b or c". A slash, as in "a, b/c", closes none."""
    rest = up_to(outside_brackets(mention.after), _SCOPE_END | _NEW_CLAUSE | DENIALS | {Cue.CLOSE, Cue.PREPOSITION})
    last_item = up_to([*between, *rest][::-1], {Cue.COMMA})
    has_or = any(Cue.OR in word.cues and Cue.OPERATOR not in word.cues for word in last_item)
    return has_or and all(map(_is_item, _items(rest)))


def _is_spent(between: Sequence[Word]) -> bool:
    """Whether a cue has had its noun before a link: "no shock due to sepsis", unlike "not due to sepsis"."""
    head = up_to(between, {Cue.LINKS})
    return len(head) < len(between) and (_weight(head) > 0 or any(word.place for word in head))


def _reaches(cue: Word, earlier: Sequence[Word], between: Sequence[Word], mention: Mention, domain: Domain) -> bool:
    """Whether a cue governs a mention after it. `earlier` has the words before the cue, the nearest first."""
    if not between:
        return True
    if not cue.has(DENIALS | {Cue.DOUBTS, Cue.FORESEES, Cue.RECALLS}):
        return False
    if _is_spent(between):
        return False
    if domain.items_stand_alone and any_has(between, Cue.COMMA) and not _is_closed_by_or(between, mention):
        return False
    first, *others = _items(between)
    if any_has(first, *VERBS) and _ends_at_a_verb(cue, earlier) and not any_has(first, Cue.THAT):
        return False
    if any(_weight(item) > domain.reach_before for item in (first, *others)) or not all(map(_is_item, others)):
        return False
    return not any_has(between, Cue.COMMA, Cue.AND) or _reaches_over_list(cue, earlier, between, mention)


def _without_interjection(before: list[Word]) -> list[Word]:
    """The words before a mention, nearest first, less the middle of "think that, on balance, this is"."""
    commas = [index for index, word in enumerate(before) if Cue.COMMA in word.cues][:2]
    if len(commas) == 2 and any_has(before[commas[1] + 1 :][:1], Cue.THAT):
        return before[: commas[0]] + before[commas[1] + 1 :]
    return before


def _from_before(mention: Mention, domain: Domain) -> Status | None:
    before = _without_interjection(outside_brackets(mention.before, leftwards=True))
    for index, word in enumerate(before):
        if status := _status_of(word, _FROM_BEFORE, domain):
            between = before[:index][::-1]
            in_reach = Cue.DENIES_LIST in word.cues or not any_has(between, Cue.OPEN)
            if in_reach and _reaches(word, before[index + 1 :], between, mention, domain):
                return status
        elif word.has(_SCOPE_END):
            # An exception is mostly what is there, as in "well except for a cough". After "all" it is what is not.
            left_out = word.has({Cue.EXCEPT, Cue.TURN}) and any_has(before[index + 1 : index + 2], Cue.ALL)
            if left_out and _is_item(before[:index]) and not any_has(before[index + 1 :], *DENIALS):
                return Status.DENIED
            return None
    return None


def _closes(prose: Prose, cue: Word, following: Sequence[Word]) -> bool:
    """A cue that a noun follows is about that noun: "cough and absent breath sounds"."""
    following = past(following, {Cue.FILLER, Cue.QUOTE})
    if not following:
        return True
    if IS_UNSPACED.match(prose.text, cue.start):
        return not (cue.has(DENIALS) and following[0].place)
    if Cue.PAST in cue.cues and Cue.RECALLS not in cue.cues:
        return following[0].place is None
    return following[0].has(PUNCTUATION | _SCOPE_END | {Cue.AND, Cue.PREPOSITION})


def _from_predicate(prose: Prose, words: Sequence[Word]) -> Status | None:
    """What the rest of a clause says of its subject: "... has been ruled out"."""
    domain = prose.domain
    for index, word in enumerate(words):
        skipped, following = words[:index], words[index + 1 :]
        has_verb = any_has(skipped, *VERBS)
        if (status := _status_of(word, _FROM_AFTER, domain)) and _closes(prose, word, following):
            # In "appendicitis with perforation ruled out", the verdict is on the companion.
            return status if has_verb or not any_has(skipped, Cue.LINKS) else None
        if has_verb and Cue.DENIES in word.cues:
            return (
                Status.DENIED if domain.denied_by_any_verb or not up_to(following, CLAUSE_END | PUNCTUATION) else None
            )
        ends = word.place or word.has(CLAUSE_END | _SCOPE_END | {Cue.THAT, Cue.SUBJECT, Cue.AFFIRMED, Cue.OR})
        reach = domain.reach_after + 1 if has_verb and domain.reach_after else domain.reach_after
        if ends or _weight(words[: index + 1]) > reach:
            return None
    return None


def _after_the_list(mention: Mention, after: Sequence[Word], domain: Domain) -> Sequence[Word]:
    """The predicate of a list that the mention is in, if that list is a subject: "cough and rash are absent"."""
    if any_has(up_to(mention.before, CLAUSE_END - {Cue.AND}), *VERBS, Cue.PREPOSITION):
        return ()
    listed = up_to(after, _NEW_CLAUSE | _SCOPE_END | DENIALS | set(_FROM_AFTER))
    if domain.items_stand_alone and any_has(listed, Cue.COMMA):
        return ()
    items = _items([word for word in listed if Cue.CLOSE not in word.cues])
    if not items[-1] and not any_has(listed[-1:], Cue.CLOSE):
        return ()
    in_longer_list = any_has(mention.before[:1], Cue.COMMA)
    if not any_has(listed, Cue.AND, Cue.OR, Cue.CLOSE) or (_joins_clauses(listed) and not in_longer_list):
        return ()
    return after[len(listed) :] if all(map(_is_item, items)) else ()


def _in_relative_clause(after: Sequence[Word]) -> Sequence[Word]:
    """The predicate of "a rash, which has resolved", and of "a and b, both of which have resolved"."""
    between = up_to(after, {Cue.THAT})
    is_about_all = any_has(between[-1:], Cue.OF) and _weight(between) <= _LONGEST_ITEM and not any_has(between, *VERBS)
    clause = after[len(between) + 1 :]
    predicate = past(clause, VERBS | {Cue.FILLER})
    is_about_it = is_about_all or not past(between, {Cue.COMMA})
    return clause if is_about_it and any_has(predicate[:1], Cue.PAST, Cue.DENIED) else ()


def _as_value(
    prose: Prose, value: Sequence[Word], statuses: dict[Cue, Status], *, is_field: bool = False
) -> Status | None:
    """What a field's value says of it: "no", "not reported", "resolved"."""
    value = past(value, {Cue.QUOTE, Cue.FILLER, Cue.ARTICLE, Cue.COPULA})
    if not value:
        return None
    if prose.text[value[0].start : value[0].end] == "-":
        return Status.DENIED if not up_to(value[1:], PUNCTUATION) else None
    if Cue.NO in value[0].cues and any_has(up_to(value[1:], CLAUSE_END), Cue.AFFIRMED):
        return Status.DENIED
    closes = _closes(prose, value[0], value[1:])
    if value[0].has({Cue.NO, Cue.RECALLS, Cue.RELATIVE}) and not value[0].has(set(_FROM_AFTER)):
        closes = not up_to(past(value[1:], {Cue.FILLER, Cue.TURN}), PUNCTUATION)
    # "Rash: resolved two days ago", "Bleeding: past episode"
    closes = closes or (is_field and value[0].has({Cue.PAST, Cue.RECALLS}) and not any(word.place for word in value))
    return _status_of(value[0], statuses, prose.domain) if closes else None


def status_as_value(prose: Prose) -> Status | None:
    """What a short text says as the value of a field, such as "not reported". None if the thing is there."""
    return _as_value(prose, prose.words(), _AS_VALUE)


def _from_field(prose: Prose, mention: Mention) -> Status | None:
    """What a form says of the mention: "Cough: no", "fever (-)" or "Appendicitis, unlikely"."""
    after = mention.after
    title = up_to(after, CLAUSE_END | VERBS)
    if len(title) == len(after) or _weight(title) > _LONGEST_TITLE or any(word.place for word in title):
        return None
    mark, value = after[len(title)], after[len(title) + 1 :]
    if Cue.COMMA in mark.cues:
        return None if _weight(title) > prose.domain.reach_after else _as_value(prose, value, _FROM_AFTER)
    # In "adenitis (less likely: appendicitis)", the words in brackets are a title over what follows them.
    if Cue.OPEN in mark.cues and any_has(value[1:2], Cue.FIELD) and any(word.place for word in value[2:4]):
        return None
    if mark.has({Cue.FIELD, Cue.OPEN}):
        return _as_value(
            prose,
            value,
            _FROM_AFTER if _weight(title) > 1 else _AS_VALUE,
            is_field=Cue.FIELD in mark.cues and not title,
        )
    return None


def _from_next_line(prose: Prose, mention: Mention) -> Status | None:
    """A field's value may stand below it."""
    number = prose.sentence_at(mention.start) + 1
    if number == len(prose.sentences) or _weight(past(mention.after, PUNCTUATION)):
        return None
    below = prose.sentences[number]
    indented = below.bulleted and prose.text[mention.sentence.end : below.start].lstrip("\n").startswith((" ", "\t"))
    if below.end - below.start > 40 or not (indented or any_has(mention.after, Cue.FIELD)):
        return None
    value = prose.words(below.start, below.end)
    if any_has(value[-1:], Cue.FIELD):
        return None
    if any_has(value[:1], Cue.FILLER, Cue.AFFIRMED) and any_has(value[1:2], Cue.FIELD):
        value = value[2:]
    return _as_value(prose, value, _AS_VALUE)


def _from_after(prose: Prose, mention: Mention) -> Status | None:
    after = outside_brackets(mention.after)
    return (
        _from_field(prose, mention)
        or _from_predicate(prose, after)
        or _from_predicate(prose, _after_the_list(mention, after, prose.domain))
        or _from_predicate(prose, _in_relative_clause(after))
        or _from_next_line(prose, mention)
    )


def _is_conditional(mention: Mention) -> bool:
    """It stands in a condition, in what follows from one, or just before one."""
    before = outside_brackets(mention.before, leftwards=True)
    for index, word in enumerate(before):
        if word.has({Cue.IF, Cue.UNLESS}) or (Cue.IF_FIRST in word.cues and word is mention.words[0]):
            return True
        goes_on = any_has(before[max(index - 1, 0) : index], Cue.THEN)
        if Cue.TURN in word.cues or (Cue.BREAK in word.cues and not goes_on):
            break
    return any_has(up_to(mention.after, CLAUSE_END), Cue.IF)


def _is_a_relatives(mention: Mention) -> bool:
    """A relative is the subject of its clause, and not a companion or a witness."""
    before = up_to(outside_brackets(mention.before, leftwards=True), {Cue.BREAK, Cue.TURN, Cue.SUBJECT, Cue.REPORTS})
    between = up_to(before, {Cue.RELATIVE})
    if len(between) == len(before):
        return False
    earlier = past(before[len(between) + 1 :], {Cue.ARTICLE, Cue.FILLER})
    if any_has(earlier[:1], Cue.PREPOSITION):
        return False
    # After the relative's own clause, another verb has another subject.
    _, *others = _items(between[::-1])
    has_own_verb = any_has(up_to(mention.after, CLAUSE_END), *VERBS, Cue.AFFIRMED)
    return not others or not (has_own_verb or _joins_clauses(between[::-1]))


def status_under(title: Sequence[Word], domain: Domain, *, of_list: bool = False) -> Status | None:
    """What a title such as "Absent" or "Family history" says of all that stands under it.

    The title `of_list` may have other words too, as "Not counted" has. Before a colon in a line, they would be what
    it is about, as in "No tumour seen: negative".
    """
    # What counts in "Mentioned but not present" comes last.
    title = up_to(title[::-1], {Cue.TURN})[::-1] or title
    meaning = [word for word in title if not word.has(SMALL_WORDS | VERBS | PUNCTUATION | {Cue.THAT, Cue.SUBJECT})]
    if len(meaning) == 2 and meaning[0].has(DENIALS - {Cue.DENIES_NOUN}) and meaning[1].has({Cue.AFFIRMED, Cue.RIGHT}):
        return Status.DENIED
    statuses = {_status_of(word, _AS_VALUE | _FROM_BEFORE, domain) for word in meaning}
    others = [word for word in meaning if not word.cues]
    if of_list and len(others) <= 2 and not any_has(meaning, Cue.AFFIRMED, Cue.AND, Cue.OR, Cue.DENIES_NOUN):
        statuses.discard(None)
    return statuses.pop() if len(statuses) == 1 else None


def _block_end(text: str, heading: Heading, limit: int) -> int:
    """Where what stands under a heading ends: with its sentence, its bullets or its paragraph."""
    lines = text[heading.end : limit].split("\n")
    if lines[0].strip():
        stops = (lines[0].find(stop) for stop in (". ", "]"))
        return heading.end + min((stop for stop in stops if stop >= 0), default=len(lines[0]))
    end, bulleted = heading.end + len(lines[0]), None
    for line in lines[1:]:
        if bulleted is None and line.strip():
            bulleted = bool(BULLET.match(line))
            if not (bulleted or heading.mark):
                break
        elif bulleted is not None and (bool(line.strip()) and not BULLET.match(line) if bulleted else not line.strip()):
            break
        end += len(line) + 1
    return end


def _heads_list(prose: Prose, heading: Heading) -> bool:
    """It is a line of its own, above bullets that name findings."""
    below = prose.text[heading.end : heading.end + 20]
    # Without a colon, "Cough absent" is a finding, and "Absent findings" or "Not counted" a title.
    is_title = heading.mark or any_has(prose.title_words(heading), Cue.FILLER, Cue.DENIES)
    is_own_line = heading.opens_line and bool(is_title) and below.lstrip(" ").startswith("\n")
    return is_own_line and bool(BULLET.match(below.lstrip())) and prose.domain.has_owner and not prose.domain.numbered


def governed_blocks(prose: Prose) -> Iterator[tuple[int, int, Status]]:
    """The stretches under headings such as "Absent:", each with the status that it gives."""
    titled = [heading for heading in prose.headings if heading.mark in (":", "")]
    statuses = [
        status_under(prose.title_words(heading), prose.domain, of_list=_heads_list(prose, heading))
        for heading in titled
    ]
    # A bullet such as "- Cough: none today" is an item under a heading, and no new one.
    ends = [
        heading.start
        for heading, status in zip(titled, statuses, strict=True)
        if status
        or any_has(prose.title_words(heading), Cue.AFFIRMED)
        or (heading.mark and not BULLET.match(prose.text, heading.start))
    ]
    for heading, status in zip(titled, statuses, strict=True):
        if status and (heading.mark or not BULLET.match(prose.text, heading.start)):
            following = bisect_right(ends, heading.start)
            limit = ends[following] if following < len(ends) else len(prose.text)
            yield heading.end, _block_end(prose.text, heading, limit), status


def _runs(mentions: Sequence[Mention]) -> Iterator[tuple[list[Mention], list[Word]]]:
    """Mentions with only the glue of a list between them, and that glue."""
    run: list[Mention] = []
    glue: list[Word] = []
    between_items = _GLUE | {Cue.QUOTE, Cue.ARTICLE, Cue.HEDGES, Cue.OPTION, Cue.OPEN, Cue.CLOSE, Cue.TO}
    for mention in mentions:
        adjacent = run and run[-1].words is mention.words and mention.index - run[-1].index < 8
        gap = mention.words[run[-1].index + 1 : mention.index] if adjacent else ()
        is_aside = any_has(gap[:1], Cue.OPEN) and not any_has(gap, Cue.CLOSE, Cue.AND, Cue.OR)
        # "Verapamil (B) or nifedipine (C)"
        is_named_too = any_has(gap[:1], Cue.CLOSE) and any_has(gap[1:3], Cue.OR) and any_has(gap[-2:], Cue.OPEN)
        # "Options A–D"
        is_range = len(gap) == 1 and {Cue.OPERATOR, Cue.FIELD} <= gap[0].cues and mention.start - run[-1].start == 2
        if not adjacent or is_aside or not (is_named_too or is_range or all(word.has(between_items) for word in gap)):
            yield run, glue
            run, glue = [], []
        else:
            glue += gap
        run.append(mention)
    yield run, glue


def _mark_lists(mentions: Sequence[Mention]) -> None:
    for run, glue in _runs(mentions):
        standing = [mention for mention in run if mention.status is Status.ASSERTED]
        if len({mention.value for mention in standing}) > 1:
            lead = past(run[0].before, PUNCTUATION | VERBS | {Cue.FILLER, Cue.ARTICLE})
            offered = any_has(lead[:1], Cue.OFFERS) or (len(lead) == 1 and Cue.OF in lead[0].cues)
            either = offered or any_has(glue, Cue.OR, Cue.TO, Cue.OPERATOR)
            for mention in standing:
                mention.listed, mention.either = True, either


def _status(prose: Prose, mention: Mention) -> Status:
    status = _from_before(mention, prose.domain) or _from_after(prose, mention)
    if status is Status.DENIED:
        return status
    if prose.text[mention.sentence.end - 1] == "?" or _is_conditional(mention):
        return Status.SUPPOSED
    if prose.domain.has_owner and _is_a_relatives(mention):
        return Status.OF_A_RELATIVE
    return status or Status.ASSERTED


def _is_only_history(prose: Prose, mention: Mention, title: Sequence[Word]) -> bool:
    """Whether "history" is all that puts a mention in the past. Its block has the `title`, the nearest word first."""
    before = mention.before
    item = [*up_to(before, CLAUSE_END | {Cue.HISTORY}), *takewhile(lambda word: not word.place, mention.after)]
    if any(word.has({Cue.PAST, Cue.RECALLS}) and Cue.HISTORY not in word.cues for word in item):
        return False
    before_history = up_to(before[len(up_to(before, {Cue.HISTORY})) :], CLAUSE_END)
    if any_has(before_history, *DENIALS) or _from_after(prose, mention) is Status.DENIED:
        return False
    return any_has([*before, *item, *title], Cue.HISTORY)


def mentions_in(prose: Prose, places: Sequence[Place]) -> list[Mention]:
    """Each of the places, which are in order, with what the text says of it."""
    mentions = prose.mentions_at(places)
    blocks = list(governed_blocks(prose)) if mentions else []
    starts = [start for start, _, _ in blocks]
    for mention in mentions:
        mention.status = _status(prose, mention)
        clause = [*up_to(mention.before, CLAUSE_END), *up_to(mention.after, CLAUSE_END)]
        is_conceded = any_has(up_to(mention.before, {Cue.COMMA, Cue.BREAK, Cue.FIELD, Cue.CLOSE}), Cue.CONCEDES)
        mention.hedged = is_conceded or any_has(clause, Cue.HEDGES)
        block = bisect_right(starts, mention.start) - 1
        title: Sequence[Word] = ()
        if block >= 0 and mention.start < blocks[block][1] and mention.status is Status.ASSERTED:
            mention.status = blocks[block][2]
            title, _ = prose.neighbours(starts[block], starts[block])
        mention.in_history = mention.status is Status.PAST and _is_only_history(prose, mention, title)
    for name, value in pairwise(mentions):
        # "Rash: the patient denies rash."
        if name.value == value.value and name.words is value.words and any_has(name.after[:1], Cue.FIELD):
            name.status = value.status if name.status is Status.ASSERTED else name.status
    _mark_lists(mentions)
    return mentions


def _in_its_history(mention: Mention) -> list[Word]:
    """The words of the phrase "a recent history of ... for three days" around a mention."""
    listed = up_to(mention.before, {Cue.HISTORY})
    qualifiers = up_to(mention.before[len(listed) :], CLAUSE_END | VERBS)
    following = up_to(mention.after, _SCOPE_END | _NEW_CLAUSE)
    # A verb can introduce the duration, as in the Portuguese "há 3 dias".
    next_clause = mention.after[len(following) :][:3]
    duration = next_clause if any_has(next_clause[:1], Cue.VERB) else ()
    return [*listed, *qualifiers, *following, *duration]


def lasting_history(prose: Prose, mentions: Sequence[Mention]) -> list[Mention]:
    """The mentions in the patient's history that still hold: "a history of diabetes", "a history of cough for days".

    A reply that gives a chronic disease is listing comorbidities, so the rest of its history counts as well.
    """
    history = [mention for mention in mentions if mention.in_history]
    if any(prose.has_cue(Cue.LASTING, mention.start, mention.end) for mention in history):
        return history
    return [mention for mention in history if any_has(_in_its_history(mention), Cue.LASTING)]


def status_at(text: str, start: int, end: int, domain: Domain) -> Status:
    """What a short plain text says of one stretch of it."""
    mentions = mentions_in(Prose(text, domain), [Place(None, start, end)])
    return mentions[0].status if mentions else Status.ASSERTED
