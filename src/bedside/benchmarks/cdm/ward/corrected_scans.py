"""Between the resolver's scans and MIMIC-CDM's coarser modalities and regions, which the guidelines use."""

from bedside.benchmarks.cdm.resolver.matching import ordered
from bedside.benchmarks.cdm.resolver.names import Name, names_on_file
from bedside.benchmarks.cdm.resolver.vocabulary import vocabulary
from bedside.benchmarks.cdm.resources import facts


def is_study(name: Name) -> bool:
    """Whether it is done on the patient, and not in the laboratory, so that Imaging can be asked for it."""
    is_listed = any(name.test in tests for tests in facts("imaging")["corrected"]["modalities"].values())
    return name.is_known and (is_listed or name.group in ("scans", "other"))


def modality_of(scan: Name) -> str:
    """One that MIMIC-CDM lacks, such as an ECG, keeps its own name."""
    if scan.test == "ultrasound" and "carotid" in scan.places:
        return "Carotid ultrasound"
    modalities = facts("imaging")["corrected"]["modalities"]
    own = Name(scan.test, text=scan.text).title
    return next((modality for modality, tests in modalities.items() if scan.test in tests), own)


def region_of(scan: Name) -> str:
    """Of several regions, the first in MIMIC-CDM's table. It is empty if the scan names none."""
    if "venous" in scan.variants and vocabulary().overlap(scan.places, ("arm", "leg")):
        return "Venous"
    within = vocabulary().within
    for region, places in facts("imaging")["corrected"]["regions"].items():
        if any(scan.places & within[place] for place in places):
            return str(region)
    return min(scan.places, default="").capitalize()


def scan_in(text: str) -> Name | None:
    return next(filter(is_study, ordered(text)), None)


def scan_on_file(modality: str, region: str, exam: str) -> Name | None:
    """The scan that a report is of. Its name, such as "LIVER OR GALLBLADDER US", tells more than its region."""
    known, tables = vocabulary(), facts("imaging")["corrected"]
    if (coarse := next(filter(is_study, names_on_file(f"{modality} {region}")), None)) is None:
        return None
    test = tables["modalities"].get(modality, [coarse.test])[0]
    kinds = [name for name in names_on_file(exam) if name.test in known.finds[test]]
    # The name need not repeat the modality: "CHEST (PA & LAT)".
    fine = kinds[0] if kinds else next(filter(is_study, names_on_file(f"{test} {exam}")), coarse)
    places = fine.places
    if region_of(fine) != region_of(coarse):
        places |= coarse.places.union(tables["regions"].get(region, ()))
    return Name(fine.test if kinds else test, places, fine.variants | coarse.variants)
