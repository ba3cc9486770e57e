"""Few-shot examples: which are drawn, and which would give a test case away."""

import math
import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import zip_longest
from pathlib import Path

import regex
from rapidfuzz.distance import Indel, LCSseq

from bedside.catalog.single_turn.columns import Cells
from bedside.catalog.single_turn.rows import CaseReader
from bedside.core.encoding import digest
from bedside.core.task import Case

# A solved case, with its prompt.
Example = tuple[Case[Cells], str]

# Signs count as words, since "HIV+" is not "HIV". In scripts without spaces, each character is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[^\W_{_UNSPACED}]++|[{_UNSPACED}\p{{Sm}}]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_ALIKE = 0.9
# A text of fewer words is no longer alike, word by word, after two slips of the pen.
_FEW_WORDS = 20
# A text that is many times as long holds almost any run of common words, here and there.
_MOST_TIMES_AS_LONG = 3


def words_of(text: str) -> tuple[str, ...]:
    """A text without its letter case, spacing and punctuation."""
    return tuple(_WORD.findall(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold()))


def _numbers(words: Sequence[str]) -> list[str]:
    return [word for word in words if not word.isalpha()]


def are_near_copies(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether one text has nine in ten of the other's words. In short texts with the same numbers, letters count."""
    if not (one and other):
        return False
    if Indel.normalized_similarity(one, other, score_cutoff=_ALIKE):
        return True
    shorter, longer = sorted((len(one), len(other)))
    if shorter >= _FEW_WORDS and longer <= _MOST_TIMES_AS_LONG * shorter:
        # One may be the other with a heading or a signature added.
        return LCSseq.similarity(one, other, score_cutoff=math.ceil(_ALIKE * shorter)) > 0
    return (
        longer < _FEW_WORDS
        and Indel.normalized_similarity("".join(one), "".join(other), score_cutoff=_ALIKE) > 0
        and _numbers(one) == _numbers(other)
    )


def queues_by_label(
    pool: Sequence[Example], usable: Set[str], label_of: Callable[[Example], str], seed: int
) -> list[list[Example]]:
    """Each label's examples with a `usable` id, in a seeded order, the shorter half first. The commonest label leads.

    The whole pool is shuffled, so that other test cases change the draw only where they rule an example out.
    """
    by_length = sorted(pool, key=lambda example: len(example[1]))
    by_label: defaultdict[str, list[Example]] = defaultdict(list)
    for example in by_length:
        by_label[label_of(example)].append(example)
    draw = random.Random(seed)

    def shuffled(some: list[Example]) -> list[Example]:
        halves = some[: len(some) // 2], some[len(some) // 2 :]
        return [example for half in halves for example in sorted(half, key=lambda _: draw.random())]

    queues = {label: shuffled(by_label[label]) for label in sorted(by_label, key=lambda label: -len(by_label[label]))}
    counts = Counter(label_of(example) for example in by_length if example[0].id in usable)
    return [[example for example in queues[label] if example[0].id in usable] for label, _ in counts.most_common()]


def _near_any(candidates: Mapping[str, Sequence[str]], cases: Iterable[Sequence[str]]) -> set[str]:
    """The ids of the candidates that are a near copy of some case."""
    apart = dict(candidates)
    for case in cases:
        apart = {key: words for key, words in apart.items() if not are_near_copies(words, case)}
        if not apart:
            break
    return candidates.keys() - apart.keys()


def drawn(
    queues: Sequence[Sequence[Example]],
    shots: int,
    words_in: Callable[[Case[Cells]], Sequence[str]],
    cases: Callable[[], Iterable[Case[Cells]]],
) -> list[Example]:
    """Up to `shots` examples, one from each queue in turn, of which none is a near copy of one of the `cases`.

    To compare every example with every case would take hours. So only the next in line are compared, and more of
    them each time that a copy is found.
    """
    checked: set[str] = set()
    spare = 0
    while True:
        line = [example for turn in zip_longest(*queues) for example in turn if example]
        if all(case.id in checked for case, _ in line[:shots]):
            return line[:shots]
        candidates = {case.id: words_in(case) for case, _ in line[: shots + spare] if case.id not in checked}
        copies = _near_any(candidates, map(words_in, cases()))
        checked.update(candidates)
        queues = [[example for example in queue if example[0].id not in copies] for queue in queues]
        spare = 4 * (spare + shots)


def apart_from_cases(pool: Sequence[Example], cases: Iterable[Example]) -> list[Example]:
    """The examples that have neither the patient of a case nor its prompt, however that is spaced or punctuated."""

    def marks(case: Case[Cells], prompt: str) -> set[str]:
        return {digest(words_of(prompt)), *([f"patient {case.patient}"] if case.patient else [])}

    marked = [(example, marks(*example)) for example in pool]
    giveaways = {mark for _, own in marked for mark in own}
    tested = {mark for each in cases for mark in marks(*each) & giveaways}
    return [example for example, own in marked if tested.isdisjoint(own)]


def draw_examples(
    pool: Sequence[Example], shots: int, reader: CaseReader, cases_file: Path, *, by_label: bool, seed: int
) -> list[Example]:
    """Up to `shots` examples that give none of the cases in `cases_file` away."""
    apart = {case.id for case, _ in apart_from_cases(pool, reader.checked_cases(cases_file))}
    queues = queues_by_label(pool, apart, lambda example: example[0].reference if by_label else "", seed)
    # The template's own words, and a column that is the same in every row, would make all cases look alike.
    first = reader.shown_texts(pool[0][0]) if pool else {}
    varying = {key for case, _ in pool for key, text in reader.shown_texts(case).items() if text != first.get(key)}

    def words_in(case: Case[Cells]) -> tuple[str, ...]:
        texts = reader.shown_texts(case)
        return words_of("\n".join(text for key, text in texts.items() if key in varying or not varying))

    return drawn(queues, shots, words_in, lambda: reader.cases(cases_file))
