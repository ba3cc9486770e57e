"""Whether a result on file is a test that was ordered, or only a neighbour of it."""

from dataclasses import dataclass, replace

from bedside.benchmarks.cdm.resolver.names import Name, names_in
from bedside.benchmarks.cdm.resolver.vocabulary import ANY_SCAN, BLOOD, vocabulary

_ULTRASOUND = "ultrasound"


@dataclass(frozen=True)
class Mentions:
    """What the text of a report speaks of."""

    tests: frozenset[str] = frozenset()
    places: frozenset[str] = frozenset()
    variants: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()

    @classmethod
    def of(cls, text: str) -> "Mentions":
        terms = vocabulary().terms(text)
        kinds = ("test", "place", "variant", "unknown")
        return cls(*(frozenset(term.value for term in terms if term.kind == kind) for kind in kinds))

    @property
    def regions(self) -> frozenset[str]:
        return self.places - vocabulary().specimens


_NOTHING = Mentions()


def ordered(text: str) -> list[Name]:
    """The tests of an order, each once. "CBC with differential" is one test, since the first includes the second."""
    names: dict[Name, None] = {}
    head = None
    for name, is_joined in names_in(text):
        if not (is_joined and head and name.test and asks_for(head, name)):
            head = name
            names.setdefault(name)
    return list(names)


def asks_for(order: Name, filed: Name, report: Mentions = _NOTHING) -> bool:
    """Whether the result is the ordered test, a member of the ordered panel, or a kind of it."""
    return _is_same_test(order, filed) and _fits(order, filed, report)


def is_answered_by(order: Name, filed: Name, report: Mentions = _NOTHING) -> bool:
    """As `asks_for`, for a result that is not itemised. "Thyroid tests: normal" answers an order for TSH."""
    known = vocabulary()
    if _is_same_test(order, filed):
        return _fits(order, filed, report)
    if filed.test is None and not filed.words:
        # "Autoantibodies" or "Genetic testing": the report has to tell what was sought.
        is_gene = order.test is None and "genetic test" in order.variants & filed.variants
        return (is_gene or is_mentioned(order, report)) and _fits(order, filed, report)
    if order.test is None or filed.test is None or not order.is_known:
        return False
    if filed.test in known.vague:
        return order.test in known.finds[filed.test] and _fits(order, filed, report)
    wanted, given = known.members[order.test], known.members[filed.test]
    shares_most = 2 * len(wanted & given) > min(len(wanted), len(given))
    return filed.test in known.panels and shares_most and _fits(order, filed, report)


def is_mentioned(order: Name, report: Mentions) -> bool:
    """Whether a report speaks of the ordered test."""
    if order.specimens - {BLOOD} - report.places:
        return False
    if order.test is None:
        return bool(order.words) and order.words <= report.words
    return order.is_known and order.test in report.tests


def _is_same_test(order: Name, filed: Name) -> bool:
    known = vocabulary()
    if order.test is None or filed.test is None:
        return (
            order.test == filed.test
            and order.words == filed.words
            and bool(order.words or order.variants & filed.variants)
        )
    if order.test == ANY_SCAN and not order.places:
        return filed.test == ANY_SCAN and not filed.places
    if filed.test not in known.finds[order.test]:
        return False
    if known.is_substance(filed.test):
        return filed.words == (order.words if known.is_substance(order.test) else frozenset())
    return True


def _fits(order: Name, filed: Name, report: Mentions) -> bool:
    known = vocabulary()
    if filed.test == _ULTRASOUND:
        # Only its report tells a Doppler of the veins from one of the arteries.
        filed = replace(filed, variants=filed.variants | {v for v in report.variants if known.axis[v] == "vessel"})
    for axis in {known.axis[variant] for variant in order.variants}:
        usual = known.unless_said.get(filed.test or "", ())
        given = {v for v in filed.variants if known.axis[v] == axis} or {v for v in usual if known.axis[v] == axis}
        if given and not given & order.variants:
            return False
    if known.is_sited(order.test) or known.is_sited(filed.test):
        return _is_same_site(order, filed, report)
    if order.test in known.measured_in_organs and order.places and not order.specimens:
        return known.overlap(order.places, filed.places)
    return _is_same_specimen(order, filed)


def _specimens(name: Name) -> frozenset[str]:
    return name.specimens or frozenset([BLOOD] if name.group == BLOOD else [])


def _is_same_specimen(order: Name, filed: Name) -> bool:
    if "other" in (order.group, filed.group):
        return True
    wanted, given = _specimens(order), _specimens(filed)
    return bool(wanted & given) if wanted and given else not wanted & vocabulary().rare_specimens


def _is_same_site(order: Name, filed: Name, report: Mentions) -> bool:
    known = vocabulary()
    wanted, given = order.places or _specimens(order), filed.places or _specimens(filed) or report.places
    if not wanted or any(given & known.within[place] for place in wanted):
        return True
    # A CT shows all of its region. An ultrasound shows the organs that were looked at, and a scan of "the spine" only
    # some of it. Their reports tell which.
    parts = known.within["abdomen"] | known.within["pelvis"] if filed.test == _ULTRASOUND else known.within["spine"]
    if given & parts and (described := (report.regions & parts) - {"abdomen", "spine"}):
        return known.overlap(wanted, described)
    return known.overlap(wanted, given)
