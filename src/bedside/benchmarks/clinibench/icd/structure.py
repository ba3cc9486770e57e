"""A clause's category: that of the fullest term within it, or else that of its process at its site."""

from bedside.benchmarks.clinibench.icd.clause import Clause
from bedside.benchmarks.clinibench.icd.codes import IcdVersion, chapter_of, short_code
from bedside.benchmarks.clinibench.icd.tables import icd9_category
from bedside.benchmarks.clinibench.icd.term_index import TermIndex, Within
from bedside.benchmarks.clinibench.icd.vocabulary import stem, vocabulary

# The chapters that take a disease wherever it is.
_OF_ANY_ORGAN = ("Infectious", "Neoplasms", "Blood", "Endocrine", "Congenital", "Musculoskeletal")
_SYNDROME = stem("syndrome")


def category_of(code: str | None, version: IcdVersion) -> str | None:
    """The category in this version of an ICD-10-CM code."""
    if code is None:
        return None
    return short_code(code, 10) if version == 10 else icd9_category(code)


def _chapter(category: str, version: IcdVersion) -> str:
    return chapter_of(category, version).partition(" ")[2]


def _is_of_another_organ(term: Within, clause: Clause, by_site: str, version: IcdVersion) -> bool:
    """Whether the term names one organ's disease and the clause another organ, as in "pitting edema of the scrotum"."""
    if clause.head is None or (clause.head.meaning and not clause.head.is_listed):
        return False  # A word such as "lymphangiectasia" has its own site in it.
    if clause.lead_kind != "organs" or term.stems >= clause.lead_stems & clause.stems:
        return False
    of_term, of_site = _chapter(term.category, version), _chapter(by_site, version)
    return of_term != of_site and not of_term.startswith(_OF_ANY_ORGAN) and not of_site.startswith("Injury")


def _term_decides(term: Within, clause: Clause, by_site: str | None, version: IcdVersion) -> bool:
    """A term decides if it accounts for all that the grid would, or if it names a particular disease."""
    if by_site and _chapter(term.category, version).startswith("Injury") and clause.is_nontraumatic:
        return False
    is_particular = bool(term.stems - clause.plain_stems)
    is_external = _chapter(term.category, version).startswith("External")
    if clause.lead_kind == "regions" and len(term.stems - vocabulary().no_diagnosis) > 1 and not is_external:
        is_particular = True  # A region does not change a name of several words, such as "hypertrophic scar".
    if term.stems >= clause.telling_stems:
        return is_particular or bool(clause.subjects)
    if clause.is_postprocedural and clause.subjects and len(clause.telling_stems - term.stems) == 1 < len(term.stems):
        return True  # A postoperative pulmonary embolism is a pulmonary embolism.
    if by_site is None:
        return is_particular
    # In "transitional cell carcinoma of the ureter", the site decides, though the term alone means the bladder.
    if clause.is_filed_by_site or all(
        _chapter(each, version).startswith("Injury") for each in (term.category, by_site)
    ):
        return False
    return is_particular and not _is_of_another_organ(term, clause, by_site, version)


def _by_name(clause: Clause, index: TermIndex) -> str | None:
    """The category of a name in the clause that decides whatever else it says."""
    words, head = vocabulary(), frozenset(clause.head.stems if clause.head else ())
    # Sites alone can be a name, as in "right pelvic kidney". After an organism, "infection" says nothing more.
    is_headless = not head or (clause.process == "infection" and not clause.subjects)
    if is_headless and (category := index.exact(clause.stems - words.qualifiers - head)):
        return category
    for cause in sorted(clause.stems & words.causes):
        if term := index.within(clause.stems, cause):
            return term.category
    term = index.within(clause.stems, _SYNDROME) if _SYNDROME in clause.stems else None
    return term.category if term and len(term.stems) > 2 else None


def _without_unknown_head(clause: Clause, index: TermIndex) -> str | None:
    """A Latin name has its noun first, as in "Enterococcus durans" and "arthritis mutilans"."""
    if clause.head is None or clause.head.meaning or index.has_word(clause.head.stems[-1]):
        return None
    rest = clause.stems.difference(clause.head.stems) - vocabulary().qualifiers
    return index.exact(rest) if len(rest) == 1 else None


def _without_site(clause: Clause, term: Within | None, version: IcdVersion) -> str | None:
    """The category of a bare process, such as "edema". A word beside it that is not understood may be its site."""
    if clause.stems - clause.plain_stems - clause.telling_stems - vocabulary().germs and not clause.needs_no_site:
        return None
    if term and term.stems >= clause.telling_stems:
        return term.category
    return category_of(clause.code_without_site(), version) or (term.category if term else None)


def by_structure(clause: Clause, index: TermIndex, version: IcdVersion) -> str | None:
    if clause.process == "examination":  # A biopsy is no diagnosis, though "status post biopsy" is a state.
        return None
    if category := _by_name(clause, index):
        return category
    term = index.within(clause.stems, clause.head.stems[-1], clause.lead_stems) if clause.head else None
    by_site = category_of(clause.code(), version)
    if term and _term_decides(term, clause, by_site, version):
        return term.category
    return by_site or _without_unknown_head(clause, index) or _without_site(clause, term, version)
